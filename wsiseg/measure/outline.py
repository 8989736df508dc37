"""The whole tumour's boundary: where a disc that is rolled around its nests and pools touches."""

import math
from collections.abc import Sequence

import cv2
import numpy as np
import shapely

from wsiseg.geometry import Array
from wsiseg.measure.areas import TumourAreas, View
from wsiseg.measure.footprint import Footprint
from wsiseg.results.pyramid import level_grids
from wsiseg.results.summary import Lesion

MOST_CELLS = 2_000_000
# The centres of the outermost cells lie about this far inside, in cells.
INSET = 0.42
TOLERANCE = 0.12


def whole_tumour(
    lesions: Sequence[Lesion], footprints: Sequence[Footprint], gap_um: float
) -> shapely.Geometry:
    """Bays and gaps narrower than `gap_um` are bridged, and all that is enclosed lies within."""
    if not lesions:
        return shapely.MultiPolygon()
    cell_um = footprints[0].cell_um
    hulls = np.array([shapely.Polygon(each.envelope_um) for each in lesions])
    reaches = shapely.buffer(hulls, gap_um / 2 + 4 * cell_um, quad_segs=4)
    groups, tree = shapely.get_parts(shapely.union_all(reaches)), shapely.STRtree(hulls)
    parts = []
    for group in groups:
        own = [footprints[index] for index in tree.query(group, "intersects")]
        parts += _closed(own, np.reshape(group.bounds, (2, 2)), gap_um / 2)
    return shapely.union_all(parts)


def labelled_bed(areas: TumourAreas) -> shapely.Geometry:
    """The boundary of a model's own whole tumour."""
    grid = next(it for it in level_grids(areas.grid) if it.region.area <= 2 * MOST_CELLS)
    shapes = outer_shapes(View(areas, grid, grid.region).whole)
    return shapely.transform(shapely.union_all(shapes), lambda xy: xy * grid.mpp)


def _closed(footprints: list[Footprint], box_um: Array, radius_um: float) -> list[shapely.Polygon]:
    finest_um = footprints[0].cell_um
    cell_um = finest_um * math.ceil(
        math.sqrt(np.ptp(box_um, axis=0).prod() / MOST_CELLS) / finest_um
    )
    # The reach was drawn as a polygon, and so falls a little short.
    margin = math.ceil(0.03 * radius_um / cell_um) + 3
    corner = np.floor(box_um[0] / cell_um).astype(int) - margin
    free = np.ones(np.ceil(box_um[1] / cell_um).astype(int)[::-1] - corner[::-1] + margin, np.uint8)
    for points in (points for each in footprints for points in each.points_um()):
        x, y = (np.floor(points / cell_um).astype(int) - corner).T
        free[y, x] = 0
    radius = radius_um / cell_um
    reached = (_distances(free) <= radius).view(np.uint8)
    closed = (_distances(reached) > radius) | (free == 0)
    return [
        shapely.transform(it, lambda xy: (xy + corner) * cell_um) for it in outer_shapes(closed)
    ]


def _distances(mask: Array) -> Array:
    return cv2.distanceTransform(mask, cv2.DIST_L2, cv2.DIST_MASK_PRECISE)


def outer_shapes(mask: Array) -> list[shapely.Polygon]:
    """Smooth polygons without holes, in cells, whose areas are not biased."""
    shapes = []
    for outline in cv2.findContours(mask.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)[
        0
    ]:
        # The mean of three takes out the cells' steps.
        points = np.mean([np.roll(outline[:, 0], by, 0) for by in (-1, 0, 1)], axis=0) + 0.5
        line = shapely.LineString([*points, points[0]]).simplify(2 * TOLERANCE)
        shapes.append(shapely.Polygon(line.buffer(INSET, 1).exterior).simplify(TOLERANCE))
    return shapes


def dimensions_mm(shape: shapely.Geometry) -> tuple[float, float]:
    """Its longest diameter, and its width at right angles to that."""
    corners = shapely.get_coordinates(shape.convex_hull)
    longest = max(
        (others[np.hypot(*others.T).argmax()] for others in (corners - it for it in corners)),
        key=lambda span: math.hypot(*span),
    )
    length = math.hypot(*longest)
    return length / 1000, float(np.ptp(corners @ (-longest[1], longest[0]))) / (length or 1) / 1000


def rings_of(shape: shapely.Geometry) -> list[list[tuple[float, float]]]:
    """The outer corners of each part, the largest first."""
    parts = sorted((it for it in shapely.get_parts(shape) if it.area), key=lambda it: -it.area)
    return [[*map(tuple, np.round(part.exterior.coords[:-1], 1).tolist())] for part in parts]
