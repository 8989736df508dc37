"""The CPU runtime: OpenVINO, one window at a time on one core.

A worker for each core beats one worker on all cores, and the sums inside a window then come out
the same whatever the number of workers.
"""

import threading
from pathlib import Path
from typing import Any

import numpy as np
import openvino as ov
from openvino import opset13

from wsiseg.errors import UsageError
from wsiseg.geometry import Array
from wsiseg.models.card import Card

HYBRID_OUTPUTS = ("probabilities", "members", "features", "boundary")
SETTINGS = {
    "INFERENCE_NUM_THREADS": 1,
    "NUM_STREAMS": 1,
    "ENABLE_CPU_PINNING": False,
    # Otherwise some processors silently compute in bfloat16.
    "INFERENCE_PRECISION_HINT": "f32",
}


def output_names(card: Card) -> tuple[str, ...]:
    return HYBRID_OUTPUTS[: 3 + card.has_boundaries if card.architecture else 1]


class CpuRuntime:
    batch_size = 1
    xp: Any = np

    def __init__(self, graph: Path, card: Card) -> None:
        self._outputs = output_names(card)
        self._threads = threading.local()
        try:
            self._graph = _fitted(ov.Core().read_model(graph), card)
        except RuntimeError as error:
            cause = " ".join(str(error).split())[-300:]
            raise UsageError(
                f"{graph} is not an ONNX graph that takes "
                f"(1, 3, {card.window_px}, {card.window_px}): {cause}"
            ) from error

    def run(self, windows: Array) -> dict[str, Array]:
        # Threads that shared one compiled graph would queue for its single core.
        if not hasattr(self._threads, "request"):
            compiled = ov.Core().compile_model(self._graph, "CPU", SETTINGS)
            self._threads.request = compiled.create_infer_request()
        answers = [self._threads.request.infer(window[None]) for window in windows]
        return {
            name: answers[0][n] if len(answers) == 1 else np.concatenate([a[n] for a in answers])
            for n, name in enumerate(self._outputs)
        }

    def zeros(self, shape: tuple[int, ...]) -> Array:
        return np.zeros(shape, np.float32)

    def to_device(self, array: Array) -> Array:
        return array

    def to_numpy(self, tensor: Array) -> Array:
        return tensor


def _fitted(graph: Any, card: Card) -> Any:
    """The graph with a fixed window, taking uint8 pixels as read and giving probabilities."""
    size = card.window_px
    graph.reshape([1, 3, size, size])
    steps = ov.preprocess.PrePostProcessor(graph)
    steps.input().tensor().set_element_type(ov.Type.u8).set_layout(ov.Layout("NHWC"))
    steps.input().model().set_layout(ov.Layout("NCHW"))
    steps.input().preprocess().convert_element_type(ov.Type.f32)
    if any(card.mean):
        steps.input().preprocess().mean([255 * mean for mean in card.mean])
    steps.input().preprocess().scale([255 * std for std in card.std])
    steps.output(0).tensor().set_element_type(ov.Type.f32)
    shape = _checked_shape(graph.output(0).partial_shape, card)
    steps.output(0).postprocess().custom(lambda output: _probabilities(output, shape, card))
    return steps.build()


def _checked_shape(found: Any, card: Card) -> list[int]:
    """A sigmoid, or probabilities from one, may leave the background without a channel."""
    classes, size = len(card.classes), card.window_px
    counts = [classes] if card.activation == "softmax" else [classes, classes - 1]
    shape = list(found.to_shape()) if found.is_static else []
    if shape not in [[1, count, side, side] for count in counts for side in (size, card.answer_px)]:
        raise UsageError(
            f"the graph gives {shape or found}, but {classes} classes and a window of {size} px "
            f"need {[1, classes, card.answer_px, card.answer_px]}; check --classes and --window, "
            "give --crop for a smaller answer, and for a single channel --activation sigmoid, "
            "or none if it is a probability already"
        )
    return shape


def _probabilities(output: Any, shape: list[int], card: Card) -> Any:
    if shape[-1] != card.answer_px:
        start, stop = [card.crop_px] * 2, [card.window_px - card.crop_px] * 2
        output = opset13.slice(output, start, stop, [1, 1], [2, 3])
    if card.activation != "none":
        output = (
            opset13.sigmoid(output) if card.activation == "sigmoid" else opset13.softmax(output, 1)
        )
    if shape[1] < len(card.classes):
        likeliest = opset13.reduce_max(output, [1], keep_dims=True)
        output = opset13.concat([opset13.subtract(np.float32(1), likeliest), output], 1)
    elif card.channels:
        output = opset13.gather(output, list(card.channels), 1)
    return output if isinstance(output, ov.Output) else output.output(0)
