"""Finds a data set's files and their partners, whatever their letter case."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from wsiseg.errors import UsageError
from wsiseg.slides.deepzoom_folder import dzi_of, is_tile_folder, why_no_slide


def subfolder(folder: Path, *names: str) -> Path:
    """The shallowest folder of one of these names, since archives unpack into a folder or not."""
    if not folder.is_dir():
        raise UsageError(f"{folder}: no such folder")
    wanted = {name.lower() for name in names}
    for pattern in ("*/", "*/*/", "*/*/*/"):
        for path in sorted(folder.glob(pattern)):
            if path.name.lower() in wanted and "__MACOSX" not in path.parts:
                return path
    raise UsageError(f"{folder} has no folder named {' or '.join(names)}")


def by_stem(folder: Path, suffixes: Sequence[str]) -> dict[str, Path]:
    """The files in and below a folder, by their names in lower case without the suffix."""
    if not folder.is_dir():
        raise UsageError(f"{folder}: no such folder")
    files: dict[str, Path] = {}
    for path in _entries(folder):
        if ".dzi" in suffixes and is_tile_folder(path) and (path == folder or not dzi_of(path)):
            raise UsageError(f"{path}: {why_no_slide(path)}")
        if path.suffix.lower() in suffixes and path.is_file():
            stem = path.stem.lower().removesuffix(".ome")
            if stem in files:
                raise UsageError(f"{files[stem]} and {path} have one name; remove or rename one")
            files[stem] = path
    return files


def _entries(folder: Path) -> Iterator[Path]:
    """A folder and all that is below it, but for what is hidden and a DeepZoom slide's tiles."""
    yield folder
    if is_tile_folder(folder):
        return
    for path in sorted(folder.glob("[!.]*")):
        yield from _entries(path) if path.is_dir(follow_symlinks=False) else [path]


def paired(
    images: dict[str, Path], partners: dict[str, Path], what: str, endings: Sequence[str] = ("",)
) -> list[tuple[Path, Path]]:
    """Each image with the file named after it, with one of `endings`. Neither may be missing."""
    pairs = []
    for stem, image in images.items():
        names = [image.name.lower(), *(stem + ending for ending in endings)]
        found = {partners[name] for name in names if name in partners}
        if len(found) != 1:
            count = "more than one" if found else "no"
            raise UsageError(f"{image} has {count} {what} named after it")
        pairs.append((image, found.pop()))
    if alone := sorted(set(partners.values()) - {partner for _, partner in pairs}):
        raise UsageError(f"{alone[0]} has no image of its name")
    return pairs
