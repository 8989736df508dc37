"""Writes a trained ensemble as an ONNX graph whose kernels are stored in half precision."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper

from wsiseg.models.card import Card
from wsiseg.models.hybrid import Ensemble
from wsiseg.models.tracing import trace


def export_graph(ensemble: Ensemble, card: Card, path: Path) -> None:
    onnx.save(_with_half_weights(trace(ensemble.cpu(), card.window_px, card.output_names)), path)


def _is_halved(shape: Iterable[int]) -> bool:
    """Kernels only. Batch-norm statistics are few, and can leave half precision's range."""
    return len(list(shape)) == 4


def _with_half_weights(model: onnx.ModelProto) -> onnx.ModelProto:
    graph, widened = model.graph, {}
    used = {name for node in graph.node for name in node.input}
    for tensor in [tensor for tensor in graph.initializer if tensor.name not in used]:
        graph.initializer.remove(tensor)
    for tensor in graph.initializer:
        if _is_halved(tensor.dims) and tensor.name.endswith(".weight"):
            tensor.CopyFrom(
                numpy_helper.from_array(
                    numpy_helper.to_array(tensor).astype(np.float16), tensor.name
                )
            )
            widened[tensor.name] = f"{tensor.name}.float"
    for node in graph.node:
        node.input[:] = [widened.get(name, name) for name in node.input]
    for half, full in widened.items():
        graph.node.insert(0, helper.make_node("Cast", [half], [full], to=onnx.TensorProto.FLOAT))
    return model
