"""A summary as rows of `slides.csv`."""

from collections.abc import Iterable, Mapping
from typing import Any

from wsiseg.results.summary import Doubt, Lesion, MeasuredFigure, Measuring, Row, Summary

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
    *Measuring.model_fields,
    *("slide_hash", "model_hash"),
)
SHOWN_OF_A_HASH = 16
CONFIDENCES = {"sure_confidence", "possible_confidence"}
# The lists in a model's figures, each with the type of its rows.
MODEL_TABLES: dict[str, type[Lesion | Doubt]] = {
    "lesions": Lesion,
    "possible_lesions": Lesion,
    "dismissed": Lesion,
    "doubts": Doubt,
}
Rows = list[dict[str, Any]]


class SlideRow(dict[str, Any]):
    """A row's cells by their columns. `figures` describes those that methods declared."""

    def __init__(self, cells: Mapping[str, Any], figures: Mapping[str, MeasuredFigure]) -> None:
        super().__init__(cells)
        self.figures = figures

    def labelled(self, cells: Mapping[str, Any], listed: Mapping[str, str]) -> SlideRow:
        """With the columns of a user's list, which never take the place of a figure."""
        own = {f"list_{name}" if name in self else name: cell for name, cell in listed.items()}
        return SlideRow({**self, **cells, **own}, self.figures)


def figures_in(rows: Iterable[SlideRow]) -> dict[str, MeasuredFigure]:
    """One of each name, to describe its column."""
    return {name: figure for row in rows for name, figure in row.figures.items()}


def slide_rows(summary: Summary) -> list[SlideRow]:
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
                "slide_hash": source.content_hash[:SHOWN_OF_A_HASH],
            }
        if figures.tumour_mm2 is not None:
            unused = CONFIDENCES if summary.format_version == 1 else set()
            row |= summary.provenance.measuring.model_dump(exclude=unused)
        if run := summary.provenance.methods.get(figures.model or ""):
            row["model_hash"] = run.settings.get("model_hash", "")[:SHOWN_OF_A_HASH]
        row |= {name: figure.value for name, figure in summary.figures.items()}
        row |= summary.model_dump(include={"slide", "case", "format_version"})
        rows.append(SlideRow(row, summary.figures))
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
