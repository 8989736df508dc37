"""Contrast enhancement: how far each pixel stands out as a round speck, in units of local noise."""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from wsiseg.geometry import Array

# The Gaussian that matches a speck in the middle of the range of sizes, as a film blurs it.
SPECK_SIGMA_UM = 180.0
BACKGROUND_SIGMA_UM = 1000.0
NOISE_WINDOW_UM = 10_000.0
# Larger deviations are clipped, so that a cluster does not raise the noise that it is judged by.
NOISE_CLIP = 2.5
SD_PER_MEAN_DEVIATION = math.sqrt(math.pi / 2)


@dataclass(frozen=True)
class Contrast:
    """`image` is what gets segmented. The peaks of `prominence` are the seeds; it is 0 outside."""

    image: Array
    prominence: Array


def enhanced(grey: Array, mpp: float, breast: Array) -> Contrast:
    """Takes away the background, and rates a pixel by its curvature in its flattest direction.

    A speck falls away on every side. A fibre, a vessel or a scratch is flat along its length.
    """
    grey = grey.astype(np.float32)
    # A pixel's own width and the differences between pixels already do some of the smoothing.
    smooth = _blur(grey, math.sqrt(SPECK_SIGMA_UM**2 - mpp**2 / 4) / mpp)
    xx, yy = (cv2.Sobel(smooth, -1, dx, 2 - dx, ksize=1, scale=-0.5) for dx in (2, 0))
    xy = cv2.Sobel(smooth, -1, 1, 1, ksize=1, scale=0.25)
    mean_curvature = xx + yy
    least_curvature = mean_curvature - cv2.magnitude(xx - yy, xy)
    noise = _local_noise(mean_curvature, mpp, breast)
    return Contrast(grey - _background(grey, mpp), _in_noise_units(least_curvature, noise, breast))


def plain(grey: Array, mpp: float, breast: Array) -> Contrast:
    """The film as it is. A pixel is rated against its surroundings, on one scale for the film."""
    grey = grey.astype(np.float32)
    height = grey - _background(grey, mpp)
    noise = SD_PER_MEAN_DEVIATION * cv2.mean(np.abs(height), breast.view(np.uint8))[0]
    return Contrast(grey, _in_noise_units(height, np.float32(noise), breast))


def _in_noise_units(signal: Array, noise: Array | np.float32, breast: Array) -> Array:
    rated: Array = np.divide(signal, noise, out=np.zeros_like(signal), where=breast & (noise > 0))
    return rated


def _local_noise(signal: Array, mpp: float, breast: Array) -> Array:
    """Film noise depends on exposure, and the texture of tissue differs from place to place."""
    window = (2 * round(NOISE_WINDOW_UM / mpp / 2) + 1,) * 2
    inside = breast.astype(np.float32)
    share = np.maximum(cv2.blur(inside, window), 1e-6)
    deviation = np.abs(signal) * inside
    rough = cv2.blur(deviation, window) / share
    clipped = cv2.blur(np.minimum(deviation, NOISE_CLIP * rough), window) / share
    # Where the film is saturated there is next to no noise, and one grey level is still no speck.
    floor = 0.25 * cv2.mean(deviation, breast.view(np.uint8))[0]
    noise: Array = SD_PER_MEAN_DEVIATION * np.maximum(clipped, floor)
    return noise


def _background(grey: Array, mpp: float) -> Array:
    """Three boxes make a Gaussian whose cost does not grow with its width."""
    box = (2 * round(BACKGROUND_SIGMA_UM / mpp) + 1,) * 2
    return cv2.blur(cv2.blur(cv2.blur(grey, box), box), box)


def _blur(image: Array, sigma_px: float) -> Array:
    return cv2.GaussianBlur(image, (0, 0), sigma_px)
