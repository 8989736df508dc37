"""DeepZoom: a `.dzi` file and a folder with a picture for each tile of each level."""

import io
from pathlib import Path
from xml.etree import ElementTree

import cv2
import imagecodecs
import numpy as np
import simplejpeg
from PIL import Image

from wsiseg.errors import SlideError
from wsiseg.geometry import Array, Region
from wsiseg.slides.deepzoom_folder import level_folders, tile_folder, tile_names
from wsiseg.slides.samples import to_rgb
from wsiseg.slides.source import Header, Level, Source, check_size
from wsiseg.slides.vips_properties import with_properties

CODECS = {"jpeg": "jpeg", "jpg": "jpeg", "png": "png", "webp": "webp"}
# Glass is at least this bright, and this even over its pixels and channels.
DARKEST_GLASS = 210
GLASS_SPREAD = 16
# Averaging so many pixels a side removes JPEG's noise, and keeps a nucleus.
SMOOTHING_PX = 3


class DeepZoomSource(Source):
    def __init__(self, path: Path) -> None:
        full, self._overlap, self._codec = _described(path)
        folder = tile_folder(path)
        levels = [full]
        while max(levels[-1].width, levels[-1].height) > full.tile_width:
            levels.append(_halved(levels[-1]))
        folders = level_folders(folder)
        finest = _finest_number(levels, folders)
        suffixes = {
            halvings: suffix
            for halvings in range(len(levels))
            if (suffix := _suffix_in(folders.get(finest - halvings), self._codec))
        }
        if 0 not in suffixes:
            raise SlideError(
                f"its finest level, {folder.name}/{finest}/, "
                f"is missing or holds no {self._codec} tiles"
            )
        self._stored = [(n, folders[finest - n], suffix) for n, suffix in suffixes.items()]
        header = Header(
            format="DeepZoom",
            levels=tuple(levels[halvings] for halvings in suffixes),
            files=(path, *(level for _, level, _ in self._stored)),
        )
        self.header = with_properties(header, folder)

    def tile(self, level: int, tile: Region) -> Array | None:
        try:
            return self._decoded(level, tile)
        except FileNotFoundError as error:
            # Writers may leave out blank tiles, and nothing tells those from lost ones.
            if (glass := self._glass_under(level, tile)) is None:
                name = "/".join(Path(error.filename).parts[-3:])
                raise ValueError(
                    f"{name} is missing, and no coarser level shows bare glass there"
                ) from error
            return glass

    def close(self) -> None:
        """No file stays open."""

    def _decoded(self, level: int, tile: Region) -> Array:
        _, folder, suffix = self._stored[level]
        column, row = tile.x // tile.width, tile.y // tile.height
        data = (folder / f"{column}_{row}.{suffix}").read_bytes()
        left, top = (self._overlap if index else 0 for index in (column, row))
        width, height = _stored_size(data, self._codec)
        inside = self._inside(level, tile)
        if not (
            inside.width <= width - left <= tile.width + self._overlap
            and inside.height <= height - top <= tile.height + self._overlap
        ):
            raise ValueError(f"a tile of {width} x {height} px does not fit what the .dzi states")
        return _decode(data, self._codec)[top : top + inside.height, left : left + inside.width]

    def _inside(self, level: int, tile: Region) -> Region:
        stored = self.header.levels[level]
        return tile & Region(0, 0, stored.width, stored.height)

    def _glass_under(self, level: int, tile: Region) -> Array | None:
        """A tile in the colour of the glass, if that is all that the next level with it shows."""
        inside = self._inside(level, tile)
        for coarser in range(level + 1, len(self._stored)):
            place = inside.coarser(2 ** (self._stored[coarser][0] - self._stored[level][0]))
            [holder] = place.tiles(tile.width)
            try:
                shown = self._decoded(coarser, holder)[place.within(holder)]
            except FileNotFoundError:
                continue
            if not _is_glass(shown):
                return None
            return np.full((*inside.shape, 3), np.rint(cv2.mean(shown)[:3]), np.uint8)
        return None


def _described(path: Path) -> tuple[Level, int, str]:
    """The finest level, the overlap in px and the tiles' codec."""
    image = ElementTree.parse(path).getroot()
    if (size := image.find("{*}Size")) is None:
        raise SlideError("it is not a single DeepZoom image: it states no Size")
    fields = image.attrib | size.attrib
    numbers = []
    for name in ("Width", "Height", "TileSize", "Overlap"):
        if not fields.get(name, "").strip().isdecimal():
            raise SlideError(f"its {name} is missing, or is not a whole number")
        numbers.append(int(fields[name]))
    width, height, side, overlap = numbers
    if overlap >= side:
        raise SlideError(f"its TileSize, {side}, must be larger than its Overlap, {overlap}")
    if not (codec := CODECS.get(stated := fields.get("Format", "").lower())):
        raise SlideError(f"its tiles' Format is '{stated}'; wsiseg reads {', '.join(CODECS)}")
    check_size(full := Level(width, height, side, side))
    return full, overlap, codec


def _halved(level: Level) -> Level:
    return Level(-(-level.width // 2), -(-level.height // 2), level.tile_width, level.tile_height)


def _finest_number(levels: list[Level], folders: dict[int, Path]) -> int:
    """Levels count up from one pixel, but libvips can also start at one tile or at the finest."""
    usual = (max(levels[0].width, levels[0].height) - 1).bit_length()
    highest = max(folders, default=usual)
    if highest == usual or highest not in (0, len(levels) - 1):
        return usual
    # Only a tile that no coarser level has shows that the finer ones were not simply lost.
    half, side = _halved(levels[0]), levels[0].tile_width
    is_finest = len(levels) == 1 or any(
        int(name[1]) * side >= half.width or int(name[2]) * side >= half.height
        for name in tile_names(folders[highest])
    )
    return highest if is_finest else usual


def _suffix_in(level: Path | None, codec: str) -> str | None:
    suffixes = (name[3] for name in tile_names(level)) if level else ()
    return next((suffix for suffix in suffixes if CODECS.get(suffix.lower()) == codec), None)


def _stored_size(data: bytes, codec: str) -> tuple[int, int]:
    if codec == "jpeg":
        height, width, *_ = simplejpeg.decode_jpeg_header(data)
        return width, height
    with Image.open(io.BytesIO(data), formats=[codec]) as image:
        return image.size


def _decode(data: bytes, codec: str) -> Array:
    if codec == "jpeg":
        return np.asarray(simplejpeg.decode_jpeg(data, "RGB", strict=True))
    samples = imagecodecs.png_decode(data) if codec == "png" else imagecodecs.webp_decode(data)
    return to_rgb(np.atleast_3d(samples), 8 * samples.itemsize)


def _is_glass(rgb: Array) -> bool:
    smooth = cv2.blur(rgb, (SMOOTHING_PX, SMOOTHING_PX))
    return bool(smooth.min() >= DARKEST_GLASS and np.ptp(smooth) <= GLASS_SPREAD)
