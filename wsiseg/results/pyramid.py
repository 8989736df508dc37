"""One layer on disk: a sharded OME-Zarr 0.5 pyramid in which every file has one writer.

On the finer levels a shard is exactly one block, shrunk with the level, so each task writes its
own. The coarse levels, where that would make tiny files, are built when all blocks are done.
"""

import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import cv2
import numpy as np

from wsiseg.errors import DamagedResult
from wsiseg.geometry import Array, Grid, Region
from wsiseg.layers import Layer
from wsiseg.results.files import Flush, flush_to_disk, remove
from wsiseg.results.ome import layer_metadata
from wsiseg.results.shards import Shards, create_group

if TYPE_CHECKING:
    import zarr

TOP_LEVEL_PX = 512
CHUNK_PX = 512
SMALLEST_BLOCK_SHARD_PX = 512
COARSE_SHARD_PX = 2048


def level_grids(grid: Grid) -> list[Grid]:
    grids = [grid]
    while max(grids[-1].region.shape) > TOP_LEVEL_PX:
        grids.append(grid.at(grids[-1].mpp * 2))
    return grids


def halve(data: Array, level: int) -> Array:
    """`data` as it is on `level`, the next coarser. Labels are picked and never averaged."""
    padding = [(0, 0)] * (data.ndim - 2) + [(0, side % 2) for side in data.shape[-2:]]
    data = np.pad(data, padding, mode="edge") if any(after for _, after in padding) else data
    if data.ndim == 2:
        # Always taking the first of two pixels would drift towards the corner.
        return np.ascontiguousarray(data[level % 2 :: 2, level % 2 :: 2])
    return np.stack(
        [cv2.resize(plane, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA) for plane in data]
    )


class Pyramid:
    def __init__(self, path: Path, grid: Grid) -> None:
        self.path, self.grid = path, grid
        self.grids = level_grids(grid)
        self._levels: dict[int, Shards] = {}

    def array(self, level: int = 0) -> zarr.Array[Any]:
        import zarr

        return zarr.open_array(self.path / str(level), mode="r", zarr_format=3)

    def shards(self, level: int = 0) -> Shards:
        if level not in self._levels:
            self._levels[level] = Shards.open(self.path / str(level))
        return self._levels[level]

    def read(self, region: Region, level: int = 0) -> Array:
        return self.shards(level).read(region)

    def sample(
        self,
        grid: Grid,
        region: Region,
        level: int | None = None,
        channels: Sequence[int] | None = None,
    ) -> Array:
        """The nearest pixels over a region of any grid, by default from the best level for it."""
        if level is None:
            level = max([0, *(n for n, own in enumerate(self.grids) if own.mpp <= grid.mpp * 1.01)])
        shards = self.shards(level)
        return grid.sample(region, self.grids[level], lambda part: shards.read(part, channels))

    def tiles(self, size_px: int) -> Iterator[Region]:
        """The tiles of the finest level that hold anything, row by row."""
        return filter(self.holds_anything, self.grid.region.split(size_px))

    def holds_anything(self, region: Region) -> bool:
        """False only where a finished layer is certainly all zero, and without reading it."""
        return self.shards().holds_anything(region & self.grid.region)

    def may_hold(self, grid: Grid, region: Region) -> bool:
        """The same for a region of any grid."""
        return self.holds_anything(region.scaled(grid.mpp / self.grid.mpp).grown(1))

    def is_consistent(self) -> bool:
        """For a layer without a manifest: no shard is absent where the next level shows labels."""
        try:
            for level, grid in enumerate(self.grids):
                shards, is_top = self.shards(level), grid is self.grids[-1]
                for shard in grid.region.split(shards.shard_px):
                    if shards.file(shard).exists():
                        shards.holds_anything(shard)
                    elif not is_top and self.read(shard.coarser(2), level + 1).any():
                        return False
        except DamagedResult, OSError, ValueError, RuntimeError:
            return False
        return True


class PyramidWriter(Pyramid):
    """`block_px` is the side of a block in this layer's own pixels."""

    def __init__(self, path: Path, grid: Grid, block_px: int) -> None:
        super().__init__(path, grid)
        self._block_shards = [block_px]
        while (
            self._block_shards[-1] % 2 == 0
            and self._block_shards[-1] >= 2 * SMALLEST_BLOCK_SHARD_PX
        ):
            self._block_shards.append(self._block_shards[-1] // 2)
        del self._block_shards[len(self.grids) :]

    def create(self, layer: Layer, has_scale: bool = True) -> None:
        metadata = layer_metadata(layer, [grid.mpp for grid in self.grids], has_scale)
        remove(self.path)
        create_group(self.path, {"ome": metadata})
        channels = (len(layer.classes),) if layer.kind == "probabilities" else ()
        for level, grid in enumerate(self.grids):
            shard = (
                self._block_shards[level] if level < len(self._block_shards) else COARSE_SHARD_PX
            )
            dtype = np.dtype("<u4" if layer.kind == "objects" else "u1")
            chunk = math.gcd(shard, CHUNK_PX)
            Shards(self.path / str(level), channels, grid.region, dtype, shard, chunk).create()
        flush_to_disk(*self.path.rglob("*"), self.path)

    def write_block(self, region: Region, data: Array, flush: Flush = flush_to_disk) -> None:
        for level in range(len(self._block_shards)):
            if level:
                region, data = region.coarser(2), halve(data, level)
            self.shards(level).write(region, data, flush)

    def block_files(self, region: Region) -> list[Path]:
        """Those that `write_block` left for a block."""
        levels = range(len(self._block_shards))
        files = (self.shards(level).file(region.coarser(1 << level)) for level in levels)
        return [file for file in files if file.exists()]

    def build_coarse_levels(self) -> None:
        for level in range(len(self._block_shards), len(self.grids)):
            for shard in self.grids[level].region.split(COARSE_SHARD_PX):
                finer = self.read(shard.scaled(2), level - 1)
                self.shards(level).write(shard, halve(finer, level))
