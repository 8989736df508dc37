"""Prints rows of `slides.csv`, one line each."""

from typing import Any

ROWS_PRINTED = 30
SHOWN = [
    ("tissue", "tissue_mm2", "mm²"),
    ("tumour", "tumour_mm2", "mm²"),
    ("burden", "tumour_burden", "%"),
    ("possible lesions", "possible_lesion_count", ""),
    ("nuclei", "nuclei_count", ""),
    ("glands", "gland_mm2", "mm²"),
    ("regions", "region_count", ""),
    ("clusters", "cluster_count", ""),
    ("dense clusters", "dense_cluster_count", ""),
    ("artefacts", "artefact_mm2", "mm²"),
    ("not assessed", "unassessed_mm2", "mm²"),
]


def print_rows(rows: list[dict[str, Any]]) -> None:
    from wsiseg.reports.html import shown

    for row in rows[:ROWS_PRINTED]:
        row = row | {name: row[name] or None for name in ("possible_lesion_count", "artefact_mm2")}
        texts = ((title, shown(row, column, unit)) for title, column, unit in SHOWN)
        figures = [f"{title} {text}" for title, text in texts if text]
        model = f" [{row['model']}]" if row["model"] else ""
        reason = f" ({row['reason']})" if row["reason"] else ""
        print(f"{row['slide']}{model}: {', '.join([row['status'] + reason, *figures])}")
    if rest := rows[ROWS_PRINTED:]:
        print(f"... and {len(rest)} more rows{unfinished_counts(rest)}")


def unfinished_counts(rows: list[dict[str, Any]]) -> str:
    """Such as " (1 failed, 2 partial)", or nothing where there are neither."""
    slides = {
        status: {row["slide"] for row in rows if row["status"] == status}
        for status in ("failed", "partial")
    }
    counts = ", ".join(f"{len(names)} {status}" for status, names in slides.items() if names)
    return f" ({counts})" if counts else ""
