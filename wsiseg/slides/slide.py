"""One reader for every format: any region, upright, as sRGB, at a stated µm/px."""

import weakref
from collections.abc import Callable
from dataclasses import astuple, dataclass, replace
from functools import cached_property, lru_cache, partial
from typing import Any, Self, cast

import cv2
import numpy as np
import simplejpeg
from PIL.ImageCms import ImageCmsTransform

from wsiseg.errors import SlideError, one_line
from wsiseg.geometry import Array, BoxUm, Grid, Region, paste
from wsiseg.slides.colour_profile import srgb_transform, to_srgb
from wsiseg.slides.frame import ORIENTATIONS, Frame
from wsiseg.slides.identity import stamp_of
from wsiseg.slides.level_check import LevelCheck
from wsiseg.slides.location import Location
from wsiseg.slides.resampling import Axis, Resampling
from wsiseg.slides.source import IndexedSource, Level, Source, whole_factor
from wsiseg.slides.tiff import TiffSource
from wsiseg.threads import in_threads

WHITE = 255
THUMBNAIL_PX = 800
# A level this much coarser than what was asked for still counts as fine enough.
LEVEL_TOLERANCE = 1.02
# Stored pixels held at once. OpenCV's remap takes fewer than 32,767 a side.
PIECE_PX = 4_000_000
PIECE_SIDE_PX = 16_384
# However large its tiles are, a long read that touches so many does not decode them again.
FEWEST_REMEMBERED = 6
# Fewer tiles are decoded sooner than threads are started.
FEWEST_FOR_THREADS = 16
# Reads that lie side by side need the very same strips.
REMEMBERED_STRIP_BYTES = 192 << 20
# From a level and a tile's place on it to its pixels.
Tiles = Callable[[int, Region], Array | None]


@dataclass
class _Read:
    """What the pieces of one read share: the tiles along their common edge, and the damage."""

    level: int
    needed: Region
    on_tile: Callable[[], None]
    tiles: dict[Region, Array | None]
    unreadable: dict[BoxUm, str]
    is_grey: bool
    decode: Tiles
    redraws: bool = True


@lru_cache(maxsize=1024)
def _verdicts(*slide: object) -> dict[int, bool]:
    """Which of a file's levels are sound. Training opens a slide for each patch."""
    return {}


def _half(level: Level) -> Level:
    return Level(*(-(-side // 2) for side in astuple(level)))


def _blank(region: Region, is_grey: bool) -> Array:
    if is_grey:
        return np.zeros(region.shape, np.float32)
    return np.full((*region.shape, 3), WHITE, np.uint8)


def _reopened(path: Location, mpp: tuple[float, float] | None, mpp_source: str) -> Slide:
    from wsiseg.slides.opening import open_source

    return Slide(path, open_source(path), mpp, mpp_source)


class Slide:
    """An open slide. Where nothing was scanned, and outside the canvas, it is white."""

    def __init__(
        self, path: Location, source: Source, mpp: tuple[float, float] | None, mpp_source: str
    ):
        """Without `mpp` it is measured in pixels, and `mpp_source` says why."""
        self.path, self.mpp_source = path, mpp_source
        self.header = header = source.header
        self._source = source
        self._indexed = source if isinstance(source, IndexedSource) else None
        # Whether a damaged or missing tile of a reduced level has been drawn from a finer one.
        self.has_redrawn = False
        # A worker's threads share a slide, and none of them knows whether it is the last.
        self._close = weakref.finalize(self, source.close)
        self._close.atexit = False
        orientation = header.orientation if header.orientation in ORIENTATIONS else 1
        self._turned, *self._mirrored = ORIENTATIONS[orientation]
        order = -1 if self._turned else 1
        full = header.levels[0].width, header.levels[0].height
        # After the stored levels come those that are decoded at half size.
        self._halved = [
            index
            for index in header.halvable_levels
            if whole_factor(full, (header.levels[index].width, header.levels[index].height))
        ]
        self._levels = [*header.levels, *(_half(header.levels[index]) for index in self._halved)]
        self._sizes = [
            (level.height, level.width) if self._turned else (level.width, level.height)
            for level in self._levels
        ]
        bounds = header.bounds or Region(0, 0, 0, 0)
        (width, height), (mpp_x, mpp_y) = self._sizes[0], (mpp or (1.0, 1.0))[::order]
        self.frame = Frame(width, height, mpp_x, mpp_y, orientation, bounds.x, bounds.y, bool(mpp))

    def __reduce__(self) -> tuple[Any, ...]:
        """It is opened again, at the same pixel size."""
        mpp = self.frame.stored_mpp if self.frame.has_scale else None
        return _reopened, (self.path, mpp, self.mpp_source)

    def __repr__(self) -> str:
        frame = self.frame
        scale = f"{frame.mpp:.4g} µm/px" if frame.has_scale else "no pixel size"
        return f"<Slide {self.path.name}: {frame.width_px:,} x {frame.height_px:,} px, {scale}>"

    def _repr_jpeg_(self) -> bytes:
        return bytes(simplejpeg.encode_jpeg(self.thumbnail(), 85))

    def thumbnail(self, side_px: int = THUMBNAIL_PX) -> Array:
        """The whole slide as (y, x, 3) uint8 RGB, no larger than that."""
        grid = self.grid(self.mpp * max(1, max(self.grid().region.shape) / side_px))
        return self.read_around_damage(grid.region, grid.mpp)[0]

    @property
    def stated_mpp(self) -> float | None:
        """Its pixel size, if that is not the file's own."""
        is_stated = self.frame.has_scale and self.frame.stored_mpp != self.header.mpp
        return self.mpp if is_stated else None

    def check_scale(self) -> None:
        if not self.frame.has_scale:
            raise SlideError(f"{self.mpp_source}; give the true µm/px with --mpp")

    @property
    def mpp(self) -> float:
        return self.frame.mpp

    def grid(self, mpp: float | None = None) -> Grid:
        return self.frame.grid(mpp)

    def read(self, region: Region, mpp: float | None = None) -> Array:
        """(height, width, 3) uint8 RGB. `region` is in pixels of `mpp`, by default the slide's."""
        return self._read_whole(region, mpp, is_grey=False)

    def read_grey(self, region: Region, mpp: float | None = None) -> Array:
        """(height, width) float32 at the file's full depth, and 0 where nothing was scanned."""
        return self._read_whole(region, mpp, is_grey=True)

    def _read_whole(self, region: Region, mpp: float | None, is_grey: bool) -> Array:
        try:
            pixels, unreadable = self.read_around_damage(region, mpp or self.mpp, is_grey=is_grey)
        except SlideError as error:
            raise SlideError(f"{self.path}: {error}") from error
        if unreadable:
            raise SlideError(
                f"{self.path}: a tile is unreadable ({next(iter(unreadable.values()))})"
            )
        return pixels

    def read_around_damage(
        self,
        region: Region,
        mpp: float,
        on_tile: Callable[[], None] = lambda: None,
        is_grey: bool = False,
        tiles: Tiles | None = None,
    ) -> tuple[Array, dict[BoxUm, str]]:
        """As `read`, with unreadable tiles left white and listed with their errors."""
        inside = region & self.grid(mpp).region
        if not inside.area:
            return _blank(region, is_grey), {}
        level = self.best_level(mpp, is_grey)
        x, y = self._axes(level, mpp)
        needed = self._as_stored(level, self._clamp(level, Resampling(inside, x, y).stored))
        decode = self._source.grey_tile if is_grey else tiles or self._tile
        read = _Read(level, needed, on_tile, {}, {}, is_grey, decode)
        pieces = self._pieces(inside, level, x, y)
        if pieces == [region]:
            rgb = self._read_piece(Resampling(region, x, y), read)
        else:
            rgb = _blank(region, is_grey)
            for piece in pieces:
                rgb[piece.within(region)] = self._read_piece(Resampling(piece, x, y), read)
        return rgb, dict(sorted(read.unreadable.items()))

    def _read_piece(self, resampling: Resampling, read: _Read) -> Array:
        pixels = resampling.apply(self._read_upright(resampling.stored, read))
        transform = None if read.is_grey else self._colour_transform
        return to_srgb(pixels, transform) if transform else pixels

    def remembering_tiles(self, level: int, most_bytes: int) -> Tiles:
        """For `read_around_damage`, so that reads which overlap decode each tile once."""
        stored = self._levels[level]
        if stored.tile_width >= stored.width:
            most_bytes = max(most_bytes, REMEMBERED_STRIP_BYTES)
        count = most_bytes // (3 * stored.tile_width * stored.tile_height)
        return lru_cache(max(count, FEWEST_REMEMBERED))(self._tile)

    def _tile(self, level: int, tile: Region) -> Array | None:
        if (index := level - len(self.header.levels)) < 0:
            return self._source.tile(level, tile)
        return cast(TiffSource, self._source).half_tile(self._halved[index], tile.scaled(2))

    def _pieces(self, region: Region, level: int, x: Axis, y: Axis) -> list[Region]:
        """Pieces as long as may be along the stored rows, in an order that decodes little twice."""
        along, across = (y, x) if self._turned else (x, y)
        extent = region.height if self._turned else region.width
        length = max(1, min(extent, int(PIECE_SIDE_PX / max(along.scale, 1))))
        depth = PIECE_PX / (length * max(along.scale, 1) * max(across.scale, 1))
        depth = max(1, int(min(depth, PIECE_SIDE_PX / max(across.scale, 1))))
        width, height = (depth, length) if self._turned else (length, depth)
        pieces = Region(0, 0, region.width, region.height).split(width, height)
        moved = [Region(region.x + p.x, region.y + p.y, p.width, p.height) for p in pieces]
        # A piece keeps its tiles for the next: the one beside it for strips, else the one below.
        stored = self._levels[level]
        is_stripped = stored.tile_width >= stored.width
        return sorted(moved) if self._turned == is_stripped else moved

    def _downsample(self, level: int, axis: int) -> float:
        full, size = self._sizes[0], self._sizes[level]
        return whole_factor(full, size) or full[axis] / size[axis]

    def best_level(self, mpp: float, stored_only: bool = False) -> int:
        fine_enough = [
            level
            for level in range(len(self.header.levels if stored_only else self._levels))
            if self._downsample(level, 0) * self.frame.mpp_x <= mpp * LEVEL_TOLERANCE
            and self._downsample(level, 1) * self.frame.mpp_y <= mpp * LEVEL_TOLERANCE
        ]
        return next(filter(self._is_sound, sorted(fine_enough, key=self._sizes.__getitem__)), 0)

    def _is_sound(self, level: int) -> bool:
        index = level - len(self.header.levels)
        return self._level_check.is_sound(level if index < 0 else self._halved[index])

    @cached_property
    def _level_check(self) -> LevelCheck:
        levels, axes = self.header.levels, (1, 0) if self._turned else (0, 1)
        scales = [
            (self._downsample(n, axes[0]), self._downsample(n, axes[1])) for n in range(len(levels))
        ]
        # A proxy, so that a slide which is dropped is closed at once.
        read = partial(Slide._read_as_stored, weakref.proxy(self))
        return LevelCheck(levels, scales, read, _verdicts(self.path, stamp_of(self.path), levels))

    def _read_as_stored(self, level: int, region: Region) -> Array | None:
        read = _Read(level, region, lambda: None, {}, {}, False, self._tile, redraws=False)
        rgb = self._read_stored(region, read)
        return None if read.unreadable else rgb

    def _axes(self, level: int, mpp: float) -> list[Axis]:
        axes = []
        for axis, own_mpp in enumerate((self.frame.mpp_x, self.frame.mpp_y)):
            downsample = self._downsample(level, axis)
            # Mirroring brings the part of a pixel that a level lost at its far edge to the near.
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

    def _as_stored(self, level: int, region: Region) -> Region:
        return self._turn(self._mirror(level, region))

    def _clamp(self, level: int, region: Region) -> Region:
        """The part of a region inside a level, or the nearest pixels if there is none."""
        width, height = self._sizes[level]
        left, top = min(max(region.x, 0), width - 1), min(max(region.y, 0), height - 1)
        right, bottom = min(max(region.right, 1), width), min(max(region.bottom, 1), height)
        return Region.between(left, top, right, bottom)

    def _read_upright(self, region: Region, read: _Read) -> Array:
        """A region of a level, with the level's edge repeated where the region reaches past it."""
        inside = self._clamp(read.level, region)
        pixels = self._read_stored(self._as_stored(read.level, inside), read)
        pixels = pixels.swapaxes(0, 1) if self._turned else pixels
        pixels = pixels[:: -1 if self._mirrored[1] else 1, :: -1 if self._mirrored[0] else 1]
        if inside == region:
            return np.ascontiguousarray(pixels)
        rows = np.arange(region.y, region.bottom).clip(inside.y, inside.bottom - 1) - inside.y
        columns = np.arange(region.x, region.right).clip(inside.x, inside.right - 1) - inside.x
        return np.asarray(pixels.take(rows, axis=0).take(columns, axis=1))

    def _read_stored(self, region: Region, read: _Read) -> Array:
        level = self._levels[read.level]
        pixels = _blank(region, read.is_grey)
        earlier, read.tiles = read.tiles, {}
        tiles = list(region.tiles(level.tile_width, level.tile_height))

        def decoded(tile: Region) -> Array | None:
            return earlier[tile] if tile in earlier else self._decode(level, tile, read)

        if isinstance(self._source, TiffSource) and self._source.remote:
            index = read.level - len(self.header.levels)
            stored, step = (read.level, 1) if index < 0 else (self._halved[index], 2)
            self._source.fetch_ahead(stored, [tile.scaled(step) for tile in tiles])
        each = in_threads if len(tiles) >= FEWEST_FOR_THREADS else map
        for tile, rgb in zip(tiles, each(decoded, tiles), strict=True):
            read.tiles[tile] = rgb
            if rgb is not None:
                paste(pixels, region, rgb, tile & read.needed)
        return pixels

    def _decode(self, level: Level, tile: Region, read: _Read) -> Array | None:
        """The part of a tile that the read needs."""
        read.on_tile()
        inside = tile & Region(0, 0, level.width, level.height)
        try:
            rgb = read.decode(read.level, tile)
            if rgb is None:
                if self._is_scanned_beneath(read.level, inside):
                    raise ValueError("the tile is missing")
                return None
            if rgb.shape[0] < inside.height or rgb.shape[1] < inside.width:
                raise ValueError("the tile is smaller than the file says")
        except MemoryError, SlideError:
            raise
        except Exception as error:  # Every codec has errors of its own.
            if read.redraws and (finer := self._next_finer(read.level)) is not None:
                return self._redrawn(tile & read.needed, finer, read)
            read.unreadable[self._box_um(read.level, inside)] = one_line(error)
            return None
        needed = tile & read.needed
        # A copy lets go of the rest, which for a strip is as wide as the slide.
        return rgb if needed == tile else rgb[needed.within(tile)].copy()

    def _is_scanned_beneath(self, level: int, tile: Region) -> bool:
        if not (level and self._indexed):
            return False
        # Sizes are rounded, so its very edge may lie over its neighbour's tiles.
        return self._indexed.is_scanned(tile.grown(-1).scaled(self._downsample(level, 0)))

    def _next_finer(self, level: int) -> int | None:
        """For a level that is decoded at half size, that is the stored one."""
        if (index := level - len(self.header.levels)) >= 0:
            return self._halved[index]
        return self._level_check.finer(level) if level else None

    def _redrawn(self, part: Region, finer: int, read: _Read) -> Array:
        self.has_redrawn = True
        factor = self._downsample(read.level, 0) / self._downsample(finer, 0)
        canvas = Region(0, 0, self._levels[finer].width, self._levels[finer].height)
        decode = self._source.grey_tile if read.is_grey else self._tile
        pixels = _blank(part, read.is_grey)
        for piece in part.split(max(1, int(PIECE_PX**0.5 / factor))):
            if (needed := piece.scaled(factor) & canvas).area:
                again = replace(read, level=finer, needed=needed, tiles={}, decode=decode)
                pixels[piece.within(part)] = cv2.resize(
                    self._read_stored(needed, again),
                    piece.shape[::-1],
                    interpolation=cv2.INTER_AREA,
                )
        return pixels

    @cached_property
    def _colour_transform(self) -> ImageCmsTransform | None:
        profile = self.header.icc_profile
        return srgb_transform(profile) if profile and self.header.imaging == "colour" else None

    def close(self) -> None:
        self._close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()
