"""OME-Zarr images, versions 0.4 and 0.5."""

import math
from pathlib import Path
from typing import Any

import numpy as np
import zarr

from wsiseg.errors import SlideError
from wsiseg.geometry import Array, Region
from wsiseg.slides.pixel_size import micrometres
from wsiseg.slides.samples import FLUOROPHORES, largest_sample, rgb_order, to_rgb, used_bits
from wsiseg.slides.source import (
    LARGEST_PHOTO_PX,
    NOT_THE_SLIDE,
    Header,
    Imaging,
    Level,
    check_size,
)


class ZarrSource:
    def __init__(self, path: Path) -> None:
        group = _slide_group(zarr.open_group(path, mode="r"))
        metadata, multiscale = _metadata(group), _multiscale(group)
        self._axes = [axis["name"].lower() for axis in multiscale["axes"]]
        self._arrays: list[Any] = [group[level["path"]] for level in multiscale["datasets"]]
        finest = self._arrays[0]
        sizes = dict(zip(self._axes, finest.shape, strict=True))
        stacked = math.prod(size for axis, size in sizes.items() if axis not in ("c", "y", "x"))
        if stacked > 1:
            raise SlideError(f"it is a stack of {stacked} images; save one plane of it")
        if finest.dtype.kind != "u":
            raise SlideError(f"its pixels are {finest.dtype}; only unsigned integers can be read")
        x, y = self._axes.index("x"), self._axes.index("y")
        steps = multiscale["datasets"][0]["coordinateTransformations"]
        steps = [*steps, *multiscale.get("coordinateTransformations", [])]
        scale = np.prod([step["scale"] for step in steps if step["type"] == "scale"], axis=0)
        units = [multiscale["axes"][axis].get("unit", "") for axis in (x, y)]
        names = [it.get("label") or "" for it in metadata.get("omero", {}).get("channels", [])]
        self.header = Header(
            format="OME-Zarr",
            levels=tuple(
                Level(each.shape[x], each.shape[y], each.chunks[x], each.chunks[y])
                for each in self._arrays
            ),
            files=(path / finest.path,),
            mpp=micrometres([float(scale[x]), float(scale[y])], units),
            mpp_source="OME-Zarr scale",
            mpp_is_placeholder=bool(scale[x] == scale[y] == 1),
            imaging=_imaging(sizes.get("c", 1), names),
        )
        self._order = rgb_order(names) if self.header.imaging == "colour" else [0]
        self._bits = 8 * finest.dtype.itemsize
        if self._bits > 8:
            check_size(self.header.levels[-1])
            largest = largest_sample(self.header.levels[-1], lambda tile: self._samples(-1, tile))
            self._bits = used_bits(largest, self._bits)

    def tile(self, level: int, tile: Region) -> Array | None:
        samples = self._samples(level, tile)
        return None if samples is None else to_rgb(samples, self._bits)

    def _samples(self, level: int, tile: Region) -> Array | None:
        wanted = {"y": tile.slices[0], "x": tile.slices[1], "c": slice(len(self._order))}
        samples = self._arrays[level][tuple(wanted.get(axis, 0) for axis in self._axes)]
        # A chunk that was never written reads as black, which in colour is no real picture.
        if self.header.imaging == "colour" and not samples.any():
            return None
        kept = [axis for axis in self._axes if axis in wanted]
        samples = samples.transpose([kept.index(axis) for axis in "yxc" if axis in kept])
        return np.stack([np.atleast_3d(samples)[..., channel] for channel in self._order], axis=2)

    def grey_tile(self, level: int, tile: Region) -> Array | None:
        return None if (samples := self._samples(level, tile)) is None else samples[..., 0]

    def close(self) -> None:
        self._arrays = []


def _metadata(group: zarr.Group) -> Any:
    return group.attrs.get("ome", group.attrs)


def _multiscale(group: zarr.Group) -> Any:
    return _metadata(group)["multiscales"][0]


def _longer_side(group: zarr.Group) -> int:
    finest: Any = group[_multiscale(group)["datasets"][0]["path"]]
    return int(max(finest.shape))


def _slide_group(root: zarr.Group) -> zarr.Group:
    """bioformats2raw stores every image of a file, label and macro included, in no set order."""
    is_series = "bioformats2raw.layout" in _metadata(root)
    groups = list(root.group_values()) if is_series else [root]
    images = [group for group in groups if "multiscales" in _metadata(group)]
    if len(images) > 1:
        images = [it for it in images if not NOT_THE_SLIDE.search(_multiscale(it).get("name", ""))]
    if not images:
        raise SlideError("it is a Zarr store, but not an OME-Zarr image of a slide")
    slide = max(images, key=_longer_side)
    least = min(LARGEST_PHOTO_PX, _longer_side(slide) / math.sqrt(2))
    scans = sum(_longer_side(image) > least for image in images)
    if scans > 1:
        raise SlideError(f"it holds {scans} separate scans; give the folder of one of them")
    return slide


def _imaging(channels: int, names: list[str]) -> Imaging:
    if channels not in (1, 3) or any(FLUOROPHORES.search(name) for name in names):
        return "fluorescence"
    return "colour" if channels == 3 else "greyscale"
