"""`evaluate mias`: searches or reads each film, and writes the figures, the curve and a page."""

import json
from pathlib import Path
from typing import Any

import cv2

from wsiseg.batch.entry import OnProgress
from wsiseg.batch.settings import load_settings
from wsiseg.datasets.mias import MIAS_MPP, Film, read_mias
from wsiseg.errors import UsageError
from wsiseg.evaluation import mias
from wsiseg.evaluation.metrics import Tally
from wsiseg.evaluation.outputs import (
    FORMAT_VERSION,
    FROC_FILE,
    METRICS_FILE,
    PAGE_FILE,
    ROWS_FILE,
    evaluating_into,
)
from wsiseg.geometry import Array
from wsiseg.layers import OTHER_COLOURS, TUMOUR_COLOUR
from wsiseg.methods.calcifications.method import OUTLINE_MARGIN_UM, Calcifications
from wsiseg.reports.html import embedded, render
from wsiseg.reports.mammogram import draw_ring
from wsiseg.reports.tables import as_csv
from wsiseg.results.files import write_whole
from wsiseg.slides.opening import open_slide

FROC_COLUMNS = ("threshold", "sensitivity", "false_clusters_per_image")
# The films on which the method's defaults were chosen. A score on them is no test.
CHOSEN_ON = {
    f"mdb{number:03}"
    for number in (3, 7, 67, 77, 85, 209, 212, 214, 219, 223, 227, 236, 239, 241, 248, 252, 256)
}
PICTURE_PX = 400
MOST_PICTURES = 40


def evaluate_mias(
    data: str | Path,
    out: str | Path,
    *,
    method: str | None = None,
    predictions: str | Path | None = None,
    mpp: float | None = None,
    config: str | Path | None = None,
    on_progress: OnProgress = lambda phase, share: None,
) -> dict[str, Any]:
    """`config` is a settings file of `segment`. `predictions` holds a mask of specks per film."""
    if method != (Calcifications.name if predictions is None else None):
        raise UsageError("mias scores either --method calcifications or --predictions")
    settings = load_settings(Path(config) if config else None, {"mpp": mpp})
    own, mpp, out = settings.calcifications, settings.mpp or MIAS_MPP, Path(out)
    listed = read_mias(Path(data))
    films = [film for film in listed if not film.is_diffuse]
    if not films:
        raise UsageError(f"{data} holds only films with diffuse specks, which cannot be scored")
    with evaluating_into(out):
        if predictions is None:
            searched = []
            for film in films:
                searched.append(mias.search(film, mpp, own))
                on_progress("searching", len(searched) / len(films))
        else:
            searched = mias.read_predictions(Path(predictions), films, mpp)
        tallies = [each.tally(own.threshold) for each in searched]
        seen = [film.path.stem for film in films if method and film.path.stem in CHOSEN_ON]
        metrics = {
            "format_version": FORMAT_VERSION,
            "benchmark": "mias",
            "data_set": "mini-MIAS",
            "split": f"not a test: the defaults were chosen on {len(seen)} of these films"
            if seen
            else "all films without diffuse specks",
            "scored": method or f"predictions in {Path(str(predictions)).name}",
            "settings": dict(own) if method else None,
            "images_seen_in_training": seen,
            "images_left_out": [film.path.stem for film in listed if film.is_diffuse],
            **mias.figures(tallies),
            "froc": mias.froc(searched) if method else [],
        }
        rows = [
            {"image": film.path.stem, **tally} for film, tally in zip(films, tallies, strict=True)
        ]
        worst = sorted(range(len(rows)), key=lambda n: _errors(tallies[n]), reverse=True)
        pictures = [
            (rows[n], _picture(films[n], mpp, searched[n], own.threshold))
            for n in worst[:MOST_PICTURES]
        ]
        write_whole(out / PAGE_FILE, render("mias.html", metrics=metrics, pictures=pictures))
        write_whole(out / ROWS_FILE, as_csv([name for name in rows[0] if name != "images"], rows))
        if method:
            write_whole(out / FROC_FILE, _froc_table(metrics["froc"]))
        write_whole(out / METRICS_FILE, json.dumps(metrics, indent=1))
    return metrics


def _errors(tally: Tally) -> tuple[float, float]:
    return tally["marked_clusters"] - tally["found_clusters"], tally["false_clusters"]


def _froc_table(curve: list[dict[str, Any]]) -> str:
    rows = [{name: point[name] for name in FROC_COLUMNS} for point in curve]
    for row, point in zip(rows, curve, strict=True):
        for name in FROC_COLUMNS[1:]:
            row[f"{name}_low"], row[f"{name}_high"] = point["intervals"].get(name, (None, None))
    return as_csv(list(rows[0]), rows)


def _picture(film: Film, mpp: float, searched: mias.Searched, threshold: float) -> str:
    with open_slide(film.path, mpp) as slide:
        grid = slide.grid(mpp * max(slide.grid().region.shape) / PICTURE_PX)
        picture: Array = slide.read(grid.region, grid.mpp)
    for x, y, radius in searched.circles_um / grid.mpp:
        draw_ring(picture, x, y, radius + mias.ALLOWANCE_UM / grid.mpp, OTHER_COLOURS[2], 2)
    for each in searched.clusters(threshold):
        x, y, radius = (um / grid.mpp for um in (each.x_um, each.y_um, OUTLINE_MARGIN_UM))
        draw_ring(picture, x, y, radius, TUMOUR_COLOUR, cv2.FILLED)
    return embedded(picture)
