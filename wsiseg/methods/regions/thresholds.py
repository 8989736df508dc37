"""Cuts a histogram into classes, with no count given: likelihood ratios, accepted by BIC."""

import math

import numpy as np

from wsiseg.geometry import Array

# Added to every class's variance. Without it, shades of glass one grey level apart are classes.
INVISIBLE_VARIANCE = 3.0**2
READJUSTMENTS = 10
# For red, green and blue.
Thresholds = tuple[tuple[int, ...], ...]


def find_thresholds(counts: Array, samples: float) -> tuple[int, ...]:
    """The first level of each class but the lowest. One Gaussian gets none.

    `samples` is how many independent values the histogram stands for.
    """
    if not counts.any():
        return ()
    counts = counts * (samples / counts.sum())
    edges = [0, *_split(counts, 0, len(counts)), len(counts)]
    for _ in range(READJUSTMENTS):
        before, place = list(edges), 1
        while place < len(edges) - 1:
            cut = _best_cut(counts, edges[place - 1], edges[place + 1])
            edges[place : place + 1] = [] if cut is None else [cut]
            place += cut is not None
        if edges == before:
            break
    return tuple(edges[1:-1])


def _split(counts: Array, start: int, stop: int) -> list[int]:
    cut = _best_cut(counts, start, stop)
    return [] if cut is None else [*_split(counts, start, cut), cut, *_split(counts, cut, stop)]


def _best_cut(counts: Array, start: int, stop: int) -> int | None:
    """Where two Gaussians explain the levels best, if they beat one by more than BIC asks."""
    moments = counts[start:stop] * np.arange(stop - start) ** np.arange(3)[:, None]
    whole = moments.sum(axis=1, keepdims=True)
    below = moments.cumsum(axis=1)[:, :-1]
    above = whole - below
    cuts = np.flatnonzero((below[0] >= 1) & (above[0] >= 1))
    if not len(cuts):
        return None
    ratios = _fit(below[:, cuts]) + _fit(above[:, cuts]) - _fit(whole)
    if ratios.max() <= math.log(whole[0, 0]):
        return None
    best = cuts[ratios >= ratios.max() - 1e-9]
    return start + 1 + int(best[len(best) // 2])


def _fit(moments: Array) -> Array:
    """A class's log likelihood. Without the term for its size, every cut would look good."""
    count, total, squares = moments
    variance = squares / count - (total / count) ** 2 + INVISIBLE_VARIANCE
    return np.asarray(count * (np.log(count) - np.log(variance) / 2))
