"""Every expected value here is worked by hand from the definitions in docs/evaluation.md."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from wsiseg.evaluation import metrics
from wsiseg.evaluation.intervals import bootstrap, pooled


def row(text):
    """A map one pixel high, with a digit for each id."""
    return np.array([[0 if each == "." else int(each) for each in text]])


def glands(*pairs):
    figures = metrics.gland_figures(pooled([metrics.gland_tally(*pair) for pair in pairs]))
    return pytest.approx(list(figures.values()))


@pytest.mark.parametrize(
    ("found", "truth", "f1", "dice", "hausdorff"),
    [
        ("....", "....", 1, 1, 0),
        ("....", "11..", 0, 0, 17**0.5),
        ("11..", "....", 0, 0, 17**0.5),
        ("22.1", "11.2", 1, 1, 0),
        # Exactly half of the partner is not more than half.
        ("11..", "1111", 0, 2 / 3, 2),
        ("111.", "1111", 1, 6 / 7, 1),
        # One blob over two glands: it partners the larger, and both partner it.
        (
            "1111111",
            "1111.22",
            2 / 3,
            (8 / 11 + (4 * 8 / 11 + 2 * 4 / 9) / 6) / 2,
            (3 + 22 / 6) / 2,
        ),
        # Without a partner, the distance is to the nearest object.
        ("11.....3", "11..2...", 1 / 2, 2 / 3, 1),
    ],
)
def test_gland_scores(found, truth, f1, dice, hausdorff):
    assert [f1, dice, hausdorff] == glands((row(found), row(truth)))


def test_weights_and_counts_are_pooled_over_images():
    right, missed = (row("111111"), row("111111")), (row("..."), row("11."))
    assert glands(right, missed) == [2 / 3, (1 + 6 / 8) / 2, (2 * 10**0.5 / 8) / 2]


def test_more_than_255_objects_stay_apart():
    truth = np.arange(1, 601).reshape(20, 30).repeat(2, 0).repeat(2, 1)
    found = np.where(truth <= 300, truth + 70_000, 0)
    figures = metrics.gland_figures(metrics.gland_tally(found, truth, hausdorff=False))
    assert figures == pytest.approx({"object_f1": 2 / 3, "object_dice": 0.75})
    assert metrics.nuclei_scores(found, truth) == pytest.approx({"aji": 0.5, "pq": 2 / 3})


@given(st.integers(0, 999))
def test_hausdorff_equals_the_largest_nearest_distance(seed):
    one, other = np.random.default_rng(seed).random((2, 9, 13)) < 0.1
    one[0, 0] = other[4, 4] = True
    apart = np.linalg.norm(np.argwhere(one)[:, None] - np.argwhere(other), axis=2)
    figures = metrics.gland_figures(metrics.gland_tally(one * 1, other * 1))
    assert figures["object_hausdorff"] == pytest.approx(max(apart.min(0).max(), apart.min(1).max()))


@pytest.mark.parametrize(
    ("found", "truth", "aji", "pq"),
    [
        ("....", "....", 1, 1),
        ("....", "11..", 0, 0),
        ("111..3", "1111..", 3 / 5, 0.75 / 1.5),
        # Both nuclei take the blob, and only the larger passes an IoU of a half.
        ("1111111", "1111.22", 6 / 14, (4 / 7) / 1.5),
        ("11..", "1111", 1 / 2, 0),
    ],
)
def test_nuclei_scores(found, truth, aji, pq):
    assert metrics.nuclei_scores(row(found), row(truth)) == pytest.approx({"aji": aji, "pq": pq})


def test_pixel_scores():
    tally = metrics.pixel_tally("pixel", row("111..") > 0, row(".1111") > 0)
    assert metrics.pixel_figures("pixel", tally) == {"pixel_dice": 4 / 7, "pixel_jaccard": 2 / 5}
    assert metrics.dice(row("..") > 0, row("..") > 0) == 1


@pytest.mark.parametrize(
    ("jaccard", "error", "scores"),
    [(0.6499, 0, (0, 0)), (0.65, 0, (0.65, 0.65)), (0.8, -0.1, (0.8, 0.72))],
)
def test_paip_scores(jaccard, error, scores):
    assert metrics.paip_scores(jaccard, error) == pytest.approx(scores)


def test_the_interval_of_a_mean_is_about_two_standard_errors_each_way():
    tallies = [{"sum": n % 2, "count": 1} for n in range(400)]
    intervals = bootstrap(tallies, lambda total: {"mean": total["sum"] / total["count"]})
    assert intervals["mean"] == pytest.approx((0.451, 0.549), abs=0.006)
