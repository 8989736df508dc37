"""The `regions` layer: found in fixed windows, and joined where those agree."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from wsiseg.geometry import Array, Grid, Region, paste
from wsiseg.layers import OTHER_COLOURS, Layer
from wsiseg.methods.base import Block, Outputs, Survey
from wsiseg.methods.regions.settings import RegionSettings
from wsiseg.methods.regions.thresholds import Thresholds
from wsiseg.methods.sampling import tissue_sample
from wsiseg.methods.windows import Windows
from wsiseg.slides.frame import Frame

# Raise it when the same slide would get other regions, so that old layers are not taken for new.
REVISION = 2
MARGIN_PX = 32
WINDOWS = Windows(512 + 2 * MARGIN_PX, 512)
# A field of view below this is a micrograph, whose single cells are too small to count as tissue.
MICROGRAPH_SIDE_UM = 1000
# A field up to this size is read whole for its thresholds, and anything larger is sampled.
LEARNT_WHOLE_PX = 1024**2


@dataclass(frozen=True)
class Regions:
    settings: RegionSettings = field(default_factory=RegionSettings)
    name = "regions"
    needs_h_and_e = False
    layers = (
        Layer(
            "regions",
            "objects",
            ("background", "region"),
            ((0, 0, 0), OTHER_COLOURS[0]),
            columns=("colour", "neighbours"),
        ),
    )

    @property
    def identity(self) -> dict[str, Any]:
        return {"revision": REVISION, **dict(self.settings)}

    @property
    def details(self) -> dict[str, Any]:
        return {}

    def takes_whole_field(self, frame: Frame) -> bool:
        grid = frame.grid()
        return not frame.has_scale or max(grid.width_um, grid.height_um) < MICROGRAPH_SIDE_UM

    def working_mpp(self, frame: Frame) -> float:
        return frame.mpp

    def reach(self, core: Region, grid: Grid) -> Region:
        return WINDOWS.reach(core.grown(1) & grid.region, grid) & grid.region

    def learn(self, survey: Survey, read: Callable[[Region], Array]) -> Thresholds:
        from wsiseg.methods.regions.segmentation import Basins, learn_thresholds

        grid = survey.frame.grid()
        is_small = grid.region.area <= LEARNT_WHOLE_PX and survey.tissue.all()
        is_whole = is_small and not survey.artefacts_on(grid, grid.region).any()
        patches = [read(grid.region)] if is_whole else tissue_sample(survey, grid, read)
        return learn_thresholds(
            Basins(rgb, np.ones(rgb.shape[:2], bool), self.settings) for rgb in patches
        )

    def apply(self, block: Block) -> Outputs:
        """A basin or a small region may reach any way, so they are found in fixed windows."""
        from wsiseg.methods.regions.segmentation import connected_regions

        wanted, canvas = block.core.grown(1), block.grid.region
        links = np.zeros(wanted.shape, np.uint8)
        for whole in WINDOWS.over(wanted & canvas, block.grid):
            window = whole & canvas
            # Its far margins are painted over by the windows that follow.
            left, top = (start and start + MARGIN_PX for start in (window.x, window.y))
            inner = Region.between(left, top, window.right, window.bottom)
            if (inner & wanted).area and block.tissue[window.within(block.region)].any():
                found = block.once(window, partial(self._links, block, window))[self.name]
                paste(links, wanted, found[inner.within(window)], inner)
        return {self.name: connected_regions(links)}

    def _links(self, block: Block, window: Region) -> Outputs:
        from wsiseg.methods.regions.segmentation import Basins, links_of

        place = window.within(block.region)
        basins = Basins(np.ascontiguousarray(block.rgb[place]), block.tissue[place], self.settings)
        return {self.name: links_of(basins.regions(block.learned))}
