"""EBHI-Seg's figures: how well epithelium is outlined, and which of it is called tumour."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from wsiseg.datasets.labelled import Dataset, Example
from wsiseg.evaluation.field_scores import AGREEMENT, ScoredField, figure_name, pool_fields
from wsiseg.evaluation.fields import FieldAnswer
from wsiseg.evaluation.outputs import Scores
from wsiseg.evaluation.parallel import in_parallel
from wsiseg.evaluation.ratios import quotients, summed
from wsiseg.geometry import Array
from wsiseg.methods.network import NetworkMethod
from wsiseg.progress import OnProgress

CARCINOMA = "Adenocarcinoma"
BENIGN = ("Normal", "Polyp")
HEADLINES = ("tumour_dice", "gland_dice", "benign_gland_dice")


def score_ebhi(
    dataset: Dataset,
    examples: Sequence[Example],
    method: NetworkMethod,
    workers: int | None,
    on_progress: OnProgress,
) -> Scores:
    fields = in_parallel(partial(_scored, dataset, method), examples, workers, on_progress)
    scores = pool_fields(dataset, fields, "specimens")
    return replace(scores, figures=scores.led_by(HEADLINES))


def _scored(dataset: Dataset, method: NetworkMethod, example: Example) -> ScoredField:
    with example.open() as (slide, read_truth):
        whole = slide.grid().region
        labels = FieldAnswer(method, slide, whole).labels(method.name, whole)
        truth = read_truth(slide.grid(), whole)[0]
    tumour_label = dataset.classes.index(dataset.tumour_classes[0])
    epithelium, glands = truth > 0, labels > 0
    tumour = np.isin(labels, method.model.card.tumour_labels)
    own = {
        "gland_dice": _dice(glands, epithelium),
        "called_tumour": (int((tumour & epithelium).sum()), int(epithelium.sum())),
    }
    ratios = {figure_name(example.group, name): ratio for name, ratio in own.items()}
    if example.group == CARCINOMA:
        ratios["tumour_dice"] = _dice(tumour, epithelium)
    if example.group in BENIGN:
        ratios["gland_dice"] = own["gland_dice"]
        ratios["benign_gland_dice"] = _dice(glands & ~tumour, epithelium)
    agreement = np.mean((glands == epithelium) & (tumour == (truth == tumour_label)))
    columns = dict.fromkeys(own) | quotients(summed([own])) | {AGREEMENT: float(agreement)}
    found = np.where(tumour, tumour_label, glands).astype(np.uint8)
    return ScoredField(example, truth, found, ratios, columns, example.patient)


def _dice(found: Array, truth: Array) -> tuple[int, int]:
    return 2 * int((found & truth).sum()), int(found.sum() + truth.sum())
