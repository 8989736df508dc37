"""`train`: from a YAML file to a model folder."""

import logging
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch

from wsiseg.datasets.drawn import drawn_dataset
from wsiseg.datasets.glas import load_glas
from wsiseg.datasets.labelled import Dataset, LabelledImage
from wsiseg.errors import UsageError
from wsiseg.geometry import Array
from wsiseg.methods.network import label_image
from wsiseg.models.card import Card, Int8Check
from wsiseg.models.cpu import CpuRuntime
from wsiseg.models.folder import (
    CARD_FILE,
    FAMILIARITY_FILE,
    GRAPH_FILES,
    Model,
    load_model,
    write_card,
)
from wsiseg.models.hybrid import Ensemble
from wsiseg.records import read_yaml
from wsiseg.training.config import TrainingConfig
from wsiseg.training.export import export_graphs
from wsiseg.training.fit import TrainingData, fit_member, score
from wsiseg.training.guard import fit_familiarity
from wsiseg.training.patches import PatchSampler, at_resolution
from wsiseg.training.scores import as_batch, dice_scores

log = logging.getLogger(__name__)

CHECKPOINTS = "checkpoints"
CALIBRATION_WINDOWS = 24
LARGEST_INT8_DICE_CHANGE = 0.005
LEAST_INT8_AGREEMENT = 0.98
# The tumour branch costs a second decoder for every window, so it has to earn its place.
LEAST_TUMOUR_BRANCH_GAIN = 0.005


def train(config: str | Path, out: str | Path) -> Model:
    """Train, export and quantise an ensemble. The same call resumes from the checkpoints."""
    path, out = Path(config), Path(out)
    settings = TrainingConfig.checked(read_yaml(path), path)
    dataset = _load_dataset(settings, path)
    training, held_out = _split(dataset, settings, path)
    card = _first_card(settings, dataset, training, held_out, path)
    if out.is_dir() and any(out.iterdir()) and not (out / CHECKPOINTS).is_dir():
        raise UsageError(
            f"{out} holds something other than this training run; choose another --out"
        )
    (out / CHECKPOINTS).mkdir(parents=True, exist_ok=True)
    # Weights that decay towards zero otherwise slow a processor many times over.
    torch.set_flush_denormal(True)
    sampler = PatchSampler(training, settings.mpp, settings.patch_px)
    data = TrainingData(
        sampler,
        [at_resolution(image, settings.mpp) for image in held_out],
        len(card.classes),
        card.tumour_labels,
    )
    members = [
        fit_member(settings, index, data, out / CHECKPOINTS / f"{index}-{attention}.pt")
        for index, attention in enumerate(settings.architecture.members)
    ]
    without, with_branch = (score(Ensemble(members, used), data) for used in (False, True))
    log.info("held out, without the tumour branch: %s; with it: %s", without, with_branch)
    uses_branch = bool(
        np.mean([with_branch[name] - without[name] for name in without]) > LEAST_TUMOUR_BRANCH_GAIN
    )
    ensemble = Ensemble(members, uses_branch)

    log.info("exporting and quantising")
    (out / CARD_FILE).unlink(missing_ok=True)  # Until it is back, the folder is no model.
    rng, windows = (
        np.random.default_rng(settings.seed),
        PatchSampler(training, settings.mpp, settings.window_px),
    )
    calibration = (as_batch([windows.patch(rng)[0]]) for _ in range(CALIBRATION_WINDOWS))
    export_graphs(
        ensemble,
        settings.window_px,
        calibration,
        out / GRAPH_FILES["fp32"],
        out / GRAPH_FILES["int8"],
    )
    runtimes = {precision: CpuRuntime(out / file, card) for precision, file in GRAPH_FILES.items()}
    scores, check = _check_int8(runtimes["fp32"], runtimes["int8"], card, data.held_out)
    log.info("int8 against fp32: %s", check)

    log.info("measuring what the training tissue looks like")
    usable = [runtimes["fp32"], *[runtimes["int8"]] * check.passed]
    fit_familiarity(usable, ensemble.early_features(), training, held_out, settings).save(
        out / FAMILIARITY_FILE
    )
    measured = {"uses_tumour_branch": uses_branch, "held_out_scores": scores, "int8_check": check}
    write_card(out, card.model_copy(update=measured))
    return load_model(out)


def _load_dataset(settings: TrainingConfig, path: Path) -> Dataset:
    if settings.data.kind == "drawn":
        return drawn_dataset(settings.mpp)
    if settings.data.folder is None:
        raise UsageError(f"{path}: data: GlaS needs a `folder`")
    return load_glas(path.parent / settings.data.folder.expanduser())


def _split(
    dataset: Dataset, settings: TrainingConfig, path: Path
) -> tuple[list[LabelledImage], list[LabelledImage]]:
    chosen = {str(patient) for patient in settings.data.held_out_patients}
    patients = {image.patient for image in dataset.images}
    if not chosen < patients:
        raise UsageError(
            f"{path}: held_out_patients must be some, not all, of {', '.join(sorted(patients))}"
        )
    return (
        [image for image in dataset.images if image.patient not in chosen],
        [image for image in dataset.images if image.patient in chosen],
    )


def _first_card(
    settings: TrainingConfig,
    dataset: Dataset,
    training: list[LabelledImage],
    held_out: list[LabelledImage],
    path: Path,
) -> Card:
    """All that is known before training, so that a mistake in it costs no time."""
    shared = {key: value for key, value in settings if key in Card.model_fields}
    known = {
        "classes": dataset.classes,
        "tumour_classes": dataset.tumour_classes,
        "output": "probabilities",
        "training_data": f"{dataset.description}: {len(training)} images, "
        f"and {len(held_out)} of other patients held out",
        "trained_on": [image.name for image in training],
        "held_out": [image.name for image in held_out],
    }
    return Card.checked(shared | known, path)


def _check_int8(
    fp32: CpuRuntime, int8: CpuRuntime, card: Card, images: Sequence[LabelledImage]
) -> tuple[dict[str, float], Int8Check]:
    """The float graph's scores on the held-out images, and how int8 compares."""

    def labels(runtime: CpuRuntime) -> Array:
        return np.concatenate([label_image(runtime, card, image.rgb).ravel() for image in images])

    exact, quick = labels(fp32), labels(int8)
    scores, int8_scores = (
        dice_scores(found, images, card.tumour_labels) for found in (exact, quick)
    )
    change = max(abs(scores[name] - int8_scores[name]) for name in scores)
    agreement = float(np.mean(exact == quick))
    passed = change <= LARGEST_INT8_DICE_CHANGE and agreement >= LEAST_INT8_AGREEMENT
    check = Int8Check(
        largest_dice_change=round(change, 5), pixel_agreement=round(agreement, 5), passed=passed
    )
    return {name: round(value, 4) for name, value in scores.items()}, check
