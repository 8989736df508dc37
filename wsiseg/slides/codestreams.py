"""JPEG and JPEG 2000 tiles, and whether their three components are RGB or YCbCr.

Converters copy tiles from one container to another and label them anew, so tags and even a
codestream's own flags are often wrong. The pixels decide wherever they can.
"""

from collections.abc import Iterable

import cv2
import numpy as np
import simplejpeg

from wsiseg.geometry import Array

JFIF, ADOBE, START_OF_SCAN = 0xE0, 0xEE, 0xDA
JPEG_2000_START = b"\xff\x4f\xff\x51"
ADOBE_MARKER = b"\xff\xee\x00\x0eAdobe\x00\x64\x00\x00\x00\x00"
YCBCR_TO_RGB = np.array([[1, 0, 1.402], [1, -0.344136, -0.714136], [1, 1.772, 0]], np.float32)
NEUTRAL = 128
# No YCbCr that was made from RGB turns into values so far outside 0..255.
BEYOND_GAMUT = 40


def decode_jpeg(
    stream: bytes, is_ycbcr: bool | None, room: Array | None = None, width_px: int = 0
) -> Array:
    """Strictly: a lenient decoder paints a damaged tile grey and says nothing.

    `is_ycbcr` overrules the stream's markers. It is None for a single component.
    """
    if is_ycbcr is not None:
        marker = ADOBE_MARKER + bytes([is_ycbcr])
        segments, rest = _leading_segments(stream)
        kept = (each for each in segments if each[1] not in (JFIF, ADOBE))
        stream = b"".join([stream[:2], marker, *kept, rest])
    colours = "GRAY" if is_ycbcr is None else "RGB"
    return np.asarray(
        simplejpeg.decode_jpeg(stream, colours, buffer=room, strict=True, min_width=width_px)
    )


def _leading_segments(stream: bytes) -> tuple[list[bytes], memoryview]:
    segments, start = [], 2
    while stream[start] == 0xFF and stream[start + 1] not in (START_OF_SCAN, 0xFF):
        stop = start + 2 + int.from_bytes(stream[start + 2 : start + 4])
        segments.append(stream[start:stop])
        start = stop
    return segments, memoryview(stream)[start:]


def jpeg_says_ycbcr(stream: bytes, is_tagged_ycbcr: bool) -> bool:
    """Aperio's RGB tiles have no marker, so without one the container's tag stands."""
    segments = {each[1]: each for each in _leading_segments(stream)[0]}
    if segments.get(ADOBE, b"")[4:9] == b"Adobe":
        return bool(segments[ADOBE][15])
    is_subsampled = simplejpeg.decode_jpeg_header(stream)[3] != "444"
    return is_tagged_ycbcr or is_subsampled or JFIF in segments


def jpeg_2000_says_ycbcr(stream: bytes, is_tagged_ycbcr: bool) -> bool:
    """Of what the decoder gives. It makes RGB of a colour transform, and of subsampled chroma."""
    coding_style = stream.index(b"\xff\x52", stream.index(JPEG_2000_START) + 51)
    return is_tagged_ycbcr and not (is_subsampled_jpeg_2000(stream) or stream[coding_style + 8])


def is_subsampled_jpeg_2000(stream: bytes) -> bool:
    return stream.partition(JPEG_2000_START)[2][42:44] not in (b"\x01\x01", b"")


def holds_ycbcr(tiles: Iterable[Array], is_said: bool) -> bool:
    """From tiles as their (y, x, 3) components. What is said stands if one tile bears it out."""
    verdict = is_said
    for components in tiles:
        if (shown := _shows_ycbcr(components)) == is_said:
            return is_said
        verdict = verdict if shown is None else shown
    return verdict


def _shows_ycbcr(components: Array) -> bool | None:
    pixels = components[::4, ::4].reshape(-1, 3).astype(np.float32)
    # Black is padding in either.
    if not len(pixels := pixels[pixels[:, 0] > 20] - (0, NEUTRAL, NEUTRAL)):
        return None
    rgb = pixels @ YCBCR_TO_RGB.T
    if ((rgb < -BEYOND_GAMUT) | (rgb > 255 + BEYOND_GAMUT)).any(axis=1).mean() > 0.05:
        return False
    # Stained tissue varies most in green. No glass is salmon, as white is when read for RGB.
    (first, *others), chroma = pixels.std(axis=0), np.abs(pixels[:, 1:]).max(axis=1)
    has_glass = ((pixels[:, 0] > 200) & (chroma < 8)).mean() > 0.2
    return True if has_glass or (first > 8 and first > 2 * max(others)) else None


def from_ycbcr(components: Array) -> Array:
    return cv2.cvtColor(components.take([0, 2, 1], axis=2), cv2.COLOR_YCrCb2RGB)
