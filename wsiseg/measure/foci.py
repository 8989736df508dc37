"""Groups tumour labels into foci, a tile at a time.

A focus is tumour joined across gaps on a grid of small cells. Its area, outline and probabilities
come from the pixels.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace

import cv2
import numpy as np

from wsiseg.geometry import Array, Grid, Region, cell_sums
from wsiseg.measure.footprint import Patch, footprint_cell_px
from wsiseg.measure.pools import FoundPools, convex_hull
from wsiseg.measure.stitching import Stitcher
from wsiseg.models.confidence import LEVELS
from wsiseg.results.summary import Measuring

# A gap is judged to within about one cell, and a cell is at most this share of the merge distance.
CELL_SHARE = 1 / 16
LARGEST_CELL_PX = 64
# About one cell.
SMALLEST_FOCUS_UM2 = 100


@dataclass(frozen=True)
class Focus:
    """Lengths are in pixels. `moments` are the count of pixels, the sum of x and the sum of y."""

    moments: Array
    hull: Array
    # Its pixels by their stored probability of tumour.
    histogram: Array
    # The pieces of pools that it touches.
    pools: frozenset[int]
    # Without its lumens.
    viable_px: int
    patches: tuple[Patch, ...]

    @property
    def pixels(self) -> float:
        return float(self.moments[0])


@dataclass(frozen=True)
class FoundFoci:
    """The tumour of one tile: its pieces, numbered from 1 in the cells that each one reaches."""

    area_mm2: float
    window: Region
    labels: Array
    pieces: dict[int, Focus]


class FocusFinder:
    """Adds tiles row by row. Their corners must be multiples of LARGEST_CELL_PX.

    It keeps the foci that touch a pool or are large enough: for a lesion, or to be listed.
    """

    def __init__(self, grid: Grid, measuring: Measuring, keeps_small: bool = True) -> None:
        self.grid, self.total_mm2 = grid, 0.0
        least_um2 = SMALLEST_FOCUS_UM2 if keeps_small else measuring.min_lesion_area_um2
        self._least_px = least_um2 / grid.mpp**2
        merge_px = measuring.merge_distance_um / grid.mpp
        self._cell_px = min(LARGEST_CELL_PX, 2 ** int(math.log2(max(1.0, merge_px * CELL_SHARE))))
        reach = max(0.0, (merge_px / self._cell_px - 0.5) / 2)
        steps = np.arange(-int(reach), int(reach) + 1)
        self._disc = (np.hypot(steps, steps[:, None]) <= reach).view(np.uint8)
        self._margin = int(reach) + 1
        self._stitcher = Stitcher(
            _joined, lambda focus: focus.pixels >= self._least_px or bool(focus.pools)
        )

    def find(
        self,
        tile: Region,
        tumour: Array,
        probability: Array,
        pools: FoundPools | None = None,
        viable: Array | None = None,
    ) -> FoundFoci | None:
        """The part of the work that needs no other tile, and so can run in any thread."""
        if not tumour.any():
            return None
        viable = tumour if viable is None else viable
        counts = np.pad(cell_sums(tumour, self._cell_px), self._margin)
        window = tile.coarser(self._cell_px).grown(self._margin)
        is_held = counts > 0
        reaches = cv2.dilate(is_held.view(np.uint8), self._disc)
        _, labels, boxes, _ = cv2.connectedComponentsWithStats(reaches)
        rows, columns = np.divmod(np.flatnonzero(is_held), window.width)
        pixels, owner = counts[rows, columns], labels[rows, columns].astype(int)
        x, y = (columns + window.x + 0.5) * self._cell_px, (rows + window.y + 0.5) * self._cell_px
        moments = np.stack([np.bincount(owner, pixels * factor) for factor in (1, x, y)], axis=1)
        touched = _touched(owner, pools, x * self.grid.mpp, y * self.grid.mpp)
        may_count = (moments[:, 0] >= self._least_px) | self._near_the_rim(boxes, window)
        pieces = {}
        for label in sorted({*np.flatnonzero(may_count).tolist(), *touched} - {0}):
            left, top, width, height = boxes[label, :4].tolist()
            cells = Region(window.x + left, window.y + top, width, height)
            box = cells.scaled(self._cell_px) & tile
            reached = self._in_pixels(labels[cells.within(window)] == label, cells, box)
            own = reached & tumour[box.within(tile)]
            histogram = _histogram(probability[box.within(tile)], own)
            pieces[label] = Focus(
                moments[label].copy(),
                _hull(own, box),
                histogram,
                frozenset(touched.get(label, ())),
                int(np.count_nonzero(own & viable[box.within(tile)])),
                (Patch.of(own, box, footprint_cell_px(self.grid.mpp)),),
            )
        return FoundFoci(self.grid.area_mm2(viable, tile), window, labels, pieces)

    def add(self, found: FoundFoci | None, pool_ids: Mapping[int, int]) -> None:
        """`pool_ids` is what the pools' finder returned for the same tile."""
        if found:
            self.total_mm2 += found.area_mm2
            pieces = {
                label: replace(piece, pools=frozenset(pool_ids[each] for each in piece.pools))
                for label, piece in found.pieces.items()
            }
            self._stitcher.add(found.window, found.labels, pieces)

    def foci(self) -> list[Focus]:
        return list(self._stitcher.shapes().values())

    def _near_the_rim(self, boxes: Array, window: Region) -> Array:
        """Whether each piece reaches the cells that this window shares with its neighbours'."""
        starts, ends, shared = boxes[:, :2], boxes[:, :2] + boxes[:, 2:4], 2 * self._margin
        is_near = (starts < shared) | (ends + shared > (window.width, window.height))
        return np.asarray(is_near.any(axis=1))

    def _in_pixels(self, mask: Array, cells: Region, box: Region) -> Array:
        enlarged = mask.repeat(self._cell_px, axis=1).repeat(self._cell_px, axis=0)
        return enlarged[box.within(cells.scaled(self._cell_px))]


def _touched(
    owner: Array, pools: FoundPools | None, x_um: Array, y_um: Array
) -> dict[int, list[int]]:
    """For each piece that touches any, the labels of the pools."""
    touched: dict[int, list[int]] = {}
    if pools:
        labels, count = pools.labels_at(x_um, y_um), len(pools.pieces) + 1
        for pair in np.unique((owner * count + labels)[labels > 0]).tolist():
            touched.setdefault(pair // count, []).append(pair % count)
    return touched


def _histogram(probability: Array, mask: Array) -> Array:
    counts = cv2.calcHist([probability], [0], mask.view(np.uint8), [LEVELS], [0, LEVELS])
    return counts.ravel().astype(int)


def _hull(mask: Array, box: Region) -> Array:
    """From the first and last pixel of each row, which is quicker than tracing every gland."""
    rows = np.flatnonzero(mask.any(axis=1))
    first = mask.argmax(axis=1)[rows]
    last = box.width - 1 - cv2.flip(mask.view(np.uint8), 1).view(bool).argmax(axis=1)[rows]
    ends = np.column_stack([np.concatenate([first, last]) + box.x, np.tile(rows, 2) + box.y])
    return convex_hull(ends)


def _joined(one: Focus, other: Focus) -> Focus:
    return Focus(
        one.moments + other.moments,
        convex_hull(one.hull, other.hull),
        one.histogram + other.histogram,
        one.pools | other.pools,
        one.viable_px + other.viable_px,
        one.patches + other.patches,
    )
