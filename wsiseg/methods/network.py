"""A model as a method: windows through a runtime, blended into labels and probabilities."""

import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import lru_cache, partial
from importlib.metadata import version
from typing import Any, Literal

import cv2
import numpy as np

from wsiseg.errors import SlideError
from wsiseg.geometry import Array, Grid, Region
from wsiseg.layers import Layer, class_colours
from wsiseg.methods.base import Block, Outputs, Survey
from wsiseg.methods.windows import Windows, blend
from wsiseg.models.card import FEATURE_CELL_PX, MEMBER_STRIDE_PX, Card, Precision
from wsiseg.models.familiarity import Familiarity, tissue_per_cell
from wsiseg.models.folder import Model
from wsiseg.models.runtime import Runtime, Tensor, run_with_flips
from wsiseg.slides.frame import Frame
from wsiseg.slides.slide import WHITE

# Enlarging a slide more than this only shows the network blur.
COARSEST_SLIDE = 2.0
UNFAMILIAR_COLOUR = (90, 90, 90)
_loading = threading.Lock()


@dataclass(frozen=True)
class NetworkMethod:
    model: Model = field(hash=False)
    model_hash: str
    # Half precision means the GPU.
    precision: Precision | Literal["fp16"]
    tta: bool = False
    needs_h_and_e = True

    @property
    def name(self) -> str:
        return self.model.name

    @property
    def identity(self) -> dict[str, Any]:
        return {"model_hash": self.model_hash, "precision": self.precision, "tta": self.tta}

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
    def windows(self) -> Windows:
        return Windows(self.model.card.window_px, self.model.card.stride_px)

    def working_mpp(self, frame: Frame) -> float:
        mpp, slide_mpp = self.model.card.mpp, max(frame.mpp_x, frame.mpp_y)
        if slide_mpp > COARSEST_SLIDE * mpp * 1.01:
            raise SlideError(
                f"at {slide_mpp:.4g} µm/px it is too coarse for {self.name}, which works at "
                f"{mpp:g}; if that pixel size is wrong, give the true one with --mpp"
            )
        return mpp

    def reach(self, core: Region, grid: Grid) -> Region:
        return self.windows.reach(core, grid)

    def learn(self, survey: Survey, read: Callable[[Region], Array]) -> None:
        return None

    def load(self) -> None:
        """Load the model in this process, which shows whether it can run here."""
        with _loading:
            _load(self)

    def apply(self, block: Block) -> Outputs:
        with _loading:
            runtime, familiarity = _load(self)
        blended = blend(
            self._answers(block, runtime, familiarity), self.windows, block.core, runtime
        )
        probabilities = blended["probabilities"]
        if not np.isfinite(probabilities.max()):
            raise SlideError(f"{self.name} gave values that are not numbers")
        tissue = block.tissue[block.core.within(block.region)]
        outputs = {
            self.name: most_probable(probabilities) * tissue,
            f"{self.name}.probability": np.stack(
                [_to_bytes(plane) * tissue for plane in probabilities]
            ),
        }
        if self._members:
            disputed = self._disagreement(blended["members"])
            outputs[f"{self.name}.disagreement"] = disputed * (
                tissue_per_cell(tissue, MEMBER_STRIDE_PX) > 0
            )
        if familiarity:
            is_far = (blended["distance"][0] > 1) & (tissue_per_cell(tissue, FEATURE_CELL_PX) > 0)
            outputs[f"{self.name}.unfamiliar"] = is_far.view(np.uint8)
        return outputs

    def _answers(
        self, block: Block, runtime: Runtime, familiarity: Familiarity | None
    ) -> Iterator[tuple[Region, dict[str, Tensor]]]:
        def run(windows: list[Region]) -> dict[str, Tensor]:
            places = [window.within(block.region) for window in windows]
            batch = np.stack([block.rgb[place] for place in places])
            outputs = run_with_flips(runtime, batch) if self.tta else runtime.run(batch)
            features = outputs.pop("features", None)
            if familiarity:
                tissue = np.stack(
                    [tissue_per_cell(block.tissue[place], FEATURE_CELL_PX) for place in places]
                )
                distances = familiarity.distances(runtime.to_numpy(features), tissue)
                outputs["distance"] = runtime.to_device(distances[:, None])
            return outputs

        needed = [
            window
            for window in self.windows.over(block.core, block.grid)
            if block.tissue[(window & block.core).within(block.region)].any()
        ]
        for start in range(0, len(needed), runtime.batch_size):
            windows = needed[start : start + runtime.batch_size]
            # A GPU runs a window again sooner than it could fetch a neighbour's answer.
            on_cpu = runtime.xp is np
            outputs = block.once(windows[0], partial(run, windows)) if on_cpu else run(windows)
            for n, window in enumerate(windows):
                yield window, {name: batch[n] for name, batch in outputs.items()}

    def _disagreement(self, answers: Array) -> Array:
        members = np.split(answers, len(self._members))
        says_tumour = [
            np.isin(most_probable(each), self.model.card.tumour_labels) for each in members
        ]
        votes: Array = np.packbits(says_tumour, axis=0, bitorder="little")[0]
        votes[votes == 2 ** len(members) - 1] = 0
        return votes


@lru_cache(maxsize=8)
def _load(method: NetworkMethod) -> tuple[Runtime, Familiarity | None]:
    model = method.model
    if model.content_hash() != method.model_hash:
        raise SlideError(f"the model in {model.folder} changed during the run")
    if method.precision == "fp16":
        from wsiseg.models.cuda import TorchRuntime

        runtime: Runtime = TorchRuntime(model)
    else:
        from wsiseg.models.cpu import CpuRuntime

        runtime = CpuRuntime(model.graph(method.precision), model.card)
    return runtime, Familiarity.load(model.familiarity_file) if model.familiarity_file else None


def label_image(runtime: Runtime, card: Card, rgb: Array) -> Array:
    """Labels for a whole (y, x, 3) image at the model's resolution, with no tissue mask."""
    windows, grid = Windows(card.window_px, card.stride_px), Grid(rgb.shape[1], rgb.shape[0], 1)
    padded = np.full((*windows.reach(grid.region, grid).shape, 3), WHITE, np.uint8)
    padded[grid.region.slices] = rgb
    answers = (
        (
            window,
            {"probabilities": runtime.run(padded[window.slices][None].copy())["probabilities"][0]},
        )
        for window in windows.over(grid.region, grid)
    )
    return most_probable(blend(answers, windows, grid.region, runtime)["probabilities"])


def most_probable(probabilities: Array) -> Array:
    """argmax over the first axis as uint8, several times faster than numpy's for a few classes."""
    labels, best = np.zeros(probabilities.shape[1:], np.uint8), probabilities[0]
    for label, plane in enumerate(probabilities[1:], start=1):
        np.maximum(labels, (plane > best) * np.uint8(label), out=labels)
        best = np.maximum(best, plane)
    return labels


def _to_bytes(probability: Array) -> Array:
    return cv2.convertScaleAbs(probability, alpha=255)
