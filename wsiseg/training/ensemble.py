"""Trains a hybrid ensemble: from a YAML file to a model folder."""

import hashlib
import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch

from wsiseg.batch.entry import OnProgress
from wsiseg.datasets.catalogue import load_dataset
from wsiseg.datasets.drawn import drawn_dataset
from wsiseg.datasets.labelled import Dataset, glance
from wsiseg.errors import SlideError, UsageError
from wsiseg.methods.base import require_fine_enough
from wsiseg.methods.instances import CONTACT_PX
from wsiseg.methods.network import COARSEST_SLIDE
from wsiseg.models.card import SCOUT_STEP, Card
from wsiseg.models.folder import SCOUT_FOLDER, Model, bundled_names, load_model
from wsiseg.models.hybrid import Ensemble, HybridNetwork
from wsiseg.records import read_yaml
from wsiseg.results.files import sole_writer
from wsiseg.training.config import TrainingConfig
from wsiseg.training.finish import write_model
from wsiseg.training.fit import History, TrainingData, fit_member
from wsiseg.training.members import new_member
from wsiseg.training.page import write_page
from wsiseg.training.patches import PatchSampler
from wsiseg.training.pool import Pool
from wsiseg.training.split import Split, split_by_patient

log = logging.getLogger(__name__)

CHECKPOINTS = "checkpoints"
# Keys that only describe the model or its use, and so may change between resumptions.
NOT_TRAINING = (
    *("valid_for", "terms", "notes", "window_px", "stride_px", "guard_windows", "guard_margin"),
    "scout_steps",
)
# The tumour branch costs a second decoder for every window, so it has to earn its place.
LEAST_TUMOUR_BRANCH_GAIN = 0.005


def train_ensemble(
    config: str | Path, out: str | Path, on_progress: OnProgress = lambda phase, share: None
) -> Model:
    """Train, export and quantise an ensemble. The same call resumes from the checkpoints."""
    path, out = Path(config), Path(out)
    settings, start = _with_start(TrainingConfig.checked(read_yaml(path), path), path)
    if out.exists() and not (out / CHECKPOINTS).is_dir() and any(out.iterdir()):
        raise UsageError(f"{out} holds something other than a training run; choose another --out")
    with TemporaryDirectory() as scratch:
        dataset = _load_dataset(settings, path, Path(scratch))
        split = split_by_patient(dataset, settings.data, settings.seed)
        card = _first_card(settings, dataset, split, start, path)
        log.info("%s", card.training_data)
        data = training_data(settings, split, card)
        (out / CHECKPOINTS).mkdir(parents=True, exist_ok=True)
        with sole_writer(out):
            _train(settings, card, data, split, start, out, out / CHECKPOINTS, on_progress)
            if settings.scout_steps:
                _train_scout(settings, dataset, split, start, path, out / SCOUT_FOLDER, on_progress)
    return load_model(out)


def _train_scout(
    settings: TrainingConfig,
    dataset: Dataset,
    split: Split,
    start: Model | None,
    path: Path,
    out: Path,
    on_progress: OnProgress,
) -> None:
    log.info("the scout, for --fast")
    settings, start = settings.for_scout(), start.scout if start else None
    card = _first_card(settings, dataset, split, start, path)
    data = replace(training_data(settings, split, card), contact_px=-(-CONTACT_PX // SCOUT_STEP))
    # Other steps start it afresh, and leave the members alone.
    saved = out / CHECKPOINTS / f"{settings.steps}-steps"
    _train(
        settings, card, data, split, start, out, saved, lambda _, share: on_progress("scout", share)
    )


def _train(
    settings: TrainingConfig,
    card: Card,
    data: TrainingData,
    split: Split,
    start: Model | None,
    out: Path,
    checkpoints: Path,
    on_progress: OnProgress,
) -> None:
    checkpoints.mkdir(parents=True, exist_ok=True)
    with _without_denormals():
        members = _fit_members(settings, card, data, start, out, checkpoints, on_progress)
    has_branch = bool(card.tumour_classes and settings.loss_weights.tumour_branch)
    ensemble = Ensemble(members, has_branch and _tumour_branch_helps(members, data))
    write_model(ensemble, card, settings, split, data, out)


@contextmanager
def _without_denormals() -> Iterator[None]:
    """Weights that decay towards zero otherwise slow a processor many times over."""
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(False)


def _with_start(settings: TrainingConfig, path: Path) -> tuple[TrainingConfig, Model | None]:
    if not (name := settings.start_from):
        return settings, None
    start = load_model(name if name in bundled_names() else path.parent / Path(name).expanduser())
    design = start.card.architecture
    if design is None:
        raise UsageError(f"{path}: {name} is an imported graph, which cannot be trained further")
    if "architecture" in settings.model_fields_set and settings.architecture != design:
        raise UsageError(f"{path}: `start_from` brings its own architecture; leave that key out")
    terms = settings.terms
    if "terms" not in settings.model_fields_set:
        terms = start.card.terms
    return settings.model_copy(update={"architecture": design, "terms": terms}), start


def _load_dataset(settings: TrainingConfig, path: Path, scratch: Path) -> Dataset:
    data = settings.data
    if data.kind == "drawn":
        return drawn_dataset(scratch, settings.mpp)
    if data.folder is None:
        raise UsageError(f"{path}: data: say which `folder` holds the images")
    folder = path.parent / data.folder.expanduser()
    return load_dataset(data.kind, folder, "train", data.mpp, data, data.whole_tumour)


def _first_card(
    settings: TrainingConfig, dataset: Dataset, split: Split, start: Model | None, path: Path
) -> Card:
    """All that is known before training, so that a mistake in it costs no time."""
    trained_on, held_out = (
        {example.fingerprint(): example.name for example in part}
        for part in (split.training, split.held_out)
    )
    if twice := sorted(trained_on.keys() & held_out.keys()):
        raise UsageError(f"{trained_on[twice[0]]} and {held_out[twice[0]]} are the same image")
    description = (
        f"{dataset.description}: {len(split.training)} images, "
        f"and {len(split.held_out)} of other patients held out"
    )
    if split.test:
        description += f"; {len(split.test)} more left for testing"
    if start:
        description += f"; fine-tuned from {start.name} ({start.card.training_data})"
        trained_on, held_out = start.card.trained_on | trained_on, start.card.held_out | held_out
    known = {
        "classes": dataset.classes,
        "tumour_classes": dataset.tumour_classes,
        "tumour_bed_classes": dataset.tumour_bed_classes,
        "activation": "none",
        "training_data": description,
        "trained_on": trained_on,
        "held_out": held_out,
    }
    shared = {key: value for key, value in settings if key in Card.model_fields}
    return Card.checked(shared | known, path)


def training_data(settings: TrainingConfig, split: Split, card: Card) -> TrainingData:
    truth = _checked_truth(split, card)
    training, held_out = (
        Pool(part, card.mpp, settings.patch_px, card.tumour_labels, card.normalise_stains)
        for part in (split.training, split.held_out)
    )
    left_out = dict.fromkeys(NOT_TRAINING, True) | {"data": {"folder"}}
    return TrainingData(
        PatchSampler(training, settings.patch_px),
        held_out.fixed_images(settings.window_px),
        card.tumour_labels,
        recipe=settings.model_dump_json(exclude=left_out)
        + " ".join(sorted(card.trained_on))
        + truth,
    )


def _checked_truth(split: Split, card: Card) -> str:
    """A digest of the labels, so that corrected ones never resume a checkpoint of the old."""
    digest, taught = hashlib.sha256(), set()
    for example in (*split.training, *split.held_out):
        with example.open_slide() as slide:
            try:
                require_fine_enough(slide.frame, "the model", card.mpp, COARSEST_SLIDE * card.mpp)
            except SlideError as error:
                raise UsageError(f"{example.path}: {error}") from error
        labels, ids = glance(example)
        digest.update(labels.tobytes() + ids.tobytes())
        if example in split.training:
            taught.update(np.flatnonzero(np.bincount(labels.ravel())).tolist())
    if missing := [name for label, name in enumerate(card.classes) if label not in taught]:
        raise UsageError(f"the training images hold no pixel of the class '{missing[0]}'")
    return digest.hexdigest()


def _fit_members(
    settings: TrainingConfig,
    card: Card,
    data: TrainingData,
    start: Model | None,
    out: Path,
    checkpoints: Path,
    on_progress: OnProgress,
) -> list[HybridNetwork]:
    members: list[HybridNetwork] = []
    histories: dict[str, History] = {}
    kinds = settings.architecture.members

    def show(name: str, shown: Sequence[HybridNetwork], history: History) -> None:
        histories[name] = history
        write_page(out, card, histories, Ensemble(shown, False), data.held_out)

    for index, attention in enumerate(kinds):
        name = f"{index + 1}-{attention}"
        checkpoint = checkpoints / f"{name}.pt"
        log.info("member %d of %d: %s", index + 1, len(kinds), attention)
        members.append(new_member(settings, index, card, start, resumed=checkpoint.exists()))
        history = fit_member(
            members[-1],
            index,
            settings,
            data,
            checkpoint,
            lambda step: on_progress(
                "training", (len(members) - 1 + step / settings.steps) / len(kinds)
            ),
            partial(show, name, members[-1:]),
        )
        show(name, members, history)
    return members


def _tumour_branch_helps(members: list[HybridNetwork], data: TrainingData) -> bool:
    without, with_branch = (data.score(Ensemble(members, used)) for used in (False, True))
    gain = float(np.mean([with_branch[name] - without[name] for name in without]))
    log.info("the tumour branch changes the held-out scores by %+.4f on average", gain)
    return gain > LEAST_TUMOUR_BRANCH_GAIN
