"""Tells one slide from another by content, wherever it lies and whatever it is called."""

import hashlib
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

SAMPLE_BYTES = 1 << 16
SAMPLES = 512
Stamp = tuple[int, int]


def content_hash(files: Sequence[Path]) -> str:
    """Of every byte up to 32 MiB. Of a larger slide, its file sizes and 32 MiB spread evenly."""
    sizes = file_sizes(files)
    ordered = sorted(sizes, key=sizes.__getitem__)
    digest = hashlib.sha256(repr([sizes[file] for file in ordered]).encode())
    total = sum(sizes.values())
    stride = max(1, len(ordered) // SAMPLES)
    for file in ordered[::stride]:
        count = -(-sizes[file] * SAMPLES // max(total, 1))
        with Path(file).open("rb") as stream:
            if count * SAMPLE_BYTES >= sizes[file]:
                digest.update(stream.read())
                continue
            for start in np.linspace(0, sizes[file] - SAMPLE_BYTES, max(count, 2)):
                stream.seek(int(start))
                digest.update(stream.read(SAMPLE_BYTES))
    return digest.hexdigest()


def stamp_of(path: Path) -> Stamp | None:
    """Changes whenever a file is written or replaced, and costs nothing to take."""
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_size, status.st_mtime_ns


def file_sizes(entries: Sequence[Path]) -> dict[str, int]:
    return {
        os.fspath(file): file.stat().st_size
        for entry in entries
        for file in (_files_in(entry) if entry.is_dir() else [entry])
    }


def _files_in(folder: Path | os.DirEntry[str]) -> Iterator[os.DirEntry[str]]:
    """Without a `Path` for each, which would take most of the time on a slide of small tiles."""
    for entry in sorted(os.scandir(folder), key=lambda entry: entry.name):
        if entry.is_dir(follow_symlinks=False):
            yield from _files_in(entry)
        elif entry.is_file():
            yield entry
