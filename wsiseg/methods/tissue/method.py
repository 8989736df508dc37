"""The `tissue` layer: detected, or taken from a user's own regions or mask."""

import hashlib
import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import groupby
from pathlib import Path
from typing import Any, Self

import numpy as np

from wsiseg.errors import SlideError
from wsiseg.geometry import Array, Colour, Grid, Region
from wsiseg.layers import Layer
from wsiseg.methods.base import Block, Outputs, Survey
from wsiseg.methods.tissue.detection import (
    SIGHT_PX,
    bridged,
    find_tissue,
    refinement_margin_px,
    visible,
)
from wsiseg.slides.annotations import ANNOTATION_SUFFIXES
from wsiseg.slides.frame import Frame
from wsiseg.slides.masks import Mask, read_mask
from wsiseg.slides.outlines import Outlines, rasterise
from wsiseg.slides.roles import Drawn, Roles

TISSUE_MPP = 2.0
EDGE_TILE_PX = 256
# Raise it when the same slide would get another mask, so that old layers are not taken for new.
REVISION = 1


def halved_towards(mpp: float, target_mpp: float) -> float:
    """The nearest resolution that a pyramid is likely to hold, and never a finer one than `mpp`."""
    return math.ldexp(mpp, max(0, round(math.log2(target_mpp / mpp))))


@dataclass(frozen=True)
class Tissue:
    regions: Path | None = None
    regions_hash: str | None = None
    roles: Roles = field(default_factory=dict, hash=False)
    name = "tissue"
    needs_h_and_e = False
    layers = (Layer("tissue", "labels", ("glass", "tissue"), ((0, 0, 0), (0, 114, 178))),)

    @classmethod
    def given(cls, regions: Path, roles: Roles) -> Self:
        """A mask, or outlines. Those that hold only a tumour bed leave it to be detected."""
        regions_hash = _meaning_hash(regions, roles)
        return cls(regions.resolve(), regions_hash, roles) if regions_hash else cls()

    def restated(self, identity: dict[str, Any]) -> dict[str, Any]:
        """Results of format 1 know outlines by their file's bytes."""
        if self.regions and identity.get("regions_hash") == _bytes_hash(self.regions):
            if _is_outlines(self.regions) and Drawn(self.regions, self.roles).has_bed:
                return identity
            return identity | {"regions_hash": self.regions_hash}
        return identity

    @property
    def identity(self) -> dict[str, Any]:
        return {"revision": REVISION, "regions_hash": self.regions_hash}

    @property
    def details(self) -> dict[str, Any]:
        return {"regions": self.regions.name} if self.regions else {}

    def working_mpp(self, frame: Frame) -> float:
        return halved_towards(frame.mpp, TISSUE_MPP)

    def reach(self, core: Region, grid: Grid) -> Region:
        return core.grown(refinement_margin_px(grid.mpp)) & grid.region

    def learn(self, survey: Survey, read: Callable[[Region], Array]) -> None:
        return None

    def rough(
        self, overview: Array, frame: Frame, grid: Grid, glass: Colour
    ) -> tuple[Array, Array]:
        given = self._given(frame, grid, grid.region)
        if given is not None:
            return given, np.zeros_like(given)
        return find_tissue(overview, grid.mpp, glass)

    def apply(self, block: Block) -> Outputs:
        survey = block.survey
        tissue = self._given(survey.frame, block.grid, block.region)
        if tissue is None:
            tissue = _with_exact_edge(block)
        tissue &= block.tissue
        if isinstance(drawn := _read_regions(self, survey.frame), Outlines):
            tissue &= ~rasterise(drawn.excluded, block.grid, block.region)
        return {self.name: tissue[block.core.within(block.region)].view(np.uint8)}

    def _given(self, frame: Frame, grid: Grid, region: Region) -> Array | None:
        """The user's tissue. A file of exclusions alone leaves the rest to be detected."""
        drawn = _read_regions(self, frame)
        if isinstance(drawn, Mask):
            return drawn.sample(grid, region)
        if drawn is None or drawn.included.is_empty:
            return None
        return rasterise(drawn.included, grid, region)


def _with_exact_edge(block: Block) -> Array:
    """Only the rim that the survey left in doubt is read again."""
    survey, region = block.survey, block.region
    tissue = block.grid.sample(region, survey.grid, survey.inside_tissue)
    doubtful = block.tissue & ~tissue
    tiles = region.split(EDGE_TILE_PX)
    for (_, is_doubtful), run in groupby(
        tiles, lambda it: (it.y, doubtful[it.within(region)].any())
    ):
        if is_doubtful:
            part = Region.around(run)
            seen = part.grown(SIGHT_PX) & region
            shows = visible(block.read(seen, block.grid.mpp), survey.glass)[part.within(seen)]
            tissue[part.within(region)] |= shows & doubtful[part.within(region)]
    if block.unseen is not None:
        rough = block.grid.sample(region, survey.grid, lambda part: survey.tissue[part.slices])
        tissue |= block.unseen & rough
    return bridged(tissue, block.grid.mpp)


@lru_cache(maxsize=2)
def _read_regions(method: Tissue, frame: Frame) -> Outlines | Mask | None:
    if (path := method.regions) is None:
        return None
    drawn = Drawn(path, method.roles)
    regions = drawn.as_tissue(frame) if _is_outlines(path) else read_mask(path, frame)
    if (drawn.tissue_hash if _is_outlines(path) else _bytes_hash(path)) != method.regions_hash:
        raise SlideError(f"{path} changed during the run")
    return regions


def _is_outlines(path: Path) -> bool:
    return path.suffix.lower() in ANNOTATION_SUFFIXES


def _meaning_hash(path: Path, roles: Roles) -> str | None:
    return Drawn(path, roles).tissue_hash if _is_outlines(path) else _bytes_hash(path)


def _bytes_hash(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
