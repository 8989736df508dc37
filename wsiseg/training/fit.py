"""Fits one network, resuming from its checkpoint."""

import copy
import logging
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from wsiseg.errors import UsageError
from wsiseg.threads import usable_cores
from wsiseg.training.pool import Place

log = logging.getLogger(__name__)

MOST_LOADERS = 15
# A few held-out images are a noisy judge, so an unsettled network may not win by luck.
SETTLED = 0.75
# A place is hard if so much of its patch was wrong. The hardest are kept.
LEAST_HARD_SHARE = 0.01
MOST_HARD_PLACES = 500
# Each checkpoint's step, mean training loss and held-out scores.
History = list[dict[str, float]]


@dataclass(frozen=True)
class Course:
    """What a network is to learn from, and for how long."""

    # All that the weights depend on. A checkpoint resumes only under the same recipe.
    recipe: str
    seed: tuple[int, int]
    steps: int
    checkpoint_every: int
    learning_rate: float
    # Is given the step, and the hard places of the stretch before the last checkpoint.
    draw: Callable[[np.random.Generator, int, Sequence[Place]], Sequence[Tensor]]
    # Also gives a row for each place that may be hard: the place, and the share that was wrong.
    loss: Callable[[Sequence[Tensor]], tuple[Tensor, Tensor]]
    # Higher is better.
    score: Callable[[], dict[str, float]]


@dataclass(frozen=True)
class _Batches(Dataset[Sequence[Tensor]]):
    """A batch depends on its step and checkpoint, so a resumed run sees what any other would."""

    course: Course
    hard: Sequence[Place]

    def __getitem__(self, step: int) -> Sequence[Tensor]:
        rng = np.random.default_rng([*self.course.seed, step])
        return tuple(self.course.draw(rng, step, self.hard))


def training_device() -> str:
    return "cuda" if torch.cuda.is_available() else "cpu"


@contextmanager
def without_denormals() -> Iterator[None]:
    """Weights that decay towards zero otherwise slow a processor many times over."""
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(False)


def fit(
    network: torch.nn.Module,
    course: Course,
    checkpoint: Path,
    on_step: Callable[[int], None] = lambda step: None,
    on_checkpoint: Callable[[History], None] = lambda history: None,
) -> History:
    """Leaves `network` at the checkpoint that scored best on the held-out patients."""
    device = training_device()
    network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    optimiser = torch.optim.AdamW(network.parameters(), weight_decay=0.05, fused=True)
    half = half_precision(device)
    scaler = torch.amp.GradScaler(device, enabled=half == torch.float16)
    state: dict[str, Any] = {"recipe": course.recipe, "step": 0, "history": [], "hard": []}
    if checkpoint.exists():
        state = torch.load(checkpoint, map_location=device, weights_only=True)
        if state["recipe"] != course.recipe:
            raise UsageError(
                f"{checkpoint} had other settings, images or labels; choose another --out"
            )
    if 0 < state["step"] < course.steps:
        network.load_state_dict(state["network"])
        optimiser.load_state_dict(state["optimiser"])
    while state["step"] < course.steps:
        last = min(course.steps, state["step"] + course.checkpoint_every)
        steps, losses, misses = range(state["step"] + 1, last + 1), [], []
        batches = _load(_Batches(course, [Place(*row) for row in state["hard"]]), steps, device)
        network.train()
        for step, batch in zip(steps, batches, strict=True):
            optimiser.param_groups[0]["lr"] = course.learning_rate * schedule(step / course.steps)
            with torch.autocast(device, half, enabled=half is not None):
                loss, missed = course.loss([each.to(device, non_blocking=True) for each in batch])
            optimiser.zero_grad()
            scaler.scale(loss).backward()
            scaler.step(optimiser)
            scaler.update()
            losses.append(loss.detach())
            misses.append(missed)
            on_step(step)
        with torch.autocast(device, half, enabled=half is not None):
            _judge(state, network, last, float(torch.stack(losses).mean()), course)
        state["hard"] = _hardest(torch.cat(misses).tolist())
        state |= {"network": network.state_dict(), "optimiser": optimiser.state_dict()}
        torch.save(state, checkpoint.with_suffix(".new"))
        checkpoint.with_suffix(".new").replace(checkpoint)
        on_checkpoint(state["history"])
    network.load_state_dict(state["best"])
    return list(state["history"])


def _hardest(rows: list[list[float]]) -> list[tuple[int, float, float]]:
    hard = [row for row in rows if row[0] >= 0 and row[-1] >= LEAST_HARD_SHARE]
    hard.sort(key=lambda row: -row[-1])
    return [(int(stock), x, y) for stock, x, y, _ in hard[:MOST_HARD_PLACES]]


def _judge(
    state: dict[str, Any], network: torch.nn.Module, step: int, loss: float, course: Course
) -> None:
    if not np.isfinite(loss):
        raise UsageError(f"the loss was no longer a number by step {step}; lower `learning_rate`")
    scores = course.score()
    figures = ", ".join(f"{name} {value:.3f}" for name, value in scores.items())
    log.info("step %d/%d: loss %.3f, held-out %s", step, course.steps, loss, figures)
    state |= {"step": step, "history": [*state["history"], {"step": step, "loss": loss, **scores}]}
    if step > SETTLED * course.steps and sum(scores.values()) >= state.get("best_score", 0):
        state |= {"best_score": sum(scores.values()), "best": copy.deepcopy(network.state_dict())}


def _load(batches: _Batches, steps: range, device: str) -> Iterable[Sequence[Tensor]]:
    """A GPU would wait for patches, so forked processes draw them. A CPU has no core to spare."""
    if device == "cpu" or sys.platform != "linux":
        return (batches[step] for step in steps)
    loaders = min(MOST_LOADERS, usable_cores())
    return DataLoader(
        batches,
        None,
        sampler=steps,
        num_workers=loaders,
        pin_memory=True,
        multiprocessing_context="fork",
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
