"""Refuses a TIFF that is cut short or whose header is false, before any pixel is read."""

import math
import struct
from typing import Any

import numpy as np
import tifffile
from tifffile import COMPRESSION, PHOTOMETRIC

from wsiseg.errors import SlideError
from wsiseg.slides.source import check_sides
from wsiseg.slides.tiff_pages import JPEG_2000

MAX_SAMPLES_PER_PIXEL = 128


def check_complete(file: tifffile.TiffFile) -> None:
    """A copy that was cut short still opens, with tiles, tags or whole levels missing."""
    size = file.filehandle.size
    truncated = SlideError(f"the file is truncated: its data runs past its {size:,} bytes")
    pages: list[Any] = [page.aspage() for page in file.pages]
    if not pages:
        raise truncated
    check_sides(pages[0].imagewidth, pages[0].imagelength)
    if _next_page(file, pages[-1]) not in (0, *(page.offset for page in pages)):
        raise truncated
    if any(offset >= size for page in pages for offset in page.subifds or ()):
        raise truncated
    pages += [page.aspage() for parent in pages for page in parent.pages or ()]
    if any(max(_end_of_tags(file, page), _end_of_pixels(page)) > size for page in pages):
        raise truncated


def check_readable(page: Any) -> None:
    check_sides(page.imagewidth, page.imagelength)
    if page.samplesperpixel > MAX_SAMPLES_PER_PIXEL:
        raise SlideError(f"its header claims {page.samplesperpixel:,} samples a pixel")
    if page.dtype is None or page.dtype.kind not in "ub":
        raise SlideError(f"its pixels are {page.dtype}; only unsigned integers can be read")
    decodes_to_rgb = (
        page.compression in (COMPRESSION.JPEG, *JPEG_2000) and page.samplesperpixel == 3
    )
    if page.photometric > PHOTOMETRIC.PALETTE and not (
        page.photometric == PHOTOMETRIC.YCBCR and decodes_to_rgb
    ):
        raise SlideError(f"its colours are stored as {_name(page.photometric)}; save it as RGB")
    if page.compression not in tifffile.TIFF.DECOMPRESSORS:
        raise SlideError(f"its compression ({_name(page.compression)}) cannot be decoded")
    pieces = min(len(page.dataoffsets), len(page.databytecounts))
    is_raw = page.compression == COMPRESSION.NONE and not page.is_tiled
    raw_bytes = page.size * page.bitspersample // 8
    if pieces < math.prod(page.chunked) or (is_raw and raw_bytes > page.parent.filehandle.size):
        size = f"{page.imagewidth:,} x {page.imagelength:,} px"
        raise SlideError(f"its header claims {size}, but the file holds only part of that")


def _name(code: int) -> str:
    return str(getattr(code, "name", code))


def _read(file: tifffile.TiffFile, offset: int, layout: str) -> tuple[Any, ...]:
    file.filehandle.seek(offset)
    return struct.unpack(layout, file.filehandle.read(struct.calcsize(layout)))


def _entries(file: tifffile.TiffFile, page: Any) -> range:
    """Where each of a page's tags begins."""
    (count,) = _read(file, page.offset, file.tiff.tagnoformat)
    first = page.offset + file.tiff.tagnosize
    return range(first, first + count * file.tiff.tagsize, file.tiff.tagsize)


def _next_page(file: tifffile.TiffFile, page: Any) -> int:
    return int(_read(file, _entries(file, page).stop, file.tiff.offsetformat)[0])


def _end_of_tags(file: tifffile.TiffFile, page: Any) -> int:
    """tifffile drops a tag whose value lies past the end, and OME-XML is often stored last."""
    layout, end = file.tiff, 0
    value_format = "Q" if layout.is_bigtiff else "I"
    for entry in set(_entries(file, page)) - {tag.offset for tag in page.tags}:
        _, kind, count, offset = _read(file, entry, f"{layout.byteorder}HH2{value_format}")
        length = count * struct.calcsize(tifffile.TIFF.DATA_FORMATS.get(kind, "0B"))
        if length > layout.tagoffsetthreshold:
            end = max(end, offset + length)
    return end


def _end_of_pixels(page: Any) -> int:
    count = min(len(page.dataoffsets), len(page.databytecounts))
    offsets, lengths = (
        np.fromiter(values, np.uint64, count) for values in (page.dataoffsets, page.databytecounts)
    )
    return int((offsets + lengths).max(initial=0, where=lengths > 0))
