"""From a hybrid's logits, at a stride of 4, to its answer for every pixel.

This follows the blend, so what is blended, passed to neighbours or fetched from a GPU is small.
"""

from collections.abc import Iterable, Iterator

import cv2
import numpy as np

from wsiseg.geometry import Array, Region
from wsiseg.methods.block import Outputs
from wsiseg.models.card import MEMBER_STRIDE_PX

# A tile's arrays stay in the cache.
TILE_PX = 256
# With so few bits, interpolation is exact, and a pixel's value cannot depend on its tile.
LARGEST_LOGIT, LOGIT_STEPS = 80, 1024


def leads_of(logits: Array, classes: int) -> Array:
    """Each class's lead over the background, which is all that softmax needs, then any others."""
    leads = np.concatenate([logits[1:classes] - logits[0], logits[classes:]])
    # Clipping alone would tie two classes that are both far ahead.
    leads[: classes - 1] -= (leads[: classes - 1].max(axis=0) - LARGEST_LOGIT).clip(0)
    return np.asarray(leads.clip(-LARGEST_LOGIT, LARGEST_LOGIT))


def softmax(leads: list[Array]) -> Array:
    """(class, y, x) probabilities, the background's first."""
    odds = np.ones((1 + len(leads), *leads[0].shape), np.float32)
    for plane, out in zip(leads, odds[1:], strict=True):
        np.exp(plane, out=out)
    odds /= odds.sum(axis=0)
    return odds


def upsampled(
    logits: Array, cells: Region, classes: int, tiles: Iterable[Region]
) -> Iterator[tuple[Region, Outputs]]:
    """Each tile's `probabilities`, and the logit of `boundary` if there is a channel for it.

    `logits` cover `cells`, which reach a cell beyond the tiles except at the edge of the slide.
    """
    leads = np.rint(leads_of(logits, classes) * LOGIT_STEPS) / LOGIT_STEPS
    for tile in tiles:
        near = tile.coarser(MEMBER_STRIDE_PX).grown(1) & cells
        fine = near.scaled(MEMBER_STRIDE_PX)
        planes = [
            cv2.resize(plane[near.within(cells)], fine.shape[::-1])[tile.within(fine)]
            for plane in leads
        ]
        boundary = {"boundary": planes[-1]} if len(logits) > classes else {}
        yield tile, {"probabilities": softmax(planes[: classes - 1]), **boundary}


def whole_answer(logits: Array, classes: int, image: Region) -> Outputs:
    """The same for an image in one piece, from logits that cover at least that."""
    cells = image.coarser(MEMBER_STRIDE_PX)
    [(_, answer)] = upsampled(logits[:, *cells.slices], cells, classes, [image])
    return answer
