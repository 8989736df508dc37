"""A tile classifier or an embedding as a method: a row of values for each tile of tissue."""

from itertools import batched

import numpy as np

from wsiseg.geometry import Region, Tiling
from wsiseg.layers import Layer, class_colours
from wsiseg.methods.base import Answer, TileValues
from wsiseg.methods.block import Block
from wsiseg.methods.model_method import ModelMethod, Running
from wsiseg.models.network import Network

# A sliver of tissue has nothing to embed. A classifier takes it, so that all tissue has a class.
LEAST_TISSUE_SHARE = 0.1


class TileMethod(ModelMethod):
    def __init__(self, model: Network, running: Running) -> None:
        super().__init__(model, running)
        card = model.card
        self._tiling = Tiling(card.mpp, card.window_px, card.stride_px)
        self._least_share = 0 if card.classes else LEAST_TISSUE_SHARE
        colours = class_colours(("", *card.classes), card.tumour_classes)[1:]
        self.layers = (Layer(self.name, "tiles", card.classes, colours, tiling=self._tiling),)

    def answers_for(self, core: Region) -> Region:
        """A tile belongs to the block that holds its corner."""
        overhang = self._tiling.size_px - 1
        return Region(core.x, core.y, core.width + overhang, core.height + overhang)

    def apply(self, block: Block) -> Answer:
        shares = {}
        for tile in self._tiling.starting_in(block.core):
            place = (tile & block.region).within(block.region)
            share = np.count_nonzero(block.tissue[place]) / tile.area
            is_whole = block.unseen is None or not block.unseen[place].any()
            if is_whole and share and share >= self._least_share:
                shares[tile] = share
        batches = batched(shares, self.runtime.batch_size, strict=False)
        answers = [self.answers_to(block, list(tiles))[..., 0, 0] for tiles in batches]
        corners = np.array([(tile.x, tile.y) for tile in shares], int).reshape(-1, 2)
        values = np.concatenate(answers) if answers else np.zeros((0, 0))
        return {self.name: TileValues(corners, np.array([*shares.values()]), values)}
