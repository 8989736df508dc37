"""Plain PNG, JPEG and BMP pictures, which can only be decoded whole."""

import threading
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image

from wsiseg.errors import SlideError
from wsiseg.geometry import Array, Region
from wsiseg.slides.pixel_size import micrometres
from wsiseg.slides.source import Header, Level, check_size, to_rgb

# check_size sets the limit instead, with a message that says what to do.
Image.MAX_IMAGE_PIXELS = None
TILE_PX = 1024


class PictureSource:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._lock = threading.Lock()
        self._rgb: Array | None = None
        with Image.open(path, formats=["PNG", "JPEG", "BMP"]) as image:
            check_size(Level(*image.size, *image.size))
            dpi = [float(dots) for dots in image.info.get("dpi", (0, 0))]
            self.header = Header(
                format=str(image.format),
                levels=(Level(*image.size, TILE_PX, TILE_PX),),
                files=(path,),
                mpp=micrometres([1 / dots for dots in dpi], ["in", "in"]) if all(dpi) else None,
                mpp_source=f"{image.format} resolution field",
                imaging="greyscale" if image.mode in ("1", "L", "LA", "I;16") else "colour",
                icc_profile=image.info.get("icc_profile") if image.mode != "CMYK" else None,
                orientation=image.getexif().get(ExifTags.Base.Orientation, 1),
            )

    def tile(self, level: int, tile: Region) -> Array | None:
        with self._lock:
            if self._rgb is None:
                self._rgb = self._decode()
        return self._rgb[tile.slices]

    def _decode(self) -> Array:
        try:
            with Image.open(self._path) as image:
                if image.mode == "I;16":
                    return to_rgb(np.asarray(image)[..., None], bits=16)
                return to_rgb(
                    np.asarray(image.convert("RGBA" if image.has_transparency_data else "RGB"))
                )
        except (OSError, SyntaxError) as error:
            raise SlideError(f"the picture is truncated or damaged ({error})") from error

    def close(self) -> None:
        self._rgb = None
