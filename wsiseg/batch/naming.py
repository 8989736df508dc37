"""Gives each slide the name of its result's folder. A slide that has moved keeps its result."""

import os
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, count
from pathlib import Path

from wsiseg.batch.adoption import content_of
from wsiseg.batch.own_files import BATCH_FILES
from wsiseg.batch.slide_list import SlideInput
from wsiseg.errors import SlideError, UsageError
from wsiseg.layers import NOT_IN_A_NAME
from wsiseg.results.record import Record
from wsiseg.slides.identity import file_sizes
from wsiseg.slides.location import Location, is_here, is_url, location
from wsiseg.slides.multifile import is_zarr
from wsiseg.slides.opening import slide_files

LONGEST_NAME_BYTES = 250


@dataclass(frozen=True)
class Names:
    slides: dict[str, SlideInput]
    # By its new name, the one under which a slide's result is stored now.
    renamed: dict[str, str]


def with_known_paths(slides: Sequence[SlideInput], record: Record) -> list[SlideInput]:
    """An id without its extension still means the same slide while that file is away."""
    paths = (entry.path for entry in record.slides.values())
    known = {os.path.splitext(it)[0].removesuffix(".ome").casefold(): it for it in paths}  # noqa: PTH122
    return [
        replace(slide, path=location(path))
        if (path := known.get(str(slide.path).casefold())) and not is_here(slide.path)
        else slide
        for slide in slides
    ]


def name_slides(slides: Sequence[SlideInput], record: Record) -> Names:
    """Two of one name take their folders' names in front, whichever run each came in."""
    earlier = _earlier_names(slides, record)
    paths = record.forgotten | {name: entry.path for name, entry in record.slides.items()}
    stored = {_folded(name): name for name in (*record.copies, *paths)}
    taken = {_folded(name) for name in BATCH_FILES}
    plain = Counter(_folded(_safe(slide.name or slide.path.name)) for slide in slides)
    kept = {
        slide: name for slide, name in earlier.items() if _still_fits(name, paths[name], slide.path)
    }
    names: dict[SlideInput, str] = {}
    for slide in sorted(slides, key=lambda it: (not it.name, it not in kept, it.path.parts)):
        if slide.name:
            name = _safe(slide.name)
            if _folded(name) in taken:
                raise UsageError(
                    f"the name '{name}' is used twice, or is that of one of the batch's own files"
                )
            names[slide] = stored.get(_folded(name), name)
            if names[slide] != earlier.get(slide):
                _require_no_other_slide(names[slide], slide, record)
        else:
            options = _options(slide.path, plain[_folded(_safe(slide.path.name))] > 1)
            free = (it for it in options if stored.get(_folded(it)) in (None, earlier.get(slide)))
            wanted = chain([kept[slide]] if slide in kept else [], free)
            names[slide] = next(name for name in wanted if _folded(name) not in taken)
        taken.add(_folded(names[slide]))
    renamed = {
        names[slide]: old
        for slide, old in earlier.items()
        if old in record.slides and names[slide] != stored.get(_folded(names[slide]))
    }
    return Names({names[slide]: slide for slide in slides}, renamed)


def _require_no_other_slide(name: str, slide: SlideInput, record: Record) -> None:
    entry = record.slides.get(name)
    if entry and entry.content_hash and entry.content_hash != content_of(slide.path):
        raise UsageError(
            f"'{name}' names the result of {entry.path}, so {slide.path} needs another name; "
            f"to replace that result, first run `wsiseg report OUT --forget {name}`"
        )


def _earlier_names(slides: Sequence[SlideInput], record: Record) -> dict[SlideInput, str]:
    """A slide is known by its content first, since another may have taken its old place."""
    by_path = {path: name for name, path in record.forgotten.items()}
    by_path |= {entry.path: name for name, entry in reversed(record.slides.items())}
    names = {slide: by_path[str(slide.path)] for slide in slides if str(slide.path) in by_path}
    given, displaced = {str(slide.path) for slide in slides}, set()
    by_size, unfinished = defaultdict(list), defaultdict(list)
    for name, entry in record.slides.items():
        if entry.is_rescanned:
            displaced.add(name)
        if entry.content_hash and (entry.is_rescanned or entry.path not in given):
            by_size[entry.bytes].append(name)
        elif entry.path not in given and not (is_url(entry.path) or os.path.lexists(entry.path)):
            unfinished[_folded(Path(entry.path).name or name)].append(name)
    moved: dict[SlideInput, str] = {}
    for slide in [it for it in slides if it not in names or names[it] in displaced]:
        candidates = by_size.get(_size(slide.path), []) if by_size else []
        # Without a result there is no content to go by, as where a list had a wrong path.
        alike = unfinished[_folded(slide.path.name)] or unfinished[_folded(slide.path.stem)]
        if candidates and (old := _moved_from(slide.path, candidates, record)):
            moved[slide] = old
            candidates.remove(old)
        elif len(alike) == 1 and slide not in names:
            names[slide] = alike.pop()
    claimed = {*moved.values()}
    return {slide: name for slide, name in names.items() if name not in claimed} | moved


def _moved_from(path: Location, names: list[str], record: Record) -> str | None:
    """A second file of another name is a copy, and gets a result of its own."""
    content = content_of(path)
    same = {n: it for n in names if (it := record.slides[n]).content_hash == content}
    namesakes = (name for name, it in same.items() if location(it.path).name == path.name)
    gone = (name for name, it in same.items() if it.is_rescanned or not is_here(location(it.path)))
    return next(chain(namesakes, gone), None)


def _size(path: Location) -> int | None:
    try:
        return sum(file_sizes(slide_files(path)).values())
    except SlideError, OSError:
        return None


def _still_fits(name: str, old_path: str, path: Location) -> bool:
    """A name that came from the file's follows it, since a file is often renamed to correct it."""
    old = location(old_path).name
    return old == path.name or bool(old and not name.endswith(_safe(old)))


def _options(path: Location, is_shared: bool) -> Iterator[str]:
    parts = path.parts[1:]
    for depth in range(1 + is_shared, len(parts) + 1):
        yield _safe("__".join(parts[-depth:]))
    for number in count(2):
        yield _safe(f"{path.name} ({number})")


def require_vacant(out: Path, names: Iterable[str], record: Record) -> None:
    known = {_folded(name) for name in (*record.slides, *record.copies, *record.forgotten)}
    for folder in (out / name for name in names if os.path.lexists(out / name)):
        is_own = folder.is_dir() and (_folded(folder.name) in known or not any(folder.iterdir()))
        if is_zarr(folder) or not is_own:
            raise UsageError(f"the results would take the place of {folder}; choose another --out")


def _safe(name: str) -> str:
    """A name that is one folder, and not a hidden one."""
    name = NOT_IN_A_NAME.sub("_", name)
    return name.encode()[-LONGEST_NAME_BYTES:].decode(errors="ignore")


def _folded(name: str) -> str:
    """Some file systems ignore letter case and how accents are composed."""
    return unicodedata.normalize("NFC", name).casefold()
