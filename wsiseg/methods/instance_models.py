"""A model of instances as a method: its maps for each window, decoded into objects."""

from functools import partial

from wsiseg.geometry import Region
from wsiseg.layers import Layer, class_colours
from wsiseg.methods.base import Answer, Part
from wsiseg.methods.block import Block
from wsiseg.methods.model_method import ModelMethod, Running
from wsiseg.methods.windowed import windowed_objects, windowed_typed_objects
from wsiseg.models.network import Network

OBJECT_COLOUR = (60, 255, 60)
# A thin rim in a warm colour is lost on eosin.
TYPE_COLOURS = (0, 60, 255), (0, 230, 255), OBJECT_COLOUR


class InstanceMethod(ModelMethod):
    """Each window speaks for its middle, which is one stride wide."""

    def __init__(self, model: Network, running: Running) -> None:
        super().__init__(model, running)
        card = model.card
        # Two windows may part an object in one place and join it in another, beyond a block's edge.
        self.margin_um = (card.window_px - card.stride_px) / 2 * card.mpp
        self.layers = [Layer(self.name, "objects", card.classes, ((0, 0, 0), OBJECT_COLOUR))]
        if card.object_types:
            classes = card.classes[0], *card.object_types
            self.layers.append(
                Layer(
                    f"{self.name}.types",
                    classes=classes,
                    colours=class_colours(classes, card.tumour_types, TYPE_COLOURS),
                    role="types",
                    tumour_classes=card.tumour_types,
                )
            )

    def apply(self, block: Block) -> Answer:
        card, answer = self.model.card, partial(self._ids_and_types, block)
        if not card.object_types:
            return windowed_objects(block, card.stride_px, lambda middle: answer(middle)[0])
        both = windowed_typed_objects(block, card.stride_px, answer)
        return {layer.name: pixels for layer, pixels in zip(self.layers, both, strict=True)}

    def _ids_and_types(self, block: Block, middle: Region) -> list[Part]:
        from wsiseg.methods.decoders import decoded, object_types

        card = self.model.card
        margin = (card.window_px - card.stride_px) // 2
        window = Region(middle.x - margin, middle.y - margin, card.window_px, card.window_px)
        [maps] = self.answers_to(block, [window])
        found = [ids := decoded(maps, card)]
        if card.object_types:
            found.append(object_types(ids, maps, card))
        return [Part(pixels, window.grown(-card.crop_px)) for pixels in found]
