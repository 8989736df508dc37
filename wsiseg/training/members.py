"""One member of the ensemble: its first weights, and what it learns from."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from wsiseg.errors import UsageError, one_line
from wsiseg.models.card import Card
from wsiseg.models.cuda import load_ensemble
from wsiseg.models.folder import Model
from wsiseg.models.hybrid import Ensemble, HybridNetwork
from wsiseg.training.config import TrainingConfig
from wsiseg.training.data import TrainingData
from wsiseg.training.fit import Course, History, fit, training_device
from wsiseg.training.losses import Batch, HybridLoss
from wsiseg.training.patches import PatchSampler
from wsiseg.training.pool import Place
from wsiseg.training.scores import ensemble_scores

EARLY_SHARE = 0.6


@contextmanager
def fetching(encoder: str) -> Iterator[None]:
    try:
        yield
    except (RuntimeError, OSError) as error:
        raise UsageError(
            f"the encoder '{encoder}' is not one of timm's, or its weights could not be "
            f"fetched ({one_line(error)[:200]})"
        ) from error


def new_member(
    config: TrainingConfig, index: int, card: Card, start: Model | None, resumed: bool = False
) -> HybridNetwork:
    """With an ImageNet encoder, or the weights of an earlier model."""
    torch.manual_seed(config.seed * 100 + index)
    design, download = config.architecture, config.pretrained and not (start or resumed)
    with fetching(design.encoder):
        member = HybridNetwork(design, design.members[index], card.answer_labels, download)
    if start:
        weights = load_ensemble(start).members[index].state_dict()
        if not start.card.uses_tumour_branch:
            # It was left out of the stored graph, so it starts as a copy of the main branch.
            main = {name: each for name, each in weights.items() if name.startswith("main_")}
            weights |= {name.replace("main_", "tumour_", 1): each for name, each in main.items()}
        if (start.card.classes, [*start.card.compartments]) != (card.classes, [*card.compartments]):
            weights = {name: each for name, each in weights.items() if "branch.head" not in name}
        member.load_state_dict(weights, strict=False)
    return member


def fit_member(
    network: HybridNetwork,
    index: int,
    config: TrainingConfig,
    data: TrainingData,
    checkpoint: Path,
    on_step: Callable[[int], None] = lambda step: None,
    on_checkpoint: Callable[[History], None] = lambda history: None,
    teacher: HybridNetwork | None = None,
) -> History:
    early, late = (
        PatchSampler(data.pool, side or config.patch_px, data.meanings)
        for side in (config.early_patch_px, config.patch_px)
    )
    judge = HybridLoss(data.meanings, config.loss_weights, teacher, data.shrink)
    judge.to(training_device())

    def draw(rng: np.random.Generator, step: int, hard: Sequence[Place]) -> Batch:
        sampler = early if step <= EARLY_SHARE * config.steps else late
        # A handful of places would be learned by heart.
        share = min(config.hard_negative_share, len(hard) / config.checkpoint_every)
        are_hard = rng.random(config.batch_size) < share
        return Batch.of([sampler.patch(rng, hard if is_hard else ()) for is_hard in are_hard])

    def loss(tensors: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
        total, false_shares = judge(network, batch := Batch(*tensors))
        return total, torch.column_stack([batch.places, false_shares])

    def score() -> dict[str, float]:
        return ensemble_scores(Ensemble([network], False), data.held_out, data.meanings)

    pace = config.steps, config.checkpoint_every, config.learning_rate
    course = Course(data.recipe, (config.seed, index), *pace, draw, loss, score)
    return fit(network, course, checkpoint, on_step, on_checkpoint)
