"""Nuclei: accuracy, speed and seams.  python -m benchmarks.nuclei [SIDE_PX]

Times are this process's CPU time on one thread, so that they compare within a run.
"""

import sys
import tempfile
import time
from itertools import cycle
from pathlib import Path

import cv2
import numpy as np

import wsiseg
from benchmarks.mosaics import DATA, Mosaic
from benchmarks.nuclei_baseline import baseline_nuclei
from benchmarks.timing import cpu_seconds
from tests.support import segment_here
from wsiseg.datasets.public import MONUSEG_MPP, load_monuseg
from wsiseg.evaluation.metrics import nuclei_scores
from wsiseg.geometry import Region
from wsiseg.methods.nuclei.method import Nuclei
from wsiseg.methods.nuclei.segmentation import find_nuclei


def accuracy(examples, folder):
    def stored(method):
        def ids(example):
            out = Path(tempfile.mkdtemp(dir=folder)) / "result"
            result = segment_here(example.path, out, method, stated_mpp=MONUSEG_MPP)
            grid = result.frame.grid()
            return result.pyramid("nuclei").sample(grid, grid.region)

        return ids

    for name, method in {
        "scikit-image": lambda example: baseline_nuclei(example.read().rgb),
        "wsiseg": stored(Nuclei()),
        "wsiseg, refined": stored(Nuclei(refiner="bundled")),
    }.items():
        scores = [nuclei_scores(method(each), each.read().objects) for each in examples]
        aji, pq = ([score[key] for score in scores] for key in ("aji", "pq"))
        print(f"{name:16} AJI {np.mean(aji):.3f}  PQ {np.mean(pq):.3f}  each {np.round(aji, 2)}")


def mosaic(images, side_px):
    canvas = Region(0, 0, side_px, side_px)
    return Mosaic(canvas, MONUSEG_MPP, list(zip(canvas.tiles(1000), cycle(images))))


def speed(images, folder, side_px):
    slide = mosaic(images, side_px).write(folder / "large.svs")
    _, baseline = cpu_seconds(lambda: [baseline_nuclei(image.rgb) for image in images])
    baseline_rate = len(images) * (MONUSEG_MPP**2) / baseline
    print(f"scikit-image, in memory: {baseline_rate:.2f} mm²/s")
    for name, method in [("wsiseg", Nuclei()), ("wsiseg, refined", Nuclei(refiner="bundled"))]:
        started = time.process_time()
        summary = segment_here(slide, folder / name, method).summary
        rate = summary.tissue_mm2 / (time.process_time() - started)
        print(
            f"{name}, slide to report: {rate:.2f} mm²/s, {rate / baseline_rate:.1f}x "
            f"({summary.nuclei_count:,} nuclei in {summary.tissue_mm2:.1f} mm²)"
        )


def seams(images, folder, block_px=512):
    """4,096 px a side at the working resolution."""
    path = mosaic(images, 8192).write(folder / "seams.svs")
    learned, learn = [], Nuclei.learn

    class Watched(Nuclei):
        def learn(self, *given):
            learned.append(learn(self, *given))
            return learned[0]

    result = segment_here(path, folder / "seams", Watched(), block_px=block_px)
    tiled, grid = result.layer("nuclei").compute(), result.pyramid("nuclei").grid
    with wsiseg.open_slide(path) as slide:
        tissue = result.pyramid("tissue").sample(grid, grid.region, 0) > 0
        whole = find_nuclei(slide.read(grid.region, grid.mpp), grid.mpp, learned[0], tissue)
    aji = nuclei_scores(tiled, whole)["aji"]
    print(f"blocks of {block_px}: {tiled.max():,} nuclei; whole: {whole.max():,}; AJI {aji:.5f}")


if __name__ == "__main__":
    cv2.setNumThreads(1)
    dataset = load_monuseg(DATA / "monuseg")
    with tempfile.TemporaryDirectory() as scratch:
        accuracy(dataset.examples, Path(scratch))
        speed(dataset.images, Path(scratch), int(sys.argv[1]) if sys.argv[1:] else 20_000)
        seams(dataset.images, Path(scratch))
