"""The method that runs each kind of model."""

from dataclasses import replace

from wsiseg.errors import UsageError
from wsiseg.methods.instance_models import InstanceMethod
from wsiseg.methods.model_method import ModelMethod, Running
from wsiseg.methods.network import NetworkMethod
from wsiseg.methods.tile_models import TileMethod
from wsiseg.models.card import SCOUT_STEP, Kind, Precision
from wsiseg.models.network import Network

KINDS: dict[Kind, type[ModelMethod]] = {
    "semantic": NetworkMethod,
    "classifier": TileMethod,
    "embedding": TileMethod,
    "instances": InstanceMethod,
}


def model_method(
    model: Network,
    precision: Precision | None = None,
    on_gpu: bool = False,
    tta: bool = False,
    fast: bool = False,
) -> ModelMethod:
    """Without a `precision` it is the fastest that passed its check and that can run here."""
    if precision == "int8" and not model.has_checked_int8:
        raise UsageError(f"{model.name} has no int8 file that passed its check against fp32")
    if precision == "bf16" and not _has_checked_bf16(model):
        raise UsageError(f"{model.name} has not passed a check of bf16; see `model quantize`")
    if (tta or fast) and model.card.kind != "semantic":
        option = "--tta" if tta else "--fast"
        raise UsageError(f"{option} is for semantic models, and {model.name} is not one")
    running = Running("fp16" if on_gpu else precision or _fastest(model), bool(precision), tta)
    if fast:
        scout = _scout_of(model)
        own = precision if scout.has_checked_int8 or scout is model else None
        running = replace(running, scout=model_method(scout, own, on_gpu))
    return KINDS[model.card.kind](model, running)


def _has_checked_bf16(model: Network) -> bool:
    return bool(model.card.bf16_check and model.card.bf16_check.passed)


def _fastest(model: Network) -> Precision:
    if model.has_checked_int8:
        return "int8"
    if not _has_checked_bf16(model):
        return "fp32"
    from wsiseg.models.cpu import has_bf16

    return "bf16" if has_bf16() else "fp32"


def _scout_of(model: Network) -> Network:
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
        raise UsageError(f"--fast: the scout in {scout.files[0]} belongs to another model")
    return scout
