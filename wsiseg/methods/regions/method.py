"""The `regions` layer: found in fixed windows, and joined where those agree."""

from collections.abc import Callable
from functools import partial

import numpy as np

from wsiseg.figures import Figure
from wsiseg.geometry import Array, Grid, Region, paste
from wsiseg.layers import OTHER_COLOURS, Layer
from wsiseg.methods.base import Answer, Method, Part
from wsiseg.methods.block import Block, Outputs
from wsiseg.methods.links import connected_regions, links_of
from wsiseg.methods.regions.settings import RegionSettings
from wsiseg.methods.regions.thresholds import Thresholds
from wsiseg.methods.sampling import tissue_sample
from wsiseg.methods.survey import Survey
from wsiseg.methods.windows import Windows
from wsiseg.slides.frame import Frame

MARGIN_PX = 32
WINDOWS = Windows(512 + 2 * MARGIN_PX, 512)
# A field of view below this is a micrograph, whose single cells are too small to count as tissue.
MICROGRAPH_SIDE_UM = 1000
# A field up to this size is read whole for its thresholds, and anything larger is sampled.
LEARNT_WHOLE_PX = 1024**2


class Regions(Method):
    """Regions of like colour in any picture, with no labels and no class count."""

    name = "regions"
    revision = 2
    Settings = RegionSettings
    # The key `regions` is the user's own outlines.
    settings_key = "region_graph"
    figures = (Figure("region_count", "Regions", "count"),)
    note = "This method does not tell cancer from normal tissue."
    layers = (
        Layer(
            "regions",
            "objects",
            ("background", "region"),
            ((0, 0, 0), OTHER_COLOURS[0]),
            columns=("colour", "neighbours"),
        ),
    )

    def takes_whole_field(self, frame: Frame) -> bool:
        grid = frame.grid()
        return not frame.has_scale or max(grid.width_um, grid.height_um) < MICROGRAPH_SIDE_UM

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

    def apply(self, block: Block) -> Answer:
        """A basin or a small region may reach any way, so they are found in fixed windows."""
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
        return {self.name: Part(connected_regions(links), wanted)}

    def _links(self, block: Block, window: Region) -> Outputs:
        from wsiseg.methods.regions.segmentation import Basins

        place = window.within(block.region)
        basins = Basins(np.ascontiguousarray(block.rgb[place]), block.tissue[place], self.settings)
        return {self.name: links_of(basins.regions(block.learned))}
