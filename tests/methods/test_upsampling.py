import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from wsiseg.geometry import Region
from wsiseg.methods.upsampling import upsampled, whole_answer
from wsiseg.models.hybrid import enlarge

images = st.builds(Region, st.just(0), st.just(0), st.integers(1, 150), st.integers(1, 150))


def logits_for(image):
    cells = image.coarser(4).shape
    return np.random.default_rng(image.shape).normal(0, 6, (4, *cells)).astype(np.float32)


@given(images)
def test_it_enlarges_as_training_does(image):
    logits = logits_for(image)
    expected = enlarge(torch.from_numpy(logits)[None], 4)[0, :, *image.slices]
    answer = whole_answer(logits, 3, image)
    np.testing.assert_allclose(answer["probabilities"], expected[:3].softmax(0), atol=3e-4)
    np.testing.assert_allclose(answer["boundary"], expected[3], atol=1e-3)


@given(images, st.integers(9, 70))
def test_tiles_equal_the_whole_to_the_last_bit(image, tile_px):
    logits = logits_for(image)
    whole = whole_answer(logits, 3, image)
    for tile, answer in upsampled(logits, image.coarser(4), 3, image.split(tile_px)):
        for name, values in answer.items():
            np.testing.assert_array_equal(values, whole[name][..., *tile.slices])


@pytest.mark.parametrize("values", [(0, 1e4, -1e4), (-500, 300, 200)])
def test_huge_logits_keep_their_order(values):
    logits = np.float32(values).reshape(3, 1, 1)
    answer = whole_answer(logits, 3, Region(0, 0, 1, 1))
    np.testing.assert_allclose(answer["probabilities"].ravel(), [0, 1, 0], atol=1e-30)
