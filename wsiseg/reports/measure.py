"""Fills a summary with figures and a status."""

from wsiseg.reports.assessed import TILE_PX, model_cards
from wsiseg.reports.burden import Burden
from wsiseg.results.result import TISSUE_LAYER, UNREADABLE_LAYER, Result
from wsiseg.results.summary import Figures, Summary
from wsiseg.slides.outlines import Outlines


def measure(result: Result, outlines: Outlines) -> Summary:
    tissue_mm2, unreadable_mm2 = (
        _area_mm2(result, name) for name in (TISSUE_LAYER, UNREADABLE_LAYER)
    )
    models = {
        name: Burden(result, name, card, outlines).figures(tissue_mm2)
        for name, card in model_cards(result).items()
    }
    rows = list(models.values()) or [Figures(tissue_mm2=tissue_mm2)]
    for row in rows:
        row.unreadable_mm2 = unreadable_mm2
        if unreadable_mm2:
            row.status = "partial"
            row.reason = "; ".join(
                filter(None, [f"{unreadable_mm2:.3g} mm² of tiles is unreadable", row.reason])
            )
        elif not tissue_mm2:
            row.reason = "no tissue was found"
    worst = next((row for row in rows if row.status != "done"), rows[0])
    update = dict(rows[0]) | {"status": worst.status, "reason": worst.reason, "models": models}
    return result.summary.model_copy(update=update)


def _area_mm2(result: Result, name: str) -> float:
    if name not in result.summary.layers:
        return 0.0
    layer = result.pyramid(name)
    return sum((layer.grid.area_mm2(layer.read(tile), tile) for tile in layer.tiles(TILE_PX)), 0.0)
