"""Overlapping windows on a grid anchored to the slide, and their seamless blend.

The blend is a running weighted mean: each window moves it towards its own answer by its share of
the weight so far. Where the windows agree, it keeps their value to the last bit.
"""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from wsiseg.geometry import Array, Grid, Region
from wsiseg.methods.block import Outputs

Answers = Iterable[tuple[Region, Outputs]]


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
    answers: Answers, windows: Windows, area: Region, grid: Grid
) -> Iterator[tuple[str, Region, Array]]:
    """Finished (channels, y, x) pieces of each output over `area`, in that output's own pixels.

    Windows come row by row, and their arrays are changed. One may be left out, and then the result
    holds no meaning where it would have lain.
    """
    # What each window overlaps of the one before it along an axis.
    tails: dict[tuple[str, int, int, int], Array] = {}
    for window, outputs in answers:
        x, y, stride = window.x, window.y, windows.stride
        axes = [
            (2, x, (x + stride, y) if window.right < grid.region.right else None),
            (1, y, (x, y + stride) if window.bottom < grid.region.bottom else None),
        ]
        for name, piece in outputs.items():
            step = windows.size // piece.shape[-1]
            for axis, start, following in axes:
                along = piece.swapaxes(axis, 2)
                if (tail := tails.pop((name, axis, x, y), None)) is not None:
                    head = along[..., : tail.shape[-1]]
                    change = head - tail
                    change *= windows.shares(start, step)
                    np.add(tail, change, out=head)
                if following:
                    tails[name, axis, *following] = along[..., stride // step :].copy(order="K")
                    piece = along[..., : stride // step].swapaxes(axis, 2)
            finished = Region(x // step, y // step, *piece.shape[:0:-1])
            if (shared := finished & area.coarser(step)).area:
                yield name, shared, piece[:, *shared.within(finished)]


def blend_whole(answers: Answers, windows: Windows, area: Region, grid: Grid) -> Outputs:
    """The same in one array for each output, which is zero where no window was."""
    canvases: dict[str, tuple[Region, Array]] = {}

    def noting_sizes() -> Answers:
        for window, outputs in answers:
            for name in outputs.keys() - canvases.keys():
                own = area.coarser(windows.size // outputs[name].shape[-1])
                canvases[name] = own, np.zeros((len(outputs[name]), *own.shape), np.float32)
            yield window, outputs

    for name, region, piece in blend(noting_sizes(), windows, area, grid):
        own, canvas = canvases[name]
        canvas[:, *region.within(own)] = piece
    return {name: canvas for name, (_, canvas) in canvases.items()}
