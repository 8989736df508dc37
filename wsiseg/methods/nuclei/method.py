"""`--method nuclei`: the `nuclei` layer and its table."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator

from wsiseg.figures import Figure
from wsiseg.geometry import Array, Grid, Region
from wsiseg.layers import Layer
from wsiseg.methods.base import Answer, Method, Part, Settings, require_fine_enough
from wsiseg.methods.block import Block
from wsiseg.methods.nuclei.contrast import Levels, learn_levels
from wsiseg.methods.nuclei.refiner import load_refiner
from wsiseg.methods.sampling import stain_sample
from wsiseg.methods.survey import Survey
from wsiseg.methods.tissue.method import halved_towards
from wsiseg.slides.frame import Frame

NUCLEI_MPP = 0.5
# A slide's own pixels serve if they, or a power of two of them, come this close.
NEAR_ENOUGH = 0.12
COARSEST_MPP = 1.0
MARGIN_UM = 36


def _bundled_or_path(name: object) -> object:
    return Path(name) if isinstance(name, str) and name != "bundled" else name


class NucleiSettings(Settings):
    # `bundled`, or a folder that `wsiseg train` wrote.
    refiner: Annotated[str | Path | None, BeforeValidator(_bundled_or_path)] = None


class Nuclei(Method):
    """Nuclei in H&E, by watershed."""

    name = "nuclei"
    accepts = "H&E"
    revision = 2
    Settings = NucleiSettings
    layers = (Layer("nuclei", "objects", ("background", "nucleus"), ((0, 0, 0), (60, 255, 60))),)
    figures = (
        Figure("nuclei_count", "Nuclei", "count"),
        Figure("nuclei_per_mm2", "Nuclei per mm²", "density"),
    )
    note = "This method does not tell cancer from normal tissue."

    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings)
        self._refiner = load_refiner(self.settings.refiner) if self.settings.refiner else None

    @property
    def identity(self) -> dict[str, Any]:
        refiner_hash = self._refiner.content_hash() if self._refiner else None
        return {"revision": self.revision, "refiner_hash": refiner_hash}

    def working_mpp(self, frame: Frame) -> float:
        require_fine_enough(frame, self.name, NUCLEI_MPP, COARSEST_MPP)
        own = halved_towards(frame.mpp, NUCLEI_MPP)
        return own if abs(own / NUCLEI_MPP - 1) <= NEAR_ENOUGH else NUCLEI_MPP

    def reach(self, core: Region, grid: Grid) -> Region:
        return core.grown(round(MARGIN_UM / grid.mpp)) & grid.region

    def learn(self, survey: Survey, read: Callable[[Region], Array]) -> Levels:
        grid = survey.frame.grid(self.working_mpp(survey.frame))
        return learn_levels(stain_sample(survey, grid, read), grid.mpp, survey.glass)

    def apply(self, block: Block) -> Answer:
        from wsiseg.methods.nuclei.segmentation import find_nuclei

        ids = find_nuclei(block.rgb, block.grid.mpp, block.learned, block.tissue, self._refiner)
        return {self.name: Part(ids, block.region)}
