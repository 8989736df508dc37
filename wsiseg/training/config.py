"""The settings of a training run, as its YAML file states them."""

import os
from pathlib import Path
from typing import Literal, Self

from pydantic import Field, model_validator

from wsiseg.datasets.catalogue import DataConfig, Kind
from wsiseg.errors import UsageError
from wsiseg.models.card import FEATURE_CELL_PX, SCOUT_STEP, Architecture
from wsiseg.records import Strict


class SourceConfig(DataConfig):
    """One source of training data, and what its labels mean."""

    kind: Kind | Literal["drawn", "tiles", "slides"]  # type: ignore[assignment]
    name: str = ""
    weight: float = Field(1, gt=0)
    # The share of its patches that are drawn on tumour, if it has any.
    tumour_share: float = Field(0.5, gt=0, lt=1)
    # For each of its own classes, the classes or compartments that such a pixel may be.
    means: dict[str, str | tuple[str, ...]] = Field(default_factory=dict)
    # Whether its labels keep touching objects apart, and so can teach boundaries.
    objects: bool = True
    # Whether it trades colours with the other sources, which another stain must not.
    recolour: bool = True
    # `other` teaches the check of the organ and nothing else. `unknown` teaches all but that.
    organ: Literal["own", "other", "unknown"] = "own"
    # For `slides`: their class, which of them, and outlines of other classes.
    label: str = "anything"
    files: dict[str, float | None] = Field(default_factory=dict)
    outlines: Path | None = None

    @property
    def teaches_members(self) -> bool:
        """Slides without any label still show the checker what their organ looks like."""
        is_bare = self.kind == "slides" and self.label == "anything" and not self.outlines
        return self.organ != "other" and not is_bare


class LossWeights(Strict):
    """Beside the main branch's 1. With the first two at 0, the network is a U-Net."""

    tumour_branch: float = Field(0.5, ge=0)
    classifier: float = Field(0.2, ge=0)
    teacher: float = Field(1, ge=0)


class Teacher(Strict):
    """A larger network, trained first, that tells the members what partial labels leave open."""

    encoder: str = "convnext_tiny.fb_in22k"
    decoder_channels: tuple[int, ...] = Field((256, 128, 64, 48), min_length=1, max_length=4)
    steps: int = Field(gt=0)
    learning_rate: float = Field(3e-4, gt=0)


class TrainingConfig(Strict):
    data: SourceConfig | tuple[SourceConfig, ...]
    # The model's own. With a single source they are that source's.
    classes: tuple[str, ...] = ()
    tumour_classes: tuple[str, ...] | None = None
    tumour_bed_classes: tuple[str, ...] = ()
    compartments: dict[str, str] = Field(default_factory=dict)
    adjoining_compartments: tuple[str, ...] = ()
    stroma_compartments: tuple[str, ...] = ()
    tells_muscle_apart: bool = False
    marks_lumens: bool = False
    mpp: float = Field(gt=0)
    architecture: Architecture = Architecture()
    pretrained: bool = True
    # A bundled model or a model folder to fine-tune. It brings its own architecture.
    start_from: str | None = None
    teacher: Teacher | None = None
    # Give each slide the same stains first, in training and in use.
    normalise_stains: bool = False
    window_px: int = Field(512, gt=0, multiple_of=FEATURE_CELL_PX)
    stride_px: int = Field(448, gt=0, multiple_of=FEATURE_CELL_PX)
    patch_px: int = Field(256, gt=0, multiple_of=FEATURE_CELL_PX)
    # Smaller patches for the early steps, which learn as much from them for less.
    early_patch_px: int | None = Field(None, gt=0, multiple_of=FEATURE_CELL_PX)
    batch_size: int = Field(8, ge=2)
    steps: int = Field(1000, gt=0)
    checkpoint_every: int = Field(100, gt=0)
    learning_rate: float = Field(1e-3, gt=0)
    loss_weights: LossWeights = LossWeights()
    # The share of patches drawn where a slide had false tumour before the last checkpoint.
    hard_negative_share: float = Field(0.1, ge=0, lt=1)
    seed: int = Field(0, ge=0)
    # With sources of other organs: what the model's own is called, and steps to tell them apart.
    organ: str = "the tissue that the model was trained on"
    least_sure_um2: float = Field(0, ge=0)
    checker_steps: int = Field(1000, gt=0)
    # Without: windows that familiar tissue's statistics are fitted on, and a factor on their cuts.
    guard_windows: int = Field(200, ge=4)
    guard_margin: float = Field(1.0, gt=0)
    # Steps for the scout, without which the model refuses `--fast`.
    scout_steps: int = Field(0, ge=0)
    valid_for: str = "not stated"
    terms: str = "not stated"
    notes: tuple[str, ...] = ()

    @model_validator(mode="before")
    @classmethod
    def _one_source_or_several(cls, values: object) -> object:
        """Each is checked on its own, so that a mistake is not reported for both forms."""
        if isinstance(values, dict) and isinstance(data := values.get("data"), dict | list):
            if isinstance(data, dict):
                return values | {"data": SourceConfig.checked(data, "data")}
            sources = (
                SourceConfig.checked(it, f"data, source {n}") for n, it in enumerate(data, 1)
            )
            return values | {"data": tuple(sources)}
        return values

    @model_validator(mode="after")
    def _names_its_classes(self) -> Self:
        if not any(source.teaches_members for source in self.sources):
            raise ValueError("data: at least one source must be labelled, and of its own organ")
        if (len(self.sources) > 1 or self.compartments) and not (self.classes or self.start_from):
            raise ValueError("name the model's `classes`, with the background first")
        return self

    @property
    def sources(self) -> tuple[SourceConfig, ...]:
        return self.data if isinstance(self.data, tuple) else (self.data,)

    def for_teacher(self) -> TrainingConfig:
        assert self.teacher
        design = self.teacher.model_dump(include={"encoder", "decoder_channels"})
        changes = {
            "architecture": self.architecture.model_copy(update=design | {"members": ("scse",)}),
            "steps": self.teacher.steps,
            "learning_rate": self.teacher.learning_rate,
            "loss_weights": LossWeights(tumour_branch=0, classifier=0),
            "seed": self.seed + 1,
        }
        return self.model_copy(update=changes)

    def for_scout(self) -> TrainingConfig:
        """One member without the deepest stage, which sees as far in its larger pixels."""
        widths = self.architecture.decoder_channels
        design = {"decoder_channels": widths[1:] or widths, "members": ("scse",)}
        changes = {
            "mpp": self.mpp * SCOUT_STEP,
            "architecture": self.architecture.model_copy(update=design),
            "steps": self.scout_steps,
            "loss_weights": self.loss_weights.model_copy(update={"tumour_branch": 0}),
            "valid_for": "The first pass of `--fast` for the model whose folder it is in.",
        }
        return self.model_copy(update=changes)


def folder_beside(config: Path, folder: Path) -> Path:
    """A folder that a training file names, with its variables filled in."""
    expanded = os.path.expandvars(folder)
    if expanded.startswith("$"):
        raise UsageError(f"{config}: the variable in {folder} is not set")
    return config.parent / Path(expanded).expanduser()
