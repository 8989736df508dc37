"""Layers as GeoJSON in QuPath's coordinates: labels as annotations, objects as detections."""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import chain
from pathlib import Path

import numpy as np

from wsiseg.errors import SlideError
from wsiseg.exports.tracing import MAX_CORNERS_HELD, Tracer
from wsiseg.geometry import Array, Colour, Grid, Region
from wsiseg.results.result import Result
from wsiseg.slides.frame import ORIENTATIONS, Frame

TILE_PX = 1024
GEOMETRY = '"geometry":{"type":"Polygon","coordinates":['
# The outline itself says where an object is.
NOT_MEASUREMENTS = (
    "x_",
    "y_",
    "left_",
    "top_",
    "right_",
    "bottom_",
    "neighbours",
    "shared_",
    "type",
)
# QuPath rounds to 0.01 px, and an edge that rounds to nothing makes it reject the whole file.
SHORTEST_EDGE_PX = 0.02


def write_geojson(result: Result, layers: Sequence[str], path: Path) -> None:
    def features(name: str) -> Iterator[str]:
        return (_detections if name in result.object_layers else _annotations)(result, name)

    write_features(path, chain.from_iterable(map(features, layers)))


def write_features(path: Path, texts: Iterable[str]) -> None:
    with path.open("w", encoding="ascii") as file:
        file.write('{"type":"FeatureCollection","features":[')
        file.writelines((",\n" if number else "\n") + text for number, text in enumerate(texts))
        file.write("\n]}\n")


def _detections(result: Result, name: str) -> Iterator[str]:
    """Each object with its row of the table. One that has a type is classed by that."""
    from wsiseg.exports.object_tracing import object_shapes

    layer, typed = result.summary.layers[name], result.summary.types_of(name)
    measured = [it for it in result.object_columns(name) if not it.startswith(NOT_MEASUREMENTS)]
    values = ",".join(f'"{each}":%{"d" if each == "id" else ".5g"}' for each in measured)
    end, classed = f',"measurements":{{{values}}}}},{GEOMETRY}', typed or layer
    starts = [
        feature_opening("detection", *each, name)
        for each in zip(classed.classes, classed.colours, strict=True)
    ]
    columns = [*measured, "type_label"] if typed else measured
    batches, waiting = result.object_batches(name, columns), np.zeros((0, len(columns)))
    ring_text = _ring_writer(result.frame, result.pyramid(name).grid)
    for ids, shapes in object_shapes(result.pyramid(name)):
        while not len(waiting) or waiting[-1, 0] < ids[-1]:
            waiting = np.concatenate([waiting, next(batches)])
        is_due = np.isin(waiting[:, 0], ids)
        for row, shape in zip(waiting[is_due].tolist(), shapes, strict=True):
            start = starts[int(row.pop()) if typed else 1]
            yield f"{start}{end % tuple(row)}{','.join(map(ring_text, shape))}]}}}}"
        # The last row stays, to show how far the table has been read.
        is_due[-1] = False
        waiting = waiting[~is_due]


def _annotations(result: Result, name: str) -> Iterator[str]:
    pyramid, layer = result.pyramid(name), result.summary.layers[name]
    openings = {
        label: feature_opening("annotation", layer.classes[label], layer.colours[label], name)
        for label in range(1, len(layer.classes))
    }

    def read(tile: Region) -> Array | None:
        return pyramid.read(tile) if pyramid.holds_anything(tile) else None

    return traced(result.frame, pyramid.grid, read, openings, name)


def traced(
    frame: Frame,
    grid: Grid,
    read: Callable[[Region], Array | None],
    openings: Mapping[int, str],
    name: str,
) -> Iterator[str]:
    """A feature for each shape of each label that has an opening. None is a tile of zeros."""
    canvas, ring_text = grid.region, _ring_writer(frame, grid)
    tracers = {label: Tracer(canvas.width) for label in openings}
    for tile in Region(0, 0, canvas.width + 1, canvas.height + 1).split(TILE_PX):
        labels = np.zeros(tile.shape, np.uint8)
        if (stored := tile & canvas).area and (found := read(stored)) is not None:
            labels[stored.within(tile)] = found
        for label, tracer in tracers.items():
            for shape in tracer.add(tile, labels == label):
                yield f"{openings[label]}}},{GEOMETRY}{','.join(map(ring_text, shape))}]}}}}"
        if sum(tracer.corners_held for tracer in tracers.values()) > MAX_CORNERS_HELD:
            raise SlideError(
                f"'{name}' is too finely speckled for outlines: its unfinished shapes have over "
                f"{MAX_CORNERS_HELD:,} corners; export it as ome-tiff"
            )


def feature_opening(kind: str, name: str, colour: Colour, layer: str) -> str:
    """A feature's text, with its properties left open for more."""
    properties = {
        "objectType": kind,
        "classification": {"name": name, "color": colour},
        "metadata": {"layer": layer},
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
