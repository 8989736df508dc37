"""Finding microcalcifications as a function of an array."""

import doctest

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.slides.films import MPP, drawn_film, grid_of_specks
from wsiseg.errors import SlideError
from wsiseg.methods.calcifications import detection
from wsiseg.methods.calcifications.breast import breast_mask
from wsiseg.methods.calcifications.detection import find_calcifications
from wsiseg.methods.calcifications.outlining import ALGORITHMS
from wsiseg.methods.calcifications.settings import CalcificationSettings
from wsiseg.methods.calcifications.specks import centres_of
from wsiseg.point_clusters import find_clusters, most_in_cm2

SPARSE, DENSE = grid_of_specks(10.1, 40.1, 3, 1), grid_of_specks(25.1, 60.1, 4, 4)
ALONE = [(10.1, 70.1)]


def test_the_example():
    assert doctest.testmod(detection) == (0, 4)


@pytest.mark.parametrize(
    ("algorithm", "mpp"), [*((name, MPP) for name in ALGORITHMS), ("flood-fill", 50)]
)
def test_drawn_specks_are_found_where_they_are_and_none_on_the_label(algorithm, mpp):
    film = drawn_film(SPARSE + DENSE + ALONE, mpp)
    found = find_calcifications(film, mpp, CalcificationSettings(algorithm=algorithm))
    assert [(it.specks_per_cm2, it.is_dense) for it in found.clusters] == [(16, True), (3, False)]
    assert (found.clusters[0].x_um, found.clusters[0].y_um) == pytest.approx((28100, 63100), abs=50)
    for place in SPARSE + DENSE + ALONE:
        assert np.linalg.norm(centres_of(found.specks) / 1000 - place, axis=1).min() < 0.15
    assert found.labels.max() == len(found.specks)
    if mpp == 50:
        assert [it.diameter_um for it in found.specks[:20]] == pytest.approx([350] * 20, rel=0.1)


@pytest.mark.parametrize("mpp", [50, MPP])
def test_vessels_and_coarse_calcifications_are_no_specks(mpp):
    film = drawn_film(mpp=mpp).astype(np.float32)
    marks = np.zeros_like(film)
    cv2.line(marks, (0, 30_000 // mpp), (60_000 // mpp, 90_000 // mpp), 1, 200 // mpp)
    for x_mm, y_mm in grid_of_specks(10, 70, 3, 1, step_mm=3):
        marks[y_mm * 1000 // mpp, x_mm * 1000 // mpp] = 2e6 / mpp**2
    marks = cv2.GaussianBlur(marks, (0, 0), 450 / mpp)
    assert find_calcifications(film + 100 * marks, mpp).clusters == []


def test_the_grey_scale_does_not_matter():
    film = drawn_film(DENSE)
    one, other = (find_calcifications(grey, MPP).labels for grey in (film, film * 16 + 100))
    np.testing.assert_array_equal(one > 0, other > 0)


def test_the_mask_holds_the_breast_but_no_label_that_touches_it():
    film = drawn_film()
    film[130:270, 250:380] = 3800
    breast = breast_mask(film, MPP)
    assert breast[150:400, 20:180].all()
    assert not breast[130:270, 250:].any() and not breast[:60].any() and not breast[:, :5].any()


def test_a_foggy_film_in_black_padding_has_the_same_mask():
    foggy = np.pad(drawn_film() + 1500, ((0, 0), (0, 200)))
    assert (breast_mask(foggy, MPP)[:, :400] != breast_mask(drawn_film(), MPP)).mean() < 0.005


def test_what_is_no_mammogram():
    assert find_calcifications(np.zeros((50, 50)), MPP).specks == []
    with pytest.raises(SlideError, match="background is bright"):
        find_calcifications(4095 - drawn_film(), MPP)
    with pytest.raises(SlideError, match=r"0\.2 µm/px.*20 to 250"):
        find_calcifications(drawn_film(), 0.2)
    with pytest.raises(ValueError, match=r"\(5, 5, 3\)"):
        find_calcifications(np.zeros((5, 5, 3)), MPP)


def test_fifteen_to_the_square_centimetre_is_not_yet_dense():
    [cluster] = find_clusters(np.multiply(DENSE[:15], 1000))
    assert (cluster.specks_per_cm2, cluster.is_dense) == (15, False)


@given(st.lists(st.tuples(st.integers(0, 25), st.integers(0, 25)), min_size=1, max_size=40))
def test_the_fullest_square_centimetre_and_the_least_that_a_cluster_holds(places_mm):
    places = np.array(places_mm)
    corners = np.indices((26, 26)).reshape(2, -1, 1).transpose(1, 2, 0)
    fullest = ((places >= corners) & (places <= corners + 10)).all(axis=2).sum(axis=1).max()
    assert most_in_cm2(places * 1000.0) == fullest
    assert all(cluster.specks_per_cm2 >= 3 for cluster in find_clusters(places * 1000.0))
