"""What every file format provides: a description, and tiles as they are stored."""

import math
import re
from dataclasses import dataclass
from typing import Literal, Protocol, runtime_checkable

from wsiseg.errors import SlideError
from wsiseg.geometry import Array, Region
from wsiseg.slides.location import Location

# Limits, all above real slides. They keep a false header from taking the machine's memory.
MAX_SIDE_PX = 500_000
MAX_DECODED_AT_ONCE_PX = 256_000_000

# Label, macro and thumbnail images: their names, and a size that none of them reaches.
NOT_THE_SLIDE = re.compile(
    r"(?<![a-z])(label|macro|thumbnail|overview|preview)([ _]?image)?\W*(\d+x\d+.*)?$",
    re.IGNORECASE,
)
LARGEST_PHOTO_PX = 4096

Imaging = Literal["colour", "greyscale", "fluorescence", "X-ray"]


@dataclass(frozen=True)
class Level:
    width: int
    height: int
    tile_width: int
    tile_height: int


@dataclass(frozen=True)
class Header:
    """A file's own account of itself, in stored pixels, before any orientation is applied.

    `files` hold its pixels; a folder among them stands for all that is in it.
    """

    format: str
    levels: tuple[Level, ...]
    files: tuple[Location, ...]
    mpp: tuple[float, float] | None = None
    mpp_source: str = ""
    magnification: float | None = None
    imaging: Imaging = "colour"
    icc_profile: bytes | None = None
    orientation: int = 1
    bounds: Region | None = None
    # One pixel per unit, which programs write when they know nothing.
    mpp_is_placeholder: bool = False
    # Why a pixel size that the file gives was left out of `mpp`.
    mpp_doubt: str | None = None
    # Levels whose tiles the source's `half_tile` gives at half size, for about half the work.
    halvable_levels: tuple[int, ...] = ()


class Source(Protocol):
    header: Header

    def tile(self, level: int, tile: Region) -> Array | None:
        """One tile of a level's grid as uint8 RGB, or None where nothing was scanned.

        A tile at the edge may be cut short. Any exception means that it is unreadable.
        """

    def grey_tile(self, level: int, tile: Region) -> Array | None:
        """The same tile's first channel, (y, x), with all the depth that the file has."""
        return None if (rgb := self.tile(level, tile)) is None else rgb[..., 0]

    def close(self) -> None: ...


@runtime_checkable
class IndexedSource(Protocol):
    """A format whose index shows what was scanned, without decoding any of it."""

    def is_scanned(self, region: Region) -> bool:
        """Whether the finest level stores any of a region."""


def check_sides(width: int, height: int) -> None:
    if not 0 < min(width, height) <= max(width, height) <= MAX_SIDE_PX:
        size = f"{width:,} x {height:,} px"
        raise SlideError(f"its header claims {size}; the limit is {MAX_SIDE_PX:,} px a side")


def check_size(level: Level) -> None:
    check_sides(level.width, level.height)
    if level.tile_width * level.tile_height > MAX_DECODED_AT_ONCE_PX:
        raise SlideError(
            f"it is stored in pieces of {level.tile_width:,} x {level.tile_height:,} px, above "
            f"the limit of {MAX_DECODED_AT_ONCE_PX:,} px decoded at once; save it as a tiled TIFF"
        )


def whole_factor(full: tuple[int, int], reduced: tuple[int, int]) -> int | None:
    """Levels are mostly made by whole factors and their sizes rounded, so 16.0018 means 16."""
    ratio = max(full) / max(1, *reduced)
    for factor in (2 ** max(0, round(math.log2(ratio))), max(1, round(ratio))):
        if all(abs(a / factor - b) < 1 for a, b in zip(full, reduced, strict=True)):
            return int(factor)
    return None
