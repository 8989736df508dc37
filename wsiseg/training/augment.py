"""Changes of shape, stain and scanner that leave a patch's truth what it was."""

import albumentations as A
import cv2
import numpy as np

from wsiseg.geometry import Array

SCALE_JITTER = 0.2
STRETCH_JITTER = 0.1
STAIN_JITTER = 0.25
BEND_GRAIN_PX = 48
BEND_PX = 4.0
# How far from its centre a turned, shrunk and bent patch can reach, in patch sides.
REACH = 1.1
# Optical densities of haematoxylin, eosin, and what neither explains.
STAINS = np.array([[0.5626, 0.7201, 0.4062], [0.2159, 0.8012, 0.5581], [0.25, -0.73, 0.63]])
_DENSITY = -np.log((np.arange(256, dtype=np.float32) + 1) / 256)


def warp_map(centre: Array, size_px: int, rng: np.random.Generator) -> Array:
    """For each pixel of a turned, mirrored, stretched and bent patch, its x and y in the image."""
    angle = rng.uniform(0, 2 * np.pi)
    turn = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    stretch = np.exp(rng.uniform(-1, 1) * SCALE_JITTER + rng.uniform(-1, 1, 2) * STRETCH_JITTER)
    linear = turn * stretch * (rng.choice([-1, 1]), 1)
    knots = size_px // BEND_GRAIN_PX + 1
    bends = rng.normal(0, BEND_PX * rng.random(), (knots, knots, 2)).astype(np.float32)
    places: Array = cv2.resize(bends, (size_px, size_px), interpolation=cv2.INTER_CUBIC)
    steps = np.arange(size_px, dtype=np.float32) - size_px / 2
    places[..., 0] += steps
    places[..., 1] += steps[:, None]
    return cv2.transform(places, np.column_stack([linear, centre]))


def restain(rgb: Array, rng: np.random.Generator, strength: float = STAIN_JITTER) -> Array:
    """The same tissue from another lab: more or less of each stain, in a slightly other hue."""
    amounts = np.exp(rng.uniform(-1, 1, (3, 1)) * strength + rng.uniform(-1, 1) * strength)
    stains = STAINS * amounts * np.exp(rng.normal(0, strength / 2, (3, 3)))
    density = cv2.transform(cv2.LUT(rgb, _DENSITY), (np.linalg.inv(STAINS) @ stains).T)
    return cv2.convertScaleAbs(cv2.exp(-density), alpha=256, beta=-1)


def scanner() -> A.Compose:
    return A.Compose(
        [
            A.ColorJitter((0.85, 1.15), (0.8, 1.2), (0.7, 1.3), (-0.04, 0.04), p=0.6),
            A.OneOf([A.GaussianBlur(sigma_limit=(0.3, 0.9)), A.Sharpen((0.1, 0.4))], p=0.4),
            A.ImageCompression(quality_range=(60, 95), p=0.3),
        ]
    )
