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
from wsiseg.methods import instances
from wsiseg.methods.base import Block, Outputs, Survey
from wsiseg.methods.sampling import slide_stains
from wsiseg.methods.windows import Windows, blend
from wsiseg.models.card import FEATURE_CELL_PX, MEMBER_STRIDE_PX, Card, Precision
from wsiseg.models.familiarity import Familiarity, tissue_per_cell
from wsiseg.models.folder import Model
from wsiseg.models.runtime import Runtime, Tensor, run_with_flips
from wsiseg.slides.frame import Frame
from wsiseg.slides.slide import WHITE
from wsiseg.stains import Stains, normalise_stains

# Enlarging a slide more than this only shows the network blur.
COARSEST_SLIDE = 2.0
UNFAMILIAR_COLOUR = (90, 90, 90)
OBJECT_COLOUR = (86, 180, 233)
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
    def windows(self) -> Windows:
        return Windows(self.model.card.answer_px, self.model.card.stride_px)

    @property
    def _margin_px(self) -> int:
        """How far beyond a block its answers are needed."""
        return instances.MARGIN_PX if self.model.card.has_boundaries else 0

    def working_mpp(self, frame: Frame) -> float:
        mpp, slide_mpp = self.model.card.mpp, max(frame.mpp_x, frame.mpp_y)
        if slide_mpp > COARSEST_SLIDE * mpp * 1.01:
            raise SlideError(
                f"at {slide_mpp:.4g} µm/px it is too coarse for {self.name}, which works at "
                f"{mpp:g}; if that pixel size is wrong, give the true one with --mpp"
            )
        return mpp

    def reach(self, core: Region, grid: Grid) -> Region:
        area = core.grown(self._margin_px) & grid.region
        return self.windows.reach(area, grid).grown(self.model.card.crop_px)

    def learn(self, survey: Survey, read: Callable[[Region], Array]) -> Stains | None:
        card = self.model.card
        return slide_stains(survey, card.mpp, read) if card.normalise_stains else None

    def load(self) -> None:
        """Load the model in this process, which shows whether it can run here."""
        with _loading:
            _load(self)

    def apply(self, block: Block) -> Outputs:
        with _loading:
            runtime, familiarity = _load(self)
        area = block.core.grown(self._margin_px) & block.grid.region
        blended = blend(
            self._answers(block, area, runtime, familiarity), self.windows, area, runtime
        )

        def in_core(name: str, step: int = 1) -> Array:
            rows, columns = block.core.coarser(step).within(area.coarser(step))
            return blended[name][:, rows, columns]

        if not -0.01 <= blended["probabilities"].min() <= blended["probabilities"].max() <= 1.01:
            raise SlideError(f"{self.name} gave values that are not probabilities")
        labels = most_probable(blended["probabilities"]) * block.tissue[area.within(block.region)]
        tissue = block.tissue[block.core.within(block.region)]
        outputs = {
            self.name: labels[block.core.within(area)],
            f"{self.name}.probability": np.stack(
                [_to_bytes(plane) * tissue for plane in in_core("probabilities")]
            ),
        }
        if "boundary" in blended:
            ids = np.pad(instances.separate(labels > 0, blended["boundary"][0]), 1)
            outputs[f"{self.name}.objects"] = ids[block.core.grown(1).within(area.grown(1))]
        if self._members:
            disputed = self._disagreement(in_core("members", MEMBER_STRIDE_PX))
            outputs[f"{self.name}.disagreement"] = disputed * (
                tissue_per_cell(tissue, MEMBER_STRIDE_PX) > 0
            )
        if familiarity:
            is_far = (in_core("distance", FEATURE_CELL_PX)[0] > 1) & (
                tissue_per_cell(tissue, FEATURE_CELL_PX) > 0
            )
            outputs[f"{self.name}.unfamiliar"] = is_far.view(np.uint8)
        return outputs

    def _answers(
        self, block: Block, area: Region, runtime: Runtime, familiarity: Familiarity | None
    ) -> Iterator[tuple[Region, dict[str, Tensor]]]:
        def run(windows: list[Region]) -> dict[str, Tensor]:
            places = [each.grown(self.model.card.crop_px).within(block.region) for each in windows]
            views = [block.rgb[place] for place in places]
            if block.learned:
                views = [normalise_stains(view, block.learned) for view in views]
            batch = np.stack(views)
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
            for window in self.windows.over(area, block.grid)
            if block.tissue[(window & area).within(block.region)].any()
        ]
        for start in range(0, len(needed), runtime.batch_size):
            windows = needed[start : start + runtime.batch_size]
            # A GPU runs a window again sooner than it could fetch a neighbour's answer.
            on_cpu, needed_in = runtime.xp is np, windows[0].grown(self._margin_px)
            outputs = block.once(needed_in, partial(run, windows)) if on_cpu else run(windows)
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
    file, is_int8 = model.familiarity_file, method.precision == "int8"
    return runtime, Familiarity.load(file, "int8" if is_int8 else "fp32") if file else None


def answer_for(runtime: Runtime, card: Card, rgb: Array) -> Outputs:
    """A hybrid's outputs for a whole (y, x, 3) image at its resolution, with no tissue mask."""
    windows, grid = Windows(card.window_px, card.stride_px), Grid(rgb.shape[1], rgb.shape[0], 1)
    padded = np.full((*windows.reach(grid.region, grid).shape, 3), WHITE, np.uint8)
    padded[grid.region.slices] = rgb

    def answer(window: Region) -> dict[str, Tensor]:
        outputs = runtime.run(padded[window.slices][None].copy())
        return {name: batch[0] for name, batch in outputs.items()}

    answers = ((window, answer(window)) for window in windows.over(grid.region, grid))
    return blend(answers, windows, grid.region, runtime)


def most_probable(probabilities: Array) -> Array:
    """argmax over the first axis as uint8, several times faster than numpy's for a few classes."""
    labels, best = np.zeros(probabilities.shape[1:], np.uint8), probabilities[0]
    for label, plane in enumerate(probabilities[1:], start=1):
        np.maximum(labels, (plane > best) * np.uint8(label), out=labels)
        best = np.maximum(best, plane)
    return labels


def _to_bytes(probability: Array) -> Array:
    return cv2.convertScaleAbs(probability, alpha=255)
