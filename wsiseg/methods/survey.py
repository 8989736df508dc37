"""What a look at the whole slide at low power gives a method."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from wsiseg.geometry import Array, BoxUm, Colour, Grid, Region
from wsiseg.slides.frame import Frame

# How far, in overview pixels, the exact edge of the tissue may lie from the rough one.
EDGE_DOUBT_PX = 3


@dataclass(frozen=True)
class Overview:
    """A whole slide at low power, on `grid`."""

    frame: Frame
    grid: Grid
    pixels: Array
    glass: Colour
    # For a closer look at a part, in pixels of any size.
    read: Callable[[Region, float], Array]


class Rough(NamedTuple):
    """What a tissue method found on an overview. `Survey` says what each is."""

    tissue: Array
    lumens: Array
    artefacts: Array | None = None


@dataclass(frozen=True)
class Survey:
    """What a look at the whole slide at low power showed. The masks are on `grid`."""

    frame: Frame
    grid: Grid
    glass: Colour
    tissue: Array
    lumens: Array
    unreadable: tuple[BoxUm, ...]
    # Labels, on glass too. None where there are none, or none were looked for.
    artefacts: Array | None = None

    def artefacts_on(self, grid: Grid, region: Region) -> Array:
        labels, seen = self.artefacts, region.scaled(grid.mpp / self.grid.mpp) & self.grid.region
        if labels is None or not labels[seen.slices].any():
            return np.zeros(region.shape, np.uint8)
        return grid.sample(region, self.grid, lambda part: labels[part.slices])

    def around_tissue(self, region: Region) -> Array:
        """Where to compute: generous, and sure to hold all of the exact tissue."""
        return self._with_edge(cv2.dilate, region)

    def inside_tissue(self, region: Region) -> Array:
        certain: Array = self._with_edge(cv2.erode, region) | self.lumens[region.slices]
        return certain

    def _with_edge(self, operation: Callable[[Array, Array], Array], region: Region) -> Array:
        context = region.grown(EDGE_DOUBT_PX) & self.grid.region
        square = np.ones((2 * EDGE_DOUBT_PX + 1,) * 2, np.uint8)
        return (
            operation(self.tissue[context.slices].view(np.uint8), square)[region.within(context)]
            > 0
        )
