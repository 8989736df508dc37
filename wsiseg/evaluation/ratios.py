"""Figures that are one sum over another, such as a Dice or the share of tiles found."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping

from wsiseg.evaluation.intervals import bootstrap

# By figure, what one image adds to its numerator and to its denominator.
Ratios = Mapping[str, tuple[int, int]]


def summed(each: Iterable[Ratios]) -> dict[str, tuple[int, int]]:
    """Without the figures that have nothing to be a share of, whose value would say nothing."""
    parts, wholes = Counter[str](), Counter[str]()
    for ratios in each:
        for name, (part, whole) in ratios.items():
            parts[name] += part
            wholes[name] += whole
    return {name: (parts[name], whole) for name, whole in wholes.items() if whole}


def quotients(ratios: Ratios) -> dict[str, float]:
    return {name: part / whole for name, (part, whole) in ratios.items()}


def intervals_by_unit(each: Iterable[tuple[str, Ratios]]) -> dict[str, tuple[float, float]]:
    """From redrawing whole units, such as specimens, for the figures that several of them have."""
    members = defaultdict(list)
    for unit, ratios in each:
        members[unit].append(ratios)
    units = [summed(ratios) for ratios in members.values()]
    names = [name for name in summed(units) if sum(name in unit for unit in units) > 1]
    tallies = [
        {f"{side} {name}": unit.get(name, (0, 0))[side] for name in names for side in (0, 1)}
        for unit in units
    ]
    return bootstrap(
        tallies, lambda sums: {n: sums[f"0 {n}"] / (sums[f"1 {n}"] or math.nan) for n in names}
    )
