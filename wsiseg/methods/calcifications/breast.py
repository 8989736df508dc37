"""Where the breast is on a mammogram, without the film's labels, tape and edges."""

import cv2
import numpy as np

from wsiseg.errors import SlideError
from wsiseg.geometry import Array
from wsiseg.slides.pixel_size import MAMMOGRAM_MPP

COARSE_MPP = 1000.0
# Shares of the range from air to the densest tissue.
BODY_ABOVE_AIR = 0.15
SKIN_ABOVE_FOG = 0.02
# Tissue never changes this much within 2 mm. The rim of a label or of the film does.
SHARP_EDGE = 0.4
NARROWEST_PX = 15
THINNING_PX = 8
# The skin and the film's edge bend the grey levels as sharply as a speck does.
RIM_PX = 2


def check_pixel_size(mpp: float) -> None:
    low, high = MAMMOGRAM_MPP
    if not low <= mpp <= high:
        raise SlideError(
            f"its pixel size is {mpp:g} µm/px, and calcifications needs a mammogram of "
            f"{low:g} to {high:g} µm/px (0.1 mm is 100 µm)"
        )


def breast_mask(grey: Array, mpp: float) -> Array:
    """(y, x) bool. In `grey`, dense tissue is bright. Raises SlideError if it is plainly dark."""
    height, width = grey.shape
    size = [max(1, round(side * mpp / COARSE_MPP)) for side in (width, height)]
    coarse = cv2.resize(grey.astype(np.float32), size, interpolation=cv2.INTER_AREA)
    air, dense = np.percentile(_without_padding(coarse), [2, 99])
    if dense <= air:
        return np.zeros(grey.shape, bool)
    coarse = ((coarse - air) / (dense - air)).astype(np.float32)
    _check_polarity(coarse)
    is_smooth = cv2.morphologyEx(coarse, cv2.MORPH_GRADIENT, _disc(3)) < SHARP_EDGE
    body = _largest_solid((coarse > BODY_ABOVE_AIR) & is_smooth)
    # The breast thins towards its skin until it is hardly brighter than the film's fog.
    dim = coarse[(coarse > 0) & (coarse <= BODY_ABOVE_AIR)]
    fog = np.median(dim) if dim.size else 0
    near = cv2.dilate(body, _disc(2 * THINNING_PX + 1)) > 0
    whole = _largest_solid((body > 0) | (near & is_smooth & (coarse > fog + SKIN_ABOVE_FOG)))
    inner = cv2.erode(whole, _disc(2 * RIM_PX + 1), borderValue=(0,))
    return cv2.resize(inner * 255, (width, height), interpolation=cv2.INTER_LINEAR) > 127


def _without_padding(coarse: Array) -> Array:
    """Rows and columns of pure black were added after the scan, and are darker than its air."""
    is_film = coarse > coarse.min()
    film = coarse[is_film.mean(axis=1) > 0.1][:, is_film.mean(axis=0) > 0.1]
    return film if film.size else coarse


def _largest_solid(mask: Array) -> Array:
    solid = cv2.morphologyEx(_filled(mask), cv2.MORPH_OPEN, _disc(NARROWEST_PX), borderValue=(0,))
    count, parts, stats, _ = cv2.connectedComponentsWithStats(solid, connectivity=4)
    if count == 1:
        return solid
    return np.asarray(parts == 1 + stats[1:, cv2.CC_STAT_AREA].argmax(), np.uint8)


def _check_polarity(coarse: Array) -> None:
    border = np.concatenate([coarse[0], coarse[-1], coarse[:, 0], coarse[:, -1]])
    if np.mean(border > 1 - BODY_ABOVE_AIR) > max(0.4, float(np.mean(border < BODY_ABOVE_AIR))):
        raise SlideError(
            "its background is bright, so it is a negative or no mammogram; "
            "calcifications needs a bright breast on a dark background"
        )


def _filled(mask: Array) -> Array:
    """A coarse calcification or a clip has sharp edges too, and must leave no hole."""
    outlines, _ = cv2.findContours(mask.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    return cv2.drawContours(np.zeros(mask.shape, np.uint8), outlines, -1, (1,), cv2.FILLED)


def _disc(diameter_px: int) -> Array:
    return cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (diameter_px, diameter_px))
