"""A level that is stored as pictures at any places, such as a camera's overlapping frames."""

from collections.abc import Callable
from functools import lru_cache

import cv2
import numpy as np

from wsiseg.geometry import Array, Region, paste

REMEMBERED_PX = 40_000_000
MOST_REMEMBERED = 64


class Mosaic:
    """`boxes` are (n, 4) x, y, width and height, and a later one lies on top.

    `decode` gives a box's RGB, or RGB and where it is valid. It is resized to fill the box.
    """

    def __init__(self, boxes: Array, decode: Callable[[int], Array]) -> None:
        self._boxes, self._decode = boxes, decode
        self._by_top = np.argsort(boxes[:, 1], kind="stable")
        self._tops, self._tallest = boxes[self._by_top, 1], int(boxes[:, 3].max())
        largest = max(1, int(boxes[:, 2].max()) * self._tallest)
        self._picture = lru_cache(min(MOST_REMEMBERED, REMEMBERED_PX // largest + 1))(self._fitted)

    def touching(self, region: Region) -> dict[int, Region]:
        first, last = np.searchsorted(self._tops, [region.y - self._tallest, region.bottom])
        near = self._by_top[first:last]
        x, y, width, height = self._boxes[near].T
        found = near[(x < region.right) & (x + width > region.x) & (y + height > region.y)]
        return {index: Region(*self._boxes[index].tolist()) for index in sorted(found.tolist())}

    def tile(self, tile: Region) -> Array | None:
        if not (boxes := self.touching(tile)):
            return None
        if [*boxes.values()] == [tile] and (whole := self._picture(*boxes)).shape[2] == 3:
            return whole
        rgb = np.full((*tile.shape, 3), 255, np.uint8)
        for index, box in boxes.items():
            picture, shared = self._picture(index), box & tile
            if picture.shape[2] == 3:
                paste(rgb, tile, picture, box)
            else:
                part = picture[shared.within(box)]
                np.copyto(rgb[shared.within(tile)], part[..., :3], where=part[..., 3:] == 255)
        return rgb

    def _fitted(self, index: int) -> Array:
        picture, size = self._decode(index), self._boxes[index, 2:].tolist()
        if [*picture.shape[1::-1]] == size:
            return picture
        return cv2.resize(picture, size, interpolation=cv2.INTER_AREA)


def shrunk_boxes(boxes: Array, factor: Array | float) -> Array:
    """Edges are rounded, so that boxes which met still do."""
    near, far = (np.rint(edge / factor) for edge in (boxes[:, :2], boxes[:, :2] + boxes[:, 2:]))
    return np.hstack([near, np.maximum(far - near, 1)]).astype(np.int64)
