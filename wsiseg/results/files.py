"""Writing files so that a crash or power cut leaves the old one or the new one, whole."""

import os
import shutil
import sys
import time
from collections.abc import Callable, Container, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

from filelock import FileLock, Timeout

from wsiseg.errors import UsageError

FLUSHES_AT_ONCE = 4
IS_WINDOWS = sys.platform == "win32"
# A virus scanner or a viewer holds a file open for a moment.
PAUSES_S = (0.01, 0.05, 0.2, 0.5) if IS_WINDOWS else ()
Flush = Callable[..., None]


def flush_to_disk(*paths: Path) -> None:
    """Windows flushes only what is open for writing, and has no such call for a folder."""
    for path in paths:
        if IS_WINDOWS and path.is_dir():
            continue
        descriptor = os.open(path, os.O_RDWR if IS_WINDOWS else os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


@contextmanager
def flushing() -> Iterator[Flush]:
    """A `flush_to_disk` that lets the work go on. The context ends when the disk has it all."""
    flushes: list[Future[None]] = []
    with ThreadPoolExecutor(FLUSHES_AT_ONCE) as pool:
        yield lambda *paths: flushes.append(pool.submit(flush_to_disk, *paths))
    for flush in flushes:
        flush.result()


def write_whole(path: Path, content: str | bytes) -> None:
    scratch = path.with_name(f".{path.name}.partial")
    scratch.write_bytes(
        content.encode(errors="backslashreplace") if isinstance(content, str) else content
    )
    flush_to_disk(scratch)
    try:
        move(scratch, path)
    except PermissionError:
        scratch.unlink()
        raise


def move(source: Path, target: Path) -> None:
    """In one step. On Windows that fails while another program has either of them open."""
    for pause_s in PAUSES_S:
        with suppress(PermissionError):
            source.replace(target)
            return
        time.sleep(pause_s)
    source.replace(target)


def is_held_open(path: Path) -> bool:
    """Whether another program keeps a file from being replaced, as Excel does on Windows."""
    try:
        if IS_WINDOWS and path.is_file():
            move(path, path)
    except PermissionError:
        return True
    return False


def name_aside(path: Path) -> str:
    """A free name for a file that is in the way, such as `regions.kept-20270105-2130.geojson`."""
    stem, dot, suffixes = path.name.partition(".")
    stem += time.strftime(".kept-%Y%m%d-%H%M")
    names = (f"{stem}{f'-{n}' if n > 1 else ''}{dot}{suffixes}" for n in count(1))
    return next(name for name in names if not os.path.lexists(path.with_name(name)))


def require_own_folder(out: Path, names: Container[str]) -> None:
    """Before long work: `out` is new, or holds only files of the kind that will be written."""
    if out.exists() and not (out.is_dir() and all(each.name in names for each in out.iterdir())):
        raise UsageError(f"{out} holds something else; choose another --out")


def remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


@contextmanager
def sole_writer(out: Path) -> Iterator[None]:
    """Lock an output folder. The system drops the lock when its holder dies, however it dies."""
    is_new = not out.exists()
    try:
        out.mkdir(parents=True, exist_ok=True)
        lock = FileLock(out / ".lock", blocking=False).acquire()
    except Timeout as error:
        raise UsageError(f"another wsiseg run is writing to {out}; wait for it to end") from error
    except OSError as error:
        raise UsageError(f"cannot write to {out}: {error.strerror}") from error
    try:
        with lock:
            yield
    except UsageError:
        if is_new and all(each.name == ".lock" for each in out.iterdir()):
            remove(out)
        raise
