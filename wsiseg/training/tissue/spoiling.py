"""Draws on a scene what is not tissue, or spoils it: ink, folds, blur and dirt."""

import colorsys
from dataclasses import dataclass

import cv2
import numpy as np

from wsiseg.geometry import Array
from wsiseg.methods.tissue.masks import morph
from wsiseg.training.tissue.labels import UNKNOWN

TISSUE, INK, BLUR, FOLD = range(4)
PEN_UM, FOLD_UM = (70, 1600), (40, 320)
BLUR_PX = (0.55, 3.5)
VIOLET_HUES = (0.7, 0.84)


@dataclass
class Scene:
    # (y, x, 3) float32 optical density.
    density: Array
    # (y, x, finding): 0, 1 or UNKNOWN.
    labels: Array
    mpp: float

    @property
    def side(self) -> int:
        return len(self.labels)

    def mark(self, finding: int, sure: Array, doubtful: Array) -> None:
        plane = self.labels[..., finding]
        plane[doubtful & (plane == 0)] = UNKNOWN
        plane[sure] = 1


def spread(rng: np.random.Generator, least: float, most: float) -> float:
    """As likely to be small as large, by ratio."""
    return float(np.exp(rng.uniform(np.log(least), np.log(most))))


def relief(rng: np.random.Generator, side: int, knots: int, down: int | None = None) -> Array:
    """Smooth noise, mostly between -1 and 1."""
    heights = rng.standard_normal((down or knots, knots), np.float32) / 2
    return cv2.resize(heights, (side, side), interpolation=cv2.INTER_CUBIC)


def coloured(amount: Array, colour: Array) -> Array:
    return cv2.transform(amount[..., None], np.asarray(colour, np.float32)[:, None])


def shape(rng: np.random.Generator, side: int) -> Array:
    """A blot, a box or an ellipse, as a uint8 mask."""
    if (kind := rng.integers(3)) == 0:
        return (relief(rng, side, int(rng.integers(2, 5))) > rng.uniform(-0.3, 0.5)).view(np.uint8)
    mask, centre = np.zeros((side, side), np.uint8), rng.integers(side, size=2)
    radii = (spread(rng, 0.04, 0.9) * side * rng.uniform(0.6, 1.4, 2)).astype(int)
    if kind == 1:
        return cv2.rectangle(mask, (centre - radii).tolist(), (centre + radii).tolist(), 1, -1)
    return cv2.ellipse(mask, centre.tolist(), radii.tolist(), rng.uniform(0, 180), 0, 360, 1, -1)


def _stroke(rng: np.random.Generator, side: int, width_px: float, wobble: float = 0.1) -> Array:
    """A line, an arc or a ring, from 0 to 1."""
    along = np.linspace(-1, 1, 41)
    radius = max(spread(rng, 0.15, 12) * side, 1.2 * width_px)
    reach = min(np.pi * radius, spread(rng, 0.3, 3) * side)
    angles = rng.uniform(0, 2 * np.pi) + along * reach / radius
    points = radius * np.column_stack([np.cos(angles), np.sin(angles)])
    points += rng.uniform(0.1, 0.9, 2) * side - points[20]
    points += relief(rng, 41, 2, 8)[:, [0, -1]] * wobble * width_px * rng.random()
    mask = np.zeros((side, side), np.uint8)
    cv2.polylines(mask, [points.astype(np.int32)], False, 255, max(1, round(width_px)), cv2.LINE_AA)
    return np.asarray(mask / np.float32(255))


def _ink_colour(rng: np.random.Generator) -> Array:
    """The share of each channel's light that it lets through."""
    kind = rng.random()
    hue = rng.uniform(*VIOLET_HUES) if kind < 0.25 else rng.random()
    if kind > 0.8:
        light = colorsys.hsv_to_rgb(hue, rng.uniform(0, 0.4), rng.uniform(0.03, 0.45))
    else:
        light = colorsys.hsv_to_rgb(hue, rng.uniform(0.55, 0.97), rng.uniform(0.2, 0.98))
    return np.array(light, np.float32).clip(0.015)


def add_ink(scene: Scene, rng: np.random.Generator) -> None:
    side, width_px = scene.side, min(max(spread(rng, *PEN_UM) / scene.mpp, 5), 0.65 * scene.side)
    cover = _stroke(rng, side, width_px)
    if rng.random() < 0.12:
        centre = rng.integers(side, size=2).tolist()
        cover = cv2.circle(cover * 0, centre, round(width_px * rng.uniform(0.5, 0.9)), 1, -1)
    if rng.random() < 0.55:
        # It lies on the coverslip, out of focus, and a felt tip leaves streaks.
        cover = cv2.blur(cover, (round(spread(rng, 1, 1 + width_px / 3)) | 1,) * 2)
        streaks = relief(rng, side, int(rng.integers(2, 30)), int(rng.integers(2, 30)))
        cover *= (1 + rng.uniform(0, 0.4) * streaks).clip(0.3, 1.2)
    light = _ink_colour(rng)
    if rng.random() < 0.65:
        scene.density += coloured(cover * rng.uniform(0.6, 1.1), -np.log(light))
    else:
        opacity = (cover * rng.uniform(0.5, 1.2)).clip(0, 1)
        below = cv2.exp(-scene.density) * (1 - opacity)[..., None]
        scene.density = -cv2.log(below + coloured(opacity, light))
    scene.mark(INK, cover > 0.25, cover > 0.08)
    scene.labels[cover > 0.08, BLUR:] = UNKNOWN


def add_fold(scene: Scene, rng: np.random.Generator) -> None:
    """Where a section doubles over, light passes through two or three layers."""
    side, width_px = scene.side, max(spread(rng, *FOLD_UM) / scene.mpp, 4)
    band = cv2.blur(_stroke(rng, side, width_px, wobble=1.5), (round(width_px / 2) | 1,) * 2)
    is_fold = (band > 0.55 + 0.35 * relief(rng, side, 6)) & (band > 0.1)
    is_fold &= scene.labels[..., TISSUE] == 1
    added = np.zeros_like(scene.density)
    for _ in range(1 if rng.random() < 0.25 else 2):
        layer = np.roll(scene.density, rng.integers(-12, 13, 2) * (rng.random() < 0.8), (0, 1))
        added += cv2.GaussianBlur(layer, (0, 0), rng.uniform(0.1, 1))
    scene.density += added * cv2.GaussianBlur(is_fold.astype(np.float32), (0, 0), 0.6)[..., None]
    scene.mark(FOLD, is_fold & (cv2.blur(added[..., 1], (7, 7)) > 0.25), is_fold)
    scene.labels[is_fold, BLUR] = UNKNOWN


def add_blur(scene: Scene, rng: np.random.Generator) -> None:
    cover = cv2.blur(shape(rng, scene.side).astype(np.float32), (int(rng.integers(1, 16)),) * 2)
    light = cv2.exp(-scene.density)
    blurred = cv2.GaussianBlur(light, (0, 0), spread(rng, *BLUR_PX))
    scene.density = -cv2.log(light + (blurred - light) * cover[..., None])
    shows = cv2.blur(np.abs(blurred - light)[..., 1], (15, 15)) > 0.004
    scene.mark(BLUR, (cover > 0.9) & shows & (scene.labels[..., TISSUE] == 1), cover > 0.1)


def add_wash(scene: Scene, rng: np.random.Generator) -> None:
    """Stain that was left on the glass. Unlike pale tissue, it has neither grain nor an edge."""
    side = scene.side
    blot = shape(rng, side) | shape(rng, side)
    cover = cv2.blur(blot.astype(np.float32), (int(rng.integers(6, 60)),) * 2)
    cover = cover * (1 + 0.4 * relief(rng, side, int(rng.integers(2, 16))))
    scene.density += coloured(cover * spread(rng, 0.02, 0.09), rng.uniform(0.2, 1, 3))


def add_dirt(scene: Scene, rng: np.random.Generator) -> None:
    """A coverslip's edge, a bubble, dust or a shadow. All are grey."""
    side, kind = scene.side, rng.integers(4)
    dirt: Array
    if kind == 0:
        dirt = _stroke(rng, side, spread(rng, 1, 14)) * spread(rng, 0.05, 2.5)
        dirt *= (1 + rng.random() * relief(rng, side, 20)).clip(0)
    elif kind == 1:
        dirt = np.zeros((side, side), np.float32)
        for centre in rng.integers(side, size=(rng.integers(1, 12), 2)).tolist():
            thickness = -1 if rng.random() < 0.7 else 1
            radius = round(spread(rng, 1, 6 if thickness < 0 else 30))
            cv2.circle(dirt, centre, radius, spread(rng, 0.05, 1.5), thickness)
    elif kind == 2:
        dirt = cv2.blur(shape(rng, side).astype(np.float32), (int(spread(rng, 1, 40)),) * 2)
        dirt = dirt * spread(rng, 0.008, 0.1)
    else:
        dirt = relief(rng, side, int(rng.integers(2, 24)), 3) + rng.uniform(0, 2)
        dirt = (dirt.T if rng.random() < 0.5 else dirt).clip(0) * spread(rng, 0.005, 0.09)
    dirt = cv2.GaussianBlur(dirt, (0, 0), spread(rng, 0.3, 2))
    scene.density += coloured(dirt, 1 + rng.normal(0, 0.05, 3))
    # On tissue, a dark line spoils as ink does.
    scene.mark(INK, morph(dirt > 0.8, cv2.MORPH_OPEN, 2), dirt > 0.2)
    scene.labels[dirt > 0.2, BLUR:] = UNKNOWN
