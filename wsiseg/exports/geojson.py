"""Layers as GeoJSON in QuPath's coordinates: labels as annotations, objects as detections."""

import json
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np

from wsiseg.errors import SlideError
from wsiseg.exports.tracing import MAX_CORNERS_HELD, Shape, Tracer
from wsiseg.geometry import Array, Grid, Region
from wsiseg.results.result import Result
from wsiseg.slides.frame import ORIENTATIONS, Frame

TILE_PX = 1024
GEOMETRY = '"geometry":{"type":"Polygon","coordinates":['
# The outline itself says where an object is.
NOT_MEASUREMENTS = ("x_", "y_", "left_", "top_", "right_", "bottom_", "neighbours", "shared_")
# QuPath rounds to 0.01 px, and an edge that rounds to nothing makes it reject the whole file.
SHORTEST_EDGE_PX = 0.02


def write_geojson(result: Result, layers: Sequence[str], path: Path) -> None:
    with path.open("w", encoding="ascii") as file:
        file.write('{"type":"FeatureCollection","features":[')
        separator = "\n"
        for name in layers:
            ring_text = _ring_writer(result.frame, result.pyramid(name).grid)
            features = _detections if name in result.object_layers else _annotations
            for opening, (outer, *holes) in features(result, name):
                file.write(separator + opening + ring_text(outer))
                file.writelines("," + ring_text(hole) for hole in holes)
                file.write("]}}")
                separator = ",\n"
        file.write("\n]}\n")


def _detections(result: Result, name: str) -> Iterator[tuple[str, Shape]]:
    """Each object's text up to its first ring, with its row of the table, and its shape."""
    from wsiseg.exports.object_tracing import object_shapes

    columns = [
        each for each in result.object_columns(name) if not each.startswith(NOT_MEASUREMENTS)
    ]
    values = ",".join(f'"{each}":%{"d" if each == "id" else ".5g"}' for each in columns)
    start, end = (
        _opening(result, name, 1, "detection"),
        f',"measurements":{{{values}}}}},{GEOMETRY}',
    )
    batches, waiting = result.object_batches(name, columns), np.zeros((0, len(columns)))
    for ids, shapes in object_shapes(result.pyramid(name)):
        while not len(waiting) or waiting[-1, 0] < ids[-1]:
            waiting = np.concatenate([waiting, next(batches)])
        is_due = np.isin(waiting[:, 0], ids)
        for row, shape in zip(waiting[is_due], shapes, strict=True):
            yield start + end % tuple(row.tolist()), shape
        # The last row stays, to show how far the table has been read.
        is_due[-1] = False
        waiting = waiting[~is_due]


def _annotations(result: Result, name: str) -> Iterator[tuple[str, Shape]]:
    """Each shape's text up to its first ring, and the shape."""
    pyramid = result.pyramid(name)
    canvas, filled = pyramid.grid.region, set(pyramid.tiles(TILE_PX))
    classes = result.summary.layers[name].classes
    tracers = {label: Tracer(canvas.width) for label in range(1, len(classes))}
    openings = {n: f"{_opening(result, name, n, 'annotation')}}},{GEOMETRY}" for n in tracers}
    for tile in Region(0, 0, canvas.width + 1, canvas.height + 1).split(TILE_PX):
        labels = np.zeros(tile.shape, np.uint8)
        if (stored := tile & canvas) in filled:
            labels[stored.within(tile)] = pyramid.read(stored)
        for label, tracer in tracers.items():
            yield from ((openings[label], shape) for shape in tracer.add(tile, labels == label))
        if sum(tracer.corners_held for tracer in tracers.values()) > MAX_CORNERS_HELD:
            raise SlideError(
                f"'{name}' is too finely speckled for outlines: its unfinished shapes have over "
                f"{MAX_CORNERS_HELD:,} corners; export it as ome-tiff"
            )


def _opening(result: Result, name: str, label: int, kind: str) -> str:
    """A feature's text, with its properties left open for more."""
    layer = result.summary.layers[name]
    properties = {
        "objectType": kind,
        "classification": {"name": layer.classes[label], "color": layer.colours[label]},
        "metadata": {"layer": name},
    }
    return f'{{"type":"Feature","properties":{json.dumps(properties, separators=(",", ":"))[:-1]}'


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
