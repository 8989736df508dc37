"""Glands in H&E, as a plain function from an image to a probability map."""

import cv2
import numpy as np

from wsiseg.compiled import compiled
from wsiseg.errors import UsageError
from wsiseg.geometry import Array
from wsiseg.methods.glands.classifier import Classifier, Trees, load_classifier
from wsiseg.methods.glands.features import Superpixels
from wsiseg.methods.glands.surroundings import CELL_PX
from wsiseg.stains import require_rgb

# Superpixels have ragged outlines and err one by one. Glands do neither.
SMOOTHING_PX = 4


def gland_probability(rgb: Array, mpp: float, classifier: Classifier | None = None) -> Array:
    """(y, x) float32 from 0 to 1, for a (y, x, 3) uint8 image of H&E at `mpp` µm/px.

    The image is resampled to the classifier's resolution, and the answer back. Glass is not told
    from a lumen here; `segment` does that with its tissue layer.
    """
    rgb, classifier = require_rgb(rgb, mpp), classifier or load_classifier()
    size = rgb.shape[1::-1]
    working = [max(1, round(side * mpp / classifier.card.mpp)) for side in size]
    image = superpixels_of(
        cv2.resize(rgb, working, interpolation=cv2.INTER_AREA), classifier.palette
    )
    chances = chances_of(image.features(classifier.card.features), classifier.trees)
    return cv2.resize(as_map(chances, image.labels)[: working[1], : working[0]], size)


def superpixels_of(rgb: Array, palette: Array) -> Superpixels:
    """Mirrored out to whole cells at the right and the bottom."""
    padding = [(0, -side % CELL_PX) for side in rgb.shape[:2]]
    return Superpixels(np.pad(rgb, [*padding, (0, 0)], mode="symmetric"), palette)


def as_map(chances: Array, superpixels: Array) -> Array:
    return cv2.GaussianBlur(chances.astype(np.float32)[superpixels], (0, 0), SMOOTHING_PX)


def chances_of(rows: Array, trees: Trees) -> Array:
    """The probability of gland for each row of features."""
    if trees.features.max(initial=-1) >= rows.shape[1]:
        raise UsageError("the classifier's trees ask for more features than its card lists")
    log_odds = _sum_of_leaves(rows, trees.roots, trees.features, trees.values, trees.children)
    return np.asarray((1 + np.tanh(log_odds / 2)) / 2)


@compiled
def _sum_of_leaves(
    rows: Array, roots: Array, features: Array, values: Array, children: Array
) -> Array:
    sums = np.zeros(len(rows))
    for index, row in enumerate(rows):
        for root in roots:
            # Unsigned, so that no step checks for an index from the end.
            node = np.uint64(root)
            while features[node] >= 0:
                node = np.uint64(children[node, int(row[np.uint64(features[node])] > values[node])])
            sums[index] += values[node]
    return sums
