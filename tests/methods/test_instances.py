import cv2
import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from wsiseg.geometry import Region
from wsiseg.methods.instances import MARGIN_PX, contacts, separate


def test_touching_objects_come_apart_and_keep_their_area():
    truth = np.zeros((120, 200), np.int32)
    truth[20:100, 20:90], truth[20:100, 90:170] = 1, 2
    found = separate(truth > 0, contacts(truth))
    assert len(np.unique(found)) == 3
    assert ((found == found[60, 50]) == (truth == 1)).mean() > 0.995
    assert ((found == found[60, 130]) == (truth == 2)).mean() > 0.995


def test_specks_go_and_small_holes_close():
    mask = np.zeros((120, 200), bool)
    mask[10:110, 10:110] = mask[50:56, 150:156] = True
    mask[50:60, 50:60] = False
    assert np.count_nonzero(separate(mask, np.zeros(mask.shape, bool))) == 100**2


@given(st.integers(0, 9999), st.integers(5, 40))
def test_a_block_with_its_margin_finds_what_the_whole_image_does(seed, grain_px):
    rng = np.random.default_rng(seed)
    noise = rng.normal(size=(320 // grain_px, 320 // grain_px, 2)).astype(np.float32)
    relief, ridges = cv2.split(cv2.resize(noise, (320, 320), interpolation=cv2.INTER_CUBIC))
    mask, boundary = relief > -0.4, np.abs(ridges) < 0.15
    core = Region(100, 100, 120, 120)
    area, seen = core.grown(MARGIN_PX), core.grown(1)
    whole = separate(mask, boundary)[seen.slices]
    block = separate(mask[area.slices], boundary[area.slices])[seen.within(area)]
    np.testing.assert_array_equal(block > 0, whole > 0)
    # A block may not know that two parts meet far away. The engine joins those.
    pairs = np.unique(np.stack([block.ravel(), whole.ravel()]), axis=1)
    assert len(set(pairs[0])) == pairs.shape[1]
