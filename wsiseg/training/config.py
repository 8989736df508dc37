"""The settings of a training run, as its YAML file states them."""

from pydantic import Field

from wsiseg.datasets.catalogue import DataConfig
from wsiseg.models.card import FEATURE_CELL_PX, SCOUT_STEP, Architecture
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
    # Steps for the scout, without which the model refuses `--fast`.
    scout_steps: int = Field(0, ge=0)
    valid_for: str = "not stated"
    terms: str = "not stated"
    notes: tuple[str, ...] = ()

    def for_scout(self) -> TrainingConfig:
        """One member without the deepest stage, which sees as far in its larger pixels."""
        widths = self.architecture.decoder_channels
        design = {"decoder_channels": widths[1:] or widths, "members": ("scse",)}
        patch_cells = -(-self.patch_px // (SCOUT_STEP * FEATURE_CELL_PX))
        changes = {
            "mpp": self.mpp * SCOUT_STEP,
            "architecture": self.architecture.model_copy(update=design),
            "patch_px": patch_cells * FEATURE_CELL_PX,
            "batch_size": self.batch_size * SCOUT_STEP,
            "steps": self.scout_steps,
            "loss_weights": self.loss_weights.model_copy(update={"tumour_branch": 0}),
            "valid_for": "The first pass of `--fast` for the model whose folder it is in.",
        }
        return self.model_copy(update=changes)
