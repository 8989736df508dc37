"""The share of nuclei that are tumour cells: in the whole tumour, each lesion, and a map."""

from dataclasses import dataclass

import cv2
import numpy as np

from wsiseg.geometry import Array, Grid, Region
from wsiseg.measure.composition import Composition
from wsiseg.results.summary import Figures

NEIGHBOURHOOD_UM = 200
# Per mm². With fewer nuclei around it, a place has no cellularity.
LEAST_DENSITY = 100


@dataclass(frozen=True)
class Cells:
    """The nuclei of the whole tumour."""

    points_um: Array
    is_tumour: Array
    # 0 between lesions.
    lesions: Array


@dataclass(frozen=True)
class CellularityMap:
    grid: Grid
    window: Region
    # NaN outside the whole tumour.
    shares: Array


def cellularity(tumour_cells: int, cells: int) -> float | None:
    return tumour_cells / cells if cells else None


def add_cellularity(figures: Figures, cells: Cells) -> None:
    figures.all_cell_count, figures.tumour_cell_count = (
        len(cells.is_tumour),
        int(cells.is_tumour.sum()),
    )
    figures.tumour_cellularity = cellularity(figures.tumour_cell_count, figures.all_cell_count)
    counts, tumour_counts = (
        np.bincount(ids, minlength=len(figures.lesions) + 1).tolist()
        for ids in (cells.lesions, cells.lesions[cells.is_tumour])
    )
    for lesion in figures.lesions:
        lesion.all_cell_count, lesion.tumour_cell_count = (
            counts[lesion.id],
            tumour_counts[lesion.id],
        )
        lesion.tumour_cellularity = cellularity(lesion.tumour_cell_count, lesion.all_cell_count)


def cellularity_map(composition: Composition, cells: Cells) -> CellularityMap:
    sigma = NEIGHBOURHOOD_UM / composition.grid.mpp
    tumour, total = (
        cv2.GaussianBlur(composition.counts(points), (0, 0), sigma, borderType=cv2.BORDER_CONSTANT)
        for points in (cells.points_um[cells.is_tumour], cells.points_um)
    )
    least = LEAST_DENSITY * composition.mm2(np.ones(1))
    is_shown = (composition.whole > 0.5) & (total >= least)
    shares = np.where(is_shown, tumour / total.clip(least), np.nan)
    return CellularityMap(composition.grid, composition.window, shares)
