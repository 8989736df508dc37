"""Moves each basin's outline to the edge of its nucleus, and settles the overlaps.

A threshold swells dark nuclei and breaks up pale ones. So rays are cast from the basin's centre,
and dynamic programming finds the smooth ring across them where haematoxylin falls off fastest.
Coordinates count from the basin's first pixel, so rounding is the same in every block.
"""

import math

import numpy as np

from wsiseg.compiled import compiled
from wsiseg.geometry import Array
from wsiseg.methods.nuclei.watershed import ANCHOR_X, ANCHOR_Y, AREA, XX, XY, YY, X, Y

RAYS = 24
STEP_UM = 0.375
STEPS = 18
# The second pass starts from the centre and shape that the first found.
PASSES = 2
# How far the rays follow the basin's elongation, from 0 (circle) to 1.
ELONGATION = 0.7
# Against the fall in haematoxylin: the cost of a jump between rays, and the worth of evidence
# within the ring.
JUMP_COST = 0.056
INSIDE_WORTH = 0.075
# Of an outline's pixels, so many must not belong to a nucleus with a sharper edge.
LEAST_FREE = 0.6


@compiled
def fit_outlines(
    basins: Array, grey: Array, evidence: Array, contrast: float, mpp: float
) -> tuple[Array, Array, Array]:
    """(n, RAYS, 2) corners, each outline's area in pixels, and the sharpness of its edge per µm."""
    corners = np.empty((len(basins), RAYS, 2))
    areas, sharpness = np.empty(len(basins)), np.empty(len(basins))
    falls, worths = np.empty((RAYS, STEPS), np.float32), np.empty((RAYS, STEPS), np.float32)
    angles = np.arange(RAYS) * (2 * math.pi / RAYS)
    cosines, sines = np.cos(angles), np.sin(angles)
    for n, basin in enumerate(basins):
        area, x, y = basin[AREA], basin[X] / basin[AREA], basin[Y] / basin[AREA]
        xx, xy, yy = basin[XX] / area - x * x, basin[XY] / area - x * y, basin[YY] / area - y * y
        for _ in range(PASSES):
            a, b, c = _stretch(xx + 0.1, xy, yy + 0.1, STEP_UM / mpp)
            dx, dy = a * cosines + b * sines, b * cosines + c * sines
            for ray in range(RAYS):
                per_um = 1 / (2 * math.hypot(dx[ray], dy[ray]) * mpp * contrast)
                _cast(grey, evidence, basin, x, y, dx[ray], dy[ray], falls[ray], worths[ray])
                for step in range(STEPS):
                    falls[ray, step] *= per_um
                    worths[ray, step] = falls[ray, step] + worths[ray, step] * INSIDE_WORTH
            ring, root_sum = _best_ring(worths), 0.0
            for ray in range(RAYS):
                radius = (ring[ray - 1] + 2 * ring[ray] + ring[(ray + 1) % RAYS]) / 4 + 2
                corners[n, ray, 0], corners[n, ray, 1] = x + radius * dx[ray], y + radius * dy[ray]
                # The mean of roots asks for an edge all the way round.
                root_sum += math.sqrt(max(falls[ray, ring[ray]], 0))
            area, x, y, xx, xy, yy = _moments(corners[n])
            areas[n], sharpness[n] = area, (root_sum / RAYS) ** 2
    return corners, areas, sharpness


@compiled
def _stretch(xx: float, xy: float, yy: float, scale: float) -> tuple[float, float, float]:
    """The symmetric matrix that makes a circle a little like the shape with these moments."""
    middle, spread = (xx + yy) / 2, math.hypot((xx - yy) / 2, xy)
    along = ((middle + spread) / (middle - spread)) ** (ELONGATION / 4)
    mean, half = scale * (along + 1 / along) / 2, scale * (along - 1 / along) / 2 / (spread + 1e-9)
    return mean + half * (xx - yy) / 2, half * xy, mean - half * (xx - yy) / 2


@compiled
def _cast(
    grey: Array,
    evidence: Array,
    basin: Array,
    x: float,
    y: float,
    dx: float,
    dy: float,
    falls: Array,
    within: Array,
) -> None:
    """For a ring 2, 3, ... steps out: the fall in grey across it, and the evidence within it."""
    left, top = int(basin[ANCHOR_X]), int(basin[ANCHOR_Y])
    last_row, last_column = grey.shape[0] - 1, grey.shape[1] - 1
    total = before = two_before = 0.0
    for step in range(STEPS + 2):
        at_x, at_y = x + (step + 1) * dx, y + (step + 1) * dy
        column, row = math.floor(at_x), math.floor(at_y)
        right, down = at_x - column, at_y - row
        x0, x1 = _clip(left + column, last_column), _clip(left + column + 1, last_column)
        y0, y1 = _clip(top + row, last_row), _clip(top + row + 1, last_row)
        upper = grey[y0, x0] * (1 - right) + grey[y0, x1] * right
        lower = grey[y1, x0] * (1 - right) + grey[y1, x1] * right
        level = upper + down * (lower - upper)
        if step >= 2:
            falls[step - 2] = two_before - level
        two_before, before = before, level
        here = min(max(evidence[y1 if down > 0.5 else y0, x1 if right > 0.5 else x0], -0.5), 0.3)
        if 1 <= step <= STEPS:
            within[step - 1] = total + here / 2
        total += here


@compiled
def _clip(index: int, last: int) -> np.uint64:
    return np.uint64(min(max(index, 0), last))


@compiled
def _best_ring(worths: Array) -> Array:
    """A step for each ray. The path runs on past both ends, so that the ring closes."""
    lead, laps = RAYS // 4, RAYS + RAYS // 2
    one, two = np.float32(JUMP_COST), np.float32(4 * JUMP_COST)
    totals = np.full((laps + 1, STEPS + 4), -1e9, np.float32)
    totals[0, 2:-2] = 0
    for lap in range(laps):
        last, own, worth = totals[lap], totals[lap + 1], worths[(lap - lead) % RAYS]
        for at in range(STEPS):
            near, far = max(last[at + 1], last[at + 3]) - one, max(last[at], last[at + 4]) - two
            own[at + 2] = max(last[at + 2], max(near, far)) + worth[at]
    ring, place = np.empty(RAYS, np.int64), int(np.argmax(totals[laps]))
    for lap in range(laps - 1, lead - 1, -1):
        if lap < lead + RAYS:
            ring[lap - lead] = place - 2
        came_from, best = place, totals[lap, place]
        for jump in (-1, 1, -2, 2):
            total = totals[lap, place + jump] - one * jump * jump
            if total > best:
                came_from, best = place + jump, total
        place = came_from
    return ring


@compiled
def _moments(corners: Array) -> tuple[float, float, float, float, float, float]:
    """A polygon's area, centre and central second moments."""
    area = x = y = xx = xy = yy = 0.0
    for corner in range(len(corners)):
        x0, y0 = corners[corner - 1, 0], corners[corner - 1, 1]
        x1, y1 = corners[corner, 0], corners[corner, 1]
        cross = x0 * y1 - x1 * y0
        area += cross / 2
        x += cross * (x0 + x1) / 6
        y += cross * (y0 + y1) / 6
        xx += cross * (x0 * x0 + x0 * x1 + x1 * x1) / 12
        xy += cross * (2 * x0 * y0 + x0 * y1 + x1 * y0 + 2 * x1 * y1) / 24
        yy += cross * (y0 * y0 + y0 * y1 + y1 * y1) / 12
    x, y = x / area, y / area
    return area, x, y, xx / area - x * x, xy / area - x * y, yy / area - y * y


@compiled
def paint_outlines(
    basins: Array, corners: Array, rgb: Array, least_px: float
) -> tuple[Array, Array]:
    """int32 ids from 1 in the order given, where the earlier wins, and each id's mean RGB.

    An outline keeps only its largest free part, so that every nucleus is in one piece.
    """
    height, width = rgb.shape[:2]
    ids, colours = np.zeros((height, width), np.int32), np.zeros((len(basins) + 1, 3))
    for n in range(len(basins)):
        left, top, inside = _rasterised(corners[n])
        left, top = left + int(basins[n, ANCHOR_X]), top + int(basins[n, ANCHOR_Y])
        area = 0
        for y in range(inside.shape[0]):
            for x in range(inside.shape[1]):
                if inside[y, x]:
                    on_image = 0 <= top + y < height and 0 <= left + x < width
                    area += on_image
                    inside[y, x] = on_image and ids[top + y, left + x] == 0
        part = _largest_part(inside)
        if len(part) < max(LEAST_FREE * area, least_px, 1):
            continue
        for pixel in part:
            row, column = top + pixel // inside.shape[1], left + pixel % inside.shape[1]
            ids[row, column] = n + 1
            for channel in range(3):
                colours[n + 1, channel] += rgb[row, column, channel] / len(part)
    return ids, colours


@compiled
def _rasterised(corners: Array) -> tuple[int, int, Array]:
    """The pixels whose centres lie in a polygon, with an empty border, and that patch's corner."""
    left, top = math.floor(corners[:, 0].min()) - 1, math.floor(corners[:, 1].min()) - 1
    right, bottom = math.ceil(corners[:, 0].max()) + 2, math.ceil(corners[:, 1].max()) + 2
    inside = np.zeros((bottom - top, right - left), np.uint8)
    for corner in range(len(corners)):
        x0, y0 = corners[corner - 1, 0], corners[corner - 1, 1]
        x1, y1 = corners[corner, 0], corners[corner, 1]
        for y in range(math.ceil(min(y0, y1)), math.ceil(max(y0, y1))):
            inside[y - top, math.ceil(x0 + (y - y0) * (x1 - x0) / (y1 - y0)) - left] ^= 1
    for y in range(inside.shape[0]):
        for x in range(1, inside.shape[1]):
            inside[y, x] ^= inside[y, x - 1]
    return left, top, inside


@compiled
def _largest_part(mask: Array) -> Array:
    """The flat indices of the largest piece of a mask with an empty border. It is used up."""
    width, waiting = mask.shape[1], mask.ravel()
    found = np.empty(len(waiting), np.int32)
    count = best_start = best_stop = 0
    for seed in range(len(waiting)):
        if not waiting[seed]:
            continue
        start = visited = count
        found[count], waiting[seed] = seed, 0
        count += 1
        while visited < count:
            for step in (-width, -1, 1, width):
                pixel = found[visited] + step
                if waiting[pixel]:
                    found[count], waiting[pixel] = pixel, 0
                    count += 1
            visited += 1
        if count - start > best_stop - best_start:
            best_start, best_stop = start, count
    return found[best_start:best_stop]
