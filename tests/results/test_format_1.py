"""`format_1.tar.xz` holds a drawn slide and the output folder that commit 7e55614 made of it.

It was written by `wsiseg segment drawn.svs --model demo --out out`. The log, the report and the
overlay were left out for their size.

`format_1_batch.tar.xz` is by the same commit: an imported model, a list of one case with a missing
slide, and its output folder after `report`, with a bed for one slide and a setting for another.
"""

import json
import shutil
import tarfile
from functools import partial
from pathlib import Path

import pytest

import wsiseg
from tests.batch.laboratory import contents
from tests.support import all_arrays, network, read_csv, run, segment_here
from wsiseg.errors import SlideError, UsageError
from wsiseg.results.summary import FORMAT_VERSION


@pytest.fixture
def out(tmp_path):
    with tarfile.open(Path(__file__).with_name("format_1.tar.xz")) as archive:
        archive.extractall(tmp_path)
    return tmp_path / "out"


def unchanged_in_meaning(row):
    """The whole tumour is outlined in another way since format 3."""
    changed = "format_version", "whole_tumour_mm2", "tumour_burden"
    return {key: cell for key, cell in row.items() if not key.startswith(changed)}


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


def test_it_is_measured_anew_with_the_same_figures(out):
    [before] = read_csv(out / "slides.csv")
    wsiseg.report(out)
    [now] = read_csv(out / "slides.csv")
    assert_holds(now, unchanged_in_meaning(before) | {"path": now["path"]})
    assert now["format_version"] == str(FORMAT_VERSION)
    # Its one lesion is convex.
    assert float(now["tumour_burden"]) == pytest.approx(float(before["tumour_burden"]), rel=0.01)
    assert wsiseg.open_result(out).summary.lesions[0].confidence > 0.9


def test_a_rerun_says_that_the_model_has_changed_and_how_to_recompute(out, tmp_path):
    model = shutil.copytree(wsiseg.load_model("demo").folder, tmp_path / "demo")
    card = json.loads((model / "card.json").read_text())
    (model / "card.json").write_text(json.dumps(card | {"stride_px": card["stride_px"] - 64}))
    command = "segment", tmp_path / "drawn.svs", "--model", model, "--out", out, "--workers", 0
    refused = run(*command)
    assert refused.returncode == 1
    assert "the model 'demo' has changed" in refused.stderr
    assert "add --overwrite to recompute" in refused.stderr
    assert wsiseg.open_result(out).summary.format_version == 1
    assert run(*command, "--overwrite").returncode == 0
    assert wsiseg.open_result(out).summary.format_version == FORMAT_VERSION


def test_a_rerun_with_its_own_model_says_that_tissue_detection_has_changed(out, tmp_path):
    slide, before = tmp_path / "drawn.svs", all_arrays(out)
    with pytest.raises(SlideError, match="computes 'tissue' has changed"):
        segment_here(slide, out / "drawn.svs", network("demo"))
    segment_here(slide, out / "drawn.svs", network("demo"), overwrite=True)
    for layer in ("tissue", "demo"):
        # Processors round int8 differently.
        assert (all_arrays(out)[layer, 0] != before[layer, 0]).mean() < 1e-3


def test_its_folder_gains_a_record_with_nothing_lost(tmp_path):
    with tarfile.open(Path(__file__).with_name("format_1_batch.tar.xz")) as archive:
        archive.extractall(tmp_path)
    out = tmp_path / "out"
    before, theirs = read_csv(out / "slides.csv"), contents(out / "a.svs")
    [case] = read_csv(out / "cases.csv")
    wsiseg.report(out)
    for now, row in zip(read_csv(out / "slides.csv"), before, strict=True):
        assert_holds(now, {key: cell for key, cell in unchanged_in_meaning(row).items() if cell})
    assert [row["status"] for row in before] == ["done", "done", "failed"]
    assert read_csv(out / "slides.csv")[1]["min_lesion_area_um2"] == "1000"
    assert_holds(
        read_csv(out / "cases.csv")[0], {key: case[key] for key in ("slides", "tumour_mm2")}
    )
    assert read_csv(next(out.glob("slides.kept-*.csv"))) == before
    assert contents(out / "a.svs")[regions := out / "a.svs" / "regions.geojson"] == theirs[regions]
    assert wsiseg.load_model(tmp_path / "pixel").card.format_version == 1
    call = partial(wsiseg.segment, tmp_path / "list.csv", out, model=tmp_path / "pixel", workers=0)
    assert ["--overwrite" in row["reason"] for row in call().rows] == [True, True, False]
    assert [row["tumour_mm2"] for row in read_csv(out / "slides.csv")] == [
        row["tumour_mm2"] for row in before
    ]
    rows = call(overwrite=True).rows
    assert [row["status"] for row in rows] == ["done", "done", "failed"]
    assert [row["tumour_mm2"] for row in rows[:2]] == pytest.approx(
        [float(row["tumour_mm2"]) for row in before[:2]], rel=0.01
    )


def test_a_shard_that_it_has_lost_is_noticed(out):
    (out / "drawn.svs" / "demo.ome.zarr/0/c/0/0").unlink()
    with pytest.raises(UsageError, match=r"demo\.ome\.zarr is missing or damaged"):
        wsiseg.report(out)
