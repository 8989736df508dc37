"""`--method glands`: the `glands` and `glands.probability` layers."""

from functools import lru_cache, partial
from pathlib import Path
from typing import Annotated, Any

import cv2
import numpy as np
from pydantic import BeforeValidator

from wsiseg.errors import SlideError
from wsiseg.figures import Figure
from wsiseg.geometry import Grid, Region, paste
from wsiseg.layers import Layer
from wsiseg.methods.base import Answer, Method, Part, Settings
from wsiseg.methods.block import Block, Outputs
from wsiseg.methods.glands.classifier import (
    DEFAULT,
    Classifier,
    bundled_classifiers,
    classifier_folder,
    load_classifier,
)

CLASSES = ("background", "gland")
# Merging is greedy, so a superpixel depends a little on where its image ends. Windows that are
# fixed to the slide make the answer the same for any block size, and their margins hide the joins.
WINDOW_PX = 1024
MARGIN_PX = 96


def _bundled_or_path(name: object) -> object:
    return Path(name) if isinstance(name, str) and name not in bundled_classifiers() else name


class GlandSettings(Settings):
    # A bundled classifier, or a folder that `wsiseg train` wrote.
    classifier: Annotated[str | Path, BeforeValidator(_bundled_or_path)] = DEFAULT


class Glands(Method):
    """Colon glands in H&E, by superpixels and boosted trees."""

    name = "glands"
    accepts = "H&E"
    revision = 1
    Settings = GlandSettings
    layers = (
        Layer("glands", "labels", CLASSES),
        Layer("glands.probability", "probabilities", CLASSES),
    )
    figures = (Figure("gland_mm2", "Glands", "area"),)
    note = "This method does not tell cancer from normal tissue."

    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings)
        classifier = load_classifier(self.settings.classifier)
        self._folder = classifier_folder(self.settings.classifier)
        self._hash, self._about = classifier.content_hash(), classifier.card
        self.mpp = classifier.card.mpp

    @property
    def identity(self) -> dict[str, Any]:
        return {"revision": self.revision, "classifier_hash": self._hash}

    @property
    def details(self) -> dict[str, Any]:
        return {
            "classifier": self._folder.name,
            "valid_for": self._about.valid_for,
            "terms": self._about.terms,
        }

    def reach(self, core: Region, grid: Grid) -> Region:
        return core.coarser(WINDOW_PX).scaled(WINDOW_PX).grown(MARGIN_PX) & grid.region

    def apply(self, block: Block) -> Answer:
        gland = np.zeros(block.core.shape, np.uint8)
        for window in block.core.tiles(WINDOW_PX):
            window &= block.grid.region
            if block.tissue[(window & block.core).within(block.region)].any():
                answer = block.once(window, partial(self._answer, block, window))
                paste(gland, block.core, answer["gland"], window)
        tissue = block.tissue[block.core.within(block.region)]
        return {
            self.name: Part((gland > 127) & tissue, block.core),
            f"{self.name}.probability": Part(np.stack([255 - gland, gland]) * tissue, block.core),
        }

    def _answer(self, block: Block, window: Region) -> Outputs:
        from wsiseg.methods.glands.probability import gland_probability

        seen = window.grown(MARGIN_PX) & block.grid.region
        classifier = _load(self._folder, self._hash)
        chances = gland_probability(
            block.rgb[seen.within(block.region)], block.grid.mpp, classifier
        )
        return {"gland": cv2.convertScaleAbs(chances[window.within(seen)], alpha=255)}


@lru_cache(maxsize=2)
def _load(folder: Path, content_hash: str) -> Classifier:
    classifier = load_classifier(folder)
    if classifier.content_hash() != content_hash:
        raise SlideError(f"the classifier in {folder} changed during the run")
    return classifier
