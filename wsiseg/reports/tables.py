"""The batch's tables and its index page."""

import csv
import io
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import product
from typing import Any

from wsiseg.reports.html import render
from wsiseg.results.cases import CASE_COLUMNS, case_rows
from wsiseg.results.rows import SLIDE_COLUMNS, Rows, SlideRow, figures_in

SLIDES_FILE = "slides.csv"
CASES_FILE = "cases.csv"
INDEX_FILE = "index.html"
# By these, a file is known for one that wsiseg wrote, even after a spreadsheet has saved it.
MARKS = {
    SLIDES_FILE: rb"[^\n]{0,1000}?slide\W+status\W+reason\W+model\W+tissue_mm2\W",
    CASES_FILE: rb"[^\n]{0,1000}?case\W+status\W+reason\W+model\W+slides\W",
    INDEX_FILE: rb"(?s)<!doctype html>.{0,1000} \xc2\xb7 wsiseg</title>.*<table id=.slides.>",
}
FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
WORST_FIRST = ("failed", "partial", "pending", "out_of_domain", "done")
BURDEN_BINS = 10
MOST_CARRIED_SHOWN = 3


def as_csv(columns: Sequence[str], rows: Iterable[Mapping[str, Any]]) -> str:
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(map(_cell, columns))
    writer.writerows([_cell(row.get(column)) for column in columns] for row in rows)
    return text.getvalue()


def _cell(value: Any) -> Any:
    """A spreadsheet would run text that begins like a formula."""
    if isinstance(value, str) and value.lstrip(" ").startswith(FORMULA_STARTS):
        return f"'{value}"
    return f"{value:.9g}" if isinstance(value, float) else value


def tables(rows: list[SlideRow]) -> dict[str, str | None]:
    """By file name. Without cases there is no table of them."""
    more, cases = [*figures_in(rows), *_carried(rows)], _cases(rows)
    return {
        SLIDES_FILE: as_csv([*dict.fromkeys([*SLIDE_COLUMNS, *more])], rows),
        CASES_FILE: as_csv([*dict.fromkeys([*CASE_COLUMNS, *more])], cases) if cases else None,
    }


def _carried(rows: list[SlideRow]) -> list[str]:
    """The columns that came from the user's lists."""
    own = {*SLIDE_COLUMNS, *figures_in(rows)}
    return list(dict.fromkeys(column for row in rows for column in row if column not in own))


def _cases(rows: list[SlideRow]) -> Rows:
    """A case has a column of the user's where its slides agree in it."""
    cases, carried = case_rows(rows), _carried(rows)
    values = defaultdict(set)
    for row, column in product(rows, carried):
        values[row["case"], column].add(row.get(column) or None)
    for case, column in product(cases, carried):
        first, *others = values[case["case"], column]
        case[column] = None if others else first
    return cases


def index_page(name: str, rows: list[SlideRow], notices: Sequence[str]) -> str:
    charts: dict[str, list[int]] = {}
    for row in rows:
        if row["tumour_burden"] is not None:
            counts = charts.setdefault(row["model"], [0] * BURDEN_BINS)
            counts[min(int(row["tumour_burden"] * BURDEN_BINS), BURDEN_BINS - 1)] += 1
    return render(
        "index.html",
        name=name,
        notices=notices,
        carried=_carried(rows)[:MOST_CARRIED_SHOWN],
        rows=sorted(rows, key=lambda row: WORST_FIRST.index(row["status"])),
        cases=case_rows(rows),
        charts=charts,
        figures=figures_in(rows),
        counts={
            status: len({row["slide"] for row in rows if row["status"] == status})
            for status in WORST_FIRST
        },
    )
