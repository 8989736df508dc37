"""Ventana BIF with LEFT or DOWN joints, which OpenSlide refuses.

The finest level holds the camera's frames side by side, though on the glass they overlap.
"""

import math
import re
from dataclasses import replace
from functools import cache, cached_property, lru_cache
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import cv2
import numpy as np
import tifffile

from wsiseg.geometry import Array, Region, paste
from wsiseg.slides.mosaic import Mosaic, shrunk_boxes
from wsiseg.slides.source import Level, Source
from wsiseg.slides.tiff import TiffSource

XMP_TAG = 700
SAMPLED_FRAMES = 8
LEAST_FRAME_PX = 8


def has_unusual_joints(file: tifffile.TiffFile) -> bool:
    return any(re.search(b"""Direction=["'](LEFT|DOWN)""", _xmp(page)) for page in file.pages)


def _xmp(page: Any) -> bytes:
    xmp = page.aspage().tags.valueof(XMP_TAG, b"")
    return (xmp.encode() if isinstance(xmp, str) else bytes(xmp)).rstrip(b"\0")


class VentanaSource(Source):
    def __init__(self, path: Path) -> None:
        with tifffile.TiffFile(path) as file:
            scan = next(ElementTree.fromstring(_xmp(file.pages[0])).iter("iScan")).attrib
            stitching = ElementTree.fromstring(_xmp(file.series[0].keyframe))
        self._stored = TiffSource(path)
        levels, mpp = self._stored.header.levels, float(scan.get("ScanRes", 0))
        is_exact = scan.get("ScannerModel", "").startswith("VENTANA DP")
        self._frames, self._places = _frames(stitching, levels[0], is_exact)
        width, height = np.ceil((self._places[:, :2] + self._places[:, 2:]).max(axis=0)).tolist()
        factors = (2 ** round(math.log2(levels[0].width / level.width)) for level in levels)
        self._factors = [by for by in factors if levels[0].tile_width >= LEAST_FRAME_PX * by]
        self._mosaic, self._stored_tile = cache(self._laid_out), lru_cache(16)(self._stored.tile)
        self.header = replace(
            self._stored.header,
            format="Ventana BIF",
            levels=tuple(
                replace(level, width=math.ceil(width / by), height=math.ceil(height / by))
                for level, by in zip(levels, self._factors, strict=False)
            ),
            mpp=(mpp, mpp) if mpp else None,
            mpp_source="Ventana ScanRes",
            mpp_is_placeholder=False,
            magnification=float(scan.get("Magnification", 0)) or None,
            halvable_levels=(),
        )

    def _read(self, level: int, box: Array) -> Array:
        region, stored = Region(*box.tolist()), self._stored.header.levels[level]
        rgb = np.full((*region.shape, 3), 255, np.uint8)
        inside = region & Region(0, 0, stored.width, stored.height)
        for tile in inside.tiles(stored.tile_width, stored.tile_height):
            if (pixels := self._stored_tile(level, tile)) is not None:
                paste(rgb, region, pixels, Region(tile.x, tile.y, *pixels.shape[1::-1]))
        return rgb

    def _laid_out(self, level: int) -> Mosaic:
        places = shrunk_boxes(self._places, self._factors[level])
        sources = shrunk_boxes(self._frames, self._factors[level])
        if level and self._are_levels_stitched:
            sources = places
        return Mosaic(places, lambda index: self._read(level, sources[index]))

    @cached_property
    def _are_levels_stitched(self) -> bool:
        """Whether the reduced levels were made before or after stitching. The file does not say."""
        errors = np.zeros(2)
        for index in np.linspace(0, len(self._frames) - 1, SAMPLED_FRAMES).astype(int):
            frame = self._read(0, self._frames[index])
            for number, boxes in enumerate((self._frames, self._places)):
                shown = self._read(1, shrunk_boxes(boxes[[index]], self._factors[1])[0])
                expected = cv2.resize(frame, shown.shape[1::-1], interpolation=cv2.INTER_AREA)
                errors[number] += cv2.absdiff(shown, expected).mean()
        return bool(errors[1] < errors[0])

    def tile(self, level: int, tile: Region) -> Array | None:
        return self._mosaic(level).tile(tile)

    def close(self) -> None:
        self._stored.close()


def _frames(stitching: ElementTree.Element, level: Level, is_exact: bool) -> tuple[Array, Array]:
    """The box of each frame as it is stored, and on the glass.

    Older scanners' joints are estimates, so there the frames lie at their mean overlap.
    """
    size, frames, places = np.array([level.tile_width, level.tile_height]), [], []
    joints = [*stitching.iter("TileJointInfo")]
    mean = [_mean_overlap(joints, axis) for axis in "XY"]
    for area, origin in zip(stitching.iter("ImageInfo"), stitching.findall(".//AoiOrigin/*")):  # noqa: B905
        if not int(area.attrib["AOIScanned"]):
            continue
        shape = int(area.attrib["NumRows"]), int(area.attrib["NumCols"])
        corner = np.array([int(origin.attrib[f"Origin{axis}"]) for axis in "XY"])
        steps = np.indices(shape)[::-1].transpose(1, 2, 0)
        placed = corner + steps * (size - mean)
        if is_exact:
            placed[..., 0] = corner[0] + steps[..., 0] * size[0] - _overlaps(area, shape).cumsum(1)
        frames.append((corner + steps * size).reshape(-1, 2))
        places.append(placed.reshape(-1, 2))
    stored, placed = np.concatenate(frames), np.concatenate(places)
    sizes = np.full_like(stored, size)
    return np.hstack([stored, sizes]), np.hstack([placed, sizes])


def _is_along(joint: ElementTree.Element, axis: str) -> bool:
    return (joint.attrib["Direction"] in ("LEFT", "RIGHT")) == (axis == "X")


def _mean_overlap(joints: list[ElementTree.Element], axis: str) -> float:
    own = [joint.attrib for joint in joints if _is_along(joint, axis)]
    weights = [float(joint["Confidence"]) for joint in own]
    overlaps = [float(joint[f"Overlap{axis}"]) for joint in own]
    return float(np.average(overlaps, weights=weights)) if any(weights) else 0.0


def _overlaps(area: ElementTree.Element, shape: tuple[int, int]) -> Array:
    """Of each frame with the one to its left. They are numbered in a snake from the bottom left."""
    overlaps = np.zeros(shape)
    for joint in (it for it in area.iter("TileJointInfo") if _is_along(it, "X")):
        rows, steps = np.divmod([int(joint.attrib[f"Tile{it}"]) - 1 for it in "12"], shape[1])
        columns = shape[1] - 1 - steps if rows[0] % 2 else steps
        overlaps[-1 - rows[0], columns.max()] = float(joint.attrib["OverlapX"])
    return overlaps
