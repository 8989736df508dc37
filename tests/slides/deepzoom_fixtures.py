"""DeepZoom slides, laid out as libvips writes them."""

import shutil

import cv2
import numpy as np
from PIL import Image

from tests.slides.scene import MPP, UNSCANNED_PX, Written, scene, whole

SCANNED = {"openslide.mpp-x": MPP, "openslide.mpp-y": MPP, "openslide.objective-power": 20}


def pyramid(rgb):
    """From the whole picture down to one pixel, with sizes rounded up."""
    levels = [rgb]
    while max(rgb.shape[:2]) > 1:
        even = np.pad(rgb, [(0, rgb.shape[0] % 2), (0, rgb.shape[1] % 2), (0, 0)], mode="edge")
        rgb = np.atleast_3d(cv2.resize(even, None, None, 0.5, 0.5, cv2.INTER_AREA))
        levels.append(rgb)
    return levels


def write_deepzoom(
    path, rgb, properties=SCANNED, side=254, overlap=1, suffix="png", depth=None, blank=None
):
    """`depth` keeps so many levels, numbered from 0. Tiles all in `blank` are left out."""
    folder = path.with_name(f"{path.stem}_files")
    for number, level in enumerate(pyramid(rgb)[:depth][::-1]):
        (folder / str(number)).mkdir(parents=True)
        for tile in whole(level).tiles(side):
            pixels = level[(tile.grown(overlap) & whole(level)).slices]
            if blank is None or (pixels != blank).any():
                name = f"{number}/{tile.x // side}_{tile.y // side}.{suffix}"
                picture = Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)
                picture.save(folder / name, quality=95, lossless=True, compress_level=1)
    path.write_text(
        '<Image xmlns="http://schemas.microsoft.com/deepzoom/2008" '
        f'Format="{suffix}" Overlap="{overlap}" TileSize="{side}">'
        f'<Size Height="{rgb.shape[0]}" Width="{rgb.shape[1]}"/></Image>'
    )
    if properties:
        entries = (
            f"<property><name>{name}</name><value>{value}</value></property>"
            for name, value in properties.items()
        )
        (folder / "vips-properties.xml").write_text(
            '<image xmlns="http://www.vips.ecs.soton.ac.uk//dzsave">'
            f"<properties>{''.join(entries)}</properties></image>"
        )
    return path


def deepzoom(folder):
    path = write_deepzoom(folder / "case.dzi", scene(), suffix="jpeg")
    return Written(path, downsamples=(1, 2, 4, 8))


def deepzoom_without_blank_tiles(folder):
    """In PNG, with its levels counted from the one that fits a tile."""
    rgb = scene().copy()
    rgb[UNSCANNED_PX.slices] = 255
    resolution = {"xres": 1000 / MPP, "yres": 1000 / MPP}
    path = write_deepzoom(folder / "case.dzi", rgb, resolution, 256, 0, depth=4, blank=255)
    return Written(path, downsamples=(1, 2, 4, 8), unscanned=UNSCANNED_PX)


def deepzoom_in_capitals_with_a_level_lost(folder):
    path = write_deepzoom(folder / "CASE.DZI", scene(), side=201, overlap=4, suffix="WEBP")
    shutil.rmtree((folder / "CASE_files").rename(folder / "CASE_FILES") / "10")
    return Written(path, downsamples=(1, 4, 8))


DEEPZOOM_WRITERS = [deepzoom, deepzoom_without_blank_tiles, deepzoom_in_capitals_with_a_level_lost]
