"""The scanners' own formats, through OpenSlide: NDPI, MRXS, SCN, BIF, Philips and more."""

from pathlib import Path

import numpy as np
import openslide

from wsiseg.errors import SlideError, one_line
from wsiseg.geometry import Array, Region
from wsiseg.slides.multifile import claimed_sizes, files_of
from wsiseg.slides.samples import to_rgb
from wsiseg.slides.source import Header, Imaging, Level, Source, check_sides

TILE_PX = 512
# The file's own tiles are read where they are of a handy size, so that damage costs only one.
HANDY_TILE_PX = range(128, 1025)


class VendorSource(Source):
    """Reads on a fixed grid of tiles.

    OpenSlide interpolates at fractional positions, so a level read in two halves differs from the
    same level read whole. Always asking for the same pieces gives the same pixels.
    """

    def __init__(self, path: Path, imaging: Imaging = "colour") -> None:
        self._path = path
        # OpenSlide allocates by what a header claims, and aborts the process if it cannot.
        for size in claimed_sizes(path):
            check_sides(*size)
        try:
            slide = openslide.OpenSlide(path)
        except openslide.OpenSlideError as error:
            reason = "it is truncated, damaged, or a variant of its format that cannot be read"
            raise SlideError(f"{reason} ({one_line(error)})") from error
        self.header = _describe(path, slide, imaging)
        self._downsamples = slide.level_downsamples
        # One error leaves a handle failing for good, so no two threads ever share one.
        self._idle = [slide]

    def tile(self, level: int, tile: Region) -> Array | None:
        size, downsample = self.header.levels[level], self._downsamples[level]
        tile &= Region(0, 0, size.width, size.height)
        corner = round(tile.x * downsample), round(tile.y * downsample)
        try:
            slide = self._idle.pop()
        except IndexError:
            slide = openslide.OpenSlide(self._path)
        try:
            rgba = np.asarray(slide.read_region(corner, level, (tile.width, tile.height)))
        except BaseException:
            slide.close()
            raise
        self._idle.append(slide)
        return to_rgb(rgba) if rgba[..., 3].any() else None

    def close(self) -> None:
        while self._idle:
            self._idle.pop().close()


def _describe(path: Path, slide: openslide.OpenSlide, imaging: Imaging) -> Header:
    fields = {key.removeprefix("openslide."): value for key, value in slide.properties.items()}
    mpp = bounds = None
    if "mpp-x" in fields and "mpp-y" in fields:
        mpp = float(fields["mpp-x"]), float(fields["mpp-y"])
    if "bounds-x" in fields:
        bounds = Region(*(int(fields[f"bounds-{key}"]) for key in ("x", "y", "width", "height")))
    if "FLUORESCEN" in fields.get("mirax.GENERAL.SLIDE_TYPE", ""):
        imaging = "fluorescence"
    profile = slide.color_profile
    return Header(
        format=f"{fields['vendor']} (OpenSlide)",
        levels=tuple(
            Level(*size, *_tile_size(fields, level))
            for level, size in enumerate(slide.level_dimensions)
        ),
        files=files_of(path),
        mpp=mpp,
        mpp_source=f"{fields['vendor']} metadata",
        magnification=float(fields.get("objective-power", 0)) or None,
        imaging=imaging,
        icc_profile=profile.tobytes() if profile else None,
        bounds=bounds,
    )


def _tile_size(fields: dict[str, str], level: int) -> list[int]:
    own = [int(fields.get(f"level[{level}].tile-{side}", 0)) for side in ("width", "height")]
    return own if all(side in HANDY_TILE_PX for side in own) else [TILE_PX, TILE_PX]
