import numpy as np
import pytest
import torch

from tests import layouts
from wsiseg.datasets.catalogue import DataConfig, load_dataset
from wsiseg.datasets.drawn import Drawing, ellipse
from wsiseg.datasets.labelled import IGNORE, Example
from wsiseg.datasets.outlined import Outlined
from wsiseg.models.card import Architecture
from wsiseg.models.hybrid import Ensemble, HybridNetwork
from wsiseg.training.config import LossWeights
from wsiseg.training.losses import Batch, hybrid_loss
from wsiseg.training.patches import Patch, PatchSampler
from wsiseg.training.pool import WHOLE_PX, Pool
from wsiseg.training.split import split_by_patient

RGB = np.random.default_rng(0).integers(255, size=(64, 64, 3), dtype=np.uint8)


def taught_by(*labels):
    design = Architecture(encoder="test_resnet", decoder_channels=[8], boundaries=True)
    member = HybridNetwork(design, "skm", 2)
    patches = [Patch(RGB, *[np.full((64, 64), label, np.uint8)] * 2) for label in labels]
    hybrid_loss(member, Batch.of(patches, [1]), LossWeights()).backward()
    return member


@pytest.mark.parametrize("has_tumour", [0, 1])
def test_only_tumour_patches_teach_the_tumour_branch(has_tumour):
    member = taught_by(0, has_tumour)
    assert (member.tumour_branch.head.weight.grad is not None) == has_tumour
    assert member.main_branch.head.weight.grad.any()
    assert member.classifier.weight.grad.any()


def test_ignored_pixels_teach_the_decoder_nothing():
    assert not taught_by(IGNORE, IGNORE).main_branch.head.weight.grad.any()


@pytest.mark.parametrize("encoder", ["efficientnet_b0", "convnext_atto"])
def test_other_timm_encoders_fit(encoder):
    design = Architecture(encoder=encoder, decoder_channels=[16, 16, 8, 8])
    ensemble = Ensemble([HybridNetwork(design, each, 3) for each in design.members], True).eval()
    logits, members, features = ensemble(torch.rand(1, 3, 128, 64))
    assert (logits.shape, members.shape) == ((1, 3, 32, 16), (1, 6, 32, 16))
    assert features.shape[1] > ensemble.early_features().max()


def test_patches_from_a_slide_are_balanced_and_match_their_labels(tmp_path):
    drawing = Drawing(2400, 2400, ellipse(1200, 1200, 1100), ellipse(1700, 900, 120))
    slide = drawing.write(tmp_path / "a.svs", mpp=1)
    assert drawing.grid(1).region.area > WHOLE_PX
    pool = Pool([Example("a", "a", slide, Outlined(slide, ((1, drawing.tumour),)))], 1, 64, [1])
    rng = np.random.default_rng(0)
    patches = [PatchSampler(pool, 64).crop(rng) for _ in range(120)]
    assert np.mean([each.labels.any() for each in patches]) == pytest.approx(0.5, abs=0.12)
    mixed = [each for each in patches if 0.3 < each.labels.mean() < 0.7]
    assert len(mixed) > 5
    for rgb, labels, _ in mixed:
        assert rgb[labels == 1].mean() < rgb[labels == 0].mean()


def test_a_patient_is_never_on_two_sides(tmp_path):
    dataset = load_dataset("cwru", layouts.write_cwru(tmp_path, count=18), "train", 2)
    split = split_by_patient(dataset, DataConfig(kind="cwru", patient_pattern=r"(\d)_idx"), 0)
    parts = [{each.name[3] for each in part} for part in vars(split).values()]
    assert sorted(patient for part in parts for patient in part) == list("0123456789")
    assert [len(part) for part in parts] == [6, 2, 2]
