"""Keeps the batch's tables current: this run's slides, and those that earlier runs left."""

import logging
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Self

from wsiseg.batch.slide_list import SlideInput
from wsiseg.reports.tables import stored_rows, write_batch_pages, write_tables
from wsiseg.results.files import write_whole
from wsiseg.results.publishing import WORK_FOLDER
from wsiseg.results.rows import Rows, is_damaged, slide_rows
from wsiseg.results.summary import SUMMARY_FILE, Summary

log = logging.getLogger(__name__)


def names_by_path(out: Path) -> dict[str, str]:
    """The names under which earlier runs stored their slides."""
    return {rows[0]["path"]: name for name, rows in stored_rows(out).items() if rows[0]["path"]}


class Ledger:
    def __init__(self, out: Path, slides: Mapping[str, SlideInput], writes: bool) -> None:
        self._out, self._slides, self._writes = out, slides, writes
        self._stored = stored_rows(out)
        self._own: dict[str, Rows] = {}
        self._is_stale = True
        for name in slides:
            self._note(Summary(slide=name, status="pending"))

    @property
    def own_rows(self) -> Rows:
        return [row for rows in self._own.values() for row in rows]

    @property
    def ok(self) -> bool:
        """Whether the run did all that it could. A slide may still need a person's review."""
        return not any(row["status"] == "failed" or is_damaged(row) for row in self.own_rows)

    def preview(self, name: str, tissue_mm2: float | None, is_whole_field: bool) -> None:
        """For a dry run. Without an area, the slide is finished already."""
        if tissue_mm2 is None:
            self._own[name] = self._stored[name]
        else:
            area = None if is_whole_field else tissue_mm2
            self._note(Summary(slide=name, status="pending", tissue_mm2=area))

    def finish(self, summary: Summary) -> None:
        level = logging.WARNING if summary.status == "partial" else logging.INFO
        log.log(
            level, "%s", ": ".join(filter(None, [summary.slide, summary.status, summary.reason]))
        )
        self._own[summary.slide], self._is_stale = slide_rows(summary), True

    def fail(self, name: str, reason: str) -> None:
        log.error("%s: %s", self._slides[name].path, reason)
        summary = Summary(slide=name, status="failed", reason=reason)
        self._note(summary)
        # An earlier result stays as it is, and the failure shows in the tables alone.
        is_vacant = name not in self._stored or self._stored[name][0]["status"] == "failed"
        if self._writes and is_vacant and not any((self._out / name).glob("*.ome.zarr")):
            (self._out / name).mkdir(exist_ok=True)
            write_whole(self._out / name / SUMMARY_FILE, summary.as_json())

    def _note(self, summary: Summary) -> None:
        slide = self._slides[summary.slide]
        summary.case = slide.case
        self._own[summary.slide] = [row | {"path": str(slide.path)} for row in slide_rows(summary)]
        self._is_stale = True

    @property
    def _rows(self) -> Rows:
        slides = self._stored | self._own
        return [row for name in sorted(slides) for row in slides[name]]

    def write_tables(self) -> None:
        if self._writes and self._is_stale:
            write_tables(self._out, self._rows)
            self._is_stale = False

    def __enter__(self) -> Self:
        self.write_tables()
        return self

    def __exit__(self, *error: object) -> None:
        if self._writes:
            write_batch_pages(self._out, self._rows)
            with suppress(OSError):  # It stays while it holds work to resume.
                (self._out / WORK_FOLDER).rmdir()
