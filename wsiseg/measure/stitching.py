"""Joins the pieces of shapes that cross tiles, and forgets each shape that is of no more use."""

from collections.abc import Callable, Mapping
from itertools import product

import numpy as np

from wsiseg.geometry import Array, Region
from wsiseg.union_find import root_of


class Stitcher[Shape]:
    """Tiles come row by row, each as numbered cells over a window that overlaps its neighbours'.

    Pieces are one shape where their cells meet, by a side or a corner, within such an overlap.
    """

    def __init__(
        self, joined: Callable[[Shape, Shape], Shape], is_wanted: Callable[[Shape], bool]
    ) -> None:
        self._joined, self._is_wanted = joined, is_wanted
        self._parents: list[int] = []
        self._open: dict[int, Shape] = {}
        self._whole: dict[int, Shape] = {}
        # The windows that a later one may overlap, each with its pieces' ids by label.
        self._frontier: list[tuple[Region, Array, dict[int, int]]] = []

    def add(self, window: Region, labels: Array, pieces: Mapping[int, Shape]) -> dict[int, int]:
        """Returns an id for each label. `pieces` may lack labels that meet no other tile's."""
        if self._frontier and self._frontier[-1][0].y != window.y:
            self._close_above(window.y)
        ids = {label: len(self._parents) + n for n, label in enumerate(pieces)}
        self._parents += ids.values()
        self._open |= {ids[label]: piece for label, piece in pieces.items()}
        for earlier, earlier_labels, earlier_ids in self._frontier:
            if (shared := window & earlier).area:
                own, others = labels[shared.within(window)], earlier_labels[shared.within(earlier)]
                for one, other in _meeting(own, others):
                    self._join(ids[one], earlier_ids[other])
        self._frontier.append((window, labels, ids))
        return ids

    def root(self, piece: int) -> int:
        """The id of the shape that a piece is part of."""
        return root_of(self._parents, piece)

    def shapes(self) -> dict[int, Shape]:
        """The wanted shapes by id, once the last tile is added."""
        return self._whole | {n: each for n, each in self._open.items() if self._is_wanted(each)}

    def _join(self, one: int, other: int) -> None:
        first, second = sorted([self.root(one), self.root(other)])
        if first != second:
            self._parents[second] = first
            self._open[first] = self._joined(self._open[first], self._open.pop(second))

    def _close_above(self, y: int) -> None:
        self._frontier = [entry for entry in self._frontier if entry[0].bottom > y]
        going_on = {self.root(piece) for _, _, ids in self._frontier for piece in ids.values()}
        for number in sorted(self._open.keys() - going_on):
            if self._is_wanted(shape := self._open.pop(number)):
                self._whole[number] = shape


def _meeting(own: Array, others: Array) -> set[tuple[int, int]]:
    """The pairs of labels that share a cell or lie in cells next to each other."""
    if not (own.any() and others.any()):
        return set()
    rows, columns = np.nonzero(own)
    count, padded = int(others.max()) + 1, np.pad(others, 1)
    around = [padded[rows + down, columns + right] for down, right in product(range(3), repeat=2)]
    pairs = np.unique(own[rows, columns].astype(int) * count + around).tolist()
    return {divmod(pair, count) for pair in pairs if pair % count}
