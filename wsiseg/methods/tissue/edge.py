"""Places the tissue's edge exactly, at higher power than the overview's."""

from itertools import groupby

import cv2
import numpy as np

from wsiseg.geometry import Array, Colour, Region
from wsiseg.methods.block import Block
from wsiseg.methods.tissue.detection import INK
from wsiseg.methods.tissue.masks import morph

EDGE_TILE_PX = 256
BRIDGED_GAP_UM = 16
# Grey levels below the glass: the least that can be tissue, and what always is.
EDGE_CONTRAST = (5, 40)
THIN_CONTRAST = 10
NEARBY_PX = 8
SIGHT_PX = NEARBY_PX + 2


def with_exact_edge(block: Block) -> Array:
    """Only the rim that the survey left in doubt is read again."""
    survey, region = block.survey, block.region
    tissue = block.grid.sample(region, survey.grid, survey.inside_tissue)
    rough = block.grid.sample(region, survey.grid, lambda part: survey.tissue[part.slices])
    # Under ink, and where nothing could be read, the survey knows best.
    hidden = survey.artefacts_on(block.grid, region) == INK
    if block.unseen is not None:
        hidden |= block.unseen
    doubtful = block.tissue > (tissue | hidden)
    tiles = region.split(EDGE_TILE_PX)
    for (_, is_doubtful), run in groupby(
        tiles, lambda it: (it.y, doubtful[it.within(region)].any())
    ):
        if is_doubtful:
            part = Region.around(run)
            seen = part.grown(SIGHT_PX) & region
            shows, is_thin = _visible(block.read(seen, block.grid.mpp), survey.glass)
            shows |= is_thin & rough[seen.within(region)]
            tissue[part.within(region)] |= shows[part.within(seen)] & doubtful[part.within(region)]
    tissue |= hidden & rough
    return morph(tissue, cv2.MORPH_CLOSE, _bridge_px(block.grid.mpp) // 2)


def _visible(rgb: Array, glass: Colour) -> tuple[Array, Array]:
    """What stands out from the glass, and where too little does to show an edge, as in fat.

    It looks SIGHT_PX around each pixel.
    """
    red, green, blue = (
        level - np.minimum(plane, level) for level, plane in zip(glass, cv2.split(rgb), strict=True)
    )
    contrast = np.maximum(np.maximum(red, green), blue)
    # A pixel on the edge counts if it is about half covered, so blur and ringing add no area.
    nearby = cv2.dilate(cv2.blur(contrast, (3, 3)), np.ones((2 * NEARBY_PX + 1,) * 2, np.uint8))
    least = cv2.convertScaleAbs(nearby, alpha=0.45).clip(*EDGE_CONTRAST)
    return contrast > least, cv2.blur(contrast, (2 * NEARBY_PX + 1,) * 2) < THIN_CONTRAST


def _bridge_px(mpp: float) -> int:
    return int(BRIDGED_GAP_UM / mpp)


def edge_margin_px(mpp: float) -> int:
    return _bridge_px(mpp) + SIGHT_PX
