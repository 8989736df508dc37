"""Partial labels: each label of a training pixel stands for a set of answers that are allowed.

An answer is one of the model's compartments, or of its classes if it has none. The first answer
is what glass is. The first labels are the classes themselves.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from wsiseg.datasets.labelled import IGNORE
from wsiseg.geometry import Array

Answers = frozenset[int]
GLASS: Answers = frozenset([0])


@dataclass(frozen=True)
class Meanings:
    """The arrays are tables, to be indexed with an image of labels."""

    # Each answer's class.
    part_of: tuple[int, ...]
    tumour_classes: tuple[int, ...]
    sets: tuple[Answers, ...]

    @classmethod
    def of(
        cls, part_of: Sequence[int], tumour_classes: Sequence[int], more: Sequence[Answers] = ()
    ) -> Meanings:
        classes = [
            frozenset(answer for answer, own in enumerate(part_of) if own == label)
            for label in range(max(part_of) + 1)
        ]
        sets = tuple(dict.fromkeys([*classes, GLASS, *more]))
        return cls(tuple(part_of), tuple(tumour_classes), sets)

    @property
    def glass(self) -> int:
        return self.sets.index(GLASS)

    @cached_property
    def allowed(self) -> Array:
        """(256, answers)"""
        table = np.ones((IGNORE + 1, len(self.part_of)), bool)
        for label, answers in enumerate(self.sets):
            table[label] = [answer in answers for answer in range(len(self.part_of))]
        return table

    def must_be(self, classes: Sequence[int]) -> Array:
        outside = ~np.isin(self.part_of, classes)
        return np.asarray(~self.allowed[:, outside].any(axis=1))

    def cannot_be(self, classes: Sequence[int]) -> Array:
        cannot: Array = ~self.allowed[:, np.isin(self.part_of, classes)].any(axis=1)
        cannot[IGNORE] = False
        return cannot

    @cached_property
    def is_tumour(self) -> Array:
        return self.must_be(self.tumour_classes)

    @cached_property
    def is_no_tumour(self) -> Array:
        return self.cannot_be(self.tumour_classes)

    @cached_property
    def is_background(self) -> Array:
        return self.must_be([0])

    @cached_property
    def is_foreground(self) -> Array:
        return self.cannot_be([0])

    def classes_in(self, labels: Array) -> set[int]:
        """The classes that some of these labels surely are."""
        present = np.bincount(labels.ravel(), minlength=IGNORE + 1) > 0
        return {each for each in set(self.part_of) if (self.must_be([each]) & present).any()}
