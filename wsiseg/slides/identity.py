"""Tells one slide from another by content, wherever it lies and whatever it is called."""

import hashlib
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from wsiseg.errors import SlideError
from wsiseg.slides.location import Location, Url
from wsiseg.slides.remote import PAGE_BYTES, RemoteFile, local_copy
from wsiseg.slides.stores import NoRanges, remote_stamp

SAMPLE_BYTES = 1 << 16
SAMPLES = 512
MOST_REMOTE_SAMPLES, REMOTE_SAMPLE_EVERY = 64, 1 << 20
Stamp = tuple[int, int]


def content_hash(files: Sequence[Location]) -> str:
    """Of every byte up to 32 MiB. Of a larger slide, its file sizes and 32 MiB spread evenly."""
    if files and isinstance(files[0], Url):
        return _remote_hash(files[0])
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


def _remote_hash(url: Url) -> str:
    """Of far fewer bytes, and so not that of a local copy."""
    file = RemoteFile(url)
    count = max(2, min(MOST_REMOTE_SAMPLES, file.size // REMOTE_SAMPLE_EVERY))
    starts = np.linspace(0, max(0, file.size - PAGE_BYTES), count).astype(int).tolist()
    try:
        parts = file.parts((start, start + PAGE_BYTES) for start in starts)
    except NoRanges:
        return content_hash([local_copy(url)])
    return hashlib.sha256(str(file.size).encode() + b"".join(parts)).hexdigest()


def stamp_now(path: Location) -> Stamp | None:
    """As `stamp_of`, but a server that is away has not changed its file, and says so."""
    return remote_stamp(path) if isinstance(path, Url) else stamp_of(path)


def stamp_of(path: Location) -> Stamp | None:
    """Changes whenever a file is written or replaced, and costs nothing to take."""
    try:
        if isinstance(path, Url):
            return remote_stamp(path)
        status = path.stat()
    except OSError, SlideError:
        return None
    return status.st_size, status.st_mtime_ns


def file_sizes(entries: Sequence[Location]) -> dict[str, int]:
    sizes = {}
    for entry in entries:
        if isinstance(entry, Url):
            sizes[str(entry)] = remote_stamp(entry)[0]
        else:
            files = _files_in(entry) if entry.is_dir() else [entry]
            sizes |= {os.fspath(file): file.stat().st_size for file in files}
    return sizes


def _files_in(folder: Path | os.DirEntry[str]) -> Iterator[os.DirEntry[str]]:
    """Without a `Path` for each, which would take most of the time on a slide of small tiles."""
    for entry in sorted(os.scandir(folder), key=lambda entry: entry.name):
        if entry.is_dir(follow_symlinks=False):
            yield from _files_in(entry)
        elif entry.is_file():
            yield entry
