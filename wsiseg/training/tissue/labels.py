"""Model-labelled truth for the tissue detector, from rules that are right on easy slides.

The rules rely on knowing the stain, and leave open whatever they cannot judge. The detector gets
beyond them because `scenes` restains and spoils a slide after it was labelled.
"""

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from wsiseg.geometry import Array, Colour
from wsiseg.methods.tissue.masks import lumens_in, morph, pieces_holding
from wsiseg.stains import channel_extremes, optical_density

UNKNOWN = 2
# Differences in optical density between the channels.
CLEAR_COLOUR, FAINT_COLOUR = 0.045, 0.016
# Optical densities: of any other stain, of a fat cell's wall above its inside, of pale tissue.
LEAST_DENSITY, LEAST_WALL, PALE = 0.035, 0.011, 0.09
SMALLEST_PIECE_UM2 = 2_500
BRIDGED_UM, FAT_CELL_UM = 12, 70


@dataclass(frozen=True, eq=False)
class Overview:
    rgb: Array
    glass: Colour
    mpp: float
    # (y, x, 2): tissue and ink, each 0, 1 or UNKNOWN.
    labels: Array
    is_h_and_e: bool
    has_pen: bool

    @cached_property
    def spots(self) -> list[Array]:
        """The x and y of places anywhere, in tissue, on its edge, and in pale tissue or ink."""
        tissue, ink = (self.labels[::4, ::4, n] == 1 for n in range(2))
        is_pale = cv2.blur(self.rgb[::4, ::4, 1], (3, 3)) > self.glass[1] * np.exp(-PALE)
        edge = morph(tissue, cv2.MORPH_GRADIENT, 1)
        kinds = [tissue | True, tissue, edge, ink if self.has_pen else tissue & is_pale]
        return [np.argwhere(kind)[:, ::-1].astype(np.int32) * 4 for kind in kinds if kind.any()]

    @cached_property
    def halved(self) -> Overview:
        height, width = (side // 2 for side in self.labels.shape[:2])
        rgb = cv2.resize(self.rgb, (width, height), interpolation=cv2.INTER_AREA)
        labels = np.ascontiguousarray(self.labels[: 2 * height : 2, : 2 * width : 2])
        return Overview(rgb, self.glass, 2 * self.mpp, labels, self.is_h_and_e, self.has_pen)


def labelled(rgb: Array, glass: Colour, mpp: float, is_h_and_e: bool, has_pen: bool) -> Overview:
    density = optical_density(rgb, glass)
    stained, seeds, dirt = _h_and_e(density) if is_h_and_e else _other_stain(density)
    pen, possible = pen_marks(density) if has_pen else np.zeros((2, *dirt.shape), bool)
    marks = morph(dirt, cv2.MORPH_OPEN, 1) | possible
    # Lenses and JPEG give every dark mark a coloured fringe.
    fringe = morph(marks, cv2.MORPH_DILATE, 4)
    tissue = _with_fat(stained & ~fringe, seeds & ~fringe, density[..., 1], mpp)
    beside = morph(morph(tissue, cv2.MORPH_OPEN, 2), cv2.MORPH_DILATE, 8)
    unknown = pieces_holding(fringe, fringe & beside, 1) & morph(beside, cv2.MORPH_DILATE, 20)
    ink = np.where(fringe, np.uint8(UNKNOWN), np.uint8(0))
    ink[pen] = 1
    labels = np.dstack([np.where(unknown, np.uint8(UNKNOWN), tissue), ink])
    return Overview(rgb, glass, mpp, labels, is_h_and_e, has_pen)


def pen_marks(density: Array) -> tuple[Array, Array]:
    """Sure and possible strokes on an H&E thumbnail, where tissue never takes so much red light."""
    red, green, _ = cv2.split(cv2.blur(density, (3, 3)))
    is_sure = (red > 1.25) | ((red > 0.6) & (red > 0.93 * green))
    is_likely = is_sure | ((red > 0.7) & (red > 0.77 * green))
    is_possible = (red > 0.9) | ((red > 0.4) & (red > 0.72 * green))
    likely = morph(is_likely, cv2.MORPH_OPEN, 2, cv2.MORPH_ELLIPSE)
    return pieces_holding(likely, is_sure, 60), morph(is_possible | is_sure, cv2.MORPH_OPEN, 1)


def _h_and_e(density: Array) -> tuple[Array, Array, Array]:
    """Pixels that are at least faintly stained, that clearly are, and that are ink or dirt."""
    red, green, blue = cv2.split(density)
    palest, densest = channel_extremes(density)
    colour = densest - palest
    # Black ink is rarely quite neutral, but unlike dark tissue it is not densest in green.
    grey = (colour < 0.17 * densest) | ((colour < 0.35 * densest) & (green < densest))
    other = grey | (red > 1.3 * green + 0.02)
    clear = ~other & (colour > CLEAR_COLOUR) & ((green > blue) | (colour > 3 * CLEAR_COLOUR))
    faint = clear | (~other & (colour > FAINT_COLOUR) & (green > blue) & (green >= red))
    return faint, clear, other & (densest > 0.35)


def _other_stain(density: Array) -> tuple[Array, Array, Array]:
    densest = cv2.GaussianBlur(channel_extremes(density)[1], (0, 0), 0.7)
    return densest > LEAST_DENSITY, densest > 3 * LEAST_DENSITY, np.zeros(densest.shape, bool)


def _with_fat(stained: Array, seeds: Array, green: Array, mpp: float) -> Array:
    """Wider gaps are closed between thin pale walls than between solid pieces."""
    least_px = SMALLEST_PIECE_UM2 / mpp**2
    # JPEG lets colour bleed on to the glass.
    stained = stained & (green > np.minimum(PALE, 0.2 * cv2.dilate(green, np.ones((13, 13)))))
    solid = pieces_holding(_closed(stained, BRIDGED_UM / mpp), seeds, least_px)
    smooth = cv2.GaussianBlur(green, (0, 0), 0.6)
    walls = cv2.morphologyEx(smooth, cv2.MORPH_TOPHAT, np.ones((5, 5), np.uint8)) > LEAST_WALL
    reach = 2 * round(FAT_CELL_UM / mpp) + 1
    is_pale = cv2.blur(green, (reach, reach)) < PALE
    # Dust is sparse, and noise is scattered.
    # Beside dense tissue JPEG leaves ripples.
    walls &= cv2.dilate(smooth, np.ones((15, 15))) < 3 * PALE
    walls = pieces_holding(walls, walls, 6)
    walls &= cv2.blur(walls.astype(np.float32), (2 * reach + 1,) * 2) > 0.12
    fat = _closed(solid | walls, FAT_CELL_UM / mpp) & is_pale
    fat = morph(fat, cv2.MORPH_OPEN, reach // 4, cv2.MORPH_ELLIPSE)
    fat = pieces_holding(fat, fat & walls & stained, least_px)
    tissue = _closed(solid | fat, BRIDGED_UM / mpp)
    return np.asarray(tissue | lumens_in(tissue, mpp))


def _closed(mask: Array, radius_px: float) -> Array:
    return morph(mask, cv2.MORPH_CLOSE, max(1, round(radius_px)), cv2.MORPH_ELLIPSE)
