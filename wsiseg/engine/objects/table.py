"""From the sums over each object to its row of the Parquet table."""

import math
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from wsiseg.engine.objects import pieces as at
from wsiseg.geometry import Array
from wsiseg.layers import Layer, Unit
from wsiseg.results.files import flush_to_disk
from wsiseg.stains import Stains

# Crofton's formula: the length of outline that one step across it stands for.
STRAIGHT_STEP_PX = math.pi / 8
DIAGONAL_STEP_PX = math.pi / 8 / math.sqrt(2)


def write_table(
    path: Path,
    layer: Layer,
    unit: Unit,
    stains: Stains | None,
    batches: Iterable[tuple[Array, Array, Array]],
    types: Layer | None,
) -> None:
    """`stains` is given where the layer has stain columns."""

    def rows(ids: Array, sums: Array, least: Array) -> pa.Table:
        columns = _geometry(sums, least, unit) | _appearance(sums, layer, stains)
        arrays = [ids, *(each.astype("f4") for each in columns.values())]
        table = pa.Table.from_arrays([*map(_as_column, arrays)], ["id", *columns])
        if not types:
            return table
        labels = _as_column((least[:, at.FIRST_PIXEL] % at.TYPES).astype(np.uint8))
        names = pa.array(types.classes).take(labels)
        return table.append_column("type_label", labels).append_column("type", names)

    empty = rows(np.zeros(0, np.uint32), np.zeros((0, at.SUMS)), np.zeros((0, 5), np.int64))
    with table_writer(path, empty.schema) as writer:
        for ids, sums, least in batches:
            if len(ids):
                writer.write_table(rows(ids, sums, least))


def _as_column(values: Array) -> pa.Array:
    """`pa.array` would import pandas, which takes longer than a small slide's whole table."""
    kind = pa.from_numpy_dtype(values.dtype)
    return pa.Array.from_buffers(kind, len(values), [None, pa.py_buffer(values)])


@contextmanager
def table_writer(path: Path, schema: pa.Schema) -> Iterator[pq.ParquetWriter]:
    # Measurements hardly repeat, so dictionaries would only cost time.
    with pq.ParquetWriter(path, schema, use_dictionary=False) as writer:
        yield writer
    flush_to_disk(path)


def _geometry(sums: Array, least: Array, unit: Unit) -> dict[str, Array]:
    area = sums[:, at.AREA]
    x, y, xx, xy, yy = (sums[:, column] / area for column in (at.X, at.Y, at.XX, at.XY, at.YY))
    # A pixel is a square, whose own variance is 1/12.
    xx, xy, yy = xx - x * x + 1 / 12, xy - x * y, yy - y * y + 1 / 12
    middle, spread = (xx + yy) / 2, np.hypot((xx - yy) / 2, xy)
    major, minor = 4 * np.sqrt(middle + spread), 4 * np.sqrt((middle - spread).clip(0))
    perimeter = (
        STRAIGHT_STEP_PX * sums[:, at.STRAIGHT_EDGES]
        + DIAGONAL_STEP_PX * sums[:, at.DIAGONAL_EDGES]
    )
    name, scale = unit.name, unit.per_px
    return {
        f"x_{name}": (x + 0.5) * scale,
        f"y_{name}": (y + 0.5) * scale,
        f"area_{name}2": area * scale**2,
        f"perimeter_{name}": perimeter * scale,
        "compactness": compactness(area, perimeter),
        f"major_axis_{name}": major * scale,
        f"minor_axis_{name}": minor * scale,
        "eccentricity": np.sqrt(1 - (minor / major) ** 2),
        "orientation_deg": np.degrees(np.arctan2(2 * xy, xx - yy) / 2),
        f"left_{name}": least[:, at.LEFT] * scale,
        f"top_{name}": least[:, at.TOP] * scale,
        f"right_{name}": -least[:, at.NEGATED_RIGHT] * scale,
        f"bottom_{name}": -least[:, at.NEGATED_BOTTOM] * scale,
    }


def compactness(area: Array, perimeter: Array) -> Array:
    return np.asarray(np.minimum(4 * math.pi * area / perimeter**2, 1))


def _appearance(sums: Array, layer: Layer, stains: Stains | None) -> dict[str, Array]:
    means = sums[:, at.COLOUR :] / sums[:, [at.AREA]]
    columns: dict[str, Array] = {}
    if stains:
        # Not a matrix product, whose rounding depends on a row's place in its batch.
        amounts = (means[:, None, 3:] * at.DENSITY_UNIT * stains.unmixing).sum(axis=2)
        columns |= {"haematoxylin": amounts[:, 0], "eosin": amounts[:, 1]}
    if "colour" in layer.columns:
        columns |= {"red": means[:, 0], "green": means[:, 1], "blue": means[:, 2]}
    return columns
