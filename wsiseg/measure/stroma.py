"""The tumour-stroma ratio, over the whole tumour and in its hot spot (van Pelt et al. 2018)."""

import math
from typing import Any

import cv2
import numpy as np

from wsiseg.geometry import Array
from wsiseg.measure.composition import Composition

FIELD_UM = 2000
STROMA_HIGH_ABOVE = 0.5
# A side is a quarter of the field's rim, beyond this share of its radius.
RIM_FROM = 0.7
LEAST_TUMOUR_OF_A_SIDE = 0.02
# A field that is mostly mucin, necrosis or empty space says little.
LEAST_SCORED_SHARE = 0.5
# Else the richest field would lie between two lesions, in tissue that is not the tumour's.
LEAST_WITHIN_TUMOUR = 0.8


def stroma_figures(composition: Composition, tumour_mm2: float) -> dict[str, Any]:
    mm2 = composition.mm2(composition.stroma_in_whole)
    ratios = (
        {"stroma_share": mm2 / (mm2 + tumour_mm2)} | _hot_spot(composition) if tumour_mm2 else {}
    )
    return {"tumour_stroma_mm2": mm2} | ratios


def _hot_spot(composition: Composition) -> dict[str, Any]:
    """The field with the most stroma, among those with tumour on all four sides."""
    radius = FIELD_UM / 2 / composition.grid.mpp
    y, x = np.mgrid[(slice(-math.ceil(radius), math.ceil(radius) + 1),) * 2]
    # Cells on the circle count in part, so that the figure does not depend on their size.
    field = (radius + 0.5 - np.hypot(x, y)).clip(0, 1)
    rim = field * (np.hypot(x, y) >= RIM_FROM * radius)
    tumour, stroma = (_means(it, field) for it in (composition.viable, composition.stroma))
    is_eligible = _means(composition.whole, field) >= LEAST_WITHIN_TUMOUR
    is_eligible &= tumour + stroma >= LEAST_SCORED_SHARE
    for side in (x > abs(y), -x > abs(y), y > abs(x), -y > abs(x)):
        is_eligible &= _means(composition.viable, rim * side) >= LEAST_TUMOUR_OF_A_SIDE
    if not is_eligible.any():
        return {}
    shares = (stroma / (stroma + tumour).clip(LEAST_SCORED_SHARE)).round(4) * is_eligible
    # Of places that are equally rich, the one nearest to their middle.
    places = np.argwhere(is_eligible & (shares == shares.max()))[:, ::-1]
    place = places[np.hypot(*(places - places.mean(axis=0)).T).argmin()]
    share = round(float(shares.max()), 4)
    return {
        "hot_spot_stroma_share": share,
        "stroma_high": share > STROMA_HIGH_ABOVE,
        "hot_spot_um": tuple(composition.to_um(place + 0.5).round(1).tolist()),
    }


def _means(shares: Array, weights: Array) -> Array:
    kernel = (weights / (weights.sum() or 1)).astype(np.float32)
    return cv2.filter2D(shares, -1, kernel, borderType=cv2.BORDER_CONSTANT)
