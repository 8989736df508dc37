"""The settings of a training run, as its YAML file states them."""

from pydantic import Field

from wsiseg.datasets.catalogue import DataConfig
from wsiseg.models.card import FEATURE_CELL_PX, Architecture
from wsiseg.records import Strict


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
