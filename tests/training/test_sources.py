"""One model from unevenly labelled sources, and from the other organs that it must refuse."""

import shutil

import numpy as np
import pytest
import shapely
import torch
import yaml

import wsiseg
from tests import layouts
from tests.support import assert_same_arrays, segment_here
from tests.training.test_train import QUICK, config
from wsiseg.batch.selection import choose_methods
from wsiseg.batch.settings import Settings
from wsiseg.datasets.synthetic import Drawing, ellipse
from wsiseg.errors import UsageError
from wsiseg.methods.inference import answer_for
from wsiseg.models.cpu import CpuRuntime
from wsiseg.models.cuda import TorchRuntime, load_ensemble
from wsiseg.training import pool
from wsiseg.training.ensemble import prepare

MPP = 2
EVERYWHERE = shapely.box(0, 0, 5000, 5000)
SLIDE = Drawing(1900, 1300, ellipse(950, 650, 880, 580), ellipse(600, 650, 260), seed=77)
# A name may hold dots.
CLEAR = "clear (Li et al.)"
SOURCES = [
    {"kind": "drawn", "held_out_patients": [0, 1, 2]},
    {"kind": "tiles", "folder": "tiles", "mpp": MPP, "means": {"Wall": "stroma"}},
    {"name": CLEAR, "kind": "slides", "folder": "clear", "mpp": MPP, "label": "no tumour"},
    {"name": "other", "kind": "slides", "folder": "other", "mpp": MPP, "organ": "other"},
]
SETTINGS = {
    "data": SOURCES,
    "classes": ["background", "tumour"],
    "compartments": {"glass": "background", "stroma": "background", "nests": "tumour"},
    "organ": "a drawing",
    "mpp": MPP,
    "teacher": {
        "encoder": "test_resnet",
        "decoder_channels": [16],
        "steps": 150,
        "learning_rate": 0.01,
    },
    **{"window_px": 256, "stride_px": 192, "steps": 200, "scout_steps": 120, "checker_steps": 150},
}


def other_organ(width, height, seed):
    """Pink and violet too, but in broad bands."""
    rng = np.random.default_rng(seed)
    bands = np.sin(np.add.outer(np.arange(height), np.arange(width)) / 5)[..., None] > 0
    noise = rng.normal(0, 4, (height, width, 3))
    return (np.where(bands, (225, 140, 190), (140, 70, 160)) + noise).astype(np.uint8)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sources")
    for n in range(8):
        for name, tumour in [("wall", shapely.Polygon()), ("Tumor", EVERYWHERE)]:
            tile = Drawing(64, 64, EVERYWHERE, tumour, seed=100 + n).paint(MPP)
            layouts.save(tile, folder / "tiles" / name / f"{name}{n}.png")
    for n in range(5):
        clear = Drawing(600, 600, ellipse(300, 300, 290), seed=200 + n)
        layouts.save(clear.paint(MPP), folder / "clear" / f"clear{n}.png")
        layouts.save(other_organ(300, 300, n), folder / "other" / f"other{n}.png")
    SLIDE.write(folder / "own.svs", mpp=1)
    layouts.save(other_organ(600, 500, 9), folder / "foreign.png")
    return folder


@pytest.fixture(scope="module")
def model(folder):
    return wsiseg.train(config(folder, **SETTINGS), folder / "wall")


def summaries(folder, out, model, **options):
    wsiseg.segment(
        [folder / "own.svs", folder / "foreign.png"], out, model=model, mpp=MPP, **options
    )
    return [wsiseg.open_result(out / name).summary for name in ("own.svs", "foreign.png")]


@pytest.mark.parametrize("fast", [False, True])
def test_it_measures_its_own_organ_and_refuses_another(folder, model, tmp_path, fast):
    own, foreign = summaries(folder, tmp_path, model.folder, workers=0, fast=fast)
    assert (own.status, own.lesion_count, foreign.status) == ("done", 1, "out_of_domain")
    assert "a drawing" in foreign.reason
    assert own.tumour_mm2 == pytest.approx(SLIDE.tumour_mm2, rel=0.12)
    assert own.compartment_mm2["nests"] == pytest.approx(own.class_mm2["tumour"], rel=0.03)
    stroma_mm2 = SLIDE.tissue_mm2 - SLIDE.tumour_mm2
    assert own.compartment_mm2["stroma"] == pytest.approx(stroma_mm2, rel=0.08)


def test_a_piece_of_another_organ_is_left_out_of_a_slide(model, tmp_path):
    rgb = Drawing(4000, 1500, EVERYWHERE, ellipse(900, 750, 650), seed=78).paint(MPP)
    rgb[:, 1500:] = other_organ(500, 750, 8)
    layouts.save(rgb, tmp_path / "both.png")
    wsiseg.segment(tmp_path / "both.png", tmp_path / "o", model=model.folder, mpp=MPP, workers=0)
    result = wsiseg.open_result(tmp_path / "o")
    unfamiliar = result.layer("wall.unfamiliar").compute()
    assert (unfamiliar[:, :20].any(), unfamiliar[:, 27:].all()) == (False, True)
    assert (result.summary.status, result.summary.domain_check) == ("partial", "passed")


@pytest.mark.parametrize("fast", [False, True])
def test_its_layers_do_not_depend_on_the_block_size(folder, model, tmp_path, fast):
    methods = choose_methods(Settings(model=model.folder, fast=fast))
    for size in (320, 2048):
        segment_here(folder / "own.svs", tmp_path / f"{size}", *methods, block_px=size)
    assert_same_arrays(tmp_path / "320", tmp_path / "2048")


def test_torch_gives_the_graph_s_answers(model):
    device = "cuda" if torch.cuda.is_available() else "cpu"
    graph, rebuilt = (
        answer_for(runtime, model.card, SLIDE.paint(MPP))
        for runtime in (CpuRuntime(model.graph("fp32"), model.card), TorchRuntime(model, device))
    )
    for name in ("probabilities", "checks"):
        np.testing.assert_allclose(graph[name], rebuilt[name], atol=0.02)


def test_the_card_names_the_sources_and_the_test_patients(model):
    card = model.card
    assert {CLEAR, "other"} < card.test_patients.keys()
    assert not set(card.test_patients[CLEAR]) & {
        *card.trained_on.values(),
        *card.held_out.values(),
    }
    assert card.held_out_scores[f"{CLEAR}: specificity"] > 0.99
    assert f"{CLEAR}: tumour_dice" not in card.held_out_scores
    assert model.familiarity_file is None


def test_a_fine_tuned_model_keeps_the_checker_and_the_compartments(folder, model, tmp_path):
    settings = QUICK | {"data": SOURCES[0], "start_from": str(model.folder), "steps": 2}
    del settings["architecture"]
    (tmp_path / "a.yaml").write_text(yaml.safe_dump(settings | {"mpp": 3, "learning_rate": 1e-5}))
    tuned = wsiseg.train(tmp_path / "a.yaml", tmp_path / "tuned")
    assert tuned.card.domain_check == model.card.domain_check
    assert tuned.card.compartments == model.card.compartments
    before, after = (load_ensemble(each).checker.state_dict() for each in (model, tuned))
    torch.testing.assert_close(before, after, rtol=0, atol=0)
    own, foreign = summaries(folder, tmp_path / "o", tuned.folder, workers=0)
    assert (own.domain_check, foreign.domain_check) == ("passed", "failed")


def test_false_tumour_on_a_clear_slide_is_drawn_again(folder, tmp_path, monkeypatch):
    monkeypatch.setattr(pool, "WHOLE_PX", 450**2)
    # Its label is wrong in one corner, where a good network must call tumour.
    hidden = Drawing(1200, 1200, EVERYWHERE, ellipse(1000, 200, 150), seed=5)
    layouts.save(hidden.paint(MPP), tmp_path / "clear" / "a.png")
    clear = SOURCES[2] | {"held_out_share": 0, "test_share": 0}
    path = config(tmp_path, data=[SOURCES[0], clear], classes=SETTINGS["classes"], mpp=MPP)
    wsiseg.train(path, tmp_path / "m")
    hard = torch.load(tmp_path / "m" / "checkpoints" / "1-scse.pt")["hard"]
    # That corner is a seventh of the slide.
    assert np.mean([np.hypot(x - 500, y - 100) < 130 for _, x, y in hard[:10]]) > 0.5


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"means": {"wall": "strom"}}, "did you mean 'stroma'"),
        ({"means": {"wal": "stroma"}}, "has no class 'wal'"),
        ({"means": {}}, "say what 'wall' `means`"),
        ({"name": CLEAR}, "give each a `name`"),
        ({"folder": "$NO_SUCH_VARIABLE/tiles"}, "is not set"),
        ({"wieght": 2}, "source 2: unknown key 'wieght'"),
    ],
)
def test_a_mistake_in_a_source_is_named(folder, tmp_path, changes, cause):
    shutil.copytree(folder, tmp_path / "data", ignore=shutil.ignore_patterns("checkpoints"))
    data = [SOURCES[0], SOURCES[1] | changes, *SOURCES[2:]]
    with pytest.raises(UsageError, match=cause):
        prepare(config(tmp_path / "data", **SETTINGS | {"data": data}), tmp_path)
