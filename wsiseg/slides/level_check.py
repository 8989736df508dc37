"""Whether a reduced level shows the same picture, in the same place, as a finer one.

One that does not would put the tissue's mask beside the tissue, so it is never read.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice

import cv2
import numpy as np

from wsiseg.geometry import Array, Region
from wsiseg.slides.samples import scattered_tiles
from wsiseg.slides.source import Level

SEARCHED_TILES, SEARCHED_PX = 12, 2_000_000
PATCH_PX, LEAST_PATCH_PX = 64, 8
# Formats that are stitched from camera frames place each level a little differently.
SLACK_PX = 3
GREATEST_STEP = 32
PLACES = 3
LEAST_CONTRAST = 6
LEAST_LIKENESS = 0.7
MOST_COLOUR_CHANGE = 30
# A sparse finest level may leave out glass that a reduced one has.
MOSTLY = 0.5


@dataclass
class LevelCheck:
    """In stored pixels. `read` gives None for a region with damage in it."""

    levels: Sequence[Level]
    scales: Sequence[tuple[float, float]]
    read: Callable[[int, Region], Array | None]
    verdicts: dict[int, bool]

    def is_sound(self, level: int) -> bool:
        if level not in self.verdicts:
            self.verdicts[level] = not level or self._agrees(level, self.finer(level))
        return self.verdicts[level]

    def finer(self, level: int) -> int:
        return next(filter(self.is_sound, reversed(range(level))))

    def _agrees(self, level: int, finer: int) -> bool:
        if self.scales[level][0] > GREATEST_STEP * self.scales[finer][0]:
            return finer == level - 1
        verdicts = (self._agrees_at(place, level, finer) for place in self._places)
        known = (verdict for verdict in verdicts if verdict is not None)
        return next(known, True) or next(known, False)

    @cached_property
    def _places(self) -> list[Array]:
        """On the finest level, where there is detail. A wrong scale shows far from the origin."""
        wide = (n for n, it in enumerate(self.levels) if min(it.width, it.height) >= 4 * PATCH_PX)
        index = max(1, *wide, 0)
        level, found = self.levels[index], []
        canvas = Region(0, 0, level.width, level.height)
        count = min(SEARCHED_TILES, SEARCHED_PX // (level.tile_width * level.tile_height) + 1)
        for tile in islice(scattered_tiles(level), count):
            if (rgb := self.read(index, tile & canvas)) is not None:
                edges = cv2.morphologyEx(rgb[..., 1], cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8))
                _, detail, _, (x, y) = cv2.minMaxLoc(cv2.blur(edges, (15, 15)))
                place = np.multiply((tile.x + x + 0.5, tile.y + y + 0.5), self.scales[index])
                found.append(((detail > 3) * np.hypot(*place), place))
        return [place for _, place in sorted(found, key=lambda it: -it[0])[:PLACES]]

    def _agrees_at(self, place: Array, level: int, finer: int) -> bool | None:
        """None where there is too little to compare."""
        x, y = (place / self.scales[level]).astype(int).tolist()
        around = Region(x, y, 0, 0).grown(PATCH_PX // 2 + SLACK_PX) & self._canvas(level)
        if min((patch := around.grown(-SLACK_PX)).shape) < LEAST_PATCH_PX:
            return None
        step = np.divide(self.scales[level], self.scales[finer])
        edges = np.rint([patch.x, patch.y, patch.right, patch.bottom] * np.tile(step, 2))
        beneath = Region.between(*edges.astype(int).tolist()) & self._canvas(finer)
        shown, truth = self.read(level, around), self.read(finer, beneath)
        if shown is None or truth is None or (truth == 255).all(axis=2).mean() > MOSTLY:
            return None
        truth = cv2.resize(truth, patch.shape[::-1], interpolation=cv2.INTER_AREA)
        inner = shown[patch.within(around)]
        if np.abs(np.subtract(cv2.mean(inner), cv2.mean(truth))).max() > MOST_COLOUR_CHANGE:
            return False
        grey, true_grey = (cv2.blur(rgb[..., 1], (3, 3)) for rgb in (shown, truth))
        if max(grey[patch.within(around)].std(), true_grey.std()) < LEAST_CONTRAST:
            return None
        likeness = cv2.matchTemplate(grey, true_grey, cv2.TM_CCOEFF_NORMED).max()
        return bool(true_grey.std() > 1 and likeness >= LEAST_LIKENESS)

    def _canvas(self, level: int) -> Region:
        return Region(0, 0, self.levels[level].width, self.levels[level].height)
