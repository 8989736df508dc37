"""From what the user typed to a list of slides, each once."""

import logging
import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from wsiseg.batch.arrays import is_array, saved_array
from wsiseg.batch.list_cells import LIST_SUFFIXES
from wsiseg.batch.slide_list import SlideInput, read_slide_list
from wsiseg.errors import UsageError
from wsiseg.notices import NOTICE, some_of
from wsiseg.results.summary import SUMMARY_FILE
from wsiseg.slides.deepzoom_folder import dzi_of, is_tile_folder, tile_folder_around, why_no_slide
from wsiseg.slides.formats import (
    CZI_MAGIC,
    PICTURE_SUFFIXES,
    READ_SUFFIXES,
    SCANNER_SUFFIXES,
    SLIDE_SUFFIXES,
    TIFF_MAGIC,
    magic_of,
)
from wsiseg.slides.location import Location, Url, location
from wsiseg.slides.multifile import dicom_series, files_of, is_dicom_mammogram, is_zarr, vsi_folder
from wsiseg.slides.slide import Slide
from wsiseg.slides.source import NOT_THE_SLIDE

log = logging.getLogger(__name__)

ARCHIVE_SUFFIXES = (".zip", ".7z", ".rar", ".tar", ".gz", ".tgz")


def given_inputs(inputs: object, mpp: float | None, out: Path) -> list[SlideInput]:
    """Each may yet be a folder or a list. Arrays are saved in `out`."""
    is_several = isinstance(inputs, Iterable) and not (isinstance(inputs, str) or is_array(inputs))
    given = []
    for each in inputs if is_several else [inputs]:  # type: ignore[attr-defined]
        if isinstance(each, Slide):
            given.append(SlideInput(each.path, mpp=each.stated_mpp))
        elif is_array(each):
            if mpp is None:
                raise UsageError("an array has no pixel size; give its µm/px as `mpp`")
            given.append(SlideInput(saved_array(each, out), mpp=mpp))
        elif isinstance(each, str | os.PathLike):
            given.append(SlideInput(location(os.fspath(each))))
        else:
            raise UsageError(f"a {type(each).__name__} is no path, URL, slide or array")
    return given


def gather_slides(inputs: Sequence[SlideInput], out: Path) -> list[SlideInput]:
    return each_once([slide for given in inputs for slide in _expand(given, out)])


def is_one_slide(inputs: Sequence[SlideInput], slides: Sequence[SlideInput]) -> bool:
    """A folder or a list means the same however many slides it happens to hold."""
    is_searched = any(_is_searched(each.path) for each in inputs)
    return len(slides) == 1 and not (slides[0].origin or is_searched)


def each_once(mentioned: Sequence[SlideInput]) -> list[SlideInput]:
    slides: dict[object, SlideInput] = {}
    for slide in mentioned:
        key: object = slide.path
        if isinstance(slide.path, Path):
            # Links stay unresolved, because a link's own name is the one that the user knows.
            path = _slide_file(Path(os.path.normpath(slide.path.absolute())))
            slide, series = replace(slide, path=path), dicom_series(path)
            key = (path.parent, series) if series else os.path.realpath(path)
        slides[key] = _merged(slides[key], slide) if key in slides else slide
    if not slides:
        raise UsageError("name at least one slide, folder or slide list")
    return list(slides.values())


def _expand(slide: SlideInput, out: Path) -> list[SlideInput]:
    if isinstance(given := slide.path, Url):
        return [slide]
    if _is_searched(given) and not tile_folder_around(given):
        found = [SlideInput(path) for path in _walk(given, {out.resolve()} - {given.resolve()})]
        if not found:
            raise UsageError(
                f"{given} holds no slides (files ending in {', '.join(READ_SUFFIXES)})"
            )
        return found
    if given.suffix.lower() in LIST_SUFFIXES:
        if not given.is_file():
            raise UsageError(f"{given}: no such file")
        return read_slide_list(given)
    return [slide]


def _is_searched(path: Location) -> bool:
    """Any other folder is one slide."""
    return (
        isinstance(path, Path) and path.is_dir() and not is_zarr(path) and not is_tile_folder(path)
    )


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
    parts.update(vsi_folder(path) for path in entries if path.suffix.lower() == ".vsi")
    scans = {path.stem for path in entries if path.suffix.lower() in SCANNER_SUFFIXES}
    passed = [it for it in entries if it not in parts and _is_preview(it, scans)]
    passed += [path for path in entries if path.suffix.lower() in ARCHIVE_SUFFIXES]
    if passed:
        names = some_of([path.name for path in passed])
        log.log(NOTICE, "passed over in %s, as previews or archives: %s", folder, names)
    parts.update(passed)
    for path in entries:
        if path in parts:
            continue
        if _is_searched(path):
            yield from _walk(path, seen)
        elif path.suffix.lower() in SLIDE_SUFFIXES or path.is_dir() or _is_unmarked_slide(path):
            yield path


def _is_preview(path: Path, scans: set[str]) -> bool:
    """A picture that is named as one, or after a scanner's file beside it."""
    is_picture = path.suffix.lower() in PICTURE_SUFFIXES
    is_named_after = path.stem in scans or Path(path.stem).stem in scans
    return is_picture and (is_named_after or bool(NOT_THE_SLIDE.search(path.stem)))


def _is_unmarked_slide(path: Path) -> bool:
    if not (path.is_file() and os.access(path, os.R_OK)):
        return False
    is_dicom = bool(dicom_series(path)) or is_dicom_mammogram(path)
    return is_dicom or magic_of(path).startswith((*TIFF_MAGIC, CZI_MAGIC))


def _merged(first: SlideInput, second: SlideInput) -> SlideInput:
    """A slide given twice is done once, if the two mentions do not contradict each other."""
    if getattr(first.path, "whole", None) != getattr(second.path, "whole", None):
        raise UsageError(
            f"two URLs differ only in what follows {first.path}, which is never stored; "
            "give each an output folder of its own"
        )
    for key in ("name", "mpp", "case", "regions", "bed", "label"):
        one, other = getattr(first, key), getattr(second, key)
        if one and other and one != other:
            raise UsageError(f"{first.path} is listed twice, with {key} '{one}' and '{other}'")
        first = replace(first, **{key: one or other})
    columns = {**second.columns, **first.columns}
    return replace(first, columns=columns, origin=first.origin or second.origin)
