"""The `tissue` layer, detected or taken from a user's own regions, and the `artefacts` on it."""

import hashlib
import math
from dataclasses import dataclass, field, replace
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, Self

import numpy as np

from wsiseg.errors import SlideError
from wsiseg.geometry import Array, Grid, Region
from wsiseg.layers import Layer
from wsiseg.methods.base import Answer, Foreground, Part
from wsiseg.methods.block import Block
from wsiseg.methods.survey import Overview, Rough
from wsiseg.methods.tissue.colours import mended
from wsiseg.methods.tissue.detection import LIKELY, blur_from, tissue_from
from wsiseg.methods.tissue.detector import FINDINGS, Detector, load_detector
from wsiseg.methods.tissue.edge import edge_margin_px, with_exact_edge
from wsiseg.methods.tissue.focus import blurred_among
from wsiseg.methods.tissue.marks import marks_from
from wsiseg.slides.annotations import ANNOTATION_SUFFIXES
from wsiseg.slides.frame import Frame
from wsiseg.slides.masks import Mask, read_mask
from wsiseg.slides.outlines import Outlines, rasterise
from wsiseg.slides.roles import Drawn, Roles

TISSUE_MPP = 2.0
TISSUE = Layer("tissue", "labels", ("glass", "tissue"), ((0, 0, 0), (0, 114, 178)), role="tissue")
ARTEFACTS = Layer(
    "artefacts",
    "labels",
    ("no artefact", *FINDINGS[1:]),
    ((0, 0, 0), (255, 120, 0), (0, 190, 190), (110, 200, 0)),
    role="artefacts",
)


def halved_towards(mpp: float, target_mpp: float) -> float:
    """The nearest resolution that a pyramid is likely to hold, and never a finer one than `mpp`."""
    return math.ldexp(mpp, max(0, round(math.log2(target_mpp / mpp))))


@dataclass(frozen=True)
class Tissue(Foreground):
    regions: Path | None = None
    regions_hash: str | None = None
    roles: Roles = field(default_factory=dict, hash=False)
    detector: Detector = field(default_factory=load_detector)
    keeps_artefacts: bool = False
    revision = 2

    def __post_init__(self) -> None:
        layers = (TISSUE,) if self.keeps_artefacts else (TISSUE, ARTEFACTS)
        files = [self.detector.folder] if self.detector.folder else []
        vars(self).update(layers=layers, files=files)

    def within(self, regions: Path, roles: Roles) -> Self:
        """With a mask, or outlines. Those that hold only a tumour bed leave it to be detected."""
        if regions_hash := _meaning_hash(regions, roles):
            return replace(self, regions=regions.resolve(), regions_hash=regions_hash, roles=roles)
        return self

    @property
    def identity(self) -> dict[str, Any]:
        return {
            "revision": self.revision,
            "regions_hash": self.regions_hash,
            "detector_hash": self.detector.content_hash,
            "keep_artefacts": self.keeps_artefacts,
        }

    @property
    def details(self) -> dict[str, Any]:
        return {"regions": self.regions.name} if self.regions else {}

    def working_mpp(self, frame: Frame) -> float:
        return halved_towards(frame.mpp, TISSUE_MPP)

    def reach(self, core: Region, grid: Grid) -> Region:
        return core.grown(edge_margin_px(grid.mpp)) & grid.region

    def rough(self, overview: Overview) -> Rough:
        grid, fine_mpp = overview.grid, self.working_mpp(overview.frame)
        chances = self.detector.chances(overview.pixels, grid.mpp, overview.glass)
        marks, dense = marks_from(chances, overview.pixels, grid.mpp, overview.glass)
        artefacts = None
        if not self.keeps_artefacts:
            confirm = partial(blurred_among, grid=grid, mpp=fine_mpp, read=overview.read)
            artefacts = np.where(marks, marks, blur_from(chances, grid.mpp, confirm))
        given = self._given(overview.frame, grid, grid.region)
        if given is not None:
            return Rough(given, np.zeros_like(given), artefacts)
        likely = (chances[0] > LIKELY) | dense
        likely = mended(likely, marks > 0, overview.pixels, grid.mpp, overview.glass)
        return Rough(*tissue_from(likely, grid.mpp), artefacts)

    def apply(self, block: Block) -> Answer:
        survey = block.survey
        tissue = self._given(survey.frame, block.grid, block.region)
        if tissue is None:
            tissue = with_exact_edge(block)
        tissue &= block.tissue
        if isinstance(drawn := _read_regions(self, survey.frame), Outlines):
            tissue &= ~rasterise(drawn.excluded, block.grid, block.region)
        labels = tissue[block.core.within(block.region)].view(np.uint8)
        artefacts = survey.artefacts_on(block.grid, block.core) * labels
        return {TISSUE.name: Part(labels, block.core), ARTEFACTS.name: Part(artefacts, block.core)}

    def _given(self, frame: Frame, grid: Grid, region: Region) -> Array | None:
        """The user's tissue. A file of exclusions alone leaves the rest to be detected."""
        drawn = _read_regions(self, frame)
        if isinstance(drawn, Mask):
            return drawn.sample(grid, region)
        if drawn is None or drawn.included.is_empty:
            return None
        return rasterise(drawn.included, grid, region)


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
