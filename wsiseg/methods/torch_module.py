"""`from_torch`: a torch module as a method for whole slides."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Literal

from wsiseg.errors import UsageError, needing_extra, one_line
from wsiseg.methods.base import Method
from wsiseg.methods.code_hash import code_hash
from wsiseg.methods.kinds import model_method
from wsiseg.models.card import Activation, Card, Decoder, Kind
from wsiseg.models.folder import meaning_of
from wsiseg.models.network import Network, RunPrecision
from wsiseg.models.options import Options, Scaling, check_answers
from wsiseg.models.runtime import Runtime

if TYPE_CHECKING:
    from torch import nn

log = logging.getLogger(__name__)


def from_torch(
    module: nn.Module,
    *,
    name: str,
    mpp: float,
    window: int | None = None,
    kind: Kind = "semantic",
    classes: Sequence[str] = (),
    mean: Scaling | None = None,
    std: Scaling | None = None,
    stride: int | None = None,
    background: str | None = None,
    tumour_classes: Sequence[str] | None = None,
    activation: Activation | None = None,
    crop: int = 0,
    decoder: Decoder | None = None,
    channels: Sequence[int] | None = None,
    normalise_stains: bool = False,
    accepts: Literal["H&E", "brightfield"] | None = None,
) -> Method:
    """Make a whole-slide method of a torch module, with the weights that it has now.

    It runs on OpenVINO if it converts and then gives the same answers, and else in torch.

    Parameters
    ----------
    module
        Takes float32 (N, 3, y, x) RGB. It is copied, and left as it is.
    name
        Of the method and its layers.
    mpp, window, kind, classes, mean, std, stride, background, tumour_classes
        As for `import_model`. A timm module brings its own `mean`, `std` and `window`.
    activation, crop, decoder, channels, normalise_stains, accepts
        As for `import_model`.

    Returns
    -------
    Method
        For `segment`'s `model` or `method`.

    Examples
    --------
    >>> import torch
    >>> net = torch.nn.Sequential(torch.nn.AdaptiveAvgPool2d(1), torch.nn.Flatten())
    >>> from_torch(net, name="tint", mpp=2, window=64, kind="embedding", mean=0, std=1)
    <Method tint: tint>
    """
    with needing_extra("gpu"):
        from torch import nn

        from wsiseg.models.torch_module import ModuleRuntime, converted, own_config
    if not isinstance(module, nn.Module):
        raise UsageError(f"from_torch needs a torch module, not {type(module).__name__}")
    options = Options(
        mpp=mpp,
        kind=kind,
        window=window,
        stride=stride,
        classes=classes,
        background=background,
        tumour_classes=tumour_classes,
        mean=mean,
        std=std,
        normalise_stains=normalise_stains,
        activation=activation,
        crop=crop,
        decoder=decoder,
        channels=channels,
        accepts=accepts,
    )
    card, module = options.card(own_config(module), name), deepcopy(module).cpu().eval()
    try:
        check_answers(partial(ModuleRuntime, module), card, gives_logits=False)
    except (RuntimeError, AssertionError) as error:
        shape = 1, 3, card.window_px, card.window_px
        raise UsageError(f"{name} fails on an input of {shape} ({one_line(error)})") from error
    try:
        graph = converted(module, card)
    except UsageError as error:
        graph = None
        log.warning("%s runs in torch, since %s", name, error)
    return model_method(_Module(name, card, code_hash(module, meaning_of(card)), module, graph))


@dataclass(frozen=True, eq=False, repr=False)
class _Module(Network):
    name: str
    card: Card
    hash: str
    module: nn.Module | None
    graph: bytes | None

    def content_hash(self) -> str:
        return self.hash

    def ready_for(self, precision: RunPrecision) -> Network:
        in_torch = precision == "fp16" or not self.graph
        return replace(self, graph=None) if in_torch else replace(self, module=None)

    def library(self, precision: RunPrecision) -> str:
        return "openvino" if self.graph else "torch"

    def runtime(self, precision: RunPrecision) -> Runtime:
        if self.graph:
            from wsiseg.models.cpu import CpuRuntime

            return CpuRuntime(self.graph, self.card)
        from wsiseg.models.torch_module import ModuleRuntime

        assert self.module is not None
        return ModuleRuntime(self.module, self.card, "cuda" if precision == "fp16" else "cpu")
