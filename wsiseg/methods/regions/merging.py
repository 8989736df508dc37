"""Joins basins into regions, the most alike first, so that none leaks through a weak edge."""

import numpy as np

from wsiseg.compiled import compiled, root_of
from wsiseg.geometry import Array

# Grey levels that keep two large regions apart: between their mean colours if they are of one
# class and if they are not, and of a ridge between them above their own texture.
WITHIN_CLASS, BETWEEN_CLASSES, RIDGE = 20.0, 14.0, 14.0
# A smaller region must differ by more, since it may be a grain of texture.
LARGE_PX = 1000.0
# The columns of a region's sums, after those of red, green and blue.
GRADIENT, AREA = 3, 4


def merge_basins(
    labels: Array, rgb: Array, gradient: Array, classes: Array, min_area_px: int
) -> Array:
    """For each basin, the number of one basin that stands for its region."""
    sums = np.zeros((len(classes), 5))
    edges = _measure(labels, rgb, gradient, sums)
    return _merge(edges, sums, classes, min_area_px)


@compiled
def _measure(labels: Array, rgb: Array, gradient: Array, sums: Array) -> Array:
    """Fills `sums`, and gives a row for each step of a boundary: both sides, length and height."""
    height, width = labels.shape
    edges, count = np.empty((2 * labels.size, 4), np.int32), 0
    for y in range(height):
        for x in range(width):
            own = labels[y, x]
            for channel in range(3):
                sums[own, channel] += rgb[y, x, channel]
            sums[own, GRADIENT] += gradient[y, x]
            sums[own, AREA] += 1
            for v, u in ((y + 1, x), (y, x + 1)):
                if own and v < height and u < width and 0 < labels[v, u] != own:
                    edges[count, 0], edges[count, 1], edges[count, 2] = own, labels[v, u], 1
                    edges[count, 3] = max(gradient[y, x], gradient[v, u])
                    count += 1
    return edges[:count]


@compiled
def _merge(edges: Array, sums: Array, classes: Array, min_area_px: int) -> Array:
    """In rounds. A region joins the neighbour most like it, if that one is the larger."""
    count = len(sums)
    hosts = np.arange(count)
    while True:
        edges = _contracted(edges, hosts)
        least, chosen = np.full(count, np.inf), np.arange(count)
        for one, other, length, height in edges:
            is_one_class = classes[one] == classes[other]
            unlike = _unlikeness(sums[one], sums[other], is_one_class, height / length)
            for own, near in ((one, other), (other, one)):
                if unlike < least[own]:
                    least[own], chosen[own] = unlike, near
        joins = np.zeros(count, np.bool_)
        for own in range(count):
            near = chosen[own]
            is_wanted = least[own] < 1 or sums[own, AREA] < min_area_px
            joins[own] = is_wanted and (sums[own, AREA], own) < (sums[near, AREA], near)
        is_merged = False
        for own in range(count):
            # Never through a neighbour that is itself on its way elsewhere.
            if joins[own] and not joins[chosen[own]]:
                hosts[own], is_merged = chosen[own], True
                sums[chosen[own]] += sums[own]
        if not is_merged:
            break
    for own in range(count):
        hosts[own] = root_of(hosts, own)
    return hosts


@compiled
def _unlikeness(one: Array, other: Array, is_one_class: bool, height: float) -> float:
    """From 1 on, two regions stay apart."""
    squares = 0.0
    for channel in range(3):
        squares += (one[channel] / one[AREA] - other[channel] / other[AREA]) ** 2
    textures = one[GRADIENT] / one[AREA], other[GRADIENT] / other[AREA]
    size = min(1.0, 2 * one[AREA] * other[AREA] / (one[AREA] + other[AREA]) / LARGE_PX)
    # In noise, joining the most alike first makes patches that differ by chance.
    noise = min(textures)
    colour = squares**0.5 / max(WITHIN_CLASS if is_one_class else BETWEEN_CLASSES, noise)
    ridge = (height - max(textures)) / max(RIDGE, noise / 2)
    return float(size**0.5 * max(colour, ridge))


@compiled
def _contracted(edges: Array, hosts: Array) -> Array:
    """One row for each two regions that touch."""
    count = len(hosts)
    firsts, following = np.full(count, -1), np.empty(len(edges), np.int64)
    for row in range(len(edges)):
        one, other = hosts[edges[row, 0]], hosts[edges[row, 1]]
        if one != other:
            edges[row, 0], edges[row, 1] = min(one, other), max(one, other)
            following[row], firsts[edges[row, 0]] = firsts[edges[row, 0]], row
    joined, places = np.empty_like(edges), np.full(count, -1)
    used = 0
    for own in range(count):
        row, start = firsts[own], used
        while row >= 0:
            place = places[edges[row, 1]]
            if place >= start:
                joined[place, 2] += edges[row, 2]
                joined[place, 3] += edges[row, 3]
            else:
                joined[used] = edges[row]
                places[edges[row, 1]] = used
                used += 1
            row = following[row]
    return joined[:used]
