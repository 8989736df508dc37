"""Pictures in memory as slides. Each is saved without loss beside the results that need it."""

import hashlib
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import tifffile

from wsiseg.errors import UsageError
from wsiseg.geometry import Array, Region
from wsiseg.results.files import flush_to_disk

ARRAYS_FOLDER = ".arrays"
TILE_PX = 512


def is_array(thing: object) -> bool:
    return hasattr(thing, "shape") and hasattr(thing, "dtype")


def saved_array(pixels: Any, out: Path) -> Path:
    """Named after its content, so a rerun finds its result. A lazy array is never held whole."""
    if pixels.dtype != np.uint8 or len(pixels.shape) != 3 or pixels.shape[2] != 3:
        raise UsageError(f"an array must be (y, x, 3) uint8 RGB, not {pixels.shape} {pixels.dtype}")
    if 0 in pixels.shape:
        raise UsageError("the array is empty")
    digest, whole = hashlib.sha256(repr(pixels.shape).encode()), Region(0, 0, *pixels.shape[1::-1])

    def tiles() -> Iterator[Array]:
        for band in whole.split(whole.width, TILE_PX):
            digest.update(rows := np.ascontiguousarray(pixels[band.slices]))
            yield from (rows[tile.within(band)] for tile in band.split(TILE_PX))

    (folder := out / ARRAYS_FOLDER).mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=folder) as scratch:
        tifffile.imwrite(
            file := Path(scratch, "new.tif"),
            tiles(),
            shape=pixels.shape,
            dtype=np.uint8,
            tile=(TILE_PX, TILE_PX),
            photometric="rgb",
            compression="zstd",
            compressionargs={"level": 1},
            bigtiff=True,
        )
        if not (path := folder / f"array-{digest.hexdigest()[:12]}.tif").exists():
            flush_to_disk(file)
            file.replace(path)
    return path
