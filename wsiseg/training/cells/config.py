"""The settings of `method: cells`."""

from fnmatch import fnmatch
from pathlib import Path
from typing import Literal

from pydantic import Field

from wsiseg.records import Strict
from wsiseg.training.cells.network import COARSEST_PX


class Labelled(Strict):
    name: str
    folder: Path
    # For files that state none.
    mpp: float | None = Field(None, gt=0)
    weight: float = Field(1, gt=0)
    # Patterns of the images' names. The first choose the checkpoint, and the others are not read.
    held_out: tuple[str, ...] = ()
    test: tuple[str, ...] = ()

    def side_of(self, name: str) -> Literal["test", "held_out", "train"]:
        if any(fnmatch(name, pattern) for pattern in self.test):
            return "test"
        return "held_out" if any(fnmatch(name, it) for it in self.held_out) else "train"


class SelfTraining(Strict):
    """Slides that the network labels itself, and then learns from under other stains."""

    name: str
    folder: Path
    # Each with the pixel size of one that states none.
    files: dict[str, float | None] = Field(min_length=1)
    fields_each: int = Field(40, gt=0)
    weight: float = Field(1, gt=0)
    steps: int = Field(gt=0)


class CellTraining(Strict):
    method: Literal["cells"]
    data: tuple[Labelled, ...] = Field(min_length=1)
    self_training: SelfTraining | None = None
    # By their value in the masks of types, from 1.
    types: tuple[str, ...] = Field((), max_length=127)
    # Those that are tumour cells where they lie in tumour.
    tumour_types: tuple[str, ...] = ()
    mpp: float = Field(0.5, gt=0)
    patch_px: int = Field(112, gt=0, multiple_of=COARSEST_PX)
    batch_size: int = Field(10, ge=2)
    steps: int = Field(10_000, gt=0)
    checkpoint_every: int = Field(1000, gt=0)
    learning_rate: float = Field(3e-3, gt=0)
    seed: int = Field(0, ge=0)
    valid_for: str = "not stated"
    terms: str = "not stated"
    notes: tuple[str, ...] = ()
