"""Finds pools: solid areas of the compartments that join a lesion where they touch it."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import cv2
import numpy as np

from wsiseg.geometry import UM2_PER_MM2, Array, Grid, Region, cell_sums, paste
from wsiseg.measure.stitching import Stitcher

LARGEST_CELL_UM = 100
LARGEST_CELL_PX = 128
# A cell is filled if so much of it has the compartment's label.
FILLED_SHARE = 0.6
# Filled cells are solid where they hold a square at least this wide, which no speck does.
NARROWEST_UM = 150
# A pool touches tumour within about this distance, and another pool across a septum twice as wide.
REACH_UM = 100
# Cells at a pool's rim are only partly filled, so its outline runs a little inside theirs.
CELL_CORNERS = np.array([(0.2, 0.2), (0.2, 0.8), (0.8, 0.2), (0.8, 0.8)])


@dataclass(frozen=True)
class Pool:
    area_mm2: float
    hull_um: Array
    # (n, 2) for each of its pieces.
    points_um: tuple[Array, ...]


@dataclass(frozen=True)
class FoundPools:
    """The pools in and around one tile, numbered from 1 in the cells that each one reaches."""

    cell_um: float
    window: Region
    labels: Array
    pieces: dict[int, Pool]

    def labels_at(self, x_um: Array, y_um: Array) -> Array:
        rows = (y_um // self.cell_um).astype(int) - self.window.y
        columns = (x_um // self.cell_um).astype(int) - self.window.x
        return np.asarray(self.labels[rows, columns])


class PoolFinder:
    """Adds tiles of `grid` row by row. Their corners must be multiples of LARGEST_CELL_PX.

    `read` gives the compartments' pixels as a mask, and `counts` says which cells may be counted.
    """

    def __init__(
        self, grid: Grid, read: Callable[[Region], Array], counts: Callable[[Grid, Region], Array]
    ) -> None:
        self._grid, self._read, self._counts = grid, read, counts
        cell_px = 2 ** int(math.log2(max(1.0, LARGEST_CELL_UM / grid.mpp)))
        self._cell_px = min(LARGEST_CELL_PX, cell_px)
        self._cells = grid.at(grid.mpp * self._cell_px)
        self._side = math.ceil(NARROWEST_UM / self._cells.mpp)
        self._reach = max(1, round(REACH_UM / self._cells.mpp))
        self._stitcher = Stitcher(_joined, lambda pool: True)

    def fills_a_cell(self, mask: Array) -> bool:
        """A tile that fills no cell, and has no tumour, need not be searched."""
        return bool(self._filled(mask).any())

    def find(self, tile: Region) -> FoundPools | None:
        """The part of the work that needs no earlier tile, and so can run in any thread."""
        core = tile.coarser(self._cell_px)
        window = core.grown(self._reach + 1)
        seen = window.grown(self._reach + self._side)
        solid = self._solid(seen)
        reached = cv2.dilate(solid, np.ones((2 * self._reach + 1,) * 2, np.uint8))
        count, labels = cv2.connectedComponents(reached[window.within(seen)].copy())
        if count == 1:
            return None
        own = labels[core.within(window)] * solid[core.within(seen)]
        pieces = {label: self._piece(own == label, core) for label in range(1, count)}
        return FoundPools(self._cells.mpp, window, labels, pieces)

    def add(self, found: FoundPools | None) -> dict[int, int]:
        """Returns an id for each of the tile's labels."""
        return self._stitcher.add(found.window, found.labels, found.pieces) if found else {}

    def pools(self) -> dict[int, Pool]:
        return self._stitcher.shapes()

    def pool_of(self, piece: int) -> int:
        return self._stitcher.root(piece)

    def _filled(self, mask: Array) -> Array:
        return cell_sums(mask, self._cell_px) >= FILLED_SHARE * self._cell_px**2

    def _solid(self, cells: Region) -> Array:
        inside, filled = cells & self._cells.region, np.zeros(cells.shape, np.uint8)
        mask = self._read(inside.scaled(self._cell_px) & self._grid.region)
        if (is_filled := self._filled(mask)).any():
            paste(filled, cells, is_filled & self._counts(self._cells, inside), inside)
        square, last = np.ones((self._side,) * 2, np.uint8), self._side - 1
        # With opposite anchors a square of an even side is opened without a shift.
        return cv2.dilate(cv2.erode(filled, square, anchor=(0, 0)), square, anchor=(last, last))

    def _piece(self, solid: Array, core: Region) -> Pool:
        cells = np.argwhere(solid)[:, ::-1] + (core.x, core.y)
        corners_um = (cells[:, None] + CELL_CORNERS).reshape(-1, 2) * self._cells.mpp
        area_mm2 = len(cells) * self._cells.mpp**2 / UM2_PER_MM2
        return Pool(area_mm2, convex_hull(corners_um), (corners_um,))


def convex_hull(*points: Array) -> Array:
    """Those of some (n, 2) points that are the corners of their convex hull."""
    together = np.concatenate(points)
    if not len(together):
        return together
    shifted = (together - together[0]).astype(np.float32)
    return np.asarray(together[cv2.convexHull(shifted, returnPoints=False).ravel()])


def _joined(one: Pool, other: Pool) -> Pool:
    hull_um = convex_hull(one.hull_um, other.hull_um)
    return Pool(one.area_mm2 + other.area_mm2, hull_um, one.points_um + other.points_um)
