"""The first, over-fine segmentation: a watershed of the colour gradient from all of its minima."""

import cv2
import numpy as np

from wsiseg.compiled import compiled
from wsiseg.geometry import Array

OUTSIDE = -1
# A square would widen the ridge on a slanted edge, and let the water of one side cross it.
CROSS = cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3))


def colour_gradient(rgb: Array) -> Array:
    """Dilation less erosion, in the channel where that is largest."""
    red, green, blue = cv2.split(cv2.morphologyEx(rgb, cv2.MORPH_GRADIENT, CROSS))
    return cv2.max(cv2.max(red, green), blue)


def find_basins(rgb: Array, mask: Array) -> Array:
    """(y, x) int32 basins, counted from 1 and 4-connected; 0 outside the mask."""
    levels = np.pad(colour_gradient(rgb), 1)
    labels = np.pad(mask.astype(np.int32) + OUTSIDE, 1, constant_values=OUTSIDE)
    _flood(levels.ravel(), np.argsort(levels, axis=None, kind="stable"), labels)
    return np.maximum(labels[1:-1, 1:-1], 0)


@compiled
def _flood(levels: Array, rising: Array, image: Array) -> None:
    """Each level has a queue. What the water has not reached at its own level is a new minimum."""
    labels, width = image.ravel(), image.shape[1]
    ends = np.cumsum(np.bincount(levels))
    tails = np.concatenate((np.zeros(1, ends.dtype), ends[:-1]))
    queues = np.empty(len(levels), np.int64)
    count = start = 0
    for level, end in enumerate(ends):
        head = start
        for candidate in rising[start:end]:
            while head < tails[level] or not labels[candidate]:
                if head < tails[level]:
                    pixel = queues[head]
                    head += 1
                else:
                    count += 1
                    pixel, labels[candidate] = candidate, count
                for near in (pixel - width, pixel - 1, pixel + 1, pixel + width):
                    if not labels[near]:
                        labels[near] = labels[pixel]
                        queues[tails[levels[near]]] = near
                        tails[levels[near]] += 1
        start = int(end)
