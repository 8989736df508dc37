"""`--fast`: a coarse pass, with the full one only around what it finds suspect."""

import cv2
import numpy as np

from wsiseg.geometry import Array, Grid, Region
from wsiseg.methods.answers import Pass
from wsiseg.methods.base import Block, Outputs
from wsiseg.models.card import COARSE_STEP, FEATURE_CELL_PX, MEMBER_STRIDE_PX
from wsiseg.models.familiarity import tissue_per_cell

# A cell is suspect if tumour is this likely on this share of it, or if it is unfamiliar.
LEAST_SUSPICION = 0.3
LEAST_SUSPECT_SHARE = 0.02
# The cells around a suspect one get the full pass too. This holds them, in whole coarse cells.
MARGIN_PX = FEATURE_CELL_PX * COARSE_STEP
STEPS = {"probabilities": 1, "boundary": 1, "members": MEMBER_STRIDE_PX}


def surroundings(area: Region, grid: Grid) -> Region:
    """What the coarse pass has to judge for `area`, in its own pixels."""
    cells = area.grown(FEATURE_CELL_PX).coarser(MARGIN_PX)
    return cells.scaled(FEATURE_CELL_PX) & grid.at(grid.mpp * COARSE_STEP).region


def gated_answers(block: Block, area: Region, coarse: Pass, full: Pass) -> Outputs:
    around = surroundings(area, block.grid)
    covered = around.scaled(COARSE_STEP)
    tissue = block.tissue[covered.within(block.region)]
    # A coarse pixel is tissue if any of its fine ones is.
    spread = cv2.dilate(tissue.view(np.uint8), np.ones((COARSE_STEP,) * 2), anchor=(0, 0))
    any_tissue = spread[::COARSE_STEP, ::COARSE_STEP] > 0
    rough = coarse.answers(block, around, any_tissue)
    suspect = _suspect_cells(rough, any_tissue, coarse)
    suspect = suspect[area.coarser(FEATURE_CELL_PX).within(covered.coarser(FEATURE_CELL_PX))]
    gate = _spread(suspect, FEATURE_CELL_PX, area.shape)
    exact = full.answers(block, area, gate & block.tissue[area.within(block.region)])
    outputs = {}
    for name in rough.keys() & STEPS.keys():
        own, there = area.coarser(STEPS[name]), covered.coarser(STEPS[name])
        larger = [cv2.resize(plane, None, fx=COARSE_STEP, fy=COARSE_STEP) for plane in rough[name]]
        outputs[name] = np.stack([plane[own.within(there)] for plane in larger])
        if exact:
            np.copyto(outputs[name], exact[name], where=gate[:: STEPS[name], :: STEPS[name]])
    if "distance" in rough:
        outputs["distance"] = exact.get("distance", 0) * suspect[None]
    return outputs


def _suspect_cells(rough: Outputs, tissue: Array, coarse: Pass) -> Array:
    """In cells of the full pass. A model without tumour suspects all that it finds."""
    labels = coarse.card.tumour_labels or range(1, len(coarse.card.classes))
    chance = sum(rough["probabilities"][label] for label in labels)
    cell_px = FEATURE_CELL_PX // COARSE_STEP
    suspect = tissue_per_cell((chance > LEAST_SUSPICION) & tissue, cell_px) >= LEAST_SUSPECT_SHARE
    if "distance" in rough:
        unknown = _spread(rough["distance"][0] > 1, COARSE_STEP, suspect.shape)
        suspect |= unknown & (tissue_per_cell(tissue, cell_px) > 0)
    return cv2.dilate(suspect.view(np.uint8), np.ones((3, 3), np.uint8)) > 0


def _spread(cells: Array, side_px: int, shape: tuple[int, ...]) -> Array:
    return cells.repeat(side_px, 0).repeat(side_px, 1)[: shape[0], : shape[1]]
