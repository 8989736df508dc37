"""A mammogram's clusters of calcifications: their figures, and the report's pictures of them."""

from dataclasses import dataclass

import cv2
import numpy as np

from wsiseg.geometry import Array, Colour, Grid, Region
from wsiseg.methods.calcifications.method import CLUSTERS, OUTLINE_MARGIN_UM, SPECKS
from wsiseg.reports.counts import object_rows
from wsiseg.reports.pictures import Key, Painter, draw_label, draw_scale_bar
from wsiseg.results.result import Result
from wsiseg.results.summary import Figures, SpeckCluster
from wsiseg.slides.outlines import Outlines
from wsiseg.slides.samples import stretched
from wsiseg.slides.slide import Slide

CLOSE_UPS = 6
CLOSE_UP_PX = 480
LEAST_CLOSE_UP_UM = 20_000
SPECK_RING_UM = 550


def speck_centres(result: Result, outlines: Outlines) -> Array:
    return np.hstack([np.zeros((3, 0)), *object_rows(result, SPECKS.name, outlines)])[:2].T


def measure_clusters(result: Result, outlines: Outlines, row: Figures) -> None:
    """From the stored specks, so that an area excluded later takes its specks out of them."""
    from wsiseg.methods.calcifications.clusters import find_clusters

    centres = speck_centres(result, outlines)
    row.clusters = [
        SpeckCluster(
            id=number,
            x_um=each.x_um,
            y_um=each.y_um,
            radius_um=np.hypot(*(centres[list(each.members)] - (each.x_um, each.y_um)).T).max(),
            specks=len(each.members),
            specks_per_cm2=each.specks_per_cm2,
            dense=each.is_dense,
        )
        for number, each in enumerate(find_clusters(centres), 1)
    ]
    row.cluster_count = len(row.clusters)
    row.dense_cluster_count = sum(each.dense for each in row.clusters)
    row.most_specks_per_cm2 = max((each.specks_per_cm2 for each in row.clusters), default=None)


@dataclass(frozen=True)
class MammogramSection:
    picture: Array
    keys: list[Key]
    close_ups: list[tuple[SpeckCluster, Array]]


def mammogram_section(
    result: Result, outlines: Outlines, overview: Array, grid: Grid, slide: Slide | None
) -> MammogramSection:
    picture, keys = Painter(result, None, outlines).outlined(overview, grid, grid.region)
    clusters, centres = result.summary.clusters, speck_centres(result, outlines)
    for each in reversed(clusters):
        radius_um = each.radius_um + OUTLINE_MARGIN_UM
        x, y = each.x_um / grid.mpp, each.y_um / grid.mpp
        draw_ring(picture, x, y, radius_um / grid.mpp, CLUSTERS.colours[1 + each.dense], 2)
        draw_label(picture, str(each.id), round(x), round(y - radius_um / grid.mpp) - 14)
    keys += [Key(CLUSTERS.classes[label], CLUSTERS.colours[label], "line") for label in (1, 2)]
    close_ups = [(each, _close_up(slide, each, centres)) for each in clusters[:CLOSE_UPS] if slide]
    return MammogramSection(picture, keys, close_ups)


def draw_ring(
    picture: Array, x: float, y: float, radius: float, colour: Colour, width: int
) -> None:
    cv2.circle(picture, (int(x), int(y)), round(radius), colour, width, cv2.LINE_AA)


def _close_up(slide: Slide, cluster: SpeckCluster, centres_um: Array) -> Array:
    """With the grey levels of this part alone stretched, or no speck could be seen."""
    side_um = max(LEAST_CLOSE_UP_UM, 2 * (cluster.radius_um + OUTLINE_MARGIN_UM))
    grid = slide.grid(side_um / CLOSE_UP_PX)
    centre = Region(int(cluster.x_um / grid.mpp), int(cluster.y_um / grid.mpp), 0, 0)
    region = centre.grown(CLOSE_UP_PX // 2) & grid.region
    grey, _ = slide.read_around_damage(region, grid.mpp, is_grey=True)
    picture = stretched(grey, float(np.percentile(grey, 2)), grey.max())
    for x, y in centres_um / grid.mpp - (region.x, region.y):
        draw_ring(picture, x, y, SPECK_RING_UM / grid.mpp, SPECKS.colours[1], 1)
    draw_scale_bar(picture, grid.mpp)
    return picture
