"""The four ways of outlining a speck that the paper compares.

Each gets a small patch with a seed at its centre, and says which pixels are of the seed's kind.
"""

from collections.abc import Callable

import cv2
import numpy as np

from wsiseg.geometry import Array
from wsiseg.methods.calcifications.settings import Algorithm

# In grey levels of a patch that is stretched to 255.
MEAN_SHIFT_RANGE = 64
K_MEANS_CLASSES = 3
K_MEANS_ROUNDS = 20


def flood_fill(patch: Array) -> Array:
    """Down to half the seed's height above its surroundings, the usual measure of a width."""
    return np.asarray(patch >= (_at_centre(patch) + np.median(patch)) / 2)


def watershed(patch: Array) -> Array:
    """The seed's basin, where the patch's border is the only other marker."""
    markers = np.pad(np.zeros(np.subtract(patch.shape, 2), np.int32), 2, constant_values=2)
    markers[len(markers) // 2, len(markers) // 2] = 1
    # OpenCV keeps the outermost pixels for itself.
    basins = cv2.watershed(np.pad(_as_colour(patch), ((1,), (1,), (0,)), "edge"), markers)
    return np.asarray(basins[1:-1, 1:-1] == 1)


def mean_shift(patch: Array) -> Array:
    """The pixels that move to the seed's mode in position and grey level."""
    # OpenCV measures the distance over three channels, which here are equal.
    radius = MEAN_SHIFT_RANGE * 3**0.5
    modes = cv2.pyrMeanShiftFiltering(_as_colour(patch), len(patch) / 4, radius, maxLevel=0)
    modes = modes[..., 0].astype(np.int16)
    return np.asarray(np.abs(modes - _at_centre(modes)) <= MEAN_SHIFT_RANGE / 2)


def k_means(patch: Array) -> Array:
    """The seed's class of grey levels. An even start, not a random one, makes it repeatable."""
    values = patch.reshape(-1, 1)
    cuts = np.linspace(values.min(), values.max(), K_MEANS_CLASSES + 1)[1:-1]
    start = np.digitize(values, cuts).astype(np.int32)
    stop = (cv2.TERM_CRITERIA_MAX_ITER, K_MEANS_ROUNDS, 0.0)
    _, classes, _ = cv2.kmeans(
        values, K_MEANS_CLASSES, start, stop, 1, cv2.KMEANS_USE_INITIAL_LABELS
    )
    classes = classes.reshape(patch.shape)
    return np.asarray(classes == _at_centre(classes))


ALGORITHMS: dict[Algorithm, Callable[[Array], Array]] = {
    "flood-fill": flood_fill,
    "watershed": watershed,
    "mean-shift": mean_shift,
    "k-means": k_means,
}


def outline(patch: Array, algorithm: Algorithm, allowed: Array) -> Array:
    """The allowed pixels of the seed's kind that connect to it, as a mask of the patch."""
    alike = ALGORITHMS[algorithm](patch) & allowed
    _, parts = cv2.connectedComponents(alike.view(np.uint8), connectivity=4)
    return np.asarray(alike & (parts == _at_centre(parts)))


def _at_centre(patch: Array) -> float:
    return float(patch[len(patch) // 2, len(patch) // 2])


def _as_colour(patch: Array) -> Array:
    stretched = cv2.normalize(patch, np.empty(0), 0, 255, cv2.NORM_MINMAX, cv2.CV_8U)
    return cv2.cvtColor(stretched, cv2.COLOR_GRAY2RGB)
