"""What is scored: a stored result, or a ready mask, read in the data set's own labels."""

import csv
import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from wsiseg.datasets.catalogue import Kind
from wsiseg.datasets.files import by_stem
from wsiseg.datasets.labelled import IGNORE, Dataset, Example, ReadTruth, Truth, glance
from wsiseg.datasets.masks import BinaryMasks, ClassMask, ObjectMask
from wsiseg.datasets.own import MASK_ENDINGS, plain_name
from wsiseg.errors import UsageError
from wsiseg.exports.paip import RATIOS_FILE, paip_id
from wsiseg.geometry import Array, Grid, Region
from wsiseg.models.card import Card
from wsiseg.results.result import Result
from wsiseg.slides.formats import MASK_SUFFIXES
from wsiseg.slides.frame import Frame

log = logging.getLogger(__name__)

OBJECT_KINDS = ("glas", "crag", "monuseg")
ENDINGS = (*MASK_ENDINGS, "_pred", "_prediction", "_viable")


@dataclass(frozen=True)
class Answer:
    masks: Truth
    # Viable over whole tumour, if it is known.
    burden: float | None = None
    unfamiliar_share: float | None = None


@dataclass(frozen=True)
class Stored:
    """`labels` gives the data set's label for each of the layer's."""

    result: Result
    layer: str
    labels: Array

    @contextmanager
    def open(self, frame: Frame) -> Iterator[ReadTruth]:
        layers = self.result.summary.layers
        names = (name for name, layer in layers.items() if layer.kind == "objects")
        objects = next((name for name in names if layers[name].method == self.layer), None)

        def read(grid: Grid, region: Region) -> tuple[Array, Array | None]:
            found = self.result.pyramid(self.layer).sample(grid, region, 0)
            if objects == self.layer:
                return (found > 0).view(np.uint8), found
            ids = self.result.pyramid(objects).sample(grid, region, 0) if objects else None
            return self.labels[found], ids

        yield read


def label_table(card: Card | None, dataset: Dataset, kind: Kind, name: str) -> Array:
    """For each label of a model, or of a method where there is no card, the data set's."""
    if kind in OBJECT_KINDS or (card is None and len(dataset.classes) == 2):
        table = np.minimum(np.arange(256), 1).astype(np.uint8)
        if card and dataset.tumour_classes:
            table[card.tumour_labels] = dataset.classes.index(dataset.tumour_classes[0])
        return table
    if card is None or (kind != "folder" and not card.tumour_classes):
        raise UsageError(f"{name} does not give the classes {', '.join(dataset.classes[1:])}")
    table = np.zeros(256, np.uint8)
    if kind != "folder":
        table[card.tumour_labels] = 1
        return table
    own = [plain_name(each) for each in card.classes]
    for label, wanted in enumerate(dataset.classes[1:], start=1):
        if plain_name(wanted) not in own:
            raise UsageError(f"{name} has no class '{wanted}', only {', '.join(card.classes)}")
        table[own.index(plain_name(wanted))] = label
    return table


def ready_answers(
    folder: Path, kind: Kind, dataset: Dataset, examples: list[Example]
) -> list[Answer]:
    files = by_stem(folder, MASK_SUFFIXES)
    paths = [_prediction_for(example, files, folder, kind) for example in examples]
    if kind in OBJECT_KINDS:
        return [Answer(each) for each in _as_objects(examples, paths)]
    if kind == "folder":
        return [
            Answer(_like_truth(each, path, dataset))
            for each, path in zip(examples, paths, strict=True)
        ]
    burdens = _burdens(folder / RATIOS_FILE, examples) if kind == "paip" else {}
    return [
        Answer(BinaryMasks((path,), slack_px=int(kind == "cwru")), burdens.get(example.name))
        for example, path in zip(examples, paths, strict=True)
    ]


def _prediction_for(example: Example, files: dict[str, Path], folder: Path, kind: Kind) -> Path:
    names = [example.name.lower() + ending for ending in ENDINGS]
    if kind == "paip" and (number := paip_id(example.name)) is not None:
        names += [f"{number:03}", str(number)]
    found = sorted({files[name] for name in names if name in files})
    if len(found) != 1:
        what = " and ".join(path.name for path in found) or "no mask"
        raise UsageError(f"{folder} has {what} for {example.name}; it needs exactly one")
    return found[0]


def _like_truth(example: Example, path: Path, dataset: Dataset) -> Truth:
    """Beside masks, a prediction has their values. Beside outlines, it holds labels."""
    labels = {label: label for label in range(len(dataset.classes))}
    if isinstance(example.truth, ClassMask):
        labels = dict(example.truth.labels)
    if len(dataset.classes) == 2:
        # Either 1 or 255 is the foreground, unless the truth gives that value a class.
        labels = {1: 1, 255: 1} | {value: n for value, n in labels.items() if n != IGNORE}
    return ClassMask(path, labels)


def _as_objects(examples: list[Example], paths: list[Path]) -> list[Truth]:
    """Masks that hold only one or two values mark classes, and are parted into connected areas."""
    values: set[int] = set()
    for example, path in zip(examples, paths, strict=True):
        values.update(np.unique(glance(example, ObjectMask(path))[1]).tolist())
    if len(values - {0}) > 2:
        return [ObjectMask(path) for path in paths]
    log.info("the predictions do not number their objects, so each connected area is one")
    return [BinaryMasks((path,)) for path in paths]


def connected(labels: Array) -> Array:
    return cv2.connectedComponents((labels > 0).view(np.uint8), connectivity=4)[1]


def _burdens(path: Path, examples: list[Example]) -> dict[str, float]:
    if not path.is_file():
        log.info("%s is missing, so task 2 is not scored", path)
        return {}
    text = path.read_text(encoding="utf-8-sig", errors="replace")
    ratios: dict[int, float] = {}
    rows = list(csv.reader(text.splitlines(), delimiter=_separator(text)))
    if any(sum(bool(re.search("[a-z]{2}", cell, re.I)) for cell in row) > 2 for row in rows):
        raise UsageError(f"{path} needs just two columns, wsi_id and ratio")
    for row in rows:
        if row and (number := paip_id(row[0])) is not None and re.fullmatch(r"[\d_ ]+", row[0]):
            cell = ".".join(filter(None, row[1:])).strip(" %").replace(",", ".")
            if (
                number in ratios
                or not re.fullmatch(r"\d+(\.\d*)?([eE]-\d+)?", cell)
                or float(cell) > 100
            ):
                raise UsageError(f"{path}: slide {number} needs one ratio, from 0 to 100 percent")
            ratios[number] = float(cell) / 100
    if missing := [each.name for each in examples if paip_id(each.name) not in ratios]:
        raise UsageError(f"{path} has no ratio for {missing[0]}")
    if 0 < max(ratios.values()) <= 0.01:
        raise UsageError(f"{path}: no ratio is above 1; they must be percentages, not fractions")
    return {each.name: ratios[paip_id(each.name) or 0] for each in examples}


def _separator(text: str) -> str:
    return next((each for each in "\t;|" if each in text), ",")
