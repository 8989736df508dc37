"""Reads the areas in QuPath GeoJSON, ASAP XML and Aperio (ImageScope) XML."""

import json
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

import numpy as np
import shapely
from shapely import affinity
from shapely.geometry import mapping, shape

from wsiseg.errors import UsageError, one_line
from wsiseg.geometry import Array
from wsiseg.slides.frame import Frame

MAX_ANNOTATION_BYTES = 200_000_000
GEOJSON_SUFFIXES = (".geojson", ".json")
ANNOTATION_SUFFIXES = (*GEOJSON_SUFFIXES, ".xml")
# QuPath's `objectType` for what its own commands made, and the `id` that says so before 0.3.
DETECTIONS = ("cell", "detection", "tile")
OLD_DETECTIONS = ("PathCellObject", "PathDetectionObject", "PathTileObject")
QUPATH_STEP_PX = 0.01
ASAP_AREAS = ("polygon", "spline", "rectangle")
APERIO_FREEHAND, APERIO_RECTANGLE, APERIO_ELLIPSE = "0", "1", "2"


@dataclass(frozen=True)
class Annotation:
    """An area in the file's own pixels. A hole is taken out of the other areas of its layer."""

    name: str
    area: shapely.Geometry
    layer: str = ""
    is_hole: bool = False
    is_detection: bool = False
    # Its own name, where `name` is that of its class.
    title: str = ""


def read_annotations(path: Path) -> list[Annotation]:
    """Points, lines and rulers are left out. A file that holds nothing else is refused."""
    try:
        if path.stat().st_size > MAX_ANNOTATION_BYTES:
            raise UsageError(f"{path}: outlines may take at most {MAX_ANNOTATION_BYTES:,} bytes")
        drawn = _xml(path) if is_xml(path) else _geojson(path)
    except OSError as error:
        raise UsageError(f"{path}: {error.strerror}") from error
    areas = [each for each in drawn if each.area.area]
    if drawn and not areas:
        raise UsageError(f"{path} outlines no area; points and lines are not regions")
    return areas


def to_micrometres(areas: Any, path: Path, frame: Frame) -> Any:
    """One or many geometries from the file at `path`, on the upright slide."""
    if is_xml(path):  # Only QuPath counts from the corner of the scanned bounds.
        frame = replace(frame, bounds_x_px=0, bounds_y_px=0)
    return shapely.transform(areas, frame.from_qupath)


def is_xml(path: Path) -> bool:
    return path.suffix.lower() == ".xml"


def without_holes(annotations: list[Annotation]) -> list[Annotation]:
    """An area that lies within a hole is an island, and stays."""
    holes = [each for each in annotations if each.is_hole]
    tree = shapely.STRtree([hole.area for hole in holes])
    cut = []
    for each in (each for each in annotations if not each.is_hole):
        own = [holes[n].area for n in tree.query(each.area) if holes[n].layer == each.layer]
        taken = shapely.union_all([hole for hole in own if not hole.contains(each.area)])
        cut.append(replace(each, area=each.area.difference(taken) if own else each.area))
    return cut


def _geojson(path: Path) -> list[Annotation]:
    try:
        content = json.loads(path.read_bytes())
        features = content if isinstance(content, list) else content.get("features", [content])
        return [_feature(each) for each in features if each.get("geometry", each)]
    except (ValueError, TypeError, KeyError, AttributeError, shapely.errors.ShapelyError) as error:
        raise UsageError(f"{path} is not GeoJSON ({one_line(error)})") from error


def _feature(feature: Any) -> Annotation:
    properties = feature.get("properties") or {}
    drawn_as = properties.get("classification") or properties.get("class") or {}
    if isinstance(drawn_as, dict):
        drawn_as = drawn_as.get("name") or ": ".join(drawn_as.get("names", []))
    drawn = shape(feature.get("geometry", feature))
    if not np.isfinite(shapely.get_coordinates(drawn)).all():
        raise ValueError("a coordinate is not a number")
    kind = properties.get("objectType") or properties.get("object_type")
    return Annotation(
        str(drawn_as or properties.get("name") or "").strip(),
        _mended(drawn),
        is_detection=kind in DETECTIONS or feature.get("id") in OLD_DETECTIONS,
        title=str(properties.get("name") or "").strip(),
    )


def _xml(path: Path) -> list[Annotation]:
    try:
        root = ElementTree.parse(path).getroot()
        if root.tag not in ("ASAP_Annotations", "Annotations"):
            raise UsageError(f"{path} is XML, but neither ASAP's nor Aperio's")
        return _asap(root) if root.tag == "ASAP_Annotations" else _aperio(root)
    except (ElementTree.ParseError, ValueError, KeyError) as error:
        raise UsageError(f"{path} is not ASAP or Aperio XML ({one_line(error)})") from error


def _asap(root: Element) -> list[Annotation]:
    drawn = []
    for each in root.iterfind("Annotations/Annotation"):
        ordered = sorted(each.iter("Coordinate"), key=lambda point: int(point.get("Order", 0)))
        is_area = each.get("Type", "").lower() in ASAP_AREAS
        group = each.get("PartOfGroup", "None").strip()
        area = _polygon(_points(ordered)) if is_area else shapely.Polygon()
        drawn.append(Annotation("" if group == "None" else group, area, title=each.get("Name", "")))
    return drawn


def _aperio(root: Element) -> list[Annotation]:
    drawn = []
    for layer in root.iter("Annotation"):
        for region in layer.iter("Region"):
            # ImageScope's users name either the layer or each region in it.
            text = region.get("Text", "").strip()
            text = "" if text == "null" else text
            name = layer.get("Name", "").strip() or text
            area = _aperio_shape(region.get("Type", "0"), _points(list(region.iter("Vertex"))))
            is_hole = region.get("NegativeROA") == "1"
            drawn.append(Annotation(name, area, layer.get("Id", ""), is_hole, title=text))
    return drawn


def _aperio_shape(kind: str, points: Array) -> shapely.Geometry:
    if kind in (APERIO_RECTANGLE, APERIO_ELLIPSE) and len(points) == 2:
        # The two points are opposite corners of the shape's box.
        if kind == APERIO_RECTANGLE:
            return shapely.box(*points.min(axis=0), *points.max(axis=0))
        disc = shapely.Point(points.mean(axis=0)).buffer(1, quad_segs=64)
        return affinity.scale(disc, *np.ptp(points, axis=0) / 2)
    is_area = kind in (APERIO_FREEHAND, APERIO_RECTANGLE, APERIO_ELLIPSE)
    return _polygon(points) if is_area else shapely.Polygon()


def _points(elements: list[Element]) -> Array:
    """Both programs write a decimal comma where the computer's language has one."""
    points = [[float(each.attrib[axis].replace(",", ".")) for axis in "XY"] for each in elements]
    if not np.isfinite(points).all():
        raise ValueError("a coordinate is not a number")
    return np.reshape(points, (-1, 2))


def _polygon(points: Array) -> shapely.Geometry:
    return _mended(shapely.Polygon(points)) if len(points) >= 3 else shapely.Polygon()


def _mended(area: shapely.Geometry) -> shapely.Geometry:
    """Freehand outlines cross themselves."""
    return shapely.make_valid(area, method="structure", keep_collapsed=False)


def shape_feature(shape_um: shapely.Geometry, name: str, frame: Frame) -> dict[str, Any]:
    """For QuPath, which rejects a file with one ring that its own rounding makes invalid."""
    pixels = shapely.set_precision(shapely.transform(shape_um, frame.to_qupath), QUPATH_STEP_PX)
    properties = {"objectType": "annotation", "classification": {"name": name}}
    return {"type": "Feature", "properties": properties, "geometry": mapping(pixels)}
