"""The batch's tables and index page are replaced only if wsiseg wrote them."""

import hashlib
import logging
import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from wsiseg.errors import UsageError
from wsiseg.reports.tables import MARKS
from wsiseg.results.files import name_aside, write_whole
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


def replace_own(out: Path, record: Record, files: Mapping[str, str | None]) -> None:
    """None removes a file. One that somebody has changed is kept aside."""
    for name, text in files.items():
        path = out / name
        content = None if text is None else text.encode(errors="backslashreplace")
        found = path.read_bytes() if path.exists() else None
        if found not in (None, content) and _hash(found) != record.files.get(name):
            kept = path.rename(out / name_aside(path))
            log.warning("%s is kept aside as %s, since it may hold your changes", path, kept.name)
        if content is None:
            path.unlink(missing_ok=True)
        elif content != found:
            write_whole(path, content)
        record.files[name] = _hash(content)


def _hash(content: bytes | None) -> str:
    return hashlib.sha256(content or b"").hexdigest()
