"""A model of instances as a method: its maps for each window, decoded into objects."""

from functools import partial

from wsiseg.geometry import Region
from wsiseg.layers import Layer
from wsiseg.methods.base import Answer, Part
from wsiseg.methods.block import Block
from wsiseg.methods.model_method import ModelMethod, Running
from wsiseg.methods.windowed import windowed_objects
from wsiseg.models.network import Network

OBJECT_COLOUR = (60, 255, 60)


class InstanceMethod(ModelMethod):
    """Each window speaks for its middle, which is one stride wide."""

    def __init__(self, model: Network, running: Running) -> None:
        super().__init__(model, running)
        self.layers = (Layer(self.name, "objects", model.card.classes, ((0, 0, 0), OBJECT_COLOUR)),)

    def apply(self, block: Block) -> Answer:
        return windowed_objects(block, self.model.card.stride_px, partial(self._ids, block))

    def _ids(self, block: Block, middle: Region) -> Part:
        from wsiseg.methods.decoders import decoded

        card = self.model.card
        margin = (card.window_px - card.stride_px) // 2
        window = Region(middle.x - margin, middle.y - margin, card.window_px, card.window_px)
        [maps] = self.answers_to(block, [window])
        return Part(decoded(maps, card), window.grown(-card.crop_px))
