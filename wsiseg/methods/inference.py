"""A network's answers for the windows of a block, each read and run only if nobody else has."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from wsiseg.errors import SlideError
from wsiseg.geometry import Array, Grid, Region
from wsiseg.methods.block import Block, Outputs
from wsiseg.methods.upsampling import whole_answer
from wsiseg.methods.windows import Windows, blend_whole
from wsiseg.models.card import FEATURE_CELL_PX, MEMBER_STRIDE_PX, Card
from wsiseg.models.familiarity import Familiarity, checked_distances, tissue_per_cell
from wsiseg.models.runtime import Runtime, run_with_flips
from wsiseg.slides.slide import WHITE
from wsiseg.stains import normalise_stains


@dataclass(frozen=True)
class Pass:
    """The network on the grid of its windows. One of its pixels spans `step` of the block's."""

    name: str
    runtime: Runtime
    card: Card
    familiarity: Familiarity | None
    tta: bool
    step: int
    # How far beyond its core a block needs this pass's answers, in the block's pixels.
    margin_px: int

    def grid(self, block: Block) -> Grid:
        return block.grid.at(block.grid.mpp * self.step)

    def needed(self, block: Block, area: Region) -> list[Region]:
        """The windows that have a say about the tissue in `area`, all in this pass's pixels."""
        # An answer is interpolated, so a window reaches a little way beyond its edge.
        reach = 2 * MEMBER_STRIDE_PX if self.card.architecture or self.step > 1 else 0
        return [
            window
            for window in windows_of(self.card).over(area, self.grid(block))
            if self.tissue(block, window.grown(reach) & area).any()
        ]

    def tissue(self, block: Block, region: Region) -> Array:
        """In the block's pixels."""
        return block.tissue[region.scaled(self.step).within(block.region)]

    def answers(self, block: Block, windows: list[Region]) -> Iterator[tuple[Region, Outputs]]:
        """For windows that come row by row, in the same order."""
        strips, size = _Strips(self, block, windows), self.runtime.batch_size
        for start in range(0, len(windows), size):
            batch = windows[start : start + size]
            own = [window for window in batch if not block.margins.holds(self.part(window))]
            outputs = self._run(block, own, [strips.view(each) for each in own]) if own else {}
            for window in batch:
                if window in own:
                    answer = {name: each[own.index(window)] for name, each in outputs.items()}
                    block.margins.leave(self.part(window), answer, self.margin_px)
                    yield window, answer
                else:
                    yield window, block.margins.take(self.part(window))

    def part(self, window: Region) -> Region:
        """Blocks whose cores touch this need the window."""
        return window.scaled(self.step).grown(self.margin_px)

    def _run(self, block: Block, windows: list[Region], views: list[Array]) -> Outputs:
        if block.learned:
            views = [normalise_stains(view, block.learned) for view in views]
        batch = np.stack(views)
        outputs = run_with_flips(self.runtime, batch) if self.tta else self.runtime.run(batch)
        if not _is_sound(outputs):
            raise SlideError(f"{self.name} gave values that are not probabilities")
        features, checks = outputs.pop("features", None), outputs.pop("checks", None)
        if self.card.domain_check and checks is not None:
            distances = checked_distances(
                checks, self._shares(block, windows), self.card.domain_check
            )
            outputs |= {"distance": distances[:, None], "foreign": checks[:, :1]}
        elif self.familiarity and features is not None:
            distances = self.familiarity.distances(features, self._shares(block, windows))
            outputs["distance"] = distances[:, None]
        return outputs

    def _shares(self, block: Block, windows: list[Region]) -> Array:
        cell_px = FEATURE_CELL_PX * self.step
        return np.stack([tissue_per_cell(self.tissue(block, each), cell_px) for each in windows])


def _is_sound(outputs: Outputs) -> bool:
    if "logits" in outputs:
        return bool(np.isfinite(outputs["logits"]).all())
    return bool(-0.01 <= outputs["probabilities"].min() <= outputs["probabilities"].max() <= 1.01)


class _Strips:
    """Reads windows that lie side by side together, and nothing else: no glass, no others' work."""

    def __init__(self, network: Pass, block: Block, windows: list[Region]) -> None:
        self._network, self._block, self._windows = network, block, set(windows)
        self._seen, self._rgb = Region(0, 0, 0, 0), np.zeros(0)

    def view(self, window: Region) -> Array:
        card = self._network.card
        wanted = window.grown(card.crop_px)
        if wanted & self._seen != wanted:
            last = window
            while self._is_to_do(after := Region(last.x + card.stride_px, last.y, *last.shape)):
                last = after
            self._seen = Region.around([window, last]).grown(card.crop_px)
            self._rgb = self._block.read(self._seen, self._network.grid(self._block).mpp)
        return self._rgb[wanted.within(self._seen)]

    def _is_to_do(self, window: Region) -> bool:
        return window in self._windows and not self._block.margins.holds(self._network.part(window))


def windows_of(card: Card) -> Windows:
    return Windows(card.answer_px, card.stride_px)


def window_probabilities(runtime: Runtime, card: Card, rgb: Array) -> Array:
    outputs = {name: batch[0] for name, batch in runtime.run(rgb[None]).items()}
    if card.architecture:
        outputs = whole_answer(outputs["logits"], len(card.classes), Region(0, 0, *rgb.shape[:2]))
    return np.asarray(outputs["probabilities"])


def answer_for(runtime: Runtime, card: Card, rgb: Array) -> Outputs:
    """A hybrid's answer for a whole (y, x, 3) image at its resolution, with no tissue mask."""
    windows, grid = windows_of(card), Grid(rgb.shape[1], rgb.shape[0], 1)
    padded = np.full((*windows.reach(grid.region, grid).shape, 3), WHITE, np.uint8)
    padded[grid.region.slices] = rgb

    def answer(window: Region) -> Outputs:
        outputs = runtime.run(padded[window.slices][None])
        return {name: outputs[name][0] for name in outputs.keys() & {"logits", "checks"}}

    answers = ((window, answer(window)) for window in windows.over(grid.region, grid))
    blended = blend_whole(answers, windows, grid.region, grid)
    return whole_answer(blended.pop("logits"), len(card.classes), grid.region) | blended
