"""Finds each slide's file of regions, and says what its areas are taken for."""

import logging
from collections import defaultdict
from collections.abc import Iterable, Mapping
from pathlib import Path

from wsiseg.errors import UsageError
from wsiseg.notices import NOTICE, some_of
from wsiseg.slides.annotations import ANNOTATION_SUFFIXES
from wsiseg.slides.formats import MASK_SUFFIXES
from wsiseg.slides.location import Location, Url

log = logging.getLogger(__name__)


def match_regions(
    given: Path | None,
    slides: Mapping[str, Location],
    is_one_slide: bool,
    earlier_owners: Mapping[Path, str],
    takes_masks: bool,
) -> dict[str, Path]:
    """`given` is one slide's file, or a folder of files that are named after their slides."""
    if given is None or not slides:
        return {}
    if given.is_file():
        if is_one_slide:
            return dict.fromkeys(slides, given)
        raise UsageError(
            f"{given} was drawn on one slide; name that slide alone, or give a "
            "folder of files named after their slides"
        )
    if not given.is_dir():
        raise UsageError(f"{given}: no such file")
    # Pictures beside the slides are slides or their thumbnails, not masks.
    has_masks = takes_masks and all(
        isinstance(path, Url) or path.parent.resolve() != given.resolve()
        for path in slides.values()
    )
    suffixes = (*ANNOTATION_SUFFIXES, *MASK_SUFFIXES) if has_masks else ANNOTATION_SUFFIXES
    by_stem = defaultdict(list)
    for file in sorted(given.iterdir()):
        if file.suffix.lower() in suffixes and not file.name.startswith("."):
            by_stem[file.stem.casefold()].append(file)
    found: dict[str, Path] = {}
    owners: dict[Path, str] = {}
    for name, path in slides.items():
        stems = (each.casefold() for each in (name, Path(name).stem, path.name, path.stem))
        if files := next((by_stem[stem] for stem in stems if stem in by_stem), None):
            found[name] = file = _one_of(files, name)
            if file.stem.casefold() != name.casefold():
                owners.setdefault(file, earlier_owners.get(file.absolute(), name))
            if (other := owners.setdefault(file, name)) != name:
                raise UsageError(
                    f"{file} could be for {other} or for {name}; "
                    f"name each file in full, such as {name}{file.suffix}"
                )
    if not found:
        raise UsageError(f"{given} holds no file named after one of the slides")
    if without := [name for name in slides if name not in found]:
        log.warning("%s holds no regions for %s", given, some_of(without))
    return found


def _one_of(files: list[Path], slide: str) -> Path:
    """Outlines go before a mask."""
    files = [file for file in files if file.suffix.lower() in ANNOTATION_SUFFIXES] or files
    if len(files) > 1:
        raise UsageError(f"{files[0]} and {files[1].name} are both named after {slide}; keep one")
    return files[0]


def say_what_for(uses: Iterable[tuple[Path, str]]) -> None:
    files = defaultdict(list)
    for path, use in uses:
        files[use].append(path.name)
    for use, names in files.items():
        log.log(NOTICE, "%s: %s", some_of(names), use)
