"""Every public sample file opens rightly, or names the cause."""

import numpy as np
import openslide
import pytest
from PIL import ImageCms

from wsiseg.geometry import Region
from wsiseg.slides.opening import info, open_slide

# Upright size, imaging, and µm/px or the reason that there is none.
EXPECTED = {
    "CMU-1-Small-Region.svs": ((2220, 2967), "colour", 0.499),
    "boxes_0.dcm": ((16, 16), "colour", 0.499),
    "boxes_1.dcm": ((16, 16), "colour", 0.499),
    "multi_frame_jpeg_camelyon_challenge_image.dcm": ((1152, 700), "colour", 28.968),
    "hs2p-test-mask.tif": ((864, 800), "greyscale", 4.032),
    "large_image-test_orient6.tif": ((180, 120), "greyscale", "352.86 µm/px"),
    "luna-1065626.svs": ((11952, 10249), "colour", 0.5026),
    "openslide-small.svs": ((16, 16), "colour", 0.499),
    "pyslide-CropBreastSlide.tiff": ((2033, 1525), "colour", "264.58 µm/px"),
    "qupath-cells-2c.ome.tif": ((93, 131), "fluorescence", 0.25),
    "qupath-cells-gray16.tif": ((93, 131), "greyscale", 0.25),
    "qupath-cells.ome.tif": ((93, 131), "colour", 0.25),
    "tcga-cr-7395-01a-01-ts1.svs": ((4443, 3567), "colour", "no pixel size"),
}


def test_every_file(data):
    files = {file.name: file for file in (data / "slides").rglob("*") if file.is_file()}
    assert files.keys() == EXPECTED.keys()
    for name, (size, imaging, mpp) in EXPECTED.items():
        described = info(files[name])
        assert described.header.imaging == imaging, name
        if isinstance(mpp, str):
            assert mpp in described.problem, name
        else:
            assert min(described.header.mpp) == pytest.approx(mpp, rel=1e-4), name
            assert described.problem is None, name
        with open_slide(files[name], 0.5) as slide:
            assert (slide.frame.width_px, slide.frame.height_px) == size, name
            middle = Region(size[0] // 2, size[1] // 2, 0, 0).grown(200)
            assert slide.read(middle).std() > 0, name


@pytest.mark.parametrize(
    "name",
    [
        "CMU-1-Small-Region.svs",
        "luna-1065626.svs",
        "pyslide-CropBreastSlide.tiff",
        "tcga-cr-7395-01a-01-ts1.svs",
    ],
)
def test_pixels_agree_with_openslide(data, name):
    with openslide.OpenSlide(data / "slides" / name) as reference:
        x, y = (side // 2 for side in reference.dimensions)
        expected = reference.read_region((x, y), 0, (600, 500)).convert("RGB")
        if reference.color_profile:
            srgb = ImageCms.createProfile("sRGB")
            expected = ImageCms.profileToProfile(expected, reference.color_profile, srgb)
    with open_slide(data / "slides" / name, 0.5) as slide:
        difference = slide.read(Region(x, y, 600, 500)).astype(int) - np.asarray(expected)
    assert np.abs(difference).max() <= 1
