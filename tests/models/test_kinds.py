"""Tile classifiers, embeddings and models of instances, from torch and from ONNX."""

import json

import cv2
import h5py
import numpy as np
import pytest
import torch
from scipy import ndimage
from torch import nn

import wsiseg
from tests.support import (
    assert_same_arrays,
    convolution_model,
    network,
    run,
    segment_here,
    small_drawing,
)
from wsiseg.batch.selection import choose_methods
from wsiseg.batch.settings import Settings
from wsiseg.evaluation.metrics import nuclei_scores
from wsiseg.methods.base import Part
from wsiseg.methods.decoders import decoded
from wsiseg.methods.instance_models import InstanceMethod
from wsiseg.models.card import Card, PrecisionCheck
from wsiseg.models.cpu import has_bf16
from wsiseg.models.folder import write_card
from wsiseg.testing import check_method

PLAIN = {"mpp": 2, "mean": 0, "std": 1}


def pooled_model(folder, weights, bias, classes, stride=48, **options):
    """A convolution that is as large as its window, and so gives one row of values."""
    weights = np.broadcast_to(np.array(weights)[:, :, None, None] / 48**2, (len(bias), 3, 48, 48))
    return convolution_model(folder, weights, bias, classes, 2, 48, stride, pad=0, **options)


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("kinds")
    colour = pooled_model(folder / "colour", np.eye(3), [0] * 3, (), kind="embedding")
    classes, red = ["tumour", "other"], [[-200, 0, 0], [0, 0, 0]]
    return colour, pooled_model(folder / "heat", red, [152, 0], classes, 24, kind="classifier")


@pytest.fixture(scope="module")
def result(tmp_path_factory, slide, models):
    [result] = wsiseg.segment(
        slide, tmp_path_factory.mktemp("out"), model=models, workers=0
    ).results.values()
    return result


def test_tile_models_keep_the_contract(models):
    check_method(wsiseg.load_model(models[0]))
    check_method(wsiseg.load_model(models[1]), workers=0)


def test_a_classifier_gives_a_table_a_heat_map_and_areas(result):
    table, truth = result.tables["heat"], small_drawing()
    assert table.p_tumour.add(table.p_other).tolist() == pytest.approx([1] * len(table))
    figures = {name: it.value for name, it in result.summary.figures.items()}
    assert figures["heat_tumour_mm2"] == pytest.approx(truth.tumour_mm2, rel=0.1)
    total = figures["heat_tumour_mm2"] + figures["heat_other_mm2"]
    assert total == pytest.approx(result.summary.tissue_mm2, rel=0.002)
    rows, columns = np.nonzero(result.layer("heat.probability")[1].compute() > 127)
    centre_um = (np.array([columns.mean(), rows.mean()]) + 0.5) * result.summary.layers["heat"].mpp
    assert centre_um == pytest.approx([700, 500], abs=30)
    assert "Probability of tumour" in (result.folder / "report.html").read_text()


@pytest.mark.parametrize("layout", ["clam", "stamp"])
def test_h5_holds_each_tiles_embedding_at_its_place(tmp_path, result, slide, layout):
    [path] = wsiseg.export(result.folder, "h5", tmp_path / "features", h5_layout=layout)
    assert path.parent == tmp_path / "features"
    with h5py.File(path) as file, wsiseg.open_slide(slide) as opened:
        if layout == "clam":
            features, coords, about = file["features"][:], file["coords"][:], file["coords"].attrs
            assert (
                about["patch_size"] * about["level0_magnification"] / about["target_magnification"]
                == 192
            )
            side = about["patch_size_level0"]
        else:
            features, coords = file["feats"][:], file["coords"][:] / 0.5
            side = file.attrs["tile_size_um"] / 0.5
        read = [opened.read(wsiseg.Region(*map(int, (x, y, side, side)))) for x, y in coords]
    assert (path.name, len(features) > 100) == ("drawn.h5", True)
    np.testing.assert_allclose(features, np.mean(read, axis=(1, 2)) / 255, atol=0.01)


def test_h5_can_be_limited_to_a_class(tmp_path, result):
    options = "--format", "h5", "--within", "tumour", "--out", tmp_path / "a.h5"
    assert run("export", result.folder, *options).returncode == 0
    with h5py.File(tmp_path / "a.h5") as file:
        centres_um = (file["coords"][:] + 96) / 2
    assert 20 < len(centres_um) < 50
    assert np.hypot(*(centres_um - (700, 500)).T).max() < 400
    with pytest.raises(wsiseg.UsageError, match="'heat' is no embedding"):
        wsiseg.export(result.folder, "h5", tmp_path, layers=["heat"])


def test_a_guess_at_the_scaling_is_refused(tmp_path, pixel):
    with pytest.raises(wsiseg.UsageError, match="give --mean and --std"):
        wsiseg.import_model(pixel / "model.onnx", tmp_path, mpp=1, window=64, classes=["a", "b"])
    with pytest.raises(wsiseg.UsageError, match="give --mean and --std"):
        wsiseg.from_torch(nn.Conv2d(3, 2, 1), name="a", mpp=1, window=64, classes=["a", "b"])
    with pytest.raises(wsiseg.UsageError, match="not one row of values"):
        wsiseg.import_model(pixel / "model.onnx", tmp_path, kind="embedding", window=64, **PLAIN)


class Red(nn.Module):
    def __init__(self):
        super().__init__()
        self.cut, self.dropout = nn.Parameter(torch.tensor(200 / 255)), nn.Dropout()

    def forward(self, pixels):
        return {"out": self.dropout(60 * (self.cut - pixels[:, :1]))}


class ThroughNumpy(Red):
    def forward(self, pixels):
        return super().forward(
            torch.from_numpy(cv2.add(pixels.numpy().ravel(), 0.0).reshape(pixels.shape))
        )


@pytest.mark.parametrize(("module", "runtime"), [(Red, "openvino"), (ThroughNumpy, "torch")])
def test_a_module_gives_its_graphs_layers_whether_or_not_it_converts(
    tmp_path, slide, segmented, module, runtime
):
    options = {"window": 128, "stride": 96, "classes": ["background", "tumour"], **PLAIN}
    method = wsiseg.from_torch(net := module(), name="pixel", activation="sigmoid", **options)
    assert net.training
    [found] = wsiseg.segment(
        slide, tmp_path, model=method, workers=int(runtime == "openvino")
    ).results.values()
    expected = wsiseg.open_result(segmented)
    assert found.summary.provenance.methods["pixel"].details.runtime.startswith(runtime)
    assert found.summary.tumour_mm2 == pytest.approx(expected.summary.tumour_mm2, rel=0.01)
    chances = [it.layer("pixel.probability").compute().astype(int) for it in (found, expected)]
    assert np.abs(np.subtract(*chances)).max() <= 1
    if runtime == "torch":
        net.cut.data += 0.01
        method = wsiseg.from_torch(net, name="pixel", activation="sigmoid", **options)
        assert (
            "has changed"
            in wsiseg.segment(slide, tmp_path, model=method, workers=0).rows[0]["reason"]
        )


def test_a_transformers_model_brings_its_own_scaling(tmp_path):
    from transformers import ViTConfig, ViTModel

    sizes = {"hidden_size": 8, "intermediate_size": 8, "image_size": 32, "patch_size": 16}
    torch.manual_seed(0)
    net = ViTModel(ViTConfig(num_hidden_layers=1, num_attention_heads=1, **sizes)).eval()
    net.save_pretrained(saved := tmp_path / "vit")
    scaling = {"image_mean": [0.1, 0.2, 0.3], "image_std": [0.5] * 3, "size": {"height": 32}}
    (saved / "preprocessor_config.json").write_text(json.dumps(scaling))
    model = wsiseg.import_model(f"hf:{saved}", tmp_path / "m", kind="embedding", mpp=2)
    rgb = small_drawing().paint(2)[None, 200:232, 300:332]
    pixels = torch.tensor((rgb / 255 - [0.1, 0.2, 0.3]) / 0.5).permute(0, 3, 1, 2).float()
    expected = net(pixels).last_hidden_state[:, 0].detach()
    np.testing.assert_allclose(
        model.runtime("fp32").run(rgb)["features"][..., 0, 0], expected, atol=1e-3
    )
    with pytest.raises(wsiseg.UsageError, match="has no weights for classifier"):
        wsiseg.import_model(f"hf:{saved}", tmp_path / "n", kind="classifier", mpp=2)


def touching_cells(side=160):
    rng, ids = np.random.default_rng(0), np.zeros((side, side), np.int32)
    centres = np.mgrid[16 : side - 12 : 19, 16 : side - 12 : 19].reshape(2, -1).T
    ids[*(centres + rng.integers(-2, 3, centres.shape)).T] = np.arange(1, len(centres) + 1)
    distances, nearest = ndimage.distance_transform_edt(ids == 0, return_indices=True)
    return ids[*nearest] * (distances < 11)


def ideal_maps(ids, decoder):
    """Each as its paper defines the training target."""
    places, inside = np.indices(ids.shape), ids > 0
    centres = np.array([(0, 0), *ndimage.center_of_mass(inside, ids, range(1, ids.max() + 1))])
    offsets = (places - centres[ids].transpose(2, 0, 1)) * inside
    logits = np.where(inside, 5, -5)
    if decoder == "hover":
        return [-logits, logits, *(offsets[::-1] / 11)]
    if decoder == "cellpose":
        return [*(-5 * offsets / np.hypot(*offsets).clip(1e-3)), logits]
    rays = []
    for angle in np.linspace(0, 2 * np.pi, 32, endpoint=False):
        step, within, length = (
            np.array([np.sin(angle), np.cos(angle)])[:, None, None],
            inside,
            0.5 * inside,
        )
        for distance in range(1, 26):
            within = within & (
                ndimage.map_coordinates(ids, places + distance * step, order=0) == ids
            )
            length = length + within
        rays.append(length)
    return [(1 - np.hypot(*offsets) / 11) * inside, *rays]


@pytest.mark.parametrize("decoder", ["stardist", "cellpose", "hover"])
def test_a_decoder_parts_touching_cells(decoder):
    ids = touching_cells()
    maps = np.array(
        [cv2.GaussianBlur(it, (0, 0), 0.7) for it in np.float32(ideal_maps(ids, decoder))]
    )
    activation = "none" if decoder == "stardist" else "sigmoid"
    grid = {"mpp": 1, "window_px": len(ids), "stride_px": 96, "classes": ("a", "b")}
    found = decoded(maps, Card(kind="instances", decoder=decoder, activation=activation, **grid))
    assert len(np.unique(found)) == len(np.unique(ids))
    assert nuclei_scores(found, ids)["aji"] > 0.88


def test_a_model_of_instances_counts_each_nucleus_once(tmp_path):
    """Its flows climb the darkness of the blurred picture."""
    bell = cv2.getGaussianKernel(13, 2.5)
    slope, weights = bell * np.arange(-6, 7)[:, None], np.zeros((3, 3, 13, 13))
    weights[:, 0] = -8 * slope @ bell.T, -8 * bell @ slope.T, -60 * bell @ bell.T
    options = {"kind": "instances", "decoder": "cellpose"}
    model = convolution_model(tmp_path / "m", weights, [0, 0, 42], (), 1, 128, 80, **options)
    rgb, centres = np.full((500, 600, 3), (232, 160, 200), np.uint8), np.mgrid[20:590:23, 20:490:23]
    for centre in centres.reshape(2, -1).T.tolist():
        cv2.circle(rgb, centre, 5, (80, 40, 130), -1)
    for size in (64, 1024):
        outcome = wsiseg.segment(
            rgb, tmp_path / str(size), model=model, mpp=1, workers=0, block_px=size
        )
        assert outcome.rows[0]["m_count"] == centres[0].size
    assert_same_arrays(tmp_path / "64", tmp_path / "1024")


def test_bf16_serves_only_once_it_is_checked_and_where_the_processor_has_it(tmp_path, slide):
    folder = pooled_model(tmp_path / "colour", np.eye(3), [0] * 3, (), kind="embedding")
    with pytest.raises(wsiseg.UsageError, match="has not passed a check of bf16"):
        network(folder, "bf16")
    card = wsiseg.load_model(folder).card
    write_card(folder, card.model_copy(update={"bf16_check": PrecisionCheck(passed=True)}))
    assert network(folder).running.precision == ("bf16" if has_bf16() else "fp32")
    if not has_bf16():
        with pytest.raises(wsiseg.UsageError, match="this processor has no bfloat16"):
            network(folder, "bf16").load()
    tile = wsiseg.tiles(slide, mpp=2, size=48)[0].rgb
    [found] = network(folder).runtime.run(tile[None]).values()
    np.testing.assert_allclose(found.ravel(), tile.mean(axis=(0, 1)) / 255, rtol=0.02)


def test_flips_go_to_the_models_that_take_them():
    methods = choose_methods(Settings(model=["demo", "cells"], tta=True, device="cpu"))
    assert [method.running.tta for method in methods] == [True, False]
    with pytest.raises(wsiseg.UsageError, match="--tta is for semantic models"):
        network("cells", tta=True)


def test_a_slit_between_two_windows_is_the_same_in_any_block(tmp_path, slide, monkeypatch):
    """The right window parts the object's top left corner from it, and the left one does not."""

    def answer(self, block, middle):
        ids, region = np.ones((30, 24), np.int32), wsiseg.Region(1012, 945, 24, 30)
        ids[:20, :12] += middle.x == 1024
        return [Part(ids, region), Part(np.ones(ids.shape, np.uint8), region)]

    monkeypatch.setattr(InstanceMethod, "_ids_and_types", answer)
    one, other = (
        segment_here(slide, tmp_path / str(size), network("cells"), block_px=size).tables["cells"]
        for size in (960, 4096)
    )
    assert len(one) == 1 and one.equals(other)
