"""Grows numbered objects into free pixels."""

import numpy as np

from wsiseg.compiled import compiled
from wsiseg.geometry import Array


@compiled
def expand_labels(ids: Array, allowed: Array, steps: int) -> None:
    """In place. Nothing on the outermost pixels may be `allowed`.

    Ties go by direction, never by id, since a block numbers its objects in its own way.
    """
    flat, may, width = ids.reshape(-1), allowed.reshape(-1), ids.shape[1]
    free, count = np.empty(len(flat), np.int32), 0
    for at in range(len(flat)):
        if may[at] and not flat[at]:
            free[count] = at
            count += 1
    taken = np.empty(count, ids.dtype)
    for _ in range(steps):
        for n in range(count):
            at = free[n]
            taken[n] = flat[at - width] or flat[at - 1] or flat[at + 1] or flat[at + width]
        left = 0
        for n in range(count):
            flat[free[n]], free[left] = taken[n], free[n]
            left += taken[n] == 0
        count = left
