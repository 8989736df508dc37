from pathlib import Path

import numpy as np
import pytest
import torch
import yaml

import wsiseg
from tests.support import network, segment_here
from wsiseg.datasets.drawn import drawn_dataset
from wsiseg.errors import UsageError
from wsiseg.models.card import Architecture
from wsiseg.models.hybrid import Ensemble, HybridNetwork
from wsiseg.records import read_yaml
from wsiseg.training import fit
from wsiseg.training.config import TrainingConfig
from wsiseg.training.patches import PatchSampler

CONFIGS = Path(__file__).parents[2] / "configs"
QUICK = read_yaml(CONFIGS / "demo.yaml") | {
    "window_px": 128,
    "stride_px": 128,
    "patch_px": 64,
    "guard_windows": 12,
}


def test_training_writes_a_model_that_segments(tmp_path, slide):
    (tmp_path / "quick.yaml").write_text(yaml.safe_dump(QUICK | {"steps": 80}))
    model = wsiseg.train(tmp_path / "quick.yaml", tmp_path / "quick")
    assert model.card.held_out_scores["tumour_dice"] > 0.85
    assert not set(model.card.held_out) & set(model.card.trained_on)
    assert str(Path(wsiseg.__file__).parent).encode() not in model.graph("fp32").read_bytes()
    assert segment_here(
        slide, tmp_path / "out", network(model.folder)
    ).summary.tumour_mm2 == pytest.approx(0.228, rel=0.15)

    (tmp_path / "quick.yaml").write_text(yaml.safe_dump(QUICK | {"steps": 81}))
    with pytest.raises(UsageError, match="other settings"):
        wsiseg.train(tmp_path / "quick.yaml", tmp_path / "quick")


@pytest.mark.skipif(torch.cuda.is_available(), reason="a GPU's sums are not repeatable")
def test_resumed_training_equals_unbroken_training(tmp_path, monkeypatch):
    config, images = (
        TrainingConfig(**QUICK | {"steps": 4, "checkpoint_every": 2}),
        drawn_dataset(2, 2).images,
    )
    data = fit.TrainingData(PatchSampler(images, 2, 64), images[:1], 2, [1])
    unbroken = fit.fit_member(config, 0, data, tmp_path / "a.pt")
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        schedule = fit._schedule
        patch.setattr(
            fit, "_schedule", lambda progress: schedule(progress) if progress < 1 else 1 / 0
        )
        fit.fit_member(config, 0, data, tmp_path / "b.pt")
    torch.testing.assert_close(
        fit.fit_member(config, 0, data, tmp_path / "b.pt").state_dict(), unbroken.state_dict()
    )


@pytest.mark.parametrize("has_tumour", [0, 1])
def test_only_tumour_patches_teach_the_tumour_branch(has_tumour):
    member = HybridNetwork(Architecture(encoder="test_resnet", decoder_channels=[8]), "skm", 2)
    rgb = np.random.default_rng(0).integers(255, size=(64, 64, 3), dtype=np.uint8)
    fit.hybrid_loss(
        member, [(rgb, np.full((64, 64), label)) for label in (0, has_tumour)], [1]
    ).backward()
    assert (member.tumour_branch.head.weight.grad is not None) == has_tumour
    assert member.main_branch.head.weight.grad.any()
    assert member.classifier.weight.grad.any()


@pytest.mark.parametrize("encoder", ["efficientnet_b0", "convnext_atto"])
def test_other_timm_encoders_fit(encoder):
    design = Architecture(encoder=encoder, decoder_channels=[16, 16, 8, 8])
    ensemble = Ensemble([HybridNetwork(design, each, 3) for each in design.members], True).eval()
    probabilities, members, features = ensemble(torch.rand(1, 3, 128, 64))
    assert (probabilities.shape, members.shape) == ((1, 3, 128, 64), (1, 6, 32, 16))
    assert features.shape[1] > ensemble.early_features().max()


def test_a_patient_who_is_not_in_the_data_is_refused_before_training(tmp_path):
    (tmp_path / "a.yaml").write_text(
        yaml.safe_dump(QUICK | {"data": {"kind": "drawn", "held_out_patients": [99]}})
    )
    with pytest.raises(UsageError, match="held_out_patients"):
        wsiseg.train(tmp_path / "a.yaml", tmp_path / "out")
    assert not (tmp_path / "out").exists()
