"""A row of figures for each region that a user drew, and for each model."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any

import shapely

from wsiseg.geometry import UM2_PER_MM2, Array
from wsiseg.measure.areas import TumourAreas, View, tiles_of
from wsiseg.measure.assessed import tissue_on
from wsiseg.measure.burden import LEAST_BED_ASSESSED
from wsiseg.measure.cellularity import cellularity
from wsiseg.measure.counts import Census, Sums
from wsiseg.measure.figures import Counted, measure_figures
from wsiseg.measure.outline import dimensions_mm
from wsiseg.measure.status import MOST_UNASSESSED_SHARE
from wsiseg.results.result import TISSUE_LAYER, Result
from wsiseg.results.summary import Figures, SpeckCluster
from wsiseg.slides.outlines import Outlines, rasterise

NO_TISSUE = "it holds no tissue"
# These would pass for the whole of a region of which they describe little.
RATIOS = "tumour_burden", "tumour_share", "stroma_share", "tumour_cellularity"


def region_rows(
    result: Result,
    outlines: Outlines,
    models: Mapping[str, tuple[Figures, TumourAreas]],
    censuses: Mapping[str, Census],
    clusters: list[SpeckCluster],
) -> Iterator[dict[str, Any]]:
    by_model, cells = {name: own[0] for name, own in models.items()}, result.summary.cell_layer
    for index, area in enumerate(outlines.areas):
        tissue_mm2, searched_mm2 = _tissue_mm2(result, outlines, area.shape)
        counted_mm2 = None if result.summary.source.is_whole_field else searched_mm2
        objects = {
            name: census.regions[index].counts(result, name, counted_mm2, by_model)
            for name, census in censuses.items()
        }
        inside = [it for it in clusters if shapely.contains_xy(area.shape, it.x_um, it.y_um)]
        counted = Counted(counted_mm2, objects, inside)
        figures = measure_figures(result, outlines, counted, area.shape) if searched_mm2 else {}
        row: dict[str, Any] = {"region": index + 1, "name": area.name, "class": area.drawn_as}
        row |= {"role": area.role, "status": "done", "reason": "" if tissue_mm2 else NO_TISSUE}
        if result.frame.has_scale:
            row |= {"area_mm2": area.shape.area / UM2_PER_MM2, "tissue_mm2": tissue_mm2}
            row |= {"unassessed_mm2": tissue_mm2 - searched_mm2}
        row |= {name: figure.value for name, figure in figures.items()}
        sums = censuses[cells].regions[index] if cells else None
        for own in [_of_model(*each, area.shape, sums) for each in models.values()] or [{}]:
            yield _with_status(row | own)


def _tissue_mm2(result: Result, outlines: Outlines, shape: shapely.Geometry) -> tuple[float, float]:
    """All of it, and what the methods were given."""
    grid, total, searched = result.pyramid(TISSUE_LAYER).grid, 0.0, 0.0
    for tile in tiles_of(shape, grid):
        tissue, inside = tissue_on(result, None, outlines, grid, tile), rasterise(shape, grid, tile)
        total += grid.area_mm2(tissue.all & inside, tile)
        searched += grid.area_mm2(tissue.judged & inside, tile)
    return total, searched


def _of_model(
    figures: Figures, areas: TumourAreas, shape: shapely.Geometry, sums: Sums | None
) -> dict[str, Any]:
    row: dict[str, Any] = {"model": figures.model}
    if figures.domain_check == "failed":
        return row | {"status": "out_of_domain", "reason": figures.reason}
    if figures.domain_check == "overridden" and figures.reason:
        row["reason"] = figures.reason
    mm2, grid, card = defaultdict[str, float](float), areas.grid, areas.card
    for tile in tiles_of(shape, grid):
        view, inside = View(areas, grid, tile), rasterise(shape, grid, tile)
        for name, mask in _masks(view):
            mm2[name] += grid.area_mm2(mask & inside, tile)
    row |= {"tissue_mm2": mm2["tissue"], "unassessed_mm2": mm2["tissue"] - mm2["assessed"]}
    if not mm2["assessed"]:
        return row
    row |= {name: area for name, area in mm2.items() if name.endswith("_mm2")}
    if not card.tumour_classes:
        return row
    parts = shapely.intersection(areas.hulls[shapely.intersects(shape, areas.hulls)], shape)
    parts = parts[shapely.area(parts) > 0] if (viable := mm2["viable"]) else []
    row |= {
        "tumour_mm2": viable,
        "uncounted_tumour_mm2": mm2["uncounted"],
        "whole_tumour_mm2": mm2["whole"],
        "tumour_burden": viable / mm2["whole"] if mm2["whole"] else None,
        "tumour_share": viable / mm2["assessed"],
        "lesion_count": len(parts),
        "longest_diameter_mm": max((dimensions_mm(part)[0] for part in parts), default=None),
    }
    if card.stroma_labels and viable:
        row["stroma_share"] = mm2["stroma"] / (mm2["stroma"] + viable)
    if sums:
        tumour_cells, cells = sums.tumour_cells[areas.model], sums.assessed[areas.model]
        row |= {"all_cell_count": cells, "tumour_cell_count": tumour_cells}
        row["tumour_cellularity"] = cellularity(tumour_cells, cells)
    least_um2 = areas.result.summary.provenance.measuring.min_lesion_area_um2
    if not viable and mm2["uncounted"] * UM2_PER_MM2 >= least_um2:
        row |= {"status": "partial", "reason": "it has tumour labels that are not counted"}
    elif not figures.tumour_mm2 and figures.status == "partial":
        row |= {"status": "partial", "reason": f"on the slide, {figures.reason}"}
    return row


def _masks(view: View) -> Iterator[tuple[str, Array]]:
    card = view.areas.card
    yield from {"tissue": view.tissue.all, "assessed": view.assessed}.items()
    for label, name in enumerate(card.classes):
        yield f"labelled_{name}_mm2", (view.labels == label) & view.assessed
    for label, name in enumerate(card.compartments):
        yield f"compartment_{name}_mm2", (view.finest_labels == label) & view.assessed
    yield from {"viable": view.viable, "uncounted": view.labelled_tumour > view.tumour}.items()
    yield from {"whole": view.whole, "stroma": view.stroma & view.whole}.items()


def _with_status(row: dict[str, Any]) -> dict[str, Any]:
    if row["status"] == "out_of_domain":
        return row | {"unassessed_mm2": row["tissue_mm2"]}
    share = row.get("unassessed_mm2", 0) / (row.get("tissue_mm2") or 1)
    if 1 - share < LEAST_BED_ASSESSED:
        row = row | {name: None for name in RATIOS if name in row}
    if row["status"] == "done" and share > MOST_UNASSESSED_SHARE:
        return row | {"status": "partial", "reason": f"{share:.1%} of its tissue was not assessed"}
    return row
