"""Scores clusters of calcifications on mini-MIAS: circles found against false clusters per film."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import maximum_bipartite_matching

from wsiseg.datasets.files import by_stem
from wsiseg.datasets.masks import BinaryMasks
from wsiseg.datasets.mias import Film
from wsiseg.errors import SlideError, UsageError
from wsiseg.evaluation.intervals import bootstrap, pooled
from wsiseg.evaluation.metrics import Tally
from wsiseg.geometry import Array
from wsiseg.methods.calcifications.detection import find_calcifications
from wsiseg.methods.calcifications.settings import WEAKEST_SEED, CalcificationSettings
from wsiseg.methods.calcifications.specks import centres_of
from wsiseg.point_clusters import LINK_UM, Cluster, find_clusters
from wsiseg.slides.formats import MASK_SUFFIXES
from wsiseg.slides.opening import open_slide

ALLOWANCE_UM = 3000.0
# The radius of a square centimetre: the loosest link that the rule allows between specks.
RULE_LINK_UM = 5642.0
# Close where the enhanced method works, and far enough for every variant to fall silent.
FROC_THRESHOLDS = (
    *(round(WEAKEST_SEED + 0.1 * step, 1) for step in range(25)),
    *(5 + 0.5 * step for step in range(10)),
    *(10.0, 12.0, 15.0, 20.0),
)


def tally(clusters: Sequence[Cluster], circles_um: Array) -> Tally:
    """`circles_um` is (n, 3) x, y and radius. A second cluster on a circle is not false."""
    centres = np.reshape([(each.x_um, each.y_um) for each in clusters], (-1, 1, 2))
    hits = np.linalg.norm(centres - circles_um[:, :2], axis=2) <= circles_um[:, 2] + ALLOWANCE_UM
    # Circles may overlap, and a cluster finds one of them at most.
    partners = maximum_bipartite_matching(csr_array(hits))
    return {
        "images": 1,
        "marked_clusters": len(circles_um),
        "found_clusters": int(np.count_nonzero(partners >= 0)),
        "false_clusters": int(np.count_nonzero(~hits.any(axis=1))),
    }


def circles_um(film: Film, height_px: int, mpp: float) -> Array:
    """From the top left corner, as results are."""
    rows = [(it.x_px + 0.5, height_px - it.y_px - 0.5, it.radius_px) for it in film.circles]
    return np.asarray(np.reshape(rows, (-1, 3)) * mpp)


@dataclass(frozen=True)
class Searched:
    """One film's specks down to the lowest threshold, from which any higher one's follow."""

    centres_um: Array
    prominences: Array
    circles_um: Array
    link_um: float = LINK_UM

    def clusters(self, threshold: float) -> list[Cluster]:
        return find_clusters(self.centres_um[self.prominences >= threshold], self.link_um)

    def tally(self, threshold: float) -> Tally:
        return tally(self.clusters(threshold), self.circles_um)


def search(film: Film, mpp: float, settings: CalcificationSettings) -> Searched:
    grey = _read_grey(film.path, mpp)
    lowest = settings.model_copy(update={"threshold": WEAKEST_SEED})
    try:
        specks = find_calcifications(grey, mpp, lowest).specks
    except SlideError as error:
        raise SlideError(f"{film.path}: {error}") from error
    prominences = np.array([speck.prominence for speck in specks])
    return Searched(centres_of(specks), prominences, circles_um(film, len(grey), mpp))


def read_predictions(folder: Path, films: Sequence[Film], mpp: float) -> list[Searched]:
    """A mask for each film, named after it, in which each connected patch is one speck."""
    masks, found = by_stem(folder, MASK_SUFFIXES), []
    for film in films:
        if (path := masks.get(film.path.stem.lower())) is None:
            raise UsageError(f"{folder} has no mask named {film.path.stem}")
        with open_slide(film.path, mpp) as slide, BinaryMasks((path,)).open(slide.frame) as read:
            mask, _ = read(slide.grid(), slide.grid().region)
        centres = cv2.connectedComponentsWithStats(mask.view(np.uint8))[3][1:]
        certain, circles = np.full(len(centres), np.inf), circles_um(film, len(mask), mpp)
        found.append(Searched((centres + 0.5) * mpp, certain, circles, RULE_LINK_UM))
    return found


def _read_grey(path: Path, mpp: float) -> Array:
    with open_slide(path, mpp) as slide:
        return slide.read_grey(slide.grid().region)


def figures(tallies: Sequence[Tally]) -> dict[str, Any]:
    """Films are redrawn for the intervals, since the clusters on one film are not independent."""
    marked = [each for each in tallies if each["marked_clusters"]]

    def sensitivity(sums: Any) -> Tally:
        return {"sensitivity": sums["found_clusters"] / sums["marked_clusters"]}

    def false_rate(sums: Any) -> Tally:
        return {"false_clusters_per_image": sums["false_clusters"] / sums["images"]}

    sums = pooled(tallies)
    return {
        **(sensitivity(sums) if marked else {"sensitivity": None}),
        **false_rate(sums),
        **sums,
        "intervals": bootstrap(marked, sensitivity) | bootstrap(tallies, false_rate),
    }


def froc(films: Sequence[Searched]) -> list[dict[str, Any]]:
    return [
        {"threshold": threshold, **figures([film.tally(threshold) for film in films])}
        for threshold in FROC_THRESHOLDS
    ]
