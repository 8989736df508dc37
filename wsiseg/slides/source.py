"""What every file format provides: a description, and tiles as they are stored."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Protocol

from wsiseg.errors import SlideError
from wsiseg.geometry import Array, Region

# Limits, all above real slides. They keep a false header from taking the machine's memory.
MAX_SIDE_PX = 500_000
MAX_DECODED_AT_ONCE_PX = 256_000_000

Imaging = Literal["colour", "greyscale", "fluorescence"]


@dataclass(frozen=True)
class Level:
    width: int
    height: int
    tile_width: int
    tile_height: int


@dataclass(frozen=True)
class Header:
    """A file's own account of itself, in stored pixels, before any orientation is applied."""

    format: str
    levels: tuple[Level, ...]
    files: tuple[Path, ...]
    mpp: tuple[float, float] | None = None
    mpp_source: str = ""
    magnification: float | None = None
    imaging: Imaging = "colour"
    icc_profile: bytes | None = None
    orientation: int = 1
    bounds: Region | None = None


class Source(Protocol):
    header: Header

    def tile(self, level: int, tile: Region) -> Array | None:
        """One tile of a level's grid as uint8 RGB, or None where nothing was scanned.

        A tile at the edge may be cut short. Any exception means that it is unreadable.
        """

    def close(self) -> None: ...


def check_size(level: Level) -> None:
    size = f"{level.width:,} x {level.height:,} px"
    if not 0 < min(level.width, level.height) <= max(level.width, level.height) <= MAX_SIDE_PX:
        raise SlideError(f"its header claims {size}; the limit is {MAX_SIDE_PX:,} px a side")
    if level.tile_width * level.tile_height > MAX_DECODED_AT_ONCE_PX:
        raise SlideError(
            f"it is stored in pieces of {level.tile_width:,} x {level.tile_height:,} px, above "
            f"the limit of {MAX_DECODED_AT_ONCE_PX:,} px decoded at once; save it as a tiled TIFF"
        )


def to_rgb(samples: Array, bits: int = 8, premultiplied: bool = False) -> Array:
    """(y, x, samples) of grey or RGB, with or without alpha, as uint8 RGB laid on white."""
    if bits != 8 or samples.dtype != "uint8":
        samples = (samples * (255 / (2**bits - 1))).round().clip(0, 255).astype("uint8")
    if samples.shape[2] in (2, 4):
        samples, alpha = samples[..., :-1], samples[..., -1:]
        if alpha.min() < 255:
            covered = samples if premultiplied else (samples * alpha.astype("uint16") + 127) // 255
            samples = (covered.clip(0, alpha) + (255 - alpha)).astype("uint8")
    return samples.repeat(3, axis=2) if samples.shape[2] == 1 else samples
