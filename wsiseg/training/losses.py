"""What a hybrid network is asked to get right.

A pixel's loss is the negative log of the probability of all the answers that its label allows.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from wsiseg.datasets.labelled import IGNORE
from wsiseg.methods.instances import contacts
from wsiseg.models.hybrid import HybridNetwork, enlarge
from wsiseg.training.config import LossWeights
from wsiseg.training.meanings import Meanings
from wsiseg.training.patches import Patch

CONTACT_WEIGHT = 3.0
# Added to the logit of an answer that is not allowed.
RULED_OUT = -50.0


class Batch(NamedTuple):
    """The truth is that of every second row and column, which makes the loss far cheaper."""

    rgb: Tensor
    labels: Tensor
    # 1 where objects touch, 0 where they do not, and -1 where that is not known.
    contacts: Tensor
    places: Tensor

    @classmethod
    def of(cls, patches: Sequence[Patch]) -> Batch:
        images, labels, objects, places = map(np.stack, zip(*patches, strict=True))
        touching = -((objects < 0) | (labels == IGNORE)).astype(np.int8)
        for ids, own in zip(objects, touching, strict=True):
            if ids.max() > 0:
                own |= contacts(ids)
        # Patches take turns at the even and the odd ones, so that outlines are not shifted.
        labels, touching = (
            np.stack([each[n % 2 :: 2, n % 2 :: 2] for n, each in enumerate(maps)])
            for maps in (labels, touching)
        )
        return cls(*map(torch.from_numpy, (images, labels, touching, places)))


class _Truth(NamedTuple):
    """(N, H, W) maps, and `barred` (N, answers, H, W) to add to logits."""

    barred: Tensor
    counts: Tensor
    is_foreground: Tensor
    is_background: Tensor
    contacts: Tensor


class HybridLoss(torch.nn.Module):
    """With a `shrink`, the network sees each patch in so many times larger pixels."""

    def __init__(
        self,
        meanings: Meanings,
        weights: LossWeights,
        teacher: HybridNetwork | None = None,
        shrink: int = 1,
    ) -> None:
        super().__init__()
        self.weights, self.shrink, self.teacher = weights, shrink, teacher
        self.barred = _table(np.where(meanings.allowed, 0, RULED_OUT).astype(np.float32))
        self.is_tumour, self.is_no_tumour = map(_table, (meanings.is_tumour, meanings.is_no_tumour))
        self.is_foreground = _table(meanings.is_foreground)
        self.is_background = _table(meanings.is_background)
        self.foreground = _table(np.flatnonzero(meanings.part_of))
        self.tumour = _table(np.flatnonzero(np.isin(meanings.part_of, meanings.tumour_classes)))

    def forward(self, network: HybridNetwork, batch: Batch) -> tuple[Tensor, Tensor]:
        """The loss, and the share of each patch that is called tumour and cannot be."""
        rgb, labels = batch.rgb.permute(0, 3, 1, 2) / 255, batch.labels.long()
        has_tumour, no_tumour = self.is_tumour[labels].flatten(1).any(1), self.is_no_tumour[labels]
        chosen = has_tumour & (self.weights.tumour_branch > 0)
        seen = F.avg_pool2d(rgb, self.shrink) if self.shrink > 1 else rgb
        main, tumour, verdict = network(seen, chosen)
        truth = _Truth(
            self.barred[labels].permute(0, 3, 1, 2),
            labels != IGNORE,
            self.is_foreground[labels],
            self.is_background[labels],
            batch.contacts,
        )
        loss, chances = self._segmentation(main, truth)
        if tumour is not None:
            own = _Truth(*(each[chosen] for each in truth))
            loss = loss + self.weights.tumour_branch * self._segmentation(tumour, own)[0]
        is_known = has_tumour | no_tumour.flatten(1).all(1)
        misjudged = F.binary_cross_entropy_with_logits(
            verdict.float(), has_tumour.float(), is_known.float()
        )
        loss = loss + self.weights.classifier * misjudged
        if self.teacher:
            loss = loss + self.weights.teacher * self._from_teacher(self.teacher, rgb, main, truth)
        called_tumour = chances.detach()[:, self.tumour].sum(1) > 0.5
        return loss, (called_tumour & no_tumour).float().mean((1, 2))

    def _segmentation(self, coarse: Tensor, truth: _Truth) -> tuple[Tensor, Tensor]:
        """With soft Dice of the foreground, so that outlines count beside grades."""
        logits = enlarge(coarse.float().contiguous(), truth.counts.shape[-1] // coarse.shape[-1])
        answers = truth.barred.shape[1]
        log_chances = logits[:, :answers].log_softmax(1)
        wrong, chances = -(log_chances + truth.barred).logsumexp(1), log_chances.exp()
        is_known = truth.is_foreground | truth.is_background
        missed = _soft_dice_loss(chances[:, self.foreground].sum(1), truth.is_foreground, is_known)
        if logits.shape[1] > answers:
            boundary, touches, is_known = logits[:, -1], truth.contacts > 0, truth.contacts >= 0
            # The gaps between objects are few pixels that decide much.
            misplaced = F.binary_cross_entropy_with_logits(
                boundary,
                touches.float(),
                torch.where(touches, CONTACT_WEIGHT, is_known.float()),
                reduction="none",
            )
            wrong = wrong * (1 + touches) + misplaced
            missed = missed + _soft_dice_loss(boundary.sigmoid(), touches, is_known) / 2
        return _mean(wrong, truth.counts) + missed, chances

    def _from_teacher(
        self, teacher: HybridNetwork, rgb: Tensor, logits: Tensor, truth: _Truth
    ) -> Tensor:
        """The teacher chooses only among the answers that the label allows."""
        with torch.no_grad():
            taught = F.avg_pool2d(teacher.eval().segment(rgb).float(), self.shrink)
        step = truth.counts.shape[-1] // logits.shape[-1]
        cells = _Truth(*(each[..., step // 2 :: step, step // 2 :: step] for each in truth))
        logits, answers = logits.float(), cells.barred.shape[1]
        wanted = (taught[:, :answers] + cells.barred).softmax(1)
        wrong = F.cross_entropy(logits[:, :answers], wanted, reduction="none")
        if logits.shape[1] > answers:
            wrong = wrong + F.binary_cross_entropy_with_logits(
                logits[:, -1], taught[:, -1].sigmoid(), reduction="none"
            )
        return _mean(wrong, cells.counts)


def _table(values: np.ndarray) -> Tensor:
    return torch.nn.Buffer(torch.from_numpy(values))


def _mean(values: Tensor, counts: Tensor) -> Tensor:
    return (values * counts).sum() / counts.sum().clamp(min=1)


def _soft_dice_loss(found: Tensor, truth: Tensor, counts: Tensor) -> Tensor:
    found, truth = found * counts, truth & counts
    return 1 - (2 * (found * truth).sum() + 1) / (found.sum() + truth.sum() + 1)
