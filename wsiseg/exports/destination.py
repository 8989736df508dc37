"""Where exports go, and how each gets there whole without harming a slide or a result."""

import os
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from wsiseg.errors import UsageError
from wsiseg.results.files import flush_to_disk
from wsiseg.results.result import Result
from wsiseg.results.summary import read_summary
from wsiseg.slides.multifile import files_of, is_zarr


def target_of(name: str, out: Path, needs_folder: bool) -> Path:
    is_folder = out.is_dir() and not is_zarr(out)
    if needs_folder and out.exists() and not is_folder:
        raise UsageError(f"these slides need a folder to go in, and {out} is not a plain folder")
    return out / name if is_folder or needs_folder else out


def check_targets(targets: Sequence[Path], results: Sequence[Result], overwrite: bool) -> None:
    slides = {file.resolve() for result in results for file in _slide_files(result)}
    kept = slides | {result.folder for result in results}
    around_kept = {folder for path in kept for folder in path.parents}
    for target in targets:
        real = target.resolve()
        for place in (real, *real.parents):
            if place in slides:
                raise UsageError(
                    f"{target} would write over the slide {place}; choose another path"
                )
            if _is_result(place):
                raise UsageError(f"{target} lies in the result {place}; choose another path")
        if real in around_kept:
            raise UsageError(f"{target} holds a slide or a result; choose another path")
        if os.path.lexists(target) and not overwrite:
            raise UsageError(f"{target} exists already; add --overwrite to replace it")
        if target.exists() and not (target.is_file() or is_zarr(target)):
            raise UsageError(f"{target} is neither a file nor a Zarr store, so it is not replaced")


def _slide_files(result: Result) -> tuple[Path, ...]:
    if source := result.summary.provenance.source:
        with suppress(OSError):  # The slide may have moved.
            return files_of(Path(source.path))
    return ()


def _is_result(folder: Path) -> bool:
    with suppress(UsageError, OSError):
        return bool(read_summary(folder))
    return False


@contextmanager
def written_whole(target: Path, flushes: bool = True) -> Iterator[Path]:
    """A hidden path beside `target`, which takes its place only if the writing ends well."""
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(".partial", ".wsiseg-", target.parent) as folder:
        scratch = Path(folder, "new")
        yield scratch
        if flushes:
            flush_to_disk(*scratch.rglob("*"), scratch)
        # Only a file can replace a file in one step.
        if os.path.lexists(target) and (target.is_dir() or scratch.is_dir()):
            target.rename(Path(folder, "old"))
        scratch.replace(target)
