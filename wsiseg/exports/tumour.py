"""What was measured of a tumour, as GeoJSON: its viable part, its whole, and the areas in it."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import shapely

from wsiseg.exports.geojson import TILE_PX, feature_opening, traced, write_features
from wsiseg.geometry import Array, Region
from wsiseg.layers import TUMOUR_COLOUR
from wsiseg.measure.areas import TumourAreas, View
from wsiseg.measure.burden import measure_model
from wsiseg.measure.regions import stored_outlines
from wsiseg.measure.stroma import FIELD_UM
from wsiseg.results.result import Result
from wsiseg.slides.annotations import shape_feature


def write_tumour(result: Result, models: Sequence[str], path: Path) -> None:
    outlines, tissue_mm2 = stored_outlines(result), result.summary.tissue_mm2 or 0
    found = (measure_model(result, model, outlines, tissue_mm2)[1] for model in models)
    write_features(path, (text for areas in found for text in _features(areas)))


def _features(areas: TumourAreas) -> Iterator[str]:
    result, model, grid = areas.result, areas.model, areas.grid
    figures = result.summary.models[model]
    openings = {1: feature_opening("annotation", "Viable tumour", TUMOUR_COLOUR, model)}
    near = areas.whole.buffer(TILE_PX * grid.mpp / 8, 1)

    def read(tile: Region) -> Array | None:
        box = shapely.box(*grid.box_um(tile))
        return View(areas, grid, tile).viable.view(np.uint8) if near.intersects(box) else None

    yield from traced(result.frame, grid, read, openings, model)
    shapes = {
        "Whole tumour": areas.whole,
        "Area to dissect": shapely.Polygon(figures.dissection_um),
    }
    if figures.hot_spot_um:
        shapes["Stroma hot spot"] = shapely.Point(figures.hot_spot_um).buffer(FIELD_UM / 2, 32)
    for name, shape in shapes.items():
        if not shape.is_empty:
            yield json.dumps(shape_feature(shape, name, result.frame))
