"""Finds tissue on a low-power overview, then places its edge exactly at higher power.

Tissue is told from glass, dust and coverslip edges by having a colour at all, however faint, and
from pen by which colour.
"""

import cv2
import numpy as np

from wsiseg.geometry import Array, Colour
from wsiseg.stains import channel_extremes, optical_density
from wsiseg.threads import in_threads

# Differences in optical density between the channels.
CLEAR_COLOUR = 0.045
FAINT_COLOUR = 0.018
SMALLEST_PIECE_UM2 = 1_500
SMALLEST_PIECE_PX = 8
# An enclosed gap up to this size is a lumen or fat. At the image's edge it must be smaller.
LARGEST_LUMEN_UM2 = 100_000
LARGEST_CUT_LUMEN_UM2 = 40_000
BRIDGED_GAP_UM = 16
WIDEST_PEN_UM = 1_500
# Grey levels below the glass: the least that can be tissue, and what always is.
EDGE_CONTRAST = (5, 40)
NEARBY_PX = 8
SIGHT_PX = NEARBY_PX + 2
ROWS_AT_ONCE = 64


def find_tissue(rgb: Array, mpp: float, glass: Colour) -> tuple[Array, Array]:
    """Boolean (y, x) masks for an overview of a whole slide: tissue, and the lumens within it."""
    tops = range(0, len(rgb), ROWS_AT_ONCE)
    strips = in_threads(lambda y: _by_colour(rgb[y : y + ROWS_AT_ONCE], glass), tops)
    clear, faint, ink = (np.concatenate(masks) for masks in zip(*strips, strict=True))
    # Lenses and JPEG give every dark mark a coloured fringe.
    fringe = _morph(_morph(ink, cv2.MORPH_OPEN, 1), cv2.MORPH_DILATE, 3)
    smallest = min(max(SMALLEST_PIECE_UM2 / mpp**2, SMALLEST_PIECE_PX), clear.size / 4)
    stained = _pieces_holding(
        _morph(faint & ~fringe, cv2.MORPH_CLOSE, 1), clear & ~fringe, smallest
    )
    if ink.any():
        stained |= faint & fringe & _morph(stained, cv2.MORPH_DILATE, 3)
        stained |= _morph(ink, cv2.MORPH_DILATE, 2) & _between(stained, WIDEST_PEN_UM / mpp, ink)
    lumens = _lumens(stained, mpp)
    return stained | lumens, lumens


def _by_colour(rgb: Array, glass: Colour) -> tuple[Array, Array, Array]:
    """Pixels that are clearly stained, that are at least faintly so, and that are ink or dirt."""
    density = optical_density(rgb, glass)
    red, green, blue = cv2.split(density)
    palest, densest = channel_extremes(density)
    colour = densest - palest
    # Black ink is rarely quite neutral, but unlike dark tissue it is not densest in green.
    grey = (colour < 0.17 * densest) | ((colour < 0.35 * densest) & (green < densest))
    blue_or_green = red > 1.3 * green + 0.02
    bright_red = (green > 0.2) & (blue > 0.85 * green) & (red < 0.18 * green)
    other = grey | blue_or_green | bright_red
    clear = ~other & (colour > CLEAR_COLOUR) & ((green > blue) | (colour > 3 * CLEAR_COLOUR))
    faint = clear | (~other & (colour > FAINT_COLOUR) & (green > blue) & (green >= red))
    return clear, faint, other & (densest > 0.35)


def _morph(mask: Array, operation: int, radius_px: int) -> Array:
    square = np.ones((2 * radius_px + 1,) * 2, np.uint8)
    return cv2.morphologyEx(mask.view(np.uint8), operation, square).view(bool)


def _pieces_holding(pieces: Array, seeds: Array, least: float) -> Array:
    count, labels = cv2.connectedComponents(pieces.view(np.uint8))
    keep = np.bincount(labels[seeds].astype(np.intp), minlength=count) >= least
    keep[0] = False
    return np.asarray(keep[np.asarray(labels, np.int32)])


def _between(tissue: Array, width_px: float, ink: Array) -> Array:
    """Where ink has tissue on both sides, and so lies on tissue."""
    solid = _morph(tissue, cv2.MORPH_OPEN, 1)
    reached = np.zeros_like(tissue)
    covered = _morph(solid | ink, cv2.MORPH_CLOSE, 3)
    for axis in (0, 1):
        reached |= _flanked(solid, covered, int(width_px), axis)
    return reached


def _flanked(solid: Array, covered: Array, width_px: int, axis: int) -> Array:
    """Runs along an axis, no longer than `width_px`, that end in tissue and cross no glass."""
    if not (covered & ~solid).any():
        return np.zeros_like(solid)
    solid, covered = (
        np.pad(_turned(mask) if axis == 0 else mask, ((0, 0), (1, 1))) for mask in (solid, covered)
    )
    gap, ends = (covered & ~solid).ravel(), solid.ravel()
    starts, stops = (np.flatnonzero(gap[1:] != gap[:-1]) + 1).reshape(-1, 2).T
    chosen = ends[starts - 1] & ends[stops] & (stops - starts <= width_px)
    steps = np.zeros(gap.size, np.int8)
    steps[starts[chosen]], steps[stops[chosen]] = 1, -1
    runs = steps.cumsum(dtype=np.int8).view(bool).reshape(solid.shape)[:, 1:-1]
    return _turned(runs) if axis == 0 else runs


def _turned(mask: Array) -> Array:
    return cv2.transpose(mask.view(np.uint8)).view(bool)


def _lumens(tissue: Array, mpp: float) -> Array:
    _, labels, stats, _ = cv2.connectedComponentsWithStats((~tissue).view(np.uint8), connectivity=4)
    left, top, width, height, area = stats.T
    rows, columns = tissue.shape
    sides = sum(
        n.astype(int) for n in (left == 0, top == 0, left + width == columns, top + height == rows)
    )
    limit_um2 = np.select([sides == 0, sides == 1], [LARGEST_LUMEN_UM2, LARGEST_CUT_LUMEN_UM2])
    is_lumen = area * mpp**2 <= limit_um2
    is_lumen[0] = False
    lumens: Array = is_lumen[labels]
    return lumens


def visible(rgb: Array, glass: Colour) -> Array:
    """What stands out from the glass at higher power. It looks SIGHT_PX around each pixel."""
    red, green, blue = (
        level - np.minimum(plane, level) for level, plane in zip(glass, cv2.split(rgb), strict=True)
    )
    contrast = np.maximum(np.maximum(red, green), blue)
    # A pixel on the edge counts if it is about half covered, so blur and ringing add no area.
    nearby = cv2.dilate(cv2.blur(contrast, (3, 3)), np.ones((2 * NEARBY_PX + 1,) * 2, np.uint8))
    least = cv2.convertScaleAbs(nearby, alpha=0.45).clip(*EDGE_CONTRAST)
    return np.asarray(contrast > least)


def bridged(tissue: Array, mpp: float) -> Array:
    return _morph(tissue, cv2.MORPH_CLOSE, _bridge_px(mpp) // 2)


def _bridge_px(mpp: float) -> int:
    return int(BRIDGED_GAP_UM / mpp)


def refinement_margin_px(mpp: float) -> int:
    return _bridge_px(mpp) + SIGHT_PX
