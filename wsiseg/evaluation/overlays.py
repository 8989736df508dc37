"""An image twice: with its truth, and with what was found."""

from collections.abc import Sequence

import cv2
import numpy as np

from wsiseg.datasets.labelled import IGNORE
from wsiseg.geometry import Array, Colour

OPACITY = 0.3
IGNORED_COLOUR: Colour = (128, 128, 128)
GAP_PX = 8


def side_by_side(
    rgb: Array,
    truth: Array,
    found: Array,
    colours: Sequence[Colour],
    objects: tuple[Array, Array] | None = None,
) -> Array:
    """`colours` go by label. Outlines follow the true and found `objects` where they are given."""
    palette = np.zeros((IGNORE + 1, 3), np.uint8)
    palette[: len(colours)], palette[IGNORE] = colours, IGNORED_COLOUR
    left, right = (
        _painted(rgb, palette[labels], labels > 0, parts)
        for labels, parts in zip((truth, found), objects or (truth, found), strict=True)
    )
    return np.hstack([left, np.full((len(rgb), GAP_PX, 3), 255, np.uint8), right])


def _painted(rgb: Array, paint: Array, labelled: Array, parts: Array) -> Array:
    picture = np.where(
        labelled[..., None], cv2.addWeighted(rgb, 1 - OPACITY, paint, OPACITY, 0), rgb
    )
    square = np.ones((3, 3), np.uint8)
    edges = cv2.morphologyEx(parts.astype(np.float32), cv2.MORPH_GRADIENT, square) > 0
    picture[edges] = (paint * labelled[..., None])[edges]
    return picture
