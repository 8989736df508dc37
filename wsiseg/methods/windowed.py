"""Labels or objects from windows that are fixed to the slide.

Whatever is done with a window, the result cannot then depend on the size of the blocks.
"""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from wsiseg.geometry import Array, Region, paste
from wsiseg.methods.base import Part
from wsiseg.methods.block import Block, Outputs
from wsiseg.methods.links import connected_regions, links_of

# Is given a window, and returns the answer for at least that.
WindowAnswer = Callable[[Region], Part]


def windowed_labels(block: Block, window_px: int, answer: WindowAnswer) -> Array:
    """Over the block's region, of which only the core is filled."""
    labels = np.zeros(block.region.shape, np.uint8)

    def own(window: Region) -> Outputs:
        return {"labels": _over(window, answer(window)).astype(np.uint8)}

    for window in _on_tissue(block, block.core, window_px):
        paste(labels, block.region, block.once(window, partial(own, window))["labels"], window)
    return labels


def windowed_objects(block: Block, window_px: int, answer: WindowAnswer) -> Array:
    """The same for ids. An object goes on into the next window where both see it cross."""
    return windowed_typed_objects(block, window_px, lambda window: [answer(window)])[0]


def windowed_typed_objects(
    block: Block, window_px: int, answer: Callable[[Region], Sequence[Part]]
) -> tuple[Array, Array]:
    """Ids and types, from a window's ids and, if it has any, their types."""
    whole = {name: np.zeros(block.region.shape, np.uint8) for name in ("links", "types")}

    def own(window: Region) -> Outputs:
        ids, *types = (_over(window.grown(1), part) for part in answer(window))
        return {"links": links_of(ids)} | ({"types": types[0]} if types else {})

    for window in _on_tissue(block, block.core.grown(1) & block.region, window_px):
        ringed = window.grown(1)
        for name, found in block.once(ringed, partial(own, window)).items():
            paste(whole[name], block.region, found[window.within(ringed)], window)
    return connected_regions(whole["links"] * block.tissue), whole["types"]


def _on_tissue(block: Block, area: Region, window_px: int) -> list[Region]:
    windows = (window & block.grid.region for window in area.tiles(window_px))
    return [it for it in windows if block.tissue[(it & area).within(block.region)].any()]


def _over(region: Region, part: Part) -> Array:
    pixels = np.zeros(region.shape, part.pixels.dtype)
    paste(pixels, region, part.pixels, part.region)
    return pixels
