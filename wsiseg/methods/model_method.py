"""What the four kinds of model share as methods: their identity, and their runtime."""

import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import lru_cache
from importlib.metadata import version
from typing import Any

import numpy as np

from wsiseg.errors import SlideError
from wsiseg.geometry import Array, Region
from wsiseg.methods.base import Method
from wsiseg.methods.block import Block
from wsiseg.methods.sampling import slide_stains
from wsiseg.methods.survey import Survey
from wsiseg.models.network import Network, RunPrecision
from wsiseg.models.runtime import Runtime
from wsiseg.stains import Stains, normalise_stains

_loading = threading.Lock()


@dataclass(frozen=True)
class Running:
    """How a model is run."""

    precision: RunPrecision = "fp32"
    # Unless the user named the precision, layers of any other will do as well.
    is_precision_named: bool = False
    tta: bool = False
    # For `--fast`: the network that makes the coarse pass.
    scout: ModelMethod | None = None


class ModelMethod(Method):
    revision = 1

    def __init__(self, model: Network, running: Running) -> None:
        self.source, self.running = model, running
        self.model = model.ready_for(running.precision)
        self.model_hash = model.content_hash()
        self.name, self.mpp, self.accepts = model.name, model.card.mpp, model.card.accepts
        self.files, self.on_gpu = model.files, running.precision == "fp16"

    def __getstate__(self) -> dict[str, Any]:
        """A worker needs only the form of the model that it runs."""
        return vars(self) | {"source": self.model}

    @property
    def identity(self) -> dict[str, Any]:
        running = self.running
        identity = {
            "revision": self.revision,
            "model_hash": self.model_hash,
            "precision": running.precision,
            "tta": running.tta,
            "fast": bool(running.scout),
        }
        return identity | {"scout_hash": running.scout.model_hash} if running.scout else identity

    def restated(self, identity: dict[str, Any]) -> dict[str, Any]:
        restated = dict(identity)
        if "revision" not in identity:  # As format 1 stored it.
            restated["revision"] = 1
            for key, method in {"model_hash": self, "scout_hash": self.running.scout}.items():
                if method and identity.get(key) == _format_1_hash(method):
                    restated[key] = method.model_hash
        if not self.running.is_precision_named:
            restated.pop("precision", None)
        return restated

    @property
    def details(self) -> dict[str, Any]:
        library, card = self.model.library(self.running.precision), self.model.card
        details = {"runtime": f"{library} {version(library)}"}
        return (
            details if self.card else details | {"valid_for": card.valid_for, "terms": card.terms}
        )

    @property
    def runtime(self) -> Runtime:
        with _loading:
            return _runtime(_Loading(self.model_hash, self.running.precision, self.model))

    def load(self) -> None:
        for method in filter(None, [self, self.running.scout]):
            _ = method.runtime

    def learn(self, survey: Survey, read: Callable[[Region], Array]) -> Stains | None:
        card = self.model.card
        return slide_stains(survey, card.mpp, read) if card.normalise_stains else None

    def answers_to(self, block: Block, windows: list[Region]) -> Array:
        """The only output of a model that has one, for one batch of windows."""
        views = [block.read(window, block.grid.mpp) for window in windows]
        if block.learned:
            views = [normalise_stains(view, block.learned) for view in views]
        [answers] = self.runtime.run(np.stack(views)).values()
        if not np.isfinite(answers).all():
            raise SlideError(f"{self.name} gave values that are no numbers")
        return answers


@dataclass(frozen=True)
class _Loading:
    """Models of one content share a runtime."""

    model_hash: str
    precision: RunPrecision
    model: Network = field(compare=False)


@lru_cache(maxsize=8)
def _runtime(loading: _Loading) -> Runtime:
    model = loading.model
    if model.files and model.content_hash() != loading.model_hash:
        raise SlideError(f"the model in {model.files[0]} changed during the run")
    return model.runtime(loading.precision)


@lru_cache(maxsize=8)
def _format_1_hash(method: ModelMethod) -> str | None:
    return method.model.format_1_hash()
