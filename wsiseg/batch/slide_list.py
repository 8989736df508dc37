"""Reads a list of slides: which column means what, and which file each row names."""

import logging
import re
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cache, cached_property
from pathlib import Path

from wsiseg.batch.list_cells import Lines, is_workbook, readings
from wsiseg.errors import UsageError
from wsiseg.notices import NOTICE
from wsiseg.results.cases import CASE_COLUMNS
from wsiseg.results.rows import SLIDE_COLUMNS
from wsiseg.slides.formats import SLIDE_SUFFIXES
from wsiseg.slides.location import Location, Url, is_url, location, without_secrets
from wsiseg.slides.pixel_size import STATED_MPP

log = logging.getLogger(__name__)

HEADER_WITHIN_ROWS = 30
NUMBERED = ("", "id", "no", "nr", "num", "number")
# Headings for each column, best first, in lower case and without spaces or punctuation.
HEADINGS = {
    "path": ("path", "filepath", "slidepath", "wsipath", "imagepath",
             "file", "filename", "slidefile", "slide", "wsi", "image", "slideid", "imageid"),
    "name": ("name", "slidename"),
    "mpp": ("mpp", "umpx", "umperpx", "umpixel", "umperpixel", "micronsperpixel",
            "pixelsize", "pixelsizeum", "pixelsizeumpx", "mppumpx", "spacing",
            "resolutionum", "resolutionumpx", "resolutionumpixel", "resolutionmpp", "resolution"),
    "case": tuple(
        word + ending for word in ("case", "accession", "patient") for ending in NUMBERED
    ),
    "regions": ("regions", "mask"),
    "bed": ("bed", "tumourbed", "tumorbed"),
}  # fmt: skip
LABEL_HEADINGS = {"label": ("label", "truth", "groundtruth", "class", "diagnosis")}
# The whole cell, since "Total colectomy" is a specimen.
TOTAL_ROW = re.compile(
    r"(grand |sub ?)?(totals?|sum|count)"
    r"([\W\d]|\b(n|no|number|count|of|(slide|case|file|image|row|patient)s?)\b)*",
    re.IGNORECASE,
)
# Under `resolution`, a number from this on may as well be a magnification.
LEAST_MAGNIFICATION = 4
Headings = Mapping[str, tuple[str, ...]]


@dataclass(frozen=True, eq=False)
class SlideList:
    path: Path
    # The heading that was taken for each key of HEADINGS, and the others.
    used: dict[str, str]
    carried: tuple[str, ...]

    @cached_property
    def place(self) -> str:
        return str(self.path.resolve())

    @property
    def description(self) -> str:
        used = (f"'{heading}' as {key}" for key, heading in self.used.items())
        carried = ", ".join(f"'{heading}'" for heading in self.carried)
        return f"{self.path.name}: {', '.join(used)}" + (carried and f"; {carried} carried along")


@dataclass(frozen=True)
class SlideInput:
    path: Location
    name: str | None = None
    mpp: float | None = None
    case: str | None = None
    regions: Path | None = None
    label: str | None = None
    bed: Path | None = None
    # The list's other columns, by their headings in the tables.
    columns: Mapping[str, str] = field(default_factory=dict, compare=False)
    origin: SlideList | None = field(default=None, compare=False)


def read_slide_list(path: Path, labelled: bool = False) -> list[SlideInput]:
    """Paths in the list are relative to the list."""
    columns, header, lines = _table(path, HEADINGS | LABEL_HEADINGS if labelled else HEADINGS)
    carried = _carried(header, columns)
    used = {key: header[index] for key, index in columns.items()} if header else {}
    origin, slides, slides_in = SlideList(path, used, (*carried,)), [], cache(_slides_by_stem)
    for line, cells in lines:
        cells += [""] * (len(header) - len(cells))
        row, place = {key: cells[index] for key, index in columns.items()}, f"{path}, line {line}"
        file = location(row["path"]) if is_url(row["path"]) else None
        if row["path"] and not file:
            file = _slide_file(_beside(path, row["path"]), slides_in, place)
        if TOTAL_ROW.fullmatch(next(filter(None, cells))) and not (file and _names_a_slide(file)):
            log.log(NOTICE, "%s is a total, and is passed over", place)
            continue
        if file is None:
            raise UsageError(f"{place}: the slide's path is empty")
        slides.append(
            SlideInput(
                path=file,
                name=row.get("name") or None,
                mpp=_pixel_size(row["mpp"], used["mpp"], place) if row.get("mpp") else None,
                # A no-break space would make a second case that looks like the first.
                case=" ".join(row.get("case", "").split()) or None,
                regions=_beside(path, row["regions"]) if row.get("regions") else None,
                label=row.get("label") or None,
                bed=_beside(path, row["bed"]) if row.get("bed") else None,
                columns={
                    heading: without_secrets(cells[index]) for heading, index in carried.items()
                },
                origin=origin,
            )
        )
    if not slides:
        raise UsageError(f"{path} lists no slides")
    return slides


def _table(path: Path, known: Headings) -> tuple[dict[str, int], list[str], Lines]:
    """The columns, header and rows, in the reading that gives the most known headings."""
    read = readings(path)
    headers = [
        (columns, lines[index:], name)
        for name, lines in read.items()
        for index, (_, cells) in enumerate(lines[:HEADER_WITHIN_ROWS])
        if "path" in (columns := _columns(cells, known))
    ]
    if not headers:
        return {"path": 0}, [], _bare_paths(path, next(iter(read.values()), []))
    if is_workbook(path) and len(sheets := sorted({name for *_, name in headers})) > 1:
        raise UsageError(
            f"{path} lists slides on the sheets '{sheets[0]}' and '{sheets[1]}'; "
            "save the one to use as a file of its own"
        )
    columns, ((_, header), *lines), _ = max(
        headers, key=lambda found: (len(found[0]), len(found[1][0][1]))
    )
    _check_headings(path, header, columns)
    for line, cells in lines:
        if any(cells[len(header) :]):
            raise UsageError(
                f"{path}, line {line} has more cells than the header; "
                "quote any value that holds the separator"
            )
    return columns, header, [line for line in lines if line[1] != header]


def _carried(header: list[str], columns: dict[str, int]) -> dict[str, int]:
    """By a heading that none of wsiseg's own columns has."""
    taken, carried = {*SLIDE_COLUMNS, *CASE_COLUMNS}, {}
    for index, heading in enumerate(header):
        if heading and index not in columns.values():
            while heading.casefold() in taken:
                heading = f"list_{heading}"
            taken.add(heading.casefold())
            carried[heading] = index
    return carried


def _plain(heading: str) -> str:
    return re.sub(r"[^a-z0-9]", "", heading.lower().replace("µ", "u").replace("μ", "u"))


def _columns(cells: list[str], known: Headings) -> dict[str, int]:
    plain = [_plain(cell) for cell in cells]
    columns = {
        key: plain.index(found[0])
        for key, headings in known.items()
        if (found := [heading for heading in headings if heading in plain])
    }
    return columns


def _check_headings(path: Path, header: list[str], columns: dict[str, int]) -> None:
    """A pixel size that was passed over would give areas that are wrong and look right."""
    plain = [_plain(cell) for cell in header]
    for index in columns.values():
        if plain.count(plain[index]) > 1:
            raise UsageError(f"{path} has two columns headed '{header[index]}'")
    for index, heading in enumerate(plain):
        if index != columns.get("mpp") and re.search(
            "mpp|micron|pixelsize|umpx|umpi|umper", heading
        ):
            raise UsageError(
                f"{path}: is '{header[index]}' the pixel size? Head just one column 'mpp'"
            )


def _bare_paths(path: Path, lines: Lines) -> Lines:
    if all(
        not any(cells[1:])
        and (
            is_url(cells[0])
            or cells[0].lower().rstrip("/").endswith(SLIDE_SUFFIXES)
            or TOTAL_ROW.fullmatch(cells[0])
        )
        for _, cells in lines
    ):
        return lines
    raise UsageError(
        f"{path} needs a header with a 'path' column, "
        "and may add 'name', 'mpp', 'case', 'regions' and 'bed'"
    )


def _names_a_slide(path: Location) -> bool:
    return isinstance(path, Url) or path.suffix.lower() in SLIDE_SUFFIXES or path.is_file()


def _slide_file(
    path: Path, slides_in: Callable[[Path], Mapping[str, list[Path]]], place: str
) -> Path:
    """A slide's id is often its file's name without the extension."""
    if _names_a_slide(path):
        return path
    first, *others = slides_in(path.parent).get(path.name.casefold(), [path])
    if others:
        raise UsageError(f"{place}: is '{path.name}' {first.name} or {others[0].name}?")
    return first


def _slides_by_stem(folder: Path) -> dict[str, list[Path]]:
    slides = defaultdict(list)
    for file in sorted(folder.glob("*.*")):
        if file.suffix.lower() in SLIDE_SUFFIXES:
            slides[file.stem.casefold().removesuffix(".ome")].append(file)
    return slides


def _beside(list_path: Path, cell: str) -> Path:
    return list_path.parent / Path(cell.replace("\\", "/")).expanduser()


def _pixel_size(cell: str, heading: str, place: str) -> float:
    # No pixel size reaches a thousand, so a comma can only be a decimal one.
    number = re.fullmatch(
        r"'?\+?(\d*[.,]?\d+(?:e[-+]?\d+)?)\s*(?:[uµμ]m(?:/px|/pixel)?)?", cell, re.IGNORECASE
    )
    mpp = float(number[1].replace(",", ".")) if number else 0
    if not STATED_MPP[0] <= mpp <= STATED_MPP[1]:
        raise UsageError(
            f"{place}: '{cell}' is not a pixel size in µm, such as 0.25; "
            "leave it empty to use the file's"
        )
    if _plain(heading) == "resolution" and mpp >= LEAST_MAGNIFICATION and cell[-1].isdigit():
        raise UsageError(f"{place}: is the resolution '{cell}' in µm/px? If so, head it 'mpp'")
    return mpp
