"""Moves a finished slide from the work folder into place.

Nothing in the slide's own folder changes until all that is new is whole and a list of moves is on
disk. From then on the moves can be repeated after a crash. The summary goes first and returns
last, so a folder with a summary is always a finished result.
"""

import json
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from wsiseg.results.files import flush_to_disk, remove, write_whole
from wsiseg.results.summary import SUMMARY_FILE

WORK_FOLDER = ".work"
MOVES_FILE = "moves.json"
PAGES_FOLDER = "pages"


def work_folder(folder: Path) -> Path:
    return folder.parent / WORK_FOLDER / folder.name


def publish(
    folder: Path, staged: Mapping[str, Path], obsolete: Iterable[str], keep_work: bool = False
) -> None:
    """`staged` maps names in the slide's folder to paths in its work folder, the summary's too.

    `keep_work` leaves what else is there, such as the blocks of an interrupted run.
    """
    work = work_folder(folder)
    moves = {name: str(path.relative_to(work)) for name, path in staged.items()}
    write_whole(
        work / MOVES_FILE,
        json.dumps(
            {"moves": moves, "keep_work": keep_work, "obsolete": sorted({*obsolete} - {*moves})}
        ),
    )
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
        remove(folder / SUMMARY_FILE)
        for name in plan["obsolete"]:
            remove(folder / Path(name).name)
        for name, staged in plan["moves"].items():
            if (work / staged).exists():
                remove(folder / name)
                (work / staged).rename(folder / name)
        new_summary.rename(folder / SUMMARY_FILE)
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
        work.rename(trash)
        remove(trash)


def finish_all_publishing(out: Path) -> None:
    for moves in list((out / WORK_FOLDER).glob(f"[!.]*/{MOVES_FILE}")):
        finish_publishing(out / moves.parent.name)
