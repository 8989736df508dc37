"""What a tumour and its surroundings are made of, on a grid of cells of about 50 µm."""

import math
from dataclasses import dataclass

import numpy as np

from wsiseg.geometry import UM2_PER_MM2, Array, Grid, Region, cell_sums
from wsiseg.measure.areas import TumourAreas, View, tiles_of
from wsiseg.measure.footprint import footprint_cell_px
from wsiseg.threads import in_threads

LARGEST_CELL_UM = 64
MOST_CELLS = 4_000_000
LARGEST_CELL_SAMPLES = 128
TILE_SAMPLES = 512
# A field of view may reach this far beyond the whole tumour.
SURROUNDINGS_UM = 1000


@dataclass(frozen=True)
class Composition:
    """The share of each cell of `window` that is of each kind."""

    grid: Grid
    window: Region
    whole: Array
    viable: Array
    stroma: Array
    stroma_in_whole: Array
    other: Array

    def mm2(self, shares: Array) -> float:
        return float(shares.sum(dtype=float)) * self.grid.mpp**2 / UM2_PER_MM2

    def to_um(self, cells: Array) -> Array:
        """From (n, 2) x, y within the window."""
        return np.asarray((cells + np.array([self.window.x, self.window.y])) * self.grid.mpp)

    def counts(self, points_um: Array) -> Array:
        """How many of some (n, 2) points lie in each cell."""
        x, y = (points_um / self.grid.mpp).astype(int).T
        x, y = x - self.window.x, y - self.window.y
        is_inside = (x >= 0) & (x < self.window.width) & (y >= 0) & (y < self.window.height)
        counts = np.bincount((y * self.window.width + x)[is_inside], minlength=self.window.area)
        return counts.reshape(self.window.shape).astype(np.float32)


def composition_of(areas: TumourAreas) -> Composition:
    """Each cell is sampled at points about 8 µm apart."""
    samples = areas.grid.at(areas.grid.mpp * footprint_cell_px(areas.grid.mpp))
    around = areas.whole.simplify(LARGEST_CELL_UM).buffer(SURROUNDINGS_UM + LARGEST_CELL_UM, 4)
    seen = samples.covering(around.bounds) & samples.region
    step = 1 << int(math.log2(max(1.0, LARGEST_CELL_UM / samples.mpp)))
    while seen.coarser(step).area > MOST_CELLS and step < LARGEST_CELL_SAMPLES:
        step *= 2
    window = seen.coarser(step)

    def shares(tile: Region) -> tuple[Region, Array]:
        cells = tile.coarser(step)
        view = View(areas, samples, cells.scaled(step) & samples.region)
        masks = view.whole, view.viable, view.stroma, view.stroma & view.whole, view.other
        return cells, np.stack([cell_sums(mask, step) for mask in masks]) / step**2

    planes = np.zeros((5, *window.shape), np.float32)
    for cells, found in in_threads(shares, tiles_of(around, samples, TILE_SAMPLES)):
        planes[:, *cells.within(window)] = found
    return Composition(samples.at(samples.mpp * step), window, *planes)
