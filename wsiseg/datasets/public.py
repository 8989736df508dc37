"""PAIP 2019, CRAG, UHCMC&CWRU and MoNuSeg, laid out as they are distributed."""

from pathlib import Path

import shapely

from wsiseg.datasets.files import by_stem, paired, subfolder
from wsiseg.datasets.labelled import Dataset, Example, Truth
from wsiseg.datasets.masks import BinaryMasks, ObjectMask
from wsiseg.datasets.outlined import Outlined
from wsiseg.errors import UsageError
from wsiseg.slides.annotations import read_annotations, without_holes
from wsiseg.slides.formats import MASK_SUFFIXES

CRAG_MPP = 0.55
MONUSEG_MPP = 0.25
PAIP_CLASSES = ("background", "viable tumour", "tumour bed")
PAIP_WHOLE_LAYER, PAIP_VIABLE_LAYER = "1", "2"


def load_crag(folder: Path, split: str = "train") -> Dataset:
    """The test images are in the folder named `valid`."""
    part = subfolder(folder, "train" if split == "train" else "valid")
    images, masks = (by_stem(subfolder(part, n), MASK_SUFFIXES) for n in ("Images", "Annotation"))
    examples = [
        Example(image.stem, image.stem, image, ObjectMask(mask), CRAG_MPP)
        for image, mask in paired(images, masks, "annotation")
    ]
    description = "CRAG (Awan et al. 2017, Graham et al. 2019)"
    return Dataset(description, ("background", "gland"), (), examples, has_test_split=True)


def load_cwru(folder: Path) -> Dataset:
    images, masks = (
        by_stem(subfolder(folder, name), MASK_SUFFIXES) for name in ("CWRU_imgs_idx8", "CWRU_masks")
    )
    examples = [
        Example(image.stem, image.stem, image, BinaryMasks((mask,), slack_px=1))
        for image, mask in paired(images, masks, "mask")
    ]
    description = "UHCMC&CWRU (Cruz-Roa et al. 2018)"
    return Dataset(description, ("background", "tumour"), ("tumour",), examples)


def load_monuseg(folder: Path) -> Dataset:
    """The training set has a folder of images and one of outlines; the test set has neither."""
    pairs = paired(by_stem(folder, [".tif", ".tiff"]), by_stem(folder, [".xml"]), "XML file")
    examples = []
    for image, outlines in pairs:
        areas = tuple((1, each.area) for each in without_holes(read_annotations(outlines)))
        truth = Outlined(outlines, areas)
        examples.append(Example(image.stem, image.stem, image, truth, MONUSEG_MPP))
    description = "MoNuSeg (Kumar et al. 2017, 2020)"
    return Dataset(description, ("background", "nucleus"), (), examples, has_test_split=True)


def load_paip(folder: Path, split: str = "train", whole_tumour: bool = True) -> Dataset:
    """Training prefers the outlines, where a patch costs less. Scores are against the masks."""
    masks, outlines = by_stem(folder, [".tif", ".tiff"]), by_stem(folder, [".xml"])
    examples = []
    for stem, slide in by_stem(folder, [".svs"]).items():
        names = [f"{stem}_viable", f"{stem}_whole"][: 1 + whole_tumour]
        if split == "train" and stem in outlines:
            truth: Truth = _paip_outlines(outlines[stem], whole_tumour)
        elif missing := [name for name in names if name not in masks]:
            raise UsageError(f"{slide} has no {missing[0]}.tif; only training slides have masks")
        else:
            truth = BinaryMasks(tuple(masks[name] for name in names))
        examples.append(Example(slide.stem, slide.stem, slide, truth))
    classes = PAIP_CLASSES[: 2 + whole_tumour]
    return Dataset("PAIP 2019 (Kim et al. 2021)", classes, classes[1:2], examples, classes[2:])


def _paip_outlines(path: Path, whole_tumour: bool) -> Outlined:
    """The organisers take every hole out of the viable tumour, and none out of the whole."""
    drawn = read_annotations(path)
    holes = shapely.union_all([each.area for each in drawn if each.is_hole])
    whole, viable = (
        [each.area for each in drawn if each.layer == layer and not each.is_hole]
        for layer in (PAIP_WHOLE_LAYER, PAIP_VIABLE_LAYER)
    )
    if not whole or not viable:
        raise UsageError(f"{path} needs annotation 1 (whole tumour) and 2 (viable tumour)")
    beds = [(2, area) for area in whole if whole_tumour]
    return Outlined(path, (*beds, *((1, area.difference(holes)) for area in viable)))
