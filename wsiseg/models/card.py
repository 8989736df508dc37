"""The card of a model: what it takes, what it gives, and what it is good for."""

import re
from collections.abc import Sequence
from typing import Literal, Self

from pydantic import Field, PositiveFloat, model_validator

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
Precision = Literal["fp32", "int8"]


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


class Int8Check(Strict):
    """How the int8 file compared with fp32, on images that did not calibrate it."""

    # Against the truth where there was one, or else against the probabilities of fp32.
    largest_dice_change: float
    pixel_agreement: float
    passed: bool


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
    classes: tuple[str, ...] = Field(min_length=2, max_length=255)
    tumour_classes: tuple[str, ...] = ()
    # The tumour bed apart from its viable tumour, for a model that labels it.
    tumour_bed_classes: tuple[str, ...] = ()
    # Finer kinds of tissue in the order of their labels, each with the class that it is part of.
    compartments: dict[str, str] = Field(default_factory=dict, max_length=255)
    # Those that belong to the whole tumour where they touch a lesion, such as pools of mucin.
    adjoining_compartments: tuple[str, ...] = ()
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
    architecture: Architecture | None = None
    uses_tumour_branch: bool = False
    int8_check: Int8Check | None = None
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
        if self.channels and sorted(self.channels) != list(range(len(self.classes))):
            raise ValueError("channels must name each of the graph's channels once")
        if unknown := {*self.tumour_classes, *self.tumour_bed_classes} - set(self.classes[1:]):
            raise ValueError(f"{sorted(unknown)} are not among the classes after the background")
        if len(set(self.classes)) < len(self.classes) or not all(self.classes):
            raise ValueError("every class needs a name of its own")
        if self.compartments and set(self.compartments.values()) != set(self.classes):
            raise ValueError("every compartment needs one of the classes, and every class one")
        if self.compartments and len(self.compartments) == len(self.classes):
            raise ValueError("compartments must part at least one class")
        if self.answer_labels[0]:
            raise ValueError("the first compartment must be the glass, and part of the background")
        if unknown := set(self.adjoining_compartments) - set(self.compartments):
            raise ValueError(f"{sorted(unknown)} are not among the compartments")
        if self.architecture and (self.window_px | self.stride_px) % FEATURE_CELL_PX:
            raise ValueError(f"window_px and stride_px must be multiples of {FEATURE_CELL_PX}")
        return self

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
    def checker_shrink(self) -> float:
        return self.domain_check.mpp / self.mpp if self.domain_check else 1

    @property
    def output_names(self) -> tuple[str, ...]:
        """Of the graph, as a runtime gives them."""
        if not self.architecture:
            return ("probabilities",)
        names = "logits", "members", "checks" if self.domain_check else "features"
        return (*names, "compartments") if self.compartments else names
