"""Labelled slides and pictures, as every data set hands them to training and evaluation."""

import hashlib
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple, Protocol

import numpy as np

from wsiseg.errors import SlideError, UsageError
from wsiseg.geometry import Array, Grid, Region
from wsiseg.slides.frame import Frame
from wsiseg.slides.opening import open_at
from wsiseg.slides.slide import Slide

# The label of pixels that count neither in a loss nor in a score.
IGNORE = 255
GLANCE_PX = 8_000_000
FINGERPRINT_SPOTS = 4
FINGERPRINT_SPOT_PX = 32
# Class labels as uint8, and an id for each object where the truth tells objects apart.
ReadTruth = Callable[[Grid, Region], tuple[Array, Array | None]]


class Truth(Protocol):
    def open(self, frame: Frame) -> AbstractContextManager[ReadTruth]:
        """Raises UsageError if it does not fit the slide."""


@dataclass(frozen=True)
class Uniform:
    """One label for a whole tile or slide."""

    label: int

    @contextmanager
    def open(self, frame: Frame) -> Iterator[ReadTruth]:
        yield lambda grid, region: (np.full(region.shape, self.label, np.uint8), None)


class TilePlace(NamedTuple):
    """Where a classed tile lay among its neighbours. Without a region, that is not known."""

    region: str
    row: int
    column: int


@dataclass(frozen=True)
class LabelledImage:
    """An example, or a piece of one, in memory."""

    name: str
    patient: str
    rgb: Array
    labels: Array
    mpp: float
    objects: Array | None = None


@dataclass(frozen=True)
class Example:
    """A slide or picture on disk, with its truth. `mpp` serves if the file states none."""

    name: str
    patient: str
    path: Path
    truth: Truth
    mpp: float | None = None
    # The data set's own grouping, such as a diagnosis.
    group: str = ""
    tile: TilePlace | None = None

    def open_slide(self) -> Slide:
        try:
            return open_at(self.path, None, self.mpp)
        except SlideError as error:
            raise UsageError(f"{self.path}: {error}") from error

    @contextmanager
    def open(self) -> Iterator[tuple[Slide, ReadTruth]]:
        with self.open_slide() as slide, self.truth.open(slide.frame) as read_truth:
            yield slide, read_truth

    def read(self, mpp: float | None = None, region: Region | None = None) -> LabelledImage:
        """By default all of it, at its own pixel size."""
        with self.open() as (slide, read_truth):
            grid = slide.grid(mpp)
            region = region or grid.region
            labels, objects = read_truth(grid, region)
            rgb = slide.read(region, grid.mpp)
        return LabelledImage(self.name, self.patient, rgb, labels, grid.mpp, objects)

    def fingerprint(self) -> str:
        """Of its size and some of its pixels, so it survives renaming and lossless conversion."""
        with self.open_slide() as slide:
            size = slide.grid().region
            digest = hashlib.sha256(repr(size.shape).encode())
            for row, column in np.ndindex(FINGERPRINT_SPOTS, FINGERPRINT_SPOTS):
                x = size.width * (column + 1) // (FINGERPRINT_SPOTS + 1)
                y = size.height * (row + 1) // (FINGERPRINT_SPOTS + 1)
                spot = Region(x, y, FINGERPRINT_SPOT_PX, FINGERPRINT_SPOT_PX)
                digest.update(slide.read_around_damage(spot, slide.mpp)[0].tobytes())
        return digest.hexdigest()[:16]


def glance(example: Example, truth: Truth | None = None) -> tuple[Array, Array]:
    """The labels and ids of a whole example: every pixel of a picture, a sample of a slide."""
    with example.open_slide() as slide, (truth or example.truth).open(slide.frame) as read_truth:
        grid = slide.grid(slide.mpp * max(1, (slide.grid().region.area / GLANCE_PX) ** 0.5))
        labels, ids = read_truth(grid, grid.region)
    return labels, labels if ids is None else ids


@dataclass(frozen=True)
class Dataset:
    description: str
    classes: tuple[str, ...]
    tumour_classes: tuple[str, ...]
    examples: list[Example]
    tumour_bed_classes: tuple[str, ...] = ()
    # Whether its makers keep test images apart. If not, a share of the patients is set aside.
    has_test_split: bool = False

    @cached_property
    def images(self) -> list[LabelledImage]:
        """All in memory, which suits pictures and not slides."""
        return [example.read() for example in self.examples]
