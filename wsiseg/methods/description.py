"""Checks what a method says of itself, before any slide is read."""

from dataclasses import replace
from typing import get_args

from wsiseg.errors import UsageError
from wsiseg.figures import Figure, usual_figures
from wsiseg.layers import FINDINGS, types_of
from wsiseg.methods.base import Accepts, Method

FINEST_MPP, COARSEST_MPP = 0.01, 1000


def figures_of(method: Method) -> list[Figure]:
    """Each with the name of its layer."""
    figures = usual_figures(method.layers) if method.figures is None else method.figures
    return [replace(it, layer=it.layer or method.layers[0].name) for it in figures]


def check_description(method: Method) -> None:
    if problem := _problem(method):
        raise UsageError(f"the method '{method.name}' {problem}")


def _problem(method: Method) -> str | None:
    layers = {layer.name: layer for layer in getattr(method, "layers", ())}
    if not layers or len(layers) < len(method.layers):
        return "needs `layers`, each with a name of its own"
    for name in layers:
        if name != method.name and not name.startswith(f"{method.name}."):
            return (
                f"cannot have the layer '{name}'; name it '{method.name}' or '{method.name}.{name}'"
            )
    if method.mpp is not None and not FINEST_MPP <= method.mpp <= COARSEST_MPP:
        return f"needs an `mpp` from {FINEST_MPP} to {COARSEST_MPP}"
    if not method.margin_um >= 0:
        return "needs a `margin_um` of 0 or more"
    if method.accepts not in get_args(Accepts):
        return f"accepts '{method.accepts}'; choose from {', '.join(get_args(Accepts))}"
    for figure in figures_of(method):
        if figure.layer not in layers or layers[figure.layer].role not in FINDINGS:
            return f"has no answer '{figure.layer}' to measure {figure.name} on"
        own = layers[figure.layer]
        if reason := figure.why_not_of(own, types_of(own, method.layers)):
            return f"cannot measure {figure.name}, since {reason}"
    return None
