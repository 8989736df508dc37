"""The samples of one TIFF page, a tile at a time, however the page is stored."""

import math
import os
import sys
import tempfile
import threading
from functools import cached_property
from typing import IO, Any

import numpy as np
import tifffile
from tifffile import COMPRESSION, PHOTOMETRIC, PREDICTOR

from wsiseg.errors import SlideError, one_line
from wsiseg.geometry import Array, Region
from wsiseg.slides import codestreams
from wsiseg.slides.remote import RemoteFile
from wsiseg.slides.samples import sampled_tiles
from wsiseg.slides.source import Level

JPEG_2000 = (33003, 33004, 33005, 34712)
MOST_LOOKED_AT = 64
ROW_TILE_PX = 1024
LARGE_STRIP_PX = 16_000_000
MAX_UNPACKED_BYTES = 32 * 2**30
BYTE_STREAMS = ("LZW", "ADOBE_DEFLATE", "DEFLATE", "PACKBITS", "ZSTD", "LZMA")


class Pieces:
    """Tiles or strips, each decoded when it is asked for."""

    def __init__(self, frame: Any, lock: threading.Lock, remote: RemoteFile | None = None) -> None:
        self._frame, self._lock, self._remote = frame, lock, remote
        self.page = page = frame.keyframe
        self._piece = page.tilewidth or page.imagewidth, page.tilelength or page.rowsperstrip
        self.level = Level(page.imagewidth, page.imagelength, *self._piece)

    @property
    def is_halvable(self) -> bool:
        page = self.page
        is_even = page.is_tiled and (page.tilewidth | page.tilelength) % 16 == 0
        return bool(is_even and _is_plain_jpeg(page) and page.shaped[4] == 3)

    @property
    def needs_converting(self) -> bool:
        """Whether its samples are read as YCbCr. The JPEG decoder makes RGB of three itself."""
        return not (_is_plain_jpeg(self.page) and self.page.shaped[4] == 3) and self._is_ycbcr

    def read(self, plane: int, tile: Region) -> Array | None:
        """(y, x, samples), or None where nothing is stored."""
        return self.decode(plane, tile, self._is_ycbcr)

    def half_tile(self, tile: Region) -> Array | None:
        return self.decode(0, tile, self._is_ycbcr, halved=True)

    def decode(
        self, plane: int, tile: Region, is_ycbcr: bool, halved: bool = False
    ) -> Array | None:
        page, index = self.page, self._index(plane, tile)
        if not (data := self._stream(index)):
            return None
        if _is_plain_jpeg(page):
            room = np.empty(tile.area * page.shaped[4] >> 2 * halved, np.uint8)
            return self._decoded_jpeg(data, is_ycbcr, room, tile.width // 2 if halved else 0)
        decoded: Array = page.decode(data, index, jpegtables=self._frame.jpegtables)[0][0]
        return decoded

    def is_stored(self, region: Region) -> bool:
        page = self.page
        region &= Region(0, 0, page.imagewidth, page.imagelength)
        tiles = region.tiles(*self._piece)
        return any(self._frame.databytecounts[self._index(0, tile)] for tile in tiles)

    def _index(self, plane: int, tile: Region) -> int:
        across = math.ceil(self.page.imagewidth / tile.width)
        down = math.ceil(self.page.imagelength / tile.height)
        return int((plane * down + tile.y // tile.height) * across + tile.x // tile.width)

    def _stream(self, index: int) -> bytes:
        (start, end), file = self._range(index), self._frame.parent.filehandle
        if self._remote:
            return self._remote.parts([(start, end)])[0]
        if sys.platform != "win32":  # It moves no position, which a forked process would share.
            return os.pread(file.fileno(), end - start, start)
        with self._lock:
            file.seek(start)
            return bytes(file.read(end - start))

    def _range(self, index: int) -> tuple[int, int]:
        start = int(self._frame.dataoffsets[index])
        return start, start + int(self._frame.databytecounts[index])

    def ranges(self, tiles: list[Region]) -> list[tuple[int, int]]:
        planes = range(self.page.shaped[0])
        return [self._range(self._index(plane, tile)) for plane in planes for tile in tiles]

    def _with_tables(self, data: bytes) -> bytes:
        return data[:2] + (self._frame.jpegtables or b"")[2:-2] + data[2:]

    def _decoded_jpeg(self, data: bytes, is_ycbcr: bool, room: Array, width_px: int = 0) -> Array:
        colours = is_ycbcr if self.page.shaped[4] == 3 else None
        return codestreams.decode_jpeg(self._with_tables(data), colours, room, width_px)

    @cached_property
    def _is_ycbcr(self) -> bool:
        page = self.page
        is_coded = _is_plain_jpeg(page) or page.compression in JPEG_2000
        if not (is_coded and page.samplesperpixel == 3 and page.bitspersample == 8):
            return False
        tiles = self._spread_tiles()
        # Bio-Formats tags planes of red, green and blue as YCbCr.
        is_said = page.shaped[4] == 3 and next(sampled_tiles(tiles, self._says_ycbcr), False)
        return codestreams.holds_ycbcr(sampled_tiles(tiles, self._components), is_said)

    def _spread_tiles(self) -> list[Region]:
        """Some of those that are stored, which on a sparse slide are few."""
        (width, height), page = self._piece, self.page
        stored = np.flatnonzero(
            self._frame.databytecounts[: math.prod(page.chunked) // page.shaped[0]]
        )
        chosen = np.random.default_rng(0).permutation(stored)[:MOST_LOOKED_AT].tolist()
        places = (divmod(index, math.ceil(page.imagewidth / width)) for index in chosen)
        return [Region(column * width, row * height, width, height) for row, column in places]

    def _says_ycbcr(self, tile: Region) -> bool:
        page, data = self.page, self._stream(self._index(0, tile))
        is_tagged = page.photometric == PHOTOMETRIC.YCBCR
        if _is_plain_jpeg(page):
            return codestreams.jpeg_says_ycbcr(self._with_tables(data), is_tagged)
        is_tagged |= page.compression == COMPRESSION.APERIO_JP2000_YCBC
        return codestreams.jpeg_2000_says_ycbcr(data, is_tagged)

    def _components(self, tile: Region) -> Array | None:
        planes = [self.decode(plane, tile, False) for plane in range(self.page.shaped[0])]
        return joined_planes(planes)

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

    def _components(self, tile: Region) -> None:
        """A strip is too large to decode for a look."""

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
                whole = (
                    self._decoded_jpeg(data.tobytes(), self._is_ycbcr, room).shape == strip.shape
                )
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


def page_reader(frame: Any, lock: threading.Lock, remote: RemoteFile | None = None) -> Pieces:
    """`lock` guards the position of the file that the pages share."""
    page = frame.keyframe
    if remote or page.is_tiled or page.bitspersample not in (8, 16) or page.fillorder != 1:
        return Pieces(frame, lock, remote)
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


def joined_planes(planes: list[Array | None]) -> Array | None:
    found = [plane for plane in planes if plane is not None]
    if not found:
        return None
    if len(found) < len(planes):
        raise ValueError("a colour plane is missing")
    return found[0] if len(found) == 1 else np.concatenate(found, axis=2)
