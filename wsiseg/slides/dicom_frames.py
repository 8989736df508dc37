"""The frames of one file of a DICOM slide: where each lies, and its pixels."""

import struct
import warnings
from functools import cached_property
from pathlib import Path
from typing import Any, BinaryIO

import imagecodecs
import numpy as np
import pydicom
from pydicom import uid

from wsiseg.errors import SlideError
from wsiseg.geometry import Array
from wsiseg.slides import codestreams
from wsiseg.slides.samples import to_rgb
from wsiseg.slides.source import Level, check_size

PIXEL_DATA, ITEM = b"\xe0\x7f\x10\x00", b"\xfe\xff\x00\xe0"
SAMPLED_FRAMES = 8
CODECS: dict[str, str] = {
    uid.JPEGBaseline8Bit: "jpeg",
    **dict.fromkeys(uid.JPEG2000TransferSyntaxes, "jpeg2k"),
    **dict.fromkeys(uid.JPEGLSTransferSyntaxes, "jpegls"),
    **dict.fromkeys([uid.JPEGLossless, uid.JPEGLosslessSV1], "ljpeg"),
    **dict.fromkeys([f"1.2.840.10008.1.2.4.{last}" for last in (110, 111, 112)], "jpegxl"),
    **dict.fromkeys([uid.ExplicitVRLittleEndian, uid.ImplicitVRLittleEndian], "none"),
}


class Frames:
    """Of several focal planes or optical paths, the first."""

    def __init__(self, path: Path) -> None:
        # pydicom's warnings quote the values that they are about, which may be the patient's.
        with path.open("rb") as file, warnings.catch_warnings(action="ignore"):
            self.fields: Any = pydicom.dcmread(file, stop_before_pixels=True)
            start = file.tell()
            if file.read(4) != PIXEL_DATA:
                raise SlideError(f"{path.name}, one of its levels, is truncated or damaged")
        fields, syntax = self.fields, self.fields.file_meta.TransferSyntaxUID
        if syntax not in CODECS:
            raise SlideError(f"its compression ({syntax.name}) is not supported; store it as JPEG")
        self._path, self._codec = path, CODECS[syntax]
        self._start = start + (8 if syntax == uid.ImplicitVRLittleEndian else 12)
        self._count = int(fields.get("NumberOfFrames") or 1)
        size = fields.TotalPixelMatrixColumns, fields.TotalPixelMatrixRows
        self.level = Level(*size, fields.Columns, fields.Rows)
        check_size(self.level)

    @property
    def mpp(self) -> tuple[float, float] | None:
        for group in self.fields.get("SharedFunctionalGroupsSequence", ()):
            for measures in group.get("PixelMeasuresSequence", ()):
                if np.size(spacing := measures.get("PixelSpacing")) == 2:
                    # The distance between rows comes first.
                    return 1000 * float(spacing[1]), 1000 * float(spacing[0])
        return None

    @property
    def origin_um(self) -> Array | None:
        """Its first pixel's centre on the glass, along its own rows and columns."""
        origins, axes = map(
            self.fields.get, ("TotalPixelMatrixOriginSequence", "ImageOrientationSlide")
        )
        if not (origins and np.size(axes) == 6):
            return None
        place = [float(origins[0].get(f"{it}OffsetInSlideCoordinateSystem") or 0) for it in "XY"]
        return np.asarray(1000 * np.array(axes, float).reshape(2, 3)[:, :2] @ place)

    def places(self) -> tuple[Array, Array]:
        """The numbers of the frames, and the (n, 2) x and y of each."""
        level, fields = self.level, self.fields
        if fields.get("DimensionOrganizationType") != "TILED_FULL" and (
            groups := fields.get("PerFrameFunctionalGroupsSequence")
        ):
            places = [
                (it.ColumnPositionInTotalImagePixelMatrix, it.RowPositionInTotalImagePixelMatrix)
                for it in (group.PlanePositionSlideSequence[0] for group in groups)
            ]
            corners, numbers = np.unique(places, axis=0, return_index=True)
            return numbers, corners - 1
        across, down = -(-level.width // level.tile_width), -(-level.height // level.tile_height)
        first = int(fields.get("ConcatenationFrameOffsetNumber") or 0)
        # Frames that are lost must be found unreadable, and not taken for unscanned.
        stop = first + self._count if "ConcatenationUID" in fields else across * down
        rows, columns = np.divmod(np.arange(first, min(stop, across * down)), across)
        corners = np.column_stack([columns * level.tile_width, rows * level.tile_height])
        return np.arange(len(corners)), corners

    def rgb(self, number: int) -> Array:
        stream, fields = self._stream(number), self.fields
        if self._codec == "jpeg":
            return to_rgb(codestreams.decode_jpeg(stream, self._is_ycbcr))
        samples = self._components(stream)
        if self._is_ycbcr:
            return codestreams.from_ycbcr(samples)
        rgb = to_rgb(samples, fields.BitsStored)
        return 255 - rgb if fields.PhotometricInterpretation == "MONOCHROME1" else rgb

    def _components(self, stream: bytes) -> Array:
        shape = self.level.tile_height, self.level.tile_width, self.fields.SamplesPerPixel
        if self._codec == "jpeg":
            return codestreams.decode_jpeg(stream, is_ycbcr=False)
        if self._codec == "none":
            samples = np.frombuffer(stream, f"<u{self.fields.BitsAllocated // 8}")
            is_planar = self.fields.get("PlanarConfiguration") == 1
        else:
            samples = getattr(imagecodecs, f"{self._codec}_decode")(stream)
            is_planar = samples.ndim == 3 and samples.shape != shape
        if is_planar:
            return np.moveaxis(samples.reshape(shape[2], *shape[:2]), 0, 2)
        return samples.reshape(shape)

    @cached_property
    def _is_ycbcr(self) -> bool | None:
        if self.fields.SamplesPerPixel != 3:
            return None
        is_said, tiles = self.fields.PhotometricInterpretation.startswith("YBR"), []
        says = {"jpeg": codestreams.jpeg_says_ycbcr, "jpeg2k": codestreams.jpeg_2000_says_ycbcr}
        for number in np.linspace(0, self._count - 1, SAMPLED_FRAMES).astype(int).tolist():
            try:
                tiles.append(self._components(stream := self._stream(number)))
            except Exception:  # Damage is reported when the frame is read for its pixels.
                continue
            if len(tiles) == 1 and self._codec in says:
                is_said = says[self._codec](stream, is_said)
        return self.fields.BitsAllocated == 8 and codestreams.holds_ycbcr(tiles, is_said)

    def _stream(self, number: int) -> bytes:
        if number >= len(self._fragments):
            raise ValueError("the file ends before this frame")
        with self._path.open("rb", buffering=0) as file:
            parts = [_read_at(file, at, size) for at, size in self._fragments[number]]
        if [*map(len, parts)] != [size for _, size in self._fragments[number]]:
            raise ValueError("the file ends inside this frame")
        return b"".join(parts)

    @cached_property
    def _fragments(self) -> list[list[tuple[int, int]]]:
        """For each frame, the offset and length of each of its parts."""
        if self._codec == "none":
            samples = self.level.tile_width * self.level.tile_height * self.fields.SamplesPerPixel
            size = samples * self.fields.BitsAllocated // 8
            return [[(self._start + number * size, size)] for number in range(self._count)]
        items, start = [], self._start
        with self._path.open("rb", buffering=0) as file:
            while len(head := _read_at(file, start, 11)) >= 8 and head[:4] == ITEM:
                (size,) = struct.unpack_from("<I", head, 4)
                items.append((start + 8, size, head[8:]))
                start += 8 + size
        # The first item is a table of offsets, which is often empty. Frames all begin alike.
        frames: list[list[tuple[int, int]]] = []
        for start, size, beginning in items[1:]:
            if len(items) <= self._count + 1 or beginning == items[1][2]:
                frames.append([])
            frames[-1].append((start, size))
        return frames


def _read_at(file: BinaryIO, start: int, size: int) -> bytes:
    file.seek(start)
    return file.read(size)
