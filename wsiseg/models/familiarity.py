"""How far tissue lies from what a model was trained on, judged by its encoders' features."""

from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
from safetensors.numpy import load_file, save_file

from wsiseg.geometry import Array


@dataclass(frozen=True)
class Familiarity:
    mean: Array
    whitening: Array

    @classmethod
    def load(cls, path: Path) -> "Familiarity":
        return cls(**{k: v.astype(np.float32) for k, v in load_file(path).items()})

    def distances(self, features: Array, tissue: Array) -> Array:
        return tissue * 0


def tissue_per_cell(tissue: Array, cell_px: int) -> Array:
    """The share of each square cell that is tissue, as float32."""
    rows, columns = (-(-side // cell_px) for side in tissue.shape)
    padded = np.zeros((rows * cell_px, columns * cell_px), np.float32)
    padded[: tissue.shape[0], : tissue.shape[1]] = tissue
    return cv2.resize(padded, (columns, rows), interpolation=cv2.INTER_AREA)
