"""Writes a trained ensemble as ONNX: the float graph with half-precision weights, and int8."""

import logging
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import onnx
import torch
from onnx import helper, numpy_helper
from onnxruntime import quantization

from wsiseg.geometry import Array
from wsiseg.models.cpu import HYBRID_OUTPUTS
from wsiseg.models.hybrid import Ensemble

OPSET = 18


def export_graphs(
    ensemble: Ensemble, window_px: int, calibration: Iterable[Array], fp32: Path, int8: Path
) -> None:
    """`calibration` gives (1, 3, window, window) batches in 0..1, from the training images."""
    with torch.no_grad():
        for weights in ensemble.parameters():
            if _is_halved(weights.shape):
                weights.copy_(weights.half())
    example = torch.zeros(1, 3, window_px, window_px)
    with _quiet():
        # Unoptimised, the weights keep their names, so the GPU runtime can load them.
        program = torch.onnx.export(
            ensemble.eval().to(memory_format=torch.contiguous_format),
            (example,),
            input_names=["rgb"],
            output_names=HYBRID_OUTPUTS,
            opset_version=OPSET,
            dynamo=True,
            optimize=False,
            verbose=False,
        )
        assert program is not None
        onnx.save(_with_half_weights(_without_traces(program.model_proto)), fp32)
        program.optimize()
        _quantise(_without_traces(program.model_proto), calibration, int8)


def _is_halved(shape: Iterable[int]) -> bool:
    """Kernels only. Batch-norm statistics are few, and can leave half precision's range."""
    return len(list(shape)) == 4


def _without_traces(model: onnx.ModelProto) -> onnx.ModelProto:
    """The exporter records source paths of the machine that trained."""
    graph = model.graph
    parts: list[Any] = [model, graph, *graph.node, *graph.input, *graph.output, *graph.initializer]
    for part in parts:
        part.ClearField("metadata_props")
        part.ClearField("doc_string")
    graph.ClearField("value_info")
    return model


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


class _Batches:
    def __init__(self, batches: Iterable[Array]) -> None:
        self._inputs = ({"rgb": batch} for batch in batches)

    def get_next(self) -> dict[str, Array] | None:
        return next(self._inputs, None)


def _quantise(model: onnx.ModelProto, calibration: Iterable[Array], int8: Path) -> None:
    kernel_sizes = {
        tensor.name: tensor.dims[-1] for tensor in model.graph.initializer if tensor.dims
    }
    # The 1x1 gates and heads cost next to nothing, and their rounding shows directly in the answer.
    delicate = [
        node.name
        for node in model.graph.node
        if node.op_type == "Conv"
        and "encoder" not in node.input[1]
        and kernel_sizes[node.input[1]] == 1
    ]
    with TemporaryDirectory() as scratch:
        onnx.save(model, Path(scratch, "folded.onnx"))
        quantization.quantize_static(
            Path(scratch, "folded.onnx"),
            int8,
            _Batches(calibration),
            op_types_to_quantize=["Conv", "MaxPool", "Relu"],
            nodes_to_exclude=delicate,
            activation_type=quantization.QuantType.QUInt8,
            per_channel=True,
            # With 8-bit weights, sums overflow on processors that have AVX2 without VNNI.
            reduce_range=True,
            extra_options={"OpTypesToExcludeOutputQuantization": ["Conv"]},
        )
    onnx.save(_without_traces(onnx.load(int8)), int8)


@contextmanager
def _quiet() -> Iterator[None]:
    """The exporter and quantiser give advice that is meant for their callers, not for users."""
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            yield
    finally:
        logging.disable(logging.NOTSET)
