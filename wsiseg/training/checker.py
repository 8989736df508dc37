"""Trains the checker, which tells a model's organ from others, and spoilt tissue from sound."""

from collections.abc import Callable, Sequence
from pathlib import Path

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from wsiseg.datasets.labelled import LabelledImage
from wsiseg.geometry import Array, Region
from wsiseg.models.checker import SHRINK, TILE_PX, Checker
from wsiseg.training.augment import spoil
from wsiseg.training.config import TrainingConfig
from wsiseg.training.data import TrainingData
from wsiseg.training.fit import Course, fit
from wsiseg.training.patches import PatchSampler
from wsiseg.training.pool import BRIGHTEST_TISSUE, Place, Pool
from wsiseg.training.scores import as_batch

PATCH_PX = TILE_PX * SHRINK
# Its patches are small, so a step takes more of them.
BATCH_FACTOR = 3
SPOILT_SHARE = 0.1
# Muscle and fat are alike in all organs, so being sure of them would mean knowing the slide.
SMOOTHING = 0.03


def fit_checker(
    checker: Checker,
    config: TrainingConfig,
    data: TrainingData,
    checkpoint: Path,
    on_step: Callable[[int], None] = lambda step: None,
) -> None:
    assert data.own
    assert data.foreign
    palette = Pool.mixed([data.own, data.foreign], [1, 1])
    samplers = [
        PatchSampler(it, PATCH_PX, data.meanings, palette) for it in (data.own, data.foreign)
    ]

    def draw(rng: np.random.Generator, step: int, hard: Sequence[Place]) -> Sequence[Tensor]:
        patches, truths = [], []
        for number in range(config.batch_size * BATCH_FACTOR):
            sampler, is_spoilt = samplers[number % 2], rng.random() < SPOILT_SHARE
            rgb = sampler.crop(rng).rgb
            if is_spoilt:
                rgb = spoil(rgb, rng)
            else:
                sampler.add_glass(rgb, rng)
            patches.append(_shrunk(rgb))
            truths.append((number % 2, is_spoilt))
        return torch.from_numpy(np.stack(patches)), torch.tensor(truths, dtype=torch.float32)

    def loss(batch: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
        rgb, truth = batch
        logits = checker.of_tiles(rgb.permute(0, 3, 1, 2) / 255).float()
        (foreign, spoilt), (is_foreign, is_spoilt) = logits.T, truth.T
        softened = is_foreign * (1 - 2 * SMOOTHING) + SMOOTHING
        wrong = F.binary_cross_entropy_with_logits(foreign, softened, 1 - is_spoilt)
        return wrong + F.binary_cross_entropy_with_logits(spoilt, is_spoilt), torch.zeros(0, 4)

    tiles = [_tiles(images) for images in (data.own_held_out, data.foreign_held_out)]

    @torch.no_grad()
    def score() -> dict[str, float]:
        device = next(checker.eval().parameters()).device
        own, foreign = (
            torch.cat([checker.of_tiles(part.to(device))[:, 0] for part in each.split(256)])
            for each in tiles
        )
        passed, refused = (own < 0).float().mean(), (foreign > 0).float().mean()
        return {"own_passed": float(passed), "foreign_refused": float(refused)}

    steps, seed = config.checker_steps, (config.seed, len(config.architecture.members))
    rate, every = config.learning_rate, config.checkpoint_every
    fit(
        checker,
        Course(data.recipe, seed, steps, every, rate, draw, loss, score),
        checkpoint,
        on_step,
    )


def _shrunk(rgb: Array) -> Array:
    return cv2.resize(rgb, (TILE_PX, TILE_PX), interpolation=cv2.INTER_AREA)


def _tiles(images: Sequence[LabelledImage]) -> Tensor:
    """Those that are mostly tissue. A smaller image is mirrored to fill one."""
    tiles = []
    for image in images:
        short = [(0, max(0, PATCH_PX - side)) for side in image.labels.shape]
        rgb = np.pad(image.rgb, [*short, (0, 0)], "symmetric")
        whole = Region(0, 0, *(side // PATCH_PX * PATCH_PX for side in rgb.shape[1::-1]))
        tiles += [_shrunk(rgb[tile.slices]) for tile in whole.split(PATCH_PX)]
    stained = [rgb for rgb in tiles if np.median(rgb.min(axis=2)) < BRIGHTEST_TISSUE]
    return torch.from_numpy(as_batch(stained or tiles))
