"""Opens a data set by its kind, and checks all of it before any long work."""

import logging
from dataclasses import replace
from pathlib import Path
from typing import Literal

from pydantic import Field

from wsiseg.datasets.ebhi import load_ebhi
from wsiseg.datasets.glas import load_glas
from wsiseg.datasets.kather import load_kather
from wsiseg.datasets.labelled import Dataset, Example, glance
from wsiseg.datasets.own import Legend, load_own
from wsiseg.datasets.public import load_crag, load_cwru, load_monuseg, load_paip
from wsiseg.errors import UsageError
from wsiseg.slides.pixel_size import STATED_MPP

log = logging.getLogger(__name__)

Kind = Literal["paip", "crag", "glas", "cwru", "monuseg", "ebhi", "kather", "folder"]
SHOWN_PROBLEMS = 10


class DataConfig(Legend):
    """The `data` section of a training file, which `evaluate` reads too."""

    kind: Kind | Literal["drawn"]
    folder: Path | None = None
    # The pixel size of files that state none.
    mpp: float | None = Field(None, ge=STATED_MPP[0], le=STATED_MPP[1])
    # PAIP only: learn the whole tumour as well as the viable.
    whole_tumour: bool = True
    # A regular expression that finds the patient in a file's name. By default each file is one.
    patient_pattern: str | None = None
    # These patients choose the checkpoint and check int8. They are never trained on.
    held_out_patients: tuple[int | str, ...] = ()
    held_out_share: float = Field(0.15, ge=0, lt=1)
    # Patients left untouched for `evaluate`. By default a fifth, unless there are test images.
    test_patients: tuple[int | str, ...] = ()
    test_share: float | None = Field(None, ge=0, lt=1)


def load_dataset(
    kind: Kind,
    folder: Path,
    split: Literal["train", "test"],
    mpp: float | None = None,
    legend: Legend | None = None,
    whole_tumour: bool = True,
) -> Dataset:
    """`mpp` serves for files that state no pixel size, in place of the data set's known one."""
    dataset = {
        "paip": lambda: load_paip(folder, split, whole_tumour),
        "crag": lambda: load_crag(folder, split),
        "glas": lambda: load_glas(folder, split),
        "cwru": lambda: load_cwru(folder),
        "monuseg": lambda: load_monuseg(folder),
        "ebhi": lambda: load_ebhi(folder, split),
        "kather": lambda: load_kather(folder, split),
        "folder": lambda: load_own(folder, legend or Legend(), mpp),
    }[kind]()
    return checked(dataset, folder, mpp)


def checked(dataset: Dataset, folder: Path, mpp: float | None) -> Dataset:
    if not dataset.examples:
        raise UsageError(f"{folder} holds no images of {dataset.description}")
    if mpp:
        dataset = replace(dataset, examples=[replace(each, mpp=mpp) for each in dataset.examples])
    elif known := dataset.examples[0].mpp:
        log.info("%s: taking %g µm/px where a file states none", dataset.description, known)
    _check(dataset.examples)
    return dataset


def _check(examples: list[Example]) -> None:
    """Opening shows a wrong size. Unknown values show in a mask that is small enough to read."""
    problems = []
    for example in examples:
        try:
            glance(example)
        except UsageError as error:
            problems.append(str(error))
    if problems:
        more = len(problems) - SHOWN_PROBLEMS
        raise UsageError("; ".join(problems[:SHOWN_PROBLEMS] + [f"and {more} more"] * (more > 0)))
