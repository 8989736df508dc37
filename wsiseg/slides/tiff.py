"""Aperio, OME and plain TIFF, tiled or stripped, decoded tile by tile with tifffile."""

import math
import re
import struct
import threading
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
import simplejpeg
import tifffile
from tifffile import COMPRESSION, PHOTOMETRIC, PLANARCONFIG

from wsiseg.errors import SlideError
from wsiseg.geometry import Array, Region
from wsiseg.slides.pixel_size import micrometres
from wsiseg.slides.source import Header, Imaging, Level, check_size, to_rgb

# Tells the decoder that a JPEG's components are RGB, which Aperio's tiles do not say themselves.
ADOBE_RGB_MARKER = b"\xff\xee\x00\x0eAdobe\x00\x64\x00\x00\x00\x00\x00"
RAW_TILE_PX = 1024
NOT_THE_SLIDE = re.compile(r"\b(label|macro|thumbnail|overview)\b", re.IGNORECASE)
FLUOROPHORES = re.compile(
    r"dapi|hoechst|fitc|tritc|\bcy\d|alexa|\baf\d|opal|gfp|texas|\bcd\d", re.I
)


class TiffSource:
    def __init__(self, path: Path) -> None:
        self._file = tifffile.TiffFile(path)
        self._lock = threading.Lock()
        try:
            self.header = self._describe(path)
        except BaseException:
            self.close()
            raise

    def _describe(self, path: Path) -> Header:
        check_size(_level(self._file.pages.first))
        check_complete(self._file)
        index, series = _main_series(self._file)
        page = series.keyframe
        ome = _ome_pixels(self._file, index)
        imaging = _imaging(series, ome)
        channels = 3 if imaging == "colour" and page.samplesperpixel == 1 else 1
        # A level is a list of planes: one page, or a page for each of red, green and blue.
        self._planes: list[list[Any]] = [list(level)[:channels] for level in series.levels]
        self._bits = _significant_bits(page, ome)
        mpp, mpp_source = _pixel_size(self._file, page, ome)
        kind = "Aperio SVS" if self._file.is_svs else "TIFF" if ome is None else "OME-TIFF"
        return Header(
            format=kind,
            levels=tuple(_level(level.keyframe) for level in series.levels),
            files=(path,),
            mpp=mpp,
            mpp_source=mpp_source,
            magnification=_aperio_number(page, "AppMag"),
            imaging=imaging,
            icc_profile=page.iccprofile,
            orientation=int(page.tags.valueof("Orientation", 1)),
        )

    def tile(self, level: int, tile: Region) -> Array | None:
        pages = self._planes[level]
        page = pages[0].keyframe
        separate = page.samplesperpixel if page.planarconfig == PLANARCONFIG.SEPARATE else 1
        planes = [self._samples(each, n, tile) for each in pages for n in range(separate)]
        found = [plane for plane in planes if plane is not None]
        if not found:
            return None
        if len(found) < len(planes):
            raise ValueError("a colour plane is missing")
        samples = found[0] if len(found) == 1 else np.concatenate(found, axis=2)
        if self.header.imaging == "fluorescence":
            samples = samples[..., :1]
        elif page.photometric == PHOTOMETRIC.PALETTE:
            return to_rgb(page.colormap.T[samples[..., 0]], 16 if page.colormap.max() > 255 else 8)
        elif page.photometric == PHOTOMETRIC.MINISWHITE:
            samples = 2**self._bits - 1 - samples
        return to_rgb(samples, self._bits, premultiplied=page.extrasamples == (1,))

    def _samples(self, frame: Any, plane: int, tile: Region) -> Array | None:
        page = frame.keyframe
        if _is_raw(page):
            planes, _, *shape = page.shaped
            kind = self._file.byteorder + page.dtype.char
            stored = np.memmap(
                frame.parent.filehandle.path, kind, "r", frame.dataoffsets[0], (planes, *shape)
            )
            return np.array(stored[plane][tile.slices], page.dtype)
        across = math.ceil(page.imagewidth / tile.width)
        down = math.ceil(page.imagelength / tile.height)
        index = (plane * down + tile.y // tile.height) * across + tile.x // tile.width
        if not frame.databytecounts[index]:
            return None
        with self._lock:
            frame.parent.filehandle.seek(frame.dataoffsets[index])
            data = frame.parent.filehandle.read(frame.databytecounts[index])
        if page.compression == COMPRESSION.JPEG and page.shaped[4] == 3 and self._bits == 8:
            return _decode_jpeg(data, page, tile)
        decoded: Array = page.decode(data, index, jpegtables=frame.jpegtables)[0][0]
        return decoded

    def close(self) -> None:
        self._file.close()


def _decode_jpeg(data: bytes, page: Any, tile: Region) -> Array:
    """Strictly: a lenient decoder paints a damaged tile grey and says nothing."""
    marker = ADOBE_RGB_MARKER if page.photometric == PHOTOMETRIC.RGB else b""
    stream = data[:2] + marker + (page.jpegtables or b"")[2:-2] + data[2:]
    room = np.empty(tile.area * 3, np.uint8)
    decoded: Array = simplejpeg.decode_jpeg(stream, "RGB", buffer=room, strict=True)
    return decoded


def check_complete(file: tifffile.TiffFile) -> None:
    """A copy that was cut short still opens, with tiles or whole levels missing."""
    size, layout = file.filehandle.size, file.tiff
    pages: list[Any] = list(file.pages)
    pages += [page for parent in pages for page in getattr(parent, "pages", None) or ()]
    needed = max(
        np.add(page.dataoffsets, page.databytecounts).max(initial=0).item() for page in pages
    )
    file.filehandle.seek(file.pages.next_page_offset)
    pointer = file.filehandle.read(layout.offsetsize)
    ends = (
        len(pointer) == layout.offsetsize and struct.unpack(layout.offsetformat, pointer)[0] < size
    )
    if needed > size or not ends:
        raise SlideError(f"the file is truncated: its data runs past its {size:,} bytes")


def _is_raw(page: Any) -> bool:
    """Uncompressed rows, which can be read in any piece however they were cut into strips."""
    return bool(not page.is_tiled and page.is_final and page.is_memmappable)


def _level(page: Any) -> Level:
    if page.is_tiled:
        tile = page.tilewidth, page.tilelength
    elif _is_raw(page):
        tile = RAW_TILE_PX, RAW_TILE_PX
    else:
        tile = page.imagewidth, page.rowsperstrip
    return Level(page.imagewidth, page.imagelength, *tile)


def _main_series(file: tifffile.TiffFile) -> tuple[int, Any]:
    """The slide itself. Label and macro images can show the patient's name and are never read."""
    images: list[tuple[int, Any]] = list(enumerate(file.series))
    images = [image for image in images if not NOT_THE_SLIDE.search(image[1].name)] or images[:1]
    images.sort(key=lambda image: -image[1].keyframe.imagewidth * image[1].keyframe.imagelength)
    scans = [series for _, series in images if len(series.levels) > 1]
    if file.is_ome and len(scans) > 1:
        raise SlideError(f"it holds {len(scans)} separate scans; save each as a file of its own")
    series = images[0][1]
    page = series.keyframe
    if page.dtype is None or page.dtype.kind not in "ub":
        raise SlideError(f"its pixels are {page.dtype}; only unsigned integers can be read")
    is_jpeg = page.compression in (COMPRESSION.JPEG, COMPRESSION.APERIO_JP2000_YCBC)
    if page.photometric > PHOTOMETRIC.PALETTE and not (page.photometric == 6 and is_jpeg):
        raise SlideError(f"its colours are stored as {page.photometric.name}; save it as RGB")
    if page.compression not in tifffile.TIFF.DECOMPRESSORS:
        raise SlideError(f"its compression ({page.compression}) cannot be decoded")
    stacked = [
        size for axis, size in zip(series.axes, series.shape, strict=True) if axis not in "YXSC"
    ]
    if page.samplesperpixel > 1 and math.prod(stacked) > 1:
        raise SlideError(f"it is a stack of {math.prod(stacked)} images; save one plane of it")
    return images[0]


def _ome_pixels(file: tifffile.TiffFile, index: int) -> ElementTree.Element | None:
    if not file.is_ome or not file.ome_metadata:
        return None
    return ElementTree.fromstring(file.ome_metadata).findall("{*}Image/{*}Pixels")[index]


def _imaging(series: Any, ome: ElementTree.Element | None) -> Imaging:
    channels = [] if ome is None else ome.findall("{*}Channel")
    names = [channel.get("Name", "") for channel in channels]
    if any(FLUOROPHORES.search(name) for name in names) or any(
        "Fluor" in channel.attrib or "ExcitationWavelength" in channel.attrib
        for channel in channels
    ):
        return "fluorescence"
    page = series.keyframe
    if page.samplesperpixel in (3, 4):
        return "colour"
    planes = dict(zip(series.axes, series.shape, strict=True)).get("C", 1)
    if page.samplesperpixel > 4 or planes not in (1, 3):
        return "fluorescence"
    # Three unnamed planes may be either; the survey tells by whether the background is dark.
    return "colour" if planes == 3 or page.photometric == PHOTOMETRIC.PALETTE else "greyscale"


def _significant_bits(page: Any, ome: ElementTree.Element | None) -> int:
    """Cameras store 10 to 14 bits in 16."""
    if page.bitspersample <= 8:
        return int(page.bitspersample)
    if ome is not None and "SignificantBits" in ome.attrib:
        return int(ome.attrib["SignificantBits"])
    largest = page.tags.valueof("MaxSampleValue", 2**page.bitspersample - 1)
    return int(np.max(largest)).bit_length()


def _aperio_number(page: Any, key: str) -> float | None:
    # Scanners in some locales write a decimal comma.
    found = re.findall(rf"\|\s*{key}\s*=\s*(\d+(?:[.,]\d+)?)", page.description)
    return float(found[-1].replace(",", ".")) if found else None


def _pixel_size(
    file: tifffile.TiffFile, page: Any, ome: ElementTree.Element | None
) -> tuple[tuple[float, float] | None, str]:
    if (mpp := _aperio_number(page, "MPP")) is not None:
        return (mpp, mpp), "Aperio MPP field"
    if ome is not None and {"PhysicalSizeX", "PhysicalSizeY"} <= ome.attrib.keys():
        sizes = [float(ome.attrib[f"PhysicalSize{axis}"]) for axis in "XY"]
        units = [ome.get(f"PhysicalSize{axis}Unit", "µm") for axis in "XY"]
        return micrometres(sizes, units), "OME PhysicalSize"
    unit = {2: "inch", 3: "cm", 4: "mm", 5: "µm"}.get(page.resolutionunit)
    unit = unit or (file.imagej_metadata or {}).get("unit", "")
    fractions = [page.tags.valueof(f"{axis}Resolution", (0, 1)) for axis in "XY"]
    if not all(pixels for pixels, _ in fractions):
        return None, ""
    sizes = [length / pixels for pixels, length in fractions]
    return micrometres(sizes, [unit, unit]), "TIFF resolution tags"
