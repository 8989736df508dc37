import numpy as np
import pytest
import shapely

from tests.support import assert_same_arrays, segment_here
from wsiseg.batch.choices import choose_methods
from wsiseg.batch.settings import Settings
from wsiseg.datasets.drawn import Drawing, ellipse
from wsiseg.models.cpu import CpuRuntime

LESIONS = shapely.union_all([ellipse(600, 600, 250), ellipse(2900, 2300, 40)])


@pytest.fixture(scope="module")
def mostly_normal(tmp_path_factory):
    drawing = Drawing(3701, 3003, ellipse(1850, 1500, 2000, 1900), LESIONS)
    return drawing.write(tmp_path_factory.mktemp("slides") / "a.svs", mpp=1)


def test_fast_finds_the_same_tumour_in_fewer_windows(tmp_path, mostly_normal, monkeypatch):
    counts, labels, run = [], [], CpuRuntime.run
    monkeypatch.setattr(CpuRuntime, "run", lambda *given: counts[-1].append(1) or run(*given))
    for fast in (False, True):
        counts.append([])
        methods = choose_methods(Settings(model="demo", fast=fast))
        result = segment_here(mostly_normal, tmp_path / f"{fast}", *methods)
        labels.append(result.layer("demo").compute())
        assert result.summary.unfamiliar_mm2 == 0
    assert labels[0][1150, 1450] == 1
    np.testing.assert_array_equal(*labels)
    assert len(counts[1]) < 0.6 * len(counts[0])


def test_fast_does_not_depend_on_the_block_size(tmp_path, mostly_normal):
    methods = choose_methods(Settings(model="demo", fast=True))
    for size in (576, 2048):
        segment_here(mostly_normal, tmp_path / f"{size}", *methods, block_px=size)
    assert_same_arrays(tmp_path / "576", tmp_path / "2048")
