"""A semantic model as a method: its windows, blended into labels and probabilities."""

from collections.abc import Iterable
from functools import lru_cache

import cv2
import numpy as np

from wsiseg.geometry import Array, Grid, Region, cell_sums
from wsiseg.layers import Layer
from wsiseg.methods import fast, instances
from wsiseg.methods.base import Answer, Part
from wsiseg.methods.block import Block, Outputs
from wsiseg.methods.inference import Pass, windows_of
from wsiseg.methods.lumens import lumen_margin_px, lumens
from wsiseg.methods.model_method import ModelMethod, Running
from wsiseg.methods.network_layers import disputing_members, network_layers
from wsiseg.methods.upsampling import TILE_PX, upsampled
from wsiseg.methods.windows import blend, blend_whole
from wsiseg.models.card import FEATURE_CELL_PX, MEMBER_STRIDE_PX, SCOUT_STEP
from wsiseg.models.familiarity import Familiarity
from wsiseg.models.network import Network


class NetworkMethod(ModelMethod):
    def __init__(self, model: Network, running: Running) -> None:
        super().__init__(model, running)
        self.card, self.layers = model.card, network_layers(model)
        self._members = disputing_members(model.card)
        if model.card.tumour_classes or model.card.architecture:
            self.figures = ()

    @property
    def _margin_px(self) -> int:
        """How far beyond a block its answers are needed."""
        if self.model.card.has_boundaries:
            return instances.MARGIN_PX + MEMBER_STRIDE_PX
        # A hybrid's answer for a pixel is interpolated from the cells around it.
        return MEMBER_STRIDE_PX if self.model.card.architecture else 0

    def reach(self, core: Region, grid: Grid) -> Region:
        area, card = core.grown(self._margin_px) & grid.region, self.model.card
        seen = [windows_of(card).reach(area, grid).grown(card.crop_px)]
        if card.marks_lumens:
            seen.append(core.grown(lumen_margin_px(grid.mpp)) & grid.region)
        if scout := self.running.scout:
            around, card = fast.surroundings(card, area, grid), scout.model.card
            coarse = windows_of(card).reach(around, grid.at(grid.mpp * SCOUT_STEP))
            seen.append(coarse.grown(card.crop_px).scaled(SCOUT_STEP))
        return Region.around(seen)

    def apply(self, block: Block) -> Answer:
        card, full = self.model.card, _pass_of(self, 1, self._margin_px)
        area = block.core.grown(self._margin_px) & block.grid.region
        if not full.tissue(block, area).any():  # All of it turned out to be unreadable.
            return {layer.name: _empty(layer, block.core) for layer in self.layers}
        if card.has_boundaries:
            instances.load_ahead()
        if scout := self.running.scout:
            margin_px = self._margin_px + card.answer_px + fast.SCOUT_CELL_PX
            answers = fast.gated_answers(block, area, _pass_of(scout, SCOUT_STEP, margin_px), full)
        else:
            answers = full.answers(block, full.needed(block, area))
        if not card.architecture:
            pieces = blend(answers, windows_of(card), area, block.grid)
            return self._by_pixel(
                block, area, ((part, {name: each}) for name, part, each in pieces)
            )
        blended = blend_whole(answers, windows_of(card), area, block.grid)
        tiles = (tile for tile in area.split(TILE_PX) if full.tissue(block, tile).any())
        fine = upsampled(
            blended["logits"], area.coarser(MEMBER_STRIDE_PX), len(card.classes), tiles
        )
        return self._by_pixel(block, area, fine) | self._by_cell(block, area, blended)

    def _by_pixel(
        self, block: Block, area: Region, pieces: Iterable[tuple[Region, Outputs]]
    ) -> dict[str, Part]:
        """Labels, probabilities and objects, cleared on glass."""
        card = self.model.card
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
        parts = {self.name: Part(labels, area), f"{self.name}.probability": Part(chances, area)}
        if card.marks_lumens:
            parts[f"{self.name}.lumens"] = self._lumens(block, labels[block.core.within(area)])
        if card.has_boundaries:
            parts[f"{self.name}.objects"] = Part(instances.separate(labels > 0, boundary), area)
        return parts

    def _lumens(self, block: Block, labels: Array) -> Part:
        """Only the tiles that hold tumour are read again."""
        mpp, empty = block.grid.mpp, np.zeros(labels.shape, bool)
        for tile in block.core.split(TILE_PX):
            place = tile.within(block.core)
            if (tumour := np.isin(labels[place], self.model.card.tumour_labels)).any():
                seen = tile.grown(lumen_margin_px(mpp)) & block.grid.region
                found = lumens(block.read(seen, mpp), block.survey.glass, mpp)
                empty[place] = tumour & found[tile.within(seen)]
        return Part(empty, block.core)

    def _by_cell(self, block: Block, area: Region, blended: Outputs) -> dict[str, Part]:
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
        return {name: Part(pixels, block.core) for name, pixels in outputs.items()}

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
def _pass_of(method: ModelMethod, step: int, margin_px: int) -> Pass:
    model, running = method.model, method.running
    file, precision = model.familiarity_file, "int8" if running.precision == "int8" else "fp32"
    familiarity = Familiarity.load(file, precision) if file else None
    return Pass(model.name, method.runtime, model.card, familiarity, running.tta, step, margin_px)


def _empty(layer: Layer, core: Region) -> Part:
    shape = core.coarser(layer.step).shape
    pixels = np.zeros((len(layer.classes), *shape), np.uint8)
    return Part(pixels if layer.kind == "probabilities" else pixels[0], core)


def most_probable(probabilities: Array) -> Array:
    """argmax over the first axis as uint8, several times faster than numpy's for a few classes."""
    best, second, *others = probabilities
    labels: Array = (second > best).view(np.uint8)
    for label, plane in enumerate(others, start=2):
        best = np.maximum(best, probabilities[label - 1])
        np.maximum(labels, (plane > best).view(np.uint8) * np.uint8(label), out=labels)
    return labels
