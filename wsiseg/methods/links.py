"""Objects as links between pixels, so that windows which number them differently can be joined."""

import cv2
import numpy as np

from wsiseg.geometry import Array

INSIDE, RIGHT, LEFT, DOWN, UP = (np.uint8(1 << bit) for bit in range(5))


def links_of(regions: Array) -> Array:
    """For each pixel, bits for whether it is in a region, and which neighbours are in the same."""
    links = (regions > 0) * INSIDE
    across, down = regions[:, 1:] == regions[:, :-1], regions[1:] == regions[:-1]
    links[:, :-1] |= across * RIGHT
    links[:, 1:] |= across * LEFT
    links[:-1] |= down * DOWN
    links[1:] |= down * UP
    return np.asarray(links * (regions > 0))


def connected_regions(links: Array) -> Array:
    """Numbers the regions. Two pixels are joined if each says so, as two windows may differ."""
    # OpenCV labels only masks, so a pixel between each two says whether they are joined.
    joined = np.zeros(2 * np.array(links.shape) - 1, np.uint8)
    joined[::2, ::2] = links & INSIDE
    joined[1::2, ::2] = np.minimum(links[:-1] & DOWN, links[1:] & UP)
    joined[::2, 1::2] = np.minimum(links[:, :-1] & RIGHT, links[:, 1:] & LEFT)
    return np.ascontiguousarray(cv2.connectedComponents(joined, connectivity=4)[1][::2, ::2])
