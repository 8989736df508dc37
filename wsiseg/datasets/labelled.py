"""Labelled images, as every data set hands them to training."""

from dataclasses import dataclass

from wsiseg.geometry import Array


@dataclass(frozen=True)
class LabelledImage:
    name: str
    patient: str
    rgb: Array
    labels: Array
    mpp: float


@dataclass(frozen=True)
class Dataset:
    description: str
    classes: tuple[str, ...]
    tumour_classes: tuple[str, ...]
    images: list[LabelledImage]
