"""One contract for every runtime. The torch one also runs on the CPU, so it is always tested."""

import re

import numpy as np
import onnxruntime
import pytest
import torch

import wsiseg
from tests.support import small_drawing
from wsiseg.methods.inference import answer_for
from wsiseg.methods.tissue.detector import _compiled, load_detector
from wsiseg.models.cpu import SETTINGS, CpuRuntime
from wsiseg.models.cuda import TorchRuntime
from wsiseg.models.familiarity import Familiarity
from wsiseg.models.folder import BUNDLED
from wsiseg.models.runtime import run_with_flips

MODEL = wsiseg.load_model("demo")
SIZE = MODEL.card.window_px
RGB = small_drawing().paint(MODEL.card.mpp)
WINDOWS = np.stack([RGB[100 : 100 + SIZE, x : x + SIZE] for x in (50, 300)])
NO_GPU = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")


@pytest.fixture(scope="module", params=["fp32", "int8", "cpu", pytest.param("cuda", marks=NO_GPU)])
def kind(request):
    return request.param


@pytest.fixture(scope="module")
def runtime(kind):
    if kind in ("cpu", "cuda"):
        return TorchRuntime(MODEL, kind)
    return CpuRuntime(MODEL.graph(kind), MODEL.card)


def labels(runtime):
    return answer_for(runtime, MODEL.card, RGB)["probabilities"].argmax(0)


def test_outputs_are_the_ensemble_its_members_and_features(runtime):
    outputs = runtime.run(WINDOWS)
    assert outputs["logits"].shape == (2, 2, SIZE // 4, SIZE // 4)
    assert outputs["members"].shape == (2, 4, SIZE // 4, SIZE // 4)
    assert outputs["features"].shape[2:] == (SIZE // 64, SIZE // 64)
    assert {each.dtype.name for each in outputs.values()} == {"float32"}
    np.testing.assert_allclose(outputs["members"].sum(axis=1), 2, atol=0.01)


def test_a_window_does_not_depend_on_its_batch(runtime):
    alone, together = (runtime.run(batch)["logits"][-1] for batch in (WINDOWS[1:], WINDOWS))
    np.testing.assert_allclose(alone, together, atol=0.01)


class Reference:
    """The float graph in ONNX Runtime, which shares no code with any of them."""

    session = onnxruntime.InferenceSession(MODEL.graph("fp32"))

    def run(self, windows):
        pixels = windows.transpose(0, 3, 1, 2) / np.float32(255)
        return {"logits": self.session.run(None, {"rgb": pixels})[0]}


def test_labels_agree_with_the_float_graph(runtime):
    expected = labels(Reference())
    assert 0.1 < expected.mean() < 0.2
    assert (labels(runtime) == expected).mean() > 0.998


def test_training_tissue_is_familiar_in_every_precision(runtime, kind):
    inside = RGB[None, 150 : 150 + SIZE, 230 : 230 + SIZE]
    features = runtime.run(inside)["features"]
    assert (
        Familiarity.load(MODEL.familiarity_file, "int8" if kind == "int8" else "fp32")
        .distances(features, np.ones((1, 4, 4)))
        .max()
        < 1
    )


def test_an_answer_is_not_overwritten_by_the_next(runtime):
    first = runtime.run(WINDOWS[:1])["logits"]
    kept = first.copy()
    assert not np.array_equal(runtime.run(WINDOWS[1:])["logits"], kept)
    np.testing.assert_array_equal(first, kept)


def test_with_flips_a_turned_window_gets_the_turned_answer(runtime):
    plain, turned = (
        run_with_flips(runtime, each) for each in (WINDOWS, np.rot90(WINDOWS, 1, (1, 2)))
    )
    for name in ("logits", "members"):
        np.testing.assert_allclose(np.rot90(plain[name], 1, (2, 3)), turned[name], atol=0.01)


def test_the_bundled_models_are_small_and_default_to_int8():
    assert sum(file.stat().st_size for file in BUNDLED.rglob("*")) < 50e6
    assert all(wsiseg.load_model(name).has_checked_int8 for name in ("colon", "demo"))


def test_colon_saw_nothing_that_is_left_for_testing():
    card = wsiseg.load_model("colon").card
    seen = [*card.trained_on.values(), *card.held_out.values()]
    # GlaS's test images, Kather's test slides and EBHI-Seg's test specimens.
    assert not [name for name in seen if re.search(r"^test|HE-0[79]|GT\D*\d+[37]-", name)]
    cases = {case for cases in card.test_patients.values() for case in cases}
    assert len(cases) >= 13
    assert not cases & {name.split("/")[0] for name in seen}


def test_a_model_folder_of_format_1_still_runs():
    """`demo` is one, so every test that runs it checks this. Keep a copy if it is trained anew."""
    assert MODEL.card.format_version == 1
    assert 0.1 < labels(CpuRuntime(MODEL.graph("int8"), MODEL.card)).mean() < 0.2


def test_the_tissue_detector_is_never_left_to_choose_bfloat16():
    compiled = _compiled(load_detector()).get_compiled_model()
    assert compiled.get_property("INFERENCE_PRECISION_HINT").get_type_name() == "f32"
    assert SETTINGS["INFERENCE_PRECISION_HINT"] == "f32"
