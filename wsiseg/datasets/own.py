"""A lab's own data: images with masks, or slides with annotation files."""

import logging
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Literal, Self

import numpy as np
from pydantic import Field, model_validator

from wsiseg.datasets.files import by_stem, paired, subfolder
from wsiseg.datasets.labelled import IGNORE, Dataset, Example, Truth, glance
from wsiseg.datasets.masks import ClassMask, ObjectMask, mask_value
from wsiseg.datasets.outlined import Outlined, small_on_top
from wsiseg.errors import UsageError
from wsiseg.models.card import tumour_names
from wsiseg.records import Strict, suggestion
from wsiseg.slides.annotations import ANNOTATION_SUFFIXES, read_annotations, without_holes
from wsiseg.slides.formats import MASK_SUFFIXES, READ_SUFFIXES
from wsiseg.slides.roles import role_of

log = logging.getLogger(__name__)

IGNORED = "ignore"
MASK_ENDINGS = ("", "_mask", "_masks", "_label", "_labels", "_anno")
WHITE = 255


class Legend(Strict):
    """What the values of masks and the names of annotations stand for."""

    # By label value, with the background first.
    classes: tuple[str, ...] = Field((), max_length=IGNORE)
    tumour_classes: tuple[str, ...] | None = None
    tumour_bed_classes: tuple[str, ...] = ()
    # Each of these gives a class, or `ignore`.
    mask_values: dict[int | str, str] = Field(default_factory=dict)
    class_names: dict[int | str, str] = Field(default_factory=dict)
    unannotated: Literal["background", "ignore"] = "background"

    @model_validator(mode="after")
    def _names_only_its_classes(self) -> Self:
        if len(self.classes) == 1:
            raise ValueError("name at least two classes, with the background first")
        named = *(self.tumour_classes or ()), *self.tumour_bed_classes
        for name in (*self.mask_values.values(), *self.class_names.values(), *named):
            if name != IGNORED and name not in self.classes:
                hint = suggestion(name, [*self.classes, IGNORED])
                raise ValueError(f"'{name}' is not among the classes; {hint}")
        for value in self.mask_values:
            if not re.fullmatch(r"\d+|#[0-9a-fA-F]{6}", str(value)):
                raise ValueError(f"mask_values: '{value}' is neither a number nor '#rrggbb'")
        return self

    def label_of(self, name: str) -> int:
        return IGNORE if name == IGNORED else self.classes.index(name)

    def annotation_label(self, name: str, path: Path) -> int:
        names = {plain_name(each): each for each in self.classes}
        names |= {plain_name(str(drawn)): meant for drawn, meant in self.class_names.items()}
        if plain_name(name) in names:
            return self.label_of(names[plain_name(name)])
        if role_of(name, {}) == "exclude":
            return IGNORE
        what = f"an area of the unknown class '{name}'" if name else "an area without a class"
        raise UsageError(
            f'{path} has {what}; add "{name}" to `class_names`, as `{IGNORED}` or one of '
            f"{', '.join(self.classes)}"
        )


def plain_name(name: str) -> str:
    return " ".join(name.casefold().replace("tumor", "tumour").split())


def load_own(folder: Path, legend: Legend, mpp: float | None) -> Dataset:
    """`images/` with `masks/`, or slides with annotation files of their names."""
    truths: Sequence[tuple[Path, Truth]]
    if any(path.name.lower() == "masks" for path in folder.glob("*/")):
        images = by_stem(subfolder(folder, "images", "slides"), READ_SUFFIXES)
        masks = by_stem(subfolder(folder, "masks"), MASK_SUFFIXES)
        pairs = paired(images, masks, "mask", MASK_ENDINGS)
        legend = legend if legend.mask_values else _values_as_labels(legend, pairs, mpp)
        labels = {
            mask_value(key): legend.label_of(name) for key, name in legend.mask_values.items()
        }
        truths = [(image, ClassMask(mask, labels)) for image, mask in pairs]
    else:
        truths = _annotated(folder, legend)
    tumour = legend.tumour_classes
    return Dataset(
        f"the folder {folder.resolve().name}",
        legend.classes,
        tumour_names(legend.classes) if tumour is None else tumour,
        [Example(image.stem, image.stem, image, truth) for image, truth in truths],
        legend.tumour_bed_classes,
    )


def _values_as_labels(legend: Legend, pairs: list[tuple[Path, Path]], mpp: float | None) -> Legend:
    """White is the foreground of masks that are only black and white, and else is ignored."""
    each = {
        mask: set(np.unique(glance(Example("", "", image, ObjectMask(mask), mpp))[1]).tolist())
        for image, mask in pairs
    }
    greys = sorted({value for values in each.values() for value in values if 0 < value < WHITE})
    classes = legend.classes or ("background", *map(str, range(1, max(len(greys), 1) + 1)))
    white = classes[1] if len(classes) == 2 and not greys else IGNORED
    binary = [mask for mask, values in each.items() if WHITE in values and values <= {0, WHITE}]
    if binary and white == IGNORED:
        raise UsageError(
            f"{binary[0]} is black and white, so its white may be a class or ignored; "
            "name two `classes`, or say what 255 is under `mask_values`"
        )
    if any(WHITE in values for values in each.values()):
        log.info("taking the masks' value %d as: %s", WHITE, white)
    meanings = dict(enumerate(classes)) | {WHITE: white}
    return legend.model_copy(update={"classes": classes, "mask_values": meanings})


def _annotated(folder: Path, legend: Legend) -> list[tuple[Path, Outlined]]:
    files = by_stem(folder, ANNOTATION_SUFFIXES)
    if not files:
        raise UsageError(f"{folder} has neither a `masks` folder nor GeoJSON or XML files")
    if len(legend.classes) < 2:
        raise UsageError(f"{folder}: name the `classes`, with the background first")
    elsewhere = IGNORE if legend.unannotated == IGNORED else 0
    truths = []
    for slide, path in paired(by_stem(folder, READ_SUFFIXES), files, "annotation file"):
        drawn = without_holes(read_annotations(path))
        areas = [(legend.annotation_label(each.name, path), each.area) for each in drawn]
        truths.append((slide, Outlined(path, small_on_top(areas), elsewhere)))
    return truths
