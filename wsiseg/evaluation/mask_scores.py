"""Answers scored against true masks under a benchmark's rules, with pictures of some."""

from collections.abc import Sequence
from typing import Any

from wsiseg.datasets.labelled import Example
from wsiseg.evaluation.intervals import bootstrap, pooled
from wsiseg.evaluation.outputs import Scores, worst_and_best
from wsiseg.evaluation.overlays import side_by_side
from wsiseg.evaluation.parallel import in_parallel
from wsiseg.evaluation.predictions import OBJECT_KINDS, Answer, connected
from wsiseg.evaluation.rules import Rules
from wsiseg.layers import class_colours
from wsiseg.measure.burden import OUT_OF_DOMAIN_SHARE
from wsiseg.progress import OnProgress
from wsiseg.reports.html import embedded

PICTURE_PX = 800


def score_masks(
    rules: Rules, examples: Sequence[Example], answers: Sequence[Answer], on_progress: OnProgress
) -> Scores:
    pairs = list(zip(examples, answers, strict=True))
    tallies = in_parallel(lambda pair: rules.tally(*pair), pairs, None, on_progress)
    rules = rules.without_absent(pooled(tallies))
    rows: list[dict[str, Any]] = [
        {"image": example.name, **rules.figures(tally), "unfamiliar_share": answer.unfamiliar_share}
        for (example, answer), tally in zip(pairs, tallies, strict=True)
    ]
    colours = class_colours(rules.dataset.classes, rules.dataset.tumour_classes)
    return Scores(
        figures=rules.figures(pooled(tallies)),
        rows=rows,
        intervals=bootstrap(tallies, rules.figures),
        headline=rules.headline,
        pictures=worst_and_best(
            rows, rules.headline, lambda n: _picture(*pairs[n], rules, colours)
        ),
        legend=list(zip(rules.dataset.classes, colours, strict=True))[1:],
        unfamiliar=sum((row["unfamiliar_share"] or 0) > OUT_OF_DOMAIN_SHARE for row in rows),
    )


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
