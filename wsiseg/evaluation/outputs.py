"""What an evaluation leaves: `metrics.json`, a row per image, and a page to look at."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from wsiseg.datasets.labelled import Example
from wsiseg.errors import UsageError
from wsiseg.evaluation.answers import OBJECT_KINDS, Answer, connected
from wsiseg.evaluation.intervals import bootstrap, pooled
from wsiseg.evaluation.metrics import Tally
from wsiseg.evaluation.overlays import side_by_side
from wsiseg.evaluation.rules import Rules
from wsiseg.layers import class_colours
from wsiseg.reports.burden import OUT_OF_DOMAIN_SHARE
from wsiseg.reports.html import embedded, render
from wsiseg.reports.tables import as_csv
from wsiseg.results.files import sole_writer, write_whole

FORMAT_VERSION = 1
METRICS_FILE = "metrics.json"
MARKER_FILE = ".evaluation"
FROC_FILE = "froc.csv"
ROWS_FILE = "images.csv"
PAGE_FILE = "index.html"
SHOWN = 4
PICTURE_PX = 800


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


def write_outputs(
    out: Path,
    about: dict[str, Any],
    rules: Rules,
    examples: Sequence[Example],
    answers: Sequence[Answer],
    tallies: Sequence[Tally],
) -> dict[str, Any]:
    rows: list[dict[str, Any]] = [
        {"image": example.name, **rules.figures(tally), "unfamiliar_share": answer.unfamiliar_share}
        for example, answer, tally in zip(examples, answers, tallies, strict=True)
    ]
    figures, intervals = rules.figures(pooled(tallies)), bootstrap(tallies, rules.figures)
    ranked = sorted(range(len(rows)), key=lambda index: rows[index][rules.headline])
    worst = ranked[: min(SHOWN, (len(ranked) + 1) // 2)]
    best = [index for index in ranked[::-1][:SHOWN] if index not in worst]
    colours = class_colours(rules.dataset.classes, rules.dataset.tumour_classes)
    pictures = {
        title: [(rows[n], _picture(examples[n], answers[n], rules, colours)) for n in chosen]
        for title, chosen in [("Worst", worst), ("Best", best)]
    }
    page = render(
        "evaluation.html",
        about=about,
        figures=figures,
        intervals=intervals,
        pictures=pictures,
        headline=rules.headline,
        legend=list(zip(rules.dataset.classes, colours, strict=True))[1:],
        unfamiliar=sum((row["unfamiliar_share"] or 0) > OUT_OF_DOMAIN_SHARE for row in rows),
    )
    write_whole(out / PAGE_FILE, page)
    write_whole(out / ROWS_FILE, as_csv(list(rows[0]), rows))
    metrics = {"format_version": FORMAT_VERSION, **about, **figures, "intervals": intervals}
    write_whole(out / METRICS_FILE, json.dumps(metrics, indent=1))
    return metrics


def _picture(example: Example, answer: Answer, rules: Rules, colours: Sequence[Any]) -> str:
    with example.open() as (slide, read_truth), answer.masks.open(slide.frame) as read_answer:
        grid = slide.grid(slide.mpp * max(1, max(slide.grid().region.shape) / PICTURE_PX))
        truth, true_ids = read_truth(grid, grid.region)
        found, found_ids = read_answer(grid, grid.region)
        rgb = slide.read_around_damage(grid.region, grid.mpp)[0]
    objects = None
    if rules.kind in OBJECT_KINDS and true_ids is not None:
        objects = true_ids, connected(found) if found_ids is None else found_ids
        found = found * (objects[1] > 0)
    return embedded(side_by_side(rgb, truth, found, colours, objects))
