"""Scores of a network on held-out images, for choosing checkpoints and checking int8."""

from collections.abc import Sequence

import numpy as np
import torch

from wsiseg.datasets.labelled import IGNORE, LabelledImage
from wsiseg.evaluation import metrics
from wsiseg.evaluation.intervals import pooled
from wsiseg.geometry import Array, Region
from wsiseg.methods.base import Outputs
from wsiseg.methods.enlarging import whole_answer
from wsiseg.methods.instances import is_boundary, separate
from wsiseg.models.card import FEATURE_CELL_PX
from wsiseg.models.hybrid import Ensemble
from wsiseg.slides.slide import WHITE
from wsiseg.training.patches import objects_of


def as_batch(images: Sequence[Array]) -> Array:
    return np.stack(images).transpose(0, 3, 1, 2).astype(np.float32) / np.float32(255)


@torch.no_grad()
def answer_of(ensemble: Ensemble, rgb: Array) -> Outputs:
    """The whole image at once, laid on white as the engine does."""
    height, width = rgb.shape[:2]
    padding = [(0, -height % FEATURE_CELL_PX), (0, -width % FEATURE_CELL_PX), (0, 0)]
    batch = torch.from_numpy(as_batch([np.pad(rgb, padding, constant_values=WHITE)]))
    logits = ensemble.eval()(batch.to(next(ensemble.parameters()).device))[0]
    return whole_answer(logits[0].cpu().numpy(), ensemble.classes, Region(0, 0, width, height))


def held_out_scores(
    answers: Sequence[Outputs], images: Sequence[LabelledImage], tumour_labels: Sequence[int]
) -> dict[str, float]:
    """Pooled Dice of all that is not background, and of tumour and objects where there are any."""
    tallies = []
    for answer, image in zip(answers, images, strict=True):
        counts = image.labels != IGNORE
        found, truth = answer["probabilities"].argmax(0) * counts, image.labels * counts
        tally = metrics.pixel_tally("pixel", found > 0, truth > 0)
        tally |= metrics.pixel_tally("tumour", *np.isin([found, truth], tumour_labels))
        if "boundary" in answer:
            objects = separate(found > 0, is_boundary(answer["boundary"]))
            tally |= metrics.gland_tally(objects, objects_of(image), hausdorff=False)
        tallies.append(tally)
    total = pooled(tallies)
    scores = {
        f"{name}_dice": metrics.pixel_figures(name, total)[f"{name}_dice"]
        for name in ["pixel", *["tumour"] * bool(tumour_labels)]
    }
    return scores | (metrics.gland_figures(total) if "true_objects" in total else {})
