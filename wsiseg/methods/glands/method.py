"""`--method glands`: the `glands` and `glands.probability` layers."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, Self

import cv2
import numpy as np

from wsiseg.errors import SlideError
from wsiseg.geometry import Array, Grid, Region, paste
from wsiseg.layers import Layer, class_colours
from wsiseg.methods.base import Block, Outputs, Survey, require_fine_enough
from wsiseg.methods.glands.classifier import (
    DEFAULT,
    Classifier,
    GlandCard,
    classifier_folder,
    load_classifier,
)
from wsiseg.records import Strict
from wsiseg.slides.frame import Frame

CLASSES = ("background", "gland")
# Merging is greedy, so a superpixel depends a little on where its image ends. Windows that are
# fixed to the slide make the answer the same for any block size, and their margins hide the joins.
WINDOW_PX = 1024
MARGIN_PX = 96
COARSEST_SLIDE = 2.0
# Raise it when the same slide would get another map, so that old layers are not taken for new.
REVISION = 1


class GlandSettings(Strict):
    # A bundled classifier, or a folder that `wsiseg train` wrote.
    classifier: str | Path = DEFAULT


@dataclass(frozen=True)
class Glands:
    folder: Path
    classifier_hash: str
    card: GlandCard
    name = "glands"
    needs_h_and_e = True
    layers = (
        Layer("glands", "labels", CLASSES, class_colours(CLASSES)),
        Layer("glands.probability", "probabilities", CLASSES, class_colours(CLASSES)),
    )

    @classmethod
    def of(cls, settings: GlandSettings) -> Self:
        classifier = load_classifier(settings.classifier)
        return cls(
            classifier_folder(settings.classifier), classifier.content_hash(), classifier.card
        )

    @property
    def identity(self) -> dict[str, Any]:
        return {"revision": REVISION, "classifier_hash": self.classifier_hash}

    @property
    def details(self) -> dict[str, Any]:
        return {
            "classifier": self.folder.name,
            "valid_for": self.card.valid_for,
            "terms": self.card.terms,
        }

    def working_mpp(self, frame: Frame) -> float:
        require_fine_enough(frame, self.name, self.card.mpp, COARSEST_SLIDE * self.card.mpp)
        return self.card.mpp

    def reach(self, core: Region, grid: Grid) -> Region:
        return core.coarser(WINDOW_PX).scaled(WINDOW_PX).grown(MARGIN_PX) & grid.region

    def learn(self, survey: Survey, read: Callable[[Region], Array]) -> None:
        return None

    def apply(self, block: Block) -> Outputs:
        gland = np.zeros(block.core.shape, np.uint8)
        for window in block.core.tiles(WINDOW_PX):
            window &= block.grid.region
            if block.tissue[(window & block.core).within(block.region)].any():
                answer = block.once(window, partial(self._answer, block, window))
                paste(gland, block.core, answer["gland"], window)
        tissue = block.tissue[block.core.within(block.region)]
        return {
            self.name: ((gland > 127) & tissue).view(np.uint8),
            f"{self.name}.probability": np.stack([255 - gland, gland]) * tissue,
        }

    def _answer(self, block: Block, window: Region) -> Outputs:
        from wsiseg.methods.glands.probability import gland_probability

        seen = window.grown(MARGIN_PX) & block.grid.region
        classifier = _load(self.folder, self.classifier_hash)
        chances = gland_probability(block.rgb[seen.within(block.region)], self.card.mpp, classifier)
        return {"gland": cv2.convertScaleAbs(chances[window.within(seen)], alpha=255)}


@lru_cache(maxsize=2)
def _load(folder: Path, content_hash: str) -> Classifier:
    classifier = load_classifier(folder)
    if classifier.content_hash() != content_hash:
        raise SlideError(f"the classifier in {folder} changed during the run")
    return classifier
