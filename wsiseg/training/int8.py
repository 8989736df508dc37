"""Makes the int8 graph from the float one, and judges it."""

from collections.abc import Iterable
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import onnx
import onnxruntime
from onnx import version_converter
from onnxruntime import quantization

from wsiseg.evaluation.metrics import matched_pixels
from wsiseg.geometry import Array
from wsiseg.methods.decoders import decoded, object_types
from wsiseg.models.card import Card, PrecisionCheck
from wsiseg.models.cpu import CpuRuntime
from wsiseg.models.tracing import quiet, without_traces

CALIBRATION_WINDOWS = 24
LARGEST_DICE_CHANGE = 0.005
LEAST_AGREEMENT = 0.97
LEAST_OBJECT_AGREEMENT = 0.95
# Per-channel scales came with this version of ONNX's operators.
LEAST_OPSET = 13
NARROW_CHANNELS = 32


class _Batches:
    def __init__(self, name: str, windows: Iterable[Array], card: Card) -> None:
        scaled = ((rgb / 255 - card.mean) / card.std for rgb in windows)
        self._inputs = ({name: rgb.transpose(2, 0, 1)[None].astype(np.float32)} for rgb in scaled)

    def get_next(self) -> dict[str, Array] | None:
        return next(self._inputs, None)


def write_int8(fp32: Path, card: Card, windows: Iterable[Array], int8: Path) -> None:
    """`windows` are (y, x, 3) uint8 RGB, like those that the model will see."""
    with TemporaryDirectory() as scratch, quiet():
        folded = Path(scratch, "folded.onnx")
        _fold(fp32, folded)
        graph = onnx.load(folded).graph
        shapes = {tensor.name: tensor.dims for tensor in graph.initializer}
        # Narrow 1x1 gates and heads cost next to nothing, and their rounding shows in the answer.
        delicate = [
            node.name
            for node in graph.node
            if node.op_type == "Conv"
            and (shape := shapes.get(node.input[1]))
            and shape[-1] == 1
            and min(shape[:2]) <= NARROW_CHANNELS
        ]
        quantization.quantize_static(
            folded,
            int8,
            _Batches(graph.input[0].name, windows, card),
            op_types_to_quantize=["Conv", "MaxPool", "Relu"],
            nodes_to_exclude=delicate,
            activation_type=quantization.QuantType.QUInt8,
            per_channel=True,
            # With 8-bit weights, sums overflow on processors that have AVX2 without VNNI.
            reduce_range=True,
            extra_options={
                "OpTypesToExcludeOutputQuantization": ["Conv"],
                # Otherwise the largest map of all, the one before the first pooling, stays float.
                "ForceQuantizeNoInputCheck": True,
            },
        )
    onnx.save(without_traces(onnx.load(int8)), int8)


def _fold(fp32: Path, folded: Path) -> None:
    """Constants and batch norms go into the convolutions, and every node gets a name."""
    model = onnx.load(fp32)
    if max(each.version for each in model.opset_import if not each.domain) < LEAST_OPSET:
        model = version_converter.convert_version(model, LEAST_OPSET)
    for number, node in enumerate(model.graph.node):
        node.name = f"{node.op_type}_{number}"
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.optimized_model_filepath, options.log_severity_level = str(folded), 3
    onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])


def judge_int8(exact: Array, quick: Array, dice_change: float) -> PrecisionCheck:
    """`exact` and `quick` are the two graphs' labels for the same pixels."""
    agreement = float(np.mean(exact == quick))
    return PrecisionCheck(
        largest_dice_change=round(dice_change, 5),
        pixel_agreement=round(agreement, 5),
        passed=dice_change <= LARGEST_DICE_CHANGE and agreement >= LEAST_AGREEMENT,
    )


def compare_objects(
    exact: CpuRuntime, quick: CpuRuntime, card: Card, windows: Iterable[Array]
) -> PrecisionCheck:
    """An object agrees if the other graph has one of its type that overlaps it by over a half."""
    agreeing = total = 0
    for window in windows:
        found = []
        for runtime in (exact, quick):
            [maps] = runtime.run(window[None])["maps"]
            ids = decoded(maps, card)
            found.append((ids, object_types(ids, maps, card) if card.object_types else ids > 0))
        (one, one_types), (other, other_types) = found
        pairs = matched_pixels(one, other)
        agreeing += 2 * int(np.sum(one_types.flat[pairs] == other_types.flat[pairs]))
        total += int(one.max() + other.max())
    agreement = agreeing / max(1, total)
    return PrecisionCheck(
        object_agreement=round(agreement, 5), passed=agreement >= LEAST_OBJECT_AGREEMENT
    )
