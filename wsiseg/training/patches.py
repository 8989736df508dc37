"""Training patches that look like windows on a slide, not like the middle of an image.

A network that has only seen whole images labels glass, and gives one grade to all that it sees.
So a patch may join two images and hold strips of glass.
"""

from collections.abc import Sequence

import albumentations as A
import cv2
import numpy as np

from wsiseg.datasets.labelled import LabelledImage
from wsiseg.geometry import Array

SECOND_IMAGE_SHARE = 0.4
GLASS_SHARE = 0.35
SCALE_JITTER = 0.2
STAIN_JITTER = 0.25
# Optical densities of haematoxylin, eosin, and what neither explains.
STAINS = np.array([[0.5626, 0.7201, 0.4062], [0.2159, 0.8012, 0.5581], [0.25, -0.73, 0.63]])


def at_resolution(image: LabelledImage, mpp: float) -> LabelledImage:
    size = [max(1, round(side * image.mpp / mpp)) for side in image.labels.shape[::-1]]
    rgb = cv2.resize(image.rgb, size, interpolation=cv2.INTER_AREA)
    labels = cv2.resize(image.labels, size, interpolation=cv2.INTER_NEAREST_EXACT)
    return LabelledImage(image.name, image.patient, rgb, labels, mpp)


def restain(rgb: Array, rng: np.random.Generator, strength: float = STAIN_JITTER) -> Array:
    """The same tissue from another lab: more or less of each stain, in a slightly other hue."""
    amounts = np.exp(rng.uniform(-1, 1, (3, 1)) * strength + rng.uniform(-1, 1) * strength)
    stains = STAINS * amounts * np.exp(rng.normal(0, strength / 2, (3, 3)))
    mixing = (np.linalg.inv(STAINS) @ stains).astype(np.float32)
    density = -np.log((rgb.astype(np.float32) + 1) / 256)
    restained: Array = (256 * np.exp(-density @ mixing) - 1).clip(0, 255).round()
    return restained.astype(np.uint8)


class PatchSampler:
    """Draws augmented patches. A patch depends on the generator passed in and on nothing else."""

    def __init__(self, images: Sequence[LabelledImage], mpp: float, size_px: int) -> None:
        self.images = [at_resolution(image, mpp) for image in images]
        self.size_px = size_px
        self.scanner = A.Compose(
            [
                A.ColorJitter((0.85, 1.15), (0.8, 1.2), (0.7, 1.3), (-0.04, 0.04), p=0.6),
                A.OneOf([A.GaussianBlur(sigma_limit=(0.3, 0.9)), A.Sharpen((0.1, 0.4))], p=0.4),
                A.ImageCompression(quality_range=(60, 95), p=0.3),
            ]
        )

    def patch(self, rng: np.random.Generator) -> tuple[Array, Array]:
        rgb, labels = self.crop(rng)
        if rng.random() < SECOND_IMAGE_SHARE:
            side = self._distance_from_a_line(rng) > 0
            other_rgb, other_labels = self.crop(rng)
            rgb[side], labels[side] = other_rgb[side], other_labels[side]
        labels[self.add_glass(rgb, rng)] = 0
        return rgb, labels

    def add_glass(self, rgb: Array, rng: np.random.Generator) -> Array:
        """Paint up to two strips of glass over a patch, and return where they lie."""
        glass, covered = rng.uniform(225, 255) + rng.normal(0, 2, 3), np.zeros(rgb.shape[:2], bool)
        for _ in range(2):
            if rng.random() >= GLASS_SHARE:
                break
            distance = self._distance_from_a_line(rng)
            strip = (distance > 0) & (distance < rng.uniform(0.05, 0.8) * self.size_px)
            grain = rng.normal(0, rng.uniform(0, 2), (int(strip.sum()), 1))
            rgb[strip] = (glass + grain).clip(0, 255)
            covered |= strip
        return covered

    def crop(self, rng: np.random.Generator) -> tuple[Array, Array]:
        """A turned, stretched and restained piece of one image, mirrored where the image ends."""
        image, size = self.images[rng.integers(len(self.images))], self.size_px
        angle = rng.uniform(0, 2 * np.pi)
        turn = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
        stretch = np.exp(rng.uniform(-1, 1) * SCALE_JITTER + rng.uniform(-0.1, 0.1, 2))
        linear = turn * stretch * (rng.choice([-1, 1]), 1)
        extent = np.array(image.labels.shape[::-1])
        inset = np.minimum(size / 3, extent / 2)
        centre = rng.uniform(inset, extent - inset)
        to_image = np.column_stack([linear, centre - linear @ (size / 2, size / 2)])
        rgb, labels = (
            cv2.warpAffine(
                pixels,
                to_image,
                (size, size),
                flags=interpolation | cv2.WARP_INVERSE_MAP,
                borderMode=cv2.BORDER_REFLECT_101,
            )
            for pixels, interpolation in [
                (image.rgb, cv2.INTER_CUBIC),
                (image.labels, cv2.INTER_NEAREST),
            ]
        )
        self.scanner.set_random_seed(int(rng.integers(2**31)))
        return self.scanner(image=restain(rgb, rng))["image"], labels

    def _distance_from_a_line(self, rng: np.random.Generator) -> Array:
        upright = rng.random() < 0.5
        angle = rng.integers(4) * np.pi / 2 if upright else rng.uniform(0, 2 * np.pi)
        steps = np.arange(self.size_px)
        x, y = rng.uniform(0.15, 0.85, 2) * self.size_px
        distance: Array = (steps - x) * np.cos(angle) + (steps[:, None] - y) * np.sin(angle)
        return distance
