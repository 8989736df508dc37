"""The one interface between the engine and a method. A method knows no Dask, Zarr or files."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple, Protocol, runtime_checkable

import cv2
import numpy as np

from wsiseg.errors import SlideError
from wsiseg.geometry import Array, BoxUm, Colour, Grid, Region
from wsiseg.layers import Layer
from wsiseg.slides.frame import Frame

# How far, in overview pixels, the exact edge of the tissue may lie from the rough one.
EDGE_DOUBT_PX = 3
Outputs = dict[str, Array]


@dataclass(frozen=True)
class Overview:
    """A whole slide at low power, on `grid`."""

    frame: Frame
    grid: Grid
    pixels: Array
    glass: Colour
    # For a closer look at a part, in pixels of any size.
    read: Callable[[Region, float], Array]


class Rough(NamedTuple):
    """What a tissue method found on an overview. `Survey` says what each is."""

    tissue: Array
    lumens: Array
    artefacts: Array | None = None


@dataclass(frozen=True)
class Survey:
    """What a look at the whole slide at low power showed. The masks are on `grid`."""

    frame: Frame
    grid: Grid
    glass: Colour
    tissue: Array
    lumens: Array
    unreadable: tuple[BoxUm, ...]
    # Labels, on glass too. None where there are none, or none were looked for.
    artefacts: Array | None = None

    def artefacts_on(self, grid: Grid, region: Region) -> Array:
        labels, seen = self.artefacts, region.scaled(grid.mpp / self.grid.mpp) & self.grid.region
        if labels is None or not labels[seen.slices].any():
            return np.zeros(region.shape, np.uint8)
        return grid.sample(region, self.grid, lambda part: labels[part.slices])

    def around_tissue(self, region: Region) -> Array:
        """Where to compute: generous, and sure to hold all of the exact tissue."""
        return self._with_edge(cv2.dilate, region)

    def inside_tissue(self, region: Region) -> Array:
        certain: Array = self._with_edge(cv2.erode, region) | self.lumens[region.slices]
        return certain

    def _with_edge(self, operation: Callable[[Array, Array], Array], region: Region) -> Array:
        context = region.grown(EDGE_DOUBT_PX) & self.grid.region
        square = np.ones((2 * EDGE_DOUBT_PX + 1,) * 2, np.uint8)
        return (
            operation(self.tissue[context.slices].view(np.uint8), square)[region.within(context)]
            > 0
        )


def require_fine_enough(frame: Frame, name: str, working_mpp: float, coarsest_mpp: float) -> None:
    slide_mpp = max(frame.mpp_x, frame.mpp_y)
    if slide_mpp > coarsest_mpp * 1.01:
        raise SlideError(
            f"at {slide_mpp:.4g} µm/px it is too coarse for {name}, which works at "
            f"{working_mpp:g}; if that pixel size is wrong, give the true one with --mpp"
        )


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
    """One task's share of a slide. `rgb` and `tissue` cover `region`, which holds `core`."""

    grid: Grid
    core: Region
    region: Region
    # RGB for any part of `region`, in pixels of any size. Only what is asked for gets decoded.
    read: Callable[[Region, float], Array]
    tissue: Array
    survey: Survey
    # What `Method.learn` returned for this slide.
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


class Method(Protocol):
    """Maps pixels to layers. Its answer for a pixel must not depend on the block that holds it."""

    @property
    def name(self) -> str: ...

    @property
    def needs_h_and_e(self) -> bool: ...

    @property
    def layers(self) -> tuple[Layer, ...]: ...

    @property
    def identity(self) -> dict[str, Any]:
        """All that its result depends on, apart from the slide. It becomes the fingerprint."""

    @property
    def details(self) -> dict[str, Any]:
        """Provenance that does not change the result."""

    def working_mpp(self, frame: Frame) -> float:
        """The resolution that it works at. Raises SlideError if the slide is too coarse."""

    def reach(self, core: Region, grid: Grid) -> Region:
        """A block with the margin that it needs."""

    def learn(self, survey: Survey, read: Callable[[Region], Array]) -> Any:
        """Statistics of the whole slide, once. `read` gives RGB at the working resolution.

        `wsiseg.methods.sampling` picks patches of tissue and estimates the stains from them.
        If the result has a `caveat` that is not empty, the slide's row and report repeat it.
        """

    def apply(self, block: Block) -> Outputs:
        """An array for each layer. Labels and probabilities cover the block's core.

        A layer of objects covers `core.coarser(layer.step).grown(1)`: the core and a ring of one
        pixel, whose part outside the slide is ignored. It holds integers or booleans, with 0 for no
        object. Pixels that share an edge (not just a corner) and hold one value are one object.
        The values mean nothing else, so a mask, class labels and block-local ids all serve, and
        objects may touch or tile the image.

        An object goes on into the next block wherever both blocks see the two pixels on either
        side of their edge as one object. The engine then numbers the objects from 1 in the reading
        order of their first pixels, stores those ids, and writes `<layer>.parquet` with a row for
        each. None of that depends on the schedule, nor on the block size if this answer does not.
        Where the frame has no scale, the table counts pixels and says so, as in `area_px2`.
        """


class TissueMethod(Method, Protocol):
    """The method that goes first and tells the others where the tissue is."""

    def rough(self, overview: Overview) -> Rough: ...


@runtime_checkable
class RestatingMethod(Protocol):
    """A method that has several identities for what are the same layers."""

    def restated(self, identity: dict[str, Any]) -> dict[str, Any]:
        """A stored identity in today's terms, without what the user has left open."""


@runtime_checkable
class GreyMethod(Protocol):
    """A tissue method for X-rays. Its overview, and what any `learn` reads, is full-depth grey."""

    @property
    def reads_grey(self) -> bool: ...


@runtime_checkable
class FieldMethod(Protocol):
    """A method that can do without tissue detection, and then without a pixel size too."""

    def takes_whole_field(self, frame: Frame) -> bool: ...
