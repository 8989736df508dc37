"""How sure a model is of a lesion.

A lesion's certainty is the probability of tumour that its surest part reaches. Doubtful labels
add nothing to it, however many there are.
"""

import math

import numpy as np

from wsiseg.geometry import Array
from wsiseg.models.card import LesionCalibration

# Stored probabilities are uint8.
LEVELS = 256
# The surest part is this large, or half of a smaller lesion.
SUREST_UM2 = 30_000


def certainty(histogram: Array, mpp: float) -> float:
    """As a logit. `histogram` counts a lesion's pixels by their stored probability of tumour."""
    surest_px = min(SUREST_UM2 / mpp**2, histogram.sum() / 2)
    below = int(np.searchsorted(histogram[::-1].cumsum(), surest_px))
    return math.log((LEVELS - below - 0.5) / (below + 0.5))


def confidence(certainty: float, calibration: LesionCalibration | None) -> float:
    """The chance that a lesion is real. Without a calibration it is the model's own word."""
    logit = calibration.slope * certainty + calibration.intercept if calibration else certainty
    return (1 + math.tanh(logit / 2)) / 2
