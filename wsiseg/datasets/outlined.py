"""Truth that is drawn as outlines, rasterised on demand."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import shapely

from wsiseg.datasets.labelled import IGNORE, ReadTruth
from wsiseg.errors import UsageError
from wsiseg.geometry import Array, Grid, Region
from wsiseg.slides.annotations import to_micrometres
from wsiseg.slides.frame import Frame
from wsiseg.slides.outlines import rasterise

# Less than this share of the outlines on the slide means that they belong to another.
LEAST_SHARE_INSIDE = 0.5


@dataclass(frozen=True)
class Outlined:
    """Labels and their areas in the file's pixels. Each is an object. Later ones lie on top."""

    path: Path
    areas: tuple[tuple[int, shapely.Geometry], ...]
    elsewhere: int = 0

    @contextmanager
    def open(self, frame: Frame) -> Iterator[ReadTruth]:
        areas = to_micrometres(np.array([a for _, a in self.areas], object), self.path, frame)
        canvas = frame.grid()
        inside = shapely.clip_by_rect(areas, 0, 0, canvas.width_um, canvas.height_um)
        if shapely.area(inside).sum() < LEAST_SHARE_INSIDE * shapely.area(areas).sum():
            raise UsageError(
                f"{self.path} lies mostly outside the slide's {frame.width_px:,} x "
                f"{frame.height_px:,} px; was it drawn on another slide?"
            )
        tree = shapely.STRtree(areas)
        labels = np.array([self.elsewhere, *(label for label, _ in self.areas)], np.uint8)

        def read_truth(grid: Grid, region: Region) -> tuple[Array, Array]:
            ids = np.zeros(region.shape, np.int32)
            box = grid.box_um(region)
            for index in np.sort(tree.query(shapely.box(*box))):
                if (part := grid.covering(areas[index].bounds) & region).area:
                    ids[part.within(region)][rasterise(areas[index], grid, part)] = index + 1
            found = labels[ids]
            return found, ids * ((found > 0) & (found != IGNORE))

        yield read_truth


def small_on_top(
    areas: list[tuple[int, shapely.Geometry]],
) -> tuple[tuple[int, shapely.Geometry], ...]:
    """An area drawn inside another corrects it, and an exclusion wins over all."""
    return tuple(sorted(areas, key=lambda each: (each[0] == IGNORE, -each[1].area)))
