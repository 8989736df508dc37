"""One slide's report, overlay and thumbnail."""

from contextlib import ExitStack, suppress
from typing import Any

import cv2
import numpy as np
import simplejpeg

from wsiseg.errors import SlideError
from wsiseg.geometry import Array, Grid, Region
from wsiseg.reports.assessed import model_cards
from wsiseg.reports.counts import method_layers
from wsiseg.reports.html import embedded, render
from wsiseg.reports.mammogram import mammogram_section
from wsiseg.reports.method_sections import method_section
from wsiseg.reports.pictures import DISPUTED_COLOUR, HEAT_COLOURS, Painter, with_legend
from wsiseg.results.result import OVERVIEW_FILE, Result, overview_grid
from wsiseg.results.summary import Doubt, Lesion
from wsiseg.slides.outlines import Outlines
from wsiseg.slides.slide import Slide

REPORT_FILE = "report.html"
OVERLAY_FILE = "overlay.png"
THUMBNAIL_FILE = "thumbnail.jpg"
THUMBNAIL_PX = 192
CLOSE_UP_PX = 512
CLOSE_UPS = 3
LESIONS_LISTED = 20


def slide_pages(result: Result, outlines: Outlines) -> dict[str, bytes]:
    """The files' contents by name. Without the slide at hand, the report has no close-ups."""
    summary, grid = result.summary, overview_grid(result.frame)
    overview = simplejpeg.decode_jpeg(result.file(OVERVIEW_FILE).read_bytes())
    is_mammogram = summary.cluster_count is not None
    with ExitStack() as stack:
        slide = None
        with suppress(SlideError):
            if summary.objects or any(row.lesions or row.doubts for row in summary.models.values()):
                slide = stack.enter_context(result.open_slide())
        models: list[str | None] = [*summary.models] or [None]
        sections = [_section(result, model, outlines, overview, grid, slide) for model in models]
        methods = [
            method_section(result, name, outlines, overview, grid, slide)
            for name in method_layers(result)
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
        lesions_listed=LESIONS_LISTED,
    )
    return {
        REPORT_FILE: page.encode(errors="backslashreplace"),
        OVERLAY_FILE: cv2.imencode(".png", cv2.cvtColor(overlay, cv2.COLOR_RGB2BGR))[1].tobytes(),
        THUMBNAIL_FILE: simplejpeg.encode_jpeg(thumbnail, 85),
    }


def _section(
    result: Result,
    model: str | None,
    outlines: Outlines,
    overview: Array,
    grid: Grid,
    slide: Slide | None,
) -> dict[str, Any]:
    painter = Painter(result, model, outlines)
    figures = result.summary.models[model] if model else result.summary
    picture, keys = painter.outlined(overview, grid, grid.region)

    def close_ups(places: list[Lesion] | list[Doubt]) -> list[tuple[Lesion | Doubt, Array]]:
        return (
            [(place, _close_up(painter, slide, place)) for place in places[:CLOSE_UPS]]
            if slide
            else []
        )

    return {
        "figures": figures,
        "card": model_cards(result)[model] if model else None,
        "picture": picture,
        "keys": keys,
        "heat_map": painter.heat_map(overview, grid),
        "lesion_close_ups": close_ups(figures.lesions),
        "doubt_close_ups": close_ups(figures.doubts),
    }


def _close_up(painter: Painter, slide: Slide, place: Lesion | Doubt) -> Array:
    if isinstance(place, Doubt):
        centre, side_um = np.array([place.x_um, place.y_um]), 1.5 * place.side_um
    else:
        low, high = np.min(place.envelope_um, axis=0), np.max(place.envelope_um, axis=0)
        centre, side_um = (low + high) / 2, 1.15 * (high - low).max()
    grid = slide.grid(side_um / CLOSE_UP_PX)
    left, top = (centre / grid.mpp - CLOSE_UP_PX / 2).astype(int).tolist()
    region = Region(left, top, CLOSE_UP_PX, CLOSE_UP_PX) & grid.region
    rgb, _ = slide.read_around_damage(region, grid.mpp)
    return painter.outlined(rgb, grid, region, disputes=isinstance(place, Doubt))[0]
