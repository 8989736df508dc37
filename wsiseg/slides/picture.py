"""Plain PNG, JPEG, BMP and PGM pictures, which can only be decoded whole."""

from pathlib import Path

import cv2
import imagecodecs
import numpy as np
import simplejpeg
from PIL import ExifTags, Image

from wsiseg.errors import SlideError
from wsiseg.geometry import Array, Region
from wsiseg.slides.pixel_size import micrometres
from wsiseg.slides.samples import to_rgb, used_bits
from wsiseg.slides.source import Header, Level, check_size

# check_size sets the limit instead, with a message that says what to do.
Image.MAX_IMAGE_PIXELS = None
TILE_PX = 1024


class PictureSource:
    """Decodes on opening, since nothing less shows that a picture is whole."""

    def __init__(self, path: Path) -> None:
        with Image.open(path, formats=["PNG", "JPEG", "BMP", "PPM"]) as image:
            check_size(Level(*image.size, *image.size))
            if image.mode == "CMYK":
                raise SlideError("its colours are stored as CMYK; save it as RGB")
            dpi = [float(dots) for dots in image.info.get("dpi", (0, 0))]
            self.header = Header(
                format="PGM" if image.format == "PPM" else str(image.format),
                levels=(Level(*image.size, TILE_PX, TILE_PX),),
                files=(path,),
                mpp=micrometres([1 / dots for dots in dpi], ["in", "in"]) if all(dpi) else None,
                mpp_source=f"{image.format} resolution field",
                imaging="greyscale" if image.mode in ("1", "L", "LA", "I", "I;16") else "colour",
                icc_profile=image.info.get("icc_profile"),
                # PNG's own getexif would decode the picture a second time.
                orientation=Image.Image.getexif(image).get(ExifTags.Base.Orientation, 1),
            )
            self._samples = np.atleast_3d(_decode(path, image))
        is_deep = self._samples.dtype == np.uint16
        self._bits = used_bits(int(self._samples.max()), 16) if is_deep else 8

    def tile(self, level: int, tile: Region) -> Array | None:
        return to_rgb(self._samples[tile.slices], self._bits)

    def grey_tile(self, level: int, tile: Region) -> Array | None:
        return self._samples[tile.slices][..., 0]

    def close(self) -> None:
        self._samples = np.empty((0, 0, 3), np.uint8)


def _decode(path: Path, image: Image.Image) -> Array:
    """Pillow passes over damage inside a JPEG or PNG, and keeps only 8 bits of 16-bit colour."""
    if image.format == "BMP":
        return np.asarray(image.convert("RGBA" if image.has_transparency_data else "RGB"))
    if image.format == "PPM":
        return _decode_pgm(path)
    if image.format == "PNG":
        return np.asarray(imagecodecs.png_decode(path.read_bytes()))
    return np.asarray(simplejpeg.decode_jpeg(path.read_bytes(), "RGB", strict=True))


def _decode_pgm(path: Path) -> Array:
    """Pillow would rescale a 12-bit file pixel by pixel, in Python."""
    level = cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)
    grey = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_UNCHANGED)
    cv2.utils.logging.setLogLevel(level)
    if grey is None:
        raise SlideError("the file is truncated or damaged")
    return grey
