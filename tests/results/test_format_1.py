"""`format_1.tar.xz` holds a drawn slide and the output folder that commit 7e55614 made of it.

It was written by `wsiseg segment drawn.svs --model demo --out out`. The log, the report and the
overlay were left out for their size.
"""

import json
import shutil
import tarfile
from pathlib import Path

import pytest

import wsiseg
from tests.support import all_arrays, read_csv, run
from wsiseg.results.summary import FORMAT_VERSION


@pytest.fixture
def out(tmp_path):
    with tarfile.open(Path(__file__).with_name("format_1.tar.xz")) as archive:
        archive.extractall(tmp_path)
    return tmp_path / "out"


def assert_holds(now, before):
    """Every value that was stored is still there."""
    if isinstance(before, dict):
        for key, value in before.items():
            assert_holds(now[key], value)
    elif isinstance(before, list):
        for pair in zip(now, before, strict=True):
            assert_holds(*pair)
    else:
        assert now == before


def test_it_opens_whole_and_is_exported(out, tmp_path):
    result, stored = wsiseg.open_result(out), (out / "drawn.svs" / "summary.json").read_text()
    assert_holds(result.summary.model_dump(mode="json"), json.loads(stored))
    assert result.tables["figures"].format_version.tolist() == [1]
    assert result.tables["lesions"].confidence.tolist() == [None]
    assert result.tables["possible_lesions"].empty
    assert all_arrays(out)["demo", 0].sum() * 4e-6 == pytest.approx(result.summary.tumour_mm2)
    [path] = wsiseg.export(out, "geojson", tmp_path)
    assert '"name":"tumour"' in path.read_text()


@pytest.mark.parametrize("command", ["report", "segment"])
def test_it_is_measured_anew_with_the_same_figures(out, command):
    [before] = read_csv(out / "slides.csv")
    if command == "report":
        wsiseg.report(out)
    else:
        assert wsiseg.segment(out.with_name("drawn.svs"), out, method="tissue", workers=1).ok
    [now] = read_csv(out / "slides.csv")
    assert_holds(now, before | {"format_version": str(FORMAT_VERSION), "path": now["path"]})
    assert wsiseg.open_result(out).summary.lesions[0].confidence > 0.9


def test_a_rerun_says_that_the_model_has_changed_and_how_to_recompute(out, tmp_path):
    model = shutil.copytree(wsiseg.load_model("demo").folder, tmp_path / "demo")
    with (model / "card.json").open("a") as card:
        card.write("\n")
    command = "segment", tmp_path / "drawn.svs", "--model", model, "--out", out, "--workers", 1
    refused = run(*command)
    assert refused.returncode == 1
    assert "the model 'demo' has changed" in refused.stderr
    assert "add --overwrite to recompute" in refused.stderr
    assert wsiseg.open_result(out).summary.format_version == 1
    assert run(*command, "--overwrite").returncode == 0
    assert wsiseg.open_result(out).summary.format_version == FORMAT_VERSION
