"""Glands.  python -m benchmarks.glands speed | table

`speed` times region merging and the whole method in CPU time on one thread, and compares blocks
with the whole image. `table` trains each choice of features on the GlaS training images and scores
it on the test images.
"""

import sys
import tempfile
import time
from itertools import cycle
from pathlib import Path

import cv2
import numpy as np
from skimage.segmentation import felzenszwalb

import wsiseg
from benchmarks.mosaics import DATA, Mosaic, glas_images
from benchmarks.timing import cpu_seconds
from tests.support import segment_here
from wsiseg.datasets.glas import GLAS_MPP, load_glas
from wsiseg.geometry import Region
from wsiseg.methods.glands.features import Superpixels
from wsiseg.methods.glands.method import Glands
from wsiseg.methods.glands.probability import gland_probability
from wsiseg.training.glands import GlandTraining, fit_classifier, gland_images

ROWS = (
    ("lbp",),
    ("scattering",),
    ("colour",),
    ("scattering", "colour"),
    ("colour", "surroundings"),
    ("scattering", "colour", "surroundings"),
)


def table():
    """Lighter training than the bundled classifier's, and the same for every row."""
    settings = GlandTraining(method="glands", data={"kind": "glas"}, copies=0, rounds=150)
    training, test = (
        gland_images(load_glas(DATA / "glas", split).examples, settings)
        for split in ("train", "test")
    )
    print("| features | classifier | sensitivity | specificity | accuracy | Dice |")
    for features in ROWS:
        for kind in ("tree", "boosted"):
            chosen = settings.model_copy(update={"features": features, "classifier": kind})
            classifier = fit_classifier(training, chosen, "GlaS")
            scores = [
                image_scores(gland_probability(each.rgb, chosen.mpp, classifier) > 0.5, each.glands)
                for each in test
            ]
            cells = (f"{np.mean(each):.2f} ± {np.std(each):.2f}" for each in np.transpose(scores))
            print(f"| {' + '.join(features)} | {kind} | {' | '.join(cells)} |", flush=True)


def image_scores(found, truth):
    dice = 2 * (found & truth).sum() / (found.sum() + truth.sum())
    return found[truth].mean(), 1 - found[~truth].mean(), (found == truth).mean(), dice


def speed(folder):
    """A mosaic that is 4,096 px a side at the working resolution, all of it tissue."""
    images = [each for each in glas_images("test") if each.labels.shape == (522, 775)]
    canvas, method = Region(0, 0, 8191, 8191), Glands()
    mosaic = Mosaic(canvas, GLAS_MPP, list(zip(canvas.tiles(775, 522), cycle(images))))
    path = mosaic.write(folder / "glands.svs")
    with wsiseg.open_slide(path) as slide:
        rgb = slide.read(slide.grid(method.card.mpp).region, method.card.mpp)
    window = rgb[:1216, :1216].copy()
    gland_probability(window, method.card.mpp)  # Loads the compiled code.
    _, own = cpu_seconds(lambda: Superpixels(window, None).labels)
    _, usual = cpu_seconds(lambda: felzenszwalb(window, scale=100, sigma=1, min_size=60))
    rates = [window[..., 0].size / seconds / 1e6 for seconds in (own, usual)]
    print(f"merging {rates[0]:.1f} Mpx/s, Felzenszwalb {rates[1]:.2f} Mpx/s: {usual / own:.1f}x")
    started = time.process_time()
    result = segment_here(path, folder / "out", method)
    print(f"slide to report: {rgb[..., 0].size / (time.process_time() - started) / 1e6:.2f} Mpx/s")
    started = time.process_time()
    whole = gland_probability(rgb, method.card.mpp) > 0.5
    print(f"in memory: {whole.size / (time.process_time() - started) / 1e6:.2f} Mpx/s")
    grid = result.pyramid("glands").grid
    whole &= result.pyramid("tissue").sample(grid, grid.region, 0) > 0
    print(
        f"blocks agree with the whole on {(result.layer('glands') == whole).mean().compute():.2%}"
    )


if __name__ == "__main__":
    cv2.setNumThreads(1)
    if sys.argv[1:] == ["table"]:
        table()
    else:
        with tempfile.TemporaryDirectory() as scratch:
            speed(Path(scratch))
