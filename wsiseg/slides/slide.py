"""One reader for every format: any region, upright, as sRGB, at a stated µm/px."""

import io
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
from PIL import Image, ImageCms

from wsiseg.errors import SlideError, one_line
from wsiseg.geometry import Array, BoxUm, Grid, Region, paste
from wsiseg.slides.frame import ORIENTATIONS, Frame
from wsiseg.slides.resampling import Axis, Resampling
from wsiseg.slides.source import Level, Source

WHITE = 255
# A level this much coarser than what was asked for still counts as fine enough.
LEVEL_TOLERANCE = 1.02
# Stored pixels held at once. OpenCV's remap takes fewer than 32,767 a side.
PIECE_PX = 4_000_000
PIECE_SIDE_PX = 16_384


@dataclass
class _Read:
    """What the pieces of one read share: the tiles along their common edge, and the damage."""

    level: int
    on_tile: Callable[[], None]
    tiles: dict[Region, Array | None]
    unreadable: dict[Region, str]


class Slide:
    """An open slide. Where nothing was scanned, and outside the canvas, it is white."""

    def __init__(self, path: Path, source: Source, mpp: tuple[float, float], mpp_source: str):
        self.path, self.mpp_source = path, mpp_source
        self.header = header = source.header
        self._source = source
        orientation = header.orientation if header.orientation in ORIENTATIONS else 1
        self._turned, *self._mirrored = ORIENTATIONS[orientation]
        order = -1 if self._turned else 1
        self._sizes = [(level.width, level.height)[::order] for level in header.levels]
        bounds = header.bounds or Region(0, 0, 0, 0)
        (width, height), (mpp_x, mpp_y) = self._sizes[0], mpp[::order]
        self.frame = Frame(width, height, mpp_x, mpp_y, orientation, bounds.x, bounds.y)

    @property
    def mpp(self) -> float:
        return self.frame.mpp

    def grid(self, mpp: float | None = None) -> Grid:
        return self.frame.grid(mpp)

    def read(self, region: Region, mpp: float | None = None) -> Array:
        """(height, width, 3) uint8 RGB. `region` is in pixels of `mpp`, by default the slide's."""
        rgb, unreadable = self.read_around_damage(region, mpp or self.mpp)
        if unreadable:
            raise SlideError(
                f"{self.path}: a tile is unreadable ({next(iter(unreadable.values()))})"
            )
        return rgb

    def read_around_damage(
        self, region: Region, mpp: float, on_tile: Callable[[], None] = lambda: None
    ) -> tuple[Array, dict[BoxUm, str]]:
        """As `read`, with unreadable tiles left white and listed with their errors."""
        rgb = np.full((*region.shape, 3), WHITE, np.uint8)
        read = _Read(self._best_level(mpp), on_tile, {}, {})
        x, y = self._axes(read.level, mpp)
        inside = region & self.grid(mpp).region
        for piece in self._pieces(inside, x, y):
            resampling = Resampling(piece, x, y)
            pixels = resampling.apply(self._read_upright(resampling.stored, read))
            rgb[piece.within(region)] = self._to_srgb(pixels)
        return rgb, {self._box_um(read.level, tile): why for tile, why in read.unreadable.items()}

    def _pieces(self, region: Region, x: Axis, y: Axis) -> list[Region]:
        """Pieces as long as may be along the stored rows, so that a strip is decoded once."""
        along, across = (y, x) if self._turned else (x, y)
        extent = region.height if self._turned else region.width
        length = max(1, min(extent, int(PIECE_SIDE_PX / max(along.scale, 1))))
        depth = PIECE_PX / (length * max(along.scale, 1) * max(across.scale, 1))
        depth = max(1, int(min(depth, PIECE_SIDE_PX / max(across.scale, 1))))
        width, height = (depth, length) if self._turned else (length, depth)
        pieces = Region(0, 0, region.width, region.height).split(width, height)
        moved = [Region(region.x + p.x, region.y + p.y, p.width, p.height) for p in pieces]
        return sorted(moved) if self._turned else moved

    def _downsample(self, level: int, axis: int) -> float:
        """Levels are made by whole factors and their sizes rounded, so 16.0018 means 16."""
        full, size = self._sizes[0], self._sizes[level]
        longer = int(full[1] > full[0])
        ratio = full[longer] / size[longer]
        for whole in (2 ** round(np.log2(ratio)), round(ratio)):
            if all(abs(a / whole - b) < 1 for a, b in zip(full, size, strict=True)):
                return float(whole)
        return full[axis] / size[axis]

    def _best_level(self, mpp: float) -> int:
        fine_enough = [
            level
            for level in range(len(self._sizes))
            if self._downsample(level, 0) * self.frame.mpp_x <= mpp * LEVEL_TOLERANCE
            and self._downsample(level, 1) * self.frame.mpp_y <= mpp * LEVEL_TOLERANCE
        ]
        return min(fine_enough, key=self._sizes.__getitem__, default=0)

    def _axes(self, level: int, mpp: float) -> list[Axis]:
        axes = []
        for axis, own_mpp in enumerate((self.frame.mpp_x, self.frame.mpp_y)):
            downsample = self._downsample(level, axis)
            # Mirroring brings the part of a pixel that a level lost at its far edge to the near one.
            lost = self._sizes[0][axis] / downsample - self._sizes[level][axis]
            axes.append(Axis(mpp / (own_mpp * downsample), lost if self._mirrored[axis] else 0.0))
        return axes

    def _mirror(self, level: int, region: Region) -> Region:
        width, height = self._sizes[level]
        x = width - region.right if self._mirrored[0] else region.x
        y = height - region.bottom if self._mirrored[1] else region.y
        return Region(x, y, region.width, region.height)

    def _turn(self, region: Region) -> Region:
        return Region(region.y, region.x, region.height, region.width) if self._turned else region

    def _box_um(self, level: int, stored: Region) -> BoxUm:
        box = self._mirror(level, self._turn(stored))
        x, y = self._axes(level, 1.0)
        left, right = ((edge + x.offset) / x.scale for edge in (box.x, box.right))
        top, bottom = ((edge + y.offset) / y.scale for edge in (box.y, box.bottom))
        return left, top, right, bottom

    def _read_upright(self, region: Region, read: _Read) -> Array:
        """A region of a level, with the level's edge repeated where the region reaches past it."""
        width, height = self._sizes[read.level]
        left, top = min(max(region.x, 0), width - 1), min(max(region.y, 0), height - 1)
        right, bottom = min(max(region.right, 1), width), min(max(region.bottom, 1), height)
        inside = Region.between(left, top, right, bottom)
        pixels = self._read_stored(self._turn(self._mirror(read.level, inside)), read)
        pixels = pixels.transpose(1, 0, 2) if self._turned else pixels
        pixels = pixels[:: -1 if self._mirrored[1] else 1, :: -1 if self._mirrored[0] else 1]
        if inside == region:
            return np.ascontiguousarray(pixels)
        rows = np.arange(region.y, region.bottom).clip(top, bottom - 1) - top
        columns = np.arange(region.x, region.right).clip(left, right - 1) - left
        return pixels.take(rows, axis=0).take(columns, axis=1)

    def _read_stored(self, region: Region, read: _Read) -> Array:
        level = self.header.levels[read.level]
        pixels = np.full((*region.shape, 3), WHITE, np.uint8)
        earlier, read.tiles = read.tiles, {}
        for tile in region.tiles(level.tile_width, level.tile_height):
            rgb = earlier[tile] if tile in earlier else self._decode(level, tile, read)
            read.tiles[tile] = rgb
            if rgb is not None:
                paste(pixels, region, rgb, Region(tile.x, tile.y, rgb.shape[1], rgb.shape[0]))
        return pixels

    def _decode(self, level: Level, tile: Region, read: _Read) -> Array | None:
        read.on_tile()
        needed = tile & Region(0, 0, level.width, level.height)
        try:
            rgb = self._source.tile(read.level, tile)
            if rgb is not None and (rgb.shape[0] < needed.height or rgb.shape[1] < needed.width):
                raise ValueError("the tile is smaller than the file says")
        except (MemoryError, SlideError):
            raise
        except Exception as error:  # Every codec has errors of its own.
            read.unreadable[needed] = one_line(error)
            return None
        return rgb

    def _to_srgb(self, rgb: Array) -> Array:
        if self._colour_transform is None:
            return rgb
        return np.asarray(self._colour_transform.apply(Image.fromarray(rgb)))

    @cached_property
    def _colour_transform(self) -> Any:
        if not self.header.icc_profile or self.header.imaging != "colour":
            return None
        try:
            profile = ImageCms.ImageCmsProfile(io.BytesIO(self.header.icc_profile))
            transform = ImageCms.buildTransform(
                profile, ImageCms.createProfile("sRGB"), "RGB", "RGB"
            )
        except (OSError, ImageCms.PyCMSError) as error:
            raise SlideError(f"its ICC colour profile cannot be used ({error})") from error
        # Many profiles are sRGB under another name, and would only cost time.
        probe = (np.indices((6, 6, 6)).reshape(3, 1, -1).transpose(1, 2, 0) * 51).astype(np.uint8)
        change = np.asarray(transform.apply(Image.fromarray(probe))).astype(int) - probe
        return transform if np.abs(change).max() > 1 else None

    def close(self) -> None:
        self._source.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()
