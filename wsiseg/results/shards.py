"""Reads and writes the shards of one level, in the one layout that wsiseg stores.

zarr-python reads them too, but for whole blocks its general pipeline takes several times as long as
the compression itself, and importing it slows every worker's start. A shard is its zstd chunks,
then an index of their offsets and sizes, then the index's CRC-32C (the Zarr v3 sharding codec).
"""

import json
import math
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

import google_crc32c
import imagecodecs
import numpy as np

from wsiseg.errors import DamagedResult
from wsiseg.geometry import Array, Region
from wsiseg.results.files import Flush, flush_to_disk, move

ZSTD_LEVEL = 1
ABSENT = 2**64 - 1
CHECKSUM_BYTES = 4


@dataclass(frozen=True)
class Shards:
    folder: Path
    # Empty for a (y, x) array. A chunk holds one channel, and a shard all of them.
    channels: tuple[int, ...]
    canvas: Region
    dtype: np.dtype[np.unsignedinteger]
    shard_px: int
    chunk_px: int

    @classmethod
    def open(cls, folder: Path) -> Shards:
        metadata = json.loads((folder / "zarr.json").read_bytes())
        *channels, height, width = metadata["shape"]
        return cls(
            folder,
            tuple(channels),
            Region(0, 0, width, height),
            np.dtype(metadata["data_type"]).newbyteorder("<"),
            metadata["chunk_grid"]["configuration"]["chunk_shape"][-1],
            metadata["codecs"][0]["configuration"]["chunk_shape"][-1],
        )

    def create(self) -> None:
        little_endian = {"name": "bytes", "configuration": {"endian": "little"}}
        zstd = {"name": "zstd", "configuration": {"level": ZSTD_LEVEL, "checksum": False}}
        sharding = {
            "chunk_shape": [*[1] * len(self.channels), self.chunk_px, self.chunk_px],
            "codecs": [little_endian, zstd],
            "index_codecs": [little_endian, {"name": "crc32c"}],
            "index_location": "end",
        }
        shard_shape = [*self.channels, self.shard_px, self.shard_px]
        _describe(
            self.folder,
            node_type="array",
            shape=[*self.channels, *self.canvas.shape],
            data_type=self.dtype.name,
            chunk_grid={"name": "regular", "configuration": {"chunk_shape": shard_shape}},
            chunk_key_encoding={"name": "default", "configuration": {"separator": "/"}},
            fill_value=0,
            codecs=[{"name": "sharding_indexed", "configuration": sharding}],
            attributes={},
            dimension_names=[*"c" * len(self.channels), "y", "x"],
        )

    def file(self, shard: Region) -> Path:
        index = *[0] * len(self.channels), shard.y // self.shard_px, shard.x // self.shard_px
        return self.folder.joinpath("c", *map(str, index))

    def _empty_index(self) -> Array:
        side = self.shard_px // self.chunk_px
        return np.full((*(self.channels or (1,)), side, side, 2), ABSENT, "<u8")

    def _place(self, chunk: Region) -> tuple[int, int]:
        return chunk.y % self.shard_px // self.chunk_px, chunk.x % self.shard_px // self.chunk_px

    def write(self, region: Region, data: Array, flush: Flush = flush_to_disk) -> None:
        """`region` is all of one shard that lies on the canvas. Chunks of zeros are left out."""
        index, parts, offset = self._empty_index(), [], 0
        pixels = np.zeros((self.chunk_px,) * 2, self.dtype)
        for chunk in region.tiles(self.chunk_px):
            inside = chunk & region
            for channel, plane in enumerate(data.reshape(-1, *region.shape)):
                if inside != chunk:
                    pixels[:] = 0
                pixels[inside.within(chunk)] = plane[inside.within(region)]
                if pixels.max():
                    parts.append(imagecodecs.zstd_encode(pixels, ZSTD_LEVEL))
                    index[channel, *self._place(chunk)] = offset, len(parts[-1])
                    offset += len(parts[-1])
        file = self.file(region)
        if not parts:
            file.unlink(missing_ok=True)
            return
        file.parent.mkdir(parents=True, exist_ok=True)
        # A worker that was given up for lost may still be writing the same shard.
        scratch = file.with_name(f"{file.name}.{os.urandom(4).hex()}.partial")
        with scratch.open("wb") as stream:
            stream.writelines([*parts, index.tobytes(), _checksum(index.tobytes())])
        move(scratch, file)
        flush(file, file.parent)

    def read(self, region: Region, channels: Sequence[int] | None = None) -> Array:
        """With `channels`, only those are decoded and returned."""
        region &= self.canvas
        chosen = list(range(math.prod(self.channels)) if channels is None else channels)
        planes = np.zeros((len(chosen), *region.shape), self.dtype)
        for shard in region.tiles(self.shard_px):
            if (file := self.file(shard)).exists():
                self._read_shard(file, shard & region, chosen, planes, region)
        return planes if self.channels else planes[0]

    def holds_anything(self, region: Region) -> bool:
        """Whether any chunk that the region touches is stored, from the shards' indexes alone."""
        for part in region.split(self.shard_px):
            if (file := self.file(part)).exists():
                with file.open("rb") as stream:
                    index = self._read_index(file, stream)
                places = map(self._place, part.tiles(self.chunk_px))
                if any((index[:, *place, 0] != ABSENT).any() for place in places):
                    return True
        return False

    def _read_index(self, file: Path, stream: BinaryIO) -> Array:
        index = self._empty_index()
        stream.seek(max(0, stream.seek(0, os.SEEK_END) - index.nbytes - CHECKSUM_BYTES))
        listed = stream.read(index.nbytes)
        if len(listed) != index.nbytes or _checksum(listed) != stream.read():
            raise DamagedResult(f"{file} is damaged; run `segment` again to mend it")
        return np.frombuffer(listed, index.dtype).reshape(index.shape)

    def _read_shard(
        self, file: Path, wanted: Region, channels: list[int], planes: Array, region: Region
    ) -> None:
        room = bytearray(self.chunk_px**2 * self.dtype.itemsize)
        pixels = np.frombuffer(room, self.dtype).reshape(self.chunk_px, -1)
        with file.open("rb", buffering=0) as stream:
            index = self._read_index(file, stream)[channels]
            for chunk in wanted.tiles(self.chunk_px):
                inside, places = chunk & wanted, index[:, *self._place(chunk)].tolist()
                for plane, (start, size) in zip(planes, places, strict=True):
                    if start != ABSENT:
                        stream.seek(start)
                        imagecodecs.zstd_decode(stream.read(size), out=room)
                        plane[inside.within(region)] = pixels[inside.within(chunk)]


def create_group(folder: Path, attributes: object) -> None:
    _describe(folder, node_type="group", attributes=attributes)


def _describe(folder: Path, **metadata: object) -> None:
    folder.mkdir(parents=True)
    (folder / "zarr.json").write_text(json.dumps({"zarr_format": 3, **metadata}, indent=2))


def _checksum(content: bytes) -> bytes:
    return int(google_crc32c.value(content)).to_bytes(CHECKSUM_BYTES, "little")
