"""The haematoxylin image, and the levels in it that are learned once for a whole slide."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from operator import getitem

import cv2
import numpy as np

from wsiseg.geometry import Array, Colour
from wsiseg.stains import REFERENCE, Stains, density_table, estimate_stains, optical_density

# The image is uint8, because OpenCV filters that exactly alike wherever a block begins.
GREY_PER_AMOUNT = 85
# Slightly compressed, so that a few very dark nuclei do not pull the threshold above pale ones.
GAMMA = 0.85
TABLE_STEPS = 512
SMOOTHING_UM = 0.4
SURROUNDINGS_UM = 17
# Otsu's method splits any image in two, also tissue without nuclei, but then with little contrast.
# Over this range of contrast its levels give way to those of a usual slide. All are in amounts.
DOUBTFUL_CONTRAST = (0.33, 0.45)
USUAL_THRESHOLD, USUAL_CONTRAST, USUAL_SHARE = 0.75, 1.0, 0.7
FAINT = "the haematoxylin is faint or sparse, so nuclei may be missed"
# Of all stain in a nucleus, this share or more is haematoxylin. Blood and collagen have less. On a
# faded slide so do the nuclei, and the limit falls with their share, but only so far.
LEAST_SHARE, LEAST_FADED_SHARE = 0.42, 0.17
OF_OWN_SHARE = 0.65
FADED_SHARE = 0.4


@dataclass(frozen=True)
class Levels:
    """Otsu's threshold, and the distance between the means of its two classes, in grey levels."""

    stains: Stains
    threshold: float
    contrast: float
    # Haematoxylin's share of all stain above the threshold.
    share: float
    caveat: str = ""

    @property
    def least_share(self) -> float:
        return min(max(OF_OWN_SHARE * self.share, LEAST_FADED_SHARE), LEAST_SHARE)


def learn_levels(patches: Sequence[Array], mpp: float, glass: Colour) -> Levels:
    """From RGB patches of one slide's tissue."""
    unmarked = [~is_ink(*cv2.split(optical_density(patch, glass))) for patch in patches]
    pixels = np.concatenate(
        [np.zeros((0, 3), np.uint8), *map(getitem, patches, unmarked, strict=True)]
    )
    # Macenko's eosin is the purest on the slide, often blood. Unmixing against it would leave
    # ordinary cytoplasm and collagen in the haematoxylin image.
    stains = replace(estimate_stains(pixels, glass), eosin=REFERENCE.eosin)
    images = (haematoxylin_image(patch, stains, mpp) for patch in patches)
    levels = np.concatenate([np.zeros(0, np.uint8), *map(getitem, images, unmarked, strict=True)])
    usual = np.array(
        [USUAL_THRESHOLD * GREY_PER_AMOUNT, USUAL_CONTRAST * GREY_PER_AMOUNT, USUAL_SHARE]
    )
    if not len(levels) or levels.min() == levels.max():
        return Levels(stains, *usual.tolist())
    threshold = cv2.threshold(levels[None], 0, 255, cv2.THRESH_OTSU)[0] + 0.5
    above = levels > threshold
    contrast = levels[above].mean() - levels[~above].mean()
    density = optical_density(pixels[above][:, None], glass).mean(axis=(0, 1), dtype=float)
    own = np.array([threshold, contrast, haematoxylin_share(density, stains)])
    trust = np.interp(contrast / GREY_PER_AMOUNT, DOUBTFUL_CONTRAST, (0, 1))
    threshold, contrast, share = (trust * own + (1 - trust) * usual).tolist()
    is_faint = trust < 1 or share < FADED_SHARE
    return Levels(stains, threshold, contrast, share, FAINT if is_faint else "")


def haematoxylin_share(density: Array, stains: Stains) -> Array:
    """For (..., 3) optical densities."""
    amounts = density @ stains.unmixing.T
    return np.asarray(amounts[..., 0] / np.maximum(amounts.sum(axis=-1), 1e-6))


def is_ink(red: Array, green: Array, blue: Array) -> Array:
    """From optical densities: dark, and too blue, green or grey for haematoxylin."""
    is_foreign = (red > 1.25 * green) | ((blue > 0.88 * green) & (red > 0.8 * green))
    return np.asarray(is_foreign & (red > 0.5))


def haematoxylin_image(rgb: Array, stains: Stains, mpp: float) -> Array:
    """(y, x) uint8, lightly smoothed, and bright where there is much haematoxylin."""
    from wsiseg.methods.nuclei.watershed import look_up_sums

    shares = density_table(stains.glass) * stains.unmixing[0] * TABLE_STEPS
    amounts = np.arange(4 * TABLE_STEPS) / TABLE_STEPS
    greys = (amounts**GAMMA * GREY_PER_AMOUNT).round().clip(0, 255).astype(np.uint8)
    grey = look_up_sums(np.ascontiguousarray(rgb), shares.round().astype(np.int32), greys)
    return smoothed(grey, SMOOTHING_UM / mpp)


def surroundings(image: Array, mpp: float) -> Array:
    return cv2.blur(image, (2 * round(SURROUNDINGS_UM / mpp / 2) + 1,) * 2)


def smoothed(image: Array, sigma_px: float) -> Array:
    return cv2.GaussianBlur(image, (0, 0), sigma_px)
