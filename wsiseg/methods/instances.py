"""Parts touching objects along the boundaries that a network drew.

Every step looks less than MARGIN_PX far, so a block with that margin gives the same objects as the
whole slide.
"""

import cv2
import numpy as np

from wsiseg.geometry import Array

MARGIN_PX = 64
# A network learns as boundary whatever lies this near to two objects.
CONTACT_PX = 7
LEAST_BOUNDARY = 0.3
# Shrinking breaks thin bridges. Growing gives back that and the boundary.
SHRINK_PX = 3
GROWTH_PX = 15
LEAST_CORE_PX = 100
# Specks and holes are small in both directions, which a block can see within its margin.
SMALL_SIDE_PX = 22


def contacts(objects: Array) -> Array:
    """Where objects nearly touch. A lone object has no boundary, so a small one is not lost."""
    ids = objects.astype(np.float32)
    lowest = cv2.erode(np.where(objects > 0, ids, np.float32(np.inf)), _disc(CONTACT_PX))
    return np.asarray(cv2.dilate(ids, _disc(CONTACT_PX)) > lowest)


def _disc(radius_px: int) -> Array:
    return cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * radius_px + 1,) * 2)


def separate(foreground: Array, boundary: Array) -> Array:
    """int32 ids for a mask, given the probability that each pixel is on a boundary."""
    inner = cv2.erode((foreground & (boundary < LEAST_BOUNDARY)).view(np.uint8), _disc(SHRINK_PX))
    # The frame keeps background at the edge from passing for a hole, and every neighbour in range.
    foreground, cores = np.pad(foreground, 1), np.pad(inner.view(bool), 1)
    _, parts, sizes, _ = cv2.connectedComponentsWithStats((~cores).view(np.uint8), connectivity=8)
    is_hole = _is_small(sizes, SMALL_SIDE_PX**2)
    is_hole[parts[0, 0]] = False
    cores |= is_hole[np.asarray(parts, np.int32)]
    _, ids, sizes, _ = cv2.connectedComponentsWithStats(cores.view(np.uint8), connectivity=4)
    ids[_is_small(sizes, LEAST_CORE_PX)[np.asarray(ids, np.int32)]] = 0
    _grow(ids, foreground)
    return np.asarray(ids[1:-1, 1:-1])


def _is_small(sizes: Array, least_px: int) -> Array:
    widths, heights, areas = sizes[:, 2:].T
    is_small: Array = (areas < least_px) & (np.maximum(widths, heights) <= SMALL_SIDE_PX)
    is_small[0] = False
    return is_small


def _grow(ids: Array, foreground: Array) -> None:
    """Ties go by direction, never by id, since a block numbers its objects in its own way."""
    flat, free = ids.reshape(-1), np.flatnonzero(foreground & (ids == 0))
    for _ in range(GROWTH_PX):
        taken = np.zeros(len(free), ids.dtype)
        for step in (-ids.shape[1], -1, 1, ids.shape[1]):
            taken = np.where(taken, taken, flat[free + step])
        flat[free] = taken
        free = free[taken == 0]
