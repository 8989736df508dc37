"""The settings of a training run, as its YAML file states them."""

from pathlib import Path
from typing import Literal

from pydantic import Field

from wsiseg.datasets.own import Legend
from wsiseg.models.card import FEATURE_CELL_PX, Architecture
from wsiseg.records import Strict
from wsiseg.slides.pixel_size import STATED_MPP


class DataConfig(Legend):
    kind: Literal["paip", "crag", "glas", "cwru", "folder", "drawn"]
    folder: Path | None = None
    # The pixel size of files that state none.
    mpp: float | None = Field(None, ge=STATED_MPP[0], le=STATED_MPP[1])
    # PAIP only: learn the whole tumour as well as the viable.
    whole_tumour: bool = True
    # A regular expression that finds the patient in a file's name. By default each file is one.
    patient_pattern: str | None = None
    # These patients choose the checkpoint and check int8. They are never trained on.
    held_out_patients: tuple[int | str, ...] = ()
    held_out_share: float = Field(0.15, gt=0, lt=1)
    # Patients left untouched for `evaluate`. By default a fifth, unless there are test images.
    test_share: float | None = Field(None, ge=0, lt=1)


class LossWeights(Strict):
    """Beside the main branch's 1. With both at 0, the network is a U-Net."""

    tumour_branch: float = Field(0.5, ge=0)
    classifier: float = Field(0.2, ge=0)


class TrainingConfig(Strict):
    data: DataConfig
    mpp: float = Field(gt=0)
    architecture: Architecture = Architecture()
    pretrained: bool = True
    # A bundled model or a model folder to fine-tune. It brings its own architecture.
    start_from: str | None = None
    # Give each slide the same stains first, in training and in use.
    normalise_stains: bool = False
    window_px: int = Field(512, gt=0, multiple_of=FEATURE_CELL_PX)
    stride_px: int = Field(448, gt=0, multiple_of=FEATURE_CELL_PX)
    patch_px: int = Field(256, gt=0, multiple_of=FEATURE_CELL_PX)
    batch_size: int = Field(8, ge=2)
    steps: int = Field(1000, gt=0)
    checkpoint_every: int = Field(100, gt=0)
    learning_rate: float = Field(1e-3, gt=0)
    loss_weights: LossWeights = LossWeights()
    seed: int = Field(0, ge=0)
    # Windows that the statistics of familiar tissue are fitted on, and a factor on their cuts.
    guard_windows: int = Field(200, ge=4)
    guard_margin: float = Field(1.0, gt=0)
    valid_for: str = "not stated"
    terms: str = "not stated"
    notes: tuple[str, ...] = ()
