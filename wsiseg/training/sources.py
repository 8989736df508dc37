"""The sources of a training file, each loaded, split, and given the model's own labels."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from wsiseg.datasets.catalogue import checked, load_dataset
from wsiseg.datasets.coarse import load_slides, load_tiles
from wsiseg.datasets.labelled import IGNORE, Dataset, Example, ReadTruth, Truth
from wsiseg.datasets.own import IGNORED, plain_name
from wsiseg.datasets.synthetic import drawn_dataset
from wsiseg.errors import UsageError
from wsiseg.geometry import Array, Grid, Region
from wsiseg.models.card import Card
from wsiseg.records import suggestion
from wsiseg.slides.frame import Frame
from wsiseg.training.config import SourceConfig, TrainingConfig, folder_beside
from wsiseg.training.meanings import Answers, Meanings
from wsiseg.training.split import Split, split_by_patient

ANYTHING = "anything"
NEGATIONS = ("no ", "not ")


@dataclass(frozen=True)
class Source:
    name: str
    config: SourceConfig
    split: Split


@dataclass(frozen=True)
class _Relabelled:
    truth: Truth
    labels: tuple[int, ...]
    has_objects: bool

    @contextmanager
    def open(self, frame: Frame) -> Iterator[ReadTruth]:
        table = np.full(IGNORE + 1, IGNORE, np.uint8)
        table[: len(self.labels)] = self.labels
        with self.truth.open(frame) as read:

            def read_truth(grid: Grid, region: Region) -> tuple[Array, Array | None]:
                labels, ids = read(grid, region)
                return table[labels], ids if self.has_objects else np.full(
                    region.shape, -1, np.int8
                )

            yield read_truth


def load_source(source: SourceConfig, mpp: float, path: Path, scratch: Path) -> Dataset:
    """`path` is the training file's."""
    if source.kind == "drawn":
        return drawn_dataset(scratch, mpp)
    if source.folder is None:
        raise UsageError(f"{path}: say which `folder` holds the images")
    folder = folder_beside(path, source.folder)
    if source.kind == "tiles":
        return checked(load_tiles(folder), folder, source.mpp)
    if source.kind == "slides":
        outlines = source.outlines and folder_beside(path, source.outlines)
        slides = load_slides(folder, source.label, source.files, outlines)
        stated = [replace(each, mpp=each.mpp or source.mpp) for each in slides.examples]
        return checked(replace(slides, examples=stated), folder, None)
    return load_dataset(source.kind, folder, "train", source.mpp, source, source.whole_tumour)


def relabelled(
    settings: TrainingConfig, card: Card, datasets: Sequence[Dataset], path: Path
) -> tuple[Meanings, list[Source]]:
    part_of, tumour = card.answer_labels, card.tumour_labels
    named = dict(zip(card.classes, Meanings.of(part_of, tumour).sets, strict=False))
    named |= {name: frozenset([answer]) for answer, name in enumerate(card.compartments)}
    meant = [
        _meant(config, dataset, named, path)
        for config, dataset in zip(settings.sources, datasets, strict=True)
    ]
    meanings = Meanings.of(part_of, tumour, [each for own in meant for each in own if each])
    if len(meanings.sets) > IGNORE:
        raise UsageError(f"{path}: the sources have over {IGNORE} different meanings")
    sources: list[Source] = []
    for config, dataset, own in zip(settings.sources, datasets, meant, strict=True):
        labels = tuple(meanings.sets.index(each) if each else IGNORE for each in own)
        examples = [_with_labels(each, labels, config.objects) for each in dataset.examples]
        dataset = replace(dataset, examples=examples)
        name = config.name or dataset.description
        if any(name == each.name for each in sources):
            raise UsageError(f"{path}: two sources are both '{name}'; give each a `name`")
        split = split_by_patient(dataset, config, settings.seed, meanings.classes_in)
        sources.append(Source(name, config, split))
    return meanings, sources


def _with_labels(example: Example, labels: tuple[int, ...], has_objects: bool) -> Example:
    return replace(example, truth=_Relabelled(example.truth, labels, has_objects))


def _meant(
    source: SourceConfig, dataset: Dataset, named: Mapping[str, Answers], path: Path
) -> list[Answers]:
    """For each of a data set's own classes, what it allows. An empty set is ignored."""
    own = [plain_name(name) for name in dataset.classes]
    means = {plain_name(name): meaning for name, meaning in source.means.items()}
    where = f"{path}: {source.name or dataset.description}"
    if unknown := sorted(means.keys() - set(own)):
        raise UsageError(f"{where} has no class '{unknown[0]}'; {suggestion(unknown[0], own)}")
    known = {plain_name(name): answers for name, answers in named.items()}
    everything = frozenset().union(*named.values())
    known |= {no + name: everything - known[name] for name in list(known) for no in NEGATIONS}
    known |= {ANYTHING: everything, IGNORED: frozenset()}
    meant = []
    for name in own:
        meaning = means.get(name, name)
        words = [plain_name(word) for word in ([meaning] if isinstance(meaning, str) else meaning)]
        if unknown := [word for word in words if word not in known]:
            raise UsageError(
                f"{where}: the model has no class or compartment '{unknown[0]}'; "
                f"{suggestion(unknown[0], list(named))}, or say what '{name}' `means`"
            )
        meant.append(frozenset().union(*(known[word] for word in words)))
    return meant
