"""A summary as rows of `slides.csv`, and the rows of `cases.csv` that they add up to."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any

from wsiseg.results.summary import Doubt, Lesion, Row, Summary

RANGED = (
    "tumour_mm2",
    "whole_tumour_mm2",
    "tumour_burden",
    "tumour_share",
    "lesion_count",
    "longest_diameter_mm",
)
SLIDE_COLUMNS = (
    "slide",
    *Row.model_fields,
    *(f"{name}_{end}" for name in RANGED for end in ("min", "max")),
    *("case", "mpp", "path", "format_version"),
)
SUMMED = (
    *("tissue_mm2", "unassessed_mm2", "tumour_mm2", "whole_tumour_mm2", "lesion_count"),
    *("nuclei_count", "gland_mm2", "cluster_count", "dense_cluster_count"),
    *("possible_lesion_count", "possible_mm2"),
)
CASE_COLUMNS = (
    *("case", "status", "reason", "model", "slides", "slides_assessed", *SUMMED),
    *("tumour_burden", "tumour_share", "longest_diameter_mm", "format_version"),
)
# The lists in a model's figures, each with the type of its rows.
MODEL_TABLES: dict[str, type[Lesion | Doubt]] = {
    "lesions": Lesion,
    "possible_lesions": Lesion,
    "dismissed": Lesion,
    "doubts": Doubt,
}
Rows = list[dict[str, Any]]


def slide_rows(summary: Summary) -> Rows:
    """One row for each model, or a single row where there is none."""
    source, rows = summary.provenance.source, []
    for figures in summary.models.values() or [summary]:
        row = dict.fromkeys(SLIDE_COLUMNS) | {
            name: getattr(figures, name) for name in Row.model_fields
        }
        for name, (low, high) in figures.ranges.items():
            row |= {f"{name}_min": low, f"{name}_max": high}
        if source:
            row |= {
                "mpp": source.frame.mpp if source.frame.has_scale else None,
                "path": source.path,
            }
        rows.append(row | summary.model_dump(include={"slide", "case", "format_version"}))
    return rows


def listed_rows(summary: Summary, table: str) -> Rows:
    """One of MODEL_TABLES, for all the models together."""
    return [
        {"model": model, **row.model_dump()}
        for model, figures in summary.models.items()
        for row in getattr(figures, table)
    ]


def is_damaged(row: Mapping[str, Any]) -> bool:
    """Whether a slide is partial for unreadable tiles, the one cause that a rerun may mend."""
    # Without a pixel size the area is not given, and there can be no other cause.
    return bool(row["status"] == "partial" and row["unreadable_mm2"] != 0)


def is_inconclusive(row: Mapping[str, Any]) -> bool:
    """Whether a slide or case has no tumour counted, and yet must not read as free of it."""
    return bool(row["status"] == "partial" and row["tumour_mm2"] == 0)


def case_rows(rows: Iterable[dict[str, Any]]) -> Rows:
    """Areas are summed before any ratio is taken, so a large slide counts for more."""
    cases = defaultdict(list)
    for row in rows:
        if row["case"]:
            cases[row["case"]].append(row)
    return [
        _case_row(case, model, slides)
        for case, slides in sorted(cases.items())
        for model in list(dict.fromkeys(row["model"] for row in slides if row["model"])) or [None]
    ]


def _case_row(case: str, model: str | None, rows: Rows) -> dict[str, Any]:
    slides = {row["slide"] for row in rows}
    own = [
        row for row in rows if row["model"] == model and row["status"] not in ("failed", "pending")
    ]
    assessed = [row for row in own if row["tumour_mm2"] is not None]
    totals: dict[str, Any] = dict.fromkeys(CASE_COLUMNS)
    totals |= {"case": case, "model": model, "slides": len(slides)}
    for name in SUMMED:
        values = [row[name] for row in own if row[name] is not None]
        totals[name] = sum(values) if values else None
    if assessed:
        # All the tissue of a slide without figures is unassessed, not only its unfamiliar part.
        assessed_mm2 = sum(row["tissue_mm2"] - row["unassessed_mm2"] for row in assessed)
        totals["unassessed_mm2"] = max(0.0, totals["tissue_mm2"] - assessed_mm2)
        totals["tumour_share"] = totals["tumour_mm2"] / assessed_mm2 if assessed_mm2 else None
    if any(row["tumour_burden"] is not None for row in assessed):
        totals["tumour_burden"] = totals["tumour_mm2"] / totals["whole_tumour_mm2"]
        totals["longest_diameter_mm"] = max(row["longest_diameter_mm"] or 0 for row in assessed)
    statuses = {row["status"] for row in rows if row["model"] in (model, None)}
    lacking = sorted(slides - {row["slide"] for row in own if row["status"] == "done"})
    status = "partial" if lacking else "done"
    reasons = {row["slide"]: f" ({row['reason']})" for row in own if row["status"] == "partial"}
    explained = ", ".join(slide + reasons.get(slide, "") for slide in lacking)
    return totals | {
        "status": statuses.pop() if len(statuses) == 1 and "done" not in statuses else status,
        "reason": f"not fully assessed: {explained}" if lacking else "",
        "slides_assessed": len(assessed),
        "format_version": min(row["format_version"] for row in rows),
    }
