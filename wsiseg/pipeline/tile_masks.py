"""Labels for tiles, from a result's layer or from a file of outlines."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import shapely

from wsiseg.errors import UsageError
from wsiseg.geometry import Array, Grid, Region
from wsiseg.layers import MOST_CLASSES
from wsiseg.measure.assessed import tissue_on
from wsiseg.measure.coverage import require_in_domain
from wsiseg.measure.regions import stored_outlines
from wsiseg.results.result import Result
from wsiseg.slides.annotations import (
    ANNOTATION_SUFFIXES,
    read_annotations,
    to_micrometres,
    without_holes,
)
from wsiseg.slides.frame import Frame
from wsiseg.slides.outlines import Outlines, rasterise

# Tissue that a layer says nothing of must not be learned as its background.
NOT_ASSESSED = 255


@dataclass(frozen=True)
class LayerMasks:
    classes: Sequence[str]
    result: Result
    layer: str
    outlines: Outlines

    def read(self, grid: Grid, region: Region) -> Array:
        result, stored = self.result, self.result.summary.layers[self.layer]
        labels = result.pyramid(self.layer).sample(grid, region)
        labels = (labels > 0).view(np.uint8) if stored.kind == "objects" else labels
        tissue = tissue_on(result, stored.method, self.outlines, grid, region)
        assessed = tissue.assessed(result.summary.provenance.measuring.trust_model)
        on_slide = grid.mask_of([(0, 0, grid.width_um, grid.height_um)], region)
        return np.asarray(
            np.where(tissue.all > assessed, np.uint8(NOT_ASSESSED), labels) * on_slide
        )


@dataclass(frozen=True)
class OutlineMasks:
    """`areas` come largest first, so that one drawn inside another shows."""

    classes: Sequence[str]
    areas: shapely.STRtree
    labels: Sequence[int]

    def read(self, grid: Grid, region: Region) -> Array:
        box = grid.box_um(region)
        labels = np.zeros(region.shape, np.uint8)
        for index in sorted(self.areas.query(shapely.box(*box))):
            labels[rasterise(self.areas.geometries[index], grid, region)] = self.labels[index]
        return labels


type Masks = LayerMasks | OutlineMasks


def masks_from(mask: str | Path, frame: Frame, result: Result | None) -> Masks:
    if Path(mask).suffix.lower() in ANNOTATION_SUFFIXES:
        return outline_masks(Path(mask), frame)
    if result is None:
        raise UsageError(f"'{mask}' is no GeoJSON or XML file, and only a result has layers")
    result.pyramid(name := str(mask))
    if (layer := result.summary.layers[name]).kind == "probabilities":
        raise UsageError(f"'{name}' holds probabilities, and a mask needs labels or objects")
    require_in_domain(result, name)
    return LayerMasks(layer.classes, result, name, stored_outlines(result))


def outline_classes(paths: Sequence[Path]) -> list[str]:
    """In the order of the alphabet, so that they have the same labels whichever is drawn first."""
    names = {each.name for path in paths for each in without_holes(read_annotations(path))}
    if len(names) >= MOST_CLASSES:
        raise UsageError(f"{paths[0]}: masks hold at most {MOST_CLASSES - 1} classes")
    return ["not outlined", *sorted(names)]


def outline_masks(path: Path, frame: Frame, classes: Sequence[str] = ()) -> OutlineMasks:
    classes = classes or outline_classes([path])
    drawn = sorted(without_holes(read_annotations(path)), key=lambda each: -each.area.area)
    areas = to_micrometres([each.area for each in drawn], path, frame)
    return OutlineMasks(classes, shapely.STRtree(areas), [classes.index(it.name) for it in drawn])
