"""A pixel's value depends on where it is, and never on the region that it was read in."""

import cv2
import numpy as np
import pytest
import tifffile
from hypothesis import example, given
from hypothesis import strategies as st

from tests.slides.scene import GROUND, MARKER, centre_um, jpeg, noise, per_cm, read_all, shrink
from wsiseg.geometry import Region
from wsiseg.slides import slide as slide_module
from wsiseg.slides.opening import open_slide
from wsiseg.slides.slide import Slide
from wsiseg.slides.tiff import TiffSource
from wsiseg.slides.vendor import VendorSource

WIDTH, HEIGHT = 1103, 907
KINDS = [(TiffSource, 1), (TiffSource, 3), (TiffSource, 6), (VendorSource, 1)]


@pytest.fixture(scope="module", params=KINDS, ids=lambda kind: f"{kind[0].__name__}-{kind[1]}")
def noisy(request, tmp_path_factory):
    """Every level is noise of its own, so that the least shift shows."""
    source, orientation = request.param
    path = tmp_path_factory.mktemp("noise") / "noise.tif"
    options = {"tile": (144, 128), "metadata": None, "extratags": [(274, "H", 1, orientation)]}
    with tifffile.TiffWriter(path) as file:
        for by in (1, 2.7, 4):
            rgb = noise(int(WIDTH / by), int(HEIGHT / by))
            file.write(rgb, subfiletype=int(by > 1), **options)
    with Slide(path, source(path), (0.499, 0.52), "the test") as slide:
        assert len(slide.header.levels) == 3
        yield slide


@given(
    mpp=st.floats(0.2, 12) | st.sampled_from([0.499, 0.52, 0.998, 1.996]),
    corner=st.tuples(st.floats(-0.1, 1), st.floats(-0.1, 1)),
    size=st.tuples(st.integers(1, 200), st.integers(1, 200)),
    cut=st.tuples(st.integers(37, 150), st.integers(37, 150)),
)
@example(mpp=1.996 * 49, corner=(0, 0), size=(7, 7), cut=(1, 2))
@example(mpp=1.996 * 6, corner=(0, 0), size=(50, 50), cut=(17, 13))
def test_pieces_equal_the_whole(noisy, mpp, corner, size, cut):
    canvas = noisy.grid(mpp).region
    region = Region(int(corner[0] * canvas.width), int(corner[1] * canvas.height), *size)
    expected = noisy.read(region, mpp)
    for piece in region.split(*cut):
        assert np.array_equal(noisy.read(piece, mpp), expected[piece.within(region)])


@pytest.mark.parametrize("mpp", [0.499, 1.24, 4.3])
def test_how_much_is_held_at_once_changes_nothing(noisy, mpp, monkeypatch):
    expected = read_all(noisy, mpp)
    monkeypatch.setattr(slide_module, "PIECE_PX", 30_000)
    monkeypatch.setattr(slide_module, "PIECE_SIDE_PX", 300)
    assert np.array_equal(read_all(noisy, mpp), expected)


def test_an_empty_region_is_an_empty_array(noisy):
    assert noisy.read(Region(5, 5, 0, 3)).shape == (3, 0, 3)


@pytest.mark.parametrize("by", [1, 2, 3, 5])
def test_a_whole_factor_is_the_mean_of_the_stored_pixels(tmp_path, by):
    rgb = noise(300, 240)
    tifffile.imwrite(tmp_path / "a.tif", rgb, tile=(64, 64))
    with open_slide(tmp_path / "a.tif", 0.499) as slide:
        assert np.array_equal(read_all(slide, 0.499 * by), shrink(rgb, by))


def test_the_coarsest_level_that_is_fine_enough_is_used(tmp_path):
    with tifffile.TiffWriter(tmp_path / "a.tif") as file:
        for by in (1, 4, 16):
            file.write(np.full((512 // by, 512 // by, 3), by, np.uint8), tile=(64, 64))
    with open_slide(tmp_path / "a.tif", 0.5) as slide:
        used = [slide.read(Region(0, 0, 1, 1), mpp)[0, 0, 0] for mpp in (0.2, 1.9, 1.99, 7, 8, 50)]
    assert used == [1, 1, 4, 4, 16, 16]


@pytest.fixture(scope="module")
def huge(tmp_path_factory):
    """200,003 px a side, with one tile stored on each level, around a marker near the far end."""
    path, side, tile_px = tmp_path_factory.mktemp("huge") / "huge.tif", 200_003, 1024
    with tifffile.TiffWriter(path) as file:
        for by in (1, 4, 16):
            size, centre = side // by, 193_024 // by
            rgb = np.full((tile_px, tile_px, 3), GROUND, np.uint8)
            marker = Region(centre % tile_px, centre % tile_px, 0, 0).grown(32 // by)
            rgb[marker.slices] = MARKER
            across = -(-size // tile_px)
            tiles = [b""] * across**2
            tiles[centre // tile_px * (across + 1)] = jpeg(rgb)
            options = {"tile": rgb.shape[:2], "compression": "jpeg", "subfiletype": int(by > 1)}
            file.write(iter(tiles), shape=(size, size, 3), dtype="uint8", **options, **per_cm())
    return path


@pytest.mark.parametrize("source", [TiffSource, VendorSource])
def test_nothing_drifts_across_200_000_px(huge, source):
    truth = [193_024 * 0.499] * 2
    with Slide(huge, source(huge), (0.499, 0.499), "the test") as slide:
        assert slide.frame.width_px == 200_003
        for mpp in (0.37, 0.499, 1.24, 1.996, 3.3, 7.984, 9.1):
            assert centre_um(slide, truth, mpp) == pytest.approx(truth, abs=0.1 * max(mpp, 0.5))


def test_fine_stripes_average_out_and_do_not_alias(tmp_path):
    stripes = cv2.repeat(np.array([[[0] * 3, [200] * 3]], np.uint8), 400, 200)
    tifffile.imwrite(tmp_path / "a.tif", stripes)
    with open_slide(tmp_path / "a.tif", 0.5) as slide:
        for mpp in (0.9, 1.24, 4.4):
            assert np.abs(read_all(slide, mpp)[:-1, :-1].astype(int) - 100).max() <= 12
