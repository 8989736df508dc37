"""From names in the settings to the methods to run, each checked before any slide is read."""

import logging
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from wsiseg.batch.gpus import usable_gpus
from wsiseg.batch.settings import Settings
from wsiseg.errors import UsageError
from wsiseg.methods.base import Method
from wsiseg.methods.calcifications.method import Breast, Calcifications
from wsiseg.methods.glands.method import Glands
from wsiseg.methods.network import NetworkMethod
from wsiseg.methods.nuclei.method import Nuclei
from wsiseg.methods.regions.method import Regions
from wsiseg.methods.tissue.detector import load_detector
from wsiseg.methods.tissue.method import Tissue
from wsiseg.models.card import SCOUT_STEP, Precision
from wsiseg.models.folder import Model, bundled_names, load_model
from wsiseg.records import suggestion
from wsiseg.results.result import ARTEFACTS_LAYER, UNREADABLE_LAYER

log = logging.getLogger(__name__)

# The methods that need no model, each made from the settings.
MAKERS: dict[str, Callable[[Settings], Method]] = {
    Nuclei.name: lambda settings: Nuclei.of(settings.nuclei),
    Glands.name: lambda settings: Glands.of(settings.glands),
    Regions.name: lambda settings: Regions(settings.region_graph),
    Calcifications.name: lambda settings: Calcifications(settings.calcifications),
}
METHODS = [Tissue.name, *MAKERS]


def choose_tissue(settings: Settings) -> Tissue | Breast:
    if Calcifications.name in settings.method:
        return Breast()
    detector = load_detector(settings.tissue_detector)
    return Tissue(detector=detector, keeps_artefacts=settings.keep_artefacts)


def choose_methods(settings: Settings) -> tuple[Method, ...]:
    """The methods that run after tissue detection, which always runs."""
    if not settings.model and not settings.method:
        raise UsageError(
            f"name what to run: --model {'|'.join(bundled_names())}|FOLDER or --method "
            f"{'|'.join(METHODS)}. A model is only right on its own tissue; see `wsiseg model list`"
        )
    for name in settings.method:
        if name not in METHODS:
            raise UsageError(f"there is no method '{name}'; {suggestion(name, METHODS)}")
    others = {*map(str, settings.model), *settings.method} - {Calcifications.name, Tissue.name}
    if Calcifications.name in settings.method and others:
        raise UsageError(
            f"calcifications is for mammograms and {min(others)} for slides; run them apart"
        )
    if both := {Tissue.name, *(Path(it).name for it in others)} & {*settings.drop}:
        raise UsageError(f"--drop {min(both)}: that is to be computed by this very call")
    models = list({model.folder: model for model in map(load_model, settings.model)}.values())
    on_gpu = _use_gpu(settings, models)
    methods = tuple(_network(model, settings, on_gpu) for model in models)
    names = [layer.name.casefold() for method in methods for layer in method.layers]
    for name in names:
        if names.count(name) > 1 or name in (*METHODS, ARTEFACTS_LAYER, UNREADABLE_LAYER):
            raise UsageError(f"two layers would be named '{name}'; rename the model's folder")
    return *methods, *(make(settings) for name, make in MAKERS.items() if name in settings.method)


def _use_gpu(settings: Settings, models: list[Model]) -> bool:
    is_local = not (settings.scheduler or settings.jobqueue)
    imported = [model.name for model in models if not model.card.architecture]
    if settings.device == "auto":
        suits = models and is_local and not imported and not settings.precision
        if suits and not usable_gpus().ids and usable_gpus().has_driver:
            log.warning("running on the CPU, since %s", usable_gpus().problem)
        return bool(suits and usable_gpus().ids)
    if settings.device == "cpu":
        return False
    if is_local and not usable_gpus().ids:
        raise UsageError(f"--device cuda: {usable_gpus().problem}")
    if imported:
        raise UsageError(
            f"--device cuda: {imported[0]} is an imported graph, which runs on the CPU only"
        )
    if settings.precision:
        raise UsageError("--precision is for the CPU; a GPU runs in half precision")
    return True


def _network(model: Model, settings: Settings, on_gpu: bool) -> NetworkMethod:
    if settings.precision == "int8" and not model.has_checked_int8:
        raise UsageError(f"{model.name} has no int8 file that passed its check against fp32")
    scout = _runnable(_scout_of(model), settings, on_gpu) if settings.fast else None
    return replace(_runnable(model, settings, on_gpu), tta=settings.tta, scout=scout)


def _runnable(model: Model, settings: Settings, on_gpu: bool) -> NetworkMethod:
    in_int8 = model.has_checked_int8 and settings.precision != "fp32"
    on_cpu: Precision = "int8" if in_int8 else "fp32"
    precision, is_named = "fp16" if on_gpu else on_cpu, bool(settings.precision)
    return NetworkMethod(model, model.content_hash(), precision, is_precision_named=is_named)


def _scout_of(model: Model) -> Model:
    """An imported graph scouts for itself, on pixels twice as large as it was made for."""
    if not model.card.architecture:
        return model
    scout, card = model.scout, model.card
    if scout is None:
        raise UsageError(
            f"--fast: {model.name} has no scout; set `scout_steps` in its config and run "
            "`wsiseg train` again, which keeps the members that it has"
        )
    found = scout.card.classes, scout.card.has_boundaries, scout.card.mpp
    if found != (card.classes, card.has_boundaries, card.mpp * SCOUT_STEP):
        raise UsageError(f"--fast: the scout in {scout.folder} belongs to another model")
    return scout
