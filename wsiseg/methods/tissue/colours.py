"""Mends the detector's tissue by colour, which it cannot rely on since some stains have none."""

import cv2
import numpy as np

from wsiseg.geometry import Array, Colour
from wsiseg.methods.tissue.masks import morph, pieces_holding
from wsiseg.stains import channel_extremes

WHITE, BLACK = 240, 50
WIDEST_PEN_UM = 1_500
# Grey levels by which red and blue exceed green: in a wall of fat, and in clear H&E.
FAINT_MAGENTA, MAGENTA = 3, 10
# Grey levels between the channels, for any other colour.
CHROMA = 10
# Lenses and JPEG give all that is dark a coloured fringe, with a part of its contrast.
FRINGE_PX, FRINGE_SHARE = 4, 0.3
LEAST_CLEAR_PX = 8
LARGEST_SCRAP_UM2, LARGEST_DUST_UM2 = 30_000, 150_000
# On an H&E slide, so much of the square around any tissue shows some stain.
STAINED_SHARE, STAINED_WITHIN_UM = 0.02, 300


def mended(tissue: Array, marks: Array, rgb: Array, mpp: float, glass: Colour) -> Array:
    """Without grey dirt, and with the thin walls and scraps that only their colour gives away."""
    rgb = cv2.transform(rgb, np.diag(np.divide(WHITE, glass)))
    red, green, blue = cv2.split(rgb)
    magenta, unmarked = cv2.subtract(cv2.min(red, blue), green), ~_fringed(marks)
    darkest, brightest = channel_extremes(rgb)
    is_coloured = brightest - darkest >= CHROMA
    contrast = WHITE - np.minimum(green, WHITE)
    fringe = cv2.dilate(contrast, np.ones((4 * FRINGE_PX + 1,) * 2, np.uint8))
    is_magenta = (magenta >= MAGENTA) & unmarked
    clear = is_magenta & (contrast > cv2.convertScaleAbs(fringe, alpha=FRINGE_SHARE))
    if 2 * np.count_nonzero(tissue & is_magenta) > np.count_nonzero(tissue & unmarked):
        stained = (is_coloured | (magenta >= FAINT_MAGENTA)) & unmarked & tissue
        # Something as dark as a crack or a hair is never quite grey.
        stained &= (fringe < WHITE // 2) | (brightest - darkest >= fringe // 6)
        side = round(STAINED_WITHIN_UM / mpp) | 1
        near = cv2.blur(stained * np.uint8(255), (side, side)) > STAINED_SHARE * 255
        tissue = tissue & (near | _may_cover(tissue & near, ~unmarked, brightest, mpp))
        tissue = pieces_holding(tissue, tissue & clear, LEAST_CLEAR_PX)
    else:
        # Any stain may be grey, but a small piece needs colour, and company unless it is H&E.
        large = pieces_holding(tissue, tissue, min(LARGEST_DUST_UM2 / mpp**2, tissue.size / 4))
        seeds = is_coloured & unmarked if large.any() else clear
        tissue = large | pieces_holding(tissue, tissue & seeds, LEAST_CLEAR_PX)
    lone = clear > _fringed(tissue)
    return np.asarray(tissue | (clear > pieces_holding(lone, lone, LARGEST_SCRAP_UM2 / mpp**2)))


def _may_cover(tissue: Array, marks: Array, brightest: Array, mpp: float) -> Array:
    """The marks that may have tissue under them. A black one must have it on both sides."""
    if not (black := marks & (brightest < BLACK)).any():
        return marks
    between = morph(tissue, cv2.MORPH_CLOSE, round(WIDEST_PEN_UM / mpp / 2))
    return np.asarray(marks & (between | ~morph(black, cv2.MORPH_DILATE, 2 * FRINGE_PX)))


def _fringed(mask: Array) -> Array:
    return morph(mask, cv2.MORPH_DILATE, FRINGE_PX)
