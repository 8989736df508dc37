import shutil

import numpy as np
import pytest
import shapely

from tests.support import assert_same_arrays, convolution_model, segment_here
from wsiseg.batch.selection import choose_methods
from wsiseg.batch.settings import Settings
from wsiseg.datasets.synthetic import Drawing, ellipse
from wsiseg.errors import UsageError
from wsiseg.evaluation.metrics import dice
from wsiseg.models.cpu import CpuRuntime
from wsiseg.models.folder import BUNDLED

LESIONS = shapely.union_all([ellipse(600, 600, 250), ellipse(2900, 2300, 40)])


@pytest.fixture(scope="module")
def mostly_normal(tmp_path_factory):
    drawing = Drawing(3701, 3003, ellipse(1850, 1500, 2000, 1900), LESIONS)
    return drawing.write(tmp_path_factory.mktemp("slides") / "a.svs", mpp=1)


@pytest.fixture(params=["demo", "imported"])
def model(request, tmp_path):
    if request.param == "demo":
        return "demo"
    # Averaged over so many pixels, the nuclei of drawn stroma do not pass for tumour.
    weights = np.zeros((2, 3, 15, 15))
    weights[1, 0] = -200 / 15**2
    return convolution_model(tmp_path / "m", weights, [0, 145], ["no", "tumour"], 2, 129, 97)


def test_fast_finds_the_same_tumour_in_fewer_windows(tmp_path, mostly_normal, model, monkeypatch):
    counts, labels, run = [], [], CpuRuntime.run
    monkeypatch.setattr(CpuRuntime, "run", lambda *given: counts[-1].append(1) or run(*given))
    for fast in (False, True):
        counts.append([])
        [method] = choose_methods(Settings(model=model, fast=fast))
        result = segment_here(mostly_normal, tmp_path / f"{fast}", method)
        labels.append(result.layer(method.name).compute() > 0)
        assert result.summary.unfamiliar_mm2 == (0 if model == "demo" else None)
    assert labels[0][1150, 1450] and labels[1][1150, 1450]
    assert dice(*labels) > 0.995
    assert len(counts[1]) < 0.6 * len(counts[0])


def test_fast_does_not_depend_on_the_block_size(tmp_path, mostly_normal, model):
    methods = choose_methods(Settings(model=model, fast=True))
    for size in (320, 2048):
        segment_here(mostly_normal, tmp_path / f"{size}", *methods, block_px=size)
    assert_same_arrays(tmp_path / "320", tmp_path / "2048")


def test_fast_still_refuses_tissue_that_the_model_does_not_know(tmp_path, mostly_normal):
    methods = choose_methods(Settings(model="colon", fast=True))
    assert segment_here(mostly_normal, tmp_path, *methods).summary.status == "out_of_domain"


def test_fast_needs_the_model_s_own_scout(tmp_path):
    folder = shutil.copytree(BUNDLED / "demo", tmp_path / "m")
    shutil.rmtree(folder / "scout")
    with pytest.raises(UsageError, match="no scout; set `scout_steps`"):
        choose_methods(Settings(model=folder, fast=True))
    shutil.copytree(BUNDLED / "colon" / "scout", folder / "scout")
    with pytest.raises(UsageError, match="belongs to another model"):
        choose_methods(Settings(model=folder, fast=True))
