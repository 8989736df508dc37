"""From what a user says of a network to its card, and a check that the network agrees."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from wsiseg.errors import UsageError
from wsiseg.geometry import Array
from wsiseg.models.card import (
    IMAGENET_MEAN,
    IMAGENET_STD,
    TUMOUR_NAME,
    Activation,
    Card,
    Decoder,
    Kind,
    tumour_names,
)
from wsiseg.models.runtime import Runtime
from wsiseg.records import suggestion

SUM_TOLERANCE = 1e-3
H_AND_E = [(242, 242, 242), (230, 150, 195), (90, 50, 140), (200, 90, 150)]
# Of a window, where no stride is given.
USUAL_STRIDES: dict[Kind, float] = {"semantic": 0.875, "instances": 0.75}
type Scaling = float | Sequence[float] | Literal["imagenet"]


@dataclass(frozen=True)
class OwnConfig:
    """What came with a network. The user's word goes before it."""

    mean: Scaling | None = None
    std: Scaling | None = None
    window: int | None = None
    classes: Sequence[str] = ()
    activation: Activation | None = None
    terms: str = "not stated"


@dataclass(frozen=True)
class Options:
    """As `import_model` describes them."""

    mpp: float
    kind: Kind = "semantic"
    window: int | None = None
    stride: int | None = None
    classes: Sequence[str] = ()
    background: str | None = None
    tumour_classes: Sequence[str] | None = None
    tumour_bed_classes: Sequence[str] = ()
    mean: Scaling | None = None
    std: Scaling | None = None
    normalise_stains: bool = False
    activation: Activation | None = None
    crop: int = 0
    decoder: Decoder | None = None
    channels: Sequence[int] | None = None
    accepts: Literal["H&E", "brightfield"] | None = None

    def card(self, own: OwnConfig, origin: object) -> Card:
        if not (window := self.window or own.window):
            raise UsageError(f"{origin}: give the side of its input as --window")
        usual_stride = round((window - 2 * self.crop) * USUAL_STRIDES.get(self.kind, 1))
        values = {
            "kind": self.kind,
            "mpp": self.mpp,
            "window_px": window,
            "stride_px": usual_stride if self.stride is None else self.stride,
            "crop_px": self.crop,
            "mean": _three(own.mean if self.mean is None else self.mean, IMAGENET_MEAN, origin),
            "std": _three(own.std if self.std is None else self.std, IMAGENET_STD, origin),
            "normalise_stains": self.normalise_stains,
            "activation": self.activation or own.activation or self._usual_activation,
            "decoder": self.decoder,
            "accepts": self.accepts or ("brightfield" if self.kind == "embedding" else "H&E"),
            "tumour_bed_classes": self.tumour_bed_classes,
            "terms": own.terms,
        }
        return Card.checked(values | self._classes(own), origin)

    @property
    def _usual_activation(self) -> Activation:
        if self.kind == "embedding" or self.decoder == "stardist":
            return "none"
        return "sigmoid" if self.decoder else "softmax"

    def _classes(self, own: OwnConfig) -> dict[str, Any]:
        classes = self.classes or own.classes
        if self.kind == "instances":
            return {"classes": classes or ("background", "object"), "channels": self.channels}
        if self.channels:
            raise UsageError("--channels is for a model of instances")
        if self.kind == "semantic":
            values = _background_first(classes, self.background)
            usual = tumour_names(values["classes"])
        else:
            values, usual = {"classes": classes}, tumour_names(["", *classes])
        tumour = usual if self.tumour_classes is None else self.tumour_classes
        return values | {"tumour_classes": tumour}


def _three(given: Scaling | None, imagenet: Sequence[float], origin: object) -> object:
    if given is None:
        raise UsageError(
            f"{origin} does not say how its input is scaled, and a guess would give wrong answers; "
            "give --mean and --std: `imagenet`, or 0 and 1 for plain RGB from 0 to 1"
        )
    if isinstance(given, str):
        return imagenet if given.lower() == "imagenet" else given
    return [given] * 3 if isinstance(given, int | float) else given


def _background_first(classes: Sequence[str], background: str | None) -> dict[str, Any]:
    if len(classes) < 2:
        raise UsageError("name at least two classes, the background among them")
    if background is None:
        background = next((n for n in classes if n.lower() == "background"), classes[0])
        if TUMOUR_NAME.fullmatch(background):
            raise UsageError(f"'{background}' comes first; say which class is the --background")
    if background not in classes:
        raise UsageError(f"there is no class '{background}'; {suggestion(background, [*classes])}")
    order = sorted(range(len(classes)), key=lambda channel: classes[channel] != background)
    return {"classes": [classes[n] for n in order], "channels": order if order[0] else None}


def check_answers(runtime_for: Callable[[Card], Runtime], card: Card, gives_logits: bool) -> None:
    """A second softmax flattens the probabilities, and a second sigmoid labels everything."""
    runtime_for(card)
    if gives_logits and card.activation != "none":
        return
    raw = runtime_for(card.model_copy(update={"activation": "none"}))
    [answer] = raw.run(trial_pictures(card.window_px)).values()
    if not np.isfinite(answer).all():
        raise UsageError("the graph gives values that are no numbers; check --mean and --std")
    if card.kind == "embedding" or (card.decoder == "hover" and answer.shape[1] == 4):
        return
    if card.decoder:
        answer = answer[:, [2 if card.decoder == "cellpose" else 0]]
    if card.kind == "semantic":
        _check_softmax_axis(answer)
    in_range = answer.min() >= -SUM_TOLERANCE and answer.max() <= 1 + SUM_TOLERANCE
    if card.activation == "none" and not in_range:
        raise UsageError("the graph gives values outside 0..1; use --activation softmax or sigmoid")
    if card.activation != "none" and in_range:
        kind = "probabilities" if _sums_to_one(answer, 1) else "a sigmoid's probabilities"
        raise UsageError(f"the graph gives {kind} already; use --activation none")


def _check_softmax_axis(answer: Array) -> None:
    for axis, name in ((2, "height"), (3, "width")):
        for each in (answer[:, 1:], np.exp(answer[:, 1:].clip(max=1))):
            if each.min() >= 0 and _sums_to_one(each, axis):
                raise UsageError(f"the graph's softmax runs along the {name}, not over the classes")


def trial_pictures(side: int) -> Array:
    """Noise, black, white and bands of H&E's colours: logits leave 0..1 on at least one."""
    noise = np.random.default_rng(0).integers(256, size=(side, side, 3), dtype=np.uint8)
    bands = np.array(H_AND_E, np.uint8)[np.indices((side, side)).sum(axis=0) // 16 % len(H_AND_E)]
    return np.stack([noise, noise * 0, noise | 255, bands])


def _sums_to_one(answer: Array, axis: int) -> bool:
    return bool(np.abs(answer.sum(axis=axis) - 1).max() < SUM_TOLERANCE)
