import math

import pytest
import tifffile
import zarr
from PIL import Image

from tests.slides.open_fixtures import APERIO, ome_size, planes, write_zarr
from tests.slides.scene import noise, per_cm
from wsiseg.errors import SlideError
from wsiseg.slides.opening import info, open_at, open_slide

RGB = noise(48, 32)


def aperio(fields):
    return {"description": f"{APERIO}48x32|{fields}", "metadata": None, "tile": (16, 16)}


def ome(*size):
    return {"ome": True, "metadata": ome_size(*size)}


def imagej(pixels, unit):
    return {"imagej": True, "resolution": (pixels, pixels), "metadata": {"unit": unit}}


def dpi(dots):
    return {"resolution": (dots, dots), "resolutionunit": "inch"}


def ome_with_objective(mpp, power, size_x=48):
    xml = (
        '<OME xmlns="http://www.openmicroscopy.org/Schemas/OME/2016-06"><Instrument ID="I">'
        f'<Objective ID="A" NominalMagnification="1"/><Objective ID="B" '
        f'NominalMagnification="{power}"/></Instrument><Image ID="0"><ObjectiveSettings ID="B"/>'
        f'<Pixels DimensionOrder="XYCZT" Type="uint8" SizeX="{size_x}" SizeY="32" SizeC="3" '
        f'SizeZ="1" SizeT="1" PhysicalSizeX="{mpp}" PhysicalSizeY="{mpp}">'
        '<Channel SamplesPerPixel="3"/><TiffData/></Pixels></Image></OME>'
    )
    return {"description": xml, "metadata": None}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "case.tif"


@pytest.mark.parametrize(
    ("options", "mpp"),
    [
        (aperio("MPP = 0.2520") | dpi(96), 0.252),
        (aperio("MPP = 0,2520"), 0.252),
        (aperio("MPP = 2.52e-01"), 0.252),
        (aperio("MPP = 1"), 1),
        (aperio("AppMag = 20|MPP = 0.1215"), 0.1215),
        (ome(252, "nm"), 0.252),
        (ome(0.000252, "mm"), 0.252),
        (ome_with_objective(1.0, 10), 1),
        (imagej(4, "micron"), 0.25),
        (imagej(4, "um"), 0.25),
        (per_cm(1, 1), 1),
        (dpi(101_600), 0.25),
        (per_cm(4.031984, 4.031984), 4.031984),
    ],
)
def test_sizes_that_are_believed(path, options, mpp):
    tifffile.imwrite(path, RGB, **options)
    with open_at(path, None, fallback_mpp=7) as slide:
        assert slide.mpp == pytest.approx(mpp)
    with open_slide(path, 7) as slide:
        assert (slide.mpp, slide.mpp_source) == (7, "stated by the user")


@pytest.mark.parametrize(
    ("options", "found"),
    [
        ({}, "states no pixel size"),
        (ome(0.5, "pixel"), "states no pixel size"),
        (ome_with_objective(0.5, 20, size_x=96), "states no pixel size"),
        (dpi(96), "264.58 µm/px"),
        (dpi(1200), "print resolution"),
        (dpi(6400), "print resolution"),
        (dpi(1), "25400 µm/px"),
        (aperio("MPP = 0"), "0 µm/px"),
        (aperio("MPP = -1"), "-1 µm/px"),
        (aperio("MPP = 0.025"), "0.025 µm/px"),
        (aperio("AppMag = 20|MPP = 4.99"), "4.99 µm/px.* 20x objective"),
        (aperio("AppMag = 10|MPP = 0.1"), "0.1 µm/px.* 10x objective"),
        (ome_with_objective(2.5, 40), "2.5 µm/px.* 40x objective"),
        (imagej(1, "um"), "1 µm/px.*one pixel per unit"),
        (ome(math.nan), "nan"),
        (per_cm(0.25, 2.5), "0.25 x 2.5 µm/px"),
    ],
)
def test_sizes_that_are_never_used(path, options, found):
    tifffile.imwrite(path, RGB, **options)
    with pytest.raises(SlideError, match=rf"^\S*case\.tif: .*{found}.*--mpp$"):
        open_slide(path)
    assert info(path).problem
    with open_at(path, None, fallback_mpp=7) as slide:
        assert slide.mpp == 7


@pytest.mark.parametrize("name", ["a.png", "a.jpg", "a.bmp"])
@pytest.mark.parametrize("dots", [72, 720, 1200, 9600])
def test_the_print_resolution_of_a_picture_is_no_pixel_size(tmp_path, name, dots):
    Image.fromarray(RGB).save(tmp_path / name, dpi=(dots, dots))
    assert "implausible" in info(tmp_path / name).problem


@pytest.mark.parametrize(
    ("mpp", "unit", "found"), [(1, "micrometer", "one pixel per unit"), (0.5, "", "no pixel size")]
)
def test_a_zarr_scale_that_says_nothing(tmp_path, mpp, unit, found):
    write_zarr(zarr.create_group(tmp_path / "a"), [planes(RGB)], mpp, unit)
    assert found in info(tmp_path / "a").problem


@pytest.mark.parametrize("mpp", [0, -1, 1e6, math.nan, math.inf])
def test_a_stated_size_must_be_a_size(path, mpp):
    tifffile.imwrite(path, RGB, **per_cm())
    with pytest.raises(SlideError, match=r"--mpp .* is outside"):
        open_slide(path, mpp)
