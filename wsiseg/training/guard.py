"""Fits the statistics that tell familiar tissue from unfamiliar, from the training images alone."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import cycle, islice

import cv2
import numpy as np

from wsiseg.datasets.labelled import LabelledImage
from wsiseg.geometry import Array
from wsiseg.models.card import FEATURE_CELL_PX
from wsiseg.models.familiarity import Familiarity, describe, tissue_per_cell
from wsiseg.models.runtime import Runtime
from wsiseg.training.config import TrainingConfig
from wsiseg.training.patches import PatchSampler

# Each test passes this share of the held-out patients' tissue, restained and rescanned at random.
PASSED_PERCENT = 98
TEXTURE_RIDGE = 0.001
STRUCTURE_RIDGE = 0.3
DECOY_ZOOM = 2.0
Draw = Callable[[], Array]


def fit_familiarity(
    runtimes: Sequence[Runtime],
    early: Array,
    training: Sequence[LabelledImage],
    held_out: Sequence[LabelledImage],
    config: TrainingConfig,
) -> Familiarity:
    """`early` indexes the features of the encoders' first stages.

    The runtimes take turns. int8 shifts features in directions where tissue hardly varies, so
    statistics from one precision alone would find everything unfamiliar in the other.
    """
    rng, count = np.random.default_rng(config.seed), config.guard_windows
    own, distant, close, unseen = (
        PatchSampler(images, config.mpp * zoom, config.window_px)
        for images, zoom in [
            (training, 1),
            (training, DECOY_ZOOM),
            (training, 1 / DECOY_ZOOM),
            (held_out, 1),
        ]
    )

    def described(draw: Draw, windows: int) -> Array:
        cells = []
        for runtime in islice(cycle(runtimes), max(1, windows)):
            rgb = draw()
            tissue = tissue_per_cell(~own.add_glass(rgb, rng), FEATURE_CELL_PX)
            features = runtime.to_numpy(runtime.run(rgb[None])["features"][0])
            cells.append(describe(features, tissue)[tissue > 0.3])
        return np.concatenate(cells)

    real = described(lambda: own.crop(rng)[0], count)
    decoys = np.concatenate(
        [
            described(lambda: distant.crop(rng)[0], count // 3),
            described(lambda: close.crop(rng)[0], count // 5),
            described(lambda: _shuffled(own.crop(rng)[0], rng), count // 3),
            described(lambda: _holed(own.crop(rng)[0], rng), count // 5),
        ]
    )
    unscaled = _statistics(real, decoys, early)
    tests = unscaled.tests(described(lambda: unseen.crop(rng)[0], count // 2))
    texture, structure = (
        float(np.percentile(test, PASSED_PERCENT)) * config.guard_margin for test in tests
    )
    # Held-out tissue may lie on the far side from the decoys, and is then no stricter a judge.
    structure = max(structure, float(unscaled.tests(real)[1].std()) * config.guard_margin)
    return replace(
        unscaled,
        whitening=unscaled.whitening / texture,
        towards_decoys=unscaled.towards_decoys / structure,
    )


def _statistics(real: Array, decoys: Array, early: Array) -> Familiarity:
    mean, spread = real.mean(axis=0), real.std(axis=0)
    spread += 0.01 * spread.mean()
    real, decoys = (real - mean) / spread, (decoys - mean) / spread
    covariance = np.cov(real.T)
    variances, axes = np.linalg.eigh(covariance[np.ix_(early, early)])
    whitening = axes / np.sqrt(variances + TEXTURE_RIDGE) / spread[early, None]
    # Fisher's discriminant between the real tissue and the decoys.
    within = (covariance + np.cov(decoys.T)) / 2 + STRUCTURE_RIDGE * np.eye(len(mean))
    direction = np.linalg.solve(within, decoys.mean(axis=0)) / spread
    return Familiarity(mean, early, whitening.astype(np.float32), direction.astype(np.float32))


def _noise(side: int, grain_px: int, rng: np.random.Generator) -> Array:
    coarse = rng.normal(size=(side // grain_px + 2,) * 2).astype(np.float32)
    return cv2.resize(coarse, (side, side), interpolation=cv2.INTER_CUBIC)


def _shuffled(rgb: Array, rng: np.random.Generator) -> Array:
    """The same cells, in small irregular pieces from all over the window."""
    grain_px, shuffled = int(rng.integers(14, 36)), rgb.copy()
    owner = np.argmax([_noise(len(rgb), grain_px, rng) for _ in range(6)], axis=0)
    for piece in range(1, 6):
        moved = np.roll(np.rot90(rgb, int(rng.integers(4))), rng.integers(len(rgb), size=2), (0, 1))
        shuffled[owner == piece] = moved[owner == piece]
    return shuffled


def _holed(rgb: Array, rng: np.random.Generator) -> Array:
    """The same cells, as strands between holes."""
    relief = np.abs(
        _noise(len(rgb), int(rng.integers(14, 40)), rng) + 0.3 * _noise(len(rgb), 6, rng)
    )
    holes = cv2.GaussianBlur((relief > rng.uniform(0.4, 1.4)).astype(np.float32), (0, 0), 0.8)[
        ..., None
    ]
    holed: Array = (rgb * (1 - holes) + holes * rng.uniform(225, 250)).astype(np.uint8)
    return holed
