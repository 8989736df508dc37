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
from wsiseg.models.card import MEMBER_STRIDE_PX, Card
from wsiseg.models.graph_outputs import finished_output

SETTINGS = {
    "INFERENCE_NUM_THREADS": 1,
    "NUM_STREAMS": 1,
    "ENABLE_CPU_PINNING": False,
    # Otherwise some processors silently compute in bfloat16.
    "INFERENCE_PRECISION_HINT": "f32",
}


def has_bf16() -> bool:
    return "BF16" in ov.Core().get_property("CPU", "OPTIMIZATION_CAPABILITIES")


class CpuRuntime:
    batch_size = 1

    def __init__(self, graph: Path | bytes, card: Card, in_bf16: bool = False) -> None:
        if in_bf16 and not has_bf16():
            raise UsageError("this processor has no bfloat16; give --precision fp32")
        self._settings = SETTINGS | {"INFERENCE_PRECISION_HINT": "bf16"} if in_bf16 else SETTINGS
        self._threads = threading.local()
        try:
            self._graph = _fitted(ov.Core().read_model(graph), card)
        except RuntimeError as error:
            cause = " ".join(str(error).split())[-300:]
            raise UsageError(
                f"{graph if isinstance(graph, Path) else 'it'} is not an ONNX graph that takes "
                f"(1, 3, {card.window_px}, {card.window_px}): {cause}"
            ) from error
        names = card.output_names
        self._shapes = {name: list(self._graph.output(n).shape)[1:] for n, name in enumerate(names)}

    def run(self, windows: Array) -> dict[str, Array]:
        # Threads that shared one compiled graph would queue for its single core.
        if not hasattr(self._threads, "request"):
            compiled = ov.Core().compile_model(self._graph, "CPU", self._settings)
            self._threads.request = compiled.create_infer_request()
        request = self._threads.request
        outputs = {
            name: np.empty((len(windows), *shape), np.float32)
            for name, shape in self._shapes.items()
        }
        for n, window in enumerate(np.ascontiguousarray(windows)):
            # The graph reads and writes these arrays in place.
            for port, output in enumerate(outputs.values()):
                request.set_output_tensor(port, ov.Tensor(output[n : n + 1], shared_memory=True))
            request.infer(window[None], share_inputs=True, share_outputs=True)
        return outputs


def _fitted(graph: Any, card: Card) -> Any:
    """The graph with a fixed window, taking uint8 pixels as read and giving `Runtime`'s outputs."""
    size = card.window_px
    graph.reshape([1, 3, size, size])
    outputs = [result.input_value(0) for result in graph.get_results()]
    if card.architecture:
        _check_hybrid(graph, card)
    else:
        outputs = [finished_output(outputs, card)]
    pixels, taken = opset13.parameter([1, size, size, 3], ov.Type.u8), graph.input()
    # In whole rows, OpenVINO scales quickly and hands the channels to a convolution as they lie.
    rows = opset13.convert(opset13.reshape(pixels, [1, size, 3 * size], False), ov.Type.f32)
    mean, std = (255 * np.tile(each, size).astype(np.float32) for each in (card.mean, card.std))
    rows = opset13.divide(opset13.subtract(rows, mean) if any(card.mean) else rows, std)
    planes = opset13.transpose(opset13.reshape(rows, [1, size, size, 3], False), [0, 3, 1, 2])
    taken.replace(opset13.convert(planes, taken.element_type).output(0))
    return ov.Model(outputs, [pixels])


def _check_hybrid(graph: Any, card: Card) -> None:
    logits = [1, len(card.classes) + card.has_boundaries, *[card.window_px // MEMBER_STRIDE_PX] * 2]
    if len(graph.outputs) != len(card.output_names) or list(graph.output(0).shape) != logits:
        raise UsageError(
            f"the graph is not the one that its card describes, with logits of {logits}; "
            "`wsiseg train` writes it again from the folder's checkpoints"
        )
