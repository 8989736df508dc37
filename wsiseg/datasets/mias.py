"""mini-MIAS (Suckling et al. 1994): digitised mammograms, and the circles of its `Info.txt`."""

import re
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

from wsiseg.errors import UsageError

MIAS_MPP = 200.0
INFO_FILE = "info.txt"
FILM_NAME = re.compile(r"mdb\d{3}")


@dataclass(frozen=True)
class Circle:
    """In pixels, with y counted upwards from the bottom row."""

    x_px: int
    y_px: int
    radius_px: int


@dataclass(frozen=True)
class Film:
    """`is_diffuse` marks calcifications that were given no circle."""

    path: Path
    circles: tuple[Circle, ...]
    is_diffuse: bool


def read_mias(folder: Path) -> list[Film]:
    """The films that are in the folder or below it. Masses and other findings are passed over."""
    files = sorted(path for path in folder.rglob("*") if path.is_file())
    images = {
        path.stem.lower(): path
        for path in files
        if path.suffix.lower() == ".pgm" and FILM_NAME.fullmatch(path.stem.lower())
    }
    info = next((path for path in files if path.name.lower() == INFO_FILE), None)
    if not images or info is None:
        raise UsageError(f"{folder} is not mini-MIAS: it needs Info.txt and films like mdb209.pgm")
    marks = read_info(info)
    if unlisted := sorted(images.keys() - marks.keys()):
        raise UsageError(f"{info} has no row for {', '.join(unlisted)}")
    return [
        Film(path, tuple(filter(None, marks[name])), None in marks[name])
        for name, path in sorted(images.items())
    ]


def read_info(path: Path) -> dict[str, list[Circle | None]]:
    """Every listed film's calcifications: a circle each, or None for those without one."""
    marks: dict[str, list[Circle | None]] = defaultdict(list)
    for number, line in enumerate(path.read_text("utf-8-sig", "replace").splitlines(), 1):
        name, *fields = line.lower().split() or [""]
        # The published file has pages of notes around its table, and some name a film.
        if not FILM_NAME.fullmatch(name) or fields[:1] not in (["f"], ["g"], ["d"]):
            continue
        own, place = marks[name], fields[3:]
        if fields[1:2] != ["calc"]:
            continue
        if not place or place[0].startswith("*"):
            own.append(None)
        elif len(place) == 3 and all(map(str.isdecimal, place)):
            own.append(Circle(*map(int, place)))
        else:
            raise UsageError(f"{path}, line {number}: expected x, y and radius in '{line.strip()}'")
    return dict(marks)
