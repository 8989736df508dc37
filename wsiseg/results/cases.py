"""The rows of `cases.csv`. Areas are summed before any ratio is taken."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from wsiseg.results.rows import SlideRow, figures_in
from wsiseg.results.summary import Measuring

SUMMED = (
    *("tissue_mm2", "unassessed_mm2", "tumour_mm2", "whole_tumour_mm2", "lesion_count"),
    *("possible_lesion_count", "possible_mm2", "excluded_mm2", "tumour_outside_bed_mm2"),
    *("artefact_mm2", "tumour_stroma_mm2", "all_cell_count", "tumour_cell_count"),
)
CASE_COLUMNS = (
    *("case", "status", "reason", "model", "slides", "slides_assessed", *SUMMED[:5]),
    *("nuclei_count", "gland_mm2", "cluster_count", "dense_cluster_count", *SUMMED[5:]),
    *("tumour_burden", "tumour_share", "longest_diameter_mm", "format_version"),
    *("tumour_cellularity", "stroma_share", "hot_spot_stroma_share", "whole_tumour_from"),
)
# Trusting the model is judged by the slide.
NOT_IN_SUMS = ("trust_model", "min_dissection_cellularity", "min_dissection_mm2")
# A sum means little unless its slides agree in these.
ALIKE = (
    *("model_hash", "format_version", "viable_tumour_from"),
    *(name for name in Measuring.model_fields if name not in NOT_IN_SUMS),
)
BEST_FIRST = ("done", "partial", "out_of_domain", "pending", "failed")
Row = dict[str, Any]
Rows = list[SlideRow]


def case_rows(rows: Iterable[SlideRow], group_by: Sequence[str] = ()) -> list[Row]:
    """A case has a row for each model, and for each value of the columns in `group_by`."""
    return [
        _case_row(key[0], model, slides) | dict(zip(group_by, key[1:], strict=True))
        for key, slides in sorted(case_groups(rows, group_by).items())
        for model in list(dict.fromkeys(row["model"] for row in slides if row["model"])) or [None]
    ]


def case_groups(rows: Iterable[SlideRow], group_by: Sequence[str]) -> dict[tuple[str, ...], Rows]:
    """Values that differ only in letter case or spaces are one, spelled as it is first met."""
    groups, spellings = defaultdict(list), dict[str, str]()
    for row in (row for row in rows if row["case"]):
        cells = (" ".join((row.get(column) or "").split()) for column in group_by)
        groups[row["case"], *(spellings.setdefault(it.casefold(), it) for it in cells)].append(row)
    return groups


def _case_row(case: str, model: str | None, rows: Rows) -> Row:
    slides, copies = _each_slide_once(rows, model)
    stored = [row for row in slides if row["status"] not in ("failed", "pending")]
    own = [row for row in stored if row["model"] == model]
    assessed = [row for row in own if row["tumour_mm2"] is not None]
    totals = dict.fromkeys(CASE_COLUMNS) | {"case": case, "model": model, "slides": len(slides)}
    for name in SUMMED:
        summed = stored if name in ("tissue_mm2", "artefact_mm2") else own
        values = [row[name] for row in summed if row[name] is not None]
        totals[name] = sum(values) if values else None
    totals |= {name: _combined(name, stored) for name in figures_in(stored)}
    if model:
        totals |= _tumour_totals(totals, assessed)
        if len(stored) < len(slides):  # Nobody knows how much tissue the others hold.
            totals["unassessed_mm2"] = None
    gaps = [*_gaps(slides, stored, own, model)]
    gaps += [
        f"{copy['slide']} and {first['slide']} are one slide, measured in two ways"
        for copy, first in copies
        if copy["model"] == model and _differ(copy, first)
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


def _combined(name: str, slides: Rows) -> float | None:
    """Nothing, unless every slide has the figure."""
    if any(name not in row.figures for row in slides):
        return None
    figures = [row.figures[name] for row in slides]
    values = [figure.value for figure in figures if figure.value is not None]
    if figures[0].combining == "maximum":
        return max(values, default=None)
    if figures[0].combining == "sum":
        return sum(values) if len(values) == len(figures) else None
    weight = sum(figure.weight or 0 for figure in figures)
    return sum((it.value or 0) * (it.weight or 0) for it in figures) / weight if weight else None


def _each_slide_once(rows: Rows, model: str | None) -> tuple[Rows, list[tuple[SlideRow, SlideRow]]]:
    """For each slide its best row for this model, and each copy with the row that it repeats."""
    by_name: dict[str, SlideRow] = {}
    for row in sorted(rows, key=lambda it: (it["model"] != model, BEST_FIRST.index(it["status"]))):
        by_name.setdefault(row["slide"], row)
    by_content: dict[str, SlideRow] = {}
    copies = []
    for name, row in by_name.items():
        if (first := by_content.setdefault(row["slide_hash"] or f"/{name}", row)) is not row:
            copies.append((row, first))
    return sorted(by_content.values(), key=lambda row: row["slide"]), copies


def _differ(one: SlideRow, other: SlideRow) -> bool:
    return any(one.get(name) != other.get(name) for name in (*SUMMED, *figures_in([one, other])))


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
    return figures | _composition(totals, _with_tumour(assessed))


def _with_tumour(rows: Rows) -> Rows:
    return [row for row in rows if row["whole_tumour_mm2"]]


def _composition(totals: Row, slides: Rows) -> Row:
    """A ratio is given only if every slide with tumour has its parts."""
    hot_spots = [row["hot_spot_stroma_share"] for row in slides]
    sources = sorted({row["whole_tumour_from"] for row in slides})
    figures = {
        "hot_spot_stroma_share": max((it for it in hot_spots if it is not None), default=None),
        "whole_tumour_from": " and ".join(sources) or None,
    }
    if totals["all_cell_count"] and all(row["all_cell_count"] is not None for row in slides):
        figures["tumour_cellularity"] = totals["tumour_cell_count"] / totals["all_cell_count"]
    stroma = [row["tumour_stroma_mm2"] for row in slides]
    if stroma and None not in stroma and totals["tumour_mm2"]:
        figures["stroma_share"] = sum(stroma) / (sum(stroma) + totals["tumour_mm2"])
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
    for name in figures_in(stored):
        if without := [row["slide"] for row in stored if name not in row.figures]:
            yield f"no {name} for {', '.join(without)}"
    unlike = [name for name in ALIKE if len({row[name] for row in own} - {None}) > 1]
    if len({row["whole_tumour_from"] for row in _with_tumour(own)}) > 1:
        unlike.append("how the whole tumour was outlined")
    for method in dict.fromkeys(name for row in stored for name in row.recipes):
        is_unlike = len({row.recipes[method] for row in stored if method in row.recipes}) > 1
        if is_unlike and not (method == model and "model_hash" in unlike):
            unlike.append(f"the settings of {method}")
    if unlike:
        yield f"its slides differ in {', '.join(unlike)}"
