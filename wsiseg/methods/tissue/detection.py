"""From the detector's chances for an overview to masks of tissue and of blur."""

from collections.abc import Callable

import cv2
import numpy as np

from wsiseg.geometry import Array
from wsiseg.methods.tissue.masks import lumens_in, pieces_holding

# The labels of the artefacts, which are also their places among the detector's findings.
INK, OUT_OF_FOCUS, FOLD = 1, 2, 3
# Of 255.
LIKELY = 127
SMALLEST_PIECE_UM2 = 1_500
SMALLEST_PIECE_PX = 8
SMALLEST_BLUR_UM2 = 20_000
# An artefact fades out, and its rim still misleads a method.
RIM_UM = 12


def blur_from(chances: Array, mpp: float, blurred_among: Callable[[Array], Array]) -> Array:
    """(y, x) labels. An overview only raises the suspicion."""
    suspects = np.minimum(chances[0], chances[OUT_OF_FOCUS]) > LIKELY
    least_px = SMALLEST_BLUR_UM2 / mpp**2
    blurred = blurred_among(pieces_holding(suspects, suspects, least_px))
    return with_rim(pieces_holding(blurred, blurred, least_px) * np.uint8(OUT_OF_FOCUS), mpp)


def with_rim(labels: Array, mpp: float) -> Array:
    return cv2.dilate(labels, np.ones((2 * max(1, round(RIM_UM / mpp)) + 1,) * 2, np.uint8))


def tissue_from(likely: Array, mpp: float) -> tuple[Array, Array]:
    """Boolean (y, x) masks: the tissue, and the lumens within it."""
    smallest = min(max(SMALLEST_PIECE_UM2 / mpp**2, SMALLEST_PIECE_PX), likely.size / 4)
    pieces = pieces_holding(likely, likely, smallest)
    lumens = lumens_in(pieces, mpp)
    return pieces | lumens, lumens
