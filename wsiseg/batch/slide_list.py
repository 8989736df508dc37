"""Reads a list of slides from CSV or TSV, as spreadsheets save it."""

import csv
import io
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from wsiseg.errors import UsageError
from wsiseg.slides.pixel_size import STATED_MPP

LIST_SUFFIXES = (".csv", ".tsv", ".txt")
SLIDE_SUFFIXES = (
    *(".svs", ".ndpi", ".mrxs", ".scn", ".bif", ".vms", ".vmu", ".svslide", ".czi", ".avs", ".dcm"),
    *(".tif", ".tiff", ".btf", ".png", ".jpg", ".jpeg", ".bmp", ".pgm", ".dicom", ".zarr"),
    ".dzi",
)
MAX_LIST_BYTES = 50_000_000
HEADER_WITHIN_ROWS = 30
# Headings for each column, best first, in lower case and without spaces or punctuation.
HEADINGS = {
    "path": ("path", "filepath", "slidepath", "wsipath", "imagepath",
             "file", "filename", "slide", "wsi", "image", "slideid"),
    "name": ("name", "slidename"),
    "mpp": ("mpp", "umpx", "umperpx", "umpixel", "umperpixel", "micronsperpixel",
            "pixelsize", "pixelsizeum", "pixelsizeumpx", "mppumpx", "spacing"),
    "case": ("case", "caseid"),
    "regions": ("regions", "mask"),
}  # fmt: skip
LABEL_HEADINGS = {"label": ("label", "truth", "groundtruth", "class", "diagnosis")}
Headings = Mapping[str, tuple[str, ...]]
Rows = list[tuple[int, list[str]]]


@dataclass(frozen=True)
class SlideInput:
    path: Path
    name: str | None = None
    mpp: float | None = None
    case: str | None = None
    regions: Path | None = None
    label: str | None = None


def read_slide_list(path: Path, labelled: bool = False) -> list[SlideInput]:
    """Paths in the list are relative to the list."""
    columns, rows = _table(path, HEADINGS | LABEL_HEADINGS if labelled else HEADINGS)
    slides = []
    for line, cells in rows:
        row = {key: cells[index] if index < len(cells) else "" for key, index in columns.items()}
        if not row["path"]:
            raise UsageError(f"{path}, line {line}: the slide's path is empty")
        slides.append(
            SlideInput(
                path=_beside(path, row["path"]),
                name=row.get("name") or None,
                mpp=_pixel_size(row["mpp"], f"{path}, line {line}") if row.get("mpp") else None,
                case=row.get("case") or None,
                regions=_beside(path, row["regions"]) if row.get("regions") else None,
                label=row.get("label") or None,
            )
        )
    if not slides:
        raise UsageError(f"{path} lists no slides")
    return slides


def _table(path: Path, known: Headings) -> tuple[dict[str, int], Rows]:
    """The columns and rows, under the separator that gives the most known headings."""
    if path.stat().st_size > MAX_LIST_BYTES:
        raise UsageError(f"{path}: a slide list has at most {MAX_LIST_BYTES:,} bytes")
    try:
        text = path.read_text(encoding="utf-8-sig")
        readings = [_rows(text, separator) for separator in "\t;,|"]
    except (UnicodeDecodeError, csv.Error) as error:
        raise UsageError(f"{path} cannot be read ({error}); save it as 'CSV UTF-8'") from error
    headers = [
        (_columns(cells, known), rows[index:])
        for rows in readings
        for index, (_, cells) in enumerate(rows[:HEADER_WITHIN_ROWS])
        if "path" in _columns(cells, known)
    ]
    if not headers:
        return {"path": 0}, _bare_paths(path, text)
    columns, ((_, header), *rows) = max(
        headers, key=lambda found: (len(found[0]), len(found[1][0][1]))
    )
    _check_headings(path, header, columns)
    for line, cells in rows:
        if any(cells[len(header) :]):
            raise UsageError(
                f"{path}, line {line} has more cells than the header; "
                "quote any value that holds the separator"
            )
    return columns, [row for row in rows if row[1] != header]


def _rows(text: str, separator: str) -> Rows:
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    rows = [(reader.line_num, [cell.strip() for cell in cells]) for cells in reader]
    return [(line, cells) for line, cells in rows if any(cells)]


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


def _bare_paths(path: Path, text: str) -> Rows:
    rows = _rows(text, "\t")
    if all(
        len(cells) == 1 and cells[0].lower().rstrip("/").endswith(SLIDE_SUFFIXES)
        for _, cells in rows
    ):
        return rows
    raise UsageError(
        f"{path} needs a header with a 'path' column, "
        "and may add 'name', 'mpp', 'case' and 'regions'"
    )


def _beside(list_path: Path, cell: str) -> Path:
    return list_path.parent / Path(cell.replace("\\", "/")).expanduser()


def _pixel_size(cell: str, place: str) -> float:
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
    return mpp
