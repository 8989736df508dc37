"""Splits a data set by patient: to train on, to choose the checkpoint, and to leave untouched.

A patient's side follows from their own name, so adding a file does not reshuffle the others.
"""

import hashlib
import re
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

import numpy as np

from wsiseg.datasets.catalogue import DataConfig
from wsiseg.datasets.labelled import IGNORE, Dataset, Example, glance
from wsiseg.errors import UsageError
from wsiseg.geometry import Array

USUAL_TEST_SHARE = 0.2
# Every patient counts as holding this, so that no side that was asked for stays empty.
ANY_CLASS = -1


@dataclass(frozen=True)
class Split:
    training: list[Example]
    held_out: list[Example]
    test: list[Example]


def _labels_in(labels: Array) -> set[int]:
    return set(np.flatnonzero(np.bincount(labels.ravel())).tolist()) - {IGNORE}


def split_by_patient(
    dataset: Dataset,
    data: DataConfig,
    seed: int,
    classes_in: Callable[[Array], set[int]] = _labels_in,
) -> Split:
    examples = [_with_patient(each, data.patient_pattern) for each in dataset.examples]
    holds: dict[str, set[int]] = defaultdict(lambda: {ANY_CLASS})
    for example in examples:
        holds[example.patient] |= classes_in(glance(example)[0])
    held_out, test = (_named(data, key, holds) for key in ("held_out_patients", "test_patients"))
    if both := sorted(held_out & test):
        raise UsageError(f"the patient {both[0]} cannot be both held out and left for testing")
    usual = 0 if dataset.has_test_split else USUAL_TEST_SHARE
    test_share = 0 if test else usual if data.test_share is None else data.test_share
    held_out_share = 0 if held_out else data.held_out_share
    lots = {patient: _lot(patient, seed) for patient in holds.keys() - held_out - test}
    # The two draw from opposite ends, so that changing one share leaves the other side alone.
    test |= {patient for patient, lot in lots.items() if lot < test_share}
    held_out |= {patient for patient, lot in lots.items() if 1 - lot < held_out_share} - test
    training = lots.keys() - held_out - test
    wanted = [side for side, share in [(held_out, held_out_share), (test, test_share)] if share]
    _spread_classes([training, *wanted], holds, sorted(lots, key=lots.__getitem__))
    if wanted and not wanted[-1] and len(wanted[0]) > 1:
        # With so few patients, a side that lacks a class is better than none.
        wanted[0].remove(patient := min(wanted[0], key=lots.__getitem__))
        wanted[-1].add(patient)
    if not all([training, *wanted]):
        raise UsageError(
            f"{len(holds)} patients leave none to train on after holding some out; add more, "
            "or lower `test_share` and `held_out_share`"
        )
    sides = training, held_out, test
    return Split(*([each for each in examples if each.patient in side] for side in sides))


def _spread_classes(sides: list[set[str]], holds: Mapping[str, set[int]], free: list[str]) -> None:
    """Gives each side every class that it can, without taking one from a side before it."""

    def classes(side: set[str]) -> set[int]:
        return set().union(*(holds[patient] for patient in side))

    for rank, side in enumerate(sides):
        for wanted in sorted(classes(set(free)), reverse=True):
            for patient in (each for each in free if wanted in holds[each]):
                if wanted in classes(side):
                    break
                own = next(n for n, other in enumerate(sides) if patient in other)
                if own > rank or classes(sides[own] - {patient}) == classes(sides[own]):
                    sides[own].remove(patient)
                    side.add(patient)


def _lot(patient: str, seed: int) -> float:
    return int.from_bytes(hashlib.sha256(f"{seed} {patient}".encode()).digest()[:6]) / 2**48


def _named(data: DataConfig, key: str, patients: Mapping[str, object]) -> set[str]:
    named = {str(patient) for patient in getattr(data, key)}
    if unknown := sorted(named - patients.keys()):
        raise UsageError(
            f"{key}: there is no patient {unknown[0]}; "
            f"choose from {', '.join(sorted(patients)[:30])}"
        )
    return named


def _with_patient(example: Example, pattern: str | None) -> Example:
    try:
        found = re.search(pattern, example.name) if pattern else None
    except re.error as error:
        raise UsageError(f"patient_pattern is not a regular expression: {error}") from error
    if pattern and not found:
        raise UsageError(f"patient_pattern finds no patient in '{example.name}'")
    return replace(example, patient=found[found.lastindex or 0]) if found else example
