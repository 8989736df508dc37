"""GlaS, the gland segmentation contest of Sirinukunwattana et al. (2015, 2017)."""

import re
from pathlib import Path

from wsiseg.datasets.files import by_stem, paired
from wsiseg.datasets.labelled import Dataset, Example
from wsiseg.datasets.masks import ObjectMask
from wsiseg.errors import UsageError
from wsiseg.slides.formats import MASK_SUFFIXES

GLAS_MPP = 0.62005
CLASSES = ("background", "benign gland", "tumour")
GRADE_LABELS = {"benign": 1, "malignant": 2}


def load_glas(folder: Path, split: str = "train") -> Dataset:
    """The images whose names start with `split`. A gland takes the class of its image's grade."""
    files = {s: path for s, path in by_stem(folder, MASK_SUFFIXES).items() if s.startswith(split)}
    masks = {stem: path for stem, path in files.items() if stem.endswith("_anno")}
    images = {stem: path for stem, path in files.items() if stem not in masks}
    grades = by_stem(folder, [".csv"]).get("grade")
    if grades is None or not images:
        raise UsageError(f"{folder} is not a GlaS folder: it needs Grade.csv and {split} images")
    rows = _grade_rows(grades)
    examples = []
    for image, mask in paired(images, masks, "_anno file", ["_anno"]):
        patient, grade = rows.get(image.stem.lower(), ("", ""))
        if grade.lower() not in GRADE_LABELS or not patient:
            raise UsageError(
                f"{grades}: {image.stem} needs a row with its patient, then benign or malignant"
            )
        truth = ObjectMask(mask, GRADE_LABELS[grade.lower()])
        examples.append(Example(image.stem, patient, image, truth, GLAS_MPP))
    description = "GlaS (Sirinukunwattana et al. 2015, 2017)"
    return Dataset(description, CLASSES, ("tumour",), examples, has_test_split=True)


def _grade_rows(grades: Path) -> dict[str, tuple[str, str]]:
    """No cell holds a separator, so any of those that spreadsheets write will do."""
    text = grades.read_text(encoding="utf-8-sig", errors="replace")
    rows = ([cell.strip(' "') for cell in re.split("[,;\t]", line)] for line in text.splitlines())
    return {row[0].lower(): (row[1], row[2]) for row in rows if len(row) > 2}
