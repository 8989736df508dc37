"""In which class, lesion and drawn region each object lies, by its centre."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

import numpy as np
import shapely

from wsiseg.geometry import Array, Grid, Region
from wsiseg.measure.areas import TumourAreas, View
from wsiseg.measure.assessed import TILE_PX
from wsiseg.results.result import Result
from wsiseg.results.summary import Figures
from wsiseg.slides.outlines import Outlines

NOT_ASSESSED = "not assessed"


@dataclass(frozen=True)
class InModel:
    """Where some objects lie, by one model."""

    # A label of its classes, or one beyond them for tissue that was not assessed.
    labels: Array
    is_assessed: Array
    is_in_whole: Array
    is_tumour_cell: Array
    lesions: Array


@dataclass(frozen=True)
class Placed:
    """A part of a table of objects."""

    ids: Array
    points: Array
    areas: Array
    # Labels of the layer of types, and 0 without one.
    types: Array
    is_excluded: Array
    models: dict[str, InModel]
    # The rows that lie in each drawn region that holds any, by its index.
    regions: dict[int, Array]


def placed_objects(
    result: Result,
    name: str,
    outlines: Outlines,
    models: Mapping[str, tuple[Figures, TumourAreas]],
) -> Iterator[Placed]:
    unit, typed = "um" if result.frame.has_scale else "px", result.summary.types_of(name)
    columns = ["id", f"x_{unit}", f"y_{unit}", f"area_{unit}2", *(["type_label"] if typed else [])]
    tumour_types = [*map(typed.classes.index, typed.tumour_classes)] if typed else []
    drawn = [each.shape for each in outlines.areas]
    for batch in result.object_batches(name, columns):
        points = batch[:, 1:3].astype(float)
        types = batch[:, 4].astype(int) if typed else np.zeros(len(batch), int)
        may_be_tumour = np.isin(types, tumour_types)
        yield Placed(
            batch[:, 0].astype(np.uint32),
            points,
            batch[:, 3].astype(float),
            types,
            shapely.contains_xy(outlines.excluded, *points.T),
            {model: _in_model(*own, points, may_be_tumour) for model, own in models.items()},
            dict(_within(drawn, points)),
        )


def _in_model(figures: Figures, areas: TumourAreas, points: Array, may_be_tumour: Array) -> InModel:
    unassessed = len(areas.card.classes)
    labels, lesions = np.full(len(points), unassessed), np.zeros(len(points), np.int32)
    is_in_whole, is_in_tumour = np.zeros((2, len(points)), bool)
    # A model that does not know the tissue has no classes.
    for rows, box, at in _by_tile(areas.grid, points) if figures.class_mm2 else ():
        view = View(areas, areas.grid, box)
        labels[rows] = np.where(view.assessed[at], view.labels[at], unassessed)
        if not areas.whole.is_empty:
            is_in_whole[rows], is_in_tumour[rows] = view.whole[at], view.tumour[at]
    candidates = np.flatnonzero(is_in_whole)
    # Where hulls overlap, as when one lesion lies in another's bay, the smallest comes last.
    order = np.argsort(-shapely.area(areas.hulls))
    for index, rows in _within(areas.hulls[order], points[candidates]):
        lesions[candidates[rows]] = figures.lesions[order[index]].id
    return InModel(labels, labels < unassessed, is_in_whole, is_in_tumour & may_be_tumour, lesions)


def _by_tile(grid: Grid, points: Array) -> Iterator[tuple[Array, Region, tuple[Array, Array]]]:
    """The rows in each tile, the box around them, and their pixels in it."""
    columns, rows = pixels_of(grid, *points.T)
    tiles = rows // TILE_PX * grid.region.width + columns // TILE_PX
    for tile in np.unique(tiles):
        own = np.flatnonzero(tiles == tile)
        x, y = columns[own], rows[own]
        box = Region.between(*map(int, (x.min(), y.min(), x.max() + 1, y.max() + 1)))
        yield own, box, (y - box.y, x - box.x)


def pixels_of(grid: Grid, x: Array, y: Array) -> tuple[Array, Array]:
    height, width = grid.region.shape
    columns, rows = (x / grid.mpp).astype(int), (y / grid.mpp).astype(int)
    return columns.clip(0, width - 1), rows.clip(0, height - 1)


def _within(shapes: Iterable[shapely.Geometry], points: Array) -> Iterator[tuple[int, Array]]:
    """The index of each shape that holds any of the points, with their rows."""
    if not (len(points) and (listed := list(shapes))):
        return
    order = np.argsort(points[:, 0])
    x, y = points[order].T
    for index in np.sort(shapely.STRtree(listed).query(shapely.box(x[0], y.min(), x[-1], y.max()))):
        left, _, right, _ = listed[index].bounds
        near = slice(*np.searchsorted(x, [left, right]))
        shapely.prepare(listed[index])
        if len(rows := order[near][shapely.contains_xy(listed[index], x[near], y[near])]):
            yield int(index), rows
