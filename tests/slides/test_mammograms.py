"""Greyscale images at their full depth, and pictures with no pixel size."""

import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from pydicom import uid

from tests.slides.films import ENCODERS, PATIENT, write_dicom, write_picture
from wsiseg.errors import SlideError
from wsiseg.geometry import Region
from wsiseg.slides.opening import info, open_slide

GREY = np.random.default_rng(0).integers(0, 4096, (70, 50), np.uint16)
GREY[0, :2] = 0, 4095


def whole(path, mpp=None):
    with open_slide(path, mpp) as slide:
        return slide.read_grey(slide.grid().region)


@pytest.mark.parametrize("name", ["film.pgm", "film.png", "film.tif"])
@pytest.mark.parametrize("grey", [GREY, (GREY >> 4).astype(np.uint8)], ids=["12 bits", "8 bits"])
def test_every_grey_level_is_kept(tmp_path, name, grey):
    path = write_picture(tmp_path / name, grey)
    assert info(path).header.imaging == "greyscale"
    np.testing.assert_array_equal(whole(path, 100), grey)


def test_pgm_with_a_comment_and_its_own_largest_value(tmp_path):
    path = tmp_path / "film.pgm"
    path.write_bytes(b"P5\n# scanned\n50 70\n4095\n" + GREY.astype(">u2").tobytes())
    np.testing.assert_array_equal(whole(path, 100), GREY)


def test_tiff_in_which_zero_is_white(tmp_path):
    tifffile.imwrite(tmp_path / "film.tif", 4095 - GREY, photometric="miniswhite", tile=(16, 16))
    np.testing.assert_array_equal(whole(tmp_path / "film.tif", 100), GREY)


@pytest.mark.parametrize("inverted", [False, True])
@pytest.mark.parametrize("syntax", [uid.ImplicitVRLittleEndian, *ENCODERS], ids=lambda it: it.name)
def test_dicom_in_either_polarity(tmp_path, syntax, inverted):
    path = write_dicom(tmp_path / "film.dcm", GREY, inverted, syntax)
    np.testing.assert_array_equal(whole(path), GREY)
    with open_slide(path) as slide:
        assert slide.read(Region(0, 0, 2, 1)).tolist() == [[[0] * 3, [255] * 3]]
    assert PATIENT not in repr(info(path))


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"ImagerPixelSpacing": [0.07, 0.1]}, (100, 70)),
        ({"PixelSpacing": [0.0635, 0.0635]}, (63.5, 63.5)),
        ({"PixelSpacing": [0.2, 0.2], "EstimatedRadiographicMagnificationFactor": 2}, (100, 100)),
        ({"PixelSpacing": [0.1, 0.1], "EstimatedRadiographicMagnificationFactor": 2}, (100, 100)),
        ({"ImagerPixelSpacing": None, "NominalScannedPixelSpacing": [0.05, 0.05]}, (50, 50)),
    ],
)
def test_dicom_pixel_spacing(tmp_path, fields, expected):
    with open_slide(write_dicom(tmp_path / "film.dcm", GREY, **fields)) as slide:
        assert (slide.frame.mpp_x, slide.frame.mpp_y) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("fields", "reason"),
    [
        ({"ImagerPixelSpacing": None}, "states no pixel size"),
        ({"ImagerPixelSpacing": [1, 1]}, "mammograms have 20 to 250"),
        ({"Modality": "CT"}, "not a whole-slide microscopy image or a mammogram"),
        ({"NumberOfFrames": 40}, "stack of 40"),
    ],
)
def test_dicom_that_cannot_be_used(tmp_path, fields, reason):
    with pytest.raises(SlideError, match=reason):
        open_slide(write_dicom(tmp_path / "film.dcm", GREY, **fields))


@pytest.mark.parametrize("syntax", [None, uid.ExplicitVRLittleEndian, *ENCODERS])
def test_a_truncated_film_is_refused_quietly(tmp_path, capfd, syntax):
    if syntax:
        path = write_dicom(tmp_path / "film.dcm", GREY, syntax=syntax)
    else:
        path = write_picture(tmp_path / "film.pgm", GREY)
    path.write_bytes(path.read_bytes()[:-900])
    with pytest.raises(SlideError, match=r"truncated|damaged"):
        open_slide(path, 100)
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize("name", ["film.png", "film.tif"])
@pytest.mark.parametrize(("dpi", "mpp"), [(508, 50), (254, 100), (300, None), (150, None)])
def test_a_films_resolution_is_believed_unless_it_is_a_printers(tmp_path, name, dpi, mpp):
    Image.fromarray(GREY).save(tmp_path / name, dpi=(dpi, dpi))
    with open_slide(tmp_path / name, needs_scale=False) as slide:
        assert slide.frame.has_scale == bool(mpp)
        assert slide.mpp == pytest.approx(mpp or 1)


@pytest.fixture(scope="module")
def film(tmp_path_factory):
    with open_slide(write_picture(tmp_path_factory.mktemp("film") / "a.png", GREY), 50) as slide:
        yield slide


@given(st.floats(40, 220), st.integers(3, 30))
def test_grey_read_in_pieces_equals_grey_read_whole(film, mpp, side):
    region = film.grid(mpp).region
    expected = film.read_grey(region, mpp)
    for piece in region.split(side):
        np.testing.assert_allclose(film.read_grey(piece, mpp), expected[piece.slices], atol=0.01)


def test_coarser_grey_is_the_mean(film):
    means = GREY.reshape(35, 2, 25, 2).mean(axis=(1, 3))
    np.testing.assert_allclose(film.read_grey(film.grid(100).region, 100), means)
