"""What a method needs of a model, whether that is a folder or a module in memory."""

from pathlib import Path
from typing import Literal

from wsiseg.models.card import Card, Precision
from wsiseg.models.runtime import Runtime

# Half precision means the GPU.
RunPrecision = Precision | Literal["fp16"]


class Network:
    name: str
    card: Card

    def content_hash(self) -> str:
        """Of all that its answers and figures depend on."""
        raise NotImplementedError

    def format_1_hash(self) -> str | None:
        """As results of format 1 know it."""
        return None

    def runtime(self, precision: RunPrecision) -> Runtime:
        raise NotImplementedError

    def library(self, precision: RunPrecision) -> str:
        return "torch" if precision == "fp16" else "openvino"

    def ready_for(self, precision: RunPrecision) -> Network:
        """With no more than the workers need."""
        return self

    @property
    def files(self) -> list[Path]:
        return []

    @property
    def runs_on_gpu(self) -> bool:
        return True

    @property
    def has_checked_int8(self) -> bool:
        return False

    @property
    def familiarity_file(self) -> Path | None:
        return None

    @property
    def scout(self) -> Network | None:
        """The small, coarse model that was trained with this one for `--fast`."""
        return None
