"""Images with each nucleus outlined or masked, and perhaps typed."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from wsiseg.datasets.files import by_stem, subfolder
from wsiseg.datasets.labelled import Example, Truth
from wsiseg.datasets.masks import BinaryMasks, ObjectMask, open_mask
from wsiseg.datasets.outlined import Outlined, small_on_top
from wsiseg.errors import UsageError
from wsiseg.geometry import Array
from wsiseg.methods.links import connected_regions, links_of
from wsiseg.slides.annotations import ANNOTATION_SUFFIXES, read_annotations
from wsiseg.slides.formats import MASK_SUFFIXES, READ_SUFFIXES

# The truth is kept at so many times the resolution of the picture.
TRUTH_SCALE = 2


@dataclass(frozen=True)
class NucleusField:
    rgb: Array
    ids: Array
    # From 1, and 0 where the type is not known.
    types: Array
    # In a black and white mask, nuclei that touch are one object.
    is_parted: bool


@dataclass(frozen=True)
class NucleusExample:
    example: Example
    types: Path | None

    def read(self, mpp: float) -> NucleusField:
        with self.example.open() as (slide, read_truth):
            rgb, grid = slide.read(slide.grid(mpp).region, mpp), slide.grid(mpp / TRUTH_SCALE)
            region = slide.grid(mpp).region.scaled(TRUTH_SCALE)
            labels, given = read_truth(grid, region)
            types = np.zeros(region.shape, np.uint8)
            if self.types:
                with open_mask(self.types, slide.frame) as read:
                    types = read(grid, region).clip(0, 255).astype(np.uint8)
        is_parted = given is not None and len(np.unique(given)) > 2
        ids = connected_regions(links_of(labels if given is None else given))
        return NucleusField(rgb, ids, types * (ids > 0), is_parted)


def load_nuclei(folder: Path, mpp: float | None) -> list[NucleusExample]:
    """`images/`, each with a file of its name in `annotations/` or `masks/`, and in `types/`."""
    images = by_stem(subfolder(folder, "images", "tissue images", "data"), READ_SUFFIXES)
    outlines = _files(folder, ["annotations"], ANNOTATION_SUFFIXES)
    masks, types = (_files(folder, names, MASK_SUFFIXES) for names in (["masks", "gt"], ["types"]))
    examples = []
    for stem, image in images.items():
        if stem in outlines:
            areas = [(1, each.area) for each in read_annotations(outlines[stem])]
            truth: Truth = Outlined(outlines[stem], small_on_top(areas))
        elif stem not in masks:
            raise UsageError(f"{image} has no mask or annotation file named after it")
        elif masks[stem].suffix.lower() in (".jpg", ".jpeg"):
            truth = BinaryMasks((masks[stem],))
        else:
            truth = ObjectMask(masks[stem])
        example = Example(image.stem, image.stem, image, truth, mpp)
        examples.append(NucleusExample(example, types.get(stem)))
    return examples


def _files(folder: Path, names: list[str], suffixes: tuple[str, ...]) -> dict[str, Path]:
    found = [path for path in folder.glob("*/") if path.name.lower() in names]
    return by_stem(found[0], suffixes) if found else {}
