"""Optical density, and what it says about glass and stain."""

import cv2
import numpy as np

from wsiseg.geometry import Array, Colour

# Assumed where an image shows no glass at all.
USUAL_GLASS: Colour = (242, 242, 242)
# Perpendicular to haematoxylin and DAB (Ruifrok and Johnston 2001), so only eosin points along it.
AWAY_FROM_IMMUNOSTAIN = np.array([-0.636, 0.710, -0.302], np.float32)
LEAST_EOSIN = 0.08
SAMPLE_PX = 200_000


def optical_density(rgb: Array, glass: Colour) -> Array:
    """Natural-log density against the glass, as float32 of the same shape. Never negative."""
    table = np.log((np.array(glass) + 1) / np.arange(1, 257)[:, None]).clip(0)
    return cv2.LUT(rgb, table.astype(np.float32)[:, None])


def glass_colour(rgb: Array) -> Colour | None:
    """The brightest colour that is flat, nearly neutral and plentiful, if there is one."""
    unevenness = cv2.morphologyEx(rgb[..., 1], cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8))
    step = _sampling_step(rgb)
    flat = rgb[::step, ::step][unevenness[::step, ::step] <= 6]
    darkest, brightest = channel_extremes(flat)
    tint = brightest - darkest
    plenty = 0.005 * rgb[::step, ::step, 0].size
    # Pure white is often unscanned area around the real glass, so a nearly neutral grey wins.
    is_white = darkest >= 252
    tint_limit = 10 if is_white.sum() > plenty else 20
    for candidates in (flat[~is_white & (darkest >= 160) & (tint <= tint_limit)], flat[is_white]):
        if len(candidates) > plenty:
            brightness = candidates.mean(axis=1)
            clearest = candidates[brightness >= np.percentile(brightness, 90) - 5]
            red, green, blue = np.median(clearest, axis=0).astype(int).tolist()
            return red, green, blue
    return None


def is_dark_field(rgb: Array, has_glass: bool) -> bool:
    """Whether an image glows on black, as fluorescence does, rather than has black borders."""
    step = _sampling_step(rgb)
    sample = rgb[::step, ::step]
    darkest, brightest = channel_extremes(sample)
    if has_glass:  # Saturated fluorescence is white too, but there is little of it.
        return bool((brightest < 50).mean() > 0.5 and (darkest > 160).mean() < 0.05)
    return bool(np.median(darkest) < 12 or np.median(brightest) < 50)


def channel_extremes(image: Array) -> tuple[Array, Array]:
    """Each pixel's least and greatest channel, far faster than a reduction over a short axis."""
    red, green, blue = np.moveaxis(image, -1, 0)
    return np.minimum(np.minimum(red, green), blue), np.maximum(np.maximum(red, green), blue)


def is_greyscale(rgb: Array) -> bool:
    """Whether an image shows something, and all of it without colour."""
    step = _sampling_step(rgb)
    darkest, brightest = channel_extremes(rgb[::step, ::step])
    if (brightest - darkest).max() > 1:
        return False
    return bool(np.percentile(darkest, 99.5) - np.percentile(darkest, 0.5) > 40)


def has_eosin(rgb: Array, glass: Colour, tissue: Array) -> bool:
    """Whether the tissue's colours leave the plane of haematoxylin and DAB, as H&E's do."""
    pixels = rgb[tissue]
    density = optical_density(pixels[:: 1 + len(pixels) // SAMPLE_PX, None], glass)[:, 0]
    strength = np.linalg.norm(density, axis=1)
    stained = strength > 0.05
    if not stained.any():
        return True
    eosin = density[stained] @ AWAY_FROM_IMMUNOSTAIN / strength[stained]
    return bool(np.percentile(eosin, 75) >= LEAST_EOSIN)


def _sampling_step(image: Array) -> int:
    return max(1, int((image.shape[0] * image.shape[1] / SAMPLE_PX) ** 0.5))
