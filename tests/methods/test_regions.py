"""Region-graph segmentation as a function of an array."""

import doctest

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from skimage import measure, morphology

from benchmarks.regions import majority_accuracy
from wsiseg.methods.regions import segmentation
from wsiseg.methods.regions.graph import Graph
from wsiseg.methods.regions.segmentation import segment_regions
from wsiseg.methods.regions.settings import RegionSettings
from wsiseg.methods.regions.thresholds import find_thresholds
from wsiseg.methods.regions.watershed import colour_gradient, find_basins

SHAPES = st.tuples(st.integers(1, 24), st.integers(1, 24))


def noisy(image, deviation, seed=0):
    return np.random.default_rng(seed).normal(image, deviation).round().clip(0, 255).astype("u1")


def histogram(*classes):
    samples = [noisy(np.full(count, mean), deviation) for mean, deviation, count in classes]
    return np.bincount(np.concatenate(samples), minlength=256)


def test_the_example():
    assert doctest.testmod(segmentation) == (0, 3)


@given(st.integers(70, 180), st.floats(0, 20), st.integers(100, 50_000))
def test_one_gaussian_gets_no_threshold(mean, deviation, count):
    assert find_thresholds(histogram((mean, deviation, count)), count) == ()


def test_each_valley_gets_one_threshold():
    low, high = find_thresholds(histogram((50, 8, 500), (120, 10, 9000), (200, 5, 3000)), 5000)
    assert 65 < low < 95 and 150 < high < 190


@pytest.mark.parametrize(("mean", "deviation"), [(128, 0), (128, 2), (128, 40), (250, 8)])
def test_a_flat_noisy_image_is_one_region(mean, deviation):
    assert (segment_regions(noisy(np.full((300, 300, 3), mean), deviation)) == 1).all()


def test_so_is_one_with_dead_pixels():
    is_alive = np.random.default_rng(0).random((300, 300, 1)) > 0.02
    assert (segment_regions(noisy(np.full((300, 300, 3), 128), 2) * is_alive) == 1).all()


@pytest.mark.parametrize("deviation", [0, 6])
def test_cells_that_differ_in_one_channel_each_are_told_apart(deviation):
    truth = np.zeros((150, 200), np.uint8)
    for label, centre, radius in [(1, (60, 70), 45), (2, (60, 70), 20), (3, (130, 70), 30)]:
        cv2.circle(truth, centre, radius, label, -1)
    truth[130:133, 20:23] = 4
    colours = np.array([(220,) * 3, (150, 220, 220), (150, 120, 220), (220, 220, 140), (9,) * 3])
    regions = segment_regions(noisy(colours[truth], deviation))
    assert regions.max() == 4
    assert regions[131, 21] == regions[0, 0]
    assert majority_accuracy(regions, truth) > 0.99


@given(SHAPES.flatmap(lambda shape: arrays(np.uint8, (*shape, 3), elements=st.integers(0, 5))))
def test_each_minimum_of_the_gradient_has_one_connected_basin(rgb):
    basins = find_basins(rgb, np.ones(rgb.shape[:2], bool))
    walled = np.pad(colour_gradient(rgb), 1, constant_values=255)
    minima = measure.label(morphology.local_minima(walled, connectivity=1), connectivity=1)
    inside = minima[1:-1, 1:-1] > 0
    assert basins.min() == 1
    assert minima.max() == len(np.unique(basins[inside])) == basins.max()
    assert measure.label(basins, connectivity=1).max() == basins.max()


@given(st.integers(0, 999), SHAPES, st.integers(1, 200))
def test_regions_are_connected_tile_the_mask_and_are_small_only_when_alone(seed, shape, least):
    random = np.random.default_rng(seed)
    rgb = random.choice(np.uint8([30, 200]), (*shape, 3)).repeat(4, 0).repeat(4, 1)
    mask = (random.random(shape) < 0.8).repeat(4, 0).repeat(4, 1)
    regions = segment_regions(rgb, RegionSettings(min_area_px=least), mask)
    np.testing.assert_array_equal(regions > 0, mask)
    assert measure.label(regions, connectivity=1).max() == regions.max()
    graph = Graph.of(regions, rgb)
    one, other = graph.links.nonzero()
    assert (graph.areas[one[one != other]] >= least).all()


def test_cells_of_one_colour_are_parted_by_the_edge_between_them():
    rgb = np.full((150, 220, 3), 230, np.uint8)
    for centre in ((70, 75), (150, 75)):
        cv2.circle(rgb, centre, 45, (180, 110, 150), -1)
    # A thin bright line parts them, but for a gap through which one would leak into the other.
    rgb[:70, 110] = rgb[73:, 110] = rgb[:70, 111] = rgb[73:, 111] = 230
    regions = segment_regions(noisy(rgb, 2))
    assert len({regions[75, 70], regions[75, 150], regions[0, 0]}) == 3


def test_opening_and_closing_on_a_chain():
    chain = Graph.of(np.arange(1, 10)[None], np.zeros((1, 9, 3)))
    values = np.array([0, 5, 5, 9, 5, 5, 5, 1, 5, 5])
    assert chain.opening(values)[1:].tolist() == [5, 5, 5, 5, 5, 5, 1, 5, 5]
    assert chain.closing(values)[1:].tolist() == [5, 5, 9, 5, 5, 5, 5, 5, 5]


def test_an_array_of_the_wrong_kind_is_refused():
    with pytest.raises(ValueError, match=r"uint8 RGB; got \(9, 9, 3\) float64"):
        segment_regions(np.zeros((9, 9, 3)))


def test_blood_cells(data):
    rows = []
    for path in sorted((data / "blood-cells").glob("*.bmp")):
        rgb = cv2.imread(str(path), cv2.IMREAD_COLOR_RGB)
        truth = cv2.imread(str(path.with_suffix(".png")), cv2.IMREAD_GRAYSCALE)
        regions = segment_regions(rgb)
        assert regions.max() <= 0.2 * find_basins(rgb, regions > 0).max()
        rows.append((regions.max(), majority_accuracy(regions, truth)))
    count, accuracy = np.mean(rows, axis=0)
    assert count <= 64 and accuracy >= 0.975
    assert min(right for _, right in rows) >= 0.9
