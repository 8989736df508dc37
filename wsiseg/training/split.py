"""Splits a data set by patient: to train on, to choose the checkpoint, and to leave untouched."""

import re
from dataclasses import dataclass, replace

import numpy as np

from wsiseg.datasets.catalogue import DataConfig
from wsiseg.datasets.labelled import Dataset, Example
from wsiseg.errors import UsageError

USUAL_TEST_SHARE = 0.2


@dataclass(frozen=True)
class Split:
    training: list[Example]
    held_out: list[Example]
    test: list[Example]


def split_by_patient(dataset: Dataset, data: DataConfig, seed: int) -> Split:
    examples = [_with_patient(each, data.patient_pattern) for each in dataset.examples]
    patients = sorted({each.patient for each in examples})
    held_out = {str(patient) for patient in data.held_out_patients}
    if unknown := sorted(held_out - set(patients)):
        raise UsageError(
            f"held_out_patients: there is no patient {unknown[0]}; "
            f"choose from {', '.join(patients[:30])}"
        )
    others = [p for p in np.random.default_rng(seed).permutation(patients) if p not in held_out]

    def take(share: float) -> set[str]:
        count = max(share > 0, round(share * len(patients)))
        return {others.pop() for _ in range(min(count, len(others)))}

    usual = 0 if dataset.has_test_split else USUAL_TEST_SHARE
    test = take(usual if data.test_share is None else data.test_share)
    held_out = held_out or take(data.held_out_share)
    if not others:
        raise UsageError(
            f"{len(patients)} patients leave none to train on after holding some out; add more, "
            "or lower `test_share` and `held_out_share`"
        )
    groups = set(others), held_out, test
    return Split(*([each for each in examples if each.patient in group] for group in groups))


def _with_patient(example: Example, pattern: str | None) -> Example:
    try:
        found = re.search(pattern, example.name) if pattern else None
    except re.error as error:
        raise UsageError(f"patient_pattern is not a regular expression: {error}") from error
    if pattern and not found:
        raise UsageError(f"patient_pattern finds no patient in '{example.name}'")
    return replace(example, patient=found[found.lastindex or 0]) if found else example
