"""Reads the areas in QuPath GeoJSON, ASAP XML and Aperio (ImageScope) XML."""

from dataclasses import dataclass
from pathlib import Path
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

import numpy as np
import shapely
from shapely import affinity

from wsiseg.errors import UsageError, one_line
from wsiseg.geometry import Array
from wsiseg.slides.outlines import GEOJSON_SUFFIXES, MAX_GEOJSON_BYTES, read_areas

ANNOTATION_SUFFIXES = (*GEOJSON_SUFFIXES, ".xml")
ASAP_AREAS = ("polygon", "spline", "rectangle")
APERIO_FREEHAND, APERIO_RECTANGLE, APERIO_ELLIPSE = "0", "1", "2"


@dataclass(frozen=True)
class Annotation:
    """An area in the file's own pixels. A hole is taken out of the other areas of its layer."""

    name: str
    area: shapely.Geometry
    layer: str = ""
    is_hole: bool = False


def read_annotations(path: Path) -> list[Annotation]:
    """Points, lines and rulers are left out. A file that holds nothing else is refused."""
    if path.suffix.lower() in GEOJSON_SUFFIXES:
        return [Annotation(name, area) for name, area in read_areas(path, may_be_empty=True)]
    try:
        if path.stat().st_size > MAX_GEOJSON_BYTES:
            raise UsageError(f"{path}: annotation files have at most {MAX_GEOJSON_BYTES:,} bytes")
        root = ElementTree.parse(path).getroot()
        if root.tag not in ("ASAP_Annotations", "Annotations"):
            raise UsageError(f"{path} is XML, but neither ASAP's nor Aperio's")
        drawn = _asap(root) if root.tag == "ASAP_Annotations" else _aperio(root)
    except (ElementTree.ParseError, ValueError, KeyError) as error:
        raise UsageError(f"{path} is not ASAP or Aperio XML ({one_line(error)})") from error
    areas = [each for each in drawn if each.area.area]
    if drawn and not areas:
        raise UsageError(f"{path} outlines no area; points and lines are not regions")
    return areas


def without_holes(annotations: list[Annotation]) -> list[Annotation]:
    """An area that lies within a hole is an island, and stays."""
    holes = [each for each in annotations if each.is_hole]
    tree = shapely.STRtree([hole.area for hole in holes])
    cut = []
    for each in (each for each in annotations if not each.is_hole):
        own = [holes[n].area for n in tree.query(each.area) if holes[n].layer == each.layer]
        taken = shapely.union_all([hole for hole in own if not hole.contains(each.area)])
        cut.append(Annotation(each.name, each.area.difference(taken), each.layer))
    return cut


def _asap(root: Element) -> list[Annotation]:
    drawn = []
    for each in root.iterfind("Annotations/Annotation"):
        ordered = sorted(each.iter("Coordinate"), key=lambda point: int(point.get("Order", 0)))
        is_area = each.get("Type", "").lower() in ASAP_AREAS
        group = each.get("PartOfGroup", "None").strip()
        area = _polygon(_points(ordered)) if is_area else shapely.Polygon()
        drawn.append(Annotation("" if group == "None" else group, area))
    return drawn


def _aperio(root: Element) -> list[Annotation]:
    drawn = []
    for layer in root.iter("Annotation"):
        for region in layer.iter("Region"):
            # ImageScope's users name either the layer or each region in it.
            text = region.get("Text", "").strip()
            name = layer.get("Name", "").strip() or ("" if text == "null" else text)
            area = _aperio_shape(region.get("Type", "0"), _points(list(region.iter("Vertex"))))
            is_hole = region.get("NegativeROA") == "1"
            drawn.append(Annotation(name, area, layer.get("Id", ""), is_hole))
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
    if len(points) < 3:
        return shapely.Polygon()
    return shapely.make_valid(shapely.Polygon(points), method="structure", keep_collapsed=False)
