from collections import Counter

import numpy as np
import pytest
import tifffile
from hypothesis import given, settings
from hypothesis import strategies as st

import wsiseg
from tests.support import (
    assert_same_arrays,
    convolution_model,
    network,
    pixel_model,
    segment_here,
)
from wsiseg.datasets.synthetic import Drawing, ellipse
from wsiseg.methods.network import most_probable
from wsiseg.models.cpu import CpuRuntime
from wsiseg.slides.tiff_pages import Pieces


@settings(max_examples=12)
@given(
    size=st.tuples(st.integers(70, 420), st.integers(70, 420)),
    downsample=st.sampled_from([1, 0.8, 1.37, 2, 2.485]),
    window=st.integers(24, 100),
    overlap=st.floats(0, 0.6),
    block_px=st.sampled_from([64, 128, 192]),
)
def test_a_per_pixel_model_tiled_equals_it_whole(
    tmp_path_factory, size, downsample, window, overlap, block_px
):
    folder, rng = tmp_path_factory.mktemp("case"), np.random.default_rng(size)
    rgb = rng.integers((150, 40, 130), (220, 120, 200), (*size, 3), dtype=np.uint8)
    tifffile.imwrite(folder / "a.tif", rgb, tile=(48, 80))
    weights, stride = rng.normal(0, 9, (3, 3, 1, 1)), max(1, round(window * (1 - overlap)))
    bias = -weights[..., 0, 0] @ rgb.mean((0, 1)) / 255
    model = convolution_model(
        folder / "m", weights, bias, ["a", "b", "c"], downsample, window, stride
    )
    result = segment_here(
        folder / "a.tif", folder / "out", network(model), stated_mpp=1.0, block_px=block_px
    )

    with wsiseg.open_slide(folder / "a.tif", mpp=1.0) as slide:
        canvas = slide.grid(downsample).region
        side = max(canvas.shape)
        whole = slide.read(wsiseg.Region(0, 0, side, side), downsample)
    card = wsiseg.load_model(model).card.model_copy(update={"window_px": side})
    expected = CpuRuntime(model / "model.onnx", card).run(whole[None])["probabilities"][0][
        :, *canvas.slices
    ]
    np.testing.assert_array_equal(result.layer("m"), most_probable(expected))
    np.testing.assert_allclose(result.layer("m.probability"), expected * 255, atol=0.501)


def test_windows_passed_between_blocks_change_nothing(tmp_path, monkeypatch, slide):
    segment_here(slide, tmp_path / "whole", network("demo"))
    runs, run = [], CpuRuntime.run
    monkeypatch.setattr(
        CpuRuntime,
        "run",
        lambda self, windows: runs.append(windows.tobytes()) or run(self, windows),
    )
    segment_here(slide, tmp_path / "blocks", network("demo"), block_px=128)
    assert_same_arrays(tmp_path / "whole", tmp_path / "blocks")
    assert len(runs) == len(set(runs))


def test_a_block_decodes_each_strip_of_a_wide_slide_once(tmp_path, monkeypatch):
    rgb = np.full((512, 20_000, 3), 242, np.uint8)
    for left in (50, 700, 1400):
        rgb[:, left : left + 200] = 220, 120, 190
    tifffile.imwrite(tmp_path / "a.tif", rgb, rowsperstrip=8, compression="zlib")
    model = pixel_model(tmp_path / "m", window=384, stride=192)
    segment_here(tmp_path / "a.tif", tmp_path / "out", stated_mpp=2.0)
    strips, decode = [], Pieces.decode
    monkeypatch.setattr(
        Pieces, "decode", lambda *given, **more: strips.append(given[2]) or decode(*given, **more)
    )
    segment_here(tmp_path / "a.tif", tmp_path / "out", network(model), stated_mpp=2.0)
    assert max(Counter(strips).values()) == 2, "once for the survey, and once for the block"


def test_glass_carries_no_label_and_a_lumen_does(tmp_path):
    drawing = Drawing(1500, 1100, ellipse(750, 550, 500).difference(ellipse(750, 550, 100)))
    everywhere = convolution_model(
        tmp_path / "all", np.zeros((2, 3, 1, 1)), [0, 9], ["no", "tumour"], 1.3, 96, 64
    )
    result = segment_here(
        drawing.write(tmp_path / "a.svs", 1), tmp_path / "out", network(everywhere)
    )
    assert result.summary.tumour_mm2 == pytest.approx(np.pi * 0.25, rel=0.005)
