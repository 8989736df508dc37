"""`training.html`: each member's curves, and the latest answers on held-out images."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from wsiseg.datasets.labelled import IGNORE
from wsiseg.evaluation.overlays import side_by_side
from wsiseg.layers import class_colours
from wsiseg.models.card import Card
from wsiseg.models.hybrid import Ensemble
from wsiseg.reports.html import embedded, render
from wsiseg.results.files import write_whole
from wsiseg.training.data import TrainingData
from wsiseg.training.fit import History
from wsiseg.training.scores import answer_of

PAGE_FILE = "training.html"
SAMPLES = 4


def write_page(
    out: Path,
    card: Card,
    histories: Mapping[str, History],
    ensemble: Ensemble,
    data: TrainingData,
) -> None:
    colours = class_colours(card.classes, card.tumour_classes)
    # A label that leaves the class open is shown as ignored.
    shown = np.full(IGNORE + 1, IGNORE, np.uint8)
    for label in range(len(card.classes)):
        shown[data.meanings.must_be([label])] = label
    samples, images = [], data.held_out_images
    for image in images[:: -(-len(images) // SAMPLES)]:
        found = answer_of(ensemble, image.rgb)["probabilities"].argmax(0)
        samples.append(
            (image.name, embedded(side_by_side(image.rgb, shown[image.labels], found, colours)))
        )
    legend = list(zip(card.classes, colours, strict=True))[1:]
    page = render(
        "training.html", name=out.name, histories=histories, samples=samples, legend=legend
    )
    write_whole(out / PAGE_FILE, page)
