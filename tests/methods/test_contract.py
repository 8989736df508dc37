"""Every built-in method keeps the contract, and the check notices one that does not."""

import cv2
import numpy as np
import pytest

import wsiseg
from wsiseg.testing import check_method


@pytest.mark.parametrize("name", ["tissue", "nuclei", "glands", "regions", "calcifications"])
def test_a_built_in_method(name):
    check_method(name, workers=2 if name == "nuclei" else 0)


def test_a_bundled_model():
    check_method(wsiseg.load_model("demo"))


def test_typed_objects():
    check_method(wsiseg.load_model("cells"), workers=0)


def test_an_imported_model(pixel):
    check_method(wsiseg.load_model(pixel), workers=0)


class Dark(wsiseg.Method):
    name, mpp, layers = "dark", 2, (wsiseg.Layer("dark"),)

    def apply(self, block):
        return cv2.blur(block.rgb[..., 0], (9, 9)) < 190


class OwnThreshold(Dark):
    margin_um = 8

    def apply(self, block):
        return block.rgb[..., 0] < block.rgb[..., 0].mean()


class Nothing(Dark):
    def apply(self, block):
        return np.zeros(block.region.shape, bool)


@pytest.mark.parametrize(
    ("method", "cause"),
    [
        (Dark, "'dark' differs .* wider `margin_um`"),
        (OwnThreshold, "differs"),
        (Nothing, "nothing"),
    ],
)
def test_a_method_that_breaks_it_is_noticed(method, cause):
    with pytest.raises(AssertionError, match=cause):
        check_method(method, workers=0)
