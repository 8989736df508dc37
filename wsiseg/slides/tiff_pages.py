"""The samples of one TIFF page, a tile at a time, however the page is stored."""

import math
import os
import tempfile
import threading
from typing import IO, Any

import numpy as np
import simplejpeg
import tifffile
from tifffile import COMPRESSION, PHOTOMETRIC, PREDICTOR

from wsiseg.errors import SlideError, one_line
from wsiseg.geometry import Array, Region
from wsiseg.slides.source import Level

# Tells the decoder that a JPEG's components are RGB, which Aperio's tiles do not say themselves.
ADOBE_RGB_MARKER = b"\xff\xee\x00\x0eAdobe\x00\x64\x00\x00\x00\x00\x00"
ROW_TILE_PX = 1024
LARGE_STRIP_PX = 16_000_000
MAX_UNPACKED_BYTES = 32 * 2**30
BYTE_STREAMS = ("LZW", "ADOBE_DEFLATE", "DEFLATE", "PACKBITS", "ZSTD", "LZMA")


class Pieces:
    """Tiles or strips, each decoded when it is asked for."""

    def __init__(self, frame: Any, lock: threading.Lock) -> None:
        self._frame, self._lock = frame, lock
        self.page = page = frame.keyframe
        piece = page.tilewidth or page.imagewidth, page.tilelength or page.rowsperstrip
        self.level = Level(page.imagewidth, page.imagelength, *piece)

    @property
    def is_halvable(self) -> bool:
        page = self.page
        is_even = page.is_tiled and (page.tilewidth | page.tilelength) % 16 == 0
        return bool(is_even and _is_plain_jpeg(page) and page.shaped[4] == 3)

    def read(self, plane: int, tile: Region) -> Array | None:
        """(y, x, samples), or None where nothing is stored."""
        return self.decode(plane, tile, halved=False)

    def decode(self, plane: int, tile: Region, halved: bool) -> Array | None:
        frame, page = self._frame, self.page
        across = math.ceil(page.imagewidth / tile.width)
        down = math.ceil(page.imagelength / tile.height)
        index = (plane * down + tile.y // tile.height) * across + tile.x // tile.width
        if not frame.databytecounts[index]:
            return None
        file = frame.parent.filehandle.fileno()
        data = os.pread(file, frame.databytecounts[index], frame.dataoffsets[index])
        if _is_plain_jpeg(page):
            room = np.empty(tile.area * page.shaped[4] >> 2 * halved, np.uint8)
            return _decode_jpeg(data, frame, room, tile.width // 2 if halved else 0)
        decoded: Array = page.decode(data, index, jpegtables=frame.jpegtables)[0][0]
        return decoded

    def close(self) -> None:
        pass


class Rows(Pieces):
    """Uncompressed rows, which can be read in any piece however they were cut into strips."""

    def __init__(self, frame: Any, lock: threading.Lock) -> None:
        super().__init__(frame, lock)
        self.level = Level(self.level.width, self.level.height, ROW_TILE_PX, ROW_TILE_PX)
        self._stored_type = np.dtype(frame.parent.byteorder + self.page.dtype.char)

    def read(self, plane: int, tile: Region) -> Array | None:
        _, _, height, width, samples = self.page.shaped
        tile &= Region(0, 0, width, height)
        pixels = np.empty((*tile.shape, samples), self._stored_type)
        with self._lock:
            stream, start = self._rows()
            for y, row in enumerate(pixels, plane * height + tile.y):
                stream.seek(start + (y * width + tile.x) * samples * pixels.itemsize)
                if stream.readinto(row) != row.nbytes:
                    raise ValueError("the file ends inside the image")
        return pixels.astype(self.page.dtype, copy=False)

    def _rows(self) -> tuple[Any, int]:
        return self._frame.parent.filehandle, self._frame.dataoffsets[0]


class LargeStrips(Rows):
    """Strips too large to decode for every read, unpacked once into a nameless temporary file.

    The codec reads and writes through file mappings, which the system can page out.
    """

    _unpacked: IO[bytes] | None = None

    def _rows(self) -> tuple[Any, int]:
        if self._unpacked is None:
            file = tempfile.TemporaryFile()  # noqa: SIM115 - it lives until close()
            try:
                self._unpack_into(file)
            except Exception as error:  # Every codec has errors of its own.
                file.close()
                raise SlideError(f"its strips cannot be unpacked ({one_line(error)})") from error
            self._unpacked = file
        return self._unpacked, 0

    def _unpack_into(self, file: IO[bytes]) -> None:
        frame, page = self._frame, self.page
        if hasattr(os, "posix_fallocate"):  # A full disk under a mapping would kill the process.
            os.posix_fallocate(file.fileno(), 0, page.nbytes)
        planes = np.memmap(file, self._stored_type, "r+", shape=page.shaped)[:, 0]
        packed = np.memmap(frame.parent.filehandle.path, np.uint8, "r")
        tops = range(0, page.imagelength, page.rowsperstrip)
        strips = (plane[top : top + page.rowsperstrip] for plane in planes for top in tops)
        for strip, start, size in zip(strips, frame.dataoffsets, frame.databytecounts, strict=True):
            data, room = packed[start : start + size], strip.reshape(-1).view(np.uint8)
            if _is_plain_jpeg(page):
                whole = _decode_jpeg(data.tobytes(), frame, room).shape == strip.shape
            else:
                decompress = tifffile.TIFF.DECOMPRESSORS[page.compression]
                whole = len(decompress(data, out=room)) == len(room)
            if not whole:
                raise ValueError("a strip is damaged")
            if page.predictor == PREDICTOR.HORIZONTAL:
                for row in strip:
                    row[:] = row.cumsum(axis=0, dtype=page.dtype)

    def close(self) -> None:
        if self._unpacked is not None:
            self._unpacked.close()


def page_reader(frame: Any, lock: threading.Lock) -> Pieces:
    """`lock` guards the position of the file that the pages share."""
    page = frame.keyframe
    if page.is_tiled or page.bitspersample not in (8, 16) or page.fillorder != 1:
        return Pieces(frame, lock)
    if page.is_final and frame.is_contiguous:
        return Rows(frame, lock)
    is_large = page.imagewidth * page.rowsperstrip > LARGE_STRIP_PX
    can_unpack = _is_plain_jpeg(page) or COMPRESSION(page.compression).name in BYTE_STREAMS
    if is_large and can_unpack and page.nbytes <= MAX_UNPACKED_BYTES:
        return LargeStrips(frame, lock)
    return Pieces(frame, lock)


def _is_plain_jpeg(page: Any) -> bool:
    is_8_bit = page.compression == COMPRESSION.JPEG and page.bitspersample == 8
    return bool(is_8_bit and page.shaped[4] in (1, 3))


def _decode_jpeg(data: bytes, frame: Any, room: Array, width_px: int = 0) -> Array:
    """Strictly: a lenient decoder paints a damaged tile grey and says nothing."""
    page = frame.keyframe
    is_grey = page.shaped[4] == 1
    marker = b"" if is_grey or page.photometric == PHOTOMETRIC.YCBCR else ADOBE_RGB_MARKER
    stream = data[:2] + marker + (frame.jpegtables or b"")[2:-2] + data[2:]
    colours = "GRAY" if is_grey else "RGB"
    decoded: Array = simplejpeg.decode_jpeg(
        stream, colours, buffer=room, strict=True, min_width=width_px
    )
    return decoded
