"""Whether an area can be trusted, as a distance from what a model knows. Above 1 it cannot.

A model with a checker takes the distance from that. Any other takes it from its encoders' features,
by two tests of which either can fail. Texture: the Mahalanobis distance of the early features.
Structure: how far all the features lean from the training tissue towards decoys that were made
from it, with its cells but not its architecture.
"""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, fields
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file, save

from wsiseg.geometry import Array, cell_sums
from wsiseg.models.card import DomainCheck, Precision

# A cell is judged with those within this many cells, which evens out the noise of single cells.
NEIGHBOURHOOD_CELLS = 3
SPOILT_CUT = 0.5


@dataclass(frozen=True)
class Familiarity:
    """`whitening` and `towards_decoys` are scaled so that each test's cut lies at 1."""

    mean: Array
    early: Array
    whitening: Array
    towards_decoys: Array

    @classmethod
    def load(cls, path: Path, precision: str) -> Familiarity:
        stored = load_file(path)
        return cls(*(stored[f"{precision}.{field.name}"] for field in fields(cls)))

    def tests(self, descriptions: Array) -> tuple[Array, Array]:
        centred = descriptions - self.mean
        texture = np.linalg.norm(centred[..., self.early] @ self.whitening, axis=-1)
        return texture, centred @ self.towards_decoys

    def distances(self, features: Array, tissue: Array) -> Array:
        """For (N, F, h, w) features and (N, h, w) shares of tissue. Above 1 is unfamiliar."""
        return np.stack(
            [
                np.maximum(*self.tests(describe(*each)))
                for each in zip(features, tissue, strict=True)
            ]
        )


def save_familiarity(path: Path, statistics: Mapping[Precision, Familiarity]) -> None:
    """int8 needs its own, since it shifts features in directions where tissue hardly varies."""
    arrays = {
        f"{precision}.{name}": np.ascontiguousarray(array)
        for precision, each in statistics.items()
        for name, array in asdict(each).items()
    }
    path.write_bytes(save(arrays))


def describe(features: Array, tissue: Array) -> Array:
    """(h, w, F): each cell's features, averaged over the tissue around it."""
    means = _around(features, tissue, NEIGHBOURHOOD_CELLS)
    # The root makes the long-tailed activations more nearly Gaussian.
    described: Array = np.sign(means) * np.sqrt(np.abs(means))
    return described


def checked_distances(checks: Array, tissue: Array, check: DomainCheck) -> Array:
    """As `Familiarity.distances`, from the checker's (N, 2, h, w) chances."""
    return np.stack(
        [
            np.maximum(
                foreign_around(foreign, shares) / check.area_cut,
                _around(spoilt[None], shares, 1)[..., 0] / SPOILT_CUT,
            )
            for (foreign, spoilt), shares in zip(checks, tissue, strict=True)
        ]
    )


def foreign_around(chances: Array, tissue: Array) -> Array:
    return _around(chances[None], tissue, NEIGHBOURHOOD_CELLS)[..., 0]


def _around(maps: Array, tissue: Array, reach_cells: int) -> Array:
    """(h, w, F) means of (F, h, w) maps."""
    # Cells that hold glass speak only where no cell is full.
    weights = ((tissue > 0.9) + 1e-3 * tissue**4 + 1e-12).astype(np.float32)
    rows, columns = (
        np.abs(np.subtract.outer(*[np.arange(n)] * 2)) <= reach_cells for n in tissue.shape
    )
    around = np.kron(rows, columns) * weights.ravel()
    means: Array = around / around.sum(axis=1, keepdims=True) @ maps.reshape(len(maps), -1).T
    return means.reshape(*tissue.shape, -1)


def tissue_per_cell(tissue: Array, cell_px: int) -> Array:
    """The share of each square cell that is tissue, as float32."""
    return cell_sums(tissue, cell_px).astype(np.float32) / cell_px**2
