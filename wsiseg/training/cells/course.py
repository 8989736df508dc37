"""What the network of cells is asked to get right, and how it is scored."""

import hashlib
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from wsiseg.datasets.nuclei import TRUTH_SCALE, NucleusField
from wsiseg.evaluation.metrics import nuclei_scores
from wsiseg.geometry import Array
from wsiseg.methods.decoders import decoded, object_types
from wsiseg.models.card import Card
from wsiseg.training.cells.config import CellTraining
from wsiseg.training.cells.network import SHAPE_MAPS, CellNetwork, scaled
from wsiseg.training.cells.patches import CellSampler
from wsiseg.training.fit import Course
from wsiseg.training.pool import Place

FLOW_WEIGHT, TYPE_WEIGHT = 0.6, 0.6


def cell_course(
    network: CellNetwork,
    settings: CellTraining,
    card: Card,
    sampler: CellSampler,
    held_out: Sequence[NucleusField],
) -> Course:
    def draw(rng: np.random.Generator, step: int, hard: Sequence[Place]) -> Sequence[Tensor]:
        patches = [sampler.patch(rng) for _ in range(settings.batch_size)]
        return [torch.from_numpy(np.stack(each)) for each in zip(*patches, strict=True)]

    def loss(batch: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
        return _loss(network(scaled(batch[0])).float(), *batch[1:]), torch.zeros(0, 4)

    def score() -> dict[str, float]:
        answers = [network.maps(torch.from_numpy(field.rgb)).numpy() for field in held_out]
        return field_scores(answers, held_out, card)

    described = {"terms", "notes", "valid_for", "data", "self_training", "tumour_types"}
    recipe = settings.model_dump_json(exclude=described) + str(sorted(card.trained_on))
    pace = settings.steps, settings.checkpoint_every, settings.learning_rate
    digest = hashlib.sha256(recipe.encode()).hexdigest()
    return Course(digest, (settings.seed, 0), *pace, draw, loss, score)


def _loss(maps: Tensor, inside: Tensor, flows: Tensor, has_flow: Tensor, types: Tensor) -> Tensor:
    logits, chances = maps[:, 2], maps[:, 2].sigmoid()
    loss = F.binary_cross_entropy_with_logits(logits, inside.float())
    loss = loss + 1 - (2 * (chances * inside).sum() + 1) / (chances.sum() + inside.sum() + 1)
    astray = F.smooth_l1_loss(maps[:, :2], flows, reduction="none").sum(1)
    loss = loss + FLOW_WEIGHT * (astray * has_flow).sum() / has_flow.sum().clamp(1)
    if maps.shape[1] == SHAPE_MAPS:
        return loss
    wrong = F.cross_entropy(maps[:, SHAPE_MAPS:], types - 1, ignore_index=-1, reduction="sum")
    return loss + TYPE_WEIGHT * wrong / (types > 0).sum().clamp(1)


def field_scores(
    answers: Sequence[Array], fields: Sequence[NucleusField], card: Card
) -> dict[str, float]:
    """The mean PQ and AJI, and the share of typed pixels that were found and typed rightly."""
    scores, right, typed = [], 0, 0
    for maps, field in zip(answers, fields, strict=True):
        ids = decoded(maps, card)
        scores.append(nuclei_scores(enlarged(ids), field.ids))
        if card.object_types:
            found = enlarged(object_types(ids, maps, card))
            is_judged = (found > 0) & (field.types > 0)
            right += int((found == field.types)[is_judged].sum())
            typed += int(is_judged.sum())
    means = {name: float(np.mean([each[name] for each in scores])) for name in ("pq", "aji")}
    return means | ({"type_accuracy": float(right / typed)} if typed else {})


def enlarged(pixels: Array) -> Array:
    return pixels.repeat(TRUTH_SCALE, 0).repeat(TRUTH_SCALE, 1)
