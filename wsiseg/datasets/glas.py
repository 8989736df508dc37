"""GlaS, the gland segmentation contest of Sirinukunwattana et al. (2015, 2017)."""

import csv
from pathlib import Path

import numpy as np
from PIL import Image

from wsiseg.datasets.labelled import Dataset, LabelledImage
from wsiseg.errors import UsageError

GLAS_MPP = 0.62005
CLASSES = ("background", "benign gland", "tumour")
GRADE_LABELS = {"benign": 1, "malignant": 2}


def load_glas(folder: Path, split: str = "train") -> Dataset:
    """The images whose names start with `split`. A gland takes the class of its image's grade."""
    grades = folder / "Grade.csv"
    if not grades.is_file():
        raise UsageError(f"{folder} is not a GlaS folder: it has no Grade.csv")
    files = {path.stem: path for path in folder.iterdir()}
    images = []
    for row in csv.reader(grades.read_text(encoding="utf-8-sig").splitlines()):
        name, patient, grade = (cell.strip() for cell in [*row, "", "", ""][:3])
        if not name.startswith(split) or name not in files:
            continue
        if f"{name}_anno" not in files:
            raise UsageError(f"{files[name]} has no {name}_anno file beside it")
        if grade.lower() not in GRADE_LABELS:
            raise UsageError(f"{grades}: {name} is graded '{grade}', not benign or malignant")
        with Image.open(files[name]) as image, Image.open(files[f"{name}_anno"]) as glands:
            rgb, in_gland = np.asarray(image.convert("RGB")), np.asarray(glands) > 0
        if in_gland.shape != rgb.shape[:2]:
            raise UsageError(f"{files[name]} and its {name}_anno file differ in size")
        labels = in_gland.astype(np.uint8) * GRADE_LABELS[grade.lower()]
        images.append(LabelledImage(name, patient, rgb, labels, GLAS_MPP))
    if not images:
        raise UsageError(f"{folder} holds none of the {split} images that Grade.csv lists")
    return Dataset("GlaS (Sirinukunwattana et al. 2015, 2017)", CLASSES, ("tumour",), images)
