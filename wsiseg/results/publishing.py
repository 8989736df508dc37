"""Moves a finished slide from the work folder into place.

Nothing in the slide's own folder changes until all that is new is whole and a list of moves is on
disk. From then on the moves can be repeated after a crash. The summary goes first and returns
last, so a folder with a summary is always a finished result.
"""

import json
import logging
import os
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from wsiseg.errors import SlideError
from wsiseg.results.files import flush_to_disk, is_held_open, move, name_aside, remove, write_whole
from wsiseg.results.manifest import MANIFEST_FILE, NO_MANIFEST, Manifest, listing
from wsiseg.results.result import REGIONS_FILES, Result
from wsiseg.results.summary import SUMMARY_FILE, Summary

log = logging.getLogger(__name__)

WORK_FOLDER = ".work"
MOVES_FILE = "moves.json"
PAGES_FOLDER = "pages"
FETCHED_FOLDER = "fetched"
FORMAT_1_PAGES = ("report.html", "overlay.png", "thumbnail.jpg", "overview.jpg", "lesions.csv")


def work_folder(folder: Path) -> Path:
    return folder.parent / WORK_FOLDER / folder.name


@dataclass(frozen=True)
class Changes:
    """To a slide's folder, by names there. `staged` gives their paths in the work folder."""

    staged: Mapping[str, Path]
    obsolete: list[str]
    # Those that are in the way, and may be a person's work.
    aside: list[str]


def changes_to(
    result: Result, staged: Mapping[str, Path], obsolete: Iterable[str], earlier: Summary | None
) -> Changes:
    """Adds the manifest, and finds what may not be deleted."""
    folder, summary = result.folder, result.summary
    before, obsolete = result.manifest or NO_MANIFEST, sorted({*obsolete} - {*staged})
    files = {name: each for name, each in before.files.items() if name not in obsolete}
    files |= {name: listing(path) for name, path in staged.items()}
    files |= {name: listing(folder / name) for name in summary.layer_files if name not in files}
    manifest = Manifest(
        slide=folder.name,
        content_hash=summary.source.content_hash,
        methods=list(summary.provenance.methods),
        files=files,
    )
    write_whole(path := staged[SUMMARY_FILE].with_name(MANIFEST_FILE), manifest.model_dump_json())
    staged = {**staged, MANIFEST_FILE: path}
    in_the_way = [name for name in (*staged, *obsolete) if os.path.lexists(folder / name)]
    others = [name for name in in_the_way if not _is_own(name, result, earlier)]
    added_to = [name for name in in_the_way if before.has_additions(folder / name)]
    # Nothing is lost where the new file is the same.
    return Changes(staged, obsolete, [*manifest.damaged(folder, others), *added_to])


def _is_own(name: str, result: Result, earlier: Summary | None) -> bool:
    """Whether wsiseg made a file, and nobody can have put work into it."""
    listed = result.manifest or NO_MANIFEST
    if name in REGIONS_FILES.values():
        return False
    if name == MANIFEST_FILE:
        return result.manifest is not None
    if earlier and name in (SUMMARY_FILE, *earlier.layer_files):
        return True
    if (result.folder / name).is_dir():
        return name in listed.files or name.startswith(".")
    if earlier and earlier.format_version == 1:
        return name in FORMAT_1_PAGES
    return not listed.damaged(result.folder, [name])


def publish(folder: Path, changes: Changes, keep_work: bool = False) -> None:
    """`keep_work` leaves what else is in the work folder, such as an interrupted run's blocks."""
    for name in (*changes.staged, *changes.obsolete):
        if is_held_open(folder / name):
            raise SlideError(f"{folder / name} is open in another program; close it and run again")
    work = work_folder(folder)
    moves = {name: str(path.relative_to(work)) for name, path in changes.staged.items()}
    aside = {name: name_aside(folder / name) for name in changes.aside}
    plan = {"moves": moves, "keep_work": keep_work, "obsolete": changes.obsolete, "aside": aside}
    write_whole(work / MOVES_FILE, json.dumps(plan))
    flush_to_disk(work)
    finish_publishing(folder)


def finish_publishing(folder: Path) -> None:
    work = work_folder(folder)
    if not (work / MOVES_FILE).is_file():
        return
    plan = json.loads((work / MOVES_FILE).read_bytes())
    new_summary = work / plan["moves"].pop(SUMMARY_FILE)
    if new_summary.exists():
        folder.mkdir(exist_ok=True)
        for name, kept in plan.get("aside", {}).items():
            if (folder / name).exists() and not (folder / kept).exists():
                (folder / name).rename(folder / kept)
                log.warning("%s is kept aside as %s", folder / name, kept)
        remove(folder / SUMMARY_FILE)
        for name in plan["obsolete"]:
            remove(folder / Path(name).name)
        for name, staged in plan["moves"].items():
            if (work / staged).exists():
                remove(folder / name)
                move(work / staged, folder / name)
        move(new_summary, folder / SUMMARY_FILE)
        flush_to_disk(folder, folder.parent)
    if not plan["keep_work"]:
        discard_work(folder)
        return
    (work / MOVES_FILE).unlink()
    for emptied in (work / PAGES_FOLDER, work, work.parent):
        with suppress(OSError):
            emptied.rmdir()


def discard_work(folder: Path) -> None:
    """Renamed first, so that a half-deleted work folder cannot be taken up again."""
    work = work_folder(folder)
    if work.exists():
        trash = work.with_name(f".{work.name}")
        remove(trash)
        move(work, trash)
        remove(trash)


def finish_all_publishing(out: Path) -> None:
    for moves in list((out / WORK_FOLDER).glob(f"[!.]*/{MOVES_FILE}")):
        finish_publishing(out / moves.parent.name)
