"""The part of a report that shows a layer of a method that needs no model."""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from wsiseg.geometry import Array, Grid, Region
from wsiseg.measure.counts import density_map
from wsiseg.models.card import tumour_names
from wsiseg.reports.pictures import HEAT_COLOURS, Key, Painter
from wsiseg.results.result import Result
from wsiseg.results.summary import StoredLayer
from wsiseg.slides.outlines import Outlines
from wsiseg.slides.slide import Slide

CLOSE_UP_PX = 700
# Objects are drawn on the overview only where it is fine enough to show their outlines.
COARSEST_OUTLINES = 3


@dataclass(frozen=True)
class MethodSection:
    name: str
    picture: Array
    keys: list[Key]
    heat_map: Array | None = None
    # What the heat map shows, and the value of its hottest colour.
    heat_title: str = ""
    heat_top: float = 1
    close_up: Array | None = None
    shows_layer: bool = True

    def at_a_glance(self) -> tuple[Array, list[Key]]:
        """One picture with its legend."""
        if self.shows_layer or self.heat_map is None:
            return self.picture, self.keys
        ends = zip((0, self.heat_top), HEAT_COLOURS[[0, -1]].tolist(), strict=True)
        return self.heat_map, [Key(f"{n:,} {self.name} per sq. mm", tuple(rgb)) for n, rgb in ends]


def method_section(
    result: Result, name: str, outlines: Outlines, overview: Array, grid: Grid, slide: Slide | None
) -> MethodSection:
    painter, layer = Painter(result, None, outlines), result.summary.layers[name]
    shows_layer = layer.kind == "labels" or grid.mpp <= COARSEST_OUTLINES * layer.mpp
    picture, keys = painter.outlined(
        overview, grid, grid.region, layer=name if shows_layer else None
    )
    if result.summary.source.is_whole_field:
        picture, keys = painter.outlined(overview, grid, grid.region, layer=name)
    elif name in result.summary.objects:
        density = density_map(result, name, outlines, grid, painter.searched(grid))
        top = _round_above(np.percentile(density[density > 0], 99)) if density.any() else 1
        heat_map = painter.in_heat_colours(overview, grid, (density * (255 / top)).astype(int))
        close_up = None
        if slide and not shows_layer and density.any():
            filled = cv2.blur(density, (max(1, round(CLOSE_UP_PX * layer.mpp / grid.mpp)),) * 2)
            row, column = np.unravel_index(filled.argmax(), density.shape)
            close_up = _close_up(painter, slide, name, layer.mpp, column * grid.mpp, row * grid.mpp)
        return MethodSection(name, picture, keys, heat_map, "Per mm²", top, close_up, shows_layer)
    other = result.summary.layer_for("probability", layer.method)
    if other and result.summary.layers[other].classes == layer.classes:
        label = _label_to_map(layer)
        [chances] = result.pyramid(other).sample(grid, grid.region, channels=[label])
        heat_map = painter.in_heat_colours(overview, grid, chances)
        title = f"Probability of {layer.classes[label]}"
        return MethodSection(name, picture, keys, heat_map, title)
    return MethodSection(name, picture, keys)


def _label_to_map(layer: StoredLayer) -> int:
    """Tumour if there is such a class, and else the last."""
    tumour = tumour_names(layer.classes)
    return layer.classes.index(tumour[0] if tumour else layer.classes[-1])


def _round_above(value: float) -> int:
    decade = 10 ** max(0, math.floor(math.log10(value)) - 1)
    return int(math.ceil(value / decade) * decade)


def _close_up(painter: Painter, slide: Slide, name: str, mpp: float, x: float, y: float) -> Array:
    grid = slide.grid(mpp)
    region = Region(int(x / mpp), int(y / mpp), 1, 1).grown(CLOSE_UP_PX // 2) & grid.region
    return painter.outlined(slide.read_around_damage(region, mpp)[0], grid, region, layer=name)[0]
