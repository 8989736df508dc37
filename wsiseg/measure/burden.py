"""One model's figures on one slide."""

from dataclasses import replace
from typing import Any

import numpy as np
import shapely

from wsiseg.geometry import UM2_PER_MM2, Region
from wsiseg.measure.areas import TumourAreas, View
from wsiseg.measure.assessed import tissue_tiles
from wsiseg.measure.foci import FocusFinder
from wsiseg.measure.lesions import Judge, Verdicts
from wsiseg.measure.outline import dimensions_mm, labelled_bed, rings_of, whole_tumour
from wsiseg.measure.tally import Tally, thinned
from wsiseg.models.card import MEMBER_STRIDE_PX, Card
from wsiseg.models.domain import SURE_SHARE
from wsiseg.results.result import Result
from wsiseg.results.rows import RANGED
from wsiseg.results.summary import Figures
from wsiseg.slides.outlines import Outlines, rasterise
from wsiseg.threads import in_threads

# For a model that has not learned other organs: a slide with more unfamiliar tissue is refused.
OUT_OF_DOMAIN_SHARE = 0.5
# A burden from less of a drawn bed could pass for a complete response, so it is withheld.
LEAST_BED_ASSESSED = 0.5
# The boundary is also drawn with gaps so many times as wide, to show what depends on it.
GAP_FACTORS = {"tumour_burden_tight": 0.5, "tumour_burden_loose": 2}


def measure_model(
    result: Result, model: str, outlines: Outlines, tissue_mm2: float
) -> tuple[Figures, TumourAreas]:
    burden = Burden(result, model, result.summary.cards[model], outlines)
    return burden.figures(tissue_mm2), burden.areas


class Burden:
    """A view is the tumour as the ensemble sees it, or as one of its members does."""

    def __init__(self, result: Result, model: str, card: Card, outlines: Outlines) -> None:
        self._result, self._model, self._card, self._outlines = result, model, card, outlines
        self._measuring = result.summary.provenance.measuring
        self._tally = Tally(result, model, card, outlines)
        # `figures` finds the tumour, if the model's answer counts.
        self.areas = TumourAreas(result, model, outlines, (), shapely.Polygon())

    def figures(self, tissue_mm2: float) -> Figures:
        mm2, trusted = self._tally.mm2, self._measuring.trust_model
        # The tissue layer has its own grid. Scaling to its area makes the parts add up to it.
        scale = tissue_mm2 / mm2["tissue"] if mm2["tissue"] else 0
        figures = Figures(
            model=self._model,
            tissue_mm2=tissue_mm2,
            unassessed_mm2=(mm2["tissue"] - mm2["assessed"]) * scale,
            excluded_mm2=(mm2["clean"] - mm2["judged"]) * scale,
            foreignness=self._tally.foreignness,
            domain_check="not checked",
        )
        if self._result.summary.layer_for("unfamiliar", self._model):
            figures.unfamiliar_mm2 = (mm2["judged"] - mm2["familiar"]) * scale
        if figures.unfamiliar_mm2 is not None or self._card.domain_check:
            figures.domain_check = "overridden" if trusted else "passed"
            figures.reason = self._why_out_of_domain()
            if figures.reason and not trusted:
                figures.status, figures.domain_check = "out_of_domain", "failed"
                figures.unassessed_mm2 = tissue_mm2
                return figures
        if not mm2["assessed"]:
            return figures
        assessed_mm2, (background, *classes) = mm2["assessed"] * scale, self._card.classes
        areas = {name: mm2[label] for label, name in enumerate(classes, start=1)}
        figures.class_mm2 = {background: max(0.0, assessed_mm2 - sum(areas.values()))} | areas
        if total := sum(self._tally.compartment_mm2.values()):
            figures.compartment_mm2 = {
                name: area * assessed_mm2 / total
                for name, area in self._tally.compartment_mm2.items()
            }
            figures.pool_compartments = self._card.adjoining_compartments
        return (
            figures.model_copy(update=self._tumour_figures())
            if self._card.tumour_classes
            else figures
        )

    def _why_out_of_domain(self) -> str:
        if check := self._card.domain_check:
            is_foreign = (self._tally.foreignness or 0) > check.slide_cut
            tissue_um2 = self._tally.mm2["judged"] * UM2_PER_MM2
            needed_um2 = min(check.least_sure_um2, SURE_SHARE * tissue_um2)
            is_foreign = is_foreign or not self._tally.is_sure_of(needed_um2)
            return f"this does not look like {check.domain}" if is_foreign else ""
        mm2 = self._tally.mm2
        share = (mm2["judged"] - mm2["familiar"]) / (mm2["judged"] or 1)
        reason = f"{share:.0%} of the tissue is unlike what {self._model} was trained on"
        return reason if share > OUT_OF_DOMAIN_SHARE else ""

    def _tumour_figures(self) -> dict[str, Any]:
        tally = self._tally
        verdicts = [self._verdicts(finder) for finder in tally.finders]
        own, gap_um, other_wholes = verdicts[0], self._measuring.outline_gap_um, {}
        self.areas = replace(self.areas, footprints=own.footprints, lesions=own.lesions)
        if tally.has_bed or self._card.tumour_bed_classes:
            whole = self._outlines.included if tally.has_bed else labelled_bed(self.areas)
            source = "regions" if tally.has_bed else "model"
            wholes = [max(0.0, tally.mm2["bed"] - _possible_mm2(own))] * len(verdicts)
        else:
            whole, *others = (_boundary(view, gap_um) for view in verdicts)
            others += [_boundary(own, gap_um * factor) for factor in GAP_FACTORS.values()]
            source, areas = "envelope", self._assessed_mm2([whole, *others])
            wholes = areas[: len(verdicts)]
            other_wholes = dict(zip(GAP_FACTORS, areas[len(verdicts) :], strict=True))
        self.areas = replace(self.areas, whole=whole)
        views = [self._view(*each) for each in zip(tally.finders, verdicts, wholes, strict=True)]
        values = {name: [view[name] for view in views if view[name] is not None] for name in RANGED}
        ranges = {
            name: (min(each), max(each))
            for name, each in values.items()
            if views[0][name] is not None
        }
        if tally.has_bed:
            views[0] |= self._bed_figures()
            if views[0]["tumour_burden"] is None:
                ranges.pop("tumour_burden", None)
        if not whole.is_empty:
            largest = max(shapely.get_parts(whole), key=lambda part: part.area)
            length_mm, width_mm = dimensions_mm(largest)
            views[0] |= {"whole_tumour_length_mm": length_mm, "whole_tumour_width_mm": width_mm}
        for name, area in other_wholes.items():
            views[0][name] = min(1.0, views[0]["tumour_mm2"] / area) if area else None
        has_lumens = self._result.summary.layer_for("lumens", self._model)
        return views[0] | {
            "viable_tumour_from": "epithelium" if has_lumens else "labels",
            "whole_tumour_um": rings_of(whole) if source == "envelope" else [],
            "small_foci": own.small,
            "small_focus_count": own.small_count,
            "whole_tumour_from": source,
            "lesions": verdicts[0].lesions,
            "possible_lesions": verdicts[0].possible,
            "dismissed": verdicts[0].dismissed,
            "dismissed_count": verdicts[0].dismissed_count,
            "doubts": tally.doubts,
            "ranges": ranges if len(views) > 1 else {},
        }

    def _bed_figures(self) -> dict[str, float | None]:
        mm2 = self._tally.mm2
        figures: dict[str, float | None] = {
            "bed_unassessed_mm2": max(0.0, mm2["bed tissue"] - mm2["bed"]),
            "tumour_outside_bed_mm2": mm2["tumour outside"],
        }
        if mm2["bed"] < LEAST_BED_ASSESSED * mm2["bed tissue"]:
            figures["tumour_burden"] = None
        return figures

    def _verdicts(self, finder: FocusFinder) -> Verdicts:
        measuring = self._measuring
        if self._tally.has_bed:  # Whoever drew the bed has vouched for the tumour in it.
            measuring = measuring.model_copy(update={"sure_confidence": 0})
        judge = Judge(finder.grid.mpp, measuring, self._card.lesion_calibration)
        return judge.verdicts(finder.foci(), self._tally.pools)

    def _view(self, finder: FocusFinder, verdicts: Verdicts, whole_mm2: float) -> dict[str, Any]:
        lesions, has_bed = verdicts.lesions, self._tally.has_bed
        # Within a pathologist's tumour bed, specks are residual tumour and not strays.
        in_lesions = min(sum(lesion.area_mm2 for lesion in lesions), finder.total_mm2)
        tumour_mm2 = finder.total_mm2 if has_bed else in_lesions
        whole_mm2 = max(whole_mm2, tumour_mm2) if whole_mm2 else 0
        has_burden, possible_mm2 = whole_mm2 and (lesions or has_bed), _possible_mm2(verdicts)
        return {
            "tumour_mm2": tumour_mm2,
            "possible_mm2": possible_mm2,
            "speck_mm2": max(0.0, round(finder.total_mm2 - tumour_mm2 - possible_mm2, 9)),
            "whole_tumour_mm2": whole_mm2,
            "tumour_burden": min(1.0, tumour_mm2 / whole_mm2) if has_burden else None,
            "tumour_share": min(1.0, tumour_mm2 / self._tally.mm2["assessed"]),
            "lesion_count": len(lesions),
            "possible_lesion_count": len(verdicts.possible),
            "longest_diameter_mm": max(
                (lesion.longest_diameter_mm for lesion in lesions), default=None
            ),
        }

    def _assessed_mm2(self, shapes: list[shapely.Geometry]) -> list[float]:
        """The assessed tissue within each. Only the first needs every pixel."""
        grid = self.areas.grid
        coarse = grid.at(grid.mpp * MEMBER_STRIDE_PX)

        def areas(tile: Region) -> list[float]:
            assessed = View(self.areas, grid, tile).assessed
            places = [(grid, tile, assessed)]
            places += [(coarse, tile.coarser(MEMBER_STRIDE_PX), thinned(assessed))] * len(shapes)
            return [
                own.area_mm2(mask & rasterise(shape, own, region), region)
                for shape, (own, region, mask) in zip(shapes, places, strict=False)
            ]

        def is_reached(tile: Region) -> bool:
            return bool(shapely.intersects(shapes, shapely.box(*grid.box_um(tile))).any())

        tiles = filter(is_reached, tissue_tiles(self._result, grid))
        return [*map(float, sum(in_threads(areas, tiles), np.zeros(len(shapes))))]


def _boundary(verdicts: Verdicts, gap_um: float) -> shapely.Geometry:
    return whole_tumour(verdicts.lesions, verdicts.footprints, gap_um)


def _possible_mm2(verdicts: Verdicts) -> float:
    return sum((lesion.area_mm2 for lesion in verdicts.possible), 0.0)
