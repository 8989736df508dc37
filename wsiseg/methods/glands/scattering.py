"""The scattering transform (Bruna and Mallat 2013), and its covariance within each superpixel."""

import math
from functools import cache

import cv2
import numpy as np

from wsiseg.compiled import compiled
from wsiseg.geometry import Array

ANGLES = 4
# Two scales: one channel of order 0, two sets of order 1, and a set of order 2 for each angle.
CHANNELS = 1 + 2 * ANGLES + ANGLES**2
# The Morlet wavelet's width in pixels, and its frequency in radians a pixel.
SIGMA_PX = 0.8
FREQUENCY = 3 * math.pi / 4
RADIUS_PX = 3
# A small superpixel has fewer pixels than channels, so its covariance is shrunk to its diagonal
# as if by this many more pixels. The floor keeps the logarithm finite on glass.
SHRINKAGE_PX = 10
VARIANCE_FLOOR = 1e-3


def scattering(grey: Array) -> Array:
    """(y, x, 25) float32 coefficients of a (y, x) image, at half its resolution."""
    grey = grey.astype(np.float32)
    fine = [cv2.pyrDown(modulus) for modulus in _moduli(grey)]
    # On a halved image the same wavelets are twice as large.
    halved = cv2.pyrDown(grey)
    coarse = [modulus for source in (halved, *fine) for modulus in _moduli(source)]
    averaged = [cv2.GaussianBlur(channel, (3, 3), 0) for channel in (halved, *fine, *coarse)]
    return cv2.merge(averaged)


def _moduli(image: Array) -> list[Array]:
    return [
        cv2.magnitude(cv2.filter2D(image, -1, real), cv2.filter2D(image, -1, imaginary))
        for real, imaginary in _wavelets()
    ]


@cache
def _wavelets() -> list[tuple[Array, Array]]:
    y, x = np.mgrid[-RADIUS_PX : RADIUS_PX + 1, -RADIUS_PX : RADIUS_PX + 1]
    envelope = np.exp(-(x**2 + y**2) / (2 * SIGMA_PX**2))
    envelope /= envelope.sum()
    wavelets = []
    for angle in np.arange(ANGLES) * math.pi / ANGLES:
        wave = np.exp(1j * FREQUENCY * (x * math.cos(angle) + y * math.sin(angle)))
        # A Morlet wavelet gives nothing on a flat image.
        wavelet = envelope * (wave - (envelope * wave).sum())
        wavelets.append((wavelet.real.astype(np.float32), wavelet.imag.astype(np.float32)))
    return wavelets


def log_covariances(coefficients: Array, superpixels: Array, count: int) -> Array:
    """For each superpixel, the matrix logarithm of its covariance as an upper triangle.

    Entries off the diagonal count for two, so they are multiplied by the root of 2.
    """
    sizes, sums, products = _sums_of_products(coefficients, superpixels, count)
    sizes = np.maximum(sizes, 1)[:, None, None]
    covariances = (products - sums[:, :, None] * sums[:, None] / sizes) / sizes
    covariances *= np.where(np.eye(CHANNELS), 1, sizes / (sizes + SHRINKAGE_PX))
    values, vectors = np.linalg.eigh(covariances)
    logs = vectors * np.log(values.clip(0) + VARIANCE_FLOOR)[:, None] @ vectors.swapaxes(1, 2)
    rows, columns = np.triu_indices(CHANNELS)
    return np.asarray(logs[:, rows, columns] * np.where(rows == columns, 1, math.sqrt(2)))


def _sums_of_products(values: Array, superpixels: Array, count: int) -> tuple[Array, Array, Array]:
    sizes = np.bincount(superpixels.ravel(), minlength=count)
    # A channel of ones makes one matrix product give the plain sums too.
    grouped = _grouped(values.reshape(-1, CHANNELS), superpixels.ravel(), sizes.cumsum() - sizes)
    products = np.empty((count, CHANNELS + 1, CHANNELS + 1))
    for product, pixels in zip(products, np.split(grouped, sizes.cumsum()[:-1]), strict=True):
        np.dot(pixels.T, pixels, out=product)
    return sizes, products[:, -1, :-1], products[:, :-1, :-1]


@compiled
def _grouped(values: Array, superpixels: Array, starts: Array) -> Array:
    grouped = np.empty((len(values), CHANNELS + 1))
    for pixel, own in enumerate(superpixels):
        for channel in range(CHANNELS):
            grouped[starts[own], channel] = values[pixel, channel]
        grouped[starts[own], CHANNELS] = 1
        starts[own] += 1
    return grouped
