"""From a mask, a tile at a time, to valid polygons that run exactly along its pixels' edges.

An outline is fixed by its corners: sorted by row they pair up into its horizontal edges, and sorted
by column into its vertical ones. So a tile only lists its corners and the shape that each belongs
to, and a shape is put together, and forgotten, as soon as no later tile can add to it.
"""

from array import array
from collections.abc import Iterable, Iterator
from itertools import pairwise

import cv2
import numpy as np

from wsiseg.geometry import Array, Region
from wsiseg.union_find import root_of

# The outer ring and then the holes, each as (n, 2) x, y with the first corner not repeated.
Shape = list[Array]
# Corners are (4, n) int32: x, y, the shape's number, and +1 where the outline leaves sideways or
# -1 where it leaves up or down, going round with the shape on its right.
X, Y, SHAPE, TURN = range(4)
BATCH_CORNERS = 200_000
# A shape is held until it is whole, so only a limit on corners bounds the memory.
MAX_CORNERS_HELD = 12_000_000


class Tracer:
    """Pixels that share an edge are one shape, however many tiles it crosses.

    Tiles come row by row, and reach one pixel past the mask's right and bottom edges.
    """

    def __init__(self, width_px: int) -> None:
        # Shapes that touch a tile's rim are numbered from 1. A row begins left of the mask.
        self._row_above = np.zeros(width_px + 2, np.int64)
        self._last_row = np.zeros_like(self._row_above)
        self._last_column = np.zeros(0, np.int64)
        self._joined_to = [0]
        self._open: dict[int, list[Array]] = {}
        self.corners_held = 0

    def add(self, tile: Region, mask: Array) -> Iterator[Shape]:
        """The shapes that this tile completes."""
        above = self._row_above[tile.x : tile.right + 1]
        left = self._last_column if tile.x else np.zeros(tile.height, np.int64)
        self._last_column = np.zeros(tile.height, np.int64)
        if mask.any() or above.any() or left.any():
            window = np.empty((tile.height + 1, tile.width + 1), np.uint8)
            window[0], window[1:, 0], window[1:, 1:] = above > 0, left > 0, mask
            yield from self._trace(tile, window, np.concatenate([above, left]))
        if tile.right + 1 == len(self._row_above):
            yield from self._end_row()

    def _trace(self, tile: Region, window: Array, earlier: Array) -> Iterator[Shape]:
        """`window` begins with a row and a column of earlier tiles, which numbered its shapes."""
        count, pieces = _pieces(window)
        shared = np.concatenate([pieces[0], pieces[1:, 0]])
        on_rim = np.setdiff1d(np.concatenate([shared, pieces[-1], pieces[:, -1]]), 0)
        numbers = np.zeros(count, np.int64)
        numbers[on_rim] = new = range(len(self._joined_to), len(self._joined_to) + len(on_rim))
        self._joined_to += new
        for pair in set(zip(numbers[shared].tolist(), earlier.tolist(), strict=True)):
            first, second = sorted(map(self._root, pair))
            self._joined_to[second] = first
        self._last_row[tile.x + 1 : tile.right + 1] = numbers[pieces[-1, 1:]]
        self._last_column = numbers[pieces[1:, -1]]

        corners = _corners(window, pieces, tile)
        is_open = numbers[corners[SHAPE]] > 0
        unfinished = corners[:, is_open]
        unfinished = unfinished[:, np.argsort(unfinished[SHAPE])]
        found, starts = np.unique(unfinished[SHAPE], return_index=True)
        for piece, own in zip(found, np.split(unfinished, starts, axis=1)[1:], strict=True):
            self._open[int(numbers[piece])] = [own.copy()]
        self.corners_held += unfinished.shape[1]
        yield from link_corners(corners[:, ~is_open])

    def _root(self, number: int) -> int:
        return root_of(self._joined_to, number)

    def _end_row(self) -> Iterator[Shape]:
        self._row_above, self._last_row = self._last_row, np.zeros_like(self._last_row)
        for number in list(self._open):
            if (root := self._root(number)) != number:
                self._open.setdefault(root, []).extend(self._open.pop(number))
        going_on = {self._root(number) for number in np.unique(self._row_above).tolist()}
        finished = [self._open.pop(number) for number in sorted(self._open.keys() - going_on)]
        for corners in _batches(finished):
            self.corners_held -= corners.shape[1]
            yield from link_corners(corners)


def _pieces(window: Array) -> tuple[int, Array]:
    """How many numbers there are, with 0 for the empty pixels, and each pixel's."""
    return (2, window) if window.all() else cv2.connectedComponents(window, connectivity=4)


def _corners(window: Array, pieces: Array, tile: Region) -> Array:
    """Where two pixels touch only diagonally there are two corners, one for each."""
    turns = np.diff(np.diff(window.view(np.int8), axis=0), axis=1)
    y, x = np.divmod(np.flatnonzero(turns != 0), tile.width)
    upper, lower = (np.maximum(pieces[row, x], pieces[row, x + 1]) for row in (y, y + 1))
    turn = turns[y, x]
    corners = np.array([x + tile.x, y + tile.y, np.where(upper, upper, lower), np.sign(turn)], "i4")
    diagonal = abs(turn) == 2
    twins = corners[:, diagonal]
    twins[SHAPE] = lower[diagonal]
    return np.concatenate([corners, twins], axis=1)


def _batches(shapes: Iterable[list[Array]]) -> Iterator[Array]:
    """The corners of many small shapes together, as linking has a fixed cost."""
    batch: list[Array] = []
    size = 0
    for number, parts in enumerate(shapes):
        while parts:
            batch.append(parts.pop())
            batch[-1][SHAPE] = number
            size += batch[-1].shape[1]
        if size >= BATCH_CORNERS:
            corners, batch, size = np.concatenate(batch, axis=1), [], 0
            yield corners
    if batch:
        yield np.concatenate(batch, axis=1)


def link_corners(corners: Array) -> Iterator[Shape]:
    """The whole shapes that have these corners, in the order of their numbers."""
    if not corners.size:
        return
    corners = corners[:, np.lexsort(corners[[X, Y, SHAPE]])]
    # Corners 2n and 2n + 1 are now the ends of horizontal edge n.
    starts = np.flatnonzero(corners[TURN] > 0)
    edges, ring_starts = _cycles(_vertical_partners(corners)[starts ^ 1] // 2)
    points = corners[:2].T[np.column_stack([starts[edges], starts[edges] ^ 1]).ravel()]
    owners = corners[SHAPE, 2 * edges[ring_starts]]
    bounds = [*(2 * ring_starts).tolist(), len(points)]
    # A shape's first edge is its topmost, so its first ring is the outer one.
    outer_rings = np.flatnonzero(np.diff(owners, prepend=-1)).tolist()
    for first, stop in pairwise([*outer_rings, len(owners)]):
        yield [points[bounds[ring] : bounds[ring + 1]] for ring in range(first, stop)]


def _vertical_partners(corners: Array) -> Array:
    """For each of the sorted corners, the one at the other end of its vertical edge."""
    order = np.lexsort(corners[[X, SHAPE]])
    partners = np.empty_like(order)
    # A ring may not touch itself. So where a shape does, each ring goes round an empty pixel.
    twins = np.flatnonzero(
        (corners[:, 1:] == corners[:, :-1]).all(axis=0) & (corners[TURN, 1:] > 0)
    )
    swapped = np.arange(len(order))
    swapped[twins], swapped[twins + 1] = twins + 1, twins
    order = swapped[order]
    partners[order[::2]], partners[order[1::2]] = order[1::2], order[::2]
    return partners


def _cycles(following: Array) -> tuple[Array, Array]:
    """The members of a permutation's cycles in turn, and where each cycle starts among them."""
    unvisited, members, starts = array("q", following.tobytes()), array("q"), array("q")
    for member in range(len(unvisited)):
        if unvisited[member] >= 0:
            starts.append(len(members))
            while (after := unvisited[member]) >= 0:
                members.append(member)
                unvisited[member], member = -1, after
    return np.asarray(members), np.asarray(starts)
