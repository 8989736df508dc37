"""Changes of shape, stain and scanner that leave a patch's truth what it was."""

import albumentations as A
import cv2
import numpy as np

from wsiseg.geometry import Array

SCALE_JITTER = 0.25
STRETCH_JITTER = 0.1
STAIN_JITTER = 0.25
BEND_GRAIN_PX = 48
BEND_PX = 4.0
LEAST_STAINED = 0.25
COLOUR_RIDGE = 0.004
SPOILING_BLUR_PX = (3, 9)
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


def colour_moments(pixels: Array) -> Array:
    """(3, 3): the root of the second moments of the stained pixels' optical density."""
    density = _DENSITY[pixels].astype(float)
    stained = density[density.mean(axis=1) > LEAST_STAINED]
    # The ridge keeps the direction that neither stain explains from being magnified.
    variances, axes = np.linalg.eigh(stained.T @ stained / max(1, len(stained)))
    return np.asarray(axes * np.sqrt(variances + COLOUR_RIDGE) @ axes.T)


def recolouring(own: Array, other: Array) -> Array:
    """The change of optical density that gives one patient's colour moments to another."""
    return np.asarray(other @ np.linalg.inv(own))


def restain(
    rgb: Array,
    rng: np.random.Generator,
    strength: float = STAIN_JITTER,
    first: Array | None = None,
) -> Array:
    """The same tissue from another lab: more or less of each stain, in a slightly other hue."""
    amounts = np.exp(rng.uniform(-1, 1, (3, 1)) * strength + rng.uniform(-1, 1) * strength)
    stains = STAINS * amounts * np.exp(rng.normal(0, strength / 2, (3, 3)))
    change = (np.linalg.inv(STAINS) @ stains).T
    density = cv2.transform(cv2.LUT(rgb, _DENSITY), change if first is None else change @ first)
    return cv2.convertScaleAbs(np.exp(-density), alpha=256, beta=-1)


def scanner() -> A.Compose:
    resampling = {"downscale": cv2.INTER_AREA, "upscale": cv2.INTER_CUBIC}
    softer_or_sharper = [
        A.GaussianBlur(sigma_limit=(0.3, 0.9)),
        A.Downscale((0.5, 0.9), resampling),
        A.Sharpen((0.1, 0.5), (0.9, 1.1)),
    ]
    return A.Compose(
        [
            A.ColorJitter((0.85, 1.15), (0.8, 1.2), (0.7, 1.3), (-0.04, 0.04), p=0.5),
            A.OneOf(softer_or_sharper, p=0.5),
            A.ImageCompression(quality_range=(60, 95), p=0.25),
        ]
    )


def spoil(rgb: Array, rng: np.random.Generator) -> Array:
    """Far out of focus, or mostly under ink."""
    if rng.random() < 0.5:
        return cv2.GaussianBlur(rgb, (0, 0), rng.uniform(*SPOILING_BLUR_PX))
    relief = cv2.resize(
        rng.random((3, 3), np.float32), rgb.shape[1::-1], interpolation=cv2.INTER_CUBIC
    )
    cover = ((relief - np.quantile(relief, rng.uniform(0, 0.4))) * 20).clip(0, 1)[..., None]
    # Pens are black, blue, green or brown. They all take red light, as eosin does not.
    ink = rng.uniform((1.2, 0.3, 0.2), (3.5, 3, 3))
    return np.asarray(rgb * np.exp(-cover * ink), np.uint8)
