"""Training patches that look like windows on a slide, not like the middle of an image.

A network that has only seen whole images labels glass, and gives one grade to all that it sees.
So a patch may join two images and hold strips of glass.
"""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from wsiseg.datasets.labelled import LabelledImage
from wsiseg.geometry import Array
from wsiseg.training import augment
from wsiseg.training.meanings import Meanings
from wsiseg.training.pool import Place, Pool

SECOND_IMAGE_SHARE = 0.3
GLASS_SHARE = 0.25
RECOLOURED_SHARE = 0.7
NOWHERE = Place(-1, 0, 0)


class Patch(NamedTuple):
    rgb: Array
    labels: Array
    # Negative where the truth does not say how objects part.
    objects: Array
    # Where on a slide all of it came from.
    place: Place = NOWHERE


def objects_of(image: LabelledImage, meanings: Meanings) -> Array:
    """Where the truth gives no ids, each connected area is one object."""
    if image.objects is not None:
        return image.objects
    labelled = meanings.is_foreground[image.labels]
    return np.asarray(cv2.connectedComponents(labelled.view(np.uint8))[1])


class PatchSampler:
    """Draws augmented patches. A patch depends on the arguments and on nothing else.

    Patches take on the colours of those in `palette`, so that no label goes with a scanner.
    """

    def __init__(
        self, pool: Pool, size_px: int, meanings: Meanings, palette: Pool | None = None
    ) -> None:
        self.pool, self.size_px, self.meanings = pool, size_px, meanings
        self._palette, self._scanner = palette or pool, augment.scanner()

    def patch(self, rng: np.random.Generator, among: Sequence[Place] = ()) -> Patch:
        """From anywhere, or from one of some places."""
        patch = self.crop(rng, among[int(rng.integers(len(among)))] if among else None)
        if rng.random() < SECOND_IMAGE_SHARE and not among:
            side, other = self._distance_from_a_line(rng) > 0, self.crop(rng)
            other.objects[other.objects > 0] += max(0, patch.objects.max())
            for mine, theirs in zip(patch[:3], other[:3], strict=True):
                cv2.copyTo(theirs, side.view(np.uint8), mine)
            patch = patch._replace(place=NOWHERE)
        glass = self.add_glass(patch.rgb, rng)
        patch.labels[glass], patch.objects[glass] = self.meanings.glass, 0
        return patch

    def add_glass(self, rgb: Array, rng: np.random.Generator) -> Array:
        """Paint up to two strips of glass over a patch, and return where they lie."""
        glass, covered = rng.uniform(225, 260) + rng.normal(0, 2, 3), np.zeros(rgb.shape[:2], bool)
        for _ in range(2):
            if rng.random() >= GLASS_SHARE:
                break
            distance = self._distance_from_a_line(rng)
            strip = (distance > 0) & (distance < rng.uniform(0.05, 0.8) * self.size_px)
            grain = rng.standard_normal((*strip.shape, 1), np.float32) * rng.uniform(0, 2)
            painted = cv2.convertScaleAbs(cv2.transform(grain, np.column_stack([[1] * 3, glass])))
            cv2.copyTo(painted, strip.view(np.uint8), rgb)
            covered |= strip
        return covered

    def crop(self, rng: np.random.Generator, place: Place | None = None) -> Patch:
        """A warped and restained piece of one image, mirrored where the image ends."""
        place = place or self.pool.draw(rng)
        image, centre = self.pool.around(place, round(self.size_px * augment.REACH))
        places = augment.warp_map(centre, self.size_px, rng)
        rgb, labels, objects = (
            cv2.remap(pixels, places, None, interpolation, borderMode=cv2.BORDER_REFLECT_101)
            for pixels, interpolation in [
                (image.rgb, cv2.INTER_CUBIC),
                (image.labels, cv2.INTER_NEAREST),
                (objects_of(image, self.meanings).astype(np.float32), cv2.INTER_NEAREST),
            ]
        )
        stock, recolouring = self.pool.stocks[place.stock], None
        if rng.random() < RECOLOURED_SHARE:
            other = self._palette.stocks[self._palette.draw(rng).stock]
            if stock.colours is not None and other.colours is not None:
                recolouring = augment.recolouring(stock.colours, other.colours)
        self._scanner.set_random_seed(int(rng.integers(2**31)))
        rgb = self._scanner(image=augment.restain(rgb, rng, first=recolouring))["image"]
        return Patch(rgb, labels, objects, place if stock.piece.is_slide else NOWHERE)

    def _distance_from_a_line(self, rng: np.random.Generator) -> Array:
        upright = rng.random() < 0.5
        angle = rng.integers(4) * np.pi / 2 if upright else rng.uniform(0, 2 * np.pi)
        steps = np.arange(self.size_px, dtype=np.float32)
        x, y = (rng.uniform(0.15, 0.85, 2) * self.size_px).tolist()
        across, down = float(np.cos(angle)), float(np.sin(angle))
        distance: Array = (steps - x) * across + (steps[:, None] - y) * down
        return distance
