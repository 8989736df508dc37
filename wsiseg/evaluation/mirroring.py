"""Neighbouring tiles as one slide, with mirror images wherever no tile is known."""

import math
from collections.abc import Sequence

import numpy as np

from wsiseg.datasets.labelled import Example
from wsiseg.errors import UsageError
from wsiseg.geometry import Array, Region
from wsiseg.slides.slide import Slide
from wsiseg.slides.source import Header, Level


class MirroredTiles:
    """An empty place shows the nearest tile, flipped once for each row and column between them."""

    def __init__(self, tiles: Sequence[Array], places: Array, header: Header) -> None:
        self._tiles, self._places, self.header = tiles, places, header

    def tile(self, level: int, tile: Region) -> Array:
        steps = self._places - (tile.y // tile.height, tile.x // tile.width)
        nearest = int(np.square(steps).sum(axis=1).argmin())
        return np.flip(self._tiles[nearest], tuple(np.flatnonzero(steps[nearest] % 2)))

    def grey_tile(self, level: int, tile: Region) -> Array:
        return self.tile(level, tile)[..., 0]

    def close(self) -> None:
        """No file stays open."""


def joined(examples: Sequence[Example], window_um: float) -> tuple[Slide, list[Region]]:
    """The tiles of one region as a slide, and where each lies. No window on them sees its edge."""
    images = [each.read() for each in examples]
    (height, width, _), mpp = images[0].rgb.shape, images[0].mpp
    for example, image in zip(examples, images, strict=True):
        if (image.rgb.shape, image.mpp) != (images[0].rgb.shape, mpp):
            raise UsageError(f"{example.path} differs in size from {examples[0].path} beside it")
    places = np.array([(each.tile.row, each.tile.column) for each in examples if each.tile])
    margin = math.ceil(window_um / 2 / (min(height, width) * mpp))
    places += margin - places.min(axis=0)
    # Windows start at the top left, so only the far sides need room for a whole one and more.
    rows, columns = (places.max(axis=0) + 1 + 4 * margin).tolist()
    header = Header("tiles", (Level(columns * width, rows * height, width, height),), ())
    source = MirroredTiles([image.rgb for image in images], places, header)
    parts = [Region(x * width, y * height, width, height) for y, x in places.tolist()]
    return Slide(examples[0].path, source, (mpp, mpp), "that of the tiles"), parts
