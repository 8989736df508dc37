"""Training patches that look like windows on a slide, not like the middle of an image.

A network that has only seen whole images labels glass, and gives one grade to all that it sees.
So a patch may join two images and hold strips of glass.
"""

from typing import NamedTuple

import cv2
import numpy as np

from wsiseg.datasets.labelled import IGNORE, LabelledImage
from wsiseg.geometry import Array
from wsiseg.training import augment
from wsiseg.training.pool import Pool

SECOND_IMAGE_SHARE = 0.3
GLASS_SHARE = 0.3


class Patch(NamedTuple):
    rgb: Array
    labels: Array
    objects: Array


def objects_of(image: LabelledImage) -> Array:
    """Where the truth does not tell objects apart, each connected area is one."""
    if image.objects is not None:
        return image.objects
    labelled = (image.labels > 0) & (image.labels != IGNORE)
    return np.asarray(cv2.connectedComponents(labelled.view(np.uint8))[1])


class PatchSampler:
    """Draws augmented patches. A patch depends on the generator passed in and on nothing else."""

    def __init__(self, pool: Pool, size_px: int) -> None:
        self.pool, self.size_px = pool, size_px
        self._scanner = augment.scanner()

    def patch(self, rng: np.random.Generator) -> Patch:
        patch = self.crop(rng)
        if rng.random() < SECOND_IMAGE_SHARE:
            side, other = self._distance_from_a_line(rng) > 0, self.crop(rng)
            other.objects[other.objects > 0] += patch.objects.max()
            for mine, theirs in zip(patch, other, strict=True):
                cv2.copyTo(theirs, side.view(np.uint8), mine)
        glass = self.add_glass(patch.rgb, rng)
        patch.labels[glass] = patch.objects[glass] = 0
        return patch

    def add_glass(self, rgb: Array, rng: np.random.Generator) -> Array:
        """Paint up to two strips of glass over a patch, and return where they lie."""
        glass, covered = rng.uniform(225, 260) + rng.normal(0, 2, 3), np.zeros(rgb.shape[:2], bool)
        for _ in range(2):
            if rng.random() >= GLASS_SHARE:
                break
            distance = self._distance_from_a_line(rng)
            strip = (distance > 0) & (distance < rng.uniform(0.05, 0.8) * self.size_px)
            grain = rng.normal(0, rng.uniform(0, 2), (int(strip.sum()), 1))
            rgb[strip] = (glass + grain).clip(0, 255)
            covered |= strip
        return covered

    def crop(self, rng: np.random.Generator) -> Patch:
        """A warped and restained piece of one image, mirrored where the image ends."""
        image, centre = self.pool.draw(rng, round(self.size_px * augment.REACH))
        places = augment.warp_map(centre, self.size_px, rng)
        rgb, labels, objects = (
            cv2.remap(pixels, places, None, interpolation, borderMode=cv2.BORDER_REFLECT_101)
            for pixels, interpolation in [
                (image.rgb, cv2.INTER_CUBIC),
                (image.labels, cv2.INTER_NEAREST),
                (objects_of(image).astype(np.float32), cv2.INTER_NEAREST),
            ]
        )
        self._scanner.set_random_seed(int(rng.integers(2**31)))
        return Patch(self._scanner(image=augment.restain(rgb, rng))["image"], labels, objects)

    def _distance_from_a_line(self, rng: np.random.Generator) -> Array:
        upright = rng.random() < 0.5
        angle = rng.integers(4) * np.pi / 2 if upright else rng.uniform(0, 2 * np.pi)
        steps = np.arange(self.size_px)
        x, y = rng.uniform(0.15, 0.85, 2) * self.size_px
        distance: Array = (steps - x) * np.cos(angle) + (steps[:, None] - y) * np.sin(angle)
        return distance
