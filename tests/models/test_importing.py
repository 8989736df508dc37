import json
import shutil

import numpy as np
import onnx
import pytest
import segmentation_models_pytorch as smp
import torch
from onnx import helper

import wsiseg
from tests.layouts import save
from tests.support import convolution_model, network, run, segment_here, small_drawing
from wsiseg.errors import UsageError
from wsiseg.models.card import IMAGENET_MEAN, IMAGENET_STD
from wsiseg.models.cpu import CpuRuntime

# The tumour logit of the `pixel` model is SLOPE * red + OFFSET.
SLOPE, OFFSET = -60, 60 * 200 / 255
GRID = {"mpp": 2.0, "window": 128, "stride": 96}


def with_last_node(pixel, path, operator, *constants, **attributes):
    model = onnx.load(pixel / "model.onnx")
    names = [f"constant{n}" for n in range(len(constants))]
    model.graph.initializer.extend(
        map(onnx.numpy_helper.from_array, map(np.array, constants), names, strict=True)
    )
    model.graph.node.append(helper.make_node(operator, ["logits", *names], ["out"], **attributes))
    model.graph.output[0].CopyFrom(helper.make_tensor_value_info("out", 1, None))
    onnx.save(model, path)
    return path


def one_red_weight(folder, slope, offset, channels, channel, classes, **options):
    weights, bias = np.zeros((channels, 3, 1, 1)), np.zeros(channels)
    weights[channel, 0], bias[channel] = slope, offset
    return convolution_model(folder, weights, bias, classes, **GRID, **options)


def imported(graph, out, **options):
    return wsiseg.import_model(
        graph, out, classes=["background", "tumour"], **GRID, **{"mean": 0, "std": 1} | options
    ).folder


@pytest.mark.parametrize("kind", ["order", "sigmoid", "normalised", "softmax", "cut", "valid"])
def test_the_same_network_in_another_form_gives_the_same_layers(
    tmp_path, slide, pixel, segmented, kind
):
    out, graph, classes = tmp_path / "pixel", tmp_path / "graph.onnx", ["background", "tumour"]
    {
        "order": lambda: one_red_weight(out, SLOPE, OFFSET, 2, 0, classes[::-1]),
        "sigmoid": lambda: one_red_weight(out, SLOPE, OFFSET, 1, 0, classes, activation="sigmoid"),
        "normalised": lambda: one_red_weight(
            out, SLOPE / 4, OFFSET + SLOPE / 2, 2, 1, classes, mean=[0.5, 0, 0], std=[0.25, 1, 1]
        ),
        "softmax": lambda: imported(
            with_last_node(pixel, graph, "Softmax", axis=1), out, activation="none"
        ),
        "cut": lambda: imported(pixel / "model.onnx", out, crop=9),
        "valid": lambda: imported(
            with_last_node(pixel, graph, "Slice", [9, 9], [-9, -9], [2, 3]), out, crop=9
        ),
    }[kind]()
    found, expected = (
        result.layer("pixel.probability").compute().astype(int)
        for result in (
            segment_here(slide, tmp_path / "o", network(out)),
            wsiseg.open_result(segmented),
        )
    )
    assert np.abs(found - expected).max() <= 1


def test_a_wrong_activation_is_refused(tmp_path, pixel):
    with pytest.raises(UsageError, match="probabilities already"):
        imported(with_last_node(pixel, tmp_path / "a.onnx", "Softmax", axis=1), tmp_path / "a")
    with pytest.raises(UsageError, match="probabilities already"):
        graph = with_last_node(pixel, tmp_path / "a.onnx", "Sigmoid")
        imported(graph, tmp_path / "a", activation="sigmoid")
    with pytest.raises(UsageError, match="a sigmoid's probabilities already"):
        imported(with_last_node(pixel, tmp_path / "a.onnx", "Sigmoid"), tmp_path / "a")
    for node, axis, name in [("Softmax", 3, "width"), ("LogSoftmax", 2, "height")]:
        with pytest.raises(UsageError, match=f"along the {name}"):
            imported(with_last_node(pixel, tmp_path / "a.onnx", node, axis=axis), tmp_path / "a")
    with pytest.raises(UsageError, match=r"outside 0\.\.1"):
        imported(pixel / "model.onnx", tmp_path / "a", activation="none")


def test_normalised_stains_hide_a_darker_scan(tmp_path, pixel):
    model = network(imported(pixel / "model.onnx", tmp_path / "m", normalise_stains=True))
    rgb, chances = small_drawing().paint(2) / 244, []
    for power in (1, 1.3):
        path = tmp_path / f"{power}.png"
        save((rgb**power * 244).round().astype(np.uint8), path)
        result = segment_here(path, tmp_path / f"{power}", model, stated_mpp=2)
        chances.append(result.layer("m.probability")[1].compute().astype(int))
    assert np.abs(np.subtract(*chances)).mean() < 5


def test_an_smp_folder_gives_torchs_answer_and_runs_none_of_its_files(tmp_path):
    torch.manual_seed(0)
    unet = smp.Unet(
        "resnet18", 3, None, decoder_channels=(8, 8, 8), classes=1, activation="sigmoid"
    )
    unet.eval().save_pretrained(tmp_path / "smp")
    folder = imported(tmp_path / "smp", tmp_path / "m", mean=IMAGENET_MEAN, std=IMAGENET_STD)
    model, rgb = wsiseg.load_model(folder), small_drawing().paint(2)[None, 100:228, 200:328].copy()
    found = CpuRuntime(model.graph("fp32"), model.card).run(rgb)["probabilities"][:, 1:]
    batch = torch.from_numpy((rgb / 255 - IMAGENET_MEAN) / IMAGENET_STD).permute(0, 3, 1, 2)
    np.testing.assert_allclose(found, unet.predict(batch.float()), atol=1e-4)

    config = tmp_path / "smp" / "config.json"
    config.write_text(
        json.dumps(json.loads(config.read_text()) | {"_model_class": "from_pretrained"})
    )
    with pytest.raises(UsageError, match="cannot be rebuilt"):
        imported(tmp_path / "smp", tmp_path / "n")
    (tmp_path / "smp" / "model.safetensors").rename(tmp_path / "smp" / "pytorch_model.bin")
    with pytest.raises(UsageError, match="Pickled weights are not loaded"):
        imported(tmp_path / "smp", tmp_path / "n")


def test_quantize_makes_int8_the_default_once_it_agrees(tmp_path, slide):
    weights = np.zeros((2, 3, 5, 5))
    weights[1, 0] = SLOPE / 25
    folder = convolution_model(tmp_path / "m", weights, [0, OFFSET], ["a", "tumour"], **GRID)
    ran = run(
        "model",
        "quantize",
        folder,
        "--calibrate",
        slide,
        small_drawing(1).write(tmp_path / "b.svs"),
    )
    assert (ran.returncode, ran.stderr) == (0, "")
    assert network(folder).running.precision == "int8"
    assert b"DequantizeLinear" in (folder / "model.int8.onnx").read_bytes()


def test_a_model_quantised_again_still_knows_its_tissue(tmp_path, slide):
    folder = shutil.copytree(wsiseg.load_model("demo").folder, tmp_path / "again")
    assert wsiseg.quantize_model(folder, slide).has_checked_int8
    assert segment_here(slide, tmp_path / "o", network(folder)).summary.unfamiliar_mm2 == 0
