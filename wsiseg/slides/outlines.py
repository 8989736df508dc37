"""Areas that a user drew, on the slide and as pixels."""

from dataclasses import dataclass

import numpy as np
import shapely

from wsiseg.geometry import Array, Grid, Region


@dataclass(frozen=True)
class DrawnArea:
    name: str
    drawn_as: str
    role: str
    shape: shapely.Geometry


@dataclass(frozen=True)
class Outlines:
    """Areas in micrometres on the upright slide. Either may be empty."""

    included: shapely.Geometry
    excluded: shapely.Geometry
    # Each on its own, in the order of the file.
    areas: tuple[DrawnArea, ...] = ()
    # What may not have been taken as it was meant.
    caveat: str = ""


def rasterise(area: shapely.Geometry, grid: Grid, region: Region) -> Array:
    """The pixels whose centres lie in an area, so that outlines add no bias to a measured area."""
    box = grid.box_um(region)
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
