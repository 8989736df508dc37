"""Objects counted from their tables: on the slide, in each drawn region, and as a map."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

import cv2
import numpy as np
import shapely

from wsiseg.geometry import UM2_PER_MM2, Array, Grid
from wsiseg.measure.cellularity import Cells
from wsiseg.measure.places import NOT_ASSESSED, Placed, pixels_of
from wsiseg.results.result import Result
from wsiseg.results.summary import Figures, ObjectCounts
from wsiseg.slides.outlines import Outlines

DENSITY_SIGMA_UM = 25
LEAST_DENSITY_SIGMA_PX = 2


@dataclass
class Sums:
    """Of the objects in one area that are not excluded. Counters are by label."""

    count: int = 0
    area_um2: float = 0
    types: Counter[int] = field(default_factory=Counter)
    classes: dict[str, Counter[int]] = field(default_factory=lambda: defaultdict(Counter))
    assessed: Counter[str] = field(default_factory=Counter)
    tumour_cells: Counter[str] = field(default_factory=Counter)

    def add(self, placed: Placed, rows: Array) -> None:
        rows = rows[~placed.is_excluded[rows]]
        self.count += len(rows)
        self.area_um2 += placed.areas[rows].sum()
        self.types.update(dict(enumerate(np.bincount(placed.types[rows]).tolist())))
        for model, own in placed.models.items():
            self.classes[model].update(dict(enumerate(np.bincount(own.labels[rows]).tolist())))
            self.assessed[model] += int(own.is_assessed[rows].sum())
            self.tumour_cells[model] += int(own.is_tumour_cell[rows].sum())

    def counts(
        self, result: Result, name: str, searched_mm2: float | None, models: Mapping[str, Figures]
    ) -> ObjectCounts:
        per_class, typed = {}, result.summary.types_of(name)
        for model, figures in models.items():
            classes, counts = result.summary.layers[model].classes, self.classes[model]
            named = {it: counts[label] for label, it in enumerate(classes) if figures.class_mm2}
            per_class[model] = named | {NOT_ASSESSED: counts[len(classes)]}
        has_size = self.count and result.frame.has_scale
        return ObjectCounts(
            count=self.count,
            per_mm2=self.count / searched_mm2 if searched_mm2 else None,
            mean_area_um2=self.area_um2 / self.count if has_size else None,
            per_class=per_class,
            per_type={it: self.types[n] for n, it in enumerate(typed.classes) if n}
            if typed
            else {},
        )


class Census:
    """One layer's objects. `keeps_cells` holds on to those in each model's whole tumour."""

    def __init__(self, keeps_cells: bool) -> None:
        self.slide = Sums()
        self.regions: dict[int, Sums] = defaultdict(Sums)
        self._keeps_cells = keeps_cells
        self._cells: dict[str, list[tuple[Array, Array, Array]]] = defaultdict(list)

    def add(self, placed: Placed) -> None:
        self.slide.add(placed, np.arange(len(placed.ids)))
        for index, rows in placed.regions.items():
            self.regions[index].add(placed, rows)
        for model, own in placed.models.items() if self._keeps_cells else ():
            rows = own.is_in_whole
            points = placed.points[rows].astype(np.float32)
            self._cells[model].append((points, own.is_tumour_cell[rows], own.lesions[rows]))

    def cells(self, model: str) -> Cells:
        none = np.zeros((0, 2), np.float32), np.zeros(0, bool), np.zeros(0, np.int32)
        return Cells(*map(np.concatenate, zip(none, *self._cells[model], strict=True)))


def object_rows(result: Result, name: str, outlines: Outlines) -> Iterator[Array]:
    """Rows of x, y and area, for a part of the table at a time, without excluded objects."""
    unit = "um" if result.frame.has_scale else "px"
    for batch in result.object_batches(name, [f"x_{unit}", f"y_{unit}", f"area_{unit}2"]):
        columns = batch.T.astype(float)
        yield columns[:, ~shapely.contains_xy(outlines.excluded, *columns[:2])]


def density_map(result: Result, name: str, outlines: Outlines, grid: Grid, tissue: Array) -> Array:
    """Objects per mm² of the `tissue` around each pixel of a small grid, and 0 off the tissue."""
    counts = np.zeros(grid.region.shape, np.float32)
    for x, y, _ in object_rows(result, name, outlines):
        np.add.at(counts, pixels_of(grid, x, y)[::-1], np.float32(1))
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
