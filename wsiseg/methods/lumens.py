"""Empty space: what is nearly as bright as the slide's glass, and wider than a nucleus."""

import math

import cv2
import numpy as np

from wsiseg.geometry import Array, Colour

# Of the glass's brightness, in the channel that the stains darken most.
LEAST_BRIGHTNESS = 0.86
NARROWEST_UM = 8


def lumen_margin_px(mpp: float) -> int:
    """How far from a pixel `lumens` looks."""
    return 2 * _radius_px(mpp) + 1


def lumens(rgb: Array, glass: Colour, mpp: float) -> Array:
    least = np.multiply(glass, LEAST_BRIGHTNESS)
    is_bright = cv2.inRange(cv2.medianBlur(rgb, 3), least, np.full(3, 255.0))
    disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * _radius_px(mpp) + 1,) * 2)
    return cv2.morphologyEx(is_bright, cv2.MORPH_OPEN, disc) > 0


def _radius_px(mpp: float) -> int:
    return math.floor(NARROWEST_UM / 2 / mpp)
