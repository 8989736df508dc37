"""Joins the blocks' pieces into objects, and numbers those from 1 in reading order.

An object's place in that order is its first pixel's, which no schedule or block size can change.
Only the pieces that cross a block's edge, and one row of blocks, are ever held in memory.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path

import numpy as np

from wsiseg.compiled import compiled, number_sets, unite
from wsiseg.engine.objects.pieces import FIRST_PIXEL, SIDES, SUMS, painted, pieces_file
from wsiseg.errors import SlideError
from wsiseg.geometry import Array, Region

MOST_OBJECTS = 2**31 - 1


@dataclass(frozen=True)
class _Crossing:
    """The objects that cross an edge, and for each block its pieces of them and whose they are."""

    sums: Array
    least: Array
    members: dict[Region, tuple[Array, Array]]


def number_objects(folder: Path, blocks: list[Region]) -> Iterator[tuple[Array, Array, Array]]:
    """The ids, `sums` and `least` of whole objects, a row of blocks at a time, in order of id.

    `blocks` come row by row. Each gets a file of its pieces' ids, for `block_ids`.
    """
    crossing = _join_across_edges(folder, blocks)
    crossing_ids, count = np.zeros(len(crossing.sums), np.uint32), 0
    for _, grouped in groupby(blocks, key=lambda block: block.y):
        row = list(grouped)
        sums, least, pieces, objects, ends = _load_row(folder, row, crossing)
        # An object gets its id where its first pixel is, which is never in a later row.
        is_first = np.ones(len(sums), bool)
        is_first[pieces] = least[pieces, FIRST_PIXEL] == crossing.least[objects, FIRST_PIXEL]
        sums[pieces], least[pieces] = crossing.sums[objects], crossing.least[objects]
        order = np.flatnonzero(is_first)[np.argsort(least[is_first, FIRST_PIXEL], kind="stable")]
        if count + len(order) > MOST_OBJECTS:
            raise SlideError(f"it has more than {MOST_OBJECTS:,} objects")
        ids = np.zeros(len(sums), np.uint32)
        ids[order] = np.arange(count + 1, count + 1 + len(order))
        count += len(order)
        crossing_ids[objects[is_first[pieces]]] = ids[pieces[is_first[pieces]]]
        ids[pieces] = crossing_ids[objects]
        for block, own in zip(row, np.split(ids, ends[:-1]), strict=True):
            np.save(_ids_file(folder, block), own)
        yield ids[order], sums[order], least[order]


def block_ids(folder: Path, block: Region) -> Array:
    """A block's pixels with their final ids."""
    [runs] = _load(folder, block, "runs")
    return painted(runs, np.load(_ids_file(folder, block)), *block.shape)


def _ids_file(folder: Path, block: Region) -> Path:
    return pieces_file(folder, block).with_suffix(".ids.npy")


def _load(folder: Path, block: Region, *names: str) -> list[Array]:
    with np.load(pieces_file(folder, block)) as stored:
        return [stored[name] for name in names]


def _load_row(folder: Path, row: list[Region], crossing: _Crossing) -> tuple[Array, ...]:
    """The blocks' pieces end to end, which of them cross and into what, and where blocks end."""
    sums, least = zip(*(_load(folder, block, "sums", "least") for block in row), strict=True)
    ends = np.cumsum([len(own) for own in sums])
    pieces, objects = zip(*(crossing.members[block] for block in row), strict=True)
    shifted = [own + start for own, start in zip(pieces, [0, *ends[:-1]], strict=True)]
    return (*map(np.concatenate, (sums, least, shifted, objects)), ends)


def _join_across_edges(folder: Path, blocks: list[Region]) -> _Crossing:
    sums, least, links = (
        [np.zeros((0, SUMS))],
        [np.zeros((0, 5), np.int64)],
        [np.zeros((0, 2), int)],
    )
    waiting: dict[tuple[str, int, int], Array] = {}
    members, count = {}, 0
    for block in blocks:
        own_sums, own_least, *rims = _load(folder, block, "sums", "least", *SIDES)
        pieces = np.setdiff1d(np.concatenate(rims), -1)
        top, bottom, left, right = (
            np.where(rim < 0, -1, count + np.searchsorted(pieces, rim)) for rim in rims
        )
        for side, rim in (("top", top), ("left", left)):
            if (facing := waiting.pop((side, block.x, block.y), None)) is not None:
                pairs = np.column_stack([rim, facing])[(rim >= 0) & (facing >= 0)]
                links.append(np.unique(pairs, axis=0))
        waiting["top", block.x, block.bottom] = bottom
        waiting["left", block.right, block.y] = right
        members[block] = pieces, slice(count, count + len(pieces))
        sums.append(own_sums[pieces])
        least.append(own_least[pieces])
        count += len(pieces)
    objects, total = _linked_sets(np.concatenate(links), count)
    joined = _Crossing(
        np.zeros((total, SUMS)),
        np.full((total, 5), 2**62),
        {block: (pieces, objects[span]) for block, (pieces, span) in members.items()},
    )
    np.add.at(joined.sums, objects, np.concatenate(sums))
    np.minimum.at(joined.least, objects, np.concatenate(least))
    return joined


@compiled
def _linked_sets(links: Array, count: int) -> tuple[Array, int]:
    parents = np.arange(count)
    for link in range(len(links)):
        unite(parents, links[link, 0], links[link, 1])
    return parents, number_sets(parents)
