"""From a map of evidence for nuclei to their watershed basins."""

import cv2
import numpy as np

from wsiseg.compiled import compiled, root_of, unite
from wsiseg.geometry import Array

OPENING_UM = 0.75
# The pale inside of a vesicular nucleus.
LARGEST_HOLE_UM2 = 40
WIDEST_HOLE_UM = 12
DISTANCE_SMOOTHING_UM = 0.6
# No nucleus is this thick or long. Larger things are left out, which keeps each step local.
THICKEST_UM = 24
LONGEST_UM = 40
DISTANCE_STEPS_PER_PX = 256
# Columns of `basins`: the first pixel, and moments about it.
ANCHOR_X, ANCHOR_Y, AREA, X, Y, XX, XY, YY, REACH = range(9)


@compiled
def look_up_sums(rgb: Array, shares: Array, table: Array) -> Array:
    """`table` at the sum of the three channels' (256, 3) `shares`."""
    result = np.empty(rgb.shape[:2], np.uint8)
    for y in range(rgb.shape[0]):
        for x in range(rgb.shape[1]):
            total = shares[rgb[y, x, 0], 0] + shares[rgb[y, x, 1], 1] + shares[rgb[y, x, 2], 2]
            result[y, x] = table[min(max(total, 0), len(table) - 1)]
    return result


def cleaned(mask: Array, mpp: float) -> Array:
    """A uint8 mask with small holes filled, then opened: eroded and dilated again."""
    _, gaps, sizes, _ = cv2.connectedComponentsWithStats(1 - mask, connectivity=4)
    width, height, area = sizes[:, 2:].T
    is_hole = (area * mpp**2 < LARGEST_HOLE_UM2) & (
        np.maximum(width, height) * mpp < WIDEST_HOLE_UM
    )
    is_hole[0] = True  # The mask itself.
    reach = int(OPENING_UM / mpp + 0.25)
    disc = np.hypot(*np.mgrid[-reach : reach + 1, -reach : reach + 1]) <= reach + 0.5
    filled = look_up(gaps, is_hole.view(np.uint8))
    return cv2.morphologyEx(filled, cv2.MORPH_OPEN, disc.view(np.uint8))


@compiled
def look_up(labels: Array, table: Array) -> Array:
    """`table[labels]`, without the copy of the labels that numpy makes."""
    result = np.empty(labels.shape, table.dtype)
    for y in range(labels.shape[0]):
        for x in range(labels.shape[1]):
            result[y, x] = table[labels[y, x]]
    return result


def watershed_basins(mask: Array, mpp: float) -> Array:
    """One row for each basin of the mask's distance transform, in reading order."""
    distance = cv2.distanceTransform(mask, cv2.DIST_L2, 5)
    np.minimum(distance, THICKEST_UM / 2 / mpp, out=distance)
    distance *= DISTANCE_STEPS_PER_PX
    relief = cv2.GaussianBlur(distance.astype(np.uint16), (0, 0), DISTANCE_SMOOTHING_UM / mpp)
    basins = _basins(np.pad(relief, 1), np.pad(mask, 1))
    basins[:, [ANCHOR_X, ANCHOR_Y]] -= 1
    return np.asarray(basins[basins[:, REACH] * mpp < LONGEST_UM])


@compiled
def _basins(relief: Array, mask: Array) -> Array:
    """Each pixel climbs to its highest neighbour. A connected top is a marker, with its basin."""
    width, heights, inside = mask.shape[1], relief.ravel(), mask.ravel()
    steps = (-width, -1, 1, width, -width - 1, -width + 1, width - 1, width + 1)
    pixels = np.flatnonzero(inside)
    numbers = np.empty(len(inside), np.int32)
    for number, pixel in enumerate(pixels):
        numbers[pixel] = number
    parents = np.arange(len(pixels))
    for number, pixel in enumerate(pixels):
        best, highest = pixel, heights[pixel]
        for step in steps:
            height = heights[pixel + step] * inside[pixel + step]
            if height > highest:
                best, highest = pixel + step, height
        if best != pixel:
            unite(parents, number, int(numbers[best]))
            continue
        for step in steps:
            if inside[pixel + step] and heights[pixel + step] == highest:
                unite(parents, number, int(numbers[pixel + step]))
    rows, count = np.empty(len(pixels), np.int32), 0
    for number in range(len(pixels)):
        if parents[number] == number:
            rows[number] = count
            count += 1
    basins = np.zeros((count, 9))
    for number, pixel in enumerate(pixels):
        own = basins[rows[root_of(parents, number)]]
        row, column = divmod(pixel, width)
        if own[AREA] == 0:
            own[ANCHOR_X], own[ANCHOR_Y] = column, row
        x, y = column - own[ANCHOR_X], row - own[ANCHOR_Y]
        own[AREA] += 1
        own[X] += x
        own[Y] += y
        own[XX] += x * x
        own[XY] += x * y
        own[YY] += y * y
        own[REACH] = max(own[REACH], abs(x), y)
    return basins
