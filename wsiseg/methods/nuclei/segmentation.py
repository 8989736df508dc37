"""Nuclei in H&E, as a plain function from an image to ids."""

import cv2
import numpy as np

from wsiseg.geometry import Array
from wsiseg.methods.nuclei import watershed as at
from wsiseg.methods.nuclei.contrast import (
    Levels,
    haematoxylin_image,
    haematoxylin_share,
    is_ink,
    learn_levels,
    smoothed,
    surroundings,
)
from wsiseg.methods.nuclei.outlines import fit_outlines, paint_outlines
from wsiseg.methods.nuclei.refiner import Refiner
from wsiseg.methods.nuclei.watershed import cleaned, watershed_basins
from wsiseg.stains import USUAL_GLASS, glass_colour, optical_density, require_rgb

# The threshold follows the mean of the surroundings by this share, to part crowded nuclei.
SURROUNDINGS_SHARE = 0.5
SHARPENING_UM = 1.75
SHARPENING = 0.7
# In units of the slide's contrast: the surroundings at which the threshold is Otsu's own.
USUAL_SURROUNDINGS = -0.26
SMALLEST_BASIN_UM2 = 2.5
SMALLEST_NUCLEUS_UM2 = 4
# Merit is the sharpness of an outline, weighted towards those of a usual size or more.
USUAL_NUCLEUS_UM2 = 25
SIZE_EXPONENT = 0.35
LEAST_MERIT = 0.3


def threshold_evidence(grey: Array, levels: Levels, mpp: float) -> Array:
    """How far each pixel lies above the threshold, in units of the slide's contrast."""
    # Whole numbers, which add up alike in every block.
    evidence = np.multiply(grey, round(100 * (1 + SHARPENING)), dtype=np.float32)
    for blurred, share in [
        (smoothed(grey, SHARPENING_UM / mpp), SHARPENING),
        (surroundings(grey, mpp), SURROUNDINGS_SHARE),
    ]:
        cv2.addWeighted(evidence, 1, blurred, -round(100 * share), 0, evidence, cv2.CV_32F)
    usual = levels.threshold + USUAL_SURROUNDINGS * levels.contrast
    evidence -= np.float32(100 * (levels.threshold - SURROUNDINGS_SHARE * usual))
    evidence *= np.float32(0.01 / levels.contrast)
    return evidence


def find_nuclei(
    rgb: Array,
    mpp: float,
    levels: Levels | None = None,
    tissue: Array | None = None,
    refiner: Refiner | None = None,
) -> Array:
    """(y, x) int32 ids, 0 for none, for a (y, x, 3) uint8 image of H&E at `mpp` µm/px.

    It is made for about 0.5 µm/px. `levels` are by default learned from the image itself. With a
    `tissue` mask, only nuclei that are centred on it are kept.

    >>> rgb = np.full((64, 64, 3), (230, 170, 200), np.uint8)
    >>> for x in (24, 38):
    ...     _ = cv2.circle(rgb, (x, 32), 8, (80, 50, 130), -1)
    >>> int(find_nuclei(rgb, mpp=0.5).max())
    2
    """
    rgb = require_rgb(rgb, mpp)
    levels = levels or learn_levels([rgb], mpp, glass_colour(rgb) or USUAL_GLASS)
    grey = haematoxylin_image(rgb, levels.stains, mpp)
    evidence = (refiner.evidence if refiner else threshold_evidence)(grey, levels, mpp)
    basins = watershed_basins(cleaned((evidence > 0).view(np.uint8), mpp), mpp)
    basins = basins[basins[:, at.AREA] * mpp**2 >= SMALLEST_BASIN_UM2]
    if tissue is not None:
        offsets = basins[:, [at.X, at.Y]] // basins[:, [at.AREA]]
        columns, rows = (basins[:, [at.ANCHOR_X, at.ANCHOR_Y]] + offsets).astype(int).T
        basins = basins[tissue[rows, columns]]
    corners, areas, sharpness = fit_outlines(basins, grey, evidence, levels.contrast, mpp)
    merit = sharpness * (areas * mpp**2 / USUAL_NUCLEUS_UM2) ** SIZE_EXPONENT
    order = np.argsort(-merit, kind="stable")[: np.count_nonzero(merit >= LEAST_MERIT)]
    ids, colours = paint_outlines(basins[order], corners[order], rgb, SMALLEST_NUCLEUS_UM2 / mpp**2)
    is_nucleus = colours.any(axis=1) & _has_nuclear_colour(colours, levels)
    return at.look_up(ids, (is_nucleus * is_nucleus.cumsum()).astype(np.int32))


def _has_nuclear_colour(colours: Array, levels: Levels) -> Array:
    density = optical_density(colours.round().astype(np.uint8)[:, None], levels.stains.glass)[:, 0]
    is_blue_enough = haematoxylin_share(density, levels.stains) >= levels.least_share
    return np.asarray(is_blue_enough & ~is_ink(*density.T))
