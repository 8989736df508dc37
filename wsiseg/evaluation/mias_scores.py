"""Searches or reads each film of mini-MIAS, for its figures, its curve and its pictures."""

from functools import partial
from pathlib import Path
from typing import Any

import cv2

from wsiseg.batch.settings import Settings
from wsiseg.datasets.mias import MIAS_MPP, Film, read_mias
from wsiseg.errors import UsageError
from wsiseg.evaluation import mias
from wsiseg.evaluation.metrics import Tally
from wsiseg.evaluation.outputs import (
    FROC_FILE,
    Scores,
)
from wsiseg.evaluation.parallel import in_parallel
from wsiseg.geometry import Array
from wsiseg.layers import OTHER_COLOURS, TUMOUR_COLOUR
from wsiseg.methods.calcifications.method import Calcifications
from wsiseg.methods.calcifications.settings import CalcificationSettings
from wsiseg.point_clusters import OUTLINE_MARGIN_UM
from wsiseg.progress import OnProgress
from wsiseg.reports.html import embedded
from wsiseg.reports.mammogram import draw_ring
from wsiseg.reports.tables import as_csv
from wsiseg.slides.opening import open_slide

FROC_COLUMNS = ("threshold", "sensitivity", "false_clusters_per_image")
# The films on which the method's defaults were chosen. A score on them is no test.
CHOSEN_ON = {
    f"mdb{number:03}"
    for number in (3, 7, 67, 77, 85, 209, 212, 214, 219, 223, 227, 236, 239, 241, 248, 252, 256)
}
PICTURE_PX = 400
MOST_PICTURES = 40


def score_mias(
    folder: Path, predictions: Path | None, settings: Settings, on_progress: OnProgress
) -> tuple[dict[str, Any], Scores]:
    """What was scored, and the scores. `predictions` holds a mask of specks for each film."""
    own = settings.of_methods.get(Calcifications.name) or CalcificationSettings()
    assert isinstance(own, CalcificationSettings)
    mpp, listed = settings.mpp or MIAS_MPP, read_mias(folder)
    if not (films := [film for film in listed if not film.is_diffuse]):
        raise UsageError(f"{folder} holds only films with diffuse specks, which cannot be scored")
    if predictions:
        searched, seen = mias.read_predictions(predictions, films, mpp), []
    else:
        search = partial(mias.search, mpp=mpp, settings=own)
        searched = in_parallel(search, films, settings.workers, on_progress)
        seen = [film.path.stem for film in films if film.path.stem in CHOSEN_ON]
    about = {
        "data_set": "mini-MIAS",
        "split": f"not a test: the defaults were chosen on {len(seen)} of these films"
        if seen
        else "all films without diffuse specks",
        "settings": None if predictions else dict(own),
        "images_seen_in_training": seen,
        "images_left_out": [film.path.stem for film in listed if film.is_diffuse],
    }
    tallies = [each.tally(own.threshold) for each in searched]
    figures = mias.figures(tallies)
    figures["froc"] = [] if predictions else mias.froc(searched)
    rows = [
        {"image": film.path.stem} | {name: it for name, it in tally.items() if name != "images"}
        for film, tally in zip(films, tallies, strict=True)
    ]
    worst = sorted(range(len(rows)), key=lambda n: _errors(tallies[n]), reverse=True)
    pictures = [
        (rows[n], _picture(films[n], mpp, searched[n], own.threshold))
        for n in worst[:MOST_PICTURES]
    ]
    return about, Scores(
        figures=figures,
        rows=rows,
        intervals=figures.pop("intervals"),
        pictures={"Worst": pictures},
        template="mias.html",
        tables={} if predictions else {FROC_FILE: _froc_table(figures["froc"])},
    )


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
