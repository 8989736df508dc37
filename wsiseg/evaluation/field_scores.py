"""What EBHI-Seg and Kather's tiles share: fields that each count towards some of the figures."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from wsiseg.datasets.labelled import Dataset, Example
from wsiseg.evaluation.outputs import Scores, worst_and_best
from wsiseg.evaluation.overlays import side_by_side
from wsiseg.evaluation.ratios import Ratios, intervals_by_unit, quotients, summed
from wsiseg.geometry import Array
from wsiseg.layers import class_colours
from wsiseg.reports.html import embedded

# The share of a field's pixels that are right, which ranks the fields for the page.
AGREEMENT = "agreement"


@dataclass(frozen=True)
class ScoredField:
    example: Example
    # Both in the labels that the page shows.
    truth: Array
    found: Array
    ratios: Ratios
    columns: dict[str, Any]
    # Fields of one unit are alike, so the intervals redraw them together.
    unit: str


def figure_name(group: str, figure: str) -> str:
    return f"{re.sub('[^a-z]+', '_', group.lower())}_{figure}"


def pool_fields(dataset: Dataset, fields: Sequence[ScoredField], units: str) -> Scores:
    rows = [
        {"image": it.example.name, "patient": it.example.patient, "group": it.example.group}
        | it.columns
        for it in fields
    ]
    colours = class_colours(dataset.classes, dataset.tumour_classes)

    def picture(index: int) -> str:
        field = fields[index]
        return embedded(side_by_side(field.example.read().rgb, field.truth, field.found, colours))

    return Scores(
        figures=quotients(summed(it.ratios for it in fields)),
        rows=rows,
        intervals=intervals_by_unit((it.unit, it.ratios) for it in fields),
        redrawn=units,
        headline=AGREEMENT,
        pictures=worst_and_best(rows, AGREEMENT, picture),
        legend=list(zip(dataset.classes, colours, strict=True))[1:],
    )
