import itertools
from pathlib import Path

import numpy as np
import pytest
import torch
import yaml

import wsiseg
from tests import layouts
from wsiseg.errors import UsageError
from wsiseg.records import read_yaml
from wsiseg.training.config import TrainingConfig

CONFIGS = Path(__file__).parents[2] / "configs"
QUICK = {
    "mpp": 4,
    "architecture": {"encoder": "test_resnet", "decoder_channels": [16], "members": ["scse"]},
    "pretrained": False,
    **{"window_px": 128, "stride_px": 64, "patch_px": 64, "batch_size": 6, "guard_windows": 8},
    **{"steps": 120, "checkpoint_every": 60, "learning_rate": 0.01},
}


def config(folder, name="a.yaml", **settings):
    (folder / name).write_text(yaml.safe_dump(QUICK | settings))
    return folder / name


def from_shipped(name, folder, **data):
    """A shipped config on other data, with a network that is quick to train."""
    shipped = read_yaml(CONFIGS / f"{name}.yaml")
    design = shipped["architecture"] | QUICK["architecture"]
    return config(folder, data=shipped["data"] | {"folder": "data"} | data, architecture=design)


def test_paip_from_train_to_evaluate(tmp_path):
    layouts.write_paip(tmp_path / "data")
    model = wsiseg.train(from_shipped("paip", tmp_path), tmp_path / "liver")
    assert (len(model.card.trained_on), len(model.card.held_out)) == (2, 2)
    assert str(Path(wsiseg.__file__).parent).encode() not in model.graph("fp32").read_bytes()
    assert "<polyline" in (model.folder / "training.html").read_text()
    scores = wsiseg.evaluate(
        "paip", tmp_path / "data", tmp_path / "o", model=model.folder, workers=0
    )
    assert (scores["images"], scores["split"]) == (1, "local split")
    assert scores["paip_task2"] > 0.7
    assert wsiseg.open_result(tmp_path / "o" / "results").summary.whole_tumour_from == "model"


def test_crag_from_train_to_evaluate(tmp_path):
    layouts.write_crag(tmp_path / "data")
    path = from_shipped("crag", tmp_path)
    settings = path.read_text()
    for steps in (2, 60):  # The second run keeps the members, and trains another scout.
        path.write_text(f"{settings}scout_steps: {steps}")
        model = wsiseg.train(path, tmp_path / "crag")
    assert (model.scout.card.mpp, model.scout.card.held_out) == (8, model.card.held_out)
    for fast in (False, True):
        scores = wsiseg.evaluate(
            "crag", tmp_path / "data", tmp_path / "o", model=model.folder, workers=0, fast=fast
        )
        assert (scores["images"], scores["split"]) == (2, "2 of the 40 official test images")
        assert scores["object_dice"] > 0.6
        assert "crag.objects" in wsiseg.open_result(tmp_path / "o/results/test_4.png").tables


def test_cwru_by_fine_tuning_to_evaluate(tmp_path):
    layouts.write_cwru(tmp_path / "data")
    data = read_yaml(CONFIGS / "cwru.yaml")["data"] | {"folder": "data", "mpp": 2}
    settings = QUICK | {
        "data": data,
        "start_from": "demo",
        "mpp": 2,
        "steps": 2,
        "learning_rate": 1e-4,
    }
    del settings["architecture"]
    (tmp_path / "a.yaml").write_text(yaml.safe_dump(settings))
    model = wsiseg.train(tmp_path / "a.yaml", tmp_path / "m")
    assert "drawn_4" in model.card.trained_on.values()
    scores = wsiseg.evaluate(
        "cwru", tmp_path / "data", tmp_path / "o", model=model.folder, mpp=2, workers=0
    )
    assert (scores["images"], scores["pixel_dice"] > 0.9) == (1, True)


@pytest.mark.skipif(torch.cuda.is_available(), reason="a GPU's sums are not repeatable")
def test_resumed_training_equals_unbroken_training(tmp_path):
    layouts.write_cwru(tmp_path / "data")
    data = {"kind": "cwru", "folder": "data", "mpp": 2}
    path = config(tmp_path, data=data, steps=5, checkpoint_every=2)

    def weights_after(out, *stops):
        for stop in stops:
            calls = itertools.count(1)
            with pytest.raises(ZeroDivisionError):
                wsiseg.train(path, out, lambda *_, calls=calls, stop=stop: 1 / (stop - next(calls)))
        return torch.load(out / "checkpoints" / "1-scse.pt")

    unbroken, resumed = weights_after(tmp_path / "a", 5), weights_after(tmp_path / "b", 3, 3)
    assert resumed["step"] == 4
    torch.testing.assert_close(resumed["network"], unbroken["network"], rtol=0, atol=0)
    with pytest.raises(UsageError, match="other settings"):
        wsiseg.train(config(tmp_path, "b.yaml", data=data, steps=6), tmp_path / "b")
    for mask in (tmp_path / "data" / "CWRU_masks").iterdir():
        layouts.save(np.eye(300, dtype=np.uint8), mask)
    with pytest.raises(UsageError, match="or labels"):
        wsiseg.train(path, tmp_path / "b")


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        ({"held_out_patients": [99]}, "no patient 99"),
        ({"patient_pattern": "idx"}, "leave none to train on"),
        ({"patient_pattern": "case"}, "finds no patient"),
        ({"mpp": None}, "--mpp"),
        ({"mpp": 9}, "too coarse"),
        ({"hold_out_share": 0.1}, "did you mean 'held_out_share'"),
    ],
)
def test_mistakes_are_refused_before_training(tmp_path, data, cause):
    layouts.write_cwru(tmp_path / "data", count=3)
    path = config(tmp_path, data={"kind": "cwru", "folder": "data", "mpp": 2} | data)
    with pytest.raises(UsageError, match=cause):
        wsiseg.train(path, tmp_path / "out")
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("name", ["colon", "demo", "paip", "crag", "glas", "cwru", "laptop"])
def test_the_shipped_configs_are_valid(name):
    assert TrainingConfig(**read_yaml(CONFIGS / f"{name}.yaml")).steps > 100
