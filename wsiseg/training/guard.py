"""Fits the statistics that tell familiar tissue from unfamiliar, from the training images alone."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

import cv2
import numpy as np

from wsiseg.datasets.labelled import Example
from wsiseg.geometry import Array
from wsiseg.models.card import FEATURE_CELL_PX, Card, Precision
from wsiseg.models.familiarity import Familiarity, describe, tissue_per_cell
from wsiseg.models.runtime import Runtime
from wsiseg.training.config import TrainingConfig
from wsiseg.training.meanings import Meanings
from wsiseg.training.patches import PatchSampler
from wsiseg.training.pool import Pool, pieces_of
from wsiseg.training.split import Split

# The tests pass these shares of the held-out patients' tissue, restained and rescanned at random.
# Structure asks for less, since one odd image among a few would widen its cut past foreign tissue.
TEXTURE_PERCENT, STRUCTURE_PERCENT = 98, 80
# It also passes the training tissue, up to so many standard deviations from its mean.
STRUCTURE_SPREADS = 2.6
TEXTURE_RIDGE = 0.001
STRUCTURE_RIDGE = 6.0
DECOY_ZOOM = 2.0
Draw = Callable[[], Array]


def fit_familiarity(
    runtimes: Mapping[Precision, Runtime],
    early: Array,
    splits: Sequence[Split],
    meanings: Meanings,
    card: Card,
    config: TrainingConfig,
) -> dict[Precision, Familiarity]:
    """`early` indexes the features of the encoders' first stages."""
    rng, count, side = np.random.default_rng(config.seed), config.guard_windows, card.window_px

    def sampler(examples: list[Example], zoom: float) -> PatchSampler:
        pieces = pieces_of(examples, card.mpp * zoom, side, meanings, card.normalise_stains)
        return PatchSampler(Pool.of(pieces), side, meanings)

    training = [example for split in splits for example in split.training]
    own, distant, close = (sampler(training, zoom) for zoom in (1, DECOY_ZOOM, 1 / DECOY_ZOOM))
    unseen = sampler([example for split in splits for example in split.held_out], 1)

    def described(draw: Draw, windows: int) -> Array:
        """(runtimes, cells, features)"""
        cells = []
        for _ in range(max(1, windows)):
            rgb = draw()
            tissue = tissue_per_cell(~own.add_glass(rgb, rng), FEATURE_CELL_PX)
            cells.append([_describe(each, rgb, tissue) for each in runtimes.values()])
        return np.concatenate(cells, axis=1)

    real = described(lambda: own.crop(rng).rgb, count)
    decoys = np.concatenate(
        [
            described(lambda: distant.crop(rng).rgb, count // 3),
            described(lambda: close.crop(rng).rgb, count // 5),
            described(lambda: _shuffled(own.crop(rng).rgb, rng), count // 3),
            described(lambda: _holed(own.crop(rng).rgb, rng), count // 5),
        ],
        axis=1,
    )
    others = described(lambda: unseen.crop(rng).rgb, count // 2)
    return {
        precision: _with_cuts(
            _statistics(real[n], decoys[n], early), real[n], others[n], config.guard_margin
        )
        for n, precision in enumerate(runtimes)
    }


def carried_over(
    familiarity: Familiarity, fp32: Runtime, int8: Runtime, windows: Sequence[Array]
) -> Familiarity:
    """Statistics for int8 without the training images, from how it moves the same windows."""
    tissue = np.ones([len(windows[0]) // FEATURE_CELL_PX] * 2, np.float32)
    exact, quick = (
        np.concatenate([_describe(runtime, rgb, tissue) for rgb in windows])
        for runtime in (fp32, int8)
    )
    moved = replace(familiarity, mean=familiarity.mean + (quick - exact).mean(axis=0))
    scale = np.median(familiarity.tests(exact)[0]) / np.median(moved.tests(quick)[0])
    return replace(moved, whitening=moved.whitening * np.float32(scale))


def _describe(runtime: Runtime, rgb: Array, tissue: Array) -> Array:
    features = runtime.run(rgb[None])["features"][0]
    return np.asarray(describe(features, tissue)[tissue > 0.3])


def _with_cuts(unscaled: Familiarity, real: Array, others: Array, margin: float) -> Familiarity:
    textures, structures = unscaled.tests(others)
    texture = margin * float(np.percentile(textures, TEXTURE_PERCENT))
    usual = STRUCTURE_SPREADS * float(unscaled.tests(real)[1].std())
    structure = margin * max(usual, float(np.percentile(structures, STRUCTURE_PERCENT)))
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
