"""From a stored level to any resolution, so that a pixel's value never depends on the region read.

Whole factors are averaged on a grid anchored to the slide. What remains is interpolated at
positions worked out from slide coordinates, so nothing drifts.
"""

from dataclasses import dataclass

import cv2
import numpy as np

from wsiseg.geometry import Array, Region

# Positions are rounded to this fraction of a pixel, which makes the interpolation exact arithmetic.
SUBPIXELS = 32


@dataclass(frozen=True)
class Axis:
    """Along one axis: stored pixels for each pixel wanted, and where the stored ones begin."""

    scale: float
    offset: float = 0.0

    @property
    def box(self) -> int:
        return max(1, int(self.scale + 0.3))

    def positions(self, start: int, stop: int) -> Array:
        """The centres of the wanted pixels, counted in averaged boxes."""
        centres = ((np.arange(start, stop) + 0.5) * self.scale - self.offset) / self.box - 0.5
        return np.round(centres * SUBPIXELS) / SUBPIXELS


class Resampling:
    """The stored region that a wanted region needs, and the way from the one to the other."""

    def __init__(self, wanted: Region, x: Axis, y: Axis) -> None:
        self._columns = x.positions(wanted.x, wanted.right)
        self._rows = y.positions(wanted.y, wanted.bottom)
        left, top = int(np.floor(self._columns[0])), int(np.floor(self._rows[0]))
        right, bottom = int(np.ceil(self._columns[-1])) + 1, int(np.ceil(self._rows[-1])) + 1
        self._boxes = Region.between(left, top, right, bottom)
        self.stored = Region.between(left * x.box, top * y.box, right * x.box, bottom * y.box)

    def apply(self, pixels: Array) -> Array:
        boxes = self._boxes
        if boxes.shape != self.stored.shape:
            pixels = cv2.resize(pixels, (boxes.width, boxes.height), interpolation=cv2.INTER_AREA)
        columns = (self._columns - boxes.x).astype(np.float32)
        rows = (self._rows - boxes.y).astype(np.float32)
        if np.array_equal(columns, range(boxes.width)) and np.array_equal(
            rows, range(boxes.height)
        ):
            return pixels
        map_x, map_y = np.meshgrid(columns, rows)
        return cv2.remap(pixels, map_x, map_y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
