"""Regions of like colour, found with no labels and no class count."""

from collections.abc import Iterable

import cv2
import numpy as np

from wsiseg.geometry import Array
from wsiseg.methods.links import connected_regions, links_of
from wsiseg.methods.regions.graph import Graph
from wsiseg.methods.regions.merging import merge_basins
from wsiseg.methods.regions.settings import RegionSettings
from wsiseg.methods.regions.thresholds import Thresholds, find_thresholds
from wsiseg.methods.regions.watershed import colour_gradient, find_basins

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

    Examples
    --------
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
    return connected_regions(links_of(basins.regions(learn_thresholds([basins]))))


class Basins:
    """An image's watershed, its graph, and each basin's level in the three channels."""

    def __init__(self, rgb: Array, mask: Array, settings: RegionSettings) -> None:
        self._min_area_px = settings.min_area_px
        self.labels = find_basins(rgb, mask)
        # A dead pixel or a grain of dust would tint the whole of a small basin.
        self._smooth = cv2.medianBlur(rgb, 3)
        self.graph = Graph.of(self.labels, self._smooth)
        self.levels = [self._levelled(c) for c in self.graph.colours.T.round().astype(np.uint8)]

    def _levelled(self, own: Array) -> Array:
        """Texture goes: a small basin moves as far as both orders of opening and closing agree."""
        graph = self.graph
        one, other = graph.closing(graph.opening(own)), graph.opening(graph.closing(own))
        centre = own.clip(np.minimum(one, other), np.maximum(one, other))
        return np.where(graph.areas < self._min_area_px, centre, own)

    def regions(self, thresholds: Thresholds) -> Array:
        """(y, x): a number for each region. A basin's class is the box of its three channels'."""
        cubes = np.zeros(len(self.graph.areas), np.int32)
        for levels, cuts in zip(self.levels, thresholds, strict=True):
            cubes = cubes * (len(cuts) + 1) + np.digitize(levels, cuts).astype(np.int32)
        gradient = colour_gradient(self._smooth)
        hosts = merge_basins(self.labels, self._smooth, gradient, cubes, self._min_area_px)
        return hosts.take(self.labels)


def learn_thresholds(samples: Iterable[Basins]) -> Thresholds:
    counts = np.zeros((3, 256))
    for basins in samples:
        counts += [np.bincount(level[1:], basins.graph.areas[1:], 256) for level in basins.levels]
    independent = min(counts[0].sum() / PIXELS_PER_SAMPLE, MOST_SAMPLES)
    return tuple(find_thresholds(channel, independent) for channel in counts)
