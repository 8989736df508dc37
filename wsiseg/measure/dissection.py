"""An area for the molecular laboratory: rich in tumour cells, and simple enough for a blade."""

from itertools import product
from typing import Any

import cv2
import numpy as np
import shapely

from wsiseg.geometry import UM2_PER_MM2, Array
from wsiseg.measure.cellularity import Cells, CellularityMap, cellularity
from wsiseg.measure.composition import Composition
from wsiseg.measure.outline import outer_shapes, rings_of
from wsiseg.results.summary import Measuring

# The narrowest part of an outline, tried in turn. The wider, the simpler it is to cut.
WIDTHS_UM = (3000, 2000, 1000)
# A blade cannot go round less of other tissue than a disc this wide.
SMALLEST_AVOIDED_UM = 250
# Tumour that is only poor in cells does less harm, and is avoided from this width.
SMALLEST_POOR_UM = 1000
# Straightening may move an edge this far, so it starts that far inside.
TOLERANCE_UM = 100
CUT_WIDTH_UM = 300
# The least local cellularity that is tried, in turn, as multiples of the threshold for the whole.
LEVELS = (2, 1.5, 1, 0.6, 0.3)


def dissection_figures(
    composition: Composition, local: CellularityMap, cells: Cells, measuring: Measuring
) -> dict[str, Any]:
    """The simplest and richest that meets both thresholds, or else that with most tumour cells."""
    least, avoided = measuring.min_dissection_cellularity, _avoided(composition)
    best: dict[str, Any] = {"dissection_mm2": 0.0, "dissection_adequate": False}
    best_rank = False, 0
    avoided |= _opened(np.isnan(local.shares), composition, SMALLEST_AVOIDED_UM)
    for width_um, level in product(WIDTHS_UM, LEVELS):
        is_poor = _opened(~(local.shares >= level * least), composition, SMALLEST_POOR_UM)
        for shape in _shapes(composition, is_poor | avoided, width_um):
            own = cells.is_tumour[shapely.contains_xy(shape, *cells.points_um.T)]
            count, area_mm2 = int(own.sum()), shape.area / UM2_PER_MM2
            is_large = area_mm2 >= measuring.min_dissection_mm2
            if count >= least * len(own) and (is_large, count) > best_rank:
                best_rank = is_large, count
                best = {
                    "dissection_mm2": area_mm2,
                    "dissection_cell_count": len(own),
                    "dissection_cellularity": cellularity(count, len(own)),
                    "dissection_adequate": is_large,
                    "dissection_um": rings_of(shape)[0],
                }
        if best["dissection_adequate"]:
            break
    return best


def _avoided(composition: Composition) -> Array:
    """Solid patches of other tissue, and places where it is scattered thickly."""
    sigma = SMALLEST_AVOIDED_UM / 2 / composition.grid.mpp
    is_thick = cv2.GaussianBlur(composition.other, (0, 0), sigma) > 0.4
    solid = _opened(composition.other > 0.5, composition, SMALLEST_AVOIDED_UM).view(np.uint8)
    return np.asarray(is_thick | (cv2.dilate(solid, np.ones((3, 3), np.uint8)) > 0))


def _opened(mask: Array, composition: Composition, width_um: float) -> Array:
    side = 2 * round(width_um / 2 / composition.grid.mpp - 0.5) + 1
    disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (side, side))
    return cv2.morphologyEx(mask.view(np.uint8), cv2.MORPH_OPEN, disc) > 0


def _shapes(composition: Composition, is_barred: Array, width_um: float) -> list[shapely.Polygon]:
    """Polygons without holes or narrow parts, in micrometres, that hold no barred cell."""
    free = np.pad(~is_barred, 1)
    outside = cv2.connectedComponents((~free).view(np.uint8), connectivity=4)[1] == 1
    outer, holes = (
        shapely.transform(
            shapely.union_all(outer_shapes(mask)), lambda xy: composition.to_um(xy - 1)
        )
        for mask in (free, ~free & ~outside)
    )
    area = _wide_parts(outer.difference(holes), width_um)
    while cuts := [_cut(part, hole) for part in shapely.get_parts(area) for hole in part.interiors]:
        area = _wide_parts(area.difference(shapely.union_all(cuts)), width_um)
    parts = shapely.get_parts(area.buffer(-TOLERANCE_UM / 2).simplify(TOLERANCE_UM))
    return [part for part in parts if part.area]


def _wide_parts(area: shapely.Geometry, width_um: float) -> shapely.Geometry:
    return area.buffer(-width_um / 2, 4).buffer(width_um / 2, 4).intersection(area).buffer(0)


def _cut(part: shapely.Polygon, hole: shapely.LinearRing) -> shapely.Geometry:
    """The shortest way from a hole to the outside."""
    return shapely.shortest_line(hole, part.exterior).buffer(CUT_WIDTH_UM / 2, 2)
