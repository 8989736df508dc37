"""What stored samples mean: their depth, which channel is which, and alpha."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import islice

import cv2
import numpy as np

from wsiseg.geometry import Array, Region
from wsiseg.slides.source import Level

FLUOROPHORES = re.compile(
    r"dapi|hoechst|fitc|tritc|\bcy\d|alexa|\baf\d|opal|gfp|texas|\bcd\d", re.IGNORECASE
)
PRIMARIES = ("red", "green", "blue"), ("r", "g", "b")
CAMERA_BITS = (8, 10, 12, 14, 16)
SAMPLED_TILES = 8
MAX_TILES_TRIED = 2000


def to_rgb(samples: Array, bits: int = 8, premultiplied: bool = False) -> Array:
    """(y, x, samples) of grey or RGB, with or without alpha, as uint8 RGB laid on white."""
    if bits != 8 or samples.dtype != "uint8":
        scaled = np.multiply(samples, 255 / (2**bits - 1), dtype=np.float32)
        samples = scaled.round(out=scaled).clip(0, 255, out=scaled).astype("uint8")
    if samples.shape[2] in (2, 4):
        alpha = samples[..., -1:]
        samples = (
            cv2.cvtColor(samples, cv2.COLOR_RGBA2RGB) if samples.shape[2] == 4 else samples[..., :1]
        )
        if alpha.min() < 255:
            covered = samples if premultiplied else (samples * alpha.astype("uint16") + 127) // 255
            samples = (covered.clip(0, alpha) + (255 - alpha)).astype("uint8")
    return samples.repeat(3, axis=2) if samples.shape[2] == 1 else samples


def stretched(grey: Array, black: float, white: float) -> Array:
    """(y, x) grey levels of any depth as uint8 RGB, for showing."""
    shown = (grey - black) * (255 / ((white - black) or 1))
    return cv2.cvtColor(shown.round().clip(0, 255).astype(np.uint8), cv2.COLOR_GRAY2RGB)


def used_bits(largest: int, declared: int) -> int:
    """Cameras store 10 to 14 bits in 16, and files often do not say so, or say it wrongly.

    A slide seen in transmitted light always has samples near the top of the camera's range.
    """
    if not largest or (declared < 16 and largest.bit_length() == declared):
        return declared
    return next((bits for bits in CAMERA_BITS if largest < 2**bits), max(declared, 32))


def largest_sample(level: Level, read: Callable[[Region], Array | None]) -> int:
    """Over a few scanned tiles spread across a level, and always the same ones."""
    tiles = islice(scattered_tiles(level), MAX_TILES_TRIED)
    return max((int(samples.max()) for samples in sampled_tiles(tiles, read)), default=0)


def sampled_tiles[Tile](
    tiles: Iterable[Region], read: Callable[[Region], Tile | None]
) -> Iterator[Tile]:
    """The first few that are scanned and can be read."""

    def readable() -> Iterator[Tile]:
        for tile in tiles:
            found = None
            with suppress(Exception):  # Damage is reported when the tile is read for its pixels.
                found = read(tile)
            if found is not None:
                yield found

    return islice(readable(), SAMPLED_TILES)


def scattered_tiles(level: Level) -> Iterator[Region]:
    across, down = -(-level.width // level.tile_width), -(-level.height // level.tile_height)
    count, size = across * down, (level.tile_width, level.tile_height)
    for step in range(count):
        # Steps of a large prime visit every tile, in a scattered order.
        row, column = divmod((count // 2 + step * 2_654_435_761) % count, across)
        yield Region(column * size[0], row * size[1], *size)


def rgb_order(names: Sequence[str]) -> list[int]:
    """Where red, green and blue are among three channels. Unless named, they are in that order."""
    names = [name.strip().lower() for name in names]
    for primaries in PRIMARIES:
        if sorted(names) == sorted(primaries):
            return [names.index(primary) for primary in primaries]
    return [0, 1, 2]
