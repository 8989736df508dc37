"""The four algorithms, and speed: python -m benchmarks.calcifications DATA/mini-mias"""

import resource
import sys
import tempfile
from pathlib import Path

import cv2
import numpy as np
from skimage.morphology import disk, white_tophat

from benchmarks.timing import cpu_seconds, run_wsiseg
from wsiseg.datasets.mias import MIAS_MPP, read_mias
from wsiseg.evaluation import mias
from wsiseg.methods.calcifications.detection import find_calcifications
from wsiseg.methods.calcifications.outlining import ALGORITHMS
from wsiseg.methods.calcifications.settings import CalcificationSettings

FALSE_RATES = (0.5, 1, 2)
SIDE_PX = 4096


def compare(films):
    rates = " | ".join(f"found at {rate:g} false" for rate in FALSE_RATES)
    print(f"| algorithm | enhanced | {rates} | found, false per film at the default threshold |")
    for enhance in (True, False):
        for algorithm in ALGORITHMS:
            settings = CalcificationSettings(algorithm=algorithm, enhance=enhance)
            searched = [mias.search(film, MIAS_MPP, settings) for film in films]
            curve = mias.froc(searched)
            best = [
                max(it["found_clusters"] for it in curve if it["false_clusters_per_image"] <= rate)
                for rate in FALSE_RATES
            ]
            usual = mias.figures([film.tally(settings.threshold) for film in searched])
            cells = [algorithm, "yes" if enhance else "no", *map(str, best)]
            cells.append(f"{usual['found_clusters']}, {usual['false_clusters_per_image']:.1f}")
            print(f"| {' | '.join(cells)} |")
    print(f"of {usual['marked_clusters']} marked clusters on {len(films)} films")


def time_large_film(film):
    """A film enlarged to a quarter of its pixel size, with the noise that such pixels have."""
    grey = cv2.imread(str(film.path), cv2.IMREAD_GRAYSCALE)
    large = cv2.resize(grey.astype(np.float32) * 16, (SIDE_PX,) * 2, interpolation=cv2.INTER_CUBIC)
    large = (large + np.random.default_rng(0).normal(64, 16, large.shape)).clip(0).astype(np.uint16)
    mpp = MIAS_MPP * len(grey) / SIDE_PX
    found, ours = cpu_seconds(find_calcifications, large, mpp)
    _, theirs = cpu_seconds(white_tophat, large, disk(7))
    with tempfile.TemporaryDirectory() as folder:
        cv2.imwrite(path := f"{folder}/film.tif", large)
        options = "--method", "calcifications", "--mpp", mpp, "--workers", 1
        _, memory = run_wsiseg("segment", path, "--out", f"{folder}/out", *options)
    whole = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    print(f"{SIDE_PX} px of {film.path.name}: {len(found.clusters)} clusters in {ours:.2f} s")
    print(f"one white_tophat takes {theirs:.2f} s, so that is {ours / theirs:.2f} passes")
    print(
        f"`segment`, start to report: {whole:.1f} s, {whole / theirs:.2f} passes, {memory:.1f} GiB"
    )


if __name__ == "__main__":
    cv2.setNumThreads(1)
    scored = [film for film in read_mias(Path(sys.argv[1])) if not film.is_diffuse]
    compare(scored)
    time_large_film(next(film for film in scored if film.circles))
