"""Tells tissue that is out of focus from tissue that only looks smooth at low power."""

from collections.abc import Callable

import cv2
import numpy as np

from wsiseg.geometry import Array, Grid, Region
from wsiseg.methods.tissue.masks import morph

# Coarser pixels than these cannot show whether nuclei are sharp.
COARSEST_MPP = 3.0
TILE_PX = 64
# Fine detail lies between the first two of these Gaussians, and coarse between the last two.
SIGMAS_UM = (1.0, 3.0, 9.0)
BROADEST_UM, AVERAGED_UM = 50, 110
# In grey levels.
NOISE = 0.06
# Blur leaves less than this of fine detail for each part of coarse.
LEAST_SHARPNESS = 0.5


def blurred_among(
    suspects: Array, grid: Grid, mpp: float, read: Callable[[Region, float], Array]
) -> Array:
    """Those of the suspects, a mask on `grid`, that are blurred in pixels of `mpp`."""
    blurred, fine = np.zeros_like(suspects), grid.at(mpp)
    if mpp > COARSEST_MPP or not suspects.any():
        return blurred

    def is_soft(part: Region) -> Array:
        seen = part.grown(round(AVERAGED_UM / mpp / 2)) & fine.region
        return sharpness(read(seen, mpp), mpp)[part.within(seen)] < LEAST_SHARPNESS

    for tile in grid.region.split(TILE_PX):
        if suspects[tile.slices].any():
            blurred[tile.slices] = grid.sample(tile, fine, is_soft)
    # Beside a sharp edge there is a thin band with coarse detail alone.
    blurred = morph(blurred, cv2.MORPH_OPEN, round(BROADEST_UM / grid.mpp / 2))
    return np.asarray(blurred & suspects)


def sharpness(rgb: Array, mpp: float) -> Array:
    """For each pixel, the fine detail around it over the coarse. Glass counts as sharp."""
    green = rgb[..., 1].astype(np.float32)
    finest, middle, coarsest = (cv2.GaussianBlur(green, (0, 0), um / mpp) for um in SIGMAS_UM)

    def averaged(image: Array, um: float) -> Array:
        return cv2.blur(image, (round(um / mpp) | 1,) * 2)

    # Strong blur leaves only the broadest. Its own width is taken off the area that it is seen in.
    broadest = (coarsest - averaged(coarsest, BROADEST_UM)) * 0.7
    fine, coarse, broad = (
        averaged(np.square(band), um) + NOISE**2
        for band, um in [
            (finest - middle, AVERAGED_UM),
            (middle - coarsest, AVERAGED_UM),
            (broadest, AVERAGED_UM - BROADEST_UM),
        ]
    )
    return np.sqrt(fine / np.maximum(coarse, broad))
