"""Overlapping windows on a grid anchored to the slide, and their seamless blend.

The blend is a running weighted mean: each window moves the canvas towards its own answer by its
share of the weight so far. Where the windows agree, the canvas keeps their value to the last bit.
"""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import groupby

import numpy as np

from wsiseg.geometry import Array, Grid, Region
from wsiseg.models.runtime import Runtime, Tensor


@dataclass(frozen=True)
class Windows:
    size: int
    stride: int

    def over(self, core: Region, grid: Grid) -> Iterator[Region]:
        """Every window that touches `core`, row by row."""
        for y in self._starts(core.y, core.bottom, grid.region.height):
            for x in self._starts(core.x, core.right, grid.region.width):
                yield Region(x, y, self.size, self.size)

    def reach(self, core: Region, grid: Grid) -> Region:
        columns = self._starts(core.x, core.right, grid.region.width)
        rows = self._starts(core.y, core.bottom, grid.region.height)
        return Region.between(columns[0], rows[0], columns[-1] + self.size, rows[-1] + self.size)

    def _starts(self, start: int, stop: int, length: int) -> range:
        first = max(0, (start - self.size) // self.stride + 1)
        last = min((stop - 1) // self.stride, max(0, math.ceil((length - self.size) / self.stride)))
        return range(first * self.stride, last * self.stride + 1, self.stride)

    def shares(self, start: int, step: int) -> Array:
        """Along an axis, a window's share of the weight where earlier windows overlap it."""
        earlier = min(start, self.size) // self.stride
        return _shares(self.size // step, self.stride // step, earlier)


@lru_cache
def _shares(size: int, stride: int, earlier: int) -> Array:
    overlap = size - stride if earlier else 0
    centres = np.arange(size) + 0.5
    # A window sees least around its border, so its weight falls off there.
    weights = np.minimum(np.minimum(centres, size - centres), max(overlap, 1))
    totals = [weights[at::stride][: earlier + 1].sum() for at in range(overlap)]
    shares: Array = (weights[:overlap] / totals).astype(np.float32)
    return shares


def blend(
    answers: Iterable[tuple[Region, dict[str, Tensor]]],
    windows: Windows,
    core: Region,
    runtime: Runtime,
) -> dict[str, Array]:
    """Each output's (channels, y, x) blend over `core`, from windows that come row by row.

    A window may be left out, and then the result holds no meaning where it would have lain.
    """
    canvases: dict[str, Tensor] = {}
    for y, row in groupby(answers, key=lambda answer: answer[0].y):
        bands: dict[str, Tensor] = {}
        for window, outputs in row:
            for name, answer in outputs.items():
                step = windows.size // answer.shape[-1]
                area = core.coarser(step)
                if name not in bands:
                    bands[name] = runtime.zeros((*answer.shape[:2], area.width))
                shares = runtime.to_device(windows.shares(window.x, step))
                _lay(bands[name], answer, window.x // step - area.x, shares)
        for name, band in bands.items():
            step = windows.size // band.shape[1]
            area = core.coarser(step)
            if name not in canvases:
                canvases[name] = runtime.zeros((len(band), *area.shape))
            shares = runtime.to_device(windows.shares(y, step))
            _lay(canvases[name].swapaxes(1, 2), band.swapaxes(1, 2), y // step - area.y, shares)
    return {name: runtime.to_numpy(canvas) for name, canvas in canvases.items()}


def _lay(canvas: Tensor, piece: Tensor, offset: int, shares: Tensor) -> None:
    """Blend `piece` in along the last axis, beginning at `offset`, as far as the canvas goes."""
    start, stop = max(0, -offset), min(piece.shape[-1], canvas.shape[-1] - offset)
    middle = min(max(start, len(shares)), stop)
    overlap = canvas[..., offset + start : offset + middle]
    overlap += shares[start:middle] * (piece[..., start:middle] - overlap)
    canvas[..., offset + middle : offset + stop] = piece[..., middle:stop]
