"""Parts touching objects along the boundaries that a network drew.

Every step looks less than MARGIN_PX far, so a block with that margin gives the same objects as the
whole slide.
"""

import math
import threading
from functools import cache

import cv2
import numpy as np

from wsiseg.geometry import Array

MARGIN_PX = 64
# A network learns as boundary whatever lies this near to two objects.
CONTACT_PX = 7
LEAST_BOUNDARY_LOGIT = math.log(0.3 / 0.7)
# Shrinking breaks thin bridges. Growing gives back that and the boundary.
SHRINK_PX = 3
GROWTH_PX = 15
LEAST_CORE_PX = 80
# Specks and holes are small in both directions, which a block can see within its margin.
SMALL_SIDE_PX = 22


def contacts(objects: Array, reach_px: int = CONTACT_PX) -> Array:
    """Where objects nearly touch. A lone object has no boundary, so a small one is not lost."""
    ids = objects.astype(np.float32)
    lowest = cv2.erode(np.where(objects > 0, ids, np.float32(np.inf)), _disc(reach_px))
    return np.asarray(cv2.dilate(ids, _disc(reach_px)) > lowest)


def _disc(radius_px: int) -> Array:
    return cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * radius_px + 1,) * 2)


def is_boundary(logits: Array) -> Array:
    return logits >= LEAST_BOUNDARY_LOGIT


@cache
def load_ahead() -> None:
    """numba is slow to load, and can do so while the network, which frees the interpreter, runs."""
    threading.Thread(target=separate, args=[np.zeros((1, 1), bool)] * 2).start()


def separate(foreground: Array, boundary: Array) -> Array:
    """int32 ids for a mask, given the mask of the boundaries."""
    from wsiseg.methods.expand_labels import expand_labels

    inner = cv2.erode((foreground & ~boundary).view(np.uint8), _disc(SHRINK_PX))
    # The frame keeps every neighbour in range.
    foreground, cores = np.pad(foreground, 1), np.pad(inner, 1)
    _tidy(cores)
    ids = np.asarray(cv2.connectedComponents(cores)[1], np.int32)
    expand_labels(ids, foreground, GROWTH_PX)
    return ids[1:-1, 1:-1]


def _tidy(cores: Array) -> None:
    """Removes specks and closes small holes."""
    outlines = cv2.findContours(cores, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)[0]
    small = [each for each in outlines if max(cv2.boundingRect(each)[2:]) <= SMALL_SIDE_PX]
    # A hole's outline runs the other way round, so its area has the other sign.
    areas = [cv2.contourArea(each, oriented=True) for each in small]
    # What encloses comes last, and so decides.
    for area, outline in sorted(zip(areas, small, strict=True), key=lambda each: abs(each[0])):
        if area > -LEAST_CORE_PX:
            cv2.fillPoly(cores, [outline], int(area > 0))
