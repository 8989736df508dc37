"""A layer of tiles: each block's rows, then one table, and maps with a pixel for each stride."""

from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING
from uuid import uuid4

import numpy as np
from safetensors.numpy import load_file, save

from wsiseg.engine.plan import Plan
from wsiseg.geometry import Array, Grid, Region, Tiling
from wsiseg.layers import Layer
from wsiseg.methods.base import TileValues
from wsiseg.results.files import flush_to_disk
from wsiseg.results.pyramid import COARSE_SHARD_PX, PyramidWriter
from wsiseg.slides.frame import Frame

if TYPE_CHECKING:
    import pyarrow

NO_TILE = "no tile"
EMBEDDED_COLOUR = (0, 158, 115)


def keep_tiles(plan: Plan, layer: Layer, core: Region, tiles: TileValues) -> None:
    file = plan.tile_file(layer, core)
    if not len(tiles.corners):
        file.unlink(missing_ok=True)
        return
    types = {"corners": np.int64, "tissue_shares": np.float32, "values": np.float32}
    arrays = {name: np.ascontiguousarray(it, types[name]) for name, it in tiles._asdict().items()}
    scratch = file.with_name(f"{uuid4().hex}.partial")
    scratch.write_bytes(save(arrays))
    flush_to_disk(scratch.replace(file), file.parent)


def join_tiles(plan: Plan, layer: Layer, frame: Frame) -> list[tuple[Layer, PyramidWriter]]:
    """Writes the table, and returns the maps: of labels, and for classes of probabilities too."""
    import pyarrow.parquet

    tiling = layer.tiling
    assert tiling
    grid = plan.grid.at(tiling.mpp * tiling.stride_px)
    labels = np.zeros(grid.region.shape, np.uint8)
    chances = np.zeros((1 + len(layer.classes), *labels.shape), np.uint8)
    bands = _bands(plan, layer)
    first = next(bands, _no_tiles(layer))
    schema = _rows(first, layer, tiling, frame).schema
    with pyarrow.parquet.ParquetWriter(plan.table(layer), schema, use_dictionary=False) as table:
        for band in chain([first], bands):
            table.write_table(_rows(band, layer, tiling, frame))
            _paint(band, tiling, labels, chances[1:])
    flush_to_disk(plan.table(layer))
    classes = NO_TILE, *(layer.classes or ["tile"])
    colours = (0, 0, 0), *(layer.colours if layer.classes else [EMBEDDED_COLOUR])
    maps: dict[Layer, Array] = {
        Layer(layer.name, "labels", classes, colours, role=layer.role): labels
    }
    if layer.classes:
        maps[Layer(f"{layer.name}.probability", "probabilities", classes, colours)] = chances
    return [(it, _stored(plan.store(it), it, grid, pixels)) for it, pixels in maps.items()]


def _no_tiles(layer: Layer) -> TileValues:
    values = np.zeros((0, max(1, len(layer.classes))), np.float32)
    return TileValues(np.zeros((0, 2), np.int64), np.zeros(0, np.float32), values)


def _bands(plan: Plan, layer: Layer) -> Iterator[TileValues]:
    """The tiles of each row of blocks in reading order, which is then that of the whole slide."""
    canvas = plan.grid.region
    for band in canvas.split(canvas.width, plan.block_px):
        files = (plan.tile_file(layer, block) for block in band.split(plan.block_px))
        if parts := [load_file(file) for file in files if file.is_file()]:
            joined = [np.concatenate([it[name] for it in parts]) for name in TileValues._fields]
            order = np.lexsort(joined[0].T)
            yield TileValues(*(each[order] for each in joined))


def _rows(tiles: TileValues, layer: Layer, tiling: Tiling, frame: Frame) -> pyarrow.Table:
    import pyarrow

    left_um, top_um = (tiles.corners * tiling.mpp).T
    x, y = frame.stored_corners(tiles.corners * tiling.mpp, tiling.size_px * tiling.mpp).T
    columns = {"x": x, "y": y, "left_um": left_um, "top_um": top_um}
    columns["tissue_share"] = tiles.tissue_shares
    if layer.classes:
        columns["class"] = np.array(layer.classes)[tiles.values.argmax(axis=1)]
        for name, chances in zip(layer.classes, tiles.values.T, strict=True):
            columns[f"p_{name}"] = chances
    else:
        values, width = tiles.values.ravel(), tiles.values.shape[1]
        columns["features"] = pyarrow.FixedSizeListArray.from_arrays(values, width)
    return pyarrow.table(columns)


def _paint(tiles: TileValues, tiling: Tiling, labels: Array, chances: Array) -> None:
    """A tile has the pixel nearest to its middle, and at the slide's edge those before it too."""
    shift = (tiling.size_px - 1) // 2 // tiling.stride_px
    for (column, row), values in zip(tiles.corners // tiling.stride_px, tiles.values, strict=True):
        place = tuple(slice(at and at + shift, at + shift + 1) for at in (row, column))
        labels[place] = 1 + values.argmax() if len(chances) else 1
        if len(chances):
            chances[:, *place] = np.rint(255 * values.clip(0, 1))[:, None, None]


def _stored(path: Path, layer: Layer, grid: Grid, pixels: Array) -> PyramidWriter:
    writer = PyramidWriter(path, grid, COARSE_SHARD_PX)
    writer.create(layer)
    for block in grid.region.split(COARSE_SHARD_PX):
        writer.write_block(block, pixels[..., *block.slices])
    return writer
