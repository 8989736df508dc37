"""OME-Zarr images, versions 0.4 and 0.5."""

import math
from pathlib import Path
from typing import Any

import numpy as np
import zarr

from wsiseg.errors import SlideError
from wsiseg.geometry import Array, Region
from wsiseg.slides.pixel_size import micrometres
from wsiseg.slides.source import Header, Imaging, Level, to_rgb
from wsiseg.slides.tiff import FLUOROPHORES


class ZarrSource:
    def __init__(self, path: Path) -> None:
        group, metadata = _image_group(path)
        multiscale = metadata["multiscales"][0]
        self._axes = [axis["name"].lower() for axis in multiscale["axes"]]
        self._arrays: list[Any] = [group[level["path"]] for level in multiscale["datasets"]]
        finest = self._arrays[0]
        sizes = dict(zip(self._axes, finest.shape, strict=True))
        stacked = math.prod(size for axis, size in sizes.items() if axis not in "cyx")
        if stacked > 1:
            raise SlideError(f"it is a stack of {stacked} images; save one plane of it")
        if finest.dtype.kind != "u":
            raise SlideError(f"its pixels are {finest.dtype}; only unsigned integers can be read")
        x, y = self._axes.index("x"), self._axes.index("y")
        steps = multiscale["datasets"][0]["coordinateTransformations"]
        steps = [*steps, *multiscale.get("coordinateTransformations", [])]
        scale = np.prod([step["scale"] for step in steps if step["type"] == "scale"], axis=0)
        units = [multiscale["axes"][axis].get("unit", "") for axis in (x, y)]
        self.header = Header(
            format="OME-Zarr",
            levels=tuple(
                Level(each.shape[x], each.shape[y], each.chunks[x], each.chunks[y])
                for each in self._arrays
            ),
            files=tuple(sorted(file for file in (path / finest.path).rglob("*") if file.is_file())),
            mpp=micrometres([float(scale[x]), float(scale[y])], units),
            mpp_source="OME-Zarr scale",
            imaging=_imaging(sizes.get("c", 1), metadata),
        )

    def tile(self, level: int, tile: Region) -> Array | None:
        array = self._arrays[level]
        channels = slice(4 if self.header.imaging == "colour" else 1)
        wanted = {"y": tile.slices[0], "x": tile.slices[1], "c": channels}
        samples = array[tuple(wanted.get(axis, 0) for axis in self._axes)]
        if not samples.any():  # A chunk that was never written reads as black.
            return None
        kept = [axis for axis in self._axes if axis in wanted]
        samples = samples.transpose([kept.index(axis) for axis in "yxc" if axis in kept])
        return to_rgb(np.atleast_3d(samples), bits=8 * array.dtype.itemsize)

    def close(self) -> None:
        self._arrays = []


def _image_group(path: Path) -> tuple[zarr.Group, Any]:
    group = zarr.open_group(path, mode="r")
    metadata: Any = group.attrs.get("ome", group.attrs)
    if "bioformats2raw.layout" in metadata:
        group = zarr.open_group(path, path="0", mode="r")
        metadata = group.attrs.get("ome", group.attrs)
    if "multiscales" not in metadata:
        raise SlideError("it is a Zarr store, but not an OME-Zarr image")
    return group, metadata


def _imaging(channels: int, metadata: Any) -> Imaging:
    names = [channel.get("label", "") for channel in metadata.get("omero", {}).get("channels", [])]
    if channels not in (1, 3) or any(FLUOROPHORES.search(name) for name in names):
        return "fluorescence"
    return "colour" if channels == 3 else "greyscale"
