"""Operations on the boolean masks of an overview."""

import cv2
import numpy as np

from wsiseg.geometry import Array

# An enclosed gap up to this size is a lumen or fat. At the image's edge it must be smaller.
LARGEST_LUMEN_UM2 = 100_000
LARGEST_CUT_LUMEN_UM2 = 40_000


def morph(mask: Array, operation: int, radius_px: int, shape: int = cv2.MORPH_RECT) -> Array:
    kernel = cv2.getStructuringElement(shape, (2 * radius_px + 1,) * 2)
    return cv2.morphologyEx(mask.view(np.uint8), operation, kernel).view(bool)


def pieces_holding(pieces: Array, seeds: Array, least_px: float) -> Array:
    """The connected pieces that hold so many of the seeds."""
    if not seeds.any():
        return np.zeros_like(pieces)
    count, labels = cv2.connectedComponents(pieces.view(np.uint8))
    keep = np.bincount(labels[seeds].astype(np.intp), minlength=count) >= least_px
    keep[0] = False
    return np.asarray(keep[np.asarray(labels, np.int32)])


def lumens_in(tissue: Array, mpp: float) -> Array:
    _, labels, stats, _ = cv2.connectedComponentsWithStats((~tissue).view(np.uint8), connectivity=4)
    left, top, width, height, area = stats.T
    rows, columns = tissue.shape
    sides = sum(
        n.astype(int) for n in (left == 0, top == 0, left + width == columns, top + height == rows)
    )
    limit_um2 = np.select([sides == 0, sides == 1], [LARGEST_LUMEN_UM2, LARGEST_CUT_LUMEN_UM2])
    is_lumen = area * mpp**2 <= limit_um2
    is_lumen[0] = False
    lumens: Array = is_lumen[labels]
    return lumens
