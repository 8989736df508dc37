"""The pictures of a tumour's cells and stroma, and the sheet that a dissection is marked from."""

from dataclasses import dataclass

import cv2
import numpy as np

from wsiseg.geometry import Array, Grid, Region, paste
from wsiseg.measure.cellularity import CellularityMap
from wsiseg.measure.stroma import FIELD_UM
from wsiseg.reports.close_ups import read_square
from wsiseg.reports.html import embedded, render
from wsiseg.reports.pictures import HEAT_COLOURS, Key, Painter, draw_rings, draw_scale_bar
from wsiseg.results.summary import Figures, Summary
from wsiseg.slides.slide import Slide

DISSECTION = Key("area to dissect", (220, 0, 0), "line")
HOT_SPOT = Key("stroma hot spot", (0, 140, 0), "line")


@dataclass(frozen=True)
class TumourSection:
    # The slide with the area to dissect and the hot spot.
    picture: Array
    keys: list[Key]
    cellularity: Array | None
    # As it is, and with its compartments.
    hot_spot: tuple[Array, Array, list[Key]] | None


def tumour_section(
    painter: Painter,
    figures: Figures,
    local: CellularityMap | None,
    overview: Array,
    grid: Grid,
    slide: Slide | None,
) -> TumourSection | None:
    if figures.stroma_share is None and local is None:
        return None
    picture = overview.copy()
    marks = {DISSECTION: [np.array(figures.dissection_um)] if figures.dissection_um else []}
    marks[HOT_SPOT] = [_circle(figures.hot_spot_um)] if figures.hot_spot_um else []
    keys = painter.draw_boundaries(picture, grid, grid.region)
    for key, rings in marks.items():
        draw_rings(picture, rings, key.colour, grid, grid.region)
    draw_scale_bar(picture, grid.mpp)
    return TumourSection(
        picture,
        keys + [key for key, rings in marks.items() if rings],
        _cellularity(local, overview, grid) if local else None,
        _hot_spot(painter, slide, figures.hot_spot_um) if slide and figures.hot_spot_um else None,
    )


def _circle(centre_um: tuple[float, float]) -> Array:
    angles = np.linspace(0, 2 * np.pi, 90)
    return np.asarray(np.column_stack([np.cos(angles), np.sin(angles)]) * FIELD_UM / 2 + centre_um)


def _cellularity(local: CellularityMap, overview: Array, grid: Grid) -> Array:
    def read(cells: Region) -> Array:
        shares = np.full(cells.shape, np.nan, np.float32)
        paste(shares, cells, local.shares, local.window)
        return shares

    shares = grid.sample(grid.region, local.grid, read)
    picture = cv2.cvtColor(cv2.cvtColor(overview, cv2.COLOR_RGB2GRAY), cv2.COLOR_GRAY2RGB)
    is_shown = ~np.isnan(shares)
    picture[is_shown] = HEAT_COLOURS.take((shares[is_shown] * 255).astype(int), 0, mode="clip")
    draw_scale_bar(picture, grid.mpp)
    return picture


def _hot_spot(
    painter: Painter, slide: Slide, centre_um: tuple[float, float]
) -> tuple[Array, Array, list[Key]]:
    rgb, grid, region = read_square(slide, np.array(centre_um), 1.1 * FIELD_UM)
    plain, (coloured, keys) = rgb.copy(), painter.finest_classes(rgb, grid, region)
    for picture in (plain, coloured):
        draw_rings(picture, [_circle(centre_um)], HOT_SPOT.colour, grid, region)
        draw_scale_bar(picture, grid.mpp)
    return plain, coloured, keys


def dissection_sheet(summary: Summary, figures: Figures, overview: Array, grid: Grid) -> str:
    return render(
        "dissection.html",
        summary=summary,
        figures=figures,
        picture=embedded(overview),
        size_mm=np.multiply(overview.shape[1::-1], grid.mpp / 1000).round(3).tolist(),
        corners_mm=(np.array(figures.dissection_um) / 1000).round(3).tolist(),
    )
