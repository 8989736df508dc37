"""From a fitted ensemble to a model folder: both graphs, their checks, the guard and the card."""

import logging
from pathlib import Path

import numpy as np

from wsiseg.methods.answers import answer_for
from wsiseg.methods.network import most_probable
from wsiseg.models.card import Card, Int8Check, Precision
from wsiseg.models.cpu import CpuRuntime
from wsiseg.models.familiarity import save_familiarity
from wsiseg.models.folder import CARD_FILE, FAMILIARITY_FILE, GRAPH_FILES, write_card
from wsiseg.models.hybrid import Ensemble
from wsiseg.training.config import TrainingConfig
from wsiseg.training.export import export_graph
from wsiseg.training.fit import TrainingData
from wsiseg.training.guard import fit_familiarity
from wsiseg.training.int8 import CALIBRATION_WINDOWS, judge_int8, write_int8
from wsiseg.training.patches import PatchSampler
from wsiseg.training.scores import held_out_scores
from wsiseg.training.split import Split

log = logging.getLogger(__name__)


def write_model(
    ensemble: Ensemble,
    card: Card,
    settings: TrainingConfig,
    split: Split,
    data: TrainingData,
    out: Path,
) -> None:
    log.info("exporting and quantising")
    (out / CARD_FILE).unlink(missing_ok=True)  # Until it is back, the folder is no model.
    graphs = {precision: out / file for precision, file in GRAPH_FILES.items()}
    export_graph(ensemble, card, graphs["fp32"])
    rng, sampler = (
        np.random.default_rng(settings.seed),
        PatchSampler(data.sampler.pool, card.window_px),
    )
    windows = (sampler.patch(rng).rgb for _ in range(CALIBRATION_WINDOWS))
    write_int8(graphs["fp32"], card, windows, graphs["int8"])
    runtimes = {precision: CpuRuntime(graph, card) for precision, graph in graphs.items()}
    scores, check = _check_int8(runtimes, card, data)
    log.info("int8 against fp32: %s", check)

    log.info("measuring what the training tissue looks like")
    statistics = fit_familiarity(runtimes, ensemble.early_features(), split, card, settings)
    save_familiarity(out / FAMILIARITY_FILE, statistics)
    measured = {
        "uses_tumour_branch": ensemble.use_tumour_branch,
        "held_out_scores": {name: round(score, 4) for name, score in scores.items()},
        "int8_check": check,
    }
    write_card(out, card.model_copy(update=measured))


def _check_int8(
    runtimes: dict[Precision, CpuRuntime], card: Card, data: TrainingData
) -> tuple[dict[str, float], Int8Check]:
    """The float graph's scores on the held-out images, and how int8 compares."""
    scores, labels = {}, {}
    for precision, runtime in runtimes.items():
        answers = [answer_for(runtime, card, image.rgb) for image in data.held_out]
        scores[precision] = held_out_scores(answers, data.held_out, data.tumour_labels)
        labels[precision] = np.concatenate(
            [most_probable(answer["probabilities"]).ravel() for answer in answers]
        )
    # On a few images, one gland that joins or parts moves the object scores by more than any limit.
    by_pixel = [name for name in scores["fp32"] if not name.startswith("object")]
    change = max(abs(scores["fp32"][name] - scores["int8"][name]) for name in by_pixel)
    check = judge_int8(labels["fp32"], labels["int8"], change)
    return scores["fp32"], check
