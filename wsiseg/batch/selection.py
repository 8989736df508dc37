"""From the settings to the methods to run, each checked before any slide is read."""

import logging
from collections.abc import Sequence
from copy import copy
from pathlib import Path

from wsiseg.batch.settings import Settings
from wsiseg.cluster.gpus import usable_gpus
from wsiseg.errors import UsageError
from wsiseg.methods.base import Foreground, Method
from wsiseg.methods.description import check_description, figures_of
from wsiseg.methods.kinds import model_method
from wsiseg.methods.model_method import ModelMethod
from wsiseg.methods.registry import Found, find_method, method_names, settings_key
from wsiseg.methods.tissue.detector import load_detector
from wsiseg.methods.tissue.method import Tissue
from wsiseg.models.folder import bundled_names, load_model
from wsiseg.models.network import Network
from wsiseg.results.cases import CASE_COLUMNS
from wsiseg.results.result import ARTEFACTS_LAYER, TISSUE_LAYER, UNREADABLE_LAYER
from wsiseg.results.rows import SLIDE_COLUMNS
from wsiseg.results.summary import STANDING_FIGURES

log = logging.getLogger(__name__)


def choose_foreground(settings: Settings, methods: Sequence[Method]) -> Foreground:
    if methods and (own := methods[0].foreground):
        return own
    detector = load_detector(settings.tissue_detector)
    return Tissue(detector=detector, keeps_artefacts=settings.keep_artefacts)


def choose_methods(settings: Settings) -> tuple[Method, ...]:
    """The methods that run after the foreground is found, the models first."""
    if not settings.model and not settings.method:
        raise UsageError(
            f"name what to run: --model {'|'.join(bundled_names())}|FOLDER or --method "
            f"{'|'.join(method_names())}. A model is only right on its own tissue; "
            "see `wsiseg model list`"
        )
    models, others = _models_and_others(settings)
    on_gpu = _use_gpu(settings, models)
    # `tta` and `fast` are for semantic models, and are refused only where there is none.
    semantic = [model for model in models if model.card.kind == "semantic"] or models
    methods: list[Method] = [
        model_method(model, settings.precision, on_gpu, settings.tta, settings.fast)
        if model in semantic
        else model_method(model, settings.precision, on_gpu)
        for model in models
    ]
    methods += [_with_settings(found, settings) for found in others]
    for method in methods:
        check_description(method)
    _check_names(methods, settings)
    _require_one_foreground(methods)
    return tuple(methods)


def _models_and_others(settings: Settings) -> tuple[list[Network], list[Found]]:
    asked = [load_model(it) if isinstance(it, str | Path) else it for it in settings.model]
    for each in settings.method:
        if each != Foreground.name:
            asked.append(find_method(each) if isinstance(each, str | Path) else each)
    models: list[Network] = []
    others: list[Found] = []
    for each in asked:
        if isinstance(each, ModelMethod | Network):
            if (model := each.source if isinstance(each, ModelMethod) else each) not in models:
                models.append(model)
        elif each not in others:
            others.append(each)
    return models, others


def _with_settings(found: Found, settings: Settings) -> Method:
    if not hasattr(found, "name"):
        raise UsageError("a method needs a `name`")
    own = settings.of_methods.get(settings_key(found))
    given = {name: getattr(own, name) for name in own.model_fields_set} if own else {}
    if isinstance(found, type):
        return found(**given)
    if given:
        raise UsageError(f"'{found.name}' has its settings already; give them to its constructor")
    # What its code uses may have changed since the last run.
    method = copy(found)
    vars(method).pop("code_hash", None)
    return method


def _check_names(methods: list[Method], settings: Settings) -> None:
    if both := {TISSUE_LAYER, *(method.name for method in methods)} & {*settings.drop}:
        raise UsageError(f"--drop {min(both)}: that is to be computed by this very call")
    taken = {TISSUE_LAYER, ARTEFACTS_LAYER, UNREADABLE_LAYER}
    columns = {*SLIDE_COLUMNS, *CASE_COLUMNS} - {*STANDING_FIGURES}
    for method in methods:
        installed = method_names() if isinstance(method, ModelMethod) else []
        for name in (layer.name.casefold() for layer in method.layers):
            if name in taken or name in installed:
                what = "the model's folder" if installed else "the method"
                raise UsageError(f"two layers would be named '{name}'; rename {what}")
            taken.add(name)
        if clashing := columns & {figure.name for figure in figures_of(method)}:
            raise UsageError(
                f"'{method.name}' would have the figure {min(clashing)}, "
                "which is one of wsiseg's own columns; rename it"
            )


def _require_one_foreground(methods: list[Method]) -> None:
    for method in methods:
        if type(method.foreground) is not type(methods[0].foreground):
            one, other = sorted([methods[0], method], key=lambda it: it.foreground is None)
            raise UsageError(
                f"{one.name} is for {one.accepts} images with a foreground of its own, "
                f"and {other.name} is not; run them apart"
            )


def _use_gpu(settings: Settings, models: list[Network]) -> bool:
    cpu_only = [model.name for model in models if not model.runs_on_gpu]
    if settings.device == "auto":
        suits = models and settings.is_local and not cpu_only and not settings.precision
        if suits and not usable_gpus().ids and usable_gpus().has_driver:
            log.warning("running on the CPU, since %s", usable_gpus().problem)
        return bool(suits and usable_gpus().ids)
    if settings.device == "cpu":
        return False
    if settings.is_local and not usable_gpus().ids:
        raise UsageError(f"--device cuda: {usable_gpus().problem}")
    if cpu_only:
        raise UsageError(
            f"--device cuda: {cpu_only[0]} is an imported graph, which runs on the CPU only"
        )
    if settings.precision:
        raise UsageError("--precision is for the CPU; a GPU runs in half precision")
    return True
