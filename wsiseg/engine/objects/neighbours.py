"""Adds each object's neighbours, and the length of outline that it shares with each, to a table."""

from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from wsiseg.engine.objects.table import (
    DIAGONAL_STEP_PX,
    STRAIGHT_STEP_PX,
    compactness,
    table_writer,
)
from wsiseg.geometry import Array, Region, paste
from wsiseg.layers import Unit
from wsiseg.results.pyramid import Pyramid

TILE_PX = 2048
# A contact is a row of three: owner and neighbour packed in one number, and the straight and the
# diagonal steps that lead from the one into the other.
ID_BITS = 32
STEPS = [step for step in product((-1, 0, 1), repeat=2) if any(step)]


def add_neighbours(path: Path, layer: Pyramid, unit: Unit) -> None:
    """Contacts wait on disk, sorted by their owner's row group, so memory holds only one group."""
    with TemporaryDirectory(".partial", dir=path.parent) as scratch, pq.ParquetFile(path) as table:
        groups = range(table.num_row_groups)
        last_ids = np.cumsum([table.metadata.row_group(group).num_rows for group in groups])
        files = [Path(scratch, str(group)) for group in groups]
        for tile in layer.grid.region.split(TILE_PX):
            if layer.holds_anything(tile):
                contacts = _contacts(layer, tile)
                ends = np.searchsorted(contacts[:, 0] >> ID_BITS, last_ids[:-1], side="right")
                for file, own in zip(files, np.split(contacts, ends), strict=True):
                    if len(own):
                        with file.open("ab") as waiting:
                            waiting.write(own.tobytes())
        no_contacts = np.zeros((0, 3), np.int64)
        schema = _with_neighbours(table.schema_arrow.empty_table(), no_contacts, unit).schema
        with table_writer(Path(scratch, "table"), schema) as writer:
            for group, file in enumerate(files):
                own = np.fromfile(file, np.int64).reshape(-1, 3) if file.exists() else no_contacts
                writer.write_table(_with_neighbours(table.read_row_group(group), own, unit))
        Path(scratch, "table").replace(path)


def _contacts(layer: Pyramid, tile: Region) -> Array:
    region, found = tile.grown(1), []
    ids, stored = np.zeros(region.shape, np.uint32), region & layer.grid.region
    paste(ids, region, layer.read(stored), stored)
    here = ids[tile.within(region)]
    for dx, dy in STEPS:
        there = ids[Region(tile.x + dx, tile.y + dy, tile.width, tile.height).within(region)]
        meets = (here != there) & (here > 0)
        one, other = here[meets].astype(np.int64), there[meets].astype(np.int64)
        pairs = one << ID_BITS | other
        contacts = np.zeros((len(pairs), 3), np.int64)
        contacts[:, 0], contacts[:, 2 if dx and dy else 1] = pairs, 1
        found.append(contacts)
    return _summed(np.concatenate(found))


def _summed(contacts: Array) -> Array:
    pairs, places = np.unique(contacts[:, 0], return_inverse=True)
    steps = (np.bincount(places, contacts[:, n], len(pairs)).astype(np.int64) for n in (1, 2))
    return np.column_stack([pairs, *steps])


def _with_perimeters(rows: pa.Table, owners: Array, lengths: Array, unit: Unit) -> pa.Table:
    """From the final ids. A block takes for outline what is a slit in a larger object."""
    places = np.searchsorted(rows["id"].to_numpy(), owners)
    perimeters = np.bincount(places, lengths, len(rows))
    own = compactness(rows[f"area_{unit.name}2"].to_numpy(), perimeters)
    for name, values in [(f"perimeter_{unit.name}", perimeters), ("compactness", own)]:
        rows = rows.set_column(rows.column_names.index(name), name, [values.astype(np.float32)])
    return rows


def _with_neighbours(rows: pa.Table, contacts: Array, unit: Unit) -> pa.Table:
    contacts = _summed(contacts)
    lengths = contacts[:, 1:] @ (STRAIGHT_STEP_PX, DIAGONAL_STEP_PX) * unit.per_px
    rows = _with_perimeters(rows, contacts[:, 0] >> ID_BITS, lengths, unit)
    # Objects that meet only at a corner are not neighbours, and nor is the background.
    touches = (contacts[:, 1] > 0) & (contacts[:, 0].astype(np.uint32) > 0)
    pairs, lengths = contacts[touches, 0], lengths[touches]
    starts = np.append(np.searchsorted(pairs >> ID_BITS, rows["id"].to_numpy()), len(pairs))
    for name, values in [
        ("neighbours", pairs.astype(np.uint32)),
        (f"shared_{unit.name}", lengths.astype(np.float32)),
    ]:
        rows = rows.append_column(name, pa.ListArray.from_arrays(starts.astype(np.int32), values))
    return rows
