"""The report's pictures of clusters of specks, as on a mammogram."""

from dataclasses import dataclass

import cv2
import numpy as np

from wsiseg.geometry import Array, Colour, Grid, Region
from wsiseg.layers import OTHER_COLOURS
from wsiseg.measure.clusters import speck_centres
from wsiseg.point_clusters import OUTLINE_MARGIN_UM
from wsiseg.reports.pictures import Key, Painter, draw_label, draw_scale_bar
from wsiseg.results.result import Result
from wsiseg.results.summary import SpeckCluster
from wsiseg.slides.outlines import Outlines
from wsiseg.slides.samples import stretched
from wsiseg.slides.slide import Slide

CLOSE_UPS = 6
CLOSE_UP_PX = 480
LEAST_CLOSE_UP_UM = 20_000
SPECK_RING_UM = 550


@dataclass(frozen=True)
class MammogramSection:
    picture: Array
    keys: list[Key]
    close_ups: list[tuple[SpeckCluster, Array]]
    table: str | None


def mammogram_section(
    result: Result, outlines: Outlines, overview: Array, grid: Grid, slide: Slide | None
) -> MammogramSection:
    picture, keys = Painter(result, None, outlines).outlined(overview, grid, grid.region)
    summary, name = result.summary, str(result.summary.layer_for("specks"))
    centres, specks = speck_centres(result, name, outlines), summary.layers[name]
    rings = [
        Key("cluster", OTHER_COLOURS[1], "line"),
        Key("dense cluster", OTHER_COLOURS[2], "line"),
    ]
    for each in reversed(summary.clusters):
        radius_um = each.radius_um + OUTLINE_MARGIN_UM
        x, y = each.x_um / grid.mpp, each.y_um / grid.mpp
        draw_ring(picture, x, y, radius_um / grid.mpp, rings[each.dense].colour, 2)
        draw_label(picture, str(each.id), round(x), round(y - radius_um / grid.mpp) - 14)
    pictured = summary.clusters[:CLOSE_UPS]
    close_ups = [(it, _close_up(slide, it, centres, specks.colours[1])) for it in pictured if slide]
    return MammogramSection(picture, keys + rings, close_ups, specks.table)


def draw_ring(
    picture: Array, x: float, y: float, radius: float, colour: Colour, width: int
) -> None:
    cv2.circle(picture, (int(x), int(y)), round(radius), colour, width, cv2.LINE_AA)


def _close_up(slide: Slide, cluster: SpeckCluster, centres_um: Array, colour: Colour) -> Array:
    """With the grey levels of this part alone stretched, or no speck could be seen."""
    side_um = max(LEAST_CLOSE_UP_UM, 2 * (cluster.radius_um + OUTLINE_MARGIN_UM))
    grid = slide.grid(side_um / CLOSE_UP_PX)
    centre = Region(int(cluster.x_um / grid.mpp), int(cluster.y_um / grid.mpp), 0, 0)
    region = centre.grown(CLOSE_UP_PX // 2) & grid.region
    grey, _ = slide.read_around_damage(region, grid.mpp, is_grey=True)
    picture = stretched(grey, float(np.percentile(grey, 2)), grey.max())
    for x, y in centres_um / grid.mpp - (region.x, region.y):
        draw_ring(picture, x, y, SPECK_RING_UM / grid.mpp, colour, 1)
    draw_scale_bar(picture, grid.mpp)
    return picture
