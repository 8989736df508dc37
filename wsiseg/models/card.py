"""The card of a model: what it takes, what it gives, and what it is good for."""

import re
from collections.abc import Sequence
from typing import Literal, Self

from pydantic import Field, PositiveFloat, model_validator

from wsiseg.errors import UsageError
from wsiseg.records import Strict

CARD_FORMAT_VERSION = 2
MEMBER_STRIDE_PX = 4
FEATURE_CELL_PX = 64
# A scout, which makes the first pass of `--fast`, has pixels so many times as large as its model's.
SCOUT_STEP = 2
IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_STD = (0.229, 0.224, 0.225)

TUMOUR_NAME = re.compile(r"(viable[ _-])?tumou?r", re.IGNORECASE)

Attention = Literal["skm", "scse", "plain"]
Activation = Literal["softmax", "sigmoid", "none"]
Precision = Literal["fp32", "bf16", "int8"]
Kind = Literal["semantic", "classifier", "embedding", "instances"]
Decoder = Literal["stardist", "cellpose", "hover"]
# How many channels each decoder takes, and an embedding has.
MAP_COUNTS: dict[Decoder | None, Sequence[int]] = {
    "stardist": range(4, 258),
    "cellpose": [3],
    "hover": [3, 4],
    None: range(1, 65_537),
}
OUTPUTS: dict[Kind, str] = {
    "semantic": "probabilities",
    "classifier": "probabilities",
    "embedding": "features",
    "instances": "maps",
}


def tumour_names(classes: Sequence[str]) -> tuple[str, ...]:
    """The classes that are tumour unless a user says otherwise."""
    return tuple(name for name in classes[1:] if TUMOUR_NAME.fullmatch(name))


class Architecture(Strict):
    """Enough to rebuild a hybrid ensemble in torch."""

    encoder: str = "resnet18.tv_in1k"
    # One width per encoder stage from the deepest to stride 4; fewer widths truncate the encoder.
    decoder_channels: tuple[int, ...] = Field((128, 64, 32), min_length=1, max_length=4)
    members: tuple[Attention, ...] = Field(("skm", "scse"), min_length=1, max_length=7)
    # One more output, the boundaries between objects, by which touching ones are told apart.
    boundaries: bool = False


class PrecisionCheck(Strict):
    """How a lower precision compared with fp32, on images that did not calibrate it."""

    # Against the truth where there was one, or else against the probabilities of fp32.
    largest_dice_change: float | None = None
    pixel_agreement: float | None = None
    # For a classifier, the share of tiles with the same class. For an embedding, the worst tile.
    tile_agreement: float | None = None
    least_cosine: float | None = None
    # For instances: the F1 of the objects that both find, with one type.
    object_agreement: float | None = None
    passed: bool

    def in_words(self, name: str) -> str:
        if self.least_cosine is not None:
            return f"The least cosine similarity of {name} and fp32 is {self.least_cosine:.4f}."
        if self.object_agreement is not None:
            return f"{name} and fp32 agree on {self.object_agreement:.2%} of the objects."
        if self.tile_agreement is not None:
            return f"{name} gives the class of fp32 on {self.tile_agreement:.2%} of the tiles."
        return (
            f"{name} gives the labels of fp32 on {self.pixel_agreement:.2%} of the pixels, and "
            f"moves a class's expected Dice by at most {self.largest_dice_change:.4f}."
        )


class LesionCalibration(Strict):
    """From a lesion's certainty to the chance that it is real: see `models/confidence.py`."""

    slope: float
    intercept: float
    # The held-out lesions that it was fitted on.
    true_lesions: int
    false_lesions: int


class DomainCheck(Strict):
    """The cuts of a check that learned from other organs: see `models/domain.py`."""

    # What a slide must be, as in "this slide is not ...".
    domain: str
    # The checker's.
    encoder: str
    mpp: float = Field(gt=0)
    slide_cut: float = Field(gt=0, lt=1)
    area_cut: float = Field(gt=0, lt=1)
    foreign_cases: int
    # A slide of the organ holds so much that the model is sure is no background.
    least_sure_um2: float = Field(0, ge=0)


class Card(Strict):
    format_version: int = CARD_FORMAT_VERSION
    kind: Kind = "semantic"
    # An embedding has none, and a classifier's first need not be a background.
    classes: tuple[str, ...] = Field((), max_length=255)
    tumour_classes: tuple[str, ...] = ()
    # The tumour bed apart from its viable tumour, for a model that labels it.
    tumour_bed_classes: tuple[str, ...] = ()
    # Finer kinds of tissue in the order of their labels, each with the class that it is part of.
    compartments: dict[str, str] = Field(default_factory=dict, max_length=255)
    # Those that belong to the whole tumour where they touch a lesion, such as pools of mucin.
    adjoining_compartments: tuple[str, ...] = ()
    # Those that the tumour-stroma ratio takes for stroma, and whether muscle is kept out of them.
    stroma_compartments: tuple[str, ...] = ()
    tells_muscle_apart: bool = False
    # Whether its tumour labels may cover empty space, which is then no viable tumour.
    marks_lumens: bool = False
    mpp: float = Field(ge=0.01, le=1000)
    window_px: int = Field(gt=0, le=4096)
    stride_px: int = Field(gt=0)
    # Applied to RGB in 0..1 before the graph.
    mean: tuple[float, float, float] = (0.0, 0.0, 0.0)
    std: tuple[PositiveFloat, PositiveFloat, PositiveFloat] = (1.0, 1.0, 1.0)
    # Each slide is given the reference's stains first (Macenko et al. 2009).
    normalise_stains: bool = False
    # What turns the graph's output into probabilities.
    activation: Activation = "softmax"
    # The graph's channel for each class, if they are in another order.
    channels: tuple[int, ...] | None = None
    # The answer leaves out so much of the window on every side.
    crop_px: int = Field(0, ge=0)
    # What makes objects of the maps of a model of instances.
    decoder: Decoder | None = None
    # For `cellpose`: an object whose mean logit is lower is dropped.
    least_object_logit: float | None = None
    # Each has a logit in the last channels, after the decoder's maps.
    object_types: tuple[str, ...] = Field((), max_length=127)
    # Those that are tumour cells where they lie in another model's tumour.
    tumour_types: tuple[str, ...] = ()
    accepts: Literal["H&E", "brightfield"] = "H&E"
    architecture: Architecture | None = None
    uses_tumour_branch: bool = False
    int8_check: PrecisionCheck | None = None
    bf16_check: PrecisionCheck | None = None
    lesion_calibration: LesionCalibration | None = None
    domain_check: DomainCheck | None = None
    valid_for: str = "not stated"
    terms: str = "not stated"
    notes: tuple[str, ...] = ()
    training_data: str = "not stated"
    # The name of each image, by a fingerprint of its pixels.
    trained_on: dict[str, str] = Field(default_factory=dict)
    held_out: dict[str, str] = Field(default_factory=dict)
    # By source, the patients that took no part in training or in any choice.
    test_patients: dict[str, tuple[str, ...]] = Field(default_factory=dict)
    held_out_scores: dict[str, float] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if self.format_version > CARD_FORMAT_VERSION:
            raise ValueError(f"format version {self.format_version} needs a newer wsiseg")
        if self.stride_px > self.answer_px:
            raise ValueError(
                f"a stride of {self.stride_px} px would leave gaps between answers of "
                f"{self.answer_px} px"
            )
        self._check_kind()
        if self.kind != "semantic":
            return self
        if self.channels and sorted(self.channels) != list(range(len(self.classes))):
            raise ValueError("channels must name each of the graph's channels once")
        if unknown := {*self.tumour_classes, *self.tumour_bed_classes} - set(self.classes[1:]):
            raise ValueError(f"{sorted(unknown)} are not among the classes after the background")
        if self.compartments and set(self.compartments.values()) != set(self.classes):
            raise ValueError("every compartment needs one of the classes, and every class one")
        if self.compartments and len(self.compartments) == len(self.classes):
            raise ValueError("compartments must part at least one class")
        if self.answer_labels[0]:
            raise ValueError("the first compartment must be the glass, and part of the background")
        if unknown := {*self.adjoining_compartments, *self.stroma_compartments} - {
            *self.compartments
        }:
            raise ValueError(f"{sorted(unknown)} are not among the compartments")
        if self.architecture and (self.window_px | self.stride_px) % FEATURE_CELL_PX:
            raise ValueError(f"window_px and stride_px must be multiples of {FEATURE_CELL_PX}")
        return self

    def _check_kind(self) -> None:
        if len(set(self.classes)) < len(self.classes) or not all(self.classes):
            raise ValueError("every class needs a name of its own")
        if self.kind == "embedding" and self.classes:
            raise ValueError("an embedding has no classes")
        if self.kind != "embedding" and len(self.classes) < 2:
            raise ValueError("name at least two classes")
        if (self.kind == "instances") != bool(self.decoder):
            raise ValueError("the kind `instances` and a decoder go together")
        if self.object_types and not self.decoder:
            raise ValueError("only a model of instances has types of objects")
        if len({*self.object_types} - {""}) < len(self.object_types):
            raise ValueError("every type needs a name of its own")
        if unknown := {*self.tumour_types} - {*self.object_types}:
            raise ValueError(f"{sorted(unknown)} are not among the types")
        if self.decoder and self.answer_px - self.stride_px < 2:
            raise ValueError("windows must overlap by twice an object's size; lower the stride")
        if self.kind != "semantic" and (self.architecture or self.compartments):
            raise ValueError("only a semantic model has an architecture or compartments")
        if self.crop_px and self.kind in ("classifier", "embedding"):
            raise ValueError("a model of tiles has nothing to crop")

    def check_answer(self, shape: list[int]) -> None:
        """Of an imported network for one window. A sigmoid may give the background no channel."""
        sides, counts = [self.window_px, self.answer_px], [len(self.classes)]
        advice = "check --kind, --classes and --window, and give --crop for a smaller answer"
        if self.kind in ("classifier", "embedding"):
            sides = [1]
        if self.decoder == "stardist":
            sides += [self.answer_px // step for step in (2, 4) if self.answer_px % step == 0]
        if self.kind in ("embedding", "instances"):
            counts = [count + len(self.object_types) for count in MAP_COUNTS[self.decoder]]
        elif self.activation != "softmax":
            counts.append(len(self.classes) - 1)
        elif shape[1:2] == [1]:
            advice = "for a single channel give --activation sigmoid, or none for a probability"
        is_square = len(shape) == 4 and shape[0] == 1 and shape[2] == shape[3]
        if not (is_square and shape[1] in counts and shape[2] in sides):
            wanted = [1, counts[0], *[sides[-1] if sides == [1] else self.answer_px] * 2]
            raise UsageError(f"the graph gives {shape}, but the options need {wanted}; {advice}")

    @property
    def answer_px(self) -> int:
        return self.window_px - 2 * self.crop_px

    @property
    def has_boundaries(self) -> bool:
        return bool(self.architecture and self.architecture.boundaries)

    @property
    def tumour_labels(self) -> list[int]:
        return [self.classes.index(name) for name in self.tumour_classes]

    @property
    def tumour_bed_labels(self) -> list[int]:
        return [self.classes.index(name) for name in self.tumour_bed_classes]

    @property
    def answer_labels(self) -> list[int]:
        """The class of each compartment, or without any, the classes themselves."""
        return [self.classes.index(name) for name in self.compartments.values() or self.classes]

    @property
    def finest_classes(self) -> tuple[str, ...]:
        return tuple(self.compartments) or self.classes

    @property
    def stroma_labels(self) -> list[int]:
        """Among `finest_classes`. Unless the card says which they are, one that is named so."""
        named = [it for it in self.finest_classes if it.casefold() == "stroma"]
        return [*map(self.finest_classes.index, self.stroma_compartments or named)]

    @property
    def checker_shrink(self) -> float:
        return self.domain_check.mpp / self.mpp if self.domain_check else 1

    @property
    def output_names(self) -> tuple[str, ...]:
        """Of the graph, as a runtime gives them."""
        if not self.architecture:
            return (OUTPUTS[self.kind],)
        names = "logits", "members", "checks" if self.domain_check else "features"
        return (*names, "compartments") if self.compartments else names
