"""What a figure is. It is data, so a result can be measured again without its method's code."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from wsiseg.errors import UsageError
from wsiseg.layers import Layer, types_of

Statistic = Literal[
    "count", "density", "mean area", "area", "share", "clusters", "dense clusters", "densest"
]
# Over the slides of a case. A ratio is one of sums, never a mean of ratios.
Combining = Literal["sum", "maximum", "ratio"]
UNITS: dict[Statistic, tuple[str, Combining]] = {
    "count": ("", "sum"),
    "density": ("", "ratio"),
    "mean area": ("µm²", "ratio"),
    "area": ("mm²", "sum"),
    "share": ("%", "ratio"),
    "clusters": ("", "sum"),
    "dense clusters": ("", "sum"),
    "densest": ("", "maximum"),
}
OF_AREAS = ("area", "share")
OF_CLUSTERS = ("clusters", "dense clusters", "densest")


@dataclass(frozen=True)
class Figure:
    """One number for each slide: a column of the tables, and a line of the report.

    Only the tissue that counts is measured: never artefacts, unreadable tiles or exclusions.

    Parameters
    ----------
    name
        Its column.
    label
        What pages call it.
    statistic
        For objects `count`, `density` (per mm² of tissue) or `mean area` (µm²). For objects,
        labels or classed tiles `area` (mm²) or `share` (of the tissue, from 0 to 1). For specks
        `clusters`, `dense clusters` or `densest`.
    layer
        By default the method's first.
    classes
        Those whose area is measured. By default all but the background. For a count or
        density of objects with types, the types that are counted.

    Examples
    --------
    >>> Figure("fat_share", "Fat", "share", classes=("fat",)).unit
    '%'
    """

    name: str
    label: str
    statistic: Statistic
    layer: str = ""
    classes: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if not re.fullmatch(r"\w+", self.name):
            raise UsageError(f"the figure '{self.name}' needs a name of letters, digits and _")
        if self.statistic not in UNITS:
            raise UsageError(
                f"the figure '{self.name}' cannot be a '{self.statistic}'; "
                f"choose from {', '.join(UNITS)}"
            )

    @property
    def unit(self) -> str:
        return UNITS[self.statistic][0]

    @property
    def combining(self) -> Combining:
        return UNITS[self.statistic][1]

    def why_not_of(self, layer: Layer, types: Layer | None) -> str | None:
        known = types.classes if types and self.statistic in ("count", "density") else layer.classes
        if unknown := [name for name in self.classes if name not in known]:
            return f"'{layer.name}' has no class '{unknown[0]}'"
        if self.statistic in OF_CLUSTERS:
            fits = layer.role == "specks"
        elif self.statistic in OF_AREAS:
            fits = layer.kind != "probabilities"
        else:
            fits = layer.kind == "objects"
        return None if fits else f"a layer of {layer.kind} has no {self.statistic}"


def usual_figures(layers: Sequence[Layer]) -> Iterator[Figure]:
    """For a method that declares none: its objects' count and density, and its classes' areas."""
    for layer in layers:
        if layer.role != "answer":
            continue
        if layer.kind == "objects":
            yield Figure(_column(layer.name, "count"), f"{layer.name} count", "count", layer.name)
            label = f"{layer.name} per mm²"
            yield Figure(_column(layer.name, "per_mm2"), label, "density", layer.name)
            for name in types.classes[1:] if (types := types_of(layer, layers)) else ():
                column = _column(layer.name, name, "count")
                yield Figure(column, f"{layer.name}: {name}", "count", layer.name, (name,))
            continue
        for name in layer.classes if layer.kind == "tiles" else layer.classes[1:]:
            words = dict.fromkeys([layer.name, name])
            yield Figure(_column(*words, "mm2"), ": ".join(words), "area", layer.name, (name,))


def _column(*words: str) -> str:
    return re.sub(r"\W", "_", "_".join(words))
