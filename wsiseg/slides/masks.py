"""A user's mask for a slide: any picture of its whole canvas, not zero where it counts."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import tifffile
from PIL import Image

from wsiseg.errors import UsageError, one_line
from wsiseg.geometry import Array, Grid, Region
from wsiseg.slides.frame import Frame
from wsiseg.slides.source import MAX_DECODED_AT_ONCE_PX

# Halfway, for masks whose edges were smoothed or saved as JPEG.
LEAST_GREY = 128


@dataclass(frozen=True)
class Mask:
    inside: Array

    def sample(self, grid: Grid, region: Region) -> Array:
        height, width = self.inside.shape
        rows = (np.arange(region.y, region.bottom) + 0.5) * (grid.mpp * height / grid.height_um)
        columns = (np.arange(region.x, region.right) + 0.5) * (grid.mpp * width / grid.width_um)
        picked = self.inside.take(rows.astype(int), axis=0, mode="clip")
        return np.asarray(picked.take(columns.astype(int), axis=1, mode="clip"))


def read_mask(path: Path, frame: Frame) -> Mask:
    try:
        if path.suffix.lower() in (".tif", ".tiff"):
            inside = _read_tiff(path)
        else:
            inside = read_mask_picture(path, is_two_valued=True).any(axis=2)
    except (OSError, ValueError) as error:
        raise UsageError(
            f"{path} is neither GeoJSON nor a mask image ({one_line(error)})"
        ) from error
    height, width = inside.shape
    if abs(width * frame.height_px / frame.width_px - height) > max(2, 0.01 * height):
        raise UsageError(
            f"{path} is {width} x {height} px, not the shape of the slide's "
            f"{frame.width_px} x {frame.height_px}; a mask must cover the whole slide"
        )
    return Mask(inside)


def _read_tiff(path: Path) -> Array:
    with tifffile.TiffFile(path) as file:
        for level in file.series[0].levels:
            if level.keyframe.imagewidth * level.keyframe.imagelength <= MAX_DECODED_AT_ONCE_PX:
                values = level.asarray()
                if "S" in level.axes:
                    values = np.moveaxis(values, level.axes.index("S"), 0)[:3].max(axis=0)
                is_lossy = level.keyframe.compression == tifffile.COMPRESSION.JPEG
                return np.asarray(values > values.max() / 2 if is_lossy else values != 0)
    raise _too_large(path)


def read_mask_picture(path: Path, is_two_valued: bool, as_colours: bool = False) -> Array:
    """(y, x, samples) as stored. `as_colours` gives a palette's colours in place of its indices."""
    with Image.open(path) as image:
        if image.width * image.height > MAX_DECODED_AT_ONCE_PX:
            raise _too_large(path)
        if image.format == "JPEG":
            if not is_two_valued:
                raise UsageError(f"{path} is a JPEG, which blurs a mask's values; save it as PNG")
            return np.atleast_3d(np.asarray(image.convert("L")) >= LEAST_GREY)
        shown: Image.Image = image
        if image.mode == "P":
            coloured = image.convert("RGB")
            # Of black and white, either may be the palette's first.
            used = {colour for _, colour in coloured.getcolors() or ()}
            shown = coloured if as_colours or used <= {(0,) * 3, (255,) * 3} else image
        samples = np.atleast_3d(np.asarray(shown))
    if is_two_valued and samples.shape[2] in (2, 4):
        return np.asarray(samples[..., :-1] * (samples[..., -1:] > 0))
    return samples


def _too_large(path: Path) -> UsageError:
    return UsageError(
        f"{path}: over {MAX_DECODED_AT_ONCE_PX:,} px; save it smaller, or as a pyramid"
    )
