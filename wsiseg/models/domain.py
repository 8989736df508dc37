"""Whether a slide is of a model's organ, from a checker that has learned other organs too."""

import numpy as np

from wsiseg.geometry import Array, cell_sums
from wsiseg.models.card import FEATURE_CELL_PX

# Muscle, fat and inflammation are alike in every organ, and may outweigh the rest a hundred times.
BACKGROUND_WEIGHT = 0.003
# So much of one class can vouch for a slide by itself, as normal mucosa does beside an odd tumour.
VOUCHING_UM2 = 500_000
# For `least_sure_um2`: the probability that is sure, and the share that a small picture needs.
SURE, SURE_SHARE = 0.9, 0.03


def evidence(chances: Array, labels: Array, tissue: Array, classes: int) -> Array:
    """(class, 2): its pixels that speak for another organ, and all that speak. Parts add up.

    `chances` are each cell's of the own organ and of another. A cell without an answer has neither.
    """
    votes = np.stack([chances[1], chances.sum(axis=0)])
    counts = (cell_sums(tissue & (labels == label), FEATURE_CELL_PX) for label in range(classes))
    return np.array([(count * votes).sum(axis=(1, 2)) for count in counts])


def foreignness(evidence: Array, mpp: float) -> float | None:
    """The mean chance over the labelled tissue, or over one ample class if that is lower."""
    whole = evidence[1:].sum(axis=0) + BACKGROUND_WEIGHT * evidence.sum(axis=0)
    ample = [row for row in evidence[1:] if row[1] * mpp**2 >= VOUCHING_UM2]
    return float(min(foreign / count for foreign, count in [whole, *ample])) if whole[1] else None
