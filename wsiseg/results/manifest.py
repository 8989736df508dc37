"""The list of a result's files. Zarr omits empty shards, so a lost one would pass for empty."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

import google_crc32c
from pydantic import BaseModel, ValidationError

MANIFEST_FILE = "manifest.json"
BROWSERS_FILES = (".DS_Store", "Thumbs.db", "desktop.ini")
# The size and CRC-32C of each file of a store, by its path there. A plain file's path is "".
Listing = dict[str, tuple[int, int]]


class Manifest(BaseModel):
    # The name that its pages bear.
    slide: str
    # So that the slide and what was run on it are known even if the summary is lost.
    content_hash: str
    methods: list[str] = []
    # By name in the result's folder.
    files: dict[str, Listing]

    def damaged(self, folder: Path, names: Iterable[str]) -> list[str]:
        """Those that are missing, changed or not listed."""
        return [name for name in names if not _matches(folder / name, self.files.get(name))]

    def has_additions(self, store: Path) -> bool:
        """Whether somebody has put a file of their own into a store."""
        if not (store.is_dir() and store.name in self.files):
            return False
        added = (it.name for name, it in _files(store, "") if name not in self.files[store.name])
        return any(not (name.isdigit() or name in BROWSERS_FILES) for name in added)


NO_MANIFEST = Manifest(slide="", content_hash="", files={})


def read_manifest(folder: Path) -> Manifest | None:
    try:
        return Manifest.model_validate_json((folder / MANIFEST_FILE).read_bytes())
    except OSError, ValidationError:
        return None


def listing(path: Path) -> Listing:
    if not path.is_dir():
        return {"": _checksum(path)}
    return {name: _checksum(file) for name, file in _files(path, "")}


def _matches(path: Path, listed: Listing | None) -> bool:
    try:
        found = listing(path)
    except OSError:
        return False
    # File browsers leave files of their own in a store. Only one named like a shard does harm.
    return listed == {
        name: each
        for name, each in found.items()
        if name in (listed or ()) or name.rpartition("/")[2].isdigit()
    }


def _files(folder: Path | os.DirEntry[str], prefix: str) -> Iterator[tuple[str, os.DirEntry[str]]]:
    for entry in list(os.scandir(folder)):
        if entry.is_dir():
            yield from _files(entry, f"{prefix}{entry.name}/")
        elif not entry.name.endswith(".partial"):
            yield prefix + entry.name, entry


def _checksum(file: os.PathLike[str]) -> tuple[int, int]:
    size = checksum = 0
    with open(file, "rb", buffering=0) as stream:  # noqa: PTH123
        while part := stream.read(1 << 16):
            size, checksum = size + len(part), google_crc32c.extend(checksum, part)
    return size, checksum
