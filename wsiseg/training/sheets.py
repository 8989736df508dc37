"""Classed tiles are smaller than a patch, so those of one class are laid side by side."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from wsiseg.datasets.labelled import Example, LabelledImage
from wsiseg.geometry import Region


@dataclass(frozen=True)
class Sheet:
    """A square of tiles, row by row, each cut to `tile_px` a side."""

    tiles: tuple[Example, ...]
    across: int
    tile_px: int

    @property
    def region(self) -> Region:
        return Region(0, 0, *[self.across * self.tile_px] * 2)

    def read(self, mpp: float) -> LabelledImage:
        rgb = np.zeros((*self.region.shape, 3), np.uint8)
        labels = np.zeros(self.region.shape, np.uint8)
        for tile, place in zip(self.tiles, self.region.split(self.tile_px), strict=True):
            image = tile.read(mpp, Region(0, 0, self.tile_px, self.tile_px))
            rgb[place.slices], labels[place.slices] = image.rgb, image.labels
        # Tiles say nothing of where objects part.
        unknown = np.full(labels.shape, -1, np.int8)
        return LabelledImage(image.name, image.patient, rgb, labels, mpp, unknown)


def sheets_of(tiles: Sequence[Example], mpp: float, patch_px: int) -> Iterator[Sheet]:
    """True neighbours stay neighbours. Other tiles of the class and patient fill the gaps."""
    alike = defaultdict(list)
    for tile in tiles:
        assert tile.tile
        alike[tile.group, tile.patient if tile.tile.region else ""].append(tile)
    rng = np.random.default_rng(0)
    for group in alike.values():
        tile_px = min(_side_px(tile, mpp) for tile in group)
        across = max(1, patch_px // tile_px)
        cells: dict[object, dict[int, Example]] = defaultdict(dict)
        for number, tile in enumerate(group):
            assert tile.tile
            region, row, column = tile.tile
            if not region:
                row, column = divmod(number, across)
            cells[region, row // across, column // across][
                row % across * across + column % across
            ] = tile
        for own in cells.values():
            fillers = rng.integers(len(group), size=across**2)
            laid = (own.get(cell, group[filler]) for cell, filler in enumerate(fillers))
            yield Sheet(tuple(laid), across, tile_px)


def _side_px(tile: Example, mpp: float) -> int:
    with tile.open_slide() as slide:
        grid = slide.grid(mpp)
    return max(1, int(min(grid.width_um, grid.height_um) / mpp + 1e-6))
