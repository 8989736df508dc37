"""Superpixels, and a row of features for each."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from wsiseg.compiled import compiled
from wsiseg.geometry import Array
from wsiseg.methods.glands.classifier import PALETTE_BITS
from wsiseg.methods.glands.merging import merge_regions
from wsiseg.methods.glands.scattering import log_covariances, scattering
from wsiseg.methods.glands.surroundings import DIRECTIONS, surroundings

SMOOTHING_PX = 1.0
COMPLEXITY = 1000
SMALLEST_PX, LARGEST_PX = 60, 500


@dataclass(frozen=True)
class Superpixels:
    """An image whose sides are multiples of `surroundings.CELL_PX`, and a palette for it."""

    rgb: Array
    palette: Array

    @cached_property
    def labels(self) -> Array:
        smooth = cv2.GaussianBlur(self.rgb, (0, 0), SMOOTHING_PX)
        return merge_regions(smooth, COMPLEXITY, SMALLEST_PX, LARGEST_PX)

    @cached_property
    def count(self) -> int:
        return int(self.labels.max()) + 1

    @cached_property
    def grey(self) -> Array:
        return cv2.cvtColor(self.rgb, cv2.COLOR_RGB2GRAY)

    @cached_property
    def colours(self) -> Array:
        red, green, blue = np.moveaxis(self.rgb >> (8 - PALETTE_BITS), -1, 0)
        return np.asarray(self.palette[red, green, blue])

    def means(self, maps: Array) -> Array:
        """(count, channels) from (y, x, channels) maps on the image's grid or a coarser one."""
        step = len(self.labels) // len(maps)
        return _means(self.labels, self.count, maps.astype(np.float32, copy=False), step)

    def features(self, kinds: Sequence[str]) -> Array:
        return np.concatenate([FEATURES[kind](self) for kind in kinds], axis=1, dtype=np.float32)


def _scattering_covariance(image: Superpixels) -> Array:
    return log_covariances(scattering(image.grey), image.labels[::2, ::2].copy(), image.count)


def _colour_histogram(image: Superpixels) -> Array:
    return _histograms(image.labels, image.count, image.colours, int(image.palette.max()) + 1)


def _local_binary_patterns(image: Superpixels) -> Array:
    """Histograms of the ten rotation-invariant uniform patterns (Ojala et al. 2002)."""
    (height, width), padded = image.grey.shape, np.pad(image.grey, 1, mode="edge")
    ring = [padded[1 + y :, 1 + x :][:height, :width] >= image.grey for y, x in DIRECTIONS]
    changes = np.sum([ring[n] != ring[n - 1] for n in range(8)], axis=0, dtype=np.uint8)
    patterns = np.where(changes <= 2, np.sum(ring, axis=0, dtype=np.uint8), np.uint8(9))
    return _histograms(image.labels, image.count, patterns, 10)


FEATURES: dict[str, Callable[[Superpixels], Array]] = {
    "scattering": _scattering_covariance,
    "colour": _colour_histogram,
    "lbp": _local_binary_patterns,
    "surroundings": lambda image: surroundings(image.rgb, image.means),
}


@compiled
def _histograms(labels: Array, count: int, values: Array, bins: int) -> Array:
    histograms, sizes = np.zeros((count, bins), np.float32), np.zeros((count, 1), np.float32)
    for y in range(labels.shape[0]):
        for x in range(labels.shape[1]):
            histograms[labels[y, x], values[y, x]] += 1
            sizes[labels[y, x], 0] += 1
    return histograms / sizes


@compiled
def _means(labels: Array, count: int, maps: Array, step: int) -> Array:
    sums, sizes = np.zeros((count, maps.shape[2]), np.float32), np.zeros((count, 1), np.float32)
    # Every other pixel is plenty.
    for y in range(0, labels.shape[0], 2):
        for x in range(0, labels.shape[1], 2):
            own, values = sums[labels[y, x]], maps[y // step, x // step]
            sizes[labels[y, x], 0] += 1
            for channel in range(len(own)):
                own[channel] += values[channel]
    return sums / np.maximum(sizes, np.float32(1))
