"""The picture that every fixture stores, and what a reader must find in it."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path

import cv2
import imagecodecs
import numpy as np
import simplejpeg

from wsiseg.geometry import Region

GROUND = (226, 170, 200)
MARKER = (60, 30, 130)
LABEL = (0, 255, 0)
MARKER_PX = Region(1331, 853, 64, 64)
# Sparse formats leave this out. It is whole tiles on every level that has more than one.
UNSCANNED_PX = Region(0, 0, 512, 512)
ODD_SIZE, WHOLE_TILES = (1539, 1027), (1536, 1024)
TILE_PX = 128
MPP = 0.499


@dataclass(frozen=True)
class Written:
    """A slide on disk. `origin` is where the scene lies on its canvas."""

    path: Path
    size: tuple = ODD_SIZE
    downsamples: tuple = (1, 2, 4)
    mpp: tuple = (MPP, MPP)
    origin: tuple = (0, 0)
    bounds_origin: tuple = (0, 0)
    unscanned: Region | None = None
    tolerance_px: float = 0.2
    # False where OpenSlide opens it and gives other pixels than the scene.
    suits_openslide: bool = True


@cache
def scene(size=ODD_SIZE, downsample=1):
    """Sizes are rounded down, as most scanners do it."""
    rgb = np.full((size[1], size[0], 3), GROUND, np.uint8)
    rgb[MARKER_PX.slices] = MARKER
    return shrink(rgb, downsample)


def shrink(rgb, by):
    height, width = rgb.shape[0] // by, rgb.shape[1] // by
    return cv2.resize(rgb[: height * by, : width * by], (width, height), None, 0, 0, cv2.INTER_AREA)


def label(width=200, height=160):
    return np.full((height, width, 3), LABEL, np.uint8)


def noise(width, height, seed=0):
    return np.random.default_rng(seed).integers(0, 256, (height, width, 3), np.uint8)


def whole(rgb):
    return Region(0, 0, rgb.shape[1], rgb.shape[0])


def read_all(slide, mpp=None):
    return slide.read(slide.grid(mpp).region, mpp)


def jpeg(rgb):
    return simplejpeg.encode_jpeg(np.ascontiguousarray(rgb), 95, colorsubsampling="422")


def unmarked_rgb_jpeg(rgb):
    """As Aperio writes it: nothing in the stream says that it is not YCbCr."""
    same = {"colorspace": "YCbCr", "outcolorspace": "YCbCr", "subsampling": "444"}
    stream = imagecodecs.jpeg8_encode(np.ascontiguousarray(rgb), 95, **same)
    return stream[:2] + stream[4 + int.from_bytes(stream[4:6]) :]


def jpeg_2000(components, mct=False):
    return imagecodecs.jpeg2k_encode(components, codecformat="j2k", mct=mct)


def ycbcr(rgb):
    return cv2.cvtColor(rgb, cv2.COLOR_RGB2YCrCb).take([0, 2, 1], axis=2)


def padded(rgb):
    return np.pad(rgb, [(0, -side % TILE_PX) for side in rgb.shape[:2]] + [(0, 0)], mode="edge")


def jpeg_tiles(rgb, skip=None, encode=jpeg):
    """Each tile's region and JPEG, row by row, with None for those inside `skip`."""
    filled = padded(rgb)
    for tile in whole(rgb).tiles(TILE_PX):
        yield tile, None if skip and tile & skip == tile else encode(filled[tile.slices])


def write_jpeg_page(file, rgb, skip=None, **options):
    file.write(
        (data or b"" for _, data in jpeg_tiles(rgb, skip)),
        shape=rgb.shape,
        dtype="uint8",
        tile=(TILE_PX, TILE_PX),
        compression="jpeg",
        photometric="ycbcr",
        subsampling=(2, 1),
        metadata=None,
        **options,
    )


def per_cm(mpp_x=MPP, mpp_y=MPP):
    return {"resolution": (1e4 / mpp_x, 1e4 / mpp_y), "resolutionunit": "centimeter"}


def centre_um(slide, near_um, mpp):
    """The centre of what is darker than the ground, around a point."""
    x, y = near_um
    region = slide.grid(mpp).covering((x - 36, y - 36, x + 36, y + 36))
    weight = (GROUND[1] - 4.0 - slide.read(region, mpp)[..., 1]).clip(0)
    rows, columns = np.indices(region.shape) + 0.5
    centre = np.average(columns, weights=weight), np.average(rows, weights=weight)
    return np.add(centre, (region.x, region.y)) * mpp
