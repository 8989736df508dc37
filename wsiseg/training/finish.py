"""From a fitted ensemble to a model folder: both graphs, their checks, the cuts and the card."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from wsiseg.evaluation.metrics import Tally
from wsiseg.methods.inference import answer_for
from wsiseg.methods.network import most_probable
from wsiseg.models.card import Card, Precision, PrecisionCheck
from wsiseg.models.cpu import CpuRuntime
from wsiseg.models.familiarity import save_familiarity
from wsiseg.models.folder import CARD_FILE, FAMILIARITY_FILE, GRAPH_FILES, write_card
from wsiseg.models.hybrid import Ensemble
from wsiseg.training.calibration import lesion_calibration, with_cuts
from wsiseg.training.config import TrainingConfig
from wsiseg.training.data import TrainingData
from wsiseg.training.export import export_graph
from wsiseg.training.guard import fit_familiarity
from wsiseg.training.int8 import CALIBRATION_WINDOWS, judge_int8, write_int8
from wsiseg.training.patches import PatchSampler
from wsiseg.training.scores import pooled_scores, scores_by_source, tally_of
from wsiseg.training.sources import Source

log = logging.getLogger(__name__)


def write_model(
    ensemble: Ensemble,
    card: Card,
    settings: TrainingConfig,
    sources: Sequence[Source],
    data: TrainingData,
    out: Path,
) -> Card:
    log.info("exporting and quantising")
    for stale in (CARD_FILE, FAMILIARITY_FILE):  # Until its card is back, the folder is no model.
        (out / stale).unlink(missing_ok=True)
    graphs = {precision: out / file for precision, file in GRAPH_FILES.items()}
    export_graph(ensemble, card, graphs["fp32"])
    rng, side = np.random.default_rng(settings.seed), card.window_px
    sampler = PatchSampler(data.pool, side * data.shrink, data.meanings)
    windows = (
        cv2.resize(sampler.patch(rng).rgb, (side, side), interpolation=cv2.INTER_AREA)
        for _ in range(CALIBRATION_WINDOWS)
    )
    write_int8(graphs["fp32"], card, windows, graphs["int8"])
    runtimes = {precision: CpuRuntime(graph, card) for precision, graph in graphs.items()}
    scores, check = _check_int8(runtimes, card, data)
    log.info("int8 against fp32: %s", check)
    measured: dict[str, Any] = {
        "uses_tumour_branch": ensemble.use_tumour_branch,
        "held_out_scores": {name: round(score, 4) for name, score in scores.items()},
        "int8_check": check,
    }
    if not card.domain_check:
        log.info("measuring what the training tissue looks like")
        early, splits = ensemble.early_features(), [source.split for source in sources]
        statistics = fit_familiarity(runtimes, early, splits, data.meanings, card, settings)
        save_familiarity(out / FAMILIARITY_FILE, statistics)
    if data.shrink == 1:  # A scout's answers are judged by its model's cuts.
        measured |= _calibrated(runtimes["int8" if check.passed else "fp32"], card, data)
    write_card(out, card := card.model_copy(update=measured))
    return card


def _calibrated(runtime: CpuRuntime, card: Card, data: TrainingData) -> dict[str, Any]:
    log.info("calibrating on the held-out patients")
    check = card.domain_check
    if check and data.foreign:
        check = with_cuts(check, runtime, card, data.own_held_out, data.foreign_held_out)
    lesions = lesion_calibration(runtime, card, data.held_out_images, data.meanings)
    return {"domain_check": check, "lesion_calibration": lesions}


def _check_int8(
    runtimes: dict[Precision, CpuRuntime], card: Card, data: TrainingData
) -> tuple[dict[str, float], PrecisionCheck]:
    """The float graph's scores on the held-out images, and how int8 compares."""
    scores, overall, labels = {}, {}, {}
    for precision, runtime in runtimes.items():
        tallies: dict[str, list[Tally]] = {source: [] for source in data.held_out}
        found = []
        for source, images in data.held_out.items():
            for image in images:
                answer = answer_for(runtime, card, image.rgb)
                tallies[source].append(tally_of(answer, image, data.meanings))
                found.append(most_probable(answer["probabilities"]).ravel())
        scores[precision], labels[precision] = scores_by_source(tallies), np.concatenate(found)
        overall[precision] = pooled_scores([each for own in tallies.values() for each in own])
    # On a few images, one gland that joins or parts moves the object scores by more than any limit.
    by_pixel = [name for name in overall["fp32"] if not name.startswith("object")]
    change = max(
        (abs(overall["fp32"][name] - overall["int8"][name]) for name in by_pixel), default=0
    )
    return scores["fp32"], judge_int8(labels["fp32"], labels["int8"], change)
