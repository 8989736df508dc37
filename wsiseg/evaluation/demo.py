"""The demo: the real pipeline on a drawn slide, beside the truth that it was drawn from."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import shapely

from wsiseg.batch.entry import segment
from wsiseg.datasets.synthetic import demo_drawing
from wsiseg.errors import UsageError, WsisegError
from wsiseg.geometry import UM2_PER_MM2
from wsiseg.progress import OnProgress
from wsiseg.reports.slide_page import REPORT_FILE
from wsiseg.results.summary import Measuring

SLIDE_NAME = "drawn-demo.svs"


@dataclass(frozen=True)
class Demo:
    slide: Path
    report: Path
    # The measured value and the true one, by column of `slides.csv`.
    figures: dict[str, tuple[float, float]]


def demo(
    out: str | Path = "wsiseg-demo", on_progress: OnProgress = lambda phase, share: None
) -> Demo:
    """Segment a synthetic slide whose truth is known.

    Parameters
    ----------
    out
        Gets the slide and its results.
    on_progress
        Is given the phase, and its share that is done.

    Returns
    -------
    Demo
        Its `figures` hold each measured value beside the true one.

    Examples
    --------
    >>> measured, true = demo().figures["tumour_mm2"]  # doctest: +SKIP
    """
    drawing, slide = demo_drawing(), Path(out, "slide", SLIDE_NAME)
    try:
        slide.parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise UsageError(f"cannot write to {out}: {error.strerror}") from error
    drawing.write(slide)
    outcome = segment(slide, out, model="demo", overwrite=True, on_progress=on_progress)
    [row] = outcome.rows
    if row["status"] != "done":
        raise WsisegError(f"the demo ended as {row['status']}: {row['reason']}")
    envelopes = shapely.convex_hull(shapely.get_parts(drawing.tumour))
    corners = [shapely.get_coordinates(envelope) for envelope in envelopes]
    radius_um = Measuring().outline_gap_um / 2
    closed = drawing.tumour.buffer(radius_um, 64).buffer(-radius_um, 64)
    whole_mm2 = (
        sum(shapely.Polygon(it.exterior).area for it in shapely.get_parts(closed)) / UM2_PER_MM2
    )
    truth = {
        "tissue_mm2": drawing.tissue_mm2,
        "tumour_mm2": drawing.tumour_mm2,
        "whole_tumour_mm2": whole_mm2,
        "tumour_burden": drawing.tumour_mm2 / whole_mm2,
        "longest_diameter_mm": max(
            np.linalg.norm(each - each[:, None], axis=2).max() for each in corners
        )
        / 1000,
    }
    figures = {name: (row[name], float(true)) for name, true in truth.items()}
    return Demo(slide, Path(out, row["slide"], REPORT_FILE), figures)
