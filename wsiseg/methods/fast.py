"""`--fast`: a scout's coarse pass, and the full one only in the windows that it finds suspect.

Every other window gets the scout's answer, enlarged, and all are blended alike.
"""

from collections.abc import Iterator
from functools import partial

import cv2
import numpy as np

from wsiseg.geometry import Array, Grid, Region, cell_sums
from wsiseg.methods.block import Block, Outputs
from wsiseg.methods.inference import Pass, windows_of
from wsiseg.methods.upsampling import leads_of, softmax
from wsiseg.methods.windows import blend_whole
from wsiseg.models.card import FEATURE_CELL_PX, MEMBER_STRIDE_PX, SCOUT_STEP, Card

# A window is suspect if tumour is this likely on so much of its tissue, or if any is unfamiliar.
LEAST_SUSPICION = 0.3
LEAST_SUSPECT_UM2 = 200
SCOUT_CELL_PX = FEATURE_CELL_PX * SCOUT_STEP


def surroundings(card: Card, area: Region, grid: Grid) -> Region:
    """What the scout has to judge for `area`: all of its windows, in whole cells of the scout's."""
    cells = windows_of(card).reach(area, grid).coarser(SCOUT_CELL_PX)
    return cells.scaled(FEATURE_CELL_PX) & grid.at(grid.mpp * SCOUT_STEP).region


def gated_answers(
    block: Block, area: Region, scout: Pass, full: Pass
) -> Iterator[tuple[Region, Outputs]]:
    around = surroundings(full.card, area, block.grid)
    answers = scout.answers(block, scout.needed(block, around))
    rough = blend_whole(answers, windows_of(scout.card), around, scout.grid(block))
    # Made anew when wanted, since all of an imported model's would take much memory.
    stand_in, needed = partial(_stand_in, rough, around, full), full.needed(block, area)
    is_suspect = {
        window: _is_unfamiliar(block, window, rough, around)
        or _may_be_tumour(block, window, stand_in(window), full)
        for window in needed
    }
    exact = full.answers(block, [window for window in needed if is_suspect[window]])
    for window in needed:
        yield next(exact) if is_suspect[window] else (window, stand_in(window))


def _stand_in(rough: Outputs, around: Region, full: Pass, window: Region) -> Outputs:
    """The scout's answer, in the form of the full pass's. What it lacks has no say in a blend."""
    design = full.card.architecture
    steps = {"logits": MEMBER_STRIDE_PX, "compartments": MEMBER_STRIDE_PX, "probabilities": 1}
    answer = {
        name: _enlarged(rough[name], around.coarser(step), window.coarser(step))
        for name, step in (steps | {"foreign": FEATURE_CELL_PX}).items()
        if name in rough
    }
    if design:
        channels = len(design.members) * len(full.card.classes)
        answer["members"] = np.zeros((channels, *answer["logits"].shape[1:]), np.float32)
    if full.familiarity or full.card.domain_check:
        # Exactly on the cut, so that it moves no neighbour's distance across.
        answer["distance"] = np.ones((1, *window.coarser(FEATURE_CELL_PX).shape), np.float32)
    return answer


def _enlarged(planes: Array, held: Region, wanted: Region) -> Array:
    """`planes` cover `held` in the scout's pixels, and `wanted` is in the full pass's."""
    source = wanted.coarser(SCOUT_STEP)
    inside = source & held
    below, beside = source.bottom - inside.bottom, source.right - inside.right
    planes = np.pad(planes[:, *inside.within(held)], [(0, 0), (0, below), (0, beside)], "edge")
    larger = np.stack([cv2.resize(plane, None, fx=SCOUT_STEP, fy=SCOUT_STEP) for plane in planes])
    return larger[:, *wanted.within(source.scaled(SCOUT_STEP))]


def _may_be_tumour(block: Block, window: Region, answer: Outputs, full: Pass) -> bool:
    """A model without tumour suspects all that it finds."""
    classes = len(full.card.classes)
    if (chances := answer.get("probabilities")) is None:
        chances = softmax(list(leads_of(answer["logits"][:classes], classes)))
    step = window.width // chances.shape[-1]
    chance = sum(chances[label] for label in full.card.tumour_labels or range(1, classes))
    suspect = (chance > LEAST_SUSPICION) & full.tissue(block, window)[::step, ::step]
    own = _own_part(window, full.card, block.grid).coarser(step).within(window.coarser(step))
    return bool(np.count_nonzero(suspect[own]) * (step * block.grid.mpp) ** 2 >= LEAST_SUSPECT_UM2)


def _own_part(window: Region, card: Card, grid: Grid) -> Region:
    """Where a window weighs more in the blend than its neighbours do."""
    inner, canvas = window.grown((card.stride_px - card.answer_px) // 2), grid.region
    return Region.between(
        window.x and inner.x,
        window.y and inner.y,
        inner.right if window.right < canvas.right else canvas.right,
        inner.bottom if window.bottom < canvas.bottom else canvas.bottom,
    )


def _is_unfamiliar(block: Block, window: Region, rough: Outputs, around: Region) -> bool:
    if "distance" not in rough:
        return False
    own = window & block.grid.region
    cells, held = own.coarser(FEATURE_CELL_PX), around.coarser(FEATURE_CELL_PX)
    is_far = (rough["distance"][0] > 1).repeat(SCOUT_STEP, 0).repeat(SCOUT_STEP, 1)
    has_tissue = cell_sums(block.tissue[own.within(block.region)], FEATURE_CELL_PX) > 0
    return bool((is_far[cells.within(held.scaled(SCOUT_STEP))] & has_tissue).any())
