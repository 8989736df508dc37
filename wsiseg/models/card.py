"""The card of a model: what it takes, what it gives, and what it is good for."""

from typing import Literal, Self

from pydantic import Field, model_validator

from wsiseg.records import Strict

CARD_FORMAT_VERSION = 1
MEMBER_STRIDE_PX = 4
FEATURE_CELL_PX = 64

Attention = Literal["skm", "scse"]
Precision = Literal["fp32", "int8"]


class Architecture(Strict):
    """Enough to rebuild a hybrid ensemble in torch."""

    encoder: str = "resnet18.a1_in1k"
    # One width per encoder stage from the deepest to stride 4; fewer widths truncate the encoder.
    decoder_channels: tuple[int, ...] = Field((128, 64, 32), min_length=1, max_length=4)
    members: tuple[Attention, ...] = Field(("skm", "scse"), min_length=1, max_length=7)


class Int8Check(Strict):
    """How the int8 file compared with fp32 on held-out images."""

    largest_dice_change: float
    pixel_agreement: float
    passed: bool


class Card(Strict):
    format_version: int = CARD_FORMAT_VERSION
    classes: tuple[str, ...] = Field(min_length=2, max_length=255)
    tumour_classes: tuple[str, ...] = ()
    # The tumour bed apart from its viable tumour, for a model that labels it.
    tumour_bed_classes: tuple[str, ...] = ()
    mpp: float = Field(ge=0.01, le=1000)
    window_px: int = Field(gt=0, le=4096)
    stride_px: int = Field(gt=0)
    # Applied to RGB in 0..1 before the graph.
    mean: tuple[float, float, float] = (0.0, 0.0, 0.0)
    std: tuple[float, float, float] = (1.0, 1.0, 1.0)
    output: Literal["logits", "probabilities"] = "logits"
    architecture: Architecture | None = None
    uses_tumour_branch: bool = False
    int8_check: Int8Check | None = None
    valid_for: str = "not stated"
    terms: str = "not stated"
    notes: tuple[str, ...] = ()
    training_data: str = "not stated"
    trained_on: tuple[str, ...] = ()
    held_out: tuple[str, ...] = ()
    held_out_scores: dict[str, float] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if self.format_version > CARD_FORMAT_VERSION:
            raise ValueError(f"format version {self.format_version} needs a newer wsiseg")
        if self.stride_px > self.window_px:
            raise ValueError("stride_px is larger than window_px, which would leave gaps")
        if unknown := {*self.tumour_classes, *self.tumour_bed_classes} - set(self.classes[1:]):
            raise ValueError(f"{sorted(unknown)} are not among the classes after the background")
        if len(set(self.classes)) < len(self.classes) or not all(self.classes):
            raise ValueError("every class needs a name of its own")
        if self.architecture and (self.window_px | self.stride_px) % FEATURE_CELL_PX:
            raise ValueError(f"window_px and stride_px must be multiples of {FEATURE_CELL_PX}")
        return self

    @property
    def tumour_labels(self) -> list[int]:
        return [self.classes.index(name) for name in self.tumour_classes]

    @property
    def tumour_bed_labels(self) -> list[int]:
        return [self.classes.index(name) for name in self.tumour_bed_classes]
