"""What an evaluation leaves: `metrics.json`, a row per image, and a page to look at."""

import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from wsiseg.errors import UsageError
from wsiseg.geometry import Colour
from wsiseg.reports.html import render
from wsiseg.reports.tables import as_csv
from wsiseg.results.files import sole_writer, write_whole
from wsiseg.results.rows import Rows

FORMAT_VERSION = 1
METRICS_FILE = "metrics.json"
MARKER_FILE = ".evaluation"
FROC_FILE = "froc.csv"
ROWS_FILE = "images.csv"
PAGE_FILE = "index.html"
RESULTS_FOLDER = "results"
SHOWN = 4
Pictures = dict[str, list[tuple[dict[str, Any], str]]]


@dataclass(frozen=True)
class Scores:
    figures: dict[str, Any]
    rows: Rows
    intervals: dict[str, tuple[float, float]] = field(default_factory=dict)
    # What was redrawn for the intervals.
    redrawn: str = "images"
    # By figure, its numerator and denominator, where those count tiles or slides.
    counts: dict[str, tuple[int, int]] = field(default_factory=dict)
    compartments: dict[str, dict[str, int]] = field(default_factory=dict)
    # The rest is for the page alone. `headline` is the column that ranks the pictures.
    headline: str = ""
    pictures: Pictures = field(default_factory=dict)
    legend: Sequence[tuple[str, Colour]] = ()
    unfamiliar: int = 0
    slides: Sequence[dict[str, Any]] = ()
    template: str = "evaluation.html"
    # Further files by name.
    tables: dict[str, str] = field(default_factory=dict)

    def led_by(self, names: Sequence[str]) -> dict[str, float]:
        """The figures, with these first."""
        return {name: self.figures[name] for name in names if name in self.figures} | self.figures


def require_evaluation_folder(out: Path) -> None:
    if out.is_dir() and any(out.iterdir()) and not (out / MARKER_FILE).exists():
        raise UsageError(f"{out} holds something other than an evaluation; choose another --out")


@contextmanager
def evaluating_into(out: Path) -> Iterator[None]:
    """The earlier figures go first, so that a failed run does not leave them for its own."""
    with sole_writer(out):
        (out / MARKER_FILE).touch()
        for stale in (METRICS_FILE, FROC_FILE):
            (out / stale).unlink(missing_ok=True)
        yield


def write_outputs(out: Path, about: dict[str, Any], scores: Scores) -> dict[str, Any]:
    metrics = {"format_version": FORMAT_VERSION, **about, **scores.figures}
    metrics["intervals"] = scores.intervals
    metrics |= {name: it for name in ("counts", "compartments") if (it := getattr(scores, name))}
    shown = {name: it for name, it in vars(scores).items() if name != "template"}
    write_whole(out / PAGE_FILE, render(scores.template, about=about, metrics=metrics, **shown))
    write_whole(out / ROWS_FILE, as_csv(list(scores.rows[0]), scores.rows))
    for name, table in scores.tables.items():
        write_whole(out / name, table)
    write_whole(out / METRICS_FILE, json.dumps(metrics, indent=1))
    return metrics


def worst_and_best(rows: Rows, headline: str, picture: Callable[[int], str]) -> Pictures:
    ranked = sorted(range(len(rows)), key=lambda index: rows[index][headline])
    worst = ranked[: min(SHOWN, (len(ranked) + 1) // 2)]
    best = [index for index in ranked[::-1][:SHOWN] if index not in worst]
    return {
        title: [(rows[n], picture(n)) for n in chosen]
        for title, chosen in [("Worst", worst), ("Best", best)]
    }
