"""From what the user typed to a list of slides, each once and each with a name of its own."""

import os
import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from wsiseg.batch.slide_list import LIST_SUFFIXES, SLIDE_SUFFIXES, SlideInput, read_slide_list
from wsiseg.errors import UsageError
from wsiseg.reports.tables import BATCH_FILES
from wsiseg.results.summary import SUMMARY_FILE
from wsiseg.slides.companions import dicom_series, files_of, is_dicom_mammogram, is_zarr
from wsiseg.slides.deepzoom_folder import dzi_of, is_tile_folder, tile_folder_around, why_no_slide

LONGEST_NAME_BYTES = 250


def gather_slides(
    inputs: Sequence[Path], out: Path, earlier: Mapping[str, str]
) -> dict[str, SlideInput]:
    """Slides by the names of their result folders. `earlier` gives those names by slide path."""
    return name_slides([slide for given in inputs for slide in _expand(given, out)], out, earlier)


def name_slides(
    mentioned: Sequence[SlideInput], out: Path, earlier: Mapping[str, str]
) -> dict[str, SlideInput]:
    slides: dict[object, SlideInput] = {}
    for slide in mentioned:
        # Links stay unresolved, because a link's own name is the one that the user knows.
        slide = replace(slide, path=_slide_file(Path(os.path.normpath(slide.path.absolute()))))
        key = (
            (slide.path.parent, series)
            if (series := dicom_series(slide.path))
            else os.path.realpath(slide.path)
        )
        slides[key] = _merged(slides[key], slide) if key in slides else slide
    if not slides:
        raise UsageError("name at least one slide, folder or slide list")
    named = _named(list(slides.values()), earlier)
    for name in named:
        if (out / name).is_file() or is_zarr(out / name):
            raise UsageError(
                f"the results would take the place of {out / name}; choose another --out"
            )
    return named


def _expand(given: Path, out: Path) -> list[SlideInput]:
    if _is_searched(given) and not tile_folder_around(given):
        found = [SlideInput(path) for path in _walk(given, {out.resolve()} - {given.resolve()})]
        if not found:
            raise UsageError(
                f"{given} holds no slides (files ending in {', '.join(SLIDE_SUFFIXES)})"
            )
        return found
    if given.suffix.lower() in LIST_SUFFIXES:
        if not given.is_file():
            raise UsageError(f"{given}: no such file")
        return read_slide_list(given)
    return [SlideInput(given)]


def _is_searched(path: Path) -> bool:
    """Any other folder is one slide."""
    return path.is_dir() and not is_zarr(path) and not is_tile_folder(path)


def _slide_file(path: Path) -> Path:
    """A folder of tiles stands for its `.dzi`. Without one it stays, and its row says why."""
    if folder := tile_folder_around(path):
        raise UsageError(f"{path} is no slide, but a part of {folder}: {why_no_slide(folder)}")
    return (dzi_of(path) or path) if is_tile_folder(path) else path


def _walk(folder: Path, seen: set[Path]) -> Iterator[Path]:
    if folder.resolve() in seen:
        return
    seen.add(folder.resolve())
    try:
        entries = sorted(path for path in folder.iterdir() if not path.name.startswith("."))
    except OSError:
        yield folder  # It gets a row that says why it could not be opened.
        return
    if (folder / SUMMARY_FILE).is_file() and (folder / "tissue.ome.zarr").is_dir():
        return
    parts = {path.with_suffix("") for path in entries if path.suffix.lower() == ".mrxs"}
    for index in (path for path in entries if path.suffix.lower() in (".vms", ".vmu")):
        parts.update(files_of(index)[1:])
    for path in entries:
        if path in parts:
            continue
        if _is_searched(path):
            yield from _walk(path, seen)
        elif path.suffix.lower() in SLIDE_SUFFIXES or path.is_dir() or _is_unmarked_dicom(path):
            yield path


def _is_unmarked_dicom(path: Path) -> bool:
    return os.access(path, os.R_OK) and (bool(dicom_series(path)) or is_dicom_mammogram(path))


def _merged(first: SlideInput, second: SlideInput) -> SlideInput:
    """A slide given twice is done once, if the two mentions do not contradict each other."""
    for key in ("name", "mpp", "case", "regions", "label"):
        one, other = getattr(first, key), getattr(second, key)
        if one and other and one != other:
            raise UsageError(f"{first.path} is listed twice, with {key} '{one}' and '{other}'")
        first = replace(first, **{key: one or other})
    return first


def _named(slides: list[SlideInput], earlier: Mapping[str, str]) -> dict[str, SlideInput]:
    """A slide keeps the name that it had. Two of one name take their folders' names in front."""
    plain = Counter(_folded(_safe(slide.name or slide.path.name)) for slide in slides)
    taken = {_folded(name): None for name in BATCH_FILES}
    names: dict[SlideInput, str] = {}
    fixed = {slide: slide.name or earlier.get(str(slide.path)) for slide in slides}
    for slide in sorted(slides, key=lambda slide: (not slide.name, not fixed[slide], slide.path)):
        if slide.name and _folded(_safe(slide.name)) in taken:
            raise UsageError(
                f"the name '{slide.name}' is used twice, or is that of one of the batch's own files"
            )
        parts = slide.path.parts[1:]
        shared = plain[_folded(_safe(slide.path.name))] > 1
        options = [fixed[slide]] if fixed[slide] else []
        options += ["__".join(parts[-depth:]) for depth in range(1 + shared, len(parts) + 1)]
        options += [
            f"{slide.path.name} ({number})"
            for number in range(2, 2 + plain[_folded(_safe(slide.path.name))])
        ]
        names[slide] = next(
            name for option in options if _folded(name := _safe(str(option))) not in taken
        )
        taken[_folded(names[slide])] = None
    return {names[slide]: slide for slide in slides}


def _safe(name: str) -> str:
    """A name that is one folder, and not a hidden one."""
    name = re.sub(r"^\.|[/\\\x00-\x1f\ud800-\udfff]", "_", name)
    return name.encode()[-LONGEST_NAME_BYTES:].decode(errors="ignore")


def _folded(name: str) -> str:
    """Some file systems ignore letter case and how accents are composed."""
    return unicodedata.normalize("NFC", name).casefold()
