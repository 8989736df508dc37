"""Zeiss CZI, through czifile. All its scenes lie on one canvas, as they do on the glass."""

import threading
from functools import cache, partial
from pathlib import Path
from typing import Any

import czifile
import numpy as np

from wsiseg.errors import SlideError
from wsiseg.geometry import Array, Region
from wsiseg.slides.mosaic import Mosaic, shrunk_boxes
from wsiseg.slides.samples import to_rgb, used_bits
from wsiseg.slides.source import Header, Imaging, Level, Source, check_size

TILE_PX = 1024


class CziSource(Source):
    def __init__(self, path: Path) -> None:
        self._file, self._lock = czifile.CziFile(path), threading.Lock()
        self._mosaic = cache(self._laid_out)
        try:
            self.header = self._describe(path)
        except BaseException:
            self.close()
            raise

    def _describe(self, path: Path) -> Header:
        entries, imaging = _first_channel(self._file)
        self._entries = sorted(entries, key=lambda entry: entry.mosaic_index)
        self._boxes = np.array([_xy(it, it.start) + _xy(it, it.shape) for it in self._entries])
        stored = np.array([_xy(entry, entry.stored_shape) for entry in self._entries])
        self._scales = np.rint(self._boxes[:, 2:].max(axis=1) / stored.max(axis=1)).astype(int)
        self._factors = _factors(self._scales)
        if self._factors[0] != 1:
            raise SlideError("it holds only reduced levels")
        finest = self._boxes[self._scales == 1]
        self._boxes[:, :2] -= (corner := finest[:, :2].min(axis=0))
        width, height = ((finest[:, :2] + finest[:, 2:]).max(axis=0) - corner).tolist()
        check_size(Level(width, height, *stored.max(axis=0).tolist()))
        self._bits = 8
        if entries[0].dtype != np.uint8:
            coarsest = self._samples(self._entries[int(self._scales.argmax())])[0]
            self._bits = used_bits(int(coarsest.max()), 16)
        if (fields := self._file.xml_element) is None:
            raise SlideError("the file is truncated: its metadata is missing")
        sizes = [fields.findtext(f".//Scaling/Items/Distance[@Id='{it}']/Value") for it in "XY"]
        x, y = (1e6 * float(size or 0) for size in sizes)
        return Header(
            format="Zeiss CZI",
            levels=tuple(
                Level(-(-width // by), -(-height // by), TILE_PX, TILE_PX) for by in self._factors
            ),
            files=(path,),
            mpp=(x, y) if x and y else None,
            mpp_source="CZI Scaling",
            imaging=imaging,
        )

    def _laid_out(self, level: int) -> Mosaic:
        """A small scene has fewer levels, and is drawn from its coarsest."""
        factor, scenes = self._factors[level], np.array([it.scene_index for it in self._entries])
        nearest = np.abs(np.log(self._scales[:, None] / self._factors)).argmin(axis=1)
        chosen = np.zeros(len(scenes), bool)
        for scene in np.unique(scenes):
            own = (scenes == scene) & (nearest <= level)
            chosen |= own & (nearest == nearest[own].max(initial=0))
        entries = [self._entries[index] for index in np.flatnonzero(chosen)]
        return Mosaic(shrunk_boxes(self._boxes[chosen], factor), partial(self._picture, entries))

    def _samples(self, entry: Any) -> tuple[Array, Array | None]:
        with self._lock:
            block = entry.read_segment_data(self._file)
            samples, valid = block.data(), block.mask()
        return samples.reshape(*_xy(entry, entry.stored_shape)[::-1], -1)[..., :3], valid

    def _picture(self, entries: list[Any], index: int) -> Array:
        samples, valid = self._samples(entries[index])
        rgb = to_rgb(samples, self._bits)
        if valid is None or valid.shape != rgb.shape[:2]:
            return rgb
        return np.dstack([rgb, valid * np.uint8(255)])

    def tile(self, level: int, tile: Region) -> Array | None:
        rgb, factor = self._mosaic(level).tile(tile), self._factors[level]
        if rgb is None or not level:
            return rgb
        # A reduced picture is black where the camera never went.
        is_scanned = np.zeros((*tile.shape, 1), bool)
        for box in self._mosaic(0).touching(tile.scaled(factor)).values():
            edges = (-(-box.x // factor), -(-box.y // factor))
            inside = Region.between(*edges, box.right // factor, box.bottom // factor).grown(1)
            is_scanned[(inside & tile).within(tile)] = True
        return np.where(is_scanned & rgb.any(axis=2, keepdims=True), rgb, np.uint8(255))

    def is_scanned(self, region: Region) -> bool:
        return bool(self._mosaic(0).touching(region))

    def close(self) -> None:
        self._mosaic.cache_clear()
        self._file.close()


def _xy(entry: Any, values: tuple[int, ...]) -> list[int]:
    return [values[entry.dims.index(axis)] for axis in "XY"]


def _first_channel(file: czifile.CziFile) -> tuple[list[Any], Imaging]:
    entries = file.subblock_directory
    places = [dict(zip(entry.dims, entry.start, strict=True)) for entry in entries]
    planes = {tuple(it[axis] for axis in sorted(it.keys() - {*"XYSC"})) for it in places}
    if len(planes) > 1:
        raise SlideError(f"it is a stack of {len(planes)} images; save one plane of it")
    if entries[0].dtype.kind != "u":
        raise SlideError(f"its pixels are {entries[0].dtype}; only unsigned integers can be read")
    channels = [place.get("C", 0) for place in places]
    first = min(channels)
    own = [entry for entry, channel in zip(entries, channels, strict=True) if channel == first]
    if len(own) < len(entries):
        return own, "fluorescence"
    return own, "colour" if own[0].shape[-1] >= 3 else "greyscale"


def _factors(scales: Array) -> list[int]:
    """Those of a pyramid of steps of 2 or 3. Small pictures at an edge are rounded too roughly."""
    found = sorted({*scales.tolist()})
    step = 3 if 3 in found and 2 not in found else 2
    return sorted({step ** round(np.log(scale) / np.log(step)) for scale in found})
