"""`--method nuclei`: the `nuclei` layer and its table."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np

from wsiseg.geometry import Array, Grid, Region, paste
from wsiseg.layers import Layer
from wsiseg.methods.base import Block, Outputs, Survey, require_fine_enough
from wsiseg.methods.nuclei.contrast import Levels, learn_levels
from wsiseg.methods.nuclei.refiner import Refiner, load_refiner
from wsiseg.methods.sampling import stain_sample
from wsiseg.methods.tissue.method import halved_towards
from wsiseg.records import Strict
from wsiseg.slides.frame import Frame

NUCLEI_MPP = 0.5
# A slide's own pixels serve if they, or a power of two of them, come this close.
NEAR_ENOUGH = 0.12
COARSEST_MPP = 1.0
MARGIN_UM = 36
# Raise it when the same slide would get other nuclei, so that old layers are not taken for new.
REVISION = 2


class NucleiSettings(Strict):
    # `bundled`, or a folder that `wsiseg train` wrote.
    refiner: str | Path | None = None


@dataclass(frozen=True, eq=False)
class Nuclei:
    refiner: Refiner | None = None
    name = "nuclei"
    needs_h_and_e = True
    layers = (Layer("nuclei", "objects", ("background", "nucleus"), ((0, 0, 0), (60, 255, 60))),)

    @classmethod
    def of(cls, settings: NucleiSettings) -> Self:
        return cls(load_refiner(settings.refiner) if settings.refiner else None)

    @property
    def identity(self) -> dict[str, Any]:
        refiner_hash = self.refiner.content_hash() if self.refiner else None
        return {"revision": REVISION, "refiner_hash": refiner_hash}

    @property
    def details(self) -> dict[str, Any]:
        return {}

    def working_mpp(self, frame: Frame) -> float:
        require_fine_enough(frame, self.name, NUCLEI_MPP, COARSEST_MPP)
        own = halved_towards(frame.mpp, NUCLEI_MPP)
        return own if abs(own / NUCLEI_MPP - 1) <= NEAR_ENOUGH else NUCLEI_MPP

    def reach(self, core: Region, grid: Grid) -> Region:
        return core.grown(round(MARGIN_UM / grid.mpp)) & grid.region

    def learn(self, survey: Survey, read: Callable[[Region], Array]) -> Levels:
        grid = survey.frame.grid(self.working_mpp(survey.frame))
        return learn_levels(stain_sample(survey, grid, read), grid.mpp, survey.glass)

    def apply(self, block: Block) -> Outputs:
        from wsiseg.methods.nuclei.segmentation import find_nuclei

        ids = find_nuclei(block.rgb, block.grid.mpp, block.learned, block.tissue, self.refiner)
        ringed = np.zeros(block.core.grown(1).shape, ids.dtype)
        paste(ringed, block.core.grown(1), ids, block.region)
        return {self.name: ringed}
