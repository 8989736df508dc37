"""Bootstrap intervals of figures that are pooled over images."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np

RESAMPLES = 2000
PERCENTILES = (2.5, 97.5)
Figures = Callable[[Mapping[str, float]], dict[str, float]]


def pooled(tallies: Sequence[Mapping[str, float]]) -> dict[str, float]:
    return {name: sum(tally[name] for tally in tallies) for name in tallies[0]}


def bootstrap(
    tallies: Sequence[Mapping[str, float]], figures: Figures
) -> dict[str, tuple[float, float]]:
    """95% intervals from redrawing the tallies. One tally alone says nothing of the spread.

    A figure is NaN for a draw that holds nothing of its kind, and that draw is passed over.
    """
    if len(tallies) < 2:
        return {}
    names, count = list(tallies[0]), len(tallies)
    table = np.array([[tally[name] for name in names] for tally in tallies], float)
    draws = np.random.default_rng(0).multinomial(count, [1 / count] * count, RESAMPLES)
    redrawn = [figures(dict(zip(names, sums, strict=True))) for sums in draws @ table]
    intervals = {}
    for name in redrawn[0]:
        low, high = np.nanpercentile([each[name] for each in redrawn], PERCENTILES)
        intervals[name] = float(low), float(high)
    return intervals
