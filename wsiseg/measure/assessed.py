"""Which tissue counts towards a model's figures, on any grid."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import shapely

from wsiseg.geometry import Array, Grid, Region
from wsiseg.layers import LayerRole
from wsiseg.results.result import TISSUE_LAYER, Result
from wsiseg.results.summary import Lesion
from wsiseg.slides.outlines import Outlines, rasterise

TILE_PX = 2048
NO_OUTLINES = Outlines(shapely.Polygon(), shapely.Polygon())


@dataclass(frozen=True)
class Tissue:
    """Masks over one region, each within the one before. Some may be one array: change none."""

    all: Array
    readable: Array
    # Free of artefacts.
    clean: Array
    # Not excluded either, so that a model's checks apply to it.
    judged: Array
    familiar: Array

    @property
    def excluded(self) -> Array:
        return np.asarray(self.clean ^ self.judged)

    @property
    def unfamiliar(self) -> Array:
        return np.asarray(self.judged ^ self.familiar)

    def assessed(self, trust_model: bool) -> Array:
        return self.judged if trust_model else self.familiar


def tissue_on(
    result: Result,
    model: str | None,
    outlines: Outlines,
    grid: Grid,
    region: Region,
    level: int | None = 0,
) -> Tissue:
    """Areas are counted on each layer's finest level. None takes the one that suits `grid`."""

    def marked(role: LayerRole, method: str | None = None) -> Array | None:
        if (stored := result.pyramid_for(role, method)) and stored.may_hold(grid, region):
            return stored.sample(grid, region, level) > 0
        return None

    tissue = result.pyramid(TISSUE_LAYER).sample(grid, region, level).view(bool)
    excluded = None if outlines.excluded.is_empty else rasterise(outlines.excluded, grid, region)
    left = [tissue]
    unfamiliar = marked("unfamiliar", model) if model else None
    for mask in (marked("unreadable"), marked("artefacts"), excluded, unfamiliar):
        left.append(left[-1] if mask is None else left[-1] > mask)
    return Tissue(*left)


def tissue_tiles(result: Result, grid: Grid) -> Iterator[Region]:
    tissue = result.pyramid(TISSUE_LAYER)
    for tile in grid.region.split(TILE_PX):
        if tissue.holds_anything(tile.scaled(grid.mpp / tissue.grid.mpp)):
            yield tile


def envelope_of(lesions: Iterable[Lesion]) -> shapely.Geometry:
    return shapely.union_all([shapely.Polygon(each.envelope_um) for each in lesions])


def has_label(labels: Array, wanted: list[int]) -> Array:
    found: Array = labels == wanted[0] if wanted else np.zeros(labels.shape, bool)
    for label in wanted[1:]:
        found |= labels == label
    return found
