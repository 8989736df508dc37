"""The rows of `cases.csv`. Areas are summed before any ratio is taken."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

from wsiseg.results.rows import Rows
from wsiseg.results.summary import Measuring

# Those of methods that need no model, and so may have run on only some slides of a row.
METHOD_SUMS = ("nuclei_count", "gland_mm2", "cluster_count", "dense_cluster_count")
SUMMED = (
    *("tissue_mm2", "unassessed_mm2", "tumour_mm2", "whole_tumour_mm2", "lesion_count"),
    *METHOD_SUMS,
    *("possible_lesion_count", "possible_mm2", "excluded_mm2", "tumour_outside_bed_mm2"),
    "artefact_mm2",
)
CASE_COLUMNS = (
    *("case", "status", "reason", "model", "slides", "slides_assessed", *SUMMED),
    *("tumour_burden", "tumour_share", "longest_diameter_mm", "format_version"),
)
# A sum means little unless its slides agree in these. Trusting the model is judged by the slide.
ALIKE = (
    *("model_hash", "format_version"),
    *(name for name in Measuring.model_fields if name != "trust_model"),
)
BEST_FIRST = ("done", "partial", "out_of_domain", "pending", "failed")
Row = dict[str, Any]


def case_rows(rows: Iterable[Row]) -> Rows:
    cases = defaultdict(list)
    for row in rows:
        if row["case"]:
            cases[row["case"]].append(row)
    return [
        _case_row(case, model, slides)
        for case, slides in sorted(cases.items())
        for model in list(dict.fromkeys(row["model"] for row in slides if row["model"])) or [None]
    ]


def _case_row(case: str, model: str | None, rows: Rows) -> Row:
    slides, copies = _each_slide_once(rows, model)
    stored = [row for row in slides if row["status"] not in ("failed", "pending")]
    own = [row for row in stored if row["model"] == model]
    assessed = [row for row in own if row["tumour_mm2"] is not None]
    totals = dict.fromkeys(CASE_COLUMNS) | {"case": case, "model": model, "slides": len(slides)}
    for name in SUMMED:
        summed = stored if name in ("tissue_mm2", "artefact_mm2", *METHOD_SUMS) else own
        values = [row[name] for row in summed if row[name] is not None]
        is_mixed = name in METHOD_SUMS and len(values) < len(summed)
        totals[name] = sum(values) if values and not is_mixed else None
    if model:
        totals |= _tumour_totals(totals, assessed)
        if len(stored) < len(slides):  # Nobody knows how much tissue the others hold.
            totals["unassessed_mm2"] = None
    gaps = [*_gaps(slides, stored, own, model)]
    gaps += [
        f"{copy['slide']} and {first['slide']} are one slide, measured in two ways"
        for copy, first in copies
        if copy["model"] == model and any(copy[name] != first[name] for name in SUMMED)
    ]
    notes = (
        f"{copy['slide']} is the same slide as {first['slide']}, and is counted once"
        for copy, first in copies
    )
    statuses = {row["status"] if row["model"] in (model, None) else "partial" for row in slides}
    status = "partial" if gaps else "done"
    return totals | {
        "status": statuses.pop() if len(statuses) == 1 and "done" not in statuses else status,
        "reason": "; ".join([*gaps, *notes]),
        "slides_assessed": len(assessed),
        "format_version": min(row["format_version"] for row in rows),
    }


def _each_slide_once(rows: Rows, model: str | None) -> tuple[Rows, list[tuple[Row, Row]]]:
    """For each slide its best row for this model, and each copy with the row that it repeats."""
    by_name: dict[str, Row] = {}
    for row in sorted(rows, key=lambda it: (it["model"] != model, BEST_FIRST.index(it["status"]))):
        by_name.setdefault(row["slide"], row)
    by_content: dict[str, Row] = {}
    copies = []
    for name, row in by_name.items():
        if (first := by_content.setdefault(row["slide_hash"] or f"/{name}", row)) is not row:
            copies.append((row, first))
    return sorted(by_content.values(), key=lambda row: row["slide"]), copies


def _tumour_totals(totals: Row, assessed: Rows) -> Row:
    # All the tissue of a slide without figures is unassessed, not only its unfamiliar part.
    assessed_mm2 = sum(row["tissue_mm2"] - row["unassessed_mm2"] for row in assessed)
    figures = {"unassessed_mm2": max(0.0, (totals["tissue_mm2"] or 0) - assessed_mm2)}
    if assessed_mm2:
        figures["tumour_share"] = totals["tumour_mm2"] / assessed_mm2
    has_burden = any(row["tumour_burden"] is not None for row in assessed)
    is_withheld = any(it["bed_unassessed_mm2"] and it["tumour_burden"] is None for it in assessed)
    if has_burden and not is_withheld:
        figures["tumour_burden"] = totals["tumour_mm2"] / totals["whole_tumour_mm2"]
    if has_burden:
        figures["longest_diameter_mm"] = max(row["longest_diameter_mm"] or 0 for row in assessed)
    return figures


def _gaps(slides: Rows, stored: Rows, own: Rows, model: str | None) -> Iterator[str]:
    """Why the sums are not the whole answer for the case."""
    lacking = []
    for row in slides:
        is_own = row["model"] == model
        if is_own and (row["status"] == "partial" or row["tissue_mm2"] == 0):
            lacking.append(f"{row['slide']} ({row['reason']})")
        elif not is_own or row["status"] != "done":
            lacking.append(row["slide"])
    if lacking:
        yield f"not fully assessed: {', '.join(lacking)}"
    for name in METHOD_SUMS:
        without = [row["slide"] for row in stored if row[name] is None]
        if 0 < len(without) < len(stored):
            yield f"no {name} for {', '.join(without)}"
    if unlike := [name for name in ALIKE if len({row[name] for row in own} - {None}) > 1]:
        yield f"its slides differ in {', '.join(unlike)}"
