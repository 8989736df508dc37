"""The piece of a slide that a method is given."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from wsiseg.geometry import Array, Grid, Region
from wsiseg.methods.survey import Survey

Outputs = dict[str, Array]


class Margins:
    """Where blocks leave each other the work on a region that several need. This one has none."""

    def holds(self, part: Region) -> bool:
        return False

    def take(self, part: Region) -> Outputs:
        raise KeyError(part)

    def leave(self, part: Region, outputs: Outputs, margin_px: int | None = None) -> None:
        """With a margin, the arrays span `part` less that, at any step, and end in (y, x).

        A neighbour is then sure only of the values within that margin of its core.
        """


@dataclass(frozen=True)
class Block:
    """One task's share of a slide.

    Attributes
    ----------
    rgb
        (y, x, 3) uint8 over `region`. Artefacts are shown as glass.
    tissue
        (y, x) bool over `region`.
    core
        The pixels that this block stores.
    region
        The core with its margin.
    grid
        The whole slide at the working resolution, which is `grid.mpp`.
    learned
        What `Method.learn` returned for this slide.
    """

    grid: Grid
    core: Region
    region: Region
    # RGB for any part of the slide, in pixels of any size. Only what is asked for gets decoded.
    read: Callable[[Region, float], Array]
    tissue: Array
    survey: Survey
    learned: Any = None
    margins: Margins = field(default_factory=Margins)
    # Over `region`, where tiles could not be decoded and `rgb` is white.
    unseen: Array | None = None

    @cached_property
    def rgb(self) -> Array:
        return self.read(self.region, self.grid.mpp)

    def once(self, part: Region, compute: Callable[[], Outputs]) -> Outputs:
        """What a neighbour left for `part`, or else the work itself, which is then passed on."""
        if self.margins.holds(part):
            return self.margins.take(part)
        self.margins.leave(part, outputs := compute())
        return outputs
