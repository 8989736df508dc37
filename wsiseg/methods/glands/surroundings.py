"""Features of the tissue in and around a superpixel, which a change of stain hardly moves.

A superpixel alone cannot tell a lumen from any other gap, and colours differ more between patients
than between glands and stroma. So these are mostly ratios of texture and contrasts of scales.
"""

from collections.abc import Callable
from functools import cache
from itertools import combinations, pairwise

import cv2
import numpy as np

from wsiseg.geometry import Array
from wsiseg.stains import REFERENCE, separate_stains

DIRECTIONS = ((-1, -1), (-1, 0), (-1, 1), (0, 1), (1, 1), (1, 0), (1, -1), (0, -1))
# Maps are averaged on cells, and then with Gaussians of these widths in cells.
CELL_PX = 4
WIDTHS = (1.5, 4, 12)
BAND_SIGMAS_PX = (1, 2, 4)
GRAIN_SIZES_PX = (3, 5, 9)
WHITE_LEVEL = 215
NEAR, FAR = 5, 12
# Where each group of `_maps` ends. The grains come last.
AMOUNTS, H_BANDS, E_BANDS, GRADIENTS = 3, 7, 11, 15
# Of each scale's features, the amounts and strengths of texture come first and are compared.
COMPARED = 6


def surroundings(rgb: Array, means: Callable[[Array], Array]) -> Array:
    """A row for each superpixel. `means` averages (y, x, channels) maps over each."""
    maps = _maps(rgb)
    scales = [_ratios(means(each)) for each in (maps, *(_blur(maps, width) for width in WIDTHS))]
    contrasts = [one[:, :COMPARED] - other[:, :COMPARED] for one, other in combinations(scales, 2)]
    return np.hstack([*scales, *contrasts, means(_enclosure(maps))])


def _blur(image: Array, sigma: float) -> Array:
    return cv2.GaussianBlur(image, (0, 0), sigma)


def _maps(rgb: Array) -> Array:
    h, e = cv2.split(np.sqrt(separate_stains(rgb, REFERENCE).clip(0) + 0.05))
    maps = [h, e, (cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY) > WHITE_LEVEL).astype(np.float32)]
    details = []
    for stain in (h, e):
        blurred = [stain, *(_blur(stain, sigma) for sigma in BAND_SIGMAS_PX)]
        maps += [np.square(finer - coarser) for finer, coarser in pairwise(blurred)]
        band = blurred[1] - blurred[-1]
        maps.append(band * band * band)
        details.append(stain - blurred[-1])
    dx, dy = cv2.Sobel(h + e, -1, 1, 0), cv2.Sobel(h + e, -1, 0, 1)
    maps += [dx * dx + dy * dy, dx * dx - dy * dy, 2 * dx * dy, details[0] * details[1]]
    for size in GRAIN_SIZES_PX:
        disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (size, size))
        maps += [cv2.morphologyEx(h, hat, disc) for hat in (cv2.MORPH_TOPHAT, cv2.MORPH_BLACKHAT)]
    cells = [side // CELL_PX for side in h.shape[::-1]]
    return cv2.merge([cv2.resize(each, cells, interpolation=cv2.INTER_AREA) for each in maps])


def _ratios(means: Array) -> Array:
    amounts, h, e, gradients, grains = np.split(means, [AMOUNTS, H_BANDS, E_BANDS, GRADIENTS], 1)
    h_energy, e_energy = (bands[:, :-1].sum(axis=1) + 1e-5 for bands in (h, e))
    strength, across, diagonal, together = gradients.T
    return np.column_stack(
        [
            amounts,
            amounts[:, 0] - amounts[:, 1],
            np.log(h_energy),
            np.log(e_energy / h_energy),
            h[:, :-1] / h_energy[:, None],
            e[:, :-1] / e_energy[:, None],
            h[:, -1] / h_energy**1.5,
            e[:, -1] / e_energy**1.5,
            # Fibres of stroma all run one way.
            np.hypot(across, diagonal) / (strength + 1e-4),
            together / np.sqrt(h_energy * e_energy),
            grains / np.sqrt(h_energy)[:, None],
        ]
    )


def _enclosure(maps: Array) -> Array:
    """Whether a wall of nuclei, or a gap, is met in every direction, in most, or in a few."""
    nuclear, white = _blur(maps[..., 0] - maps[..., 1] / 2, 0.8), _blur(maps[..., 2], 0.8)
    far = _along_rays(nuclear, FAR)
    return np.dstack(
        [
            _along_rays(nuclear, NEAR) - nuclear[..., None],
            far - nuclear[..., None],
            far - _blur(nuclear, WIDTHS[-1])[..., None],
            _along_rays(-nuclear, FAR) + nuclear[..., None],
            _along_rays(white, (NEAR + FAR) // 2),
        ]
    )


def _along_rays(image: Array, length: int) -> Array:
    """Of the greatest values along eight rays, four ranks from the least to the greatest."""
    greatest = [cv2.dilate(image, ray, borderType=cv2.BORDER_REFLECT) for ray in _rays(length)]
    return np.sort(cv2.merge(greatest), axis=2)[..., [0, 2, 5, 7]]


@cache
def _rays(length: int) -> Array:
    rays = np.zeros((len(DIRECTIONS), 2 * length + 1, 2 * length + 1), np.uint8)
    for ray, (dy, dx) in zip(rays, DIRECTIONS, strict=True):
        steps = np.arange(1, round(length / np.hypot(dy, dx)) + 1)
        ray[length + dy * steps, length + dx * steps] = 1
    return rays
