"""The layers of a mammogram: the breast, which takes the place of tissue, specks and clusters."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np

from wsiseg.errors import SlideError
from wsiseg.figures import Figure
from wsiseg.geometry import Array, Grid, Region, paste
from wsiseg.layers import OTHER_COLOURS, TUMOUR_COLOUR, Layer
from wsiseg.methods.base import Answer, Foreground, Method, Part
from wsiseg.methods.block import Block
from wsiseg.methods.calcifications.breast import breast_mask, check_pixel_size
from wsiseg.methods.calcifications.settings import CalcificationSettings
from wsiseg.methods.survey import Overview, Rough, Survey
from wsiseg.methods.tissue.method import halved_towards
from wsiseg.point_clusters import OUTLINE_MARGIN_UM
from wsiseg.slides.frame import Frame

FINEST_USEFUL_MPP = 60.0
# Three times the largest film at the finest resolution used. The search holds it all in memory.
MOST_PX = 120_000_000
SPECKS = Layer(
    "calcifications",
    "objects",
    ("background", "speck"),
    ((0, 0, 0), TUMOUR_COLOUR),
    columns=(),
    role="specks",
)
CLUSTERS = Layer(
    "calcifications.clusters",
    "labels",
    ("background", "cluster", "dense cluster"),
    ((0, 0, 0), *OTHER_COLOURS[1:3]),
    role="clusters",
)
BREAST = Layer(
    "tissue", "labels", ("background", "breast"), ((0, 0, 0), OTHER_COLOURS[3]), role="tissue"
)


class _OnFilm(Method):
    """What the two methods share: one grid, and blocks that only copy what the whole film gave."""

    accepts = "X-ray"
    revision = 1

    def working_mpp(self, frame: Frame) -> float:
        check_pixel_size(frame.mpp)
        grid = frame.grid(halved_towards(frame.mpp, FINEST_USEFUL_MPP))
        if grid.region.area > MOST_PX:
            size = f"{grid.width_um / 1e4:.0f} x {grid.height_um / 1e4:.0f} cm"
            raise SlideError(f"at {frame.mpp:g} µm/px it measures {size}, which is no mammogram")
        return grid.mpp

    def reach(self, core: Region, grid: Grid) -> Region:
        return core


class Breast(_OnFilm, Foreground):
    layers = (BREAST,)

    @property
    def identity(self) -> dict[str, Any]:
        return {"breast_revision": self.revision}

    def rough(self, overview: Overview) -> Rough:
        breast = breast_mask(overview.pixels, overview.grid.mpp)
        if not breast.any():
            raise SlideError("no breast was found on it; calcifications needs a whole mammogram")
        return Rough(breast, np.zeros_like(breast))

    def apply(self, block: Block) -> Answer:
        return {self.name: Part(_breast_on(block.survey, block.grid, block.core), block.core)}


@dataclass(frozen=True)
class _Found:
    """Each speck's pixels, and each cluster's label with its outline as a mask over a box."""

    specks: list[Array]
    outlines: list[tuple[int, Region, Array]]


class Calcifications(_OnFilm):
    """Clusters of microcalcifications in mammograms."""

    name = SPECKS.name
    layers = (SPECKS, CLUSTERS)
    foreground = Breast()
    Settings = CalcificationSettings
    figures = (
        Figure("cluster_count", "Clusters", "clusters"),
        Figure("dense_cluster_count", "Dense clusters", "dense clusters"),
        Figure("most_specks_per_cm2", "Most specks in 1 cm²", "densest"),
    )

    def learn(self, survey: Survey, read: Callable[[Region], Array]) -> _Found:
        """A film, unlike a slide, fits in memory, so it is searched in one piece."""
        from wsiseg.methods.calcifications.detection import find_calcifications

        grid = survey.frame.grid(self.working_mpp(survey.frame))
        breast = _breast_on(survey, grid, grid.region)
        found = find_calcifications(read(grid.region), grid.mpp, self.settings, breast)
        specks = [speck.pixels for speck in found.specks]
        outlines = [
            (1 + cluster.is_dense, *_outline([specks[each] for each in cluster.members], grid.mpp))
            for cluster in found.clusters
        ]
        return _Found(specks, outlines)

    def apply(self, block: Block) -> Answer:
        ringed = block.core.grown(1)
        ids, clusters = np.zeros(ringed.shape, np.int32), np.zeros(block.core.shape, np.uint8)
        for number, pixels in enumerate(block.learned.specks, 1):
            places = pixels[:, ::-1] - (ringed.y, ringed.x)
            ids[*places[((places >= 0) & (places < ringed.shape)).all(axis=1)].T] = number
        for label, box, mask in block.learned.outlines:
            if (shared := box & block.core).area:
                under = clusters[shared.within(block.core)]
                paste(clusters, block.core, under.clip(label * mask[shared.within(box)]), shared)
        return {SPECKS.name: Part(ids, ringed), CLUSTERS.name: Part(clusters, block.core)}


def _breast_on(survey: Survey, grid: Grid, region: Region) -> Array:
    return grid.sample(region, survey.grid, lambda part: survey.tissue[part.slices])


def _outline(specks: list[Array], mpp: float) -> tuple[Region, Array]:
    """The specks' convex hull with a margin, so that the line hides none of them."""
    margin, hull = round(OUTLINE_MARGIN_UM / mpp), cv2.convexHull(np.vstack(specks).astype("i4"))
    box = Region(*cv2.boundingRect(hull)).grown(margin)
    mask, corners = np.zeros(box.shape, np.uint8), hull - (box.x, box.y)
    cv2.fillConvexPoly(mask, corners, (1,))
    cv2.polylines(mask, [corners], True, (1,), 2 * margin)
    return box, mask
