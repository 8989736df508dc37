"""The figures that methods declare, from their stored layers."""

from dataclasses import dataclass
from functools import cache

import cv2
import numpy as np
import shapely

from wsiseg.figures import OF_AREAS, OF_CLUSTERS, Figure
from wsiseg.geometry import Array
from wsiseg.measure.areas import tiles_of
from wsiseg.measure.assessed import tissue_on, tissue_tiles
from wsiseg.results.result import TISSUE_LAYER, Result
from wsiseg.results.summary import MeasuredFigure, ObjectCounts, SpeckCluster
from wsiseg.slides.outlines import Outlines, rasterise


@dataclass(frozen=True)
class Counted:
    """What is known of a slide already. Where no tissue was looked for, it has no area."""

    searched_mm2: float | None
    objects: dict[str, ObjectCounts]
    clusters: list[SpeckCluster]


def measure_figures(
    result: Result, outlines: Outlines, counted: Counted, within: shapely.Geometry | None = None
) -> dict[str, MeasuredFigure]:
    areas = cache(lambda layer: label_mm2(result, layer, outlines, within))
    measured = {}
    for run in result.summary.provenance.methods.values():
        for figure in run.figures:
            if figure.statistic in OF_AREAS:
                value, weight = _of_area(figure, result, areas(figure.layer), counted.searched_mm2)
            elif figure.statistic in OF_CLUSTERS:
                value, weight = _of_clusters(figure, counted.clusters), None
            else:
                value, weight = _of_objects(figure, counted)
            measured[figure.name] = MeasuredFigure(
                label=figure.label,
                unit=figure.unit,
                value=value,
                combining=figure.combining,
                weight=weight,
            )
    return measured


def label_mm2(
    result: Result, name: str, outlines: Outlines, within: shapely.Geometry | None
) -> Array:
    """Each label's area on the tissue that counts. All objects are label 1."""
    layer, stored = result.pyramid(name), result.summary.layers[name]
    grid = min(layer.grid, result.pyramid(TISSUE_LAYER).grid, key=lambda grid: grid.mpp)
    areas = np.zeros(len(stored.classes))
    for tile in tiles_of(within, grid) if within else tissue_tiles(result, grid):
        labels = layer.sample(grid, tile, level=0)
        labels = (labels > 0).view(np.uint8) if stored.kind == "objects" else labels
        labels = labels * tissue_on(result, None, outlines, grid, tile).familiar
        labels = labels * rasterise(within, grid, tile) if within else labels
        present = cv2.calcHist([labels], [0], None, [256], [0, 256]).ravel()
        for label in np.flatnonzero(present[1:]) + 1:
            areas[label] += grid.area_mm2(labels == label, tile)
    return areas


def _of_area(
    figure: Figure, result: Result, areas: Array, searched_mm2: float | None
) -> tuple[float | None, float | None]:
    if not result.frame.has_scale:
        return None, None
    classes = result.summary.layers[figure.layer].classes
    labels = [classes.index(name) for name in figure.classes or classes[1:]]
    area = float(areas[labels].sum())
    if figure.statistic == "area":
        return area, None
    return (min(1.0, area / searched_mm2), searched_mm2) if searched_mm2 else (None, None)


def _of_objects(figure: Figure, counted: Counted) -> tuple[float | None, float | None]:
    objects = counted.objects[figure.layer]
    if figure.statistic == "mean area":
        return objects.mean_area_um2, objects.count
    types = objects.per_type.keys() & {*figure.classes}
    count = sum(objects.per_type[name] for name in types) if types else objects.count
    if figure.statistic == "density":
        return count / counted.searched_mm2 if counted.searched_mm2 else None, counted.searched_mm2
    return count, None


def _of_clusters(figure: Figure, clusters: list[SpeckCluster]) -> int | None:
    if figure.statistic == "clusters":
        return len(clusters)
    if figure.statistic == "dense clusters":
        return sum(each.dense for each in clusters)
    return max((each.specks_per_cm2 for each in clusters), default=None)
