"""Regions of one colour class, found with no labels and no class count."""

from collections.abc import Iterable

import cv2
import numpy as np

from wsiseg.geometry import Array
from wsiseg.methods.regions.basins import find_basins
from wsiseg.methods.regions.graph import Graph
from wsiseg.methods.regions.settings import RegionSettings
from wsiseg.methods.regions.thresholds import Thresholds, find_thresholds

# Neighbouring pixels are not independent: a basin has about this many.
PIXELS_PER_SAMPLE = 20
# With enough samples any slight skew passes the test, and a large image would get more classes.
MOST_SAMPLES = 10_000


def segment_regions(
    rgb: Array, settings: RegionSettings | None = None, mask: Array | None = None
) -> Array:
    """(y, x) int32 regions, 4-connected and counted from 1, with 0 outside `mask`.

    `rgb` is (y, x, 3) uint8. After Ghandour, Gonneau and Flouzat 2009, "Segmentation of
    multispectral images using mathematical morphology and automatic classification".

    >>> smear = np.random.default_rng(0).normal(200, 5, (64, 64, 3)).astype(np.uint8)
    >>> smear[20:40, 20:40] -= 90
    >>> int(segment_regions(smear).max())
    2
    """
    if rgb.ndim != 3 or rgb.shape[2] != 3 or rgb.dtype != np.uint8 or not rgb.size:
        raise ValueError(f"expected (y, x, 3) uint8 RGB; got {rgb.shape} {rgb.dtype}")
    if mask is not None and mask.shape != rgb.shape[:2]:
        raise ValueError(f"the mask is {mask.shape}, but the image is {rgb.shape[:2]}")
    mask = np.ones(rgb.shape[:2], bool) if mask is None else mask.astype(bool)
    basins = Basins(rgb, mask, settings or RegionSettings())
    return connected_regions(basins.classes(learn_thresholds([basins])))


class Basins:
    """An image's watershed, its graph, and each basin's level in the three channels."""

    def __init__(self, rgb: Array, mask: Array, settings: RegionSettings) -> None:
        self._min_area_px = settings.min_area_px
        self.labels = find_basins(rgb, mask)
        # A dead pixel or a grain of dust would tint the whole of a small basin.
        self.graph = Graph.of(self.labels, cv2.medianBlur(rgb, 3))
        self.levels = [self._levelled(c) for c in self.graph.colours.T.round().astype(np.uint8)]

    def _levelled(self, own: Array) -> Array:
        """Texture goes: a small basin moves as far as both orders of opening and closing agree."""
        graph = self.graph
        one, other = graph.closing(graph.opening(own)), graph.opening(graph.closing(own))
        centre = own.clip(np.minimum(one, other), np.maximum(one, other))
        return np.where(graph.areas < self._min_area_px, centre, own)

    def classes(self, thresholds: Thresholds) -> Array:
        """(y, x) int32: each pixel's hypercube, the box that the three channels' classes make."""
        cubes = np.zeros(len(self.graph.areas), np.int32)
        for levels, cuts in zip(self.levels, thresholds, strict=True):
            cubes = cubes * (len(cuts) + 1) + np.digitize(levels, cuts).astype(np.int32)
        cubes = _absorb_small(self.graph, cubes + 1, self._min_area_px)
        cubes[0] = 0
        return cubes.take(self.labels)


def learn_thresholds(samples: Iterable[Basins]) -> Thresholds:
    counts = np.zeros((3, 256))
    for basins in samples:
        counts += [np.bincount(level[1:], basins.graph.areas[1:], 256) for level in basins.levels]
    independent = min(counts[0].sum() / PIXELS_PER_SAMPLE, MOST_SAMPLES)
    return tuple(find_thresholds(channel, independent) for channel in counts)


def _absorb_small(graph: Graph, classes: Array, min_area_px: int) -> Array:
    """Each small region takes the class of the larger neighbour that is nearest in colour."""
    regions = np.arange(len(classes))
    while True:
        graph, nodes = graph.merged(classes)
        regions = nodes[regions]
        classes = classes[np.unique(nodes, return_index=True)[1]]
        one, other = graph.edges
        rank = np.argsort(np.argsort(graph.areas, kind="stable"))
        may_join = (graph.areas[one] < min_area_px) & (rank[other] > rank[one])
        if not may_join.any():
            return classes.take(regions)
        one, other = one[may_join], other[may_join]
        distances = np.square(graph.colours[one] - graph.colours[other]).sum(axis=1)
        order = np.argsort(distances, kind="stable")
        small, nearest = np.unique(one[order], return_index=True)
        hosts = np.arange(len(classes))
        hosts[small] = other[order[nearest]]
        while (hosts != hosts[hosts]).any():
            hosts = hosts[hosts]
        classes = classes[hosts]


def connected_regions(classes: Array) -> Array:
    """Numbers the 4-connected patches of each class but 0."""
    # OpenCV labels only masks, so a pixel between each two says whether they are joined.
    joined = np.zeros(2 * np.array(classes.shape) - 1, np.uint8)
    inside = joined[::2, ::2] = classes > 0
    joined[1::2, ::2] = (classes[1:] == classes[:-1]) & inside[1:]
    joined[::2, 1::2] = (classes[:, 1:] == classes[:, :-1]) & inside[:, 1:]
    return np.ascontiguousarray(cv2.connectedComponents(joined, connectivity=4)[1][::2, ::2])
