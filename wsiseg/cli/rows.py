"""Prints rows of `slides.csv`, one line each."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from wsiseg.results.rows import SlideRow

ROWS_PRINTED = 30
SHOWN = [
    ("tissue", "tissue_mm2", "mm²"),
    ("tumour", "tumour_mm2", "mm²"),
    ("burden", "tumour_burden", "%"),
    ("cellularity", "tumour_cellularity", "%"),
    ("stroma", "stroma_share", "%"),
    ("possible lesions", "possible_lesion_count", ""),
]
LEFT_OUT = [
    ("artefacts", "artefact_mm2", "mm²"),
    ("not assessed", "unassessed_mm2", "mm²"),
]


def print_rows(rows: list[SlideRow]) -> None:
    from wsiseg.reports.html import shown

    for row in rows[:ROWS_PRINTED]:
        cells = row | {
            name: row[name] or None for name in ("possible_lesion_count", "artefact_mm2")
        }
        own = [(_in_a_line(it.label), name, it.unit) for name, it in row.figures.items()]
        columns = [*SHOWN, *own, *LEFT_OUT]
        texts = ((title, shown(cells, column, unit)) for title, column, unit in columns)
        figures = [f"{title} {text}" for title, text in texts if text]
        model = f" [{row['model']}]" if row["model"] else ""
        reason = f" ({row['reason']})" if row["reason"] else ""
        print(f"{row['slide']}{model}: {', '.join([row['status'] + reason, *figures])}")
    if rest := rows[ROWS_PRINTED:]:
        print(f"... and {len(rest)} more rows{unfinished_counts(rest)}")


def _in_a_line(label: str) -> str:
    return label[:1].lower() + label[1:] if label[1:2].islower() else label


def unfinished_counts(rows: list[SlideRow]) -> str:
    """Such as " (1 failed, 2 partial)", or nothing where there are neither."""
    slides = {
        status: {row["slide"] for row in rows if row["status"] == status}
        for status in ("failed", "partial")
    }
    counts = ", ".join(f"{len(names)} {status}" for status, names in slides.items() if names)
    return f" ({counts})" if counts else ""
