"""A model as a method: windows through a runtime, blended into labels and probabilities."""

import threading
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import lru_cache
from importlib.metadata import version
from typing import Any, Literal

import cv2
import numpy as np

from wsiseg.errors import SlideError
from wsiseg.geometry import Array, Grid, Region, cell_sums, paste
from wsiseg.layers import Layer, class_colours, compartment_colours
from wsiseg.methods import fast, instances
from wsiseg.methods.answers import Pass, windows_of
from wsiseg.methods.base import Block, Outputs, Survey, require_fine_enough
from wsiseg.methods.enlarging import TILE_PX, enlarged
from wsiseg.methods.sampling import slide_stains
from wsiseg.methods.windows import blend, blend_whole
from wsiseg.models.card import FEATURE_CELL_PX, MEMBER_STRIDE_PX, SCOUT_STEP, Precision
from wsiseg.models.familiarity import Familiarity
from wsiseg.models.folder import Model
from wsiseg.models.runtime import Runtime
from wsiseg.slides.frame import Frame
from wsiseg.stains import Stains

# Enlarging a slide more than this only shows the network blur.
COARSEST_SLIDE = 2.0
UNFAMILIAR_COLOUR = (90, 90, 90)
OBJECT_COLOUR = (86, 180, 233)
# Raise it when the same model would give other layers, so that old ones are not taken for new.
REVISION = 1
_loading = threading.Lock()


@dataclass(frozen=True)
class NetworkMethod:
    model: Model = field(hash=False)
    model_hash: str
    # Half precision means the GPU.
    precision: Precision | Literal["fp16"]
    tta: bool = False
    # For `--fast`: the network that makes the coarse pass.
    scout: NetworkMethod | None = None
    # Unless the user named the precision, layers of any other will do as well.
    is_precision_named: bool = False
    needs_h_and_e = True

    @property
    def name(self) -> str:
        return self.model.name

    @property
    def identity(self) -> dict[str, Any]:
        settings = {"precision": self.precision, "tta": self.tta, "fast": bool(self.scout)}
        scout = {"scout_hash": self.scout.model_hash} if self.scout else {}
        return {"revision": REVISION, "model_hash": self.model_hash, **settings, **scout}

    def restated(self, identity: dict[str, Any]) -> dict[str, Any]:
        restated = dict(identity)
        if "revision" not in identity:  # As format 1 stored it.
            restated["revision"] = 1
            for key, method in {"model_hash": self, "scout_hash": self.scout}.items():
                if method and identity.get(key) == _format_1_hash(method):
                    restated[key] = method.model_hash
        if not self.is_precision_named:
            restated.pop("precision", None)
        return restated

    @property
    def details(self) -> dict[str, Any]:
        library = "torch" if self.precision == "fp16" else "openvino"
        return {
            "runtime": f"{library} {version(library)}",
            "card": self.model.card.model_dump(mode="json", exclude={"trained_on", "held_out"}),
        }

    @property
    def layers(self) -> tuple[Layer, ...]:
        card = self.model.card
        colours = colours_by_class = class_colours(card.classes, card.tumour_classes)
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
        if card.compartments:
            classes, colours = (
                tuple(card.compartments),
                compartment_colours(colours_by_class, card.answer_labels),
            )
            layers.append(
                Layer(f"{self.name}.compartments", "labels", classes, colours, MEMBER_STRIDE_PX)
            )
        if card.domain_check:
            classes, colours = ("own organ", "other organ"), ((0, 0, 0), UNFAMILIAR_COLOUR)
            layers.append(
                Layer(f"{self.name}.foreign", "probabilities", classes, colours, FEATURE_CELL_PX)
            )
        if card.domain_check or self.model.familiarity_file:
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
        if self.model.card.has_boundaries:
            return instances.MARGIN_PX + MEMBER_STRIDE_PX
        # A hybrid's answer for a pixel is interpolated from the cells around it.
        return MEMBER_STRIDE_PX if self.model.card.architecture else 0

    def working_mpp(self, frame: Frame) -> float:
        mpp = self.model.card.mpp
        require_fine_enough(frame, self.name, mpp, COARSEST_SLIDE * mpp)
        return mpp

    def reach(self, core: Region, grid: Grid) -> Region:
        area, card = core.grown(self._margin_px) & grid.region, self.model.card
        seen = [windows_of(card).reach(area, grid).grown(card.crop_px)]
        if self.scout:
            around, card = fast.surroundings(card, area, grid), self.scout.model.card
            coarse = windows_of(card).reach(around, grid.at(grid.mpp * SCOUT_STEP))
            seen.append(coarse.grown(card.crop_px).scaled(SCOUT_STEP))
        return Region.around(seen)

    def learn(self, survey: Survey, read: Callable[[Region], Array]) -> Stains | None:
        card = self.model.card
        return slide_stains(survey, card.mpp, read) if card.normalise_stains else None

    def load(self) -> None:
        """Load the model in this process, which shows whether it can run here."""
        self._passes()

    def _passes(self) -> tuple[Pass, Pass | None]:
        with _loading:
            full = _load(self, 1, self._margin_px)
            margin_px = self._margin_px + self.model.card.answer_px + fast.SCOUT_CELL_PX
            return full, _load(self.scout, SCOUT_STEP, margin_px) if self.scout else None

    def apply(self, block: Block) -> Outputs:
        (full, scout), card = self._passes(), self.model.card
        area = block.core.grown(self._margin_px) & block.grid.region
        if not full.tissue(block, area).any():  # All of it turned out to be unreadable.
            return {layer.name: _empty(layer, block.core) for layer in self.layers}
        if card.has_boundaries:
            instances.load_ahead()
        answers = (
            fast.gated_answers(block, area, scout, full)
            if scout
            else full.answers(block, full.needed(block, area))
        )
        if not card.architecture:
            pieces = blend(answers, windows_of(card), area, block.grid)
            return self._by_pixel(
                block, area, ((part, {name: each}) for name, part, each in pieces)
            )
        blended = blend_whole(answers, windows_of(card), area, block.grid)
        tiles = (tile for tile in area.split(TILE_PX) if full.tissue(block, tile).any())
        fine = enlarged(blended["logits"], area.coarser(MEMBER_STRIDE_PX), len(card.classes), tiles)
        return self._by_pixel(block, area, fine) | self._by_cell(block, area, blended)

    def _by_pixel(
        self, block: Block, area: Region, pieces: Iterable[tuple[Region, Outputs]]
    ) -> Outputs:
        """Labels, probabilities and objects, cleared on glass."""
        card, core = self.model.card, block.core.within(area)
        labels, boundary = np.zeros(area.shape, np.uint8), np.zeros(area.shape, bool)
        chances = np.zeros((len(card.classes), *area.shape), np.uint8)
        for part, piece in pieces:
            probabilities, place = piece["probabilities"], part.within(area)
            labels[place] = most_probable(probabilities)
            for plane, out in zip(probabilities, chances[:, *place], strict=True):
                cv2.convertScaleAbs(plane, out, alpha=255)
            if not (tissue := block.tissue[part.within(block.region)]).all():
                labels[place] *= tissue.view(np.uint8)
                chances[:, *place] *= tissue.view(np.uint8)
            if card.has_boundaries:
                boundary[place] = instances.is_boundary(piece["boundary"])
        outputs = {self.name: labels[core], f"{self.name}.probability": chances[:, *core]}
        if card.has_boundaries:
            ids, ringed = instances.separate(labels > 0, boundary), block.core.grown(1)
            outputs[f"{self.name}.objects"] = np.zeros(ringed.shape, ids.dtype)
            paste(outputs[f"{self.name}.objects"], ringed, ids, area)
        return outputs

    def _by_cell(self, block: Block, area: Region, blended: Outputs) -> Outputs:
        """The coarser layers: disagreement, compartments, and what the checks found."""
        outputs, tissue = {}, block.tissue[block.core.within(block.region)]

        def in_core(name: str, step: int) -> Array:
            return blended[name][:, *block.core.coarser(step).within(area.coarser(step))]

        on_tissue = cell_sums(tissue, MEMBER_STRIDE_PX) > 0
        if self._members:
            disputed = self._disagreement(in_core("members", MEMBER_STRIDE_PX))
            outputs[f"{self.name}.disagreement"] = disputed * on_tissue
        if "compartments" in blended:
            both = (in_core(name, MEMBER_STRIDE_PX) for name in ("logits", "compartments"))
            outputs[f"{self.name}.compartments"] = self._compartments(*both) * on_tissue
        if "distance" in blended:
            is_far = in_core("distance", FEATURE_CELL_PX)[0] > 1
            on_tissue = cell_sums(tissue, FEATURE_CELL_PX) > 0
            outputs[f"{self.name}.unfamiliar"] = (is_far & on_tissue).view(np.uint8)
            if "foreign" in blended:
                foreign = cv2.convertScaleAbs(in_core("foreign", FEATURE_CELL_PX)[0], alpha=255)
                outputs[f"{self.name}.foreign"] = np.stack([255 - foreign, foreign]) * on_tissue
        return outputs

    def _compartments(self, by_class: Array, by_compartment: Array) -> Array:
        """The likeliest compartment of the likeliest class, so that the two layers agree."""
        card = self.model.card
        labels, part_of = most_probable(by_class[: len(card.classes)]), np.array(card.answer_labels)
        compartments = np.zeros(labels.shape, np.uint8)
        for label in range(len(card.classes)):
            own = np.flatnonzero(part_of == label).astype(np.uint8)
            best = own.take(most_probable(by_compartment[own])) if len(own) > 1 else own[0]
            np.copyto(compartments, best, where=labels == label)
        return compartments

    def _disagreement(self, answers: Array) -> Array:
        members = np.split(answers, len(self._members))
        says_tumour = [
            np.isin(most_probable(each), self.model.card.tumour_labels) for each in members
        ]
        votes: Array = np.packbits(says_tumour, axis=0, bitorder="little")[0]
        votes[votes == 2 ** len(members) - 1] = 0
        return votes


@lru_cache(maxsize=8)
def _load(method: NetworkMethod, step: int, margin_px: int) -> Pass:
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
    familiarity = Familiarity.load(file, precision) if file else None
    return Pass(model.name, runtime, model.card, familiarity, method.tta, step, margin_px)


@lru_cache(maxsize=8)
def _format_1_hash(method: NetworkMethod) -> str:
    return method.model.format_1_hash()


def _empty(layer: Layer, core: Region) -> Array:
    region = core.coarser(layer.step).grown(layer.kind == "objects")
    channels = [len(layer.classes)] * (layer.kind == "probabilities")
    return np.zeros((*channels, *region.shape), np.uint8)


def most_probable(probabilities: Array) -> Array:
    """argmax over the first axis as uint8, several times faster than numpy's for a few classes."""
    best, second, *others = probabilities
    labels: Array = (second > best).view(np.uint8)
    for label, plane in enumerate(others, start=2):
        best = np.maximum(best, probabilities[label - 1])
        np.maximum(labels, (plane > best).view(np.uint8) * np.uint8(label), out=labels)
    return labels
