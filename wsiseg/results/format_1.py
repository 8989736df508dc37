"""Brings a summary of format 1 up to date as it is read. It knew layers only by their names."""

from typing import Any

from wsiseg.figures import UNITS

OWN_ROLES = {
    "tissue": "tissue",
    "artefacts": "artefacts",
    "unreadable": "unreadable",
    "calcifications": "specks",
    "calcifications.clusters": "clusters",
}
FIGURES = {
    "nuclei": [
        ("nuclei_count", "Nuclei", "count"),
        ("nuclei_per_mm2", "Nuclei per mm²", "density"),
    ],
    "glands": [("gland_mm2", "Glands", "area")],
    "regions": [("region_count", "Regions", "count")],
    "calcifications": [
        ("cluster_count", "Clusters", "clusters"),
        ("dense_cluster_count", "Dense clusters", "dense clusters"),
        ("most_specks_per_cm2", "Most specks in 1 cm²", "densest"),
    ],
}
NOTE = "This method does not tell cancer from normal tissue."


def migrate(summary: dict[str, Any]) -> None:
    """In place. Nothing that was stored is lost."""
    layers = summary.get("layers", {})
    if all("role" in layer for layer in layers.values()):
        return
    for name, layer in layers.items():
        suffix = name.removeprefix(layer["method"] or "").removeprefix(".")
        by_suffix = {"": "answer", "objects": "detail"}.get(suffix, suffix)
        layer["role"] = OWN_ROLES.get(name, by_suffix)
    summary["figures"] = {}
    for method, run in summary["provenance"]["methods"].items():
        run["figures"] = [
            {"name": name, "label": label, "statistic": statistic, "layer": method}
            for name, label, statistic in FIGURES.get(method, [])
        ]
        for figure in run["figures"]:
            run["note"] = NOTE
            summary["figures"][figure["name"]] = _measured(figure, summary)


def _measured(figure: dict[str, str], summary: dict[str, Any]) -> dict[str, Any]:
    value, (unit, combining) = summary.get(figure["name"]), UNITS[figure["statistic"]]  # type: ignore[index]
    measured = {"label": figure["label"], "unit": unit, "value": value, "combining": combining}
    if combining == "ratio" and value:
        measured["weight"] = summary["objects"][figure["layer"]]["count"] / value
    return measured
