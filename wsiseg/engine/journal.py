"""The journal of finished blocks. Zarr omits empty chunks, so only this says what is done."""

import os
from pathlib import Path

from pydantic import BaseModel, ValidationError

from wsiseg.geometry import BoxUm
from wsiseg.slides.identity import stamp_of

JOURNAL_FILE = "journal.jsonl"


class BlockRecord(BaseModel):
    x: int
    y: int
    # Unreadable tiles on this block's tissue.
    unreadable_um: list[BoxUm] = []
    # Set where any tile was unreadable, in the margin too.
    retry: bool = False
    has_redrawn_tiles: bool = False
    # The size of each file that it left, by its path in the method's work folder.
    files: dict[str, int] = {}
    seconds: dict[str, float] = {}

    def is_done(self, folder: Path) -> bool:
        sizes = ((stamp_of(folder / name) or [None])[0] for name in self.files)
        return not self.retry and [*sizes] == [*self.files.values()]


def append(folder: Path, *records: BlockRecord) -> None:
    """Called once the blocks' data is on disk. The first line end closes any torn line."""
    with (folder / JOURNAL_FILE).open("a", encoding="utf-8") as journal:
        journal.writelines(f"\n{record.model_dump_json()}" for record in records)
        journal.flush()
        os.fsync(journal.fileno())


def read(folder: Path) -> dict[tuple[int, int], BlockRecord]:
    records = {}
    journal = folder / JOURNAL_FILE
    for line in journal.read_bytes().splitlines() if journal.exists() else ():
        try:
            record = BlockRecord.model_validate_json(line)
        except ValidationError:  # Torn by a crash, so that block is done again.
            continue
        records[record.x, record.y] = record
    return records
