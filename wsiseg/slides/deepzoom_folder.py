"""Where a DeepZoom slide's parts lie: `NAME.dzi` beside `NAME_files/LEVEL/COLUMN_ROW.jpeg`."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from wsiseg.errors import SlideError

FOLDER_ENDING = "_files"
TILE_NAME = re.compile(r"(\d+)_(\d+)\.(\w+)")


def tile_folder(dzi: Path) -> Path:
    name = dzi.stem + FOLDER_ENDING
    if not (folder := _beside(dzi, name)):
        raise SlideError(f"its folder of tiles, {name}/, is not beside it")
    return folder


def dzi_of(folder: Path) -> Path | None:
    return _beside(folder, _dzi_name(folder))


def is_tile_folder(path: Path) -> bool:
    """By more than its name, since people keep slides in folders such as `svs_files`."""
    if not (path.name.lower().endswith(FOLDER_ENDING) and os.access(path, os.R_OK)):
        return False
    return path.is_dir() and bool(
        dzi_of(path) or any(any(tile_names(level)) for level in level_folders(path).values())
    )


def tile_folder_around(path: Path) -> Path | None:
    return next(filter(is_tile_folder, path.absolute().parents[:2]), None)


def why_no_slide(folder: Path) -> str:
    if dzi := dzi_of(folder):
        return f"it holds the tiles of {dzi.name}; give that file"
    return f"it holds DeepZoom tiles, but {_dzi_name(folder)} is not beside it"


def level_folders(folder: Path) -> dict[int, Path]:
    return {
        int(path.name): path for path in folder.iterdir() if path.name.isdecimal() and path.is_dir()
    }


def tile_names(level: Path) -> Iterator[re.Match[str]]:
    """Column, row and suffix. One at a time, since a level can hold a million."""
    with os.scandir(level) as entries:
        yield from filter(None, (TILE_NAME.fullmatch(entry.name) for entry in entries))


def _dzi_name(folder: Path) -> str:
    return f"{folder.name[: -len(FOLDER_ENDING)]}.dzi"


def _beside(path: Path, name: str) -> Path | None:
    """In any letter case, though the exact one comes first."""
    if (exact := path.with_name(name)).exists():
        return exact
    return min(
        (it for it in path.parent.iterdir() if it.name.lower() == name.lower()), default=None
    )
