"""Fits one member of the ensemble, resuming from its checkpoint."""

import copy
import logging
import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.utils.data import DataLoader, Dataset

from wsiseg.datasets.labelled import LabelledImage
from wsiseg.errors import UsageError
from wsiseg.methods.instances import CONTACT_PX
from wsiseg.models.hybrid import Ensemble, HybridNetwork
from wsiseg.training.config import TrainingConfig
from wsiseg.training.losses import Batch, hybrid_loss
from wsiseg.training.patches import PatchSampler
from wsiseg.training.scores import answer_of, held_out_scores

log = logging.getLogger(__name__)

MOST_LOADERS = 12
# A few held-out images are a noisy judge, so an unsettled network may not win by luck.
SETTLED = 0.75
# Each checkpoint's step, mean training loss and held-out scores.
History = list[dict[str, float]]


@dataclass(frozen=True)
class TrainingData:
    sampler: PatchSampler
    held_out: Sequence[LabelledImage]
    tumour_labels: Sequence[int]
    # All that the weights depend on. A checkpoint resumes only under the same recipe.
    recipe: str
    contact_px: int = CONTACT_PX

    def score(self, ensemble: Ensemble) -> dict[str, float]:
        answers = [answer_of(ensemble, image.rgb) for image in self.held_out]
        return held_out_scores(answers, self.held_out, self.tumour_labels)


@dataclass(frozen=True)
class _Batches(Dataset[Batch]):
    """A batch depends on its step alone, so a resumed run sees what an unbroken one would."""

    data: TrainingData
    seed: tuple[int, int]
    size: int

    def __getitem__(self, step: int) -> Batch:
        rng = np.random.default_rng([*self.seed, step])
        patches = [self.data.sampler.patch(rng) for _ in range(self.size)]
        return Batch.of(patches, self.data.tumour_labels, self.data.contact_px)


def fit_member(
    network: HybridNetwork,
    index: int,
    config: TrainingConfig,
    data: TrainingData,
    checkpoint: Path,
    on_step: Callable[[int], None] = lambda step: None,
    on_checkpoint: Callable[[History], None] = lambda history: None,
) -> History:
    """Leaves `network` at the checkpoint that scored best on the held-out patients."""
    device = "cuda" if torch.cuda.is_available() else "cpu"
    network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    optimiser = torch.optim.AdamW(network.parameters(), weight_decay=0.05, fused=True)
    half = half_precision(device)
    scaler = torch.amp.GradScaler(device, enabled=half == torch.float16)
    state: dict[str, Any] = {"recipe": data.recipe, "step": 0, "best_score": -1.0, "history": []}
    if checkpoint.exists():
        state = torch.load(checkpoint, map_location=device, weights_only=True)
        if state["recipe"] != data.recipe:
            raise UsageError(
                f"{checkpoint} had other settings, images or labels; choose another --out"
            )
        network.load_state_dict(state["network"])
        optimiser.load_state_dict(state["optimiser"])

    steps, losses = range(state["step"] + 1, config.steps + 1), []
    batches = _load(_Batches(data, (config.seed, index), config.batch_size), steps, device)
    for step, batch in zip(steps, batches, strict=True):
        optimiser.param_groups[0]["lr"] = config.learning_rate * schedule(step / config.steps)
        batch = Batch(*(tensor.to(device, non_blocking=True) for tensor in batch))
        with torch.autocast(device, half, enabled=half is not None):
            loss = hybrid_loss(network.train(), batch, config.loss_weights)
        optimiser.zero_grad()
        scaler.scale(loss).backward()
        scaler.step(optimiser)
        scaler.update()
        losses.append(loss.detach())
        on_step(step)
        if step % config.checkpoint_every == 0 or step == config.steps:
            mean_loss, losses = float(torch.stack(losses).mean()), []
            _judge(state, network, step, mean_loss, config, data)
            state |= {"network": network.state_dict(), "optimiser": optimiser.state_dict()}
            torch.save(state, checkpoint.with_suffix(".new"))
            checkpoint.with_suffix(".new").replace(checkpoint)
            on_checkpoint(state["history"])
    network.load_state_dict(state["best"])
    return list(state["history"])


def _judge(
    state: dict[str, Any],
    network: HybridNetwork,
    step: int,
    loss: float,
    config: TrainingConfig,
    data: TrainingData,
) -> None:
    if not np.isfinite(loss):
        raise UsageError(f"the loss was no longer a number by step {step}; lower `learning_rate`")
    scores = data.score(Ensemble([network], use_tumour_branch=False))
    figures = ", ".join(f"{name} {value:.3f}" for name, value in scores.items())
    log.info("step %d/%d: loss %.3f, held-out %s", step, config.steps, loss, figures)
    state |= {"step": step, "history": [*state["history"], {"step": step, "loss": loss, **scores}]}
    if step > SETTLED * config.steps and sum(scores.values()) > state["best_score"]:
        state |= {"best_score": sum(scores.values()), "best": copy.deepcopy(network.state_dict())}


def _load(batches: _Batches, steps: range, device: str) -> Iterable[Batch]:
    """A GPU would wait for patches, so other processes draw them. A CPU has no core to spare."""
    if device == "cpu":
        return (batches[step] for step in steps)
    loaders = min(MOST_LOADERS, os.cpu_count() or 1)
    return DataLoader(
        batches, None, sampler=steps, num_workers=loaders, multiprocessing_context="fork"
    )


def half_precision(device: str) -> torch.dtype | None:
    """A processor that has to emulate bfloat16 is many times slower with it than without."""
    if device == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
        return torch.bfloat16 if native else torch.float16
    return torch.bfloat16 if torch.cpu.get_capabilities().get("avx512_bf16") else None


def schedule(progress: float) -> float:
    """A short warm-up, then half a cosine."""
    return float(min(progress / 0.05, 0.01 + 0.99 * (1 + np.cos(np.pi * progress)) / 2))
