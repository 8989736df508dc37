"""The scanners' own formats, through OpenSlide: NDPI, MRXS, SCN, BIF, Philips, DICOM and more."""

from pathlib import Path

import numpy as np
import openslide

from wsiseg.geometry import Array, Region
from wsiseg.slides.companions import files_of
from wsiseg.slides.source import Header, Level, to_rgb

TILE_PX = 512


class VendorSource:
    """Reads on a fixed grid of tiles.

    OpenSlide interpolates at fractional positions, so a level read in two halves differs from the
    same level read whole. Always asking for the same pieces gives the same pixels.
    """

    def __init__(self, path: Path) -> None:
        self._path = path
        self._slide = slide = openslide.OpenSlide(path)
        fields = {key.removeprefix("openslide."): slide.properties[key] for key in slide.properties}
        mpp = bounds = None
        if "mpp-x" in fields and "mpp-y" in fields:
            mpp = float(fields["mpp-x"]), float(fields["mpp-y"])
        if "bounds-x" in fields:
            bounds = Region(
                *(int(fields[f"bounds-{key}"]) for key in ("x", "y", "width", "height"))
            )
        profile = slide.color_profile
        self.header = Header(
            format=f"{fields['vendor']} (OpenSlide)",
            levels=tuple(Level(*size, TILE_PX, TILE_PX) for size in slide.level_dimensions),
            files=files_of(path),
            mpp=mpp,
            mpp_source=f"{fields['vendor']} metadata",
            # A DICOM file may be one coarse level of a scan, and still name the objective.
            magnification=None
            if fields["vendor"] == "dicom"
            else float(fields.get("objective-power", 0)) or None,
            icc_profile=profile.tobytes() if profile else None,
            bounds=bounds,
        )

    def tile(self, level: int, tile: Region) -> Array | None:
        slide = self._slide
        downsample = slide.level_downsamples[level]
        corner = round(tile.x * downsample), round(tile.y * downsample)
        try:
            rgba = np.asarray(slide.read_region(corner, level, (tile.width, tile.height)))
        except openslide.OpenSlideError:
            # One error leaves a handle failing for good. Another thread may still hold the old one.
            self._slide = openslide.OpenSlide(self._path)
            raise
        return to_rgb(rgba) if rgba[..., 3].any() else None

    def close(self) -> None:
        self._slide.close()
