"""Ink and folds: what the detector suspects, if it also has the shape or colour of one."""

import cv2
import numpy as np

from wsiseg.geometry import Array, Colour
from wsiseg.methods.tissue.detection import FOLD, INK, LIKELY, with_rim
from wsiseg.methods.tissue.masks import morph, pieces_holding
from wsiseg.stains import density_table, optical_density

# Of 255. A piece reaches as far as it is likely, and counts if enough of it is sure.
SURE = 180
SMALLEST_MARK_UM2 = 6_000
# A stroke or a fold is at least so many times as long as it is wide.
LEAST_ELONGATION = 3
# What lies between these distances from a mark is beside it.
BESIDE_PX, MOST_UNFIT_BESIDE = (2, 5), 0.25
# An optical density that even blood and lymph nodes stay below, except in green.
OPAQUE = 1.4
SAME_HUE_DEG = 6
SAMPLE_STEP = 4


def marks_from(chances: Array, rgb: Array, mpp: float, glass: Colour) -> tuple[Array, Array]:
    """(y, x) labels of ink and folds, on glass too, and the dense tissue that resembled them."""
    labels = np.zeros(chances.shape[1:], np.uint8)
    # Dark ink and a fold look alike, and doubt between them is no reason to keep either.
    either = cv2.add(chances[INK], chances[FOLD])
    found = pieces_holding(either > LIKELY, either > SURE, SMALLEST_MARK_UM2 / mpp**2)
    if not found.any():
        return labels, found
    pieces = cv2.connectedComponents(found.view(np.uint8))[1]
    ids = pieces[found].astype(np.intp) - 1
    densities = optical_density(rgb[found][:, None], glass)[:, 0].T
    colours = np.stack([np.bincount(ids, density) for density in densities]) / np.bincount(ids)
    sample = np.s_[::SAMPLE_STEP, ::SAMPLE_STEP]
    unmarked = rgb[sample][(chances[0][sample] > LIKELY) > found[sample]]
    has_pen_colour = _is_pen_colour(colours) & ~_is_own_stain(colours, unmarked, glass)
    ink, fold = (np.bincount(ids, chances[label][found]) for label in (INK, FOLD))
    is_ink = has_pen_colour | (ink >= fold)
    is_band = _is_long(found, ids) & _stands_out(pieces, ids, rgb, chances[0] <= LIKELY, is_ink)
    labels[found] = (np.where(is_ink, INK, FOLD) * (has_pen_colour | is_band))[ids]
    return with_rim(labels, mpp), found & (labels == 0)


def _is_pen_colour(colours: Array) -> Array:
    """H&E and DAB are never as blue, green or black, nor as pure a red or yellow."""
    red, green, blue = colours
    is_cold = red >= np.where(red > OPAQUE, 0.75, 0.9) * green
    return np.asarray(is_cold | ((red <= 0.2 * blue) & (blue > OPAQUE)))


def _is_own_stain(colours: Array, tissue: Array, glass: Colour) -> Array:
    """Whether the rest of the slide has that hue too, as with a green or blue counterstain."""
    own = density_table(glass)[tissue, [0, 1, 2]].sum(axis=0)
    lengths = np.linalg.norm(own) * np.linalg.norm(colours, axis=0)
    return np.asarray(own @ colours > np.cos(np.radians(SAME_HUE_DEG)) * lengths)


def _is_long(found: Array, ids: Array) -> Array:
    radii = np.zeros(ids.max() + 1, np.float32)
    np.maximum.at(radii, ids, cv2.distanceTransform(found.view(np.uint8), cv2.DIST_L2, 3)[found])
    return np.asarray(np.sqrt(np.bincount(ids) / LEAST_ELONGATION) / 2 >= radii)


def _stands_out(pieces: Array, ids: Array, rgb: Array, is_glass: Array, is_ink: Array) -> Array:
    """A mark has paler ground on both sides, which the rim of dense tissue has not.

    For a fold that ground must be tissue, or else it is an epithelium.
    """
    found, (near, far) = pieces > 0, BESIDE_PX
    grey = cv2.blur(cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY), (3, 3))
    own = np.bincount(ids, grey[found]) / np.bincount(ids)
    around = cv2.dilate(pieces.astype(np.float32), np.ones((2 * far + 1,) * 2, np.uint8))
    beside = (around > 0) & ~morph(found, cv2.MORPH_DILATE, near)
    owners = around[beside].astype(np.intp) - 1
    unfit = (grey[beside] <= own[owners] * 1.1) | (is_glass[beside] & ~is_ink[owners])
    counts = np.bincount(owners, minlength=len(own))
    return np.asarray(np.bincount(owners, unfit, len(own)) < MOST_UNFIT_BESIDE * counts)
