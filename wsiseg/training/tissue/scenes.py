"""Training scenes: a piece of a real slide as another laboratory might have made and scanned it."""

from collections.abc import Sequence

import cv2
import numpy as np
import simplejpeg

from wsiseg.datasets import synthetic
from wsiseg.geometry import Array
from wsiseg.methods.tissue.detector import FINDINGS, features
from wsiseg.stains import optical_density
from wsiseg.training.tissue import spoiling
from wsiseg.training.tissue.labels import UNKNOWN, Overview
from wsiseg.training.tissue.spoiling import BLUR, TISSUE, Scene, coloured, relief, spread

# Optical densities of haematoxylin, eosin, and what neither explains.
H_AND_E = np.array([[0.65, 0.72, 0.25], [0.16, 0.9, 0.4], [0.3, -0.42, 0.85]])
DAB = np.array([0.3, 0.56, 0.77])
# With a bluer haematoxylin and a purer eosin.
SMOOTH_STAINS = np.vstack([H_AND_E[:2], [0.72, 0.63, 0.28], [0.07, 0.97, 0.22], DAB])
# Light green, aniline blue, fast red, tartrazine, Schiff's magenta, two silvers and methyl green.
OTHER_STAINS = np.array(
    [
        *([0.85, 0.33, 0.42], [0.83, 0.5, 0.22], [0.15, 0.75, 0.64], [0.08, 0.25, 0.95]),
        *([0.2, 0.93, 0.25], [0.56, 0.58, 0.6], [0.9, 0.3, 0.25], [0.25, 0.5, 0.85]),
    ]
)
STAINS = {"own": 0.27, "H&E": 0.27, "dark H&E": 0.14, "immunostain": 0.17, "other": 0.15}
# How often each is added to a scene.
SPOILERS = (
    (spoiling.add_fold, 0.3),
    (spoiling.add_blur, 0.22),
    (spoiling.add_wash, 0.15),
    (spoiling.add_dirt, 0.35),
    (spoiling.add_dirt, 0.2),
    (spoiling.add_ink, 0.45),
)
SMOOTH_SHARE, JOINED_SHARE, CUT_SHARE = 0.14, 0.2, 0.15
# Paler than this on average, restained tissue no longer shows.
INVISIBLE = 0.007


def draw_scene(
    overviews: Sequence[Overview], shares: Array, side: int, rng: np.random.Generator
) -> tuple[Array, Array]:
    """(y, x, channel) features and (y, x, finding) labels."""

    stain = list(STAINS)[rng.choice(len(STAINS), p=list(STAINS.values()))]

    def piece() -> Scene:
        return _piece(overviews[rng.choice(len(overviews), p=shares)], side, stain, rng)

    scene = _smooth_tissue(side, rng) if rng.random() < SMOOTH_SHARE else piece()
    # Tissue arrays, stitched fields and cropped pictures have straight edges and sudden changes.
    while rng.random() < JOINED_SHARE:
        other, where = piece(), spoiling.shape(rng, side)
        cv2.copyTo(other.density, where, scene.density)
        cv2.copyTo(other.labels, where, scene.labels)
    if rng.random() < CUT_SHARE:
        is_glass = spoiling.shape(rng, side) == rng.integers(2)
        scene.density[is_glass], scene.labels[is_glass] = 0, 0
    for add, share in SPOILERS:
        if rng.random() < share:
            add(scene, rng)
    return _scanned(scene.density, rng), scene.labels


def _piece(overview: Overview, side: int, stain: str, rng: np.random.Generator) -> Scene:
    for _ in range(2):
        if rng.random() < 0.25 and overview.mpp < 17 and min(overview.rgb.shape[:2]) > side:
            overview = overview.halved
    spots = overview.spots[rng.integers(len(overview.spots))]
    centre = spots[rng.integers(len(spots))] + rng.integers(-side // 3, side // 3, 2)
    # Only pixels that were not interpolated show whether the slide was in focus.
    is_exact = rng.random() < 0.6 and not overview.has_pen
    angle = rng.integers(4) * np.pi / 2 if is_exact else rng.uniform(0, 2 * np.pi)
    scale = 1 if is_exact else spread(rng, *((0.35, 1.2) if overview.has_pen else (0.7, 1.3)))
    turn = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    linear = turn * scale * (rng.choice([-1, 1]), 1)
    placing = np.column_stack([linear, centre - linear @ (side // 2, side // 2)])

    def placed(pixels: Array, interpolation: int) -> Array:
        flags = interpolation | cv2.WARP_INVERSE_MAP
        return cv2.warpAffine(pixels, placing, (side, side), None, flags, cv2.BORDER_REFLECT)

    labels = np.zeros((side, side, len(FINDINGS)), np.uint8)
    labels[..., :2] = placed(overview.labels, cv2.INTER_NEAREST)
    labels[..., BLUR] = 0 if is_exact else UNKNOWN
    rgb = placed(overview.rgb, cv2.INTER_NEAREST if is_exact else cv2.INTER_LINEAR)
    scene = Scene(optical_density(rgb, overview.glass), labels, overview.mpp * scale)
    _restain(scene, stain if overview.is_h_and_e and not overview.has_pen else "own", rng)
    return scene


def _restain(scene: Scene, stain: str, rng: np.random.Generator) -> None:
    if stain == "own":
        stains = H_AND_E * spread(rng, 0.7, 1.6) * np.exp(rng.normal(0, 0.12, (3, 1)))
    elif stain == "H&E":
        stains = H_AND_E * spread(rng, 0.3, 2.2) * np.exp(rng.normal(0, 0.3, (3, 1)))
    elif stain == "dark H&E":
        # A thick section, on a scanner with dull colours, is as dark as ink.
        stains = H_AND_E * spread(rng, 1.1, 2.6) * np.exp(rng.normal(0, 0.2, (3, 1)))
        stains += rng.uniform(0, 0.55) * (stains.mean(axis=1, keepdims=True) - stains)
    elif stain == "immunostain":
        # A weak counterstain, and nearly colourless tissue between the nuclei.
        blue = np.array([0.68, 0.62, 0.4]) + rng.random() * np.array([-0.1, -0.04, 0.18])
        grey = (blue + rng.random() * DAB) * spread(rng, 0.04, 0.25)
        stains = np.array([blue * spread(rng, 0.1, 0.9), grey, grey * 0])
    else:
        first, second = OTHER_STAINS[rng.integers(len(OTHER_STAINS), size=2)]
        first = [first, second, H_AND_E[0]][rng.integers(3)]
        stains = np.array([first, second, second * 0]) * spread(rng, 0.5, 2.6)
    change = np.linalg.inv(H_AND_E) @ (stains * np.exp(rng.normal(0, 0.08, (3, 3))))
    restained = cv2.transform(scene.density, change.T)
    if stain == "immunostain" and rng.random() < 0.5:
        positive = (relief(rng, scene.side, int(spread(rng, 3, 60))) - rng.random() / 2).clip(0)
        restained += coloured(positive * scene.density[..., 0] * spread(rng, 1, 8), DAB)
    tissue = (scene.labels[..., TISSUE] > 0).view(np.uint8)
    # Dirt on the glass keeps its colour.
    cv2.copyTo(np.maximum(restained, 0), cv2.dilate(tissue, np.ones((9, 9))), scene.density)
    if stain != "own":
        is_unseen = cv2.blur(scene.density[..., 1], (15, 15)) < INVISIBLE
        scene.labels[..., TISSUE][is_unseen & (tissue > 0)] = UNKNOWN


def _smooth_tissue(side: int, rng: np.random.Generator) -> Scene:
    """Colloid, mucin and clot have hardly any texture, and nor have the demo's drawn slides."""
    density = np.zeros((side, side, 3), np.float32)
    labels = np.zeros((side, side, len(FINDINGS)), np.uint8)
    for number in range(rng.integers(1, 5)):
        if rng.random() < 0.25:
            texture = synthetic.texture(bool(rng.integers(2)), float(rng.choice([6, 8, 11])), 0)
            rgb = np.tile(texture, (-(-side // len(texture)),) * 2 + (1,))[:side, :side]
            fill = optical_density(np.ascontiguousarray(rgb), synthetic.GLASS)
        else:
            mixture = rng.dirichlet([0.6, 0.9, 0.25, 0.2, 0.2]) @ SMOOTH_STAINS
            strength = spread(rng, 0.07, 0.5) if rng.random() < 0.35 else rng.uniform(0.4, 2.1)
            grain = relief(rng, side, int(spread(rng, 30, side))) * spread(rng, 0.001, 0.15)
            fill = coloured(1 + grain, mixture * strength)
        where = spoiling.shape(rng, side)
        if number == 0 and rng.random() < 0.3:
            where[:] = 1
        for centre in rng.integers(side, size=(rng.integers(3), 2)).tolist():
            cv2.circle(where, centre, int(rng.integers(3, 10)), 1, -1)
        cv2.copyTo(fill, where, density)
        labels[where > 0, TISSUE] = 1
    return Scene(density, labels, 8)


def _scanned(density: Array, rng: np.random.Generator) -> Array:
    glass = (rng.uniform(225, 258) - rng.exponential(4, 3)).clip(180, 255)
    noise = rng.standard_normal(density.shape[:2], np.float32) * spread(rng, 0.05, 1.6)
    light = cv2.transform(cv2.exp(-density), np.diag(glass)) + noise[..., None]
    rgb = cv2.convertScaleAbs(light)
    if rng.random() < 0.5:
        sampling = "420" if rng.random() < 0.7 else "444"
        jpeg = simplejpeg.encode_jpeg(rgb, int(rng.integers(45, 96)), colorsubsampling=sampling)
        rgb = simplejpeg.decode_jpeg(jpeg)
    red, green, blue = (glass + rng.normal(0, 1.2) + rng.normal(0, 0.5, 3)).round().tolist()
    return features(rgb, (red, green, blue))
