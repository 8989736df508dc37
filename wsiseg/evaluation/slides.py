"""Whole slides with one label each, scored on what `segment` reports for them."""

import csv
import logging
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from wsiseg.batch.entry import segment
from wsiseg.batch.inputs import each_once
from wsiseg.batch.naming import name_slides
from wsiseg.batch.slide_list import SlideInput, read_slide_list
from wsiseg.datasets.labelled import Dataset, Example, Uniform
from wsiseg.errors import SlideError, UsageError
from wsiseg.evaluation.outputs import RESULTS_FOLDER, Scores
from wsiseg.evaluation.ratios import Ratios, quotients, summed
from wsiseg.results.record import Record
from wsiseg.slides.location import Url
from wsiseg.slides.opening import open_at

log = logging.getLogger(__name__)

BENIGN, TUMOUR, FOREIGN = LABELS = "no tumour", "tumour", "other organ"
# In lower case, without spaces or punctuation.
SPELLINGS = {
    **dict.fromkeys(["notumour", "notumor", "nontumour", "nontumor", "benign", "normal"], BENIGN),
    **dict.fromkeys(["negative", "no", "false", "0"], BENIGN),
    **dict.fromkeys(["tumour", "tumor", "carcinoma", "cancer", "malignant"], TUMOUR),
    **dict.fromkeys(["positive", "yes", "true", "1"], TUMOUR),
    **dict.fromkeys(["otherorgan", "outofdomain"], FOREIGN),
}
CHOSEN_FILE = ".slides.csv"
HEADLINES = ("sensitivity", "false_lesions_per_slide", "refused_share", "other_organs_refused")
Slides = Mapping[str, SlideInput]


def read_labelled_slides(path: Path, mpp: float | None) -> Slides:
    """By the names of their results. Each is opened, so a wrong path never counts as a miss."""
    if not path.is_file():
        raise UsageError(f"{path} is no file; give a list with the columns 'path' and 'label'")
    listed = [replace(it, label=_label(it, path)) for it in read_slide_list(path, labelled=True)]
    if remote := [it.path for it in listed if isinstance(it.path, Url)]:
        raise UsageError(f"{path}: only local slides are scored, so copy {remote[0]} here")
    slides = name_slides(each_once(listed), Record()).slides
    return {name: _with_pixel_size(slide, mpp) for name, slide in slides.items()}


def _label(slide: SlideInput, path: Path) -> str:
    if label := SPELLINGS.get(re.sub(r"(?<=[a-z])[\s_-]+", "", (slide.label or "").lower())):
        return label
    found = f"the label '{slide.label}'" if slide.label else "no label"
    raise UsageError(
        f"{path}: {slide.path.name} has {found}; "
        f"the column 'label' takes '{TUMOUR}', '{BENIGN}' or '{FOREIGN}'"
    )


def _with_pixel_size(slide: SlideInput, fallback_mpp: float | None) -> SlideInput:
    try:
        with open_at(slide.path, slide.mpp, fallback_mpp) as opened:
            return replace(slide, mpp=opened.stated_mpp or slide.mpp)
    except SlideError as error:
        raise UsageError(f"{slide.path}: {error}") from error


def as_dataset(slides: Slides, path: Path) -> Dataset:
    examples = [
        Example(
            name, it.case or name, Path(str(it.path)), Uniform(LABELS.index(label)), it.mpp, label
        )
        for name, it in slides.items()
        if (label := it.label)
    ]
    return Dataset(f"the slides in {path.name}", LABELS, (TUMOUR,), examples)


def score_slides(
    slides: Slides, examples: Sequence[Example], out: Path, options: dict[str, Any]
) -> Scores:
    with (out / CHOSEN_FILE).open("w", newline="", encoding="utf-8") as file:
        table = csv.writer(file, quoting=csv.QUOTE_ALL)
        table.writerow(["name", "path", "mpp", "case", "regions", "bed"])
        for name, it in ((each.name, slides[each.name]) for each in examples):
            drawn = (file and file.absolute() for file in (it.regions, it.bed))
            table.writerow([name, it.path, it.mpp, it.case, *drawn])
    outcome = segment(out / CHOSEN_FILE, out / RESULTS_FOLDER, overwrite=True, **options)
    reported = {row["slide"]: row for row in outcome.rows}
    rows = [_row(each, reported[each.name]) for each in examples]
    for row in (row for row in rows if row["status"] == "failed"):
        log.warning("%s failed, which counts against the model: %s", row["slide"], row["reason"])
    counts = summed(map(_ratios, rows))
    figures = quotients(counts)
    if own := [row["unassessed_share"] for row in rows if row["label"] != FOREIGN]:
        figures["most_unassessed_share"] = max(own)
    scores = Scores(figures, rows, counts=counts, slides=rows)
    return replace(scores, figures=scores.led_by(HEADLINES))


def _row(example: Example, reported: dict[str, Any]) -> dict[str, Any]:
    """All of a slide without figures is unassessed."""
    lesions, tissue_mm2 = reported["lesion_count"], reported["tissue_mm2"]
    has_figures = lesions is not None and bool(tissue_mm2)
    return {
        "slide": example.name,
        "label": example.group,
        "status": reported["status"],
        "reason": reported["reason"],
        "lesions": lesions if has_figures else None,
        "possible_lesions": reported["possible_lesion_count"] if has_figures else None,
        "tumour_mm2": reported["tumour_mm2"],
        "unassessed_share": reported["unassessed_mm2"] / tissue_mm2 if has_figures else 1.0,
    }


def _ratios(row: dict[str, Any]) -> Ratios:
    status, lesions, possible = row["status"], row["lesions"], row["possible_lesions"] or 0
    is_true = {"failed_share": status == "failed"}
    if row["label"] == FOREIGN:
        is_true["other_organs_refused"] = status == "out_of_domain"
    else:
        is_true |= {
            "refused_share": status == "out_of_domain",
            "partial_share": status == "partial",
        }
    if row["label"] == TUMOUR:
        is_true |= {"sensitivity": bool(lesions), "found_or_possible": bool(lesions or possible)}
    if row["label"] == BENIGN:
        is_true["benign_slides_clear"] = status == "done" and lesions == 0
    ratios = {name: (int(value), 1) for name, value in is_true.items()}
    if row["label"] == BENIGN and lesions is not None:
        ratios["false_lesions_per_slide"] = lesions, 1
        ratios["false_possible_lesions_per_slide"] = possible, 1
    return ratios
