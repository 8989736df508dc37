import numpy as np
import pytest
import torch

from tests import layouts
from wsiseg.datasets.labelled import IGNORE, Example, LabelledImage, TilePlace, Uniform
from wsiseg.datasets.outlined import Outlined
from wsiseg.datasets.synthetic import Drawing, ellipse
from wsiseg.models.card import Architecture
from wsiseg.models.hybrid import Ensemble, HybridNetwork
from wsiseg.training import augment
from wsiseg.training.config import LossWeights
from wsiseg.training.losses import Batch, HybridLoss
from wsiseg.training.meanings import Meanings
from wsiseg.training.patches import Patch, PatchSampler
from wsiseg.training.pool import WHOLE_PX, Pool, pieces_of
from wsiseg.training.scores import pooled_scores, tally_of
from wsiseg.training.sheets import sheets_of

RGB = np.random.default_rng(0).integers(255, size=(64, 64, 3), dtype=np.uint8)
TWO_CLASSES = Meanings.of([0, 1], [1])
# Glass, stroma, benign gland and tumour.
WALL = Meanings.of([0, 0, 1, 2], [2], [frozenset({0, 1, 2})])
NO_TUMOUR = len(WALL.sets) - 1
SMALL = Architecture(encoder="test_resnet", decoder_channels=[8], boundaries=True)


def batch_of(*labels):
    return Batch.of([Patch(RGB, *[np.full((64, 64), label, np.uint8)] * 2) for label in labels])


def taught_by(*labels):
    member = HybridNetwork(SMALL, "skm", [0, 1])
    HybridLoss(TWO_CLASSES, LossWeights())(member, batch_of(*labels))[0].backward()
    return member


def always_answering(*logits):
    member = HybridNetwork(SMALL.model_copy(update={"boundaries": False}), "skm", WALL.part_of)
    with torch.no_grad():
        member.main_branch.head.weight.zero_()
        member.main_branch.head.bias.copy_(torch.tensor(logits))
    return member


def test_a_partial_label_teaches_what_it_knows_and_no_more():
    loss = HybridLoss(WALL, LossWeights(classifier=0))
    for logits in [(9, 0, 0, -9), (0, 9, 0, -9), (0, 0, 9, -9)]:
        total, false_shares = loss(always_answering(*logits), batch_of(NO_TUMOUR))
        assert (total.item(), false_shares.item()) == (pytest.approx(0, abs=1e-4), 0)
    total, false_shares = loss(always_answering(0, 0, 0, np.log(9)), batch_of(NO_TUMOUR))
    assert (total.item(), false_shares.item()) == (pytest.approx(np.log(4), abs=1e-3), 1)


def test_the_teacher_chooses_only_among_the_allowed_answers():
    member, teacher = always_answering(0, 0, 0, 0), always_answering(0, 0, 9, 20)
    HybridLoss(WALL, LossWeights(), teacher)(member, batch_of(NO_TUMOUR))[0].backward()
    assert (member.main_branch.head.bias.grad < 0).tolist() == [False, False, True, False]


def test_a_class_is_as_likely_as_its_compartments_together():
    ensemble = Ensemble([always_answering(*np.log([3, 3, 0.5, 3.5]))], False).eval()
    logits, members, _, compartments = ensemble(torch.rand(1, 3, 64, 64))
    for chances in (logits.softmax(1), members):
        assert chances[0, :, 0, 0].tolist() == pytest.approx([0.6, 0.05, 0.35])
    assert compartments.shape == (1, 4, 16, 16)


def test_finding_nothing_where_there_is_no_tumour_earns_no_dice():
    def scores(label, found):
        image = LabelledImage("", "", RGB, np.full((64, 64), label, np.uint8), 1)
        answer = np.zeros((3, 64, 64), np.float32)
        answer[2, :found] = 1
        return pooled_scores([tally_of({"probabilities": answer}, image, WALL)])

    assert scores(0, 0) == scores(NO_TUMOUR, 0) == {"specificity": 1}
    assert scores(NO_TUMOUR, 16) == {"specificity": 0.75}
    assert scores(2, 0) == {"pixel_dice": 0, "tumour_dice": 0}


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
    ensemble = Ensemble(
        [HybridNetwork(design, each, range(3)) for each in design.members], True
    ).eval()
    logits, members, features = ensemble(torch.rand(1, 3, 128, 64))
    assert (logits.shape, members.shape) == ((1, 3, 32, 16), (1, 6, 32, 16))
    assert features.shape[1] > ensemble.early_features().max()


def test_patches_from_a_slide_are_balanced_and_match_their_labels(tmp_path):
    drawing = Drawing(2400, 2400, ellipse(1200, 1200, 1100), ellipse(1700, 900, 120))
    slide = drawing.write(tmp_path / "a.svs", mpp=1)
    assert drawing.grid(1).region.area > WHOLE_PX
    example = Example("a", "a", slide, Outlined(slide, ((1, drawing.tumour),)))
    pool = Pool.of(pieces_of([example], 1, 64, TWO_CLASSES))
    rng = np.random.default_rng(0)
    patches = [PatchSampler(pool, 64, TWO_CLASSES).crop(rng) for _ in range(120)]
    assert np.mean([each.labels.any() for each in patches]) == pytest.approx(0.5, abs=0.12)
    mixed = [each for each in patches if 0.3 < each.labels.mean() < 0.7]
    assert len(mixed) > 5
    for rgb, labels, *_ in mixed:
        assert rgb[labels == 1].mean() < rgb[labels == 0].mean()


def grey_tile(folder, grey, place=TilePlace("", 0, 0)):  # noqa: B008
    path = folder / f"{grey}.png"
    layouts.save(np.full((16, 16, 3), grey, np.uint8), path)
    return Example(path.stem, "a", path, Uniform(0), 1, "stroma", place)


def test_sources_are_drawn_by_their_weights_and_not_their_sizes(tmp_path):
    few, many = (
        Pool.of(pieces_of([grey_tile(tmp_path, n) for n in greys], 1, 16, TWO_CLASSES))
        for greys in ([1], range(2, 30))
    )
    pool, rng = Pool.mixed([few, many], [3, 1]), np.random.default_rng(0)
    assert np.mean([pool.draw(rng).stock == 0 for _ in range(2000)]) == pytest.approx(
        0.75, abs=0.03
    )


def test_a_sheet_keeps_true_neighbours_together_and_has_no_holes(tmp_path):
    tiles = [grey_tile(tmp_path, grey, TilePlace("r", 1, n)) for n, grey in enumerate([50, 90])]
    [sheet] = sheets_of(tiles, 1, 32)
    greys = sheet.read(1).rgb[::16, ::16, 0]
    assert greys[1].tolist() == [50, 90]
    assert set(greys[0]) <= {50, 90}


def test_recolouring_gives_one_laboratory_s_colours_to_another():
    drawing, rng = (
        Drawing(300, 300, ellipse(150, 150, 300), ellipse(90, 90, 80)),
        np.random.default_rng(3),
    )
    ours = drawing.paint(1)
    theirs = augment.restain(ours, rng, 0.4)
    change = augment.recolouring(
        *(augment.colour_moments(it.reshape(-1, 3)) for it in (ours, theirs))
    )
    before, after = (
        np.abs(each.astype(int) - theirs).mean()
        for each in (ours, augment.restain(ours, rng, 0, change))
    )
    assert after < before / 2
