"""The batch's tables and index page are replaced only if wsiseg wrote them."""

import hashlib
import logging
import os
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from wsiseg.errors import UsageError
from wsiseg.reports.tables import MARKS
from wsiseg.results.files import is_held_open, name_aside, write_whole
from wsiseg.results.record import LOG_FILE, RECORD_FILE, Record
from wsiseg.results.summary import SUMMARY_FILE

log = logging.getLogger(__name__)

BATCH_FILES = (*MARKS, RECORD_FILE, LOG_FILE, SUMMARY_FILE)


def is_own(path: Path) -> bool:
    return path.is_file() and bool(re.match(MARKS[path.name], path.read_bytes()))


def require_own_files(out: Path, inputs: Sequence[Path] = ()) -> None:
    if (out / SUMMARY_FILE).exists():
        raise UsageError(
            f"{out} holds a {SUMMARY_FILE}, as one slide's result does; choose another --out"
        )
    for path in (out / name for name in MARKS if os.path.lexists(out / name)):
        if any(given.name == path.name and given.resolve() == path for given in inputs):
            raise UsageError(
                f"{path} would be replaced by the table of results; rename it, "
                "or choose another --out"
            )
        if not is_own(path):
            raise UsageError(
                f"{path} is not wsiseg's, and would be replaced; move it, or choose another --out"
            )


def replace_own(out: Path, record: Record, files: Mapping[str, str | None]) -> list[str]:
    """None removes a file. Returns those that another program holds open."""
    held = []
    for name, text in files.items():
        content = None if text is None else text.encode(errors="backslashreplace")
        try:
            _replace(out / name, content, record)
        except PermissionError:
            if not is_held_open(out / name):
                raise
            held.append(name)
        if name in held or stand_in(name) in record.files:
            with suppress(PermissionError):
                _replace(out / stand_in(name), content if name in held else None, record)
    return held


def stand_in(name: str) -> str:
    """What is written in place of a file that is held open, until that can be replaced."""
    return name.replace(".", ".latest.")


def _replace(path: Path, content: bytes | None, record: Record) -> None:
    """A file that somebody has changed is kept aside."""
    found = path.read_bytes() if path.exists() else None
    if found not in (None, content) and _hash(found) != record.files.get(path.name):
        kept = path.rename(path.with_name(name_aside(path)))
        log.warning("%s is kept aside as %s, since it may hold your changes", path, kept.name)
    if content is None:
        path.unlink(missing_ok=True)
    elif content != found:
        write_whole(path, content)
    record.files[path.name] = _hash(content)


def _hash(content: bytes | None) -> str:
    return hashlib.sha256(content or b"").hexdigest()
