import numpy as np
import pytest

from wsiseg.stains import REFERENCE, Stains, estimate_stains, normalise_stains, separate_stains

OTHER = Stains((232, 228, 236), (0.65, 0.70, 0.296), (0.10, 0.95, 0.296), (1.4, 0.7))


def amounts(seed=0):
    """Patches of each stain alone and of both."""
    rng = np.random.default_rng(seed)
    return rng.random((200, 200, 2)) * (rng.random((200, 200, 2)) < 0.6)


def stained(shares, stains):
    density = shares * stains.strongest @ stains.mixing.T
    return (np.add(stains.glass, 1) * np.exp(-density) - 1).round().astype(np.uint8)


@pytest.mark.parametrize("stains", [REFERENCE, OTHER])
def test_known_stains_are_found_and_separated(stains):
    rgb = stained(amounts(), stains)
    found = estimate_stains(rgb, stains.glass)
    np.testing.assert_allclose(found.mixing, stains.mixing, atol=0.025)
    np.testing.assert_allclose(separate_stains(rgb, found), amounts() * stains.strongest, atol=0.1)


def test_one_tissue_stained_in_two_ways_normalises_to_one_picture():
    usual, other = stained(amounts(), REFERENCE), stained(amounts(), OTHER)
    normalised = normalise_stains(other, estimate_stains(other, OTHER.glass))
    assert (
        np.abs(normalised - usual.astype(int)).mean()
        < 3
        < np.abs(other - usual.astype(int)).mean() / 5
    )


@pytest.mark.parametrize("level", [0, 128, 240, 255])
def test_a_blank_image_has_usable_stains(level):
    rgb = np.full((50, 50, 3), level, np.uint8)
    found = estimate_stains(rgb)
    assert np.isfinite(separate_stains(rgb, found)).all()
    assert level < 240 or normalise_stains(rgb, found).min() > 230


@pytest.mark.parametrize("present", [0, 1])
def test_a_stain_that_is_absent_is_not_made_up(present):
    rgb = stained(amounts() * np.eye(2)[present], OTHER)
    found = estimate_stains(rgb, OTHER.glass)
    restained = separate_stains(normalise_stains(rgb, found), REFERENCE)
    assert np.abs(restained[..., 1 - present]).max() < 0.2 < 0.9 < restained[..., present].max()
