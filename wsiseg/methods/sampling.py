"""Statistics of a whole slide from patches spread over its tissue."""

from collections.abc import Callable
from itertools import islice

import numpy as np

from wsiseg.geometry import Array, Grid, Region
from wsiseg.methods.survey import Survey
from wsiseg.stains import Stains, estimate_stains, optical_density

PATCH_PX = 128
PATCHES = 64
# A patch is as dense as this percentile of its pixels. It is left out of estimates of the stain if
# that is above a least optical density, and well above that of all but a few other patches.
DENSE_PERCENTILE, LEAST_FOLD_DENSITY = 95, 1.0
USUAL_PERCENTILE, MOST_OF_USUAL = 85, 1.4


def tissue_sample(survey: Survey, grid: Grid, read: Callable[[Region], Array]) -> list[Array]:
    """RGB patches that do not overlap and are clear of artefacts. None on bare glass."""
    stained = np.flatnonzero(survey.tissue & ~survey.lumens)
    # Each place has its own lot, so a change in one part of a slide leaves the other picks alone.
    lots = np.random.default_rng(0).random(survey.tissue.size, np.float32)[stained]
    likely = np.flatnonzero(lots * len(stained) < 16 * PATCHES)
    rows, columns = np.divmod(stained[likely[np.argsort(lots[likely])]], survey.grid.region.width)
    corners = (np.column_stack([columns, rows]) + 0.5) * survey.grid.mpp / grid.mpp // PATCH_PX
    patches = dict.fromkeys(
        Region(x * PATCH_PX, y * PATCH_PX, PATCH_PX, PATCH_PX) & grid.region
        for x, y in corners.astype(int).tolist()
    )
    clear = (it for it in patches if it.area and not survey.artefacts_on(grid, it).any())
    return [read(patch) for patch in sorted(islice(clear, PATCHES))]


def stain_sample(survey: Survey, grid: Grid, read: Callable[[Region], Array]) -> list[Array]:
    """Without the few patches that are far denser than the rest, as on a fold that was missed."""
    if not (patches := tissue_sample(survey, grid, read)):
        return []
    densities = [
        np.percentile(optical_density(patch, survey.glass).mean(axis=2), DENSE_PERCENTILE)
        for patch in patches
    ]
    most = max(LEAST_FOLD_DENSITY, MOST_OF_USUAL * np.percentile(densities, USUAL_PERCENTILE))
    return [patch for patch, density in zip(patches, densities, strict=True) if density <= most]


def slide_stains(survey: Survey, mpp: float, read: Callable[[Region], Array]) -> Stains:
    """For `Method.learn`: the slide's stains, from patches at the working resolution `mpp`."""
    patches = stain_sample(survey, survey.frame.grid(mpp), read)
    pixels = [np.zeros((0, 3), np.uint8), *(patch.reshape(-1, 3) for patch in patches)]
    return estimate_stains(np.concatenate(pixels), survey.glass)
