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
# Settings by which figures do not differ, beyond rounding.
INCIDENTAL = ("precision",)
# The format in which each of the later settings came.
SINCE = dict.fromkeys(["sure_confidence", "possible_confidence"], 2) | dict.fromkeys(
    ["outline_gap_um", "min_dissection_cellularity", "min_dissection_mm2"], 3
)
REGION_COLUMNS = (
    *("slide", "case", "region", "name", "class", "role", "status", "reason", "model"),
    *("area_mm2", "tissue_mm2", "unassessed_mm2"),
)
# The lists in a model's figures, each with the type of its rows.
MODEL_TABLES: dict[str, type[Lesion | Doubt]] = {
    "lesions": Lesion,
    "possible_lesions": Lesion,
    "dismissed": Lesion,
    "small_foci": Lesion,
    "doubts": Doubt,
}
Rows = list[dict[str, Any]]


class SlideRow(dict[str, Any]):
    """A row's cells by their columns.

    `figures` describes those that methods declared, `recipes` stands for each method's settings,
    and `regions` are the rows of the drawn regions.
    """

    def __init__(
        self,
        cells: Mapping[str, Any],
        figures: Mapping[str, MeasuredFigure],
        recipes: Mapping[str, str],
        regions: Rows,
    ) -> None:
        super().__init__(cells)
        self.figures, self.recipes, self.regions = figures, recipes, regions

    def labelled(self, cells: Mapping[str, Any], listed: Mapping[str, str]) -> SlideRow:
        """With the columns of a user's list, which never take the place of a figure."""
        own = {f"list_{name}" if name in self else name: cell for name, cell in listed.items()}
        return SlideRow({**self, **cells, **own}, self.figures, self.recipes, self.regions)


def region_table(rows: Iterable[SlideRow]) -> tuple[list[str], Rows]:
    """The columns and rows of `drawn_regions.csv`."""
    own = [{"slide": row["slide"], "case": row["case"], **it} for row in rows for it in row.regions]
    return [*dict.fromkeys([*REGION_COLUMNS, *(name for row in own for name in row)])], own


def figures_in(rows: Iterable[SlideRow]) -> dict[str, MeasuredFigure]:
    """One of each name, to describe its column."""
    return {name: figure for row in rows for name, figure in row.figures.items()}


def slide_rows(summary: Summary) -> list[SlideRow]:
    """One row for each model, or a single row where there is none."""
    source, rows = summary.provenance.source, []
    recipes = {
        name: repr([each for each in sorted(run.settings.items()) if each[0] not in INCIDENTAL])
        for name, run in summary.provenance.methods.items()
        if name in summary.models or run.figures
    }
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
            unused = {name for name, since in SINCE.items() if summary.format_version < since}
            row |= summary.provenance.measuring.model_dump(exclude=unused)
        if run := summary.provenance.methods.get(figures.model or ""):
            row["model_hash"] = run.settings.get("model_hash", "")[:SHOWN_OF_A_HASH]
        row |= {name: figure.value for name, figure in summary.figures.items()}
        row |= summary.model_dump(include={"slide", "case", "format_version"})
        regions = [it for it in summary.drawn_regions if it.get("model") == figures.model]
        rows.append(SlideRow(row, summary.figures, recipes, regions))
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
