"""The RGB slide as one OME-Zarr image, with label layers on the same grid under `labels/`."""

import logging
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import zarr
from zarr.codecs import BloscCodec

from wsiseg.geometry import Array, BoxUm, Grid, Region
from wsiseg.results.ome import channel_display, label_display, multiscales
from wsiseg.results.pyramid import halve, level_grids
from wsiseg.results.result import Result
from wsiseg.threads import usable_cores

VERSIONS = ("0.4", "0.5")
CHUNK_PX = 1024
# A block can be halved this often and still fill whole chunks, so that each file has one writer.
HALVINGS = 2
BLOCK_PX = CHUNK_PX << HALVINGS
# A thread holds about 200 MB.
MAX_THREADS = 6
RED_GREEN_BLUE = ("red", "green", "blue"), ((255, 0, 0), (0, 255, 0), (0, 0, 255))
log = logging.getLogger(__name__)


def write_ome_zarr(result: Result, layers: Sequence[str], path: Path, version: str) -> None:
    grid = result.frame.grid()
    create = partial(_create_image, has_scale=result.frame.has_scale)
    grids, damage = level_grids(grid), dict[BoxUm, str]()
    with result.open_slide() as slide:

        def read_planes(region: Region) -> Array:
            rgb, unreadable = slide.read_around_damage(region, grid.mpp)
            damage.update(unreadable)
            planes = np.empty((3, *region.shape), np.uint8)
            cv2.split(rgb, list(planes))
            return planes

        display = channel_display(*RED_GREEN_BLUE) | {"rdefs": {"model": "color"}}
        _fill(create(path, "slide", grids, version, {"omero": display}), grids, read_planes)
    if damage:
        log.warning(f"{result.summary.slide}: {len(damage):,} unreadable tiles are left white")
    _create_group(path / "labels", version, {"labels": list(layers)})
    for name in layers:
        layer = result.summary.layers[name]
        display = label_display(layer.kind, layer.classes, layer.colours)
        metadata = {"image-label": display | {"source": {"image": "../../"}}}
        dtype = result.pyramid(name).array().dtype.name
        arrays = create(path / "labels" / name, name, grids, version, metadata, dtype)
        _fill(arrays, grids, partial(result.pyramid(name).sample, grid))


def _create_group(path: Path, version: str, metadata: dict[str, Any]) -> None:
    if version == "0.4":
        zarr.create_group(path, zarr_format=2, attributes=metadata)
    else:
        zarr.create_group(path, zarr_format=3, attributes={"ome": {"version": version} | metadata})


def _create_image(
    path: Path,
    name: str,
    grids: list[Grid],
    version: str,
    display: dict[str, Any],
    dtype: str = "uint8",
    *,
    has_scale: bool,
) -> list[zarr.Array[Any]]:
    channels = (3,) if "omero" in display else ()
    [multiscale] = multiscales(name, [grid.mpp for grid in grids], bool(channels), has_scale)
    # Version 0.4 is stated in each part, and 0.5 once for the group.
    stated = {"version": version} if version == "0.4" else {}
    display = {key: part | stated for key, part in display.items()}
    _create_group(path, version, {"multiscales": [multiscale | stated], **display})
    return [
        zarr.create_array(
            path / str(level),
            shape=(*channels, *grid.region.shape),
            dtype=dtype,
            chunks=(*[1] * len(channels), CHUNK_PX, CHUNK_PX),
            fill_value=0,
            # Looking for empty chunks pays only in labels.
            config={"write_empty_chunks": bool(channels)},
            **_layout(version, channels, level),
        )
        for level, grid in enumerate(grids)
    ]


def _layout(version: str, channels: tuple[int, ...], level: int) -> dict[str, Any]:
    if version == "0.4":
        return {
            "zarr_format": 2,
            "chunk_key_encoding": {"name": "v2", "separator": "/"},
            "compressors": {"id": "blosc", "cname": "zstd", "clevel": 1, "shuffle": 0},
        }
    block_px = BLOCK_PX >> ((level - 1) % HALVINGS + 1 if level else 0)
    return {
        "zarr_format": 3,
        "shards": (*channels, block_px, block_px),
        "compressors": BloscCodec(cname="zstd", clevel=1, shuffle="noshuffle"),
        "dimension_names": [*"c" * len(channels), "y", "x"],
    }


def _fill(
    arrays: list[zarr.Array[Any]], grids: list[Grid], read: Callable[[Region], Array]
) -> None:
    """Each pass halves blocks of the coarsest level so far, which for the first pass is `read`."""

    def write_block(first: int, region: Region) -> None:
        data = np.asarray(arrays[first][(..., *region.slices)]) if first else read(region)
        if data.ndim == 2 and not data.any():
            return
        if not first:
            arrays[0][(..., *region.slices)] = data
        for level in range(first + 1, min(first + HALVINGS + 1, len(arrays))):
            region, data = region.coarser(2), halve(data, level)
            arrays[level][(..., *region.slices)] = data

    with ThreadPoolExecutor(min(usable_cores(), MAX_THREADS)) as pool:
        for first in range(0, max(1, len(arrays) - 1), HALVINGS):
            list(pool.map(partial(write_block, first), grids[first].region.split(BLOCK_PX)))
