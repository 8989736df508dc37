"""Picks and finishes the output of an imported graph, by the kind of model that it is."""

import math
from typing import Any

import numpy as np
import openvino as ov
from openvino import opset13

from wsiseg.errors import UsageError
from wsiseg.models.card import Card


def finished_output(outputs: list[Any], card: Card) -> Any:
    """As `Runtime.run` gives it."""
    outputs = [opset13.convert(each, ov.Type.f32).output(0) for each in outputs]
    if card.kind == "instances":
        output = _maps(outputs, card)
    else:
        output = outputs[0] if card.kind == "semantic" else _vector(outputs)
    card.check_answer(_shape(output))
    if card.crop_px and _shape(output)[-1] == card.window_px:
        start, stop = [card.crop_px] * 2, [card.window_px - card.crop_px] * 2
        output = opset13.slice(output, start, stop, [1, 1], [2, 3]).output(0)
    return _probabilities(output, card) if card.kind in ("semantic", "classifier") else output


def _shape(output: Any) -> list[int]:
    return list(output.partial_shape.to_shape()) if output.partial_shape.is_static else []


def _vector(outputs: list[Any]) -> Any:
    for output in outputs:
        if len(shape := _shape(output)) > 1 and math.prod(shape[2:]) == 1:
            return opset13.reshape(output, [1, shape[1], 1, 1], False).output(0)
    raise UsageError(
        f"the graph gives {_shape(outputs[0])}, not one row of values for a tile; "
        "pool its map or take its class token before exporting it"
    )


def _maps(outputs: list[Any], card: Card) -> Any:
    if len({tuple(_shape(each)[2:]) for each in outputs}) > 1:
        shapes = " and ".join(str(_shape(each)) for each in outputs)
        raise UsageError(f"the graph gives {shapes}, not (1, channels, y, x) maps of one size")
    joined = opset13.concat(outputs, 1).output(0)
    if card.channels and max(card.channels) >= _shape(joined)[1]:
        raise UsageError(f"the graph has {_shape(joined)[1]} channels, counted from 0")
    return opset13.gather(joined, list(card.channels), 1).output(0) if card.channels else joined


def _probabilities(output: Any, card: Card) -> Any:
    lacks_background = _shape(output)[1] < len(card.classes)
    if card.activation == "sigmoid":
        output = opset13.sigmoid(output).output(0)
    elif card.activation == "softmax":
        output = opset13.softmax(output, 1).output(0)
    if lacks_background:
        likeliest = opset13.reduce_max(output, [1], keep_dims=True)
        return opset13.concat([opset13.subtract(np.float32(1), likeliest), output], 1).output(0)
    return opset13.gather(output, list(card.channels), 1).output(0) if card.channels else output
