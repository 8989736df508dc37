"""Scores of a network on held-out images, for choosing checkpoints and checking int8."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import cv2
import numpy as np
import torch

from wsiseg.datasets.labelled import LabelledImage
from wsiseg.evaluation import metrics
from wsiseg.geometry import Array, Region
from wsiseg.methods.block import Outputs
from wsiseg.methods.instances import is_boundary, separate
from wsiseg.methods.network import most_probable
from wsiseg.methods.upsampling import whole_answer
from wsiseg.models.card import FEATURE_CELL_PX
from wsiseg.models.hybrid import Ensemble
from wsiseg.slides.slide import WHITE
from wsiseg.training.meanings import Meanings
from wsiseg.training.patches import objects_of


def as_batch(images: Sequence[Array]) -> Array:
    return np.stack(images).transpose(0, 3, 1, 2).astype(np.float32) / np.float32(255)


def shrunk(image: LabelledImage, step: int) -> LabelledImage:
    labels = image.labels[step // 2 :: step, step // 2 :: step]
    objects = None if image.objects is None else image.objects[step // 2 :: step, step // 2 :: step]
    rgb = cv2.resize(image.rgb, labels.shape[::-1], interpolation=cv2.INTER_AREA)
    return replace(image, rgb=rgb, labels=labels, mpp=image.mpp * step, objects=objects)


@torch.no_grad()
def answer_of(ensemble: Ensemble, rgb: Array) -> Outputs:
    """The whole image at once, laid on white as the engine does."""
    height, width = rgb.shape[:2]
    padding = [(0, -height % FEATURE_CELL_PX), (0, -width % FEATURE_CELL_PX), (0, 0)]
    batch = torch.from_numpy(as_batch([np.pad(rgb, padding, constant_values=WHITE)]))
    logits = ensemble.eval()(batch.to(next(ensemble.parameters()).device))[0]
    whole = Region(0, 0, width, height)
    return whole_answer(logits[0].float().cpu().numpy(), ensemble.classes, whole)


def ensemble_scores(
    ensemble: Ensemble, held_out: Mapping[str, Sequence[LabelledImage]], meanings: Meanings
) -> dict[str, float]:
    return scores_by_source(
        {
            source: [tally_of(answer_of(ensemble, image.rgb), image, meanings) for image in images]
            for source, images in held_out.items()
        }
    )


def tally_of(answer: Outputs, image: LabelledImage, meanings: Meanings) -> metrics.Tally:
    """Each question is asked only of the pixels whose label settles it."""
    found, labels = most_probable(answer["probabilities"]), image.labels
    tally: metrics.Tally = {}
    for name, said, true, false in [
        ("pixel", found > 0, meanings.is_foreground, meanings.is_background),
        (
            "tumour",
            np.isin(found, meanings.tumour_classes),
            meanings.is_tumour,
            meanings.is_no_tumour,
        ),
    ]:
        tally |= metrics.pixel_tally(name, said & (true | false)[labels], true[labels])
    tally["no_tumour_px"] = int(np.count_nonzero(meanings.is_no_tumour[labels]))
    if "boundary" in answer and (objects := objects_of(image, meanings)).min() >= 0:
        counted = (meanings.is_foreground | meanings.is_background)[labels]
        parted = separate((found > 0) & counted, is_boundary(answer["boundary"]))
        tally |= metrics.gland_tally(parted, objects, hausdorff=False)
    return tally if meanings.tumour_classes else tally | {"no_tumour_px": 0}


def pooled_scores(tallies: Sequence[metrics.Tally]) -> dict[str, float]:
    """What the truth does not hold gets no Dice, since finding nothing would be perfect.

    Images without tumour are scored by the share of them that is not called tumour.
    """
    names = {name for tally in tallies for name in tally}
    total = {name: sum(tally.get(name, 0) for tally in tallies) for name in names}
    scores = {
        f"{name}_dice": metrics.pixel_figures(name, total)[f"{name}_dice"]
        for name in ("pixel", "tumour")
        if total[f"{name}_true_px"]
    }
    if total["no_tumour_px"] and not total["tumour_true_px"]:
        scores["specificity"] = 1 - total["tumour_found_px"] / total["no_tumour_px"]
    return scores | (metrics.gland_figures(total) if total.get("true_objects") else {})


def scores_by_source(tallies: Mapping[str, Sequence[metrics.Tally]]) -> dict[str, float]:
    return {
        f"{source}: {name}" if len(tallies) > 1 else name: score
        for source, own in tallies.items()
        for name, score in pooled_scores(own).items()
    }
