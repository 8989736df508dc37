"""One model's figures on one slide, streamed from the stored layers at full resolution."""

import heapq
from collections import defaultdict
from typing import Any

import numpy as np
import shapely

from wsiseg.geometry import Array, Region, cell_sums
from wsiseg.models.card import MEMBER_STRIDE_PX, Card
from wsiseg.reports.assessed import has_label, tissue_on, tissue_tiles
from wsiseg.reports.lesions import Found, LesionFinder
from wsiseg.results.result import Result
from wsiseg.results.rows import RANGED
from wsiseg.results.summary import Doubt, Figures, Lesion
from wsiseg.slides.outlines import Outlines, rasterise
from wsiseg.threads import in_threads

OUT_OF_DOMAIN_SHARE = 0.5
DOUBT_SQUARE_CELLS = 64
LEAST_DISPUTED_SHARE = 0.05
MOST_DOUBTS = 6
# Areas by name or label, what each finder found, and the doubts.
_Tally = tuple[dict[str | int, float], list[Found | None], list[Doubt]]


class Burden:
    """Follows the ensemble's tumour on the model's grid, and each member's on a coarser one."""

    def __init__(self, result: Result, model: str, card: Card, outlines: Outlines) -> None:
        self._result, self._model, self._card, self._outlines = result, model, card, outlines
        self._measuring = measuring = result.summary.provenance.measuring
        self._grid = result.pyramid(model).grid
        self._finders = [LesionFinder(self._grid, measuring)]
        self._disputes = None
        if card.architecture and f"{model}.disagreement" in result.summary.layers:
            self._disputes = result.pyramid(f"{model}.disagreement")
            self._finders += [
                LesionFinder(self._disputes.grid, measuring) for _ in card.architecture.members
            ]
        self._has_bed = not outlines.included.is_empty
        self._mm2: dict[str | int, float] = defaultdict(float)
        self._doubts: list[Doubt] = []

    def figures(self, tissue_mm2: float) -> Figures:
        for tally in in_threads(self._tally, tissue_tiles(self._result, self._grid)):
            self._add(tally)
        mm2, trusted = self._mm2, self._measuring.trust_model
        # The tissue layer has its own grid. Scaling to its area makes the parts add up to it.
        scale = tissue_mm2 / mm2["tissue"] if mm2["tissue"] else 0
        figures = Figures(
            model=self._model,
            tissue_mm2=tissue_mm2,
            unassessed_mm2=(mm2["tissue"] - mm2["assessed"]) * scale,
            excluded_mm2=mm2["excluded"] * scale,
            domain_check="not checked",
        )
        if f"{self._model}.unfamiliar" in self._result.summary.layers:
            figures.unfamiliar_mm2 = mm2["unfamiliar"] * scale
            figures.domain_check = "overridden" if trusted else "passed"
            share = mm2["unfamiliar"] / ((mm2["unfamiliar"] + mm2["familiar"]) or 1)
            if share > OUT_OF_DOMAIN_SHARE:
                figures.reason = (
                    f"{share:.0%} of the tissue is unlike what {self._model} was trained on"
                )
                if not trusted:
                    figures.status, figures.domain_check = "out_of_domain", "failed"
                    return figures
        if not mm2["assessed"]:
            return figures
        background, *classes = self._card.classes
        areas = {name: mm2[label] for label, name in enumerate(classes, start=1)}
        figures.class_mm2 = {
            background: max(0.0, mm2["assessed"] * scale - sum(areas.values()))
        } | areas
        return (
            figures.model_copy(update=self._tumour_figures())
            if self._card.tumour_classes
            else figures
        )

    def _add(self, tally: _Tally) -> None:
        areas, found, doubts = tally
        for key, area in areas.items():
            self._mm2[key] += area
        for finder, own in zip(self._finders, found, strict=True):
            finder.add(own)
        self._doubts = heapq.nlargest(
            MOST_DOUBTS, self._doubts + doubts, lambda it: it.disputed_mm2
        )

    def _tally(self, tile: Region) -> _Tally:
        tissue = tissue_on(self._result, self._model, self._outlines, self._grid, tile)
        assessed = tissue.assessed(self._measuring.trust_model)
        labels = self._result.pyramid(self._model).read(tile) * assessed
        counted = (
            assessed & rasterise(self._outlines.included, self._grid, tile)
            if self._has_bed
            else assessed
        )
        tumour = has_label(labels, self._card.tumour_labels) & counted
        masks: dict[str | int, Array] = {
            "tissue": tissue.all,
            "assessed": assessed,
            "excluded": tissue.excluded,
            "unfamiliar": tissue.unfamiliar,
            "familiar": tissue.familiar,
            "bed": counted
            if self._has_bed
            else has_label(labels, self._card.tumour_bed_labels) | tumour,
        }
        areas = {key: self._grid.area_mm2(mask, tile) for key, mask in masks.items()}
        for label in range(1, len(self._card.classes)):
            areas[label] = self._grid.area_mm2(labels == label, tile)
        found = [self._finders[0].find(tile, tumour)]
        if not self._disputes:
            return areas, found, []
        coarse, ensemble = tile.coarser(MEMBER_STRIDE_PX), _thinned(tumour)
        votes = self._disputes.read(coarse) * _thinned(counted)
        for member, finder in enumerate(self._finders[1:]):
            # Where the members agree, each says what the ensemble says.
            found.append(finder.find(coarse, ensemble & (votes == 0) | (votes >> member & 1 == 1)))
        return areas, found, _doubts(votes > 0, coarse, self._disputes.grid.mpp)

    def _tumour_figures(self) -> dict[str, Any]:
        lesions = [finder.lesions() for finder in self._finders]
        source = (
            "regions" if self._has_bed else "model" if self._card.tumour_bed_classes else "envelope"
        )
        wholes = (
            self._envelopes_mm2(lesions)
            if source == "envelope"
            else [self._mm2["bed"]] * len(lesions)
        )
        views = [self._view(*each) for each in zip(self._finders, lesions, wholes, strict=True)]
        values = {name: [view[name] for view in views if view[name] is not None] for name in RANGED}
        ranges = {
            name: (min(each), max(each))
            for name, each in values.items()
            if views[0][name] is not None
        }
        return views[0] | {
            "whole_tumour_from": source,
            "lesions": lesions[0],
            "doubts": self._doubts,
            "ranges": ranges if self._disputes else {},
        }

    def _view(
        self, finder: LesionFinder, lesions: list[Lesion], whole_mm2: float
    ) -> dict[str, Any]:
        # Within a pathologist's tumour bed, specks are residual tumour and not strays.
        in_lesions = min(sum(lesion.area_mm2 for lesion in lesions), finder.total_mm2)
        tumour_mm2 = finder.total_mm2 if self._has_bed else in_lesions
        has_burden = whole_mm2 and (lesions or self._has_bed)
        return {
            "tumour_mm2": tumour_mm2,
            "speck_mm2": round(finder.total_mm2 - tumour_mm2, 9),
            "whole_tumour_mm2": whole_mm2,
            "tumour_burden": min(1.0, tumour_mm2 / whole_mm2) if has_burden else None,
            "tumour_share": min(1.0, tumour_mm2 / self._mm2["assessed"]),
            "lesion_count": len(lesions),
            "longest_diameter_mm": max(
                (lesion.longest_diameter_mm for lesion in lesions), default=None
            ),
        }

    def _envelopes_mm2(self, lesions: list[list[Lesion]]) -> list[float]:
        """For each view, the assessed tissue within the envelope of any of its lesions."""
        envelopes = [
            shapely.union_all([shapely.Polygon(each.envelope_um) for each in view])
            for view in lesions
        ]

        def areas(tile: Region) -> list[float]:
            tissue = tissue_on(self._result, self._model, self._outlines, self._grid, tile)
            assessed = tissue.assessed(self._measuring.trust_model)
            coarse = tile.coarser(MEMBER_STRIDE_PX), _thinned(assessed)
            places = [(tile, assessed), *[coarse] * (len(envelopes) - 1)]
            return [
                finder.grid.area_mm2(mask & rasterise(envelope, finder.grid, region), region)
                for envelope, finder, (region, mask) in zip(
                    envelopes, self._finders, places, strict=True
                )
            ]

        def is_reached(tile: Region) -> bool:
            edges_um = np.array([tile.x, tile.y, tile.right, tile.bottom]) * self._grid.mpp
            return bool(shapely.intersects(envelopes, shapely.box(*edges_um)).any())

        tiles = filter(is_reached, tissue_tiles(self._result, self._grid))
        return [*map(float, sum(in_threads(areas, tiles), np.zeros(len(envelopes))))]


def _doubts(is_disputed: Array, tile: Region, mpp: float) -> list[Doubt]:
    disputed = cell_sums(is_disputed, DOUBT_SQUARE_CELLS)
    return [
        Doubt(
            x_um=(tile.x + (column + 0.5) * DOUBT_SQUARE_CELLS) * mpp,
            y_um=(tile.y + (row + 0.5) * DOUBT_SQUARE_CELLS) * mpp,
            side_um=DOUBT_SQUARE_CELLS * mpp,
            disputed_mm2=disputed[row, column] * (mpp / 1000) ** 2,
        )
        for row, column in np.argwhere(disputed >= LEAST_DISPUTED_SHARE * DOUBT_SQUARE_CELLS**2)
    ]


def _thinned(mask: Array) -> Array:
    """A pixel near the middle of each of the members' cells."""
    rows, columns = (
        (np.arange(0, side, MEMBER_STRIDE_PX) + MEMBER_STRIDE_PX // 2).clip(max=side - 1)
        for side in mask.shape
    )
    return mask.take(rows, axis=0).take(columns, axis=1)
