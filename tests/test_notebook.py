"""The Python interface, as someone at a prompt meets it."""

import inspect
import io
import pickle
import pydoc
import signal
import sys

import cv2
import dask.array
import numpy as np
import pytest
from PIL import Image

import wsiseg
from tests.support import assert_same_arrays, small_drawing


def test_the_public_names_are_listed_and_documented():
    assert {"segment", "Method", "from_torch", "tiles", "testing"} <= {*dir(wsiseg)}
    for name in wsiseg.__all__:
        assert inspect.getdoc(thing := getattr(wsiseg, name)), name
        assert not inspect.isfunction(thing) or "return" in thing.__annotations__
    assert "workers: int | None = None" in pydoc.render_doc(wsiseg.segment)
    assert "Outcome" in str(inspect.signature(wsiseg.segment).return_annotation)


def test_an_array_and_a_loaded_model_give_results_and_a_table(tmp_path, pixel, capsys, monkeypatch):
    monkeypatch.setitem(sys.modules, "ipykernel", sys)
    monkeypatch.setattr("wsiseg.progress.SECONDS_BETWEEN_REWRITES", 0)
    rgb, options = (
        small_drawing().paint(2),
        {"model": wsiseg.load_model(pixel), "mpp": 2, "workers": 0},
    )
    outcome = wsiseg.segment(rgb, tmp_path, block_px=256, **options)
    assert "segmenting: " in capsys.readouterr().out
    [result] = outcome.results.values()
    assert outcome.table.tumour_mm2.tolist() == [result.summary.tumour_mm2]
    assert repr(outcome).endswith(": 1 done>") and "tumour_mm2" in outcome._repr_html_()
    assert repr(result).endswith(": done; tissue, artefacts, pixel, pixel.probability>")
    assert Image.open(io.BytesIO(result._repr_png_())).width == 750
    lazy = wsiseg.segment(dask.array.from_array(rgb, 100), tmp_path, **options)
    assert lazy.results.keys() == outcome.results.keys()
    with pytest.raises(wsiseg.UsageError, match="no pixel size"):
        wsiseg.segment(rgb, tmp_path, model=pixel, workers=0)
    with pytest.raises(wsiseg.UsageError, match="wrap it with"):
        wsiseg.segment(rgb, tmp_path, method=np.sum, workers=0)


def test_a_slide_pickles_with_its_stated_pixel_size_and_shows_itself(tmp_path, slide):
    opened = pickle.loads(pickle.dumps(wsiseg.open_slide(slide, mpp=1)))
    assert repr(opened) == "<Slide drawn.svs: 3,000 x 2,200 px, 1 µm/px>"
    assert Image.open(io.BytesIO(opened._repr_jpeg_())).width == 800
    assert wsiseg.segment(opened, tmp_path, method="tissue", workers=0).rows[0]["mpp"] == 1


def test_no_workers_give_the_same_arrays_and_leave_the_process_alone(
    tmp_path, slide, pixel, segmented, monkeypatch
):
    monkeypatch.setattr("subprocess.Popen", None)
    before = cv2.getNumThreads(), signal.getsignal(signal.SIGINT)
    assert wsiseg.segment(
        slide, tmp_path, model=pixel, workers=0, device="cpu", hang_after_s=1e-9
    ).ok
    assert_same_arrays(tmp_path, segmented)
    assert (cv2.getNumThreads(), signal.getsignal(signal.SIGINT)) == before
