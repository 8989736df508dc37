"""From what a method returns for a block to what is stored of it."""

from collections.abc import Mapping

import numpy as np

from wsiseg.errors import SlideError
from wsiseg.geometry import Array, Region, paste
from wsiseg.layers import Layer
from wsiseg.methods.base import Method, Part, TileValues
from wsiseg.methods.block import Block


def block_outputs(method: Method, block: Block) -> dict[str, Array | TileValues]:
    """Pixels cover the block's core, and those of objects a ring of one pixel around it too."""
    answer, outputs = method.apply(block), dict[str, Array | TileValues]()
    if not isinstance(answer, Mapping):
        answer = {method.layers[0].name: answer}
    for layer in method.layers:
        if (given := answer.get(layer.name)) is None:
            raise SlideError(f"{method.name} gave nothing for its layer '{layer.name}'")
        if isinstance(given, TileValues) != (layer.kind == "tiles"):
            raise SlideError(f"{method.name} gave no {layer.kind} for its layer '{layer.name}'")
        if isinstance(given, TileValues):
            outputs[layer.name] = given
        else:
            outputs[layer.name] = _cropped(layer, block, given)
    return outputs


def _cropped(layer: Layer, block: Block, given: Array | Part) -> Array:
    part = given if isinstance(given, Part) else Part(given, block.region)
    held, wanted = part.region.coarser(layer.step), block.core.coarser(layer.step)
    pixels = checked_pixels(layer, part.pixels, held)
    if not isinstance(given, Part):
        pixels = pixels * block.tissue[:: layer.step, :: layer.step]
    if layer.kind != "objects":
        return pixels[..., *wanted.within(held)]
    ringed = np.zeros(wanted.grown(1).shape, pixels.dtype)
    paste(ringed, wanted.grown(1), pixels, held)
    return ringed


def checked_pixels(layer: Layer, given: object, region: Region) -> Array:
    """In the type that is stored. A mistake that would be stored as other labels is an error."""
    pixels, count = np.asarray(given), len(layer.classes)
    shape = (count, *region.shape) if layer.kind == "probabilities" else region.shape
    if pixels.shape != shape:
        raise SlideError(f"'{layer.name}' needs an array of the shape {shape}, not {pixels.shape}")
    if layer.kind == "probabilities":
        if pixels.dtype != np.uint8 and not 0 <= pixels.min() <= pixels.max() <= 1:
            raise SlideError(f"'{layer.name}' holds probabilities, which lie from 0 to 1")
        return pixels if pixels.dtype == np.uint8 else np.rint(pixels * 255).astype(np.uint8)
    if pixels.dtype.kind not in "bui":
        raise SlideError(f"'{layer.name}' needs whole numbers or booleans, not {pixels.dtype}")
    if pixels.dtype.kind == "i" and pixels.min() < 0:
        raise SlideError(f"'{layer.name}' cannot hold {pixels.min()}; 0 is the background")
    if layer.kind == "objects":
        return pixels
    if pixels.max() >= count:
        raise SlideError(f"'{layer.name}' has {count} classes, so it has no label {pixels.max()}")
    return pixels.view(np.uint8) if pixels.dtype == bool else pixels.astype(np.uint8, copy=False)
