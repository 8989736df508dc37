"""Turns a torch module into an ONNX graph."""

import logging
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import onnx
import torch

OPSET = 18


def trace(
    module: torch.nn.Module, window_px: int, outputs: Sequence[str], channels: int = 3
) -> onnx.ModelProto:
    """Unoptimised, so the weights keep their names and torch can load them again."""
    with quiet():
        program = torch.onnx.export(
            module.eval().to(memory_format=torch.contiguous_format),
            (torch.zeros(1, channels, window_px, window_px),),
            input_names=["rgb"],
            output_names=outputs,
            opset_version=OPSET,
            dynamo=True,
            optimize=False,
            verbose=False,
        )
    assert program is not None
    return without_traces(program.model_proto)


def without_traces(model: onnx.ModelProto) -> onnx.ModelProto:
    """The exporter records source paths of the machine that it ran on."""
    graph = model.graph
    parts: list[Any] = [model, graph, *graph.node, *graph.input, *graph.output, *graph.initializer]
    for part in parts:
        part.ClearField("metadata_props")
        part.ClearField("doc_string")
    graph.ClearField("value_info")
    return model


@contextmanager
def quiet() -> Iterator[None]:
    """The exporter and quantiser give advice that is meant for their callers, not for users."""
    # The quantiser logs to the root, which would give the root a handler that prints for good.
    logging.root.addHandler(silent := logging.NullHandler())
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            yield
    finally:
        logging.disable(logging.NOTSET)
        logging.root.removeHandler(silent)
