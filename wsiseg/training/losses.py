"""What a hybrid network is asked to get right."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from wsiseg.datasets.labelled import IGNORE
from wsiseg.methods.instances import CONTACT_PX, contacts
from wsiseg.models.card import MEMBER_STRIDE_PX
from wsiseg.models.hybrid import HybridNetwork, enlarge
from wsiseg.training.config import LossWeights
from wsiseg.training.patches import Patch

CONTACT_WEIGHT = 3.0


class Batch(NamedTuple):
    rgb: Tensor
    labels: Tensor
    contacts: Tensor
    has_tumour: Tensor

    @classmethod
    def of(
        cls, patches: Sequence[Patch], tumour_labels: Sequence[int], contact_px: int = CONTACT_PX
    ) -> Batch:
        images, labels, objects = map(np.stack, zip(*patches, strict=True))
        has_tumour = np.isin(labels, tumour_labels).any((1, 2))
        touching = np.stack([contacts(each, contact_px) for each in objects])
        return cls(*map(torch.from_numpy, (images, labels, touching, has_tumour)))


def hybrid_loss(network: HybridNetwork, batch: Batch, weights: LossWeights) -> Tensor:
    chosen = batch.has_tumour & (weights.tumour_branch > 0)
    main, tumour, verdict = network(batch.rgb.permute(0, 3, 1, 2) / 255, chosen)
    loss = _segmentation_loss(main, batch.labels, batch.contacts, network.classes)
    if tumour is not None:
        truth = batch.labels[chosen], batch.contacts[chosen]
        loss = loss + weights.tumour_branch * _segmentation_loss(tumour, *truth, network.classes)
    misjudged = F.binary_cross_entropy_with_logits(verdict.float(), batch.has_tumour.float())
    return loss + weights.classifier * misjudged


def _segmentation_loss(coarse: Tensor, labels: Tensor, contacts: Tensor, classes: int) -> Tensor:
    """Cross-entropy, and soft Dice of the foreground so that outlines count beside grades."""
    logits = enlarge(coarse.float().contiguous(), MEMBER_STRIDE_PX)
    by_class, boundary = logits.split([classes, logits.shape[1] - classes], dim=1)
    log_probabilities, counts = by_class.log_softmax(1), (labels != IGNORE).float()
    wrong = F.nll_loss(log_probabilities, labels.long(), ignore_index=IGNORE, reduction="none")
    missed = _soft_dice_loss(1 - log_probabilities[:, 0].exp(), labels > 0, counts)
    if boundary.numel():
        boundary, truth = boundary.squeeze(1), contacts.float()
        # The gaps between objects are few pixels that decide much.
        wrong = wrong * (1 + truth) + F.binary_cross_entropy_with_logits(
            boundary, truth, counts, reduction="none", pos_weight=truth.new_tensor(CONTACT_WEIGHT)
        )
        missed = missed + _soft_dice_loss(boundary.sigmoid(), truth, counts) / 2
    return wrong.sum() / (counts.sum() + 1) + missed


def _soft_dice_loss(found: Tensor, truth: Tensor, counts: Tensor) -> Tensor:
    found, truth = found * counts, truth * counts
    return 1 - (2 * (found * truth).sum() + 1) / (found.sum() + truth.sum() + 1)
