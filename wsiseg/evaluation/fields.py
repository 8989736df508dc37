"""A network's answer for a small field, all of it taken for tissue, with no files or workers."""

import numpy as np

from wsiseg.geometry import Array, Region
from wsiseg.methods.base import Method
from wsiseg.methods.block import Block
from wsiseg.methods.outputs import block_outputs
from wsiseg.methods.survey import Survey
from wsiseg.models.card import FEATURE_CELL_PX
from wsiseg.slides.slide import Slide
from wsiseg.stains import USUAL_GLASS


class FieldAnswer:
    """The layers that `segment` would store over `area`, which is in the slide's own pixels."""

    def __init__(self, method: Method, slide: Slide, area: Region) -> None:
        self._own = own = slide.grid()
        self._grid = grid = slide.grid(method.working_mpp(slide.frame))
        box = area.x * own.mpp, area.y * own.mpp, area.right * own.mpp, area.bottom * own.mpp
        wanted = grid.covering(box)
        self._core = wanted.coarser(FEATURE_CELL_PX).scaled(FEATURE_CELL_PX) & grid.region
        stained = grid.mask_of([box], grid.region)
        survey = Survey(slide.frame, grid, USUAL_GLASS, stained, np.zeros_like(stained), ())
        learned = method.learn(survey, lambda region: slide.read(region, grid.mpp))
        region = method.reach(self._core, grid)
        tissue = grid.mask_of([(0, 0, grid.width_um, grid.height_um)], region)
        block = Block(grid, self._core, region, slide.read, tissue, survey, learned)
        self._outputs = block_outputs(method, block)
        self._steps = {layer.name: layer.step for layer in method.layers}

    def labels(self, layer: str, part: Region) -> Array:
        """Over a part of the area, at the slide's own resolution."""
        step = self._steps[layer]
        grid = self._grid.at(self._grid.mpp * step)
        held = self._core.coarser(step)
        return self._own.sample(
            part, grid, lambda it: np.asarray(self._outputs[layer])[it.within(held)]
        )
