"""One slide's report, overlay and thumbnail."""

import json
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from typing import Any

import cv2
import shapely
import simplejpeg

from wsiseg.errors import SlideError
from wsiseg.geometry import Array, Grid
from wsiseg.measure.cellularity import CellularityMap
from wsiseg.reports.close_ups import CloseUps, close_ups
from wsiseg.reports.html import embedded, render
from wsiseg.reports.mammogram import mammogram_section
from wsiseg.reports.method_sections import method_section
from wsiseg.reports.pictures import (
    DISPUTED_COLOUR,
    HEAT_COLOURS,
    LESIONS_NUMBERED,
    Painter,
    with_legend,
)
from wsiseg.reports.tumour_section import dissection_sheet, tumour_section
from wsiseg.results.result import OVERLAY_FILE, OVERVIEW_FILE, Result, overview_grid
from wsiseg.results.summary import Figures, Summary
from wsiseg.slides.annotations import shape_feature
from wsiseg.slides.outlines import Outlines
from wsiseg.slides.slide import Slide

REPORT_FILE = "report.html"
THUMBNAIL_FILE = "thumbnail.jpg"
DISSECTION_FILES = "dissection.html", "dissection.geojson"
THUMBNAIL_PX = 192
REGIONS_LISTED = 200


def slide_pages(
    result: Result,
    outlines: Outlines,
    cellularity: Mapping[str, CellularityMap],
    slide: Slide | None = None,
) -> dict[str, bytes]:
    """The files' contents by name.

    `slide` spares opening and checking it again. If it cannot be opened there are no close-ups.
    """
    summary, grid = result.summary, overview_grid(result.frame)
    overview = simplejpeg.decode_jpeg(result.file(OVERVIEW_FILE).read_bytes())
    is_mammogram = bool(summary.layer_for("specks"))
    with ExitStack() as stack:
        if slide is None and _has_close_ups(summary):
            with suppress(SlideError):
                slide = stack.enter_context(result.open_slide())
        models: list[str | None] = [*summary.models] or [None]
        sections = [
            _section(result, model, outlines, cellularity.get(model or ""), overview, grid, slide)
            for model in models
        ]
        methods = [
            method_section(result, name, outlines, overview, grid, slide)
            for name in result.summary.findings
            if not is_mammogram
        ]
        film = mammogram_section(result, outlines, overview, grid, slide) if is_mammogram else None
    picture, keys = sections[0]["picture"], sections[0]["keys"]
    if methods and not summary.models:
        picture, keys = methods[0].at_a_glance()
    if film:
        picture, keys = film.picture, film.keys
    scale = min(1, THUMBNAIL_PX / max(grid.region.shape))
    size = [max(1, round(side * scale)) for side in grid.region.shape[::-1]]
    thumbnail = cv2.resize(picture, size, interpolation=cv2.INTER_AREA)
    note = "" if summary.status == "done" else f"status: {summary.status}"
    overlay = with_legend(picture, keys, note)
    page = render(
        "report.html",
        summary=summary,
        sections=[] if film or summary.source.is_whole_field else sections,
        mammogram=film,
        method_sections=methods,
        embedded=embedded,
        heat_scale=HEAT_COLOURS[::51].tolist(),
        disputed_colour=DISPUTED_COLOUR,
        regions_listed=REGIONS_LISTED,
        lesions_listed=LESIONS_NUMBERED,
    )
    return _dissection_files(summary, overview, grid) | {
        REPORT_FILE: page.encode(errors="backslashreplace"),
        OVERLAY_FILE: cv2.imencode(".png", cv2.cvtColor(overlay, cv2.COLOR_RGB2BGR))[1].tobytes(),
        THUMBNAIL_FILE: simplejpeg.encode_jpeg(thumbnail, 85),
    }


def _dissected(summary: Summary) -> Figures | None:
    return next((figures for figures in summary.models.values() if figures.dissection_um), None)


def _dissection_files(summary: Summary, overview: Array, grid: Grid) -> dict[str, bytes]:
    if not (figures := _dissected(summary)):
        return {}
    shape = shapely.Polygon(figures.dissection_um)
    feature = shape_feature(shape, "Area to dissect", summary.source.frame)
    texts = (
        dissection_sheet(summary, figures, overview, grid),
        json.dumps({"type": "FeatureCollection", "features": [feature]}),
    )
    return {
        name: text.encode(errors="backslashreplace")
        for name, text in zip(DISSECTION_FILES, texts, strict=True)
    }


def _has_close_ups(summary: Summary) -> bool:
    places = (
        row.lesions or row.possible_lesions or row.doubts or row.small_foci
        for row in summary.models.values()
    )
    return bool(summary.objects) or any(places)


def _section(
    result: Result,
    model: str | None,
    outlines: Outlines,
    local: CellularityMap | None,
    overview: Array,
    grid: Grid,
    slide: Slide | None,
) -> dict[str, Any]:
    painter = Painter(result, model, outlines)
    figures = result.summary.models[model] if model else result.summary
    picture, keys = painter.outlined(overview, grid, grid.region)
    return {
        "figures": figures,
        "card": result.summary.cards[model] if model else None,
        "picture": picture,
        "keys": keys,
        "heat_map": painter.heat_map(overview, grid),
        "compartments": painter.compartments(overview, grid),
        "tumour": tumour_section(painter, figures, local, overview, grid, slide),
        "has_sheet": figures is _dissected(result.summary),
        "close_ups": close_ups(painter, slide, figures) if slide else CloseUps(),
    }
