"""The batch's tables and its index page."""

import csv
import io
import re
from collections.abc import Iterable, Mapping, Sequence
from itertools import product
from typing import Any

from wsiseg.errors import UsageError
from wsiseg.records import suggestion
from wsiseg.reports.html import render
from wsiseg.results.cases import CASE_COLUMNS, case_groups, case_rows
from wsiseg.results.rows import SLIDE_COLUMNS, Rows, SlideRow, figures_in, region_table

SLIDES_FILE = "slides.csv"
CASES_FILE = "cases.csv"
DRAWN_FILE = "drawn_regions.csv"
INDEX_FILE = "index.html"
# By these, a file is known for one that wsiseg wrote, even after a spreadsheet has saved it.
MARKS = {
    SLIDES_FILE: rb"[^\n]{0,1000}?slide\W+status\W+reason\W+model\W+tissue_mm2\W",
    CASES_FILE: rb"[^\n]{0,1000}?case\W+status\W+reason\W+model\W+slides\W",
    DRAWN_FILE: rb"[^\n]{0,1000}?slide\W+case\W+region\W+name\W+class\W+role\W",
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


def tables(rows: list[SlideRow], group_by: Sequence[str]) -> dict[str, str | None]:
    """By file name. Without cases or drawn regions there is no table of them."""
    more, cases = [*figures_in(rows), *_carried(rows)], _cases(rows, group_by)
    case_columns = [*dict.fromkeys([*CASE_COLUMNS, *more])]
    region_columns, regions = region_table(rows)
    return {
        SLIDES_FILE: as_csv([*dict.fromkeys([*SLIDE_COLUMNS, *more])], rows),
        CASES_FILE: as_csv(case_columns, cases) if cases else None,
        DRAWN_FILE: as_csv(region_columns, regions) if regions else None,
    }


def grouping_columns(asked: Sequence[str], rows: list[SlideRow]) -> list[str]:
    """As the tables name them. `case` alone asks for no more."""
    known = {_plain(name.removeprefix("list_")): name for name in _carried(rows)}
    for name in asked:
        if _plain(name) not in (*known, "case"):
            hint = suggestion(name, [*known.values()]) if known else "no list has brought any"
            raise UsageError(f"--group-by: the list has no column '{name}'; {hint}")
    return [*dict.fromkeys(known[_plain(name)] for name in asked if _plain(name) != "case")]


def _plain(name: str) -> str:
    return re.sub(r"[\W_]", "", name.casefold())


def _carried(rows: list[SlideRow]) -> list[str]:
    """The columns that came from the user's lists."""
    own = {*SLIDE_COLUMNS, *figures_in(rows)}
    return list(dict.fromkeys(column for row in rows for column in row if column not in own))


def _cases(rows: list[SlideRow], group_by: Sequence[str]) -> Rows:
    """A case has a column of the user's where its slides agree in it."""
    cases, groups = case_rows(rows, group_by), case_groups(rows, group_by)
    for case, column in product(cases, [it for it in _carried(rows) if it not in group_by]):
        slides = groups[case["case"], *(case[name] for name in group_by)]
        first, *others = {row.get(column) or None for row in slides}
        case[column] = None if others else first
    return cases


def index_page(
    name: str, rows: list[SlideRow], notices: Sequence[str], group_by: Sequence[str] = ()
) -> str:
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
        cases=case_rows(rows, group_by),
        group_by=[*group_by],
        charts=charts,
        figures=figures_in(rows),
        counts={
            status: len({row["slide"] for row in rows if row["status"] == status})
            for status in WORST_FIRST
        },
    )
