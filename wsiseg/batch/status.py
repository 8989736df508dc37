"""Keeps an output folder's record and tables current while a run or a report goes on."""

import logging
from collections.abc import Container, Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Self

from wsiseg.batch.adoption import Stored, adopt_results, first_record, notice_rescans, read_results
from wsiseg.batch.own_files import replace_own, stand_in
from wsiseg.errors import DamagedResult, OtherSlide, UsageError, one_line
from wsiseg.notices import NOTICE, some_of
from wsiseg.records import suggestion
from wsiseg.reports.tables import INDEX_FILE, grouping_columns, index_page, tables
from wsiseg.results.files import write_whole
from wsiseg.results.publishing import WORK_FOLDER, discard_work, work_folder
from wsiseg.results.record import RESCANNED, Entry, Given, read_record, write_record
from wsiseg.results.rows import SlideRow, is_damaged, slide_rows
from wsiseg.results.summary import SUMMARY_FILE, Status, Summary
from wsiseg.slides.identity import Stamp

log = logging.getLogger(__name__)

MISSING = "its result is missing; run `segment` again, or `report --forget` it"


class BatchStatus:
    """`checked_later` holds the paths whose content the run is about to check anyway."""

    def __init__(self, out: Path, writes: bool, checked_later: Container[str] = ()) -> None:
        self.out, self._writes = out, writes
        record = read_record(out, writes)
        self._stored = read_results(out, record.slides if record else ())
        self.record = record or first_record(out, self._stored)
        adopt_results(self.record, self._stored)
        notice_rescans(self.record, checked_later)
        # What this call made of each slide, which the tables need not show.
        self._outcomes: dict[str, list[SlideRow]] = {}
        self._proposed: dict[str, Given] = {}
        self._is_stale = True
        # The tables that another program kept from being replaced.
        self._held: list[str] = []

    def has_method(self, name: str, method: str) -> bool:
        return name in self._stored and method in self._stored[name].methods

    def has_result(self, name: str) -> bool:
        return name in self._stored and self._stored[name].source is not None

    def rows_of(self, names: Iterable[str]) -> list[SlideRow]:
        return [row for name in names for row in self._rows(name)]

    def outcomes_of(self, names: Iterable[str]) -> list[SlideRow]:
        return [row for name in names for row in self._outcomes.get(name) or self._rows(name)]

    @property
    def ok(self) -> bool:
        """Whether the call did all that it could. A slide may still need a person's review."""
        rows = (row for rows in self._outcomes.values() for row in rows)
        return not any(row["status"] == "failed" or is_damaged(row) for row in rows)

    def _rows(self, name: str) -> list[SlideRow]:
        entry, stored = self.record.slides[name], self._stored.get(name)
        if entry.is_rescanned or entry.damage:
            return self._blank(name, "failed", entry.damage or entry.failure or RESCANNED)
        if stored and stored.rows:
            return self._labelled(name, stored.rows)
        if reason := entry.failure or (stored.problem if stored and entry.content_hash else ""):
            return self._blank(name, "failed", reason)
        return self._blank(name, "pending", MISSING if entry.content_hash else "")

    def _blank(
        self, name: str, status: Status, reason: str, mm2: float | None = None
    ) -> list[SlideRow]:
        summary = Summary(slide=name, status=status, reason=reason, tissue_mm2=mm2)
        return self._labelled(name, slide_rows(summary))

    def _labelled(self, name: str, rows: list[SlideRow]) -> list[SlideRow]:
        entry = self.record.slides[name]
        own = {"slide": name, "case": entry.case, "path": entry.path or None}
        return [row.labelled(own, entry.columns) for row in rows]

    def rename(self, old: str, new: str) -> None:
        self.record.rename(old, new)
        if old in self._stored:
            self._stored[new] = self._stored.pop(old)
        discard_work(self.out / new)
        for place in (self.out / old, work_folder(self.out / old)):
            if place.exists():
                place.rename(place.with_name(new))
        log.log(NOTICE, "the result %s is now named %s", old, new)

    def entry(self, name: str) -> Entry:
        """Makes the slide a part of the batch."""
        if name not in self.record.slides:
            self.record.copies.pop(name, None)
            self.record.forgotten.pop(name, None)
            stored = self._stored.get(name, Stored())
            given = Given(measuring=self.record.measuring | stored.measuring)
            self.record.slides[name] = Entry(given=given)
            self.record.slides[name].note(stored.source, None)
        return self.record.slides[name]

    def propose(self, name: str, given: Given) -> None:
        """A call that is refused must not change what later ones make of a result."""
        if self.has_result(name):
            self._proposed[name] = given
        else:
            self.record.slides[name].given = given

    def accept(self, name: str) -> None:
        entry = self.record.slides[name]
        if (given := self._proposed.pop(name, entry.given)) != entry.given:
            entry.given, self._is_stale = given, True

    def forget(self, names: Iterable[str]) -> None:
        """Takes slides out of the batch. Their results stay where they are."""
        for name in (names := dict.fromkeys(names)):
            if name not in self.record.slides:
                close = suggestion(name, list(self.record.slides)[:200])
                raise UsageError(f"{self.out} has no slide '{name}'; {close}")
        for name in names:
            entry = self.record.slides.pop(name)
            discard_work(self.out / name)
            if entry.content_hash:
                self.record.forgotten[name] = entry.path
            elif name in self._stored:
                (self.out / name / SUMMARY_FILE).unlink()
                with suppress(OSError):
                    (self.out / name).rmdir()

    def group_by(self, columns: Sequence[str]) -> None:
        """Without any, the grouping stays as it was."""
        if columns:
            self.record.group_by = grouping_columns(columns, self.rows_of(self.record.slides))

    def preview(self, name: str, tissue_mm2: float | None, is_whole_field: bool) -> None:
        """For a dry run. Without an area, the slide is finished already."""
        if tissue_mm2 is not None:
            area = None if is_whole_field else tissue_mm2
            self._outcomes[name] = self._blank(name, "pending", "", area)

    def finish(self, summary: Summary, stamp: Stamp | None = None) -> None:
        """With a `stamp`, the slide's file was found to be the result's."""
        level = logging.WARNING if summary.status == "partial" else logging.INFO
        log.log(
            level, "%s", ": ".join(filter(None, [summary.slide, summary.status, summary.reason]))
        )
        entry = self.record.slides[name := summary.slide]
        self._stored[name], self._is_stale, entry.damage = Stored.of(summary), True, ""
        if stamp:
            entry.note(summary.source, stamp)
            entry.is_rescanned, entry.failure, entry.given.clears_bed = False, "", False
            self._outcomes[name] = self._rows(name)

    def fail(self, name: str, error: BaseException) -> None:
        entry, reason = self.record.slides[name], one_line(error)
        log.error("%s: %s", entry.path or name, reason)
        self._outcomes[name], self._is_stale = self._blank(name, "failed", reason), True
        entry.failure = reason
        if isinstance(error, DamagedResult):
            entry.damage = reason
        elif isinstance(error, OtherSlide) and self.has_result(name):
            entry.is_rescanned, entry.stamp = True, None
        folder = self.out / name
        if self._writes and not (entry.content_hash or any(folder.glob("*.ome.zarr"))):
            summary = Summary(slide=name, case=entry.case, status="failed", reason=reason)
            if name in self._stored or not (folder / SUMMARY_FILE).exists():
                folder.mkdir(exist_ok=True)
                write_whole(folder / SUMMARY_FILE, summary.as_json())
                self._stored[name] = Stored.of(summary)

    def _doubles(self) -> Iterator[str]:
        """What a reader of the tables might expect to find counted, and will not."""
        if self.record.copies:
            yield f"left out of the tables, as copies of results: {some_of([*self.record.copies])}"
        firsts: dict[tuple[str, str], str] = {}
        for name, entry in sorted(self.record.slides.items()):
            if entry.case and entry.content_hash and not entry.is_rescanned:
                first = firsts.setdefault((entry.case, entry.content_hash), name)
                if first != name:
                    yield f"{name} is the same slide as {first}, and {entry.case} counts it once"

    def _failures(self) -> Iterator[str]:
        for name, entry in sorted(self.record.slides.items()):
            if entry.failure and self._rows(name)[0]["status"] != "failed":
                yield f"{name} shows its earlier result. The last run failed: {entry.failure}"

    def write(self, with_page: bool = False) -> None:
        if not (self._writes and (self._is_stale or with_page)):
            return
        rows = self.rows_of(sorted(self.record.slides))
        files = tables(rows, self.record.group_by) if self._is_stale or self._held else {}
        if with_page:
            notices = [*self._doubles(), *self._failures()]
            files[INDEX_FILE] = index_page(self.out.name, rows, notices, self.record.group_by)
        try:
            self._held = replace_own(self.out, self.record, files)
        finally:
            write_record(self.out, self.record)
        self._is_stale = False

    def __enter__(self) -> Self:
        self.write(with_page=True)
        return self

    def __exit__(self, *error: object) -> None:
        for notice in self._doubles():
            log.warning("%s", notice)
        self.write(with_page=True)
        for name in self._held:
            log.warning(
                "%s is open in another program and out of date; see %s", name, stand_in(name)
            )
        if self._writes:
            with suppress(OSError):  # It stays while it holds work to resume.
                (self.out / WORK_FOLDER).rmdir()
