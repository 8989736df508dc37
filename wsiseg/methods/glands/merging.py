"""Superpixels by statistical region merging (Nock and Nielsen 2004)."""

import math

import numpy as np

from wsiseg.compiled import compiled, root_of
from wsiseg.geometry import Array

LEVELS = 256
# The paper's bound depends on the image's size. A fixed size makes it alike for every window.
NOMINAL_PX = 512**2


def merge_regions(rgb: Array, complexity: float, smallest_px: int, largest_px: int) -> Array:
    """(y, x) int32 superpixels, numbered from 0, for a (y, x, 3) uint8 image.

    `complexity` is the paper's Q: the higher, the more regions. No merge makes a region larger
    than `largest_px`, which keeps the result local. Regions below `smallest_px` then join the
    neighbour across their weakest edge.

    >>> rgb = np.zeros((20, 20, 3), np.uint8)
    >>> rgb[:, 10:] = 200
    >>> merge_regions(rgb, complexity=256, smallest_px=5, largest_px=400)[0, [0, -1]]
    array([0, 1], dtype=int32)
    """
    sizes = np.arange(largest_px + 1).clip(1)
    bounds = np.minimum(LEVELS, sizes) * np.log1p(sizes) + 2 * math.log(6 * NOMINAL_PX)
    bounds *= LEVELS**2 / (2 * complexity * sizes)
    colours, width = np.ascontiguousarray(rgb).reshape(-1, 3), rgb.shape[1]
    labels = _merge(colours, _sorted_pairs(colours, width), width, bounds.astype("f4"), smallest_px)
    return labels.reshape(rgb.shape[:2])


@compiled
def _sorted_pairs(colours: Array, width: int) -> Array:
    """Neighbouring pixels by their greatest channel difference: twice the first, +1 if below."""
    count = len(colours)
    differences = np.full(2 * count, LEVELS, np.int16)
    for below, step in enumerate((1, width)):
        for pixel in range(count - step):
            greatest = 0
            for channel in range(3):
                gap = np.int32(colours[pixel, channel]) - np.int32(colours[pixel + step, channel])
                greatest = max(greatest, int(abs(gap)))
            differences[2 * pixel + below] = greatest
    differences[2 * width - 2 :: 2 * width] = LEVELS
    starts = np.zeros(LEVELS + 2, np.int64)
    for difference in differences:
        starts[difference + 1] += 1
    starts = starts.cumsum()
    pairs, real = np.empty(2 * count, np.int32), starts[LEVELS]
    for pair, difference in enumerate(differences):
        pairs[starts[difference]] = pair
        starts[difference] += 1
    return pairs[:real]


@compiled
def _merge(colours: Array, pairs: Array, width: int, bounds: Array, smallest_px: int) -> Array:
    parents = np.arange(len(colours), dtype=np.int32)
    # Each root's mean colour and size.
    regions = np.ones((len(colours), 4), np.float32)
    for pixel in range(len(colours)):
        for channel in range(3):
            regions[pixel, channel] = colours[pixel, channel]
    refused = 0
    for pair in pairs:
        one, other = _roots(parents, pair, width)
        if one == other:
            continue
        size, other_size = regions[one, 3], regions[other, 3]
        gap = np.float32(0)
        for channel in range(3):
            gap = max(gap, abs(regions[one, channel] - regions[other, channel]))
        if size + other_size < len(bounds) and gap**2 < bounds[int(size)] + bounds[int(other_size)]:
            _absorb(parents, regions, one, other)
        elif min(size, other_size) < smallest_px:
            pairs[refused] = pair
            refused += 1
    for pair in pairs[:refused]:
        one, other = _roots(parents, pair, width)
        if one != other and min(regions[one, 3], regions[other, 3]) < smallest_px:
            _absorb(parents, regions, one, other)
    labels, count = np.full(len(colours), -1, np.int32), 0
    for pixel in range(len(colours)):
        root = root_of(parents, pixel)
        if labels[root] < 0:
            labels[root] = count
            count += 1
        labels[pixel] = labels[root]
    return labels


@compiled
def _roots(parents: Array, pair: int, width: int) -> tuple[int, int]:
    pixel = pair >> 1
    return root_of(parents, pixel), root_of(parents, pixel + (width if pair & 1 else 1))


@compiled
def _absorb(parents: Array, regions: Array, one: int, other: int) -> None:
    if regions[one, 3] < regions[other, 3]:
        one, other = other, one
    parents[other] = one
    regions[one, 3] += regions[other, 3]
    share = regions[other, 3] / regions[one, 3]
    for channel in range(3):
        regions[one, channel] += share * (regions[other, channel] - regions[one, channel])
