"""A DICOM whole-slide series: a file for each level, or several that are concatenated."""

import math
from collections import defaultdict
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np

from wsiseg.errors import SlideError
from wsiseg.geometry import Array, Region
from wsiseg.slides.dicom_frames import Frames
from wsiseg.slides.mosaic import Mosaic
from wsiseg.slides.multifile import dicom_levels, files_of
from wsiseg.slides.source import Header, Imaging, Level, Source

# An origin that differs by less is another idea of where a pixel's centre lies.
LEAST_SHIFT_PX = 1.5


class DicomSource(Source):
    def __init__(self, path: Path) -> None:
        files = files_of(path)
        self._levels = _levels([Frames(file) for file in dicom_levels(files)])
        finest = self._levels[0][0]
        self._mosaic = cache(self._laid_out)
        paths = finest.fields.get("OpticalPathSequence") or [{}]
        self.header = Header(
            format="DICOM whole-slide",
            levels=tuple(_true_size(parts[0], finest) for parts in self._levels),
            files=files,
            mpp=finest.mpp,
            mpp_source="DICOM Pixel Spacing",
            imaging=_imaging(finest.fields.SamplesPerPixel, len(paths)),
            icc_profile=paths[0].get("ICCProfile"),
        )

    def _laid_out(self, level: int) -> Mosaic:
        parts = self._levels[level]
        places = [part.places() for part in parts]
        owners = np.repeat(range(len(parts)), [len(numbers) for numbers, _ in places])
        numbers, corners = (np.concatenate(each) for each in zip(*places, strict=True))
        corners += _shift_px(parts[0], self._levels[0][0])
        sizes = np.full_like(corners, (parts[0].level.tile_width, parts[0].level.tile_height))
        return Mosaic(np.hstack([corners, sizes]), lambda it: parts[owners[it]].rgb(numbers[it]))

    def tile(self, level: int, tile: Region) -> Array | None:
        return self._mosaic(level).tile(tile)

    def is_scanned(self, region: Region) -> bool:
        return bool(self._mosaic(0).touching(region))

    def close(self) -> None:
        self._mosaic.cache_clear()


def _levels(files: list[Frames]) -> list[list[Frames]]:
    """Finest first, each with its files."""
    if not files:
        raise SlideError("it is a label or overview, and the files of its slide are not beside it")
    images = defaultdict(list)
    for number, file in enumerate(files):
        images[file.fields.get("ConcatenationUID", number)].append(file)
    by_scale: dict[object, list[Frames]] = {}
    for parts in images.values():
        first = parts[0]
        if len(parts) < int(first.fields.get("InConcatenationTotalNumber") or 1):
            raise SlideError("one of the files that its levels are divided among is missing")
        by_scale.setdefault((first.level.width, first.level.height, first.mpp), parts)
    levels = sorted(by_scale.values(), key=lambda it: (-it[0].level.width, it[0].mpp or ()))
    finest = levels[0][0]
    for other in (parts[0] for parts in levels[1:]):
        if other.mpp == finest.mpp and _shift_px(other, finest).any():
            raise SlideError("it holds several separate scans; put each in a folder of its own")
    return levels


def _true_size(frames: Frames, finest: Frames) -> Level:
    """A level may be padded to whole tiles, and then only its pixel size tells its scale."""
    level, full = frames.level, finest.level
    if not (frames.mpp and finest.mpp and all(finest.mpp)) or frames.mpp <= finest.mpp:
        return level
    factors = np.divide(frames.mpp, finest.mpp)
    width, height = (math.ceil(it - 0.01) for it in (full.width, full.height) / factors)
    is_padded = level.width > width + 1 or level.height > height + 1
    if is_padded or _shift_px(frames, finest).any():
        return replace(level, width=width, height=height)
    return level


def _shift_px(frames: Frames, finest: Frames) -> Array:
    own, first = frames.origin_um, finest.origin_um
    if own is None or first is None or not (frames.mpp and finest.mpp and all(frames.mpp)):
        return np.zeros(2, int)
    shift = (own - first - np.subtract(frames.mpp, finest.mpp) / 2) / frames.mpp
    # Some programs leave a reduced level's origin at zero.
    is_meant = np.abs(shift).max() >= LEAST_SHIFT_PX and own.any()
    return np.asarray(np.rint(shift) * is_meant, int)


def _imaging(samples: int, optical_paths: int) -> Imaging:
    return "colour" if samples == 3 else "greyscale" if optical_paths == 1 else "fluorescence"
