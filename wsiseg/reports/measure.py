"""Fills a summary with figures and a status."""

from wsiseg.methods.calcifications.method import SPECKS
from wsiseg.reports.assessed import TILE_PX, model_cards
from wsiseg.reports.burden import Burden
from wsiseg.reports.counts import count_objects, counted_mm2, method_layers
from wsiseg.reports.mammogram import measure_clusters
from wsiseg.reports.status import why_partial
from wsiseg.results.result import TISSUE_LAYER, UNREADABLE_LAYER, Result
from wsiseg.results.summary import FORMAT_VERSION, Figures, Summary
from wsiseg.slides.outlines import Outlines

# The layers that have columns of their own in `slides.csv`.
NUCLEI_LAYER = "nuclei"
GLANDS_LAYER = "glands"
REGIONS_LAYER = "regions"


def measure(result: Result, outlines: Outlines) -> Summary:
    tissue_mm2, unreadable_mm2 = (
        _area_mm2(result, name) for name in (TISSUE_LAYER, UNREADABLE_LAYER)
    )
    models = {
        name: Burden(result, name, card, outlines).figures(tissue_mm2)
        for name, card in model_cards(result).items()
    }
    is_field, has_scale = result.summary.source.is_whole_field, result.frame.has_scale
    searched_mm2 = None if is_field else tissue_mm2
    rows = list(models.values()) or [Figures(tissue_mm2=searched_mm2)]
    if (
        searched_mm2
        and method_layers(result)
        and (unreadable_mm2 or not outlines.excluded.is_empty)
    ):
        searched_mm2 = counted_mm2(result, TISSUE_LAYER, outlines)
    objects = {
        name: count_objects(result, name, outlines, searched_mm2, models)
        for name in method_layers(result)
        if name in result.object_layers
    }
    has_glands = GLANDS_LAYER in method_layers(result)
    gland_mm2 = counted_mm2(result, GLANDS_LAYER, outlines) if has_glands else None
    for row in rows:
        row.gland_mm2 = gland_mm2
        if nuclei := objects.get(NUCLEI_LAYER):
            row.nuclei_count, row.nuclei_per_mm2 = nuclei.count, nuclei.per_mm2
        if regions := objects.get(REGIONS_LAYER):
            row.region_count = regions.count
        if SPECKS.name in objects:
            measure_clusters(result, outlines, row)
        row.unreadable_mm2 = unreadable_mm2 if has_scale else None
        gaps = why_partial(row)
        if unreadable_mm2:
            lost = f"{unreadable_mm2:.3g} mm² of tiles" if has_scale else "a part of the image"
            gaps.insert(0, f"{lost} is unreadable")
        if gaps:
            row.status, row.reason = "partial", "; ".join(filter(None, [*gaps, row.reason]))
        elif not tissue_mm2:
            row.reason = "no tissue was found"
        elif not has_scale:
            row.reason = "measured in pixels, for want of a pixel size"
        caveats = (run.caveat for run in result.summary.provenance.methods.values())
        row.reason = "; ".join(filter(None, [row.reason, *caveats]))
    worst = next((row for row in rows if row.status != "done"), rows[0])
    update = dict(rows[0]) | {"status": worst.status, "reason": worst.reason, "models": models}
    return result.summary.model_copy(
        update=update | {"objects": objects, "format_version": FORMAT_VERSION}
    )


def _area_mm2(result: Result, name: str) -> float:
    if name not in result.summary.layers:
        return 0.0
    layer = result.pyramid(name)
    return sum((layer.grid.area_mm2(layer.read(tile), tile) for tile in layer.tiles(TILE_PX)), 0.0)
