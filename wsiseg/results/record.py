"""What belongs to an output folder, as `wsiseg.json` says. The tables are made from this."""

import json
import logging
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from wsiseg.errors import UsageError
from wsiseg.results.files import name_aside, write_whole
from wsiseg.results.summary import SourceFile
from wsiseg.slides.identity import Stamp
from wsiseg.slides.roles import Role

log = logging.getLogger(__name__)

RECORD_FILE = "wsiseg.json"
LOG_FILE = "wsiseg.log"
RECORD_VERSION = 1
RECORD_MARK = b'{"wsiseg_batch"'
RESCANNED = "the file is no longer the slide that was measured; `segment --overwrite` measures it"


class Given(BaseModel):
    """What the user has said of how to measure a slide. It holds until they say otherwise."""

    mpp: float | None = None
    regions: str | None = None
    # Which of those two came from an option. A list's empty cell does not take that back.
    by_option: list[str] = []
    # The file of a list's bed, and whether one that it gave up is still to leave the result.
    bed: str | None = None
    clears_bed: bool = False
    measuring: dict[str, Any] = {}


class Entry(BaseModel):
    """One slide of the batch."""

    path: str = ""
    # Of the slide that its result was made from. Without a result they are None.
    content_hash: str | None = None
    bytes: int | None = None
    # Of the file when it was last compared with that result.
    stamp: Stamp | None = None
    # Either withholds the result's figures. A failure alone leaves them standing.
    is_rescanned: bool = False
    damage: str = ""
    failure: str = ""
    # The list that last named it, and what lists have said of it.
    listed_in: str | None = None
    case: str | None = None
    columns: dict[str, str] = {}
    given: Given = Given()
    # The files of regions that were found for it by name.
    matched: list[str] = []

    def note(self, source: SourceFile | None, stamp: Stamp | None) -> None:
        if source:
            self.content_hash, self.bytes, self.stamp = source.content_hash, source.bytes, stamp

    def note_match(self, file: Path) -> None:
        self.matched = sorted({*self.matched, str(file.absolute())})


class Record(BaseModel):
    wsiseg_batch: int = RECORD_VERSION
    # By the name of its result's folder.
    slides: dict[str, Entry] = {}
    # Result folders that are no part of the batch, each with its slide's path.
    copies: dict[str, str] = {}
    forgotten: dict[str, str] = {}
    # What the user gave, for the slides that are yet to come.
    measuring: dict[str, Any] = {}
    roles: dict[str, Role] = {}
    # The columns of lists that part a case into several rows.
    group_by: list[str] = []
    # A hash of each table and page as wsiseg wrote it.
    files: dict[str, str] = {}

    def give(self, measuring: dict[str, Any]) -> None:
        """Trust in a model is given for the slides at hand, never for those to come."""
        self.measuring |= {key: value for key, value in measuring.items() if key != "trust_model"}

    def owners(self) -> dict[Path, str]:
        """The slide that each file of regions was found for."""
        return {Path(file): name for name, it in self.slides.items() for file in it.matched}

    def rename(self, old: str, new: str) -> None:
        self.slides[new] = self.slides.pop(old)


def read_record(out: Path, writes: bool) -> Record | None:
    """One that is damaged is kept aside, and the folder then gains a new one."""
    if not (path := out / RECORD_FILE).exists():
        return None
    content = path.read_bytes()
    if not RECORD_MARK.startswith(content.rstrip(b"\0")[: len(RECORD_MARK)]):
        raise UsageError(f"{path} is not wsiseg's, and is in the way; choose another --out")
    try:
        values = json.loads(content)
        if values["wsiseg_batch"] > RECORD_VERSION:
            raise UsageError(f"{path} needs a newer wsiseg")
        return Record.model_validate(values)
    except ValueError:
        if writes:
            kept = path.rename(out / name_aside(path))
            log.warning("%s is damaged, and is kept as %s; it is made anew", path, kept.name)
        return None


def write_record(out: Path, record: Record) -> None:
    content = {"wsiseg_batch": RECORD_VERSION} | record.model_dump(exclude_defaults=True)
    write_whole(out / RECORD_FILE, json.dumps(content))
