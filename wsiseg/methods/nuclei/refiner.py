"""The paper's small dense network, which learns from the method's own masks where nuclei are."""

import hashlib
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import cv2
import numpy as np
import safetensors.numpy
from safetensors import SafetensorError

from wsiseg.errors import UsageError, one_line
from wsiseg.geometry import Array
from wsiseg.methods.nuclei.contrast import Levels, smoothed, surroundings

BUNDLED = Path(__file__).parent / "bundled"
WEIGHTS_FILE = "refiner.safetensors"
SIGMAS_UM = (0.75, 1.75, 3.5)
RADII_UM = (1.5, 3.5)
# Five dense layers, from a pixel's features to the log odds that it lies in a nucleus.
WIDTHS = (2 + len(SIGMAS_UM) + 3 * len(RADII_UM), 16, 16, 8, 8, 1)
# This much log odds counts as one unit of contrast in the threshold's evidence.
LOG_ODDS_PER_CONTRAST = 8
ROWS_AT_ONCE = 4096


@dataclass(frozen=True)
class Refiner:
    """Each layer's (inputs + 1, outputs) weights, whose last row is the bias."""

    layers: tuple[Array, ...]

    def as_bytes(self) -> bytes:
        return safetensors.numpy.save({str(n): each for n, each in enumerate(self.layers)})

    def content_hash(self) -> str:
        return hashlib.sha256(self.as_bytes()).hexdigest()

    def evidence(self, grey: Array, levels: Levels, mpp: float) -> Array:
        """Takes the place of the threshold in `find_nuclei`, and so moves its markers."""
        features = pixel_features(grey, mpp).reshape(-1, WIDTHS[0])
        log_odds = np.empty(len(features), np.float32)
        for start in range(0, len(features), ROWS_AT_ONCE):
            values = standardised(features[start : start + ROWS_AT_ONCE], levels)
            for layer in self.layers[:-1]:
                values = np.maximum(values @ layer[:-1] + layer[-1], 0)
            last = self.layers[-1][:, 0]
            log_odds[start : start + ROWS_AT_ONCE] = values @ last[:-1] + last[-1]
        return log_odds.reshape(grey.shape) / LOG_ODDS_PER_CONTRAST


def pixel_features(grey: Array, mpp: float) -> Array:
    """(y, x, features) uint8: the haematoxylin image at several scales, and its local extremes."""
    planes = [grey, surroundings(grey, mpp), *(smoothed(grey, um / mpp) for um in SIGMAS_UM)]
    for radius_um in RADII_UM:
        disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * round(radius_um / mpp) + 1,) * 2)
        greatest = cv2.dilate(grey, disc)
        planes += [
            greatest,
            cv2.erode(greatest, disc),
            cv2.morphologyEx(grey, cv2.MORPH_OPEN, disc),
        ]
    return cv2.merge(planes)


def standardised(features: Array, levels: Levels) -> Array:
    return (features - np.float32(levels.threshold)) / np.float32(levels.contrast)


def refiner_folder(name: str | Path) -> Path:
    return BUNDLED if name == "bundled" else Path(name).resolve()


def load_refiner(name: str | Path = "bundled") -> Refiner:
    """The bundled refiner, or a folder that `wsiseg train` wrote."""
    file = refiner_folder(name) / WEIGHTS_FILE
    if not file.is_file():
        raise UsageError(f"{name} is no nuclei refiner; give bundled, or a folder with {file.name}")
    try:
        stored = safetensors.numpy.load_file(file)
        layers = tuple(stored[str(n)] for n in range(len(WIDTHS) - 1))
        if [each.shape for each in layers] != [(n + 1, m) for n, m in pairwise(WIDTHS)]:
            raise ValueError("its layers have other sizes")
    except (OSError, ValueError, KeyError, SafetensorError) as error:
        raise UsageError(f"{file} is damaged ({one_line(error)[:200]})") from error
    return Refiner(layers)
