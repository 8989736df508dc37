"""A slide at a URL as a file: by ranged reads, or as a local copy where its reader needs one."""

import io
import os
import threading
from collections import OrderedDict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from uuid import uuid4

from filelock import FileLock

from wsiseg.slides.location import Url
from wsiseg.slides.stores import fetch_ranges, fetch_whole, remote_stamp
from wsiseg.watchdog import unwatched

# Headers are read in pages, since a parser asks for a few bytes at a time.
PAGE_BYTES = 4096
REMEMBERED_BYTES = 64 << 20
Range = tuple[int, int]


class RemoteFile(io.RawIOBase):
    def __init__(self, url: Url) -> None:
        self.url, self.name, self._position = url, url.name, 0
        self.size, version = remote_stamp(url)
        self._folder = url.cache and url.cache / f"{self.size}-{version}"
        self._held: OrderedDict[Range, bytes] = OrderedDict()
        self._held_bytes, self._lock = 0, threading.Lock()

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._position

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self.size)[whence]
        return self._position

    def readinto(self, buffer: Any) -> int:
        room = memoryview(buffer).cast("B")
        start, end = self._position, min(self._position + len(room), self.size)
        if end <= start:
            return 0
        first = start // PAGE_BYTES * PAGE_BYTES
        pages = [(at, min(at + PAGE_BYTES, self.size)) for at in range(first, end, PAGE_BYTES)]
        room[: end - start] = b"".join(self.parts(pages))[start - first : end - first]
        self._position = end
        return end - start

    def parts(self, ranges: Iterable[Range]) -> list[bytes]:
        """Whatever is not at hand is fetched together, and neighbours in one request."""
        ranges = [(min(start, self.size), min(end, self.size)) for start, end in ranges]
        found = {each: self._at_hand(each) for each in ranges}
        if runs := list(_runs(sorted(each for each, part in found.items() if part is None))):
            fetched = fetch_ranges(self.url, [(run[0][0], run[-1][1]) for run in runs])
            for run, content in zip(runs, fetched, strict=True):
                for start, end in run:
                    found[start, end] = part = content[start - run[0][0] : end - run[0][0]]
                    self._keep((start, end), part)
        return [found[each] or b"" for each in ranges]

    def _at_hand(self, wanted: Range) -> bytes | None:
        if wanted[0] == wanted[1]:
            return b""
        if (part := self._held.get(wanted)) is None and self._folder:
            with suppress(FileNotFoundError):
                part = (self._folder / "{}-{}".format(*wanted)).read_bytes()
        # A power cut may have left a file short.
        return part if part is not None and len(part) == wanted[1] - wanted[0] else None

    def _keep(self, place: Range, part: bytes) -> None:
        if self._folder:
            self._folder.mkdir(parents=True, exist_ok=True)
            (scratch := self._folder / uuid4().hex).write_bytes(part)
            with suppress(PermissionError):  # On Windows, while another worker reads the same.
                scratch.replace(self._folder / "{}-{}".format(*place))
        with self._lock:
            self._held_bytes += len(part) - len(self._held.get(place, b""))
            self._held[place] = part
            while self._held_bytes > REMEMBERED_BYTES:
                self._held_bytes -= len(self._held.popitem(last=False)[1])


def _runs(ranges: list[Range]) -> Iterator[list[Range]]:
    """Sorted ranges, in groups that follow each other but for a TIFF's padding."""
    run: list[Range] = []
    for start, end in ranges:
        if run and not 0 <= start - run[-1][1] <= 16:
            yield run
            run = []
        run.append((start, end))
    if run:
        yield run


def local_copy(url: Url) -> Path:
    """Fetched once for a run, or else once for this process."""
    size, version = remote_stamp(url)
    name = f"copy-{size}-{version}{url.suffix if url.suffix[1:].isalnum() else ''}"
    file = (url.cache or Path(_scratch(url).name)) / name
    file.parent.mkdir(parents=True, exist_ok=True)
    with unwatched(), FileLock(file.with_name("copy.lock")):
        if not (file.is_file() and file.stat().st_size == size):
            fetch_whole(url, scratch := file.with_name("copy.partial"))
            scratch.replace(file)
    return file


@lru_cache(maxsize=4)
def _scratch(url: Url) -> TemporaryDirectory[str]:
    return TemporaryDirectory(prefix="wsiseg-", ignore_cleanup_errors=True)
