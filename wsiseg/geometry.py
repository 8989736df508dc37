"""Rectangles on pixel grids, and the grids themselves."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Colour = tuple[int, int, int]
# Left, top, right and bottom on the upright slide.
BoxUm = tuple[float, float, float, float]
UM2_PER_MM2 = 1e6


@dataclass(frozen=True, order=True)
class Region:
    """A rectangle in the pixels of one grid. It may reach outside the grid."""

    x: int
    y: int
    width: int
    height: int

    @classmethod
    def between(cls, left: int, top: int, right: int, bottom: int) -> Region:
        return cls(left, top, max(0, right - left), max(0, bottom - top))

    @classmethod
    def around(cls, regions: Iterable[Region]) -> Region:
        lefts, tops, rights, bottoms = zip(
            *((r.x, r.y, r.right, r.bottom) for r in regions), strict=True
        )
        return cls.between(min(lefts), min(tops), max(rights), max(bottoms))

    @property
    def right(self) -> int:
        return self.x + self.width

    @property
    def bottom(self) -> int:
        return self.y + self.height

    @property
    def shape(self) -> tuple[int, int]:
        return self.height, self.width

    @property
    def area(self) -> int:
        return self.width * self.height

    @property
    def slices(self) -> tuple[slice, slice]:
        return slice(self.y, self.bottom), slice(self.x, self.right)

    def within(self, outer: Region) -> tuple[slice, slice]:
        """Where this region lies in an array that holds `outer`."""
        return Region(self.x - outer.x, self.y - outer.y, self.width, self.height).slices

    def __and__(self, other: Region) -> Region:
        left, top = max(self.x, other.x), max(self.y, other.y)
        right, bottom = min(self.right, other.right), min(self.bottom, other.bottom)
        return Region.between(left, top, right, bottom)

    def grown(self, margin: int) -> Region:
        x, y = self.x - margin, self.y - margin
        return Region.between(x, y, self.right + margin, self.bottom + margin)

    def scaled(self, factor: float) -> Region:
        """The smallest region that covers this one on a grid `factor` times as fine."""
        left, top = math.floor(self.x * factor), math.floor(self.y * factor)
        right, bottom = math.ceil(self.right * factor), math.ceil(self.bottom * factor)
        return Region.between(left, top, right, bottom)

    def coarser(self, step: int) -> Region:
        """The smallest region that covers this one on a grid of `step` times larger pixels."""
        return Region.between(
            self.x // step, self.y // step, -(-self.right // step), -(-self.bottom // step)
        )

    def tiles(self, width: int, height: int | None = None) -> Iterator[Region]:
        """The whole tiles that this region touches, row by row, on a grid anchored at 0."""
        height = height or width
        if self.area:
            for y in range(self.y // height * height, self.bottom, height):
                for x in range(self.x // width * width, self.right, width):
                    yield Region(x, y, width, height)

    def split(self, width: int, height: int | None = None) -> Iterator[Region]:
        """This region, cut along the same grid."""
        return (tile & self for tile in self.tiles(width, height))


@dataclass(frozen=True)
class Grid:
    """Square pixels of `mpp` micrometres, from the slide's top left corner over all its canvas."""

    width_um: float
    height_um: float
    mpp: float

    @property
    def region(self) -> Region:
        # The allowance keeps rounding error from adding a row or column.
        width, height = (math.ceil(um / self.mpp - 1e-6) for um in (self.width_um, self.height_um))
        return Region(0, 0, max(1, width), max(1, height))

    def at(self, mpp: float) -> Grid:
        return Grid(self.width_um, self.height_um, mpp)

    def area_mm2(self, mask: Array, region: Region) -> float:
        """The area of a mask over `region`. The last row and column count for their part inside."""
        pixels = float(np.count_nonzero(mask))
        cut_column, cut_row = (
            max(0.0, edge - um / self.mpp)
            for edge, um in ((region.right, self.width_um), (region.bottom, self.height_um))
        )
        if cut_column or cut_row:
            pixels -= cut_column * np.count_nonzero(mask[:, -1]) + cut_row * np.count_nonzero(
                mask[-1]
            )
            pixels += cut_column * cut_row * bool(mask[-1, -1])
        return float(pixels * self.mpp**2 / UM2_PER_MM2)

    def covering(self, box: BoxUm) -> Region:
        """The pixels that a rectangle in micrometres touches."""
        left, top, right, bottom = (round(edge / self.mpp, 6) for edge in box)
        return Region.between(
            math.floor(left), math.floor(top), math.ceil(right), math.ceil(bottom)
        )

    def box_um(self, region: Region) -> BoxUm:
        mpp = self.mpp
        return region.x * mpp, region.y * mpp, region.right * mpp, region.bottom * mpp

    def mask_of(self, boxes: Iterable[BoxUm], region: Region) -> Array:
        mask = np.zeros(region.shape, bool)
        for box in boxes:
            if (shared := self.covering(box) & region).area:
                mask[shared.within(region)] = True
        return mask

    def sample(self, region: Region, source: Grid, read: Callable[[Region], Array]) -> Array:
        """The nearest pixels of another grid, over `region` of this one. Arrays end in (y, x)."""
        if source.mpp == self.mpp and region & self.region == region:
            return read(region)
        scale, limit = self.mpp / source.mpp, source.region
        rows = (
            ((np.arange(region.y, region.bottom) + 0.5) * scale)
            .astype(int)
            .clip(0, limit.height - 1)
        )
        columns = (
            ((np.arange(region.x, region.right) + 0.5) * scale).astype(int).clip(0, limit.width - 1)
        )
        left, top = int(columns[0]), int(rows[0])
        stored = read(Region.between(left, top, int(columns[-1]) + 1, int(rows[-1]) + 1))
        # No index is out of range, and numpy is quickest when it need not raise for one.
        return np.asarray(
            stored.take(columns - left, axis=-1, mode="wrap").take(rows - top, axis=-2)
        )


@dataclass(frozen=True)
class Tiling:
    """Square tiles in pixels of `mpp`, whose corners lie `stride_px` apart from the slide's own."""

    mpp: float
    size_px: int
    stride_px: int

    def starting_in(self, region: Region) -> list[Region]:
        """Row by row."""
        stride = self.stride_px
        columns = range(-(-region.x // stride) * stride, region.right, stride)
        rows = range(-(-region.y // stride) * stride, region.bottom, stride)
        return [Region(x, y, self.size_px, self.size_px) for y in rows for x in columns]


def paste(target: Array, target_region: Region, source: Array, source_region: Region) -> None:
    """Copy what the two regions share, between arrays whose first axes are (y, x)."""
    shared = target_region & source_region
    if shared.area:
        target[shared.within(target_region)] = source[shared.within(source_region)]


def cell_sums(mask: Array, cell_px: int) -> Array:
    """How many pixels are set in each square cell, whose side is under 256 px."""
    padding = [(0, -side % cell_px) for side in mask.shape]
    padded = np.pad(mask, padding) if any(after for _, after in padding) else mask
    # Adding whole rows is what numpy does quickly, so the columns are turned into rows.
    bands = padded.view(np.uint8).reshape(-1, cell_px, padded.shape[1]).sum(1, np.uint8)
    columns = np.ascontiguousarray(bands.T).reshape(-1, cell_px, len(bands))
    return np.ascontiguousarray(columns.sum(1, np.int32).T)
