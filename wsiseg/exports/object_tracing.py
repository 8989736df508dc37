"""From a layer of ids, a band of rows at a time, to each object's polygon."""

from collections.abc import Iterator

import numpy as np

from wsiseg.compiled import compiled
from wsiseg.errors import SlideError
from wsiseg.exports.tracing import MAX_CORNERS_HELD, SHAPE, Shape, link_corners
from wsiseg.geometry import Array, Region, paste
from wsiseg.results.pyramid import CHUNK_PX, Pyramid

TILE_WIDTH_PX = 4096


def object_shapes(layer: Pyramid) -> Iterator[tuple[Array, Iterator[Shape]]]:
    """Batches of objects that are whole: their ids, ascending, and their shapes in that order."""
    canvas = layer.grid.region
    # Corners lie on the lines between pixels, of which there is one more.
    lines = Region(0, 0, canvas.width + 1, canvas.height + 1)
    held, last_row = np.zeros((4, 0), np.int32), np.zeros(lines.width + 1, np.uint32)
    for band in lines.split(lines.width, CHUNK_PX):
        found, above, last_row = [held], last_row, np.zeros_like(last_row)
        left = np.zeros(band.height, np.uint32)
        for tile in band.split(TILE_WIDTH_PX, CHUNK_PX):
            stored, upper = tile & canvas, above[tile.x : tile.right + 1]
            is_stored = layer.holds_anything(stored)
            if not (is_stored or upper.any() or left.any()):
                continue
            window = np.zeros((tile.height + 1, tile.width + 1), np.uint32)
            window[0], window[1:, 0] = upper, left
            if is_stored:
                paste(window[1:, 1:], tile, layer.read(stored), stored)
            found.append(_corners(window, tile.x, tile.y))
            left, last_row[tile.x + 1 : tile.right + 1] = window[1:, -1], window[-1, 1:]
        corners = np.concatenate(found, axis=1)
        goes_on = np.isin(corners[SHAPE], last_row)
        held, whole = corners[:, goes_on], corners[:, ~goes_on]
        if held.shape[1] > MAX_CORNERS_HELD:
            raise SlideError(f"its unfinished objects have over {MAX_CORNERS_HELD:,} corners")
        if whole.size:
            yield np.unique(whole[SHAPE]), link_corners(whole)


@compiled
def _corners(window: Array, left: int, top: int) -> Array:
    """As `tracing` lists them, for every object that turns where four pixels meet."""
    corners = []
    for y in range(window.shape[0] - 1):
        for x in range(window.shape[1] - 1):
            a, b, c, d = window[y, x], window[y, x + 1], window[y + 1, x], window[y + 1, x + 1]
            if (a == b and c == d) or (a == c and b == d):
                continue
            for place, own in enumerate((a, b, c, d)):
                is_first = place == 0 or (
                    own != a and (place < 2 or own != b) and (place < 3 or own != c)
                )
                if own and is_first:
                    turn = int(a == own) - int(b == own) - int(c == own) + int(d == own)
                    for _ in range(abs(turn)):
                        corners.append((left + x, top + y, np.int64(own), turn // abs(turn)))
    listed = np.empty((4, len(corners)), np.int32)
    for index, corner in enumerate(corners):
        for row in range(4):
            listed[row, index] = corner[row]
    return listed
