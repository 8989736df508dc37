"""Label layers as GeoJSON annotations in QuPath's coordinates, one feature for each shape."""

import json
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np

from wsiseg.errors import SlideError
from wsiseg.geometry import Array, Grid, Region
from wsiseg.reports.exports.tracing import Shape, Tracer
from wsiseg.results.result import Result
from wsiseg.slides.frame import ORIENTATIONS, Frame

TILE_PX = 1024
# A shape is held until it is whole, so only a limit on corners bounds the memory.
MAX_CORNERS_HELD = 12_000_000
# QuPath rounds to 0.01 px, and an edge that rounds to nothing makes it reject the whole file.
SHORTEST_EDGE_PX = 0.02


def write_geojson(result: Result, layers: Sequence[str], path: Path) -> None:
    with path.open("w", encoding="ascii") as file:
        file.write('{"type":"FeatureCollection","features":[')
        separator = "\n"
        for name in layers:
            openings = _feature_openings(result, name)
            ring_text = _ring_writer(result.frame, result.pyramid(name).grid)
            for label, (outer, *holes) in _shapes(result, name):
                file.write(separator + openings[label] + ring_text(outer))
                file.writelines("," + ring_text(hole) for hole in holes)
                file.write("]}}")
                separator = ",\n"
        file.write("\n]}\n")


def _shapes(result: Result, name: str) -> Iterator[tuple[int, Shape]]:
    pyramid = result.pyramid(name)
    canvas, filled = pyramid.grid.region, set(pyramid.tiles(TILE_PX))
    classes = result.summary.layers[name].classes
    tracers = {label: Tracer(canvas.width) for label in range(1, len(classes))}
    for tile in Region(0, 0, canvas.width + 1, canvas.height + 1).split(TILE_PX):
        labels = np.zeros(tile.shape, np.uint8)
        if (stored := tile & canvas) in filled:
            labels[stored.within(tile)] = pyramid.read(stored)
        for label, tracer in tracers.items():
            yield from ((label, shape) for shape in tracer.add(tile, labels == label))
        if sum(tracer.corners_held for tracer in tracers.values()) > MAX_CORNERS_HELD:
            raise SlideError(
                f"'{name}' is too finely speckled for outlines: its unfinished shapes have over "
                f"{MAX_CORNERS_HELD:,} corners; export it as ome-tiff"
            )


def _feature_openings(result: Result, name: str) -> list[str]:
    """For each label, a feature's text up to its first ring."""
    layer, openings = result.summary.layers[name], []
    for class_name, colour in zip(layer.classes, layer.colours, strict=True):
        properties = {
            "objectType": "annotation",
            "classification": {"name": class_name, "color": colour},
            "metadata": {"layer": name},
        }
        openings.append(
            f'{{"type":"Feature","properties":{json.dumps(properties, separators=(",", ":"))},'
            '"geometry":{"type":"Polygon","coordinates":['
        )
    return openings


def _ring_writer(frame: Frame, grid: Grid) -> Callable[[Array], str]:
    """Each line between pixels is rounded and spelled once.

    Lines stay distinct and in order, so a polygon that was valid is valid after rounding.
    """
    turned = ORIENTATIONS[frame.orientation][0]
    texts: list[str] = []
    for axis, size_um in enumerate([grid.width_um, grid.height_um]):
        points_um = np.zeros((grid.region.shape[1 - axis] + 1, 2))
        lines_um = points_um[:, axis]
        lines_um[:] = np.arange(len(lines_um)) * grid.mpp
        # The last pixel may reach past the slide.
        lines_um[-1] = max(size_um, lines_um[-2] + SHORTEST_EDGE_PX * max(frame.stored_mpp))
        place = axis ^ turned
        spelling = "{:.10g}]," if place else "[{:.10g},"
        lines_px = frame.to_qupath(points_um)[:, place].round(2) + 0.0  # No "-0".
        texts += map(spelling.format, lines_px.tolist())
    table, first_row = np.array(texts, "O"), np.array([0, grid.region.width + 1], np.int32)

    def ring_text(ring: Array) -> str:
        words = table[(ring + first_row)[:, :: -1 if turned else 1]].ravel().tolist()
        return f"[{''.join(words)}{words[0]}{words[1][:-1]}]"

    return ring_text
