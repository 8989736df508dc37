"""`tiles`: a slide's tiles of tissue as a sequence, such as a DataLoader takes."""

import os
from collections.abc import Iterator, Sequence
from copy import copy
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple, Self, overload

import numpy as np

from wsiseg.engine.job import SlideJob, close_slides
from wsiseg.engine.suitability import check_suitable
from wsiseg.engine.survey import survey_slide
from wsiseg.errors import SlideError, UsageError
from wsiseg.geometry import Array, Grid, Region, Tiling
from wsiseg.measure.coverage import LEAST_SHARE, counted_mask, covered_shares
from wsiseg.measure.regions import stored_outlines
from wsiseg.methods.base import COARSEST_SLIDE, require_fine_enough
from wsiseg.methods.tissue.method import Tissue
from wsiseg.pipeline.tile_masks import Masks, masks_from
from wsiseg.results.result import Result, open_result
from wsiseg.results.summary import SUMMARY_FILE
from wsiseg.slides.opening import open_slide
from wsiseg.slides.slide import Slide
from wsiseg.slides.slide import Tiles as StoredTiles

LARGEST_PX = 8192
MOST_TILES = 20_000_000
REMEMBERED_BYTES = 64 << 20


class Tile(NamedTuple):
    """One tile.

    Attributes
    ----------
    rgb
        (size, size, 3) uint8.
    x, y
        Its top left corner in the pixels of the slide's level 0.
    mask
        (size, size) uint8 labels, or an empty array where none were asked for.
    """

    rgb: Array
    x: int
    y: int
    mask: Array


@dataclass(frozen=True, eq=False, repr=False)
class Tiles(Sequence[Tile]):
    """Tiles in reading order. Each is read when it is asked for, in whichever process asks."""

    slide: Slide
    tiling: Tiling
    # (n, 2) x, y in the pixels of the tiling, and (n,) shares of tissue or of the class.
    corners: Array
    shares: Array
    masks: Masks | None = None

    def __len__(self) -> int:
        return len(self.corners)

    @overload
    def __getitem__(self, index: int) -> Tile: ...
    @overload
    def __getitem__(self, index: slice) -> Self: ...
    def __getitem__(self, index: int | slice) -> Tile | Self:
        if isinstance(index, slice):
            return replace(self, corners=self.corners[index], shares=self.shares[index])
        [tile] = self.side_by_side(self.corners[index][None])
        return tile

    def __repr__(self) -> str:
        size, mpp = self.tiling.size_px, self.tiling.mpp
        return f"<Tiles of {self.slide.path.name}: {len(self)} of {size} px at {mpp:g} µm/px>"

    @property
    def classes(self) -> Sequence[str]:
        """Of the masks, by label."""
        return self.masks.classes if self.masks else ()

    def side_by_side(self, corners: Array) -> Iterator[Tile]:
        """Neighbours in one read."""
        size, mpp = self.tiling.size_px, self.tiling.mpp
        regions = [Region(x, y, size, size) for x, y in corners.tolist()]
        whole, (slide, remembered) = Region.around(regions), _opened(self.slide, mpp, os.getpid())
        rgb, unreadable = slide.read_around_damage(whole, mpp, tiles=remembered)
        if unreadable:
            raise SlideError(f"{slide.path}: a tile is unreadable ({min(unreadable.values())})")
        labels = self.masks.read(slide.grid(mpp), whole) if self.masks else None
        places = slide.frame.stored_corners(corners * mpp, size * mpp).tolist()
        for region, (x, y) in zip(regions, places, strict=True):
            part = region.within(whole)
            mask = np.zeros((0, 0), np.uint8) if labels is None else labels[part].copy()
            yield Tile(np.ascontiguousarray(rgb[part]), x, y, mask)


@lru_cache(maxsize=8)
def _opened(slide: Slide, mpp: float, process: int) -> tuple[Slide, StoredTiles]:
    """A forked process must not share an open file's position with its parent."""
    own = copy(slide)
    return own, own.remembering_tiles(own.best_level(mpp), REMEMBERED_BYTES)


def tiles(
    slide: str | Path | Slide | Result,
    *,
    mpp: float,
    size: int,
    stride: int | None = None,
    within: str | None = None,
    mask: str | Path | None = None,
    min_share: float = LEAST_SHARE,
) -> Tiles:
    """The tiles of a slide that hold tissue, without its ink, folds and blur.

    Parameters
    ----------
    slide
        A file, URL or open slide, whose tissue is then found. Or a result, or its folder.
    mpp
        The tiles' µm/px. To state the slide's own, pass `open_slide(path, mpp)`.
    size, stride
        Their side, and the step between them, in pixels. By default they do not overlap.
    within
        For a result: one of its classes, such as `tumour`, in place of the tissue.
    mask
        A GeoJSON or XML file of outlines, or for a result the name of a layer.
    min_share
        Of a tile that the tissue or class must cover.

    Returns
    -------
    Tiles
        A sequence that pickles, of tiles with `rgb`, `x`, `y` and `mask`.

    Examples
    --------
    >>> loader = DataLoader(tiles("a.svs", mpp=0.5, size=224), 32)  # doctest: +SKIP
    """
    tiling = Tiling(mpp, size, size if stride is None else stride)
    if not (0 < mpp <= 1000 and 0 < size <= LARGEST_PX and tiling.stride_px > 0):
        raise UsageError(f"tiles need a positive µm/px and stride, and 1 to {LARGEST_PX:,} px")
    if not 0 <= min_share <= 1:
        raise UsageError("the least share of a tile lies from 0 to 1")
    if isinstance(slide, str | Path):
        slide = open_result(slide) if Path(slide, SUMMARY_FILE).is_file() else open_slide(slide)
    result, opened = (slide, slide.open_slide()) if isinstance(slide, Result) else (None, slide)
    opened.check_scale()
    require_fine_enough(opened.frame, "the tiling", mpp, COARSEST_SLIDE * mpp)
    if within and not result:
        raise UsageError(f"only a result has the class '{within}'; segment the slide first")
    masks = masks_from(mask, opened.frame, result) if mask else None
    covered = counted_mask(result, stored_outlines(result), within) if result else _tissue(opened)
    corners = _corners(opened.grid(mpp).region, tiling.stride_px)
    shares = covered_shares(*covered, corners * mpp, size * mpp)
    chosen = shares >= max(min_share - 1e-9, 1e-9)
    return Tiles(opened, tiling, corners[chosen], shares[chosen], masks)


def _corners(canvas: Region, stride: int) -> Array:
    if (count := canvas.coarser(stride).area) > MOST_TILES:
        raise UsageError(f"that stride gives {count:,} places; the limit is {MOST_TILES:,}")
    rows, columns = np.indices(canvas.coarser(stride).shape).reshape(2, -1)
    return np.column_stack([columns, rows]) * stride


def _tissue(slide: Slide) -> tuple[Array, Grid]:
    job = SlideJob(slide.path, Path(), Tissue(), stated_mpp=slide.stated_mpp)
    try:
        check_suitable(job)
        survey, _ = survey_slide(job)
    except SlideError as error:
        raise SlideError(f"{slide.path}: {error}") from error
    finally:
        close_slides()
    is_clean = True if survey.artefacts is None else survey.artefacts == 0
    return survey.tissue & is_clean, survey.grid
