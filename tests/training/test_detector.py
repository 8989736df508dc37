"""`train` for `method: tissue`."""

import json

import pytest
from PIL import Image

import wsiseg
from tests.support import segment_here
from wsiseg.batch.selection import choose_foreground
from wsiseg.batch.settings import load_settings
from wsiseg.datasets.synthetic import Drawing, ellipse
from wsiseg.errors import UsageError

CONFIG = """
method: tissue
data: [{name: drawn, folder: slides, mpp: 8, held_out: [%s]}]
patch_px: 64
steps: 60
"""


@pytest.fixture
def config(tmp_path):
    (tmp_path / "slides").mkdir()
    for seed in range(3):
        drawing = Drawing(2000, 2000, ellipse(1000, 1000, 700, 300 + 100 * seed), seed=seed)
        Image.fromarray(drawing.paint(8)).save(tmp_path / "slides" / f"{seed}.png")
    (tmp_path / "train.yaml").write_text(CONFIG % "2.png")
    return tmp_path / "train.yaml"


def test_a_trained_detector_finds_tissue_on_a_slide_that_it_never_saw(tmp_path, config):
    wsiseg.train(config, tmp_path / "own")
    card = json.loads((tmp_path / "own" / "card.json").read_text())
    assert card["trained_on"] == {"drawn": ["0.png", "1.png"]}
    assert card["labels"].startswith("Model-labelled")
    (tmp_path / "run.yaml").write_text("tissue_detector: own\n")
    tissue = choose_foreground(load_settings(tmp_path / "run.yaml", {}), [])
    assert tissue.detector.folder == tmp_path / "own"
    result = segment_here(
        tmp_path / "slides" / "2.png", tmp_path / "out", tissue=tissue, stated_mpp=8
    )
    assert result.summary.tissue_mm2 == pytest.approx(1.0996, rel=0.05)


def test_mistakes_are_named(tmp_path, config):
    config.write_text(CONFIG % "none.png")
    with pytest.raises(UsageError, match="held_out"):
        wsiseg.train(config, tmp_path / "own")
    with pytest.raises(UsageError, match="no tissue detector"):
        wsiseg.segment(
            tmp_path / "slides", tmp_path / "out", method="tissue", tissue_detector=tmp_path
        )
