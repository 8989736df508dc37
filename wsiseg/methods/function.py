"""`from_function`: a function of one picture as a method for whole slides."""

import math
from collections.abc import Callable, Sequence
from functools import partial

from wsiseg.errors import UsageError
from wsiseg.geometry import Array, Region
from wsiseg.layers import Layer, class_colours
from wsiseg.methods.base import Accepts, Answer, Method, Part
from wsiseg.methods.block import Block
from wsiseg.methods.outputs import checked_pixels
from wsiseg.methods.windowed import windowed_labels, windowed_objects
from wsiseg.models.card import tumour_names

WINDOW_PX = 512


def from_function(
    fn: Callable[[Array], Array],
    *,
    name: str,
    mpp: float,
    classes: Sequence[str] = (),
    margin_um: float = 0,
    objects: bool = False,
    accepts: Accepts = "brightfield",
) -> Method:
    """Make a whole-slide method of a function.

    It is called on windows of 512 px and their margin, which lie in the same places in every run.

    Parameters
    ----------
    fn
        From (y, x, 3) uint8 RGB to (y, x) labels of the same size.
    name
        Of the method and its layer.
    mpp
        The µm/px of the pictures that it is given.
    classes
        By label, the background first. By default the labels are 0 and 1.
    margin_um
        How far from a pixel it looks. For objects, at least the size of one.
    objects
        Whether it gives a mask or ids of objects, which are then counted and measured.
    accepts
        `H&E`, or any `brightfield` stain.

    Returns
    -------
    Method
        For `segment`'s `method`.

    Examples
    --------
    >>> from_function(lambda rgb: rgb[..., 1] < 100, name="dark", mpp=2)
    <Method dark: dark>
    """
    if not callable(fn):
        raise UsageError(f"from_function needs a function, not {type(fn).__name__}")
    colours = class_colours(classes, tumour_names(classes)) if classes else ()
    layer = Layer(name, "objects" if objects else "labels", classes, colours)
    return FunctionMethod(fn, layer, mpp, margin_um, accepts)


class FunctionMethod(Method):
    def __init__(
        self,
        fn: Callable[[Array], Array],
        layer: Layer,
        mpp: float,
        margin_um: float,
        accepts: Accepts,
    ) -> None:
        self._fn, self.name, self.layers = fn, layer.name, (layer,)
        self.mpp, self.margin_um, self.accepts = mpp, margin_um, accepts

    def apply(self, block: Block) -> Answer:
        stitched = windowed_objects if self.layers[0].kind == "objects" else windowed_labels
        return stitched(block, WINDOW_PX, partial(self._answer, block))

    def _answer(self, block: Block, window: Region) -> Part:
        [layer] = self.layers
        margin_px = math.ceil(self.margin_um / block.grid.mpp) + (layer.kind == "objects")
        seen = window.grown(margin_px) & block.grid.region
        labels = self._fn(block.read(seen, block.grid.mpp))
        return Part(checked_pixels(layer, labels, seen), seen)
