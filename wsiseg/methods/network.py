"""A model as a method: windows through a runtime, blended into labels and probabilities."""

import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import lru_cache
from importlib.metadata import version
from typing import Any, Literal

import cv2
import numpy as np

from wsiseg.errors import SlideError
from wsiseg.geometry import Array, Grid, Region, paste
from wsiseg.layers import Layer, class_colours
from wsiseg.methods import fast, instances
from wsiseg.methods.answers import Pass, windows_of
from wsiseg.methods.base import Block, Outputs, Survey, require_fine_enough
from wsiseg.methods.sampling import slide_stains
from wsiseg.models.card import COARSE_STEP, FEATURE_CELL_PX, MEMBER_STRIDE_PX, Precision
from wsiseg.models.familiarity import Familiarity, tissue_per_cell
from wsiseg.models.folder import Model
from wsiseg.models.runtime import Runtime
from wsiseg.slides.frame import Frame
from wsiseg.stains import Stains

# Enlarging a slide more than this only shows the network blur.
COARSEST_SLIDE = 2.0
UNFAMILIAR_COLOUR = (90, 90, 90)
OBJECT_COLOUR = (86, 180, 233)
STRIP_PX = 32
_loading = threading.Lock()


@dataclass(frozen=True)
class NetworkMethod:
    model: Model = field(hash=False)
    model_hash: str
    # Half precision means the GPU.
    precision: Precision | Literal["fp16"]
    tta: bool = False
    fast: bool = False
    needs_h_and_e = True

    @property
    def name(self) -> str:
        return self.model.name

    @property
    def identity(self) -> dict[str, Any]:
        settings = {"precision": self.precision, "tta": self.tta, "fast": self.fast}
        return {"model_hash": self.model_hash, **settings}

    @property
    def details(self) -> dict[str, Any]:
        library = "torch" if self.precision == "fp16" else "openvino"
        return {
            "runtime": f"{library} {version(library)}",
            "card": self.model.card.model_dump(mode="json"),
        }

    @property
    def layers(self) -> tuple[Layer, ...]:
        card = self.model.card
        colours = class_colours(card.classes, card.tumour_classes)
        layers = [
            Layer(self.name, "labels", card.classes, colours),
            Layer(f"{self.name}.probability", "probabilities", card.classes, colours),
        ]
        if members := self._members:
            # Bit n of a label is set where member n says tumour and another does not.
            subsets = (
                " and ".join(name for n, name in enumerate(members) if label >> n & 1)
                for label in range(1, 2 ** len(members) - 1)
            )
            classes = ("members agree", *(f"tumour to {subset} only" for subset in subsets))
            colours = ((0, 0, 0), *[(213, 94, 0)] * (len(classes) - 1))
            layers.append(
                Layer(f"{self.name}.disagreement", "labels", classes, colours, MEMBER_STRIDE_PX)
            )
        if card.has_boundaries:
            classes, colours = ("background", "object"), ((0, 0, 0), OBJECT_COLOUR)
            layers.append(Layer(f"{self.name}.objects", "objects", classes, colours, columns=()))
        if self.model.familiarity_file:
            classes, colours = ("familiar", "unfamiliar"), ((0, 0, 0), UNFAMILIAR_COLOUR)
            layers.append(
                Layer(f"{self.name}.unfamiliar", "labels", classes, colours, FEATURE_CELL_PX)
            )
        return tuple(layers)

    @property
    def _members(self) -> tuple[str, ...]:
        """The members, if there are several that can disagree about tumour."""
        design = self.model.card.architecture
        return (
            design.members
            if design and len(design.members) > 1 and self.model.card.tumour_classes
            else ()
        )

    @property
    def _margin_px(self) -> int:
        """How far beyond a block its answers are needed."""
        return instances.MARGIN_PX if self.model.card.has_boundaries else 0

    def working_mpp(self, frame: Frame) -> float:
        mpp = self.model.card.mpp
        require_fine_enough(frame, self.name, mpp, COARSEST_SLIDE * mpp)
        return mpp

    def reach(self, core: Region, grid: Grid) -> Region:
        area, windows = core.grown(self._margin_px) & grid.region, windows_of(self.model.card)
        seen = [windows.reach(area, grid)]
        if self.fast:
            coarse = windows.reach(fast.surroundings(area, grid), grid.at(grid.mpp * COARSE_STEP))
            seen.append(coarse.scaled(COARSE_STEP))
        return Region.around(seen).grown(
            self.model.card.crop_px * (COARSE_STEP if self.fast else 1)
        )

    def learn(self, survey: Survey, read: Callable[[Region], Array]) -> Stains | None:
        card = self.model.card
        return slide_stains(survey, card.mpp, read) if card.normalise_stains else None

    def load(self) -> None:
        """Load the model in this process, which shows whether it can run here."""
        with _loading:
            _load(self)

    def apply(self, block: Block) -> Outputs:
        with _loading:
            full, coarse = _load(self)
        area = block.core.grown(self._margin_px) & block.grid.region
        around = block.tissue[area.within(block.region)]
        if not around.any():  # All of it turned out to be unreadable.
            return {layer.name: _empty(layer, block.core) for layer in self.layers}
        if self.fast:
            blended = fast.gated_answers(block, area, coarse, full)
        else:
            blended = full.answers(block, area, around)

        def in_core(array: Array, step: int = 1) -> Array:
            return array[..., *block.core.coarser(step).within(area.coarser(step))]

        labels, chances = self._as_bytes(blended["probabilities"], around)
        tissue = in_core(around)
        outputs = {self.name: in_core(labels), f"{self.name}.probability": in_core(chances)}
        if "boundary" in blended:
            ids = instances.separate(labels > 0, blended["boundary"][0])
            ring = outputs[f"{self.name}.objects"] = np.zeros(block.core.grown(1).shape, ids.dtype)
            paste(ring, block.core.grown(1), ids, area)
        if self._members:
            disputed = self._disagreement(in_core(blended["members"], MEMBER_STRIDE_PX))
            on_tissue = tissue_per_cell(tissue, MEMBER_STRIDE_PX) > 0
            outputs[f"{self.name}.disagreement"] = disputed * on_tissue
        if "distance" in blended:
            is_far = in_core(blended["distance"][0], FEATURE_CELL_PX) > 1
            on_tissue = tissue_per_cell(tissue, FEATURE_CELL_PX) > 0
            outputs[f"{self.name}.unfamiliar"] = (is_far & on_tissue).view(np.uint8)
        return outputs

    def _as_bytes(self, probabilities: Array, tissue: Array) -> tuple[Array, Array]:
        """Labels and probabilities, cleared on glass. A strip at a time stays in the cache."""
        labels, chances = np.zeros(tissue.shape, np.uint8), np.zeros(probabilities.shape, np.uint8)
        for top in range(0, len(tissue), STRIP_PX):
            rows = slice(top, top + STRIP_PX)
            if not tissue[rows].any():
                continue
            strip, counts = probabilities[:, rows], tissue[rows].view(np.uint8)
            if not -0.01 <= strip.min() <= strip.max() <= 1.01:
                raise SlideError(f"{self.name} gave values that are not probabilities")
            np.multiply(most_probable(strip), counts, out=labels[rows])
            for plane, out in zip(strip, chances[:, rows], strict=True):
                np.multiply(cv2.convertScaleAbs(plane, alpha=255), counts, out=out)
        return labels, chances

    def _disagreement(self, answers: Array) -> Array:
        members = np.split(answers, len(self._members))
        says_tumour = [
            np.isin(most_probable(each), self.model.card.tumour_labels) for each in members
        ]
        votes: Array = np.packbits(says_tumour, axis=0, bitorder="little")[0]
        votes[votes == 2 ** len(members) - 1] = 0
        return votes


@lru_cache(maxsize=8)
def _load(method: NetworkMethod) -> tuple[Pass, Pass]:
    """The full pass, and the coarse one of `--fast`."""
    model = method.model
    if model.content_hash() != method.model_hash:
        raise SlideError(f"the model in {model.folder} changed during the run")
    if method.precision == "fp16":
        from wsiseg.models.cuda import TorchRuntime

        runtime: Runtime = TorchRuntime(model)
    else:
        from wsiseg.models.cpu import CpuRuntime

        runtime = CpuRuntime(model.graph(method.precision), model.card)
    file, precision = model.familiarity_file, "int8" if method.precision == "int8" else "fp32"
    full, coarse = (
        Pass(
            runtime,
            model.card,
            Familiarity.load(file, precision, step) if file else None,
            tta,
            step,
            margin,
        )
        for step, tta, margin in [
            (1, method.tta, method._margin_px),
            (COARSE_STEP, False, method._margin_px + fast.MARGIN_PX),
        ]
    )
    return full, coarse


def _empty(layer: Layer, core: Region) -> Array:
    region = core.coarser(layer.step).grown(layer.kind == "objects")
    channels = [len(layer.classes)] * (layer.kind == "probabilities")
    return np.zeros((*channels, *region.shape), np.uint8)


def most_probable(probabilities: Array) -> Array:
    """argmax over the first axis as uint8, several times faster than numpy's for a few classes."""
    labels, best = np.zeros(probabilities.shape[1:], np.uint8), probabilities[0]
    for label, plane in enumerate(probabilities[1:], start=1):
        np.maximum(labels, (plane > best).view(np.uint8) * np.uint8(label), out=labels)
        best = np.maximum(best, plane)
    return labels
