"""Writes Aperio-style pyramidal JPEG slides of any size, a band of tiles at a time."""

from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import simplejpeg
import tifffile

from wsiseg.geometry import Array, Region

TILE_PX = 240
BAND_TILES = 16
QUALITY = 85
# RGB for a region of the level with the given downsample.
Paint = Callable[[Region, int], Array]


def write_svs(path: Path, width_px: int, height_px: int, mpp: float, paint: Paint) -> Path:
    """Levels shrink by 4 and their sizes are rounded down, as Aperio's scanners do it."""
    downsamples = [1]
    while (
        max(width_px, height_px) // downsamples[-1] > 2000
        and min(width_px, height_px) >= downsamples[-1] * 4
    ):
        downsamples.append(downsamples[-1] * 4)
    description = f"Aperio Image Library (written by wsiseg)\n{width_px}x{height_px}|MPP = {mpp}"
    with tifffile.TiffWriter(path, bigtiff=width_px * height_px > 2**32) as file:
        for downsample in downsamples:
            level = Region(0, 0, width_px // downsample, height_px // downsample)
            file.write(
                _tiles(level, downsample, paint),
                shape=(*level.shape, 3),
                dtype="uint8",
                tile=(TILE_PX, TILE_PX),
                compression="jpeg",
                photometric="ycbcr",
                subsampling=(2, 2),
                description=description,
                metadata=None,
            )
    return path


def _tiles(level: Region, downsample: int, paint: Paint) -> Iterator[bytes]:
    previous, encoded = np.empty(0), b""
    for band in level.tiles(TILE_PX * BAND_TILES, TILE_PX):
        tiles = list((band & level).tiles(TILE_PX))
        painted = Region.between(band.x, band.y, tiles[-1].right, band.bottom)
        rgb = paint(painted, downsample)
        for tile in tiles:
            pixels = np.ascontiguousarray(rgb[tile.within(painted)])
            if not np.array_equal(pixels, previous):
                previous = pixels
                encoded = simplejpeg.encode_jpeg(pixels, QUALITY, colorsubsampling="420")
            yield encoded
