from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests import layouts
from wsiseg.datasets.catalogue import DataConfig, load_dataset
from wsiseg.datasets.labelled import Dataset, Example, Uniform
from wsiseg.errors import UsageError
from wsiseg.training.split import split_by_patient


@pytest.fixture(scope="module")
def picture(tmp_path_factory):
    path = Path(tmp_path_factory.mktemp("split"), "a.png")
    layouts.save(np.zeros((4, 4, 3), np.uint8), path)
    return path


def sides(picture, labels, seed=0, **data):
    """Patient n has the one class `labels[n]`."""
    examples = [Example(f"{n}", f"{n}", picture, Uniform(it), 1) for n, it in enumerate(labels)]
    split = split_by_patient(Dataset("", (), (), examples), DataConfig(kind="folder", **data), seed)
    return [{int(each.patient) for each in side} for side in vars(split).values()]


def test_a_patient_is_never_on_two_sides(tmp_path):
    dataset = load_dataset("cwru", layouts.write_cwru(tmp_path, count=18), "train", 2)
    split = split_by_patient(dataset, DataConfig(kind="cwru", patient_pattern=r"(\d)_idx"), 0)
    parts = [{each.name[3] for each in part} for part in vars(split).values()]
    assert sorted(patient for part in parts for patient in part) == list("0123456789")
    assert all(parts)


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.lists(st.integers(0, 2), min_size=3, max_size=14), st.integers(0, 99))
def test_each_side_holds_every_class_that_has_patients_enough(picture, labels, seed):
    if len(set(labels)) > len(labels) - 2:
        with pytest.raises(UsageError, match="leave none to train on"):
            sides(picture, labels, seed)
        return
    parts = sides(picture, labels, seed)
    assert sorted(patient for part in parts for patient in part) == list(range(len(labels)))
    for label in set(labels):
        holding = [any(labels[patient] == label for patient in part) for part in parts]
        assert all(holding) if labels.count(label) >= 3 else holding[0]


def test_adding_patients_moves_none_of_the_others(picture):
    few, many = (sides(picture, [0, 1] * count) for count in (30, 100))
    assert all(before < after for before, after in zip(few, many, strict=True))
    assert [len(part) / 200 for part in many] == pytest.approx([0.65, 0.15, 0.2], abs=0.07)


def test_named_patients_are_taken_as_named(picture):
    named = {"held_out_patients": [1], "test_patients": [2, 3]}
    assert sides(picture, [0, 0, 1, 0, 1], **named) == [{0, 4}, {1}, {2, 3}]
    with pytest.raises(UsageError, match="cannot be both"):
        sides(picture, [0] * 5, held_out_patients=[1], test_patients=[1])
