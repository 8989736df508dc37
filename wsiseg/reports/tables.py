"""The batch's tables and its index page."""

import csv
import io
from collections.abc import Container, Sequence
from pathlib import Path
from typing import Any

from wsiseg.errors import UsageError
from wsiseg.reports.html import render
from wsiseg.results.files import write_whole
from wsiseg.results.publishing import WORK_FOLDER
from wsiseg.results.rows import CASE_COLUMNS, SLIDE_COLUMNS, Rows, case_rows, slide_rows
from wsiseg.results.summary import SUMMARY_FILE, Summary, read_summary

SLIDES_FILE = "slides.csv"
CASES_FILE = "cases.csv"
INDEX_FILE = "index.html"
LOG_FILE = "wsiseg.log"
BATCH_FILES = (SLIDES_FILE, CASES_FILE, INDEX_FILE, LOG_FILE, SUMMARY_FILE)
FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
WORST_FIRST = ("failed", "partial", "pending", "out_of_domain", "done")
BURDEN_BINS = 10


def as_csv(columns: Sequence[str], rows: Rows) -> str:
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(columns)
    writer.writerows([_cell(row[column]) for column in columns] for row in rows)
    return text.getvalue()


def _cell(value: Any) -> Any:
    """A spreadsheet would run text that begins like a formula."""
    if isinstance(value, str) and value.lstrip(" ").startswith(FORMULA_STARTS):
        return f"'{value}"
    return f"{value:.9g}" if isinstance(value, float) else value


def stored_rows(out: Path) -> dict[str, Rows]:
    """The rows of every slide that has a summary in the output folder, by slide."""
    rows = {}
    for file in sorted(out.glob(f"*/{SUMMARY_FILE}")):
        try:
            summary = read_summary(file.parent)
        except UsageError as error:
            summary = Summary(slide=file.parent.name, status="failed", reason=str(error))
        rows[summary.slide] = slide_rows(summary)
    return rows


def unfinished_rows(out: Path, finished: Container[str]) -> Rows:
    """Slides that an interrupted run began, so that a rebuilt table does not look complete."""
    begun = sorted(folder.name for folder in (out / WORK_FOLDER).glob("[!.]*"))
    return [
        row
        for name in begun
        if name not in finished
        for row in slide_rows(Summary(slide=name, status="pending"))
    ]


def write_tables(out: Path, rows: Rows) -> None:
    write_whole(out / SLIDES_FILE, as_csv(SLIDE_COLUMNS, rows))
    if cases := case_rows(rows):
        write_whole(out / CASES_FILE, as_csv(CASE_COLUMNS, cases))
    else:
        (out / CASES_FILE).unlink(missing_ok=True)


def write_batch_pages(out: Path, rows: Rows) -> None:
    write_tables(out, rows)
    charts: dict[str, list[int]] = {}
    for row in rows:
        if row["tumour_burden"] is not None:
            counts = charts.setdefault(row["model"], [0] * BURDEN_BINS)
            counts[min(int(row["tumour_burden"] * BURDEN_BINS), BURDEN_BINS - 1)] += 1
    page = render(
        "index.html",
        name=out.name,
        rows=sorted(rows, key=lambda row: WORST_FIRST.index(row["status"])),
        cases=case_rows(rows),
        charts=charts,
        counts={
            status: len({row["slide"] for row in rows if row["status"] == status})
            for status in WORST_FIRST
        },
    )
    write_whole(out / INDEX_FILE, page)
