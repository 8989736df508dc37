"""`colon --fast` against `colon`, on a mostly benign slide, without and with small lesions.

python -m benchmarks.fast WORK_FOLDER [test|train] [REPEATS]
"""

import math
import sys
from collections import defaultdict
from dataclasses import replace
from itertools import cycle
from pathlib import Path

import cv2
import numpy as np

import wsiseg
from benchmarks import inputs, mosaics
from benchmarks.timing import WSISEG, medians
from wsiseg.evaluation.metrics import dice
from wsiseg.geometry import Region

SIDE_PX = 40_000
CARCINOMA_SHARE = 0.05
DIAMETERS_UM = (40, 80, 160, 300)
# One benign image in so many gets a small lesion.
LESION_EVERY = 25
FOUND_SHARE = 0.25


def with_lesion(image, malignant, diameter_um):
    """A disc from the most solid tumour of another image, in the middle of this one."""
    radius = round(diameter_um / image.mpp / 2)
    disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * radius + 1,) * 2) > 0
    solid = cv2.blur((malignant.labels == 2).astype(np.float32), disc.shape)
    inner = solid[radius:-radius, radius:-radius]
    top, left = np.unravel_index(inner.argmax(), inner.shape)
    source = Region(left, top, *disc.shape).slices
    height, width = image.labels.shape
    target = Region(width // 2 - radius, height // 2 - radius, *disc.shape).slices
    rgb, labels = image.rgb.copy(), image.labels.copy()
    rgb[target][disc], labels[target][disc] = (
        malignant.rgb[source][disc],
        malignant.labels[source][disc],
    )
    return replace(image, rgb=rgb, labels=labels)


def mostly_benign(split, side_px, has_lesions):
    """The mosaic, and the diameter of the small lesion in each place that has one."""
    images = mosaics.glas_images(split)
    mosaic, malignant = (
        mosaics.resection([each for each in images if each.labels.max() == grade], side_px)
        for grade in (1, 2)
    )
    tumours, diameters, lesions = (image for _, image in malignant.pieces), cycle(DIAMETERS_UM), {}
    radius = side_px * (0.35 * CARCINOMA_SHARE / math.pi) ** 0.5
    for index, (place, image) in enumerate(mosaic.pieces):
        if math.hypot(place.x - 0.4 * side_px, place.y - 0.4 * side_px) < radius:
            mosaic.pieces[index] = place, next(tumours)
        elif has_lesions and index % LESION_EVERY == 0:
            lesions[place] = next(diameters)
            mosaic.pieces[index] = place, with_lesion(image, next(tumours), lesions[place])
    return mosaic, lesions


def scores(result, mosaic, lesions):
    grid, layer, found = result.frame.grid(), result.pyramid("colon"), defaultdict(list)
    pairs = [(layer.sample(grid, place, 0), image.labels) for place, image in mosaic.pieces]
    for (place, _), (labels, truth) in zip(mosaic.pieces, pairs, strict=True):
        if place in lesions:
            found[lesions[place]].append((labels[truth == 2] == 2).mean() > FOUND_SHARE)
    labels, truth = (np.stack(each)[:, ::3, ::3] for each in zip(*pairs, strict=True))
    return [
        f"tumour Dice {dice(labels == 2, truth == 2):.4f}",
        f"gland Dice {dice(labels > 0, truth > 0):.4f}",
        *(f"{size} µm found {sum(each)}/{len(each)}" for size, each in found.items()),
    ]


def main(work, split="test", repeats=3):
    work = Path(work)
    for name, has_lesions in [("one-carcinoma", False), ("mostly-benign", True)]:
        mosaic, lesions = mostly_benign(split, SIDE_PX, has_lesions)
        slide = inputs.once(work / f"{name}-{split}-{SIDE_PX}.svs", mosaic.write)
        segment = [*WSISEG, "segment", slide, "--model", "colon", "--out"]
        commands = {"full": [*segment, work / "full"], "fast": [*segment, work / "fast", "--fast"]}
        timed = medians(work, commands, int(repeats))
        for run, (seconds, _) in timed.items():
            figures = scores(wsiseg.open_result(work / run), mosaic, lesions)
            speed = f"{seconds:.1f} s, {timed['full'][0] / seconds:.2f}x"
            print(f"{name}, {run}:", ", ".join([speed, *figures]), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
