import doctest
import shutil
from pathlib import Path

import cv2
import numpy as np
import pytest
import safetensors.numpy
import scipy.linalg
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from skimage.feature import local_binary_pattern
from skimage.measure import label

import wsiseg
from tests.support import segment_here
from wsiseg.datasets.glas import load_glas
from wsiseg.methods.glands import merging, scattering
from wsiseg.methods.glands.classifier import BUNDLED, load_classifier
from wsiseg.methods.glands.features import Superpixels
from wsiseg.methods.glands.method import Glands
from wsiseg.methods.glands.probability import gland_probability
from wsiseg.records import read_yaml
from wsiseg.training.glands import GlandTraining, gland_images, pixel_dice, train_glands

CONFIGS = Path(__file__).parents[2] / "configs"
MPP = 1.24


def rings(seed, height=200, width=260):
    """Dark rings around pale lumens in pink stroma, and where they are."""
    rng = np.random.default_rng(seed)
    rgb, glands = np.full((height, width, 3), (225, 150, 195), np.uint8), np.zeros((height, width))
    for y in range(50, height - 30, 100):
        for x in range(50, width - 30, 85):
            centre, radius = rng.integers(-6, 6, 2) + np.array([x, y]), rng.integers(24, 34)
            cv2.circle(rgb, centre, radius, (120, 70, 160), -1)
            cv2.circle(rgb, centre, radius - 13, (235, 215, 230), -1)
            cv2.circle(glands, centre, radius, 1, -1)
    return (rgb + rng.normal(0, 6, (height, width, 1))).clip(0, 255).astype(np.uint8), glands > 0


def test_the_example_runs():
    assert doctest.testmod(merging) == (0, 3)


@given(height=st.integers(1, 50), width=st.integers(1, 50), smallest=st.integers(1, 30))
def test_superpixels_are_connected_and_none_is_too_small(height, width, smallest):
    rgb = np.random.default_rng(height).integers(0, 256, (height, width, 3), np.uint8)
    labels = merging.merge_regions(rgb, 1000, smallest, 100)
    assert label(labels + 1, connectivity=1).max() == labels.max() + 1
    assert np.bincount(labels.ravel()).min() >= min(smallest, labels.size)


def test_merging_passes_over_noise_and_stops_at_an_edge():
    rgb = np.random.default_rng(0).normal(100, 4, (60, 60, 3))
    rgb[:, 25:, 1] += 60
    labels = merging.merge_regions(rgb.astype(np.uint8), 256, 5, 3600)
    np.testing.assert_array_equal(labels, np.indices((60, 60))[1] >= 25)


def test_scattering_answers_to_stripes_by_their_direction():
    stripes = 100 + 50 * np.cos(scattering.FREQUENCY * np.indices((64, 64))[1])
    upright, level, flat = (
        scattering.scattering(each)[16, 16, 1:] for each in (stripes, stripes.T, 0 * stripes + 99)
    )
    assert (upright.argmax(), level.argmax()) == (0, 2)
    assert np.abs(flat).max() < 1e-3


def test_the_covariance_feature_is_the_matrix_logarithm():
    rng = np.random.default_rng(0)
    values = (rng.normal(size=(200, 200, 25)) @ (np.eye(25) + rng.random((25, 25)) / 4)).astype(
        "f4"
    )
    [feature] = scattering.log_covariances(values, np.zeros((200, 200), np.int32), 1)
    logarithm = scipy.linalg.logm(np.cov(values.reshape(-1, 25).T))
    assert np.linalg.norm(feature) == pytest.approx(np.linalg.norm(logarithm), rel=0.01)
    np.testing.assert_allclose(feature[1:25], logarithm[0, 1:] * 2**0.5, atol=0.01)


def test_binary_patterns_match_scikit_image_on_a_step():
    rgb = np.zeros((8, 8, 3), np.uint8)
    rgb[:, 4:] = 200
    known = local_binary_pattern(np.pad(rgb[..., 0], 1, "edge"), 8, 1, "uniform")[1:-1, 1:-1]
    [histogram] = Superpixels(rgb, np.zeros((32,) * 3, np.uint8)).features(["lbp"])
    np.testing.assert_allclose(histogram, np.bincount(known.astype(int).ravel(), minlength=10) / 64)


@pytest.mark.parametrize("shape", [(1, 1), (3, 90), (61, 47)])
def test_any_image_gets_a_probability_for_each_pixel(shape):
    chances = gland_probability(np.full((*shape, 3), 255, np.uint8), 0.7)
    assert chances.shape == shape
    assert 0 <= chances.min() <= chances.max() <= 1


@pytest.fixture(scope="module", params=["boosted", "tree"])
def trained(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("rings")
    for part in ("images", "masks"):
        (folder / part).mkdir()
    for seed in range(6):
        rgb, glands = rings(seed)
        Image.fromarray(rgb).save(folder / "images" / f"{seed}.png")
        Image.fromarray(glands.view(np.uint8)).save(folder / "masks" / f"{seed}.png")
    (folder / "rings.yaml").write_text(
        f"method: glands\nclassifier: {request.param}\nrounds: 15\ncopies: 1\n"
        f"data: {{kind: folder, folder: ., mpp: {MPP}, classes: [background, gland]}}"
    )
    train_glands(folder / "rings.yaml", folder / "classifier")
    return folder / "classifier"


def glands_on(folder, rgb, classifier, name="out", **options):
    tifffile.imwrite(folder / "a.tif", rgb, tile=(128, 128))
    method = Glands(classifier=classifier)
    return segment_here(folder / "a.tif", folder / name, method, stated_mpp=MPP, **options)


def test_a_trained_classifier_finds_glands_on_a_slide_and_none_on_its_glass(tmp_path, trained):
    rgb, glands = rings(9, 300, 700)
    rgb[:, 430:], glands[:, 430:] = 243, False
    result = glands_on(tmp_path, rgb, trained)
    found = result.layer("glands").compute() > 0
    assert (found == glands).mean() > 0.93
    assert not result.layer("glands.probability")[:, :, 450:].any().compute()
    assert result.summary.gland_mm2 == pytest.approx(found.sum() * MPP**2 / 1e6)
    assert load_classifier(trained).card.held_out_scores["pixel_dice"] > 0.85
    assert "Probability of gland" in (result.folder / "report.html").read_text()


def test_windows_leave_no_seam(tmp_path):
    rgb, _ = rings(0, 120, 1300)
    whole = glands_on(tmp_path, rgb, "boosted")
    stored = whole.layer("glands.probability")[1].compute() / 255
    assert np.abs(stored - gland_probability(rgb, MPP))[:, 1000:1050].mean() < 0.02


def test_a_damaged_or_unknown_classifier_is_refused_before_any_slide(tmp_path):
    folder = Path(shutil.copytree(BUNDLED / "lbp", tmp_path / "mine"))
    arrays = safetensors.numpy.load_file(folder / "trees.safetensors")
    arrays["children"] = 0 * arrays["children"]
    safetensors.numpy.save_file(arrays, folder / "trees.safetensors")
    for name, words in [("mine", "mine is damaged"), ("forest", "give boosted, lbp, tree")]:
        (tmp_path / "run.yaml").write_text(f"method: glands\nglands: {{classifier: {name}}}")
        with pytest.raises(wsiseg.UsageError, match=words):
            wsiseg.segment(tmp_path, tmp_path / "out", config=tmp_path / "run.yaml")


@pytest.mark.parametrize("name", ["boosted", "tree", "lbp"])
def test_a_bundled_classifier_is_what_its_config_says(name):
    file = CONFIGS / ("glands.yaml" if name == "boosted" else f"glands-{name}.yaml")
    config, card = GlandTraining(**read_yaml(file)), load_classifier(name).card
    assert (card.features, card.classifier) == (config.features, config.classifier)


def test_the_default_classifier_on_the_glas_test_images(data):
    settings = GlandTraining(**read_yaml(CONFIGS / "glands.yaml"))
    images = gland_images(load_glas(data / "glas", "test").examples, settings)
    assert pixel_dice(load_classifier(), images) >= 0.85
