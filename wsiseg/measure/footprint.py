"""Which pixels are a lesion's, kept as bits on a grid of small cells."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from wsiseg.geometry import Array, Grid, Region, cell_sums
from wsiseg.measure.pools import Pool

LARGEST_CELL_UM = 8
LARGEST_CELL_PX = 64


def footprint_cell_px(mpp: float) -> int:
    return min(LARGEST_CELL_PX, 1 << int(math.log2(max(1.0, LARGEST_CELL_UM / mpp))))


@dataclass(frozen=True)
class Patch:
    """The part of a focus in one tile: the cells that hold any of it, and those that it fills."""

    cells: Region
    bits: Array

    @classmethod
    def of(cls, mask: Array, box: Region, cell_px: int) -> Patch:
        aligned = np.pad(mask, [(box.y % cell_px, 0), (box.x % cell_px, 0)])
        counts = cell_sums(aligned, cell_px)
        return cls(box.coarser(cell_px), np.packbits([counts > 0, 2 * counts >= cell_px**2]))

    def masks(self) -> Array:
        bits = np.unpackbits(self.bits, count=2 * self.cells.area)
        return bits.view(bool).reshape(2, *self.cells.shape)


@dataclass(frozen=True)
class Footprint:
    """A lesion's tumour labels, and its pools."""

    cell_um: float
    patches: Sequence[Patch]
    pools: Sequence[Pool] = ()

    def points_um(self) -> Iterator[Array]:
        """(n, 2) x, y, some at a time, that lie all over it."""
        for patch in self.patches:
            held, filled = patch.masks()
            cells = np.argwhere(filled if filled.any() else held)[:, ::-1]
            yield (cells + np.array([patch.cells.x, patch.cells.y]) + 0.5) * self.cell_um
        for pool in self.pools:
            yield from pool.points_um


def covered(footprints: Sequence[Footprint], grid: Grid, region: Region) -> Array:
    """Over a region of any grid, the cells that hold tumour labels of any of these."""

    def read(cells: Region) -> Array:
        mask = np.zeros(cells.shape, bool)
        for patch in (patch for each in footprints for patch in each.patches):
            if (shared := patch.cells & cells).area:
                mask[shared.within(cells)] |= patch.masks()[0][shared.within(patch.cells)]
        return mask

    if not footprints:
        return np.zeros(region.shape, bool)
    return grid.sample(region, grid.at(footprints[0].cell_um), read)
