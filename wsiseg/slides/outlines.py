"""Regions that a user drew, read from GeoJSON in QuPath's coordinates."""

import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import shapely
from shapely.geometry import shape

from wsiseg.errors import UsageError, one_line
from wsiseg.geometry import Array, Grid, Region
from wsiseg.slides.frame import Frame

MAX_GEOJSON_BYTES = 200_000_000
GEOJSON_SUFFIXES = (".geojson", ".json")
EXCLUSION = re.compile(r"exclu|ignore|arte?i?fact|^negative$", re.IGNORECASE)


@dataclass(frozen=True)
class Outlines:
    """Areas in micrometres on the upright slide. Either may be empty."""

    included: shapely.Geometry
    excluded: shapely.Geometry
    # The classes or names of the included areas, "" where they have neither.
    classes: frozenset[str] = frozenset()


def regions_file_for(given: Path | None, slide: str, slides: int) -> Path | None:
    """`given` is one slide's file, or a folder of files that are named after their slides."""
    if given is None or (given.is_file() and slides == 1):
        return given
    if given.is_file():
        raise UsageError(
            f"{given} was drawn on one slide, and there are {slides}; name one slide, or give a "
            "folder of files named after their slides"
        )
    if not given.is_dir():
        raise UsageError(f"{given}: no such file")
    for stem in (slide, Path(slide).stem):
        for suffix in (*GEOJSON_SUFFIXES, ".png", ".tif", ".tiff"):
            if (given / f"{stem}{suffix}").is_file():
                return given / f"{stem}{suffix}"
    return None


def read_areas(path: Path, may_be_empty: bool = False) -> list[tuple[str, shapely.Geometry]]:
    """Each drawn area with its class, in the file's own coordinates."""
    try:
        if path.stat().st_size > MAX_GEOJSON_BYTES:
            raise UsageError(f"{path}: regions files have at most {MAX_GEOJSON_BYTES:,} bytes")
        content = json.loads(path.read_bytes())
        features = content if isinstance(content, list) else content.get("features", [content])
        drawn = [feature for feature in features if feature.get("geometry", feature)]
        areas = [(_class_of(feature), _area_of(feature)) for feature in drawn]
    except OSError as error:
        raise UsageError(f"{path}: {error.strerror}") from error
    except (ValueError, TypeError, KeyError, AttributeError, shapely.errors.ShapelyError) as error:
        raise UsageError(f"{path} is not GeoJSON ({one_line(error)})") from error
    areas = [(name, area) for name, area in areas if area.area]
    if not areas and (drawn or not may_be_empty):
        raise UsageError(f"{path} outlines no area; points and lines are not regions")
    return areas


def read_outlines(path: Path, frame: Frame) -> Outlines:
    areas = [(name, shapely.transform(area, frame.from_qupath)) for name, area in read_areas(path)]
    grid = frame.grid()
    canvas = shapely.box(0, 0, grid.width_um, grid.height_um)
    if any(area.intersection(canvas).area < area.area / 2 for _, area in areas):
        raise UsageError(
            f"{path} has a region that lies mostly outside the slide's {frame.width_px:,} x "
            f"{frame.height_px:,} px; was it drawn on another slide?"
        )
    included = [(name, area) for name, area in areas if not EXCLUSION.search(name)]
    return Outlines(
        shapely.union_all([area for _, area in included]),
        shapely.union_all([area for name, area in areas if EXCLUSION.search(name)]),
        frozenset(name for name, _ in included),
    )


def _class_of(feature: Any) -> str:
    properties = feature.get("properties") or {}
    drawn_as = properties.get("classification") or properties.get("class") or {}
    if isinstance(drawn_as, dict):
        drawn_as = drawn_as.get("name") or ": ".join(drawn_as.get("names", []))
    return str(drawn_as or properties.get("name") or "").strip()


def _area_of(feature: Any) -> shapely.Geometry:
    """Freehand outlines cross themselves, so they are mended first."""
    drawn = shape(feature.get("geometry", feature))
    if not np.isfinite(shapely.get_coordinates(drawn)).all():
        raise ValueError("a coordinate is not a number")
    return shapely.make_valid(drawn, method="structure", keep_collapsed=False)


def rasterise(area: shapely.Geometry, grid: Grid, region: Region) -> Array:
    """The pixels whose centres lie in an area, so that outlines add no bias to a measured area."""
    box = np.array([region.x, region.y, region.right, region.bottom]) * grid.mpp
    parts = shapely.get_parts(shapely.clip_by_rect(area, *box))
    points, rings = shapely.get_coordinates(shapely.get_rings(parts), return_index=True)
    points = points / grid.mpp - (region.x + 0.5, region.y + 0.5)
    same_ring = rings[1:] == rings[:-1]
    (x0, y0), (x1, y1) = points[:-1][same_ring].T, points[1:][same_ring].T
    first, stop = (
        np.ceil(y).astype(int).clip(0, region.height)
        for y in (np.minimum(y0, y1), np.maximum(y0, y1))
    )
    # Each edge flips inside and outside from where it crosses each row of centres.
    counts = stop - first
    edge = np.repeat(np.arange(len(counts)), counts)
    row = first[edge] + np.arange(len(edge)) - np.repeat(counts.cumsum() - counts, counts)
    crossing = x0[edge] + (row - y0[edge]) * (x1 - x0)[edge] / (y1 - y0)[edge]
    flips = np.sort(row * region.width + np.ceil(crossing).astype(int).clip(0, region.width))
    lengths = np.diff(flips, prepend=0, append=region.area)
    return np.repeat(np.arange(len(lengths)) % 2 == 1, lengths).reshape(region.shape)
