"""A network's blended outputs over part of a block, at full or at coarse resolution."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from wsiseg.geometry import Array, Grid, Region
from wsiseg.methods.base import Block, Outputs
from wsiseg.methods.windows import Windows, blend
from wsiseg.models.card import FEATURE_CELL_PX, Card
from wsiseg.models.familiarity import Familiarity, tissue_per_cell
from wsiseg.models.runtime import Runtime, Tensor, run_with_flips
from wsiseg.slides.slide import WHITE
from wsiseg.stains import normalise_stains


@dataclass(frozen=True)
class Pass:
    """The network on the grid of its windows. One of its pixels spans `step` of the block's."""

    runtime: Runtime
    card: Card
    familiarity: Familiarity | None
    tta: bool
    step: int
    # How far beyond its core a block needs this pass's answers, in the block's pixels.
    margin_px: int

    def answers(self, block: Block, area: Region, wanted: Array) -> Outputs:
        """Over `area`, in this pass's pixels. They have a meaning only where `wanted` is set."""
        windows, grid = windows_of(self.card), block.grid.at(block.grid.mpp * self.step)
        needed = [
            window
            for window in windows.over(area, grid)
            if wanted[(window & area).within(area)].any()
        ]
        return blend(self._each(block, grid, needed), windows, area, self.runtime)

    def _each(
        self, block: Block, grid: Grid, needed: list[Region]
    ) -> Iterator[tuple[Region, dict[str, Tensor]]]:
        # A GPU runs a window again sooner than it could fetch a neighbour's answer.
        margins = block.margins if self.runtime.xp is np else None
        own = [each for each in needed if not (margins and margins.holds(self._part(each)))]
        seen = Region.around(own).grown(self.card.crop_px) if own else Region(0, 0, 0, 0)
        rgb, size = block.read(seen, grid.mpp), self.runtime.batch_size
        for start in range(0, len(needed), size):
            windows = needed[start : start + size]
            run = partial(self._run, block, rgb, seen, windows)
            outputs = block.once(self._part(windows[0]), run) if margins else run()
            for n, window in enumerate(windows):
                yield window, {name: batch[n] for name, batch in outputs.items()}

    def _part(self, window: Region) -> Region:
        """Blocks whose cores touch this need the window."""
        return window.scaled(self.step).grown(self.margin_px)

    def _run(
        self, block: Block, rgb: Array, seen: Region, windows: list[Region]
    ) -> dict[str, Tensor]:
        views = [rgb[each.grown(self.card.crop_px).within(seen)] for each in windows]
        if block.learned:
            views = [normalise_stains(view, block.learned) for view in views]
        runtime, batch = self.runtime, np.stack(views)
        outputs = run_with_flips(runtime, batch) if self.tta else runtime.run(batch)
        features = outputs.pop("features", None)
        if self.familiarity:
            masks = (block.tissue[each.scaled(self.step).within(block.region)] for each in windows)
            tissue = np.stack([tissue_per_cell(m, FEATURE_CELL_PX * self.step) for m in masks])
            distances = self.familiarity.distances(runtime.to_numpy(features), tissue)
            outputs["distance"] = runtime.to_device(distances[:, None])
        return outputs


def windows_of(card: Card) -> Windows:
    return Windows(card.answer_px, card.stride_px)


def answer_for(runtime: Runtime, card: Card, rgb: Array) -> Outputs:
    """A hybrid's outputs for a whole (y, x, 3) image at its resolution, with no tissue mask."""
    windows, grid = windows_of(card), Grid(rgb.shape[1], rgb.shape[0], 1)
    padded = np.full((*windows.reach(grid.region, grid).shape, 3), WHITE, np.uint8)
    padded[grid.region.slices] = rgb

    def answer(window: Region) -> dict[str, Tensor]:
        outputs = runtime.run(padded[window.slices][None].copy())
        return {name: batch[0] for name, batch in outputs.items()}

    answers = ((window, answer(window)) for window in windows.over(grid.region, grid))
    return blend(answers, windows, grid.region, runtime)
