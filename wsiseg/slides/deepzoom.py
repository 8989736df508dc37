"""DeepZoom: a `.dzi` file beside a folder of tiles, `NAME_files/LEVEL/COLUMN_ROW.jpeg`."""

from pathlib import Path
from xml.etree import ElementTree

import imagecodecs
import numpy as np
import simplejpeg

from wsiseg.errors import SlideError
from wsiseg.geometry import Array, Region
from wsiseg.slides.samples import to_rgb
from wsiseg.slides.source import Header, Level, check_sides

PROPERTIES_FILE = "vips-properties.xml"


def tile_folder(path: Path) -> Path:
    return path.with_name(f"{path.stem}_files")


class DeepZoomSource:
    def __init__(self, path: Path) -> None:
        image = ElementTree.parse(path).getroot()
        size = image.find("{*}Size")
        if size is None:
            raise SlideError("it is not a DeepZoom image: it states no size")
        width, height = int(size.attrib["Width"]), int(size.attrib["Height"])
        check_sides(width, height)
        self._suffix, self._overlap = image.attrib["Format"], int(image.attrib["Overlap"])
        self._folder, self._top = tile_folder(path), (max(width, height) - 1).bit_length()
        side = int(image.attrib["TileSize"])
        levels = [Level(width, height, side, side)]
        while max(levels[-1].width, levels[-1].height) > side:
            levels.append(Level(-(-levels[-1].width // 2), -(-levels[-1].height // 2), side, side))
        stated = _properties(self._folder / PROPERTIES_FILE)
        mpp = stated.get("openslide.mpp-x"), stated.get("openslide.mpp-y")
        self.header = Header(
            format="DeepZoom",
            levels=tuple(levels),
            files=(path, self._folder / str(self._top)),
            mpp=(float(mpp[0]), float(mpp[1])) if mpp[0] and mpp[1] else None,
            mpp_source=PROPERTIES_FILE,
        )

    def tile(self, level: int, tile: Region) -> Array | None:
        column, row = tile.x // tile.width, tile.y // tile.height
        stored = (self._folder / f"{self._top - level}/{column}_{row}.{self._suffix}").read_bytes()
        if self._suffix.lower() in ("jpg", "jpeg"):
            rgb = simplejpeg.decode_jpeg(stored, "RGB", strict=True)
        else:
            rgb = to_rgb(np.atleast_3d(imagecodecs.imread(stored)))
        left, top = (self._overlap if index else 0 for index in (column, row))
        return np.asarray(rgb[top : top + tile.height, left : left + tile.width])

    def grey_tile(self, level: int, tile: Region) -> Array | None:
        return None if (rgb := self.tile(level, tile)) is None else rgb[..., 0]

    def close(self) -> None:
        """No file stays open."""


def _properties(path: Path) -> dict[str | None, str | None]:
    if not path.is_file():
        return {}
    entries = ElementTree.parse(path).iterfind(".//{*}property")
    return {entry.findtext("{*}name"): entry.findtext("{*}value") for entry in entries}
