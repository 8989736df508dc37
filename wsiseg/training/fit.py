"""Fits one member of the ensemble, resuming from its checkpoint."""

import copy
import logging
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from wsiseg.datasets.labelled import LabelledImage
from wsiseg.errors import UsageError
from wsiseg.geometry import Array
from wsiseg.models.hybrid import Ensemble, HybridNetwork
from wsiseg.training.config import TrainingConfig
from wsiseg.training.patches import PatchSampler
from wsiseg.training.scores import as_batch, dice_scores, label_images

log = logging.getLogger(__name__)

TUMOUR_BRANCH_WEIGHT = 0.5
CLASSIFIER_WEIGHT = 0.2
# Keys that only describe the model or its use, and so may change between resumptions.
NOT_TRAINING = {
    "valid_for",
    "terms",
    "notes",
    "window_px",
    "stride_px",
    "guard_windows",
    "guard_margin",
}


@dataclass(frozen=True)
class TrainingData:
    sampler: PatchSampler
    held_out: Sequence[LabelledImage]
    classes: int
    tumour_labels: Sequence[int]


def fit_member(
    config: TrainingConfig, index: int, data: TrainingData, checkpoint: Path
) -> HybridNetwork:
    """The member at the checkpoint that scored best on the held-out patients."""
    torch.manual_seed(config.seed * 100 + index)
    device = "cuda" if torch.cuda.is_available() else "cpu"
    attention = config.architecture.members[index]
    download = config.pretrained and not checkpoint.exists()
    network = HybridNetwork(config.architecture, attention, data.classes, download)
    network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    optimiser = torch.optim.AdamW(network.parameters(), weight_decay=0.05, fused=True)
    recipe = config.model_dump_json(
        exclude=dict.fromkeys(NOT_TRAINING, True) | {"data": {"folder"}}
    )
    state: dict[str, Any] = {"recipe": recipe, "step": 0, "best_score": -1.0}
    if checkpoint.exists():
        state = torch.load(checkpoint, map_location=device, weights_only=True)
        if state["recipe"] != recipe:
            raise UsageError(f"{checkpoint} was trained with other settings; choose another --out")
        network.load_state_dict(state["network"])
        optimiser.load_state_dict(state["optimiser"])

    for step in range(state["step"] + 1, config.steps + 1):
        rng = np.random.default_rng([config.seed, index, step])
        patches = [data.sampler.patch(rng) for _ in range(config.batch_size)]
        optimiser.param_groups[0]["lr"] = config.learning_rate * _schedule(step / config.steps)
        loss = hybrid_loss(network.train(), patches, data.tumour_labels)
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        if step % config.checkpoint_every and step != config.steps:
            continue
        scores = score(Ensemble([network], use_tumour_branch=False), data)
        figures = ", ".join(f"{name} {value:.3f}" for name, value in scores.items())
        log.info("%s step %d/%d: held-out %s", attention, step, config.steps, figures)
        # A few held-out images are a noisy judge, so an unsettled network may not win by luck.
        if step > 0.75 * config.steps and sum(scores.values()) > state["best_score"]:
            state |= {
                "best_score": sum(scores.values()),
                "best": copy.deepcopy(network.state_dict()),
            }
        state |= {
            "step": step,
            "network": network.state_dict(),
            "optimiser": optimiser.state_dict(),
        }
        torch.save(state, checkpoint.with_suffix(".new"))
        checkpoint.with_suffix(".new").replace(checkpoint)
    network.load_state_dict(state["best"])
    return network.cpu().eval()


def _schedule(progress: float) -> float:
    """A short warm-up, then half a cosine."""
    return float(min(progress / 0.05, 0.01 + 0.99 * (1 + np.cos(np.pi * progress)) / 2))


def hybrid_loss(
    network: HybridNetwork, patches: Sequence[tuple[Array, Array]], tumour_labels: Sequence[int]
) -> Tensor:
    device = next(network.parameters()).device
    images, masks = zip(*patches, strict=True)
    rgb = torch.from_numpy(as_batch(images)).to(device)
    labels = torch.from_numpy(np.stack(masks)).to(device).long()
    has_tumour = torch.from_numpy(np.isin(masks, tumour_labels).any((1, 2))).to(device)
    main, tumour, verdict = network(rgb, has_tumour)
    loss = _segmentation_loss(main, labels)
    if tumour is not None:
        loss = loss + TUMOUR_BRANCH_WEIGHT * _segmentation_loss(tumour, labels[has_tumour])
    return loss + CLASSIFIER_WEIGHT * F.binary_cross_entropy_with_logits(
        verdict, has_tumour.float()
    )


def _segmentation_loss(logits: Tensor, labels: Tensor) -> Tensor:
    """Cross-entropy, and soft Dice of the foreground so that outlines count beside grades."""
    log_probabilities = logits.contiguous().log_softmax(1)
    found, truth = 1 - log_probabilities[:, 0].exp(), labels > 0
    overlap = (2 * (found * truth).sum() + 1) / (found.sum() + truth.sum() + 1)
    return F.nll_loss(log_probabilities, labels) + 1 - overlap


@torch.no_grad()
def score(ensemble: Ensemble, data: TrainingData) -> dict[str, float]:
    device = next(ensemble.eval().parameters()).device
    found = label_images(
        lambda batch: ensemble(torch.from_numpy(batch).to(device))[0].cpu().numpy(), data.held_out
    )
    return dice_scores(found, data.held_out, data.tumour_labels)
