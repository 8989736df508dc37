"""Groups tumour into lesions, a tile at a time.

Tumour is joined across gaps on a grid of small cells. Areas and outlines come from the pixels.
"""

import math
from dataclasses import dataclass

import cv2
import numpy as np
import shapely

from wsiseg.geometry import UM2_PER_MM2, Array, Grid, Region, cell_sums
from wsiseg.results.summary import Lesion, Measuring

# A gap is judged to within about one cell, and a cell is at most this share of the merge distance.
CELL_SHARE = 1 / 16
LARGEST_CELL_PX = 64


@dataclass
class _Piece:
    """The part of a lesion that lies in one tile. `moments` are pixels, sum of x and sum of y."""

    moments: Array
    hull: Array
    parent: int


@dataclass(frozen=True)
class Found:
    """The tumour of one tile: its pieces, numbered from 1 in the cells that each one reaches."""

    area_mm2: float
    cells: Region
    labels: Array
    moments: Array
    hulls: list[Array]


class LesionFinder:
    """Adds tiles row by row. Their corners must be multiples of LARGEST_CELL_PX."""

    def __init__(self, grid: Grid, measuring: Measuring) -> None:
        self.grid, self._least_um2 = grid, measuring.min_lesion_area_um2
        merge_px = measuring.merge_distance_um / grid.mpp
        self._cell_px = min(LARGEST_CELL_PX, 2 ** int(math.log2(max(1.0, merge_px * CELL_SHARE))))
        self._reach = max(0.0, (merge_px / self._cell_px - 0.5) / 2)
        self._pieces: list[_Piece] = []
        self._frontier: list[tuple[Region, Array]] = []
        self.total_mm2 = 0.0

    def find(self, tile: Region, tumour: Array) -> Found | None:
        """The part of the work that needs no other tile, and so can run in any thread."""
        if not tumour.any():
            return None
        margin = math.ceil(self._reach) + 1
        counts = np.pad(cell_sums(tumour, self._cell_px), margin)
        cells = tile.coarser(self._cell_px).grown(margin)
        distance = cv2.distanceTransform(
            (counts == 0).view(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_PRECISE
        )
        _, labels = cv2.connectedComponents((distance <= self._reach).view(np.uint8))
        moments, hulls = (
            self._moments(counts, labels, cells),
            self._hulls(tumour, tile, labels, cells),
        )
        return Found(self.grid.area_mm2(tumour, tile), cells, labels, moments[1:], hulls)

    def add(self, found: Found | None) -> None:
        if found is None:
            return
        self.total_mm2 += found.area_mm2
        first = len(self._pieces)
        for moments, hull in zip(found.moments, found.hulls, strict=True):
            self._pieces.append(_Piece(moments, hull, len(self._pieces)))
        self._link(found.cells, np.where(found.labels, found.labels + first, 0).astype(np.float32))

    def _moments(self, counts: Array, labels: Array, cells: Region) -> Array:
        rows, columns = np.nonzero(counts)
        pixels, owner = counts[rows, columns], labels[rows, columns]
        x, y = (columns + cells.x + 0.5) * self._cell_px, (rows + cells.y + 0.5) * self._cell_px
        return np.stack([np.bincount(owner, pixels * factor) for factor in (1, x, y)], axis=1)

    def _hulls(self, tumour: Array, tile: Region, labels: Array, cells: Region) -> list[Array]:
        outlines, _ = cv2.findContours(
            tumour.view(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE, offset=(tile.x, tile.y)
        )
        points = np.concatenate(outlines)[:, 0]
        columns, rows = (points // self._cell_px - (cells.x, cells.y)).T
        owner = labels[rows, columns]
        order = owner.argsort()
        groups = np.split(points[order], np.flatnonzero(np.diff(owner[order])) + 1)
        return [cv2.convexHull(group)[:, 0] for group in groups]

    def _link(self, cells: Region, ids: Array) -> None:
        """Join pieces whose reaches meet those of earlier tiles. An id is an index plus 1."""
        self._frontier = [entry for entry in self._frontier if entry[0].bottom > cells.y]
        touching = cv2.dilate(ids, np.ones((3, 3), np.uint8))
        for other_cells, other_ids in self._frontier:
            if (shared := cells & other_cells).area:
                own, others = touching[shared.within(cells)], other_ids[shared.within(other_cells)]
                meets, count = (own > 0) & (others > 0), len(self._pieces) + 1
                pairs = np.unique(own[meets].astype(int) * count + others[meets].astype(int))
                for one, other in zip(*np.divmod(pairs, count), strict=True):
                    self._pieces[self._root(one - 1)].parent = self._root(other - 1)
        self._frontier.append((cells, ids))

    def _root(self, index: int) -> int:
        while (parent := self._pieces[index].parent) != index:
            self._pieces[index].parent = self._pieces[parent].parent
            index = parent
        return index

    def lesions(self) -> list[Lesion]:
        """Largest first."""
        groups: dict[int, list[_Piece]] = {}
        for index, piece in enumerate(self._pieces):
            groups.setdefault(self._root(index), []).append(piece)
        sized = [
            (np.sum([piece.moments for piece in pieces], axis=0), pieces)
            for pieces in groups.values()
        ]
        large = [each for each in sized if each[0][0] * self.grid.mpp**2 >= self._least_um2]
        large.sort(key=lambda each: -each[0][0])
        return [self._lesion(number, *each) for number, each in enumerate(large, start=1)]

    def _lesion(self, number: int, moments: Array, pieces: list[_Piece]) -> Lesion:
        mpp, (pixels, sum_x, sum_y) = self.grid.mpp, moments
        centres = cv2.convexHull(np.concatenate([piece.hull for piece in pieces]))[:, 0] + 0.5
        diameter_px = max(np.hypot(*(centres - centre).T).max() for centre in centres)
        # A quarter of a pixel beyond the outermost centres holds them all and hardly any others.
        corners = centres[:, None] + [(-0.25, -0.25), (-0.25, 0.25), (0.25, -0.25), (0.25, 0.25)]
        envelope = shapely.multipoints(corners.reshape(-1, 2) * mpp).convex_hull
        return Lesion(
            id=number,
            area_mm2=pixels * mpp**2 / UM2_PER_MM2,
            longest_diameter_mm=diameter_px * mpp / 1000,
            x_um=sum_x / pixels * mpp,
            y_um=sum_y / pixels * mpp,
            envelope_um=shapely.get_coordinates(envelope)[:-1].round(3).tolist(),
        )
