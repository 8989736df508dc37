"""Small real models and slides for the tests."""

import csv
import subprocess
import sys

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

import wsiseg
from wsiseg.datasets.drawn import Drawing, ellipse

WSISEG = [sys.executable, "-m", "wsiseg"]


def convolution_model(folder, weights, bias, classes, mpp, window, stride, **options):
    """A model of one convolution, imported as a user would."""
    weights, bias = np.asarray(weights, np.float32), np.asarray(bias, np.float32)
    graph = helper.make_graph(
        [
            helper.make_node(
                "Conv", ["rgb", "w", "b"], ["logits"], pads=[weights.shape[-1] // 2] * 4
            )
        ],
        "convolution",
        [helper.make_tensor_value_info("rgb", TensorProto.FLOAT, ["n", 3, "h", "w"])],
        [helper.make_tensor_value_info("logits", TensorProto.FLOAT, ["n", len(bias), "h", "w"])],
        [numpy_helper.from_array(weights, "w"), numpy_helper.from_array(bias, "b")],
    )
    file = folder.with_suffix(".onnx")
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)]), file)
    wsiseg.import_model(
        file, folder, mpp=mpp, window=window, stride=stride, classes=classes, **options
    )
    return folder


def pixel_model(folder, mpp=2.0, window=128, stride=96):
    """Calls a pixel tumour if it is less red than drawn stroma."""
    weights = np.zeros((2, 3, 1, 1))
    weights[1, 0] = -60
    return convolution_model(
        folder, weights, [0, 60 * 200 / 255], ["background", "tumour"], mpp, window, stride
    )


def small_drawing(seed=0):
    return Drawing(1500, 1100, ellipse(750, 550, 650, 470), ellipse(700, 500, 330, 220, 20), seed)


def run(*arguments, **options):
    return subprocess.run(
        [*WSISEG, *map(str, arguments)], capture_output=True, text=True, timeout=240, **options
    )


def read_csv(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def all_arrays(folder):
    """Every level of every layer of a slide's result."""
    result = wsiseg.open_result(folder)
    return {
        (name, level): result.pyramid(name).array(level)[...]
        for name in result.summary.layers
        for level in range(len(result.pyramid(name).grids))
    }


def assert_same_arrays(one, other):
    one, other = all_arrays(one), all_arrays(other)
    assert one.keys() == other.keys()
    for key, array in one.items():
        np.testing.assert_array_equal(array, other[key], err_msg=str(key))
