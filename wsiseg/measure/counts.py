"""The figures of methods that need no model: objects counted from their tables, and areas."""

from collections import Counter
from collections.abc import Iterator

import cv2
import numpy as np
import shapely

from wsiseg.geometry import UM2_PER_MM2, Array, Grid, Region
from wsiseg.measure.assessed import TILE_PX, tissue_on
from wsiseg.results.result import Result
from wsiseg.results.summary import Figures, ObjectCounts
from wsiseg.slides.outlines import Outlines

NOT_ASSESSED = "not assessed"
DENSITY_SIGMA_UM = 25
LEAST_DENSITY_SIGMA_PX = 2


def count_objects(
    result: Result,
    name: str,
    outlines: Outlines,
    searched_mm2: float | None,
    models: dict[str, Figures],
) -> ObjectCounts:
    count, area_um2 = 0, 0.0
    classes = {
        model: Counter(dict.fromkeys([*figures.class_mm2, NOT_ASSESSED], 0))
        for model, figures in models.items()
    }
    for x, y, areas in object_rows(result, name, outlines):
        count, area_um2 = count + len(areas), area_um2 + areas.sum()
        for model, figures in models.items():
            if figures.class_mm2:
                classes[model].update(_classes_at(result, model, outlines, x, y))
            else:  # The model does not know this tissue.
                classes[model][NOT_ASSESSED] += len(areas)
    return ObjectCounts(
        count=count,
        per_mm2=count / searched_mm2 if searched_mm2 else None,
        mean_area_um2=area_um2 / count if count and result.frame.has_scale else None,
        per_class={model: dict(counts) for model, counts in classes.items()},
    )


def object_rows(result: Result, name: str, outlines: Outlines) -> Iterator[Array]:
    """Rows of x, y and area, for a part of the table at a time, without excluded objects."""
    unit = "um" if result.frame.has_scale else "px"
    for batch in result.object_batches(name, [f"x_{unit}", f"y_{unit}", f"area_{unit}2"]):
        columns = batch.T.astype(float)
        yield columns[:, ~shapely.contains_xy(outlines.excluded, *columns[:2])]


def _classes_at(
    result: Result, model: str, outlines: Outlines, x: Array, y: Array
) -> dict[str, int]:
    layer, names = result.pyramid(model), [*result.summary.layers[model].classes, NOT_ASSESSED]
    trusted = result.summary.provenance.measuring.trust_model
    columns, rows = _pixels(layer.grid, x, y)
    tiles = rows // TILE_PX * layer.grid.region.width + columns // TILE_PX
    counts = np.zeros(len(names), int)
    for tile in np.unique(tiles):
        own_x, own_y = columns[tiles == tile], rows[tiles == tile]
        box = Region.between(
            *map(int, (own_x.min(), own_y.min(), own_x.max() + 1, own_y.max() + 1))
        )
        tissue, at = (
            tissue_on(result, model, outlines, layer.grid, box),
            (own_y - box.y, own_x - box.x),
        )
        labels = np.where(tissue.assessed(trusted)[at], layer.read(box)[at], len(names) - 1)
        counts += np.bincount(labels, minlength=len(names))
    return dict(zip(names, counts.tolist(), strict=True))


def _pixels(grid: Grid, x: Array, y: Array) -> tuple[Array, Array]:
    height, width = grid.region.shape
    return (x / grid.mpp).astype(int).clip(0, width - 1), (y / grid.mpp).astype(int).clip(
        0, height - 1
    )


def density_map(result: Result, name: str, outlines: Outlines, grid: Grid, tissue: Array) -> Array:
    """Objects per mm² of the `tissue` around each pixel of a small grid, and 0 off the tissue."""
    counts = np.zeros(grid.region.shape, np.float32)
    for x, y, _ in object_rows(result, name, outlines):
        np.add.at(counts, _pixels(grid, x, y)[::-1], np.float32(1))
    sigma = max(DENSITY_SIGMA_UM / grid.mpp, LEAST_DENSITY_SIGMA_PX)
    # Blurring a shrunken copy keeps a wide Gaussian cheap.
    size = grid.region.shape[::-1]
    small = [max(1, round(side * LEAST_DENSITY_SIGMA_PX / sigma)) for side in size]
    objects, share = (
        cv2.resize(cv2.GaussianBlur(shrunk, (0, 0), LEAST_DENSITY_SIGMA_PX), size)
        for each in (counts, tissue.astype(np.float32))
        for shrunk in [cv2.resize(each, small, interpolation=cv2.INTER_AREA)]
    )
    return np.asarray(tissue * objects / np.maximum(share, 0.05) * UM2_PER_MM2 / grid.mpp**2)
