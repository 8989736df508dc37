"""Goes through a model's layers once, at full resolution, and adds up what its figures need."""

from collections import defaultdict
from dataclasses import dataclass, field
from itertools import accumulate

import cv2
import numpy as np

from wsiseg.geometry import Array, Grid, Region
from wsiseg.measure.assessed import has_label, tissue_on, tissue_tiles
from wsiseg.measure.disagreement import doubts_in, worst_doubts
from wsiseg.measure.foci import FocusFinder, FoundFoci
from wsiseg.measure.pools import FoundPools, PoolFinder
from wsiseg.models.card import FEATURE_CELL_PX, MEMBER_STRIDE_PX, Card
from wsiseg.models.domain import SURE, evidence, foreignness
from wsiseg.results.pyramid import CHUNK_PX
from wsiseg.results.result import Result
from wsiseg.results.summary import Doubt
from wsiseg.slides.outlines import Outlines, rasterise
from wsiseg.threads import in_threads

SURE_LEVEL = 2


@dataclass
class _TileTally:
    # By name, or by the label of a class.
    mm2: dict[str | int, float]
    compartment_mm2: dict[str, float] = field(default_factory=dict)
    evidence: Array | float = 0
    pools: FoundPools | None = None
    foci: list[FoundFoci | None] = field(default_factory=list)
    doubts: list[Doubt] = field(default_factory=list)


class Tally:
    """`finders` follow the ensemble's tumour on the model's grid, then each member's, coarser."""

    def __init__(self, result: Result, model: str, card: Card, outlines: Outlines) -> None:
        self._result, self._model, self._card, self._outlines = result, model, card, outlines
        self._measuring = measuring = result.summary.provenance.measuring
        self._grid = result.pyramid(model).grid
        self._disputes = result.pyramid_for("disagreement", model)
        self._compartments = (
            result.pyramid_for("compartments", model) if card.compartments else None
        )
        self._lumens = result.pyramid_for("lumens", model)
        self._foreign = result.pyramid_for("foreign", model)
        self._adjoining = [[*card.compartments].index(n) for n in card.adjoining_compartments]
        self._evidence = np.zeros((len(card.classes), 2))
        self.has_bed = not outlines.included.is_empty
        self.mm2: dict[str | int, float] = defaultdict(float)
        self.compartment_mm2: dict[str, float] = defaultdict(float)
        self.doubts: list[Doubt] = []
        self.finders = [FocusFinder(self._grid, measuring)]
        if card.architecture and self._disputes:
            self.finders += [
                FocusFinder(self._disputes.grid, measuring, keeps_small=False)
                for _ in card.architecture.members
            ]
        self.pools = None
        if (compartments := self._compartments) and self._adjoining:
            self.pools = PoolFinder(
                compartments.grid,
                lambda region: has_label(compartments.read(region), self._adjoining),
                self._may_count,
            )
        for tally in in_threads(self._tile_tally, tissue_tiles(result, self._grid)):
            self._add(tally)

    @property
    def foreignness(self) -> float | None:
        return foreignness(self._evidence, self._grid.mpp)

    def is_sure_of(self, least_um2: float) -> bool:
        """Whether so large an area surely has a label. It reads no further than it must."""
        layer = self._result.probabilities(self._model)
        level = min(SURE_LEVEL, len(layer.grids) - 1)
        grid = layer.grids[level]
        counts = (
            int(np.count_nonzero(layer.read(tile, level)[1:].max(axis=0) >= SURE * 255))
            for tile in grid.region.split(CHUNK_PX)
        )
        return any(count * grid.mpp**2 >= least_um2 for count in accumulate(counts, initial=0))

    def _add(self, tally: _TileTally) -> None:
        for key, area in tally.mm2.items():
            self.mm2[key] += area
        for name, area in tally.compartment_mm2.items():
            self.compartment_mm2[name] += area
        self._evidence += tally.evidence
        pool_ids = self.pools.add(tally.pools) if self.pools else {}
        for finder, found in zip(self.finders, tally.foci, strict=True):
            finder.add(found, pool_ids)
        self.doubts = worst_doubts(self.doubts + tally.doubts)

    def _tile_tally(self, tile: Region) -> _TileTally:
        tissue = tissue_on(self._result, self._model, self._outlines, self._grid, tile)
        assessed = tissue.assessed(self._measuring.trust_model)
        stored = self._result.pyramid(self._model).read(tile)
        labels, counted = stored * assessed.view(np.uint8), assessed
        tumour = has_label(labels, self._card.tumour_labels)
        masks: dict[str | int, Array] = {
            "tissue": tissue.all,
            "clean": tissue.clean,
            "judged": tissue.judged,
            "familiar": tissue.familiar,
            "assessed": assessed,
        }
        if self.has_bed:
            in_bed = rasterise(self._outlines.included, self._grid, tile)
            masks["bed"] = counted = assessed & in_bed
            masks["bed tissue"], masks["tumour outside"] = tissue.all & in_bed, tumour > in_bed
            tumour &= counted
        elif self._card.tumour_bed_classes:
            masks["bed"] = has_label(labels, self._card.tumour_bed_labels) | tumour
        # Where nothing is left out, most of them are one array.
        distinct = {id(mask): mask for mask in masks.values()}
        areas = {key: self._grid.area_mm2(mask, tile) for key, mask in distinct.items()}
        tally = _TileTally({key: areas[id(mask)] for key, mask in masks.items()})
        for label in range(1, len(self._card.classes)):
            tally.mm2[label] = self._grid.area_mm2(labels == label, tile)
        if self._foreign:
            chances = self._foreign.read(tile.coarser(FEATURE_CELL_PX))
            tally.evidence = evidence(chances / 255, stored, tissue.judged, len(self._evidence))
        views = [(tile, tumour, self._probability(tile, tumour))]
        coarse = tile.coarser(MEMBER_STRIDE_PX)
        if self._disputes:
            votes = self._disputes.read(coarse) * thinned(counted)
            tally.doubts = doubts_in(votes > 0, coarse, self._disputes.grid.mpp)
            # Where the members agree, each says what the ensemble says. They store no
            # probabilities, so their tumour is as sure as the ensemble is of the same pixels.
            agreed, probability = thinned(tumour) & (votes == 0), thinned(views[0][2])
            views += [
                (coarse, agreed | (votes >> member & 1 == 1), probability)
                for member in range(len(self.finders) - 1)
            ]
        is_empty = self._lumens.read(tile) > 0 if self._lumens and tumour.any() else None
        if self._compartments:
            compartments, on_tissue = self._compartments.read(coarse), thinned(assessed)
            solid = compartments if is_empty is None else compartments * ~thinned(is_empty)
            tally.compartment_mm2 = {
                name: self._compartments.grid.area_mm2((solid == label) & on_tissue, coarse)
                for label, name in enumerate(self._card.compartments)
            }
            if self.pools and (
                any(mask.any() for _, mask, _ in views)
                or self.pools.fills_a_cell(has_label(compartments, self._adjoining))
            ):
                tally.pools = self.pools.find(coarse)
        for finder, (region, mask, probability) in zip(self.finders, views, strict=True):
            viable = None
            if is_empty is not None:
                viable = mask > (is_empty if region is tile else thinned(is_empty))
            tally.foci.append(finder.find(region, mask, probability, tally.pools, viable))
        return tally

    def _probability(self, tile: Region, tumour: Array) -> Array:
        """Summed over the tumour classes, and read only in the chunks that hold tumour."""
        summed = np.zeros(tile.shape, np.uint8)
        for chunk in tile.split(CHUNK_PX):
            if tumour[place := chunk.within(tile)].any():
                shards = self._result.probabilities(self._model).shards()
                for plane in shards.read(chunk, self._card.tumour_labels):
                    summed[place] = cv2.add(summed[place], plane)
        return summed

    def _may_count(self, grid: Grid, region: Region) -> Array:
        """Everywhere but in tissue that is left out, and outside a tumour bed that was drawn."""
        tissue = tissue_on(self._result, self._model, self._outlines, grid, region, level=None)
        counts = tissue.assessed(self._measuring.trust_model) | ~tissue.all
        return counts & rasterise(self._outlines.included, grid, region) if self.has_bed else counts


def thinned(pixels: Array) -> Array:
    """A pixel near the middle of each of the members' cells."""
    rows, columns = (
        (np.arange(0, side, MEMBER_STRIDE_PX) + MEMBER_STRIDE_PX // 2).clip(max=side - 1)
        for side in pixels.shape
    )
    return pixels.take(rows, axis=0).take(columns, axis=1)
