"""Fills a summary with figures and a status."""

from collections.abc import Iterator, Mapping
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path

from wsiseg.geometry import UM2_PER_MM2
from wsiseg.measure.areas import TumourAreas
from wsiseg.measure.assessed import TILE_PX, tissue_on, tissue_tiles
from wsiseg.measure.burden import measure_model
from wsiseg.measure.cellularity import CellularityMap, add_cellularity, cellularity_map
from wsiseg.measure.clusters import measure_clusters
from wsiseg.measure.composition import composition_of
from wsiseg.measure.counts import Census
from wsiseg.measure.dissection import dissection_figures
from wsiseg.measure.drawn import region_rows
from wsiseg.measure.figures import Counted, measure_figures
from wsiseg.measure.place_table import place_writer
from wsiseg.measure.places import placed_objects
from wsiseg.measure.status import why_partial, why_spoilt
from wsiseg.measure.stroma import stroma_figures
from wsiseg.results.result import (
    ARTEFACTS_LAYER,
    TISSUE_LAYER,
    UNREADABLE_LAYER,
    Result,
    places_file,
)
from wsiseg.results.summary import FORMAT_VERSION, STANDING_FIGURES, Figures, Provenance, Summary
from wsiseg.slides.outlines import Outlines

ALL_BUT_ROUNDING = 0.999


@dataclass(frozen=True)
class Measured:
    summary: Summary
    # By model.
    cellularity: dict[str, CellularityMap]
    # The tables of where objects lie, by their names in the result.
    files: dict[str, Path]


def measure(result: Result, outlines: Outlines, folder: Path) -> Measured:
    """Tables are written in `folder`."""
    tissue_mm2, provenance = _area_mm2(result, TISSUE_LAYER), result.summary.provenance
    unreadable_mm2, artefact_mm2, excluded_mm2 = _left_out_mm2(result, outlines)
    tumours = {
        name: measure_model(result, name, outlines, tissue_mm2) for name in result.summary.cards
    }
    models = {name: figures for name, (figures, _) in tumours.items()}
    is_field, has_scale = result.summary.source.is_whole_field, result.frame.has_scale
    searched_mm2 = None if is_field else tissue_mm2
    rows = list(models.values()) or [Figures(tissue_mm2=searched_mm2)]
    if searched_mm2:
        searched_mm2 = max(0.0, searched_mm2 - unreadable_mm2 - artefact_mm2 - excluded_mm2)
    counted = [name for name in result.summary.findings if name in result.object_layers]
    files = {name: folder / places_file(name) for name in counted if tumours or outlines.areas}
    censuses = {name: _census(result, name, outlines, tumours, files.get(name)) for name in counted}
    objects = {
        name: census.slide.counts(result, name, searched_mm2, models)
        for name, census in censuses.items()
    }
    cells = censuses.get(result.summary.cell_layer or "")
    maps = {name: _add_composition(*own, cells) for name, own in tumours.items()}
    clusters = measure_clusters(result, outlines)
    figures = measure_figures(result, outlines, Counted(searched_mm2, objects, clusters))
    for row in rows:
        row.clusters = clusters
        for name in figures.keys() & STANDING_FIGURES:
            setattr(row, name, figures[name].value)
        row.unreadable_mm2 = unreadable_mm2 if has_scale else None
        if ARTEFACTS_LAYER in result.summary.layers and not is_field:
            row.artefact_mm2 = artefact_mm2
        gaps = [*why_partial(row), *provenance.skipped.values()]
        if not models and has_scale:
            row.excluded_mm2 = excluded_mm2
            if excluded_mm2 and excluded_mm2 + artefact_mm2 >= tissue_mm2 * ALL_BUT_ROUNDING:
                gaps.append("all of the tissue is excluded")
            elif result.summary.findings:
                gaps += why_spoilt(row)
        if unreadable_mm2:
            lost = f"{unreadable_mm2:.3g} mm² of tiles" if has_scale else "a part of the image"
            gaps.insert(0, f"{lost} is unreadable")
        if gaps:
            row.status, row.reason = "partial", "; ".join(filter(None, [*gaps, row.reason]))
        elif not tissue_mm2:
            row.reason = "no tissue was found"
        elif not has_scale:
            row.reason = "measured in pixels, for want of a pixel size"
        row.reason = "; ".join(
            filter(None, [row.reason, *_remarks(row, provenance), outlines.caveat])
        )
    worst = next((row for row in rows if row.status != "done"), rows[0])
    update = dict(rows[0]) | {"status": worst.status, "reason": worst.reason, "models": models}
    update |= {"objects": objects, "figures": figures, "format_version": FORMAT_VERSION}
    update["drawn_regions"] = [*region_rows(result, outlines, tumours, censuses, clusters)]
    return Measured(
        result.summary.model_copy(update=update),
        {name: each for name, each in maps.items() if each},
        {path.name: path for path in files.values()},
    )


def _census(
    result: Result,
    name: str,
    outlines: Outlines,
    tumours: Mapping[str, tuple[Figures, TumourAreas]],
    file: Path | None,
) -> Census:
    census = Census(keeps_cells=name == result.summary.cell_layer)
    with place_writer(file, result.summary, name, outlines) if file else nullcontext() as write:
        for placed in placed_objects(result, name, outlines, tumours):
            census.add(placed)
            if write:
                write(placed)
    return census


def _add_composition(
    figures: Figures, areas: TumourAreas, census: Census | None
) -> CellularityMap | None:
    """Adds the stroma, the cellularity and the area to dissect, as far as they can be had."""
    if areas.whole.is_empty or not (census or areas.card.stroma_labels):
        return None
    if figures.tumour_burden is None:  # So little was assessed that it was withheld.
        return None
    composition, local, found = composition_of(areas), None, {}
    if areas.card.stroma_labels:
        found = stroma_figures(composition, figures.tumour_mm2 or 0)
    if census:
        add_cellularity(figures, cells := census.cells(areas.model))
        local = cellularity_map(composition, cells)
        measuring = areas.result.summary.provenance.measuring
        found |= dissection_figures(composition, local, cells, measuring)
    for name, value in found.items():
        setattr(figures, name, value)
    return local


def _remarks(row: Figures, provenance: Provenance) -> Iterator[str]:
    yield from (run.caveat for run in provenance.methods.values())
    if provenance.has_redrawn_tiles and not row.unreadable_mm2:
        yield "damaged tiles were drawn from a finer level"
    outside_mm2 = row.tumour_outside_bed_mm2 or 0
    if outside_mm2 * UM2_PER_MM2 >= provenance.measuring.min_lesion_area_um2:
        yield f"{outside_mm2:.3g} mm² of tumour labels lie outside the bed, and are not counted"


def _area_mm2(result: Result, name: str) -> float:
    layer = result.pyramid(name)
    return sum((layer.grid.area_mm2(layer.read(tile), tile) for tile in layer.tiles(TILE_PX)), 0.0)


def _left_out_mm2(result: Result, outlines: Outlines) -> tuple[float, float, float]:
    """The tissue that is unreadable, of the rest what has artefacts, and then what is excluded."""
    unreadable_mm2 = artefact_mm2 = excluded_mm2 = 0.0
    names = {UNREADABLE_LAYER, ARTEFACTS_LAYER} & result.summary.layers.keys()
    spoilt, grid = [*map(result.pyramid, names)], result.pyramid(TISSUE_LAYER).grid
    for tile in tissue_tiles(result, grid):
        if not outlines.excluded.is_empty or any(it.holds_anything(tile) for it in spoilt):
            tissue = tissue_on(result, None, outlines, grid, tile)
            unreadable_mm2 += grid.area_mm2(tissue.all > tissue.readable, tile)
            artefact_mm2 += grid.area_mm2(tissue.readable > tissue.clean, tile)
            excluded_mm2 += grid.area_mm2(tissue.excluded, tile)
    return unreadable_mm2, artefact_mm2, excluded_mm2
