"""Trains a hybrid ensemble: from a YAML file to a model folder."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch

from wsiseg.errors import UsageError
from wsiseg.models.card import Card
from wsiseg.models.checker import Checker
from wsiseg.models.cuda import load_ensemble
from wsiseg.models.folder import SCOUT_FOLDER, Model, bundled_names, load_model
from wsiseg.models.hybrid import Ensemble, HybridNetwork
from wsiseg.progress import OnProgress
from wsiseg.records import read_yaml
from wsiseg.results.files import sole_writer
from wsiseg.training.checker import fit_checker
from wsiseg.training.config import TrainingConfig
from wsiseg.training.data import TrainingData, training_data
from wsiseg.training.description import first_card, with_sources
from wsiseg.training.finish import write_model
from wsiseg.training.fit import History, without_denormals
from wsiseg.training.members import fetching, fit_member, new_member
from wsiseg.training.page import write_page
from wsiseg.training.scores import ensemble_scores
from wsiseg.training.sources import Source, load_source, relabelled

log = logging.getLogger(__name__)

CHECKPOINTS = "checkpoints"
# The tumour branch costs a second decoder for every window, so it has to earn its place.
LEAST_TUMOUR_BRANCH_GAIN = 0.005


@dataclass(frozen=True)
class Run:
    """All that one model is trained from."""

    settings: TrainingConfig
    card: Card
    sources: Sequence[Source]
    data: TrainingData
    start: Model | None


def train_ensemble(
    config: str | Path, out: str | Path, on_progress: OnProgress = lambda phase, share: None
) -> Model:
    """Train, export and quantise an ensemble. The same call resumes from the checkpoints."""
    path, out = Path(config), Path(out)
    saved = out / CHECKPOINTS
    if out.exists() and not saved.is_dir() and any(out.iterdir()):
        raise UsageError(f"{out} holds something other than a training run; choose another --out")
    with TemporaryDirectory() as scratch:
        run = prepare(path, Path(scratch))
        saved.mkdir(parents=True, exist_ok=True)
        with sole_writer(out), without_denormals():
            teacher = _teacher(run, saved, on_progress)
            checker = _checker(run, saved, on_progress)
            card = _train(run, teacher, checker, out, saved, partial(on_progress, "training"))
            if steps := run.settings.scout_steps:
                log.info("the scout, for --fast")
                scout, folder = _scout_run(replace(run, card=card)), out / SCOUT_FOLDER
                # Other steps start it afresh, and leave the members alone.
                saved = folder / CHECKPOINTS / f"{steps}-steps"
                _train(scout, teacher, checker, folder, saved, partial(on_progress, "scout"))
    return load_model(out)


def prepare(path: Path, scratch: Path) -> Run:
    settings, start = _with_start(TrainingConfig.checked(read_yaml(path), path), path)
    datasets = [load_source(source, settings.mpp, path, scratch) for source in settings.sources]
    card = first_card(settings, datasets, start, path)
    meanings, sources = relabelled(settings, card, datasets, path)
    card = with_sources(card, settings, sources, start)
    log.info("%s", card.training_data)
    return Run(settings, card, sources, training_data(settings, sources, meanings, card), start)


def _scout_run(run: Run) -> Run:
    settings = run.settings.for_scout()
    own = {key: getattr(settings, key) for key in ("mpp", "architecture", "valid_for")}
    # The model's own card lists the images.
    card = run.card.model_copy(update=own | {"trained_on": {}, "lesion_calibration": None})
    return Run(settings, card, run.sources, run.data.for_scout(), run.start and run.start.scout)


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


def _teacher(run: Run, saved: Path, on_progress: OnProgress) -> HybridNetwork | None:
    if not run.settings.teacher:
        return None
    log.info("the teacher")
    settings, checkpoint = run.settings.for_teacher(), saved / "teacher.pt"
    teacher = new_member(settings, 0, run.card, None, resumed=checkpoint.exists())

    def on_step(step: int) -> None:
        on_progress("teacher", step / settings.steps)

    fit_member(teacher, 0, settings, run.data, checkpoint, on_step)
    return teacher


def _checker(run: Run, saved: Path, on_progress: OnProgress) -> Checker | None:
    """Without other organs to learn from, a fine-tuned model keeps the one that it had."""
    if not run.data.foreign:
        return load_ensemble(run.start).checker if run.start else None
    log.info("the checker")
    settings, checkpoint = run.settings, saved / "checker.pt"
    torch.manual_seed(settings.seed)
    with fetching(encoder := settings.architecture.encoder):
        checker = Checker(encoder, settings.pretrained and not checkpoint.exists())

    def on_step(step: int) -> None:
        on_progress("checker", step / settings.checker_steps)

    fit_checker(checker, settings, run.data, checkpoint, on_step)
    return checker


def _train(
    run: Run,
    teacher: HybridNetwork | None,
    checker: Checker | None,
    out: Path,
    saved: Path,
    on_share: Callable[[float], None],
) -> Card:
    saved.mkdir(parents=True, exist_ok=True)
    members = _fit_members(run, teacher, out, saved, on_share)
    has_branch = bool(run.card.tumour_classes and run.settings.loss_weights.tumour_branch)
    uses_branch = has_branch and _tumour_branch_helps(members, run.data)
    ensemble = Ensemble(members, uses_branch, checker, run.card.checker_shrink)
    return write_model(ensemble, run.card, run.settings, run.sources, run.data, out)


def _fit_members(
    run: Run,
    teacher: HybridNetwork | None,
    out: Path,
    saved: Path,
    on_share: Callable[[float], None],
) -> list[HybridNetwork]:
    members: list[HybridNetwork] = []
    histories: dict[str, History] = {}
    settings, kinds = run.settings, run.settings.architecture.members

    def show(name: str, shown: Sequence[HybridNetwork], history: History) -> None:
        histories[name] = history
        write_page(out, run.card, histories, Ensemble(shown, False), run.data)

    def on_step(step: int) -> None:
        on_share((len(members) - 1 + step / settings.steps) / len(kinds))

    for index, attention in enumerate(kinds):
        name = f"{index + 1}-{attention}"
        checkpoint = saved / f"{name}.pt"
        log.info("member %d of %d: %s", index + 1, len(kinds), attention)
        member = new_member(settings, index, run.card, run.start, resumed=checkpoint.exists())
        members.append(member)
        on_checkpoint = partial(show, name, [member])
        history = fit_member(
            member, index, settings, run.data, checkpoint, on_step, on_checkpoint, teacher
        )
        show(name, members, history)
    return members


def _tumour_branch_helps(members: list[HybridNetwork], data: TrainingData) -> bool:
    without, with_branch = (
        ensemble_scores(Ensemble(members, used), data.held_out, data.meanings)
        for used in (False, True)
    )
    gain = float(np.mean([with_branch[name] - without[name] for name in without]))
    log.info("the tumour branch changes the held-out scores by %+.4f on average", gain)
    return gain > LEAST_TUMOUR_BRANCH_GAIN
