"""From seeds to specks: each is outlined, parted from its neighbours, and kept if its size fits."""

import math
from dataclasses import dataclass

import cv2
import numpy as np
from scipy.spatial import KDTree

from wsiseg.geometry import Array
from wsiseg.methods.calcifications.contrast import Contrast
from wsiseg.methods.calcifications.outlining import outline
from wsiseg.methods.calcifications.settings import WEAKEST_SEED, Algorithm

# Of a disc with the speck's area.
DIAMETER_UM = (100.0, 600.0)
PATCH_RADIUS_UM = 800.0


@dataclass(frozen=True)
class Speck:
    """`pixels` is (n, 2) x, y. `prominence` is in standard deviations of the noise."""

    pixels: Array
    x_um: float
    y_um: float
    diameter_um: float
    prominence: float


def find_specks(
    contrast: Contrast, mpp: float, algorithm: Algorithm, threshold: float
) -> list[Speck]:
    """The strongest first, so that a higher threshold only cuts the list short."""
    seeds, prominences = _seeds(contrast.prominence)
    radius = round(PATCH_RADIUS_UM / mpp)
    image = np.pad(contrast.image, radius, "reflect")
    is_free = np.pad(np.ones(contrast.image.shape, bool), radius)
    offsets = np.dstack(np.meshgrid(*[np.arange(-radius, radius + 1)] * 2))
    tree, specks = KDTree(seeds), []
    for seed, prominence in zip(seeds, prominences, strict=True):
        if prominence < threshold:
            break
        patch = tuple(slice(start, start + 2 * radius + 1) for start in seed[::-1])
        if not is_free[patch][radius, radius]:
            continue
        others = seeds[tree.query_ball_point(seed, 2 * radius)] - seed
        is_nearest = (2 * offsets @ others.T <= (others**2).sum(axis=1)).all(axis=2)
        mask = outline(image[patch].copy(), algorithm, is_nearest & is_free[patch])
        diameter_um = 2 * mpp * math.sqrt(np.count_nonzero(mask) / math.pi)
        if DIAMETER_UM[0] <= diameter_um <= DIAMETER_UM[1]:
            is_free[patch] &= ~mask
            pixels = offsets[mask] + seed
            x_um, y_um = ((pixels.mean(axis=0) + 0.5) * mpp).tolist()
            specks.append(Speck(pixels, x_um, y_um, diameter_um, float(prominence)))
    return specks


def centres_of(specks: list[Speck]) -> Array:
    return np.reshape([(speck.x_um, speck.y_um) for speck in specks], (-1, 2))


def _seeds(prominence: Array) -> tuple[Array, Array]:
    highest_near = cv2.dilate(prominence, np.ones((3, 3), np.uint8))
    y, x = np.nonzero((prominence >= WEAKEST_SEED) & (prominence == highest_near))
    # Neighbours of exactly equal height are one peak.
    twins = KDTree(np.c_[x, y]).query_pairs(1.5, output_type="ndarray")
    x, y = np.delete([x, y], twins[:, 1], axis=1)
    order = np.argsort(-prominence[y, x], kind="stable")
    return np.c_[x, y][order], prominence[y, x][order]
