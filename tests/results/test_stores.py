import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
import zarr

import wsiseg
from tests.ome import validate_and_read
from tests.support import assert_same_arrays
from wsiseg.results import publishing
from wsiseg.results.cases import CASE_COLUMNS
from wsiseg.results.rows import SLIDE_COLUMNS
from wsiseg.results.summary import Summary


@pytest.mark.parametrize("name", ["tissue", "pixel", "pixel.probability"])
def test_independent_tools_validate_and_read_the_stores(segmented, name):
    result = wsiseg.open_result(segmented)
    layer = result.summary.layers[name]
    group = zarr.open_group(result.folder / layer.path, mode="r")
    kind = "Image" if layer.kind == "probabilities" else "ImageLabel"
    assert group.attrs["ome"]["version"] == "0.5"
    assert group["0"].shards is not None
    node = validate_and_read(result.folder / layer.path, "0.5", kind).nodes[0]
    assert [level.shape[-2:] for level in node.data] == [(550, 750), (275, 375)]
    assert node.metadata["axes"][-1]["unit"] == "micrometer"
    assert [level[0]["scale"][-1] for level in node.metadata["coordinateTransformations"]] == [2, 4]
    np.testing.assert_array_equal(node.data[0], result.layer(name))
    assert node.data[1].mean() == pytest.approx(node.data[0].mean(), rel=0.02)


def test_the_summary_records_how_it_was_made(segmented, pixel):
    summary = json.loads((segmented / "drawn.svs" / "summary.json").read_text())
    run = summary["provenance"]["methods"]["pixel"]
    assert (summary["format_version"], summary["status"]) == (3, "done")
    assert summary["layers"]["pixel"]["classes"] == ["background", "tumour"]
    assert sum(summary["class_mm2"].values()) == pytest.approx(summary["tissue_mm2"])
    assert run["settings"] == {
        "revision": 1,
        "model_hash": wsiseg.load_model(pixel).content_hash(),
        "precision": "fp32",
        "tta": False,
        "fast": False,
    }
    assert run["details"]["runtime"].startswith("openvino")
    assert run["versions"]["wsiseg"] == wsiseg.__version__


def test_tables_are_data_frames(segmented):
    result = wsiseg.open_result(segmented / "drawn.svs")
    assert result.tables["lesions"].area_mm2.sum() == pytest.approx(result.summary.tumour_mm2)
    assert result.tables["figures"].status.tolist() == ["done"]
    assert result.layers["tissue"].sum().compute() * 4e-6 == pytest.approx(
        result.summary.tissue_mm2
    )


def test_every_field_is_documented():
    manual = (Path(__file__).parents[2] / "docs" / "results.md").read_text()
    names = {
        re.sub("_(min|max)$", "", name)
        for name in (*SLIDE_COLUMNS, *CASE_COLUMNS, *Summary.model_fields)
    }
    assert {name for name in names if f"`{name}`" not in manual} == set()


@pytest.mark.parametrize("moves_made", range(5))
def test_publishing_that_was_cut_short_is_finished_later(
    segmented, tmp_path, monkeypatch, moves_made
):
    original, folder = segmented / "drawn.svs", tmp_path / "drawn.svs"
    shutil.copytree(original, folder)
    work = Path(shutil.copytree(original, publishing.work_folder(folder)))
    names = ["tissue.ome.zarr", "pixel.ome.zarr", "report.html", "summary.json"]
    rename, budget = Path.replace, iter(range(moves_made))
    with monkeypatch.context() as patch, pytest.raises(StopIteration):
        patch.setattr(publishing, "move", lambda path, target: (next(budget), rename(path, target)))
        publishing.publish(folder, publishing.Changes({it: work / it for it in names}, [], []))
    assert (folder / "summary.json").exists() == (moves_made == len(names))
    publishing.finish_all_publishing(tmp_path)
    assert_same_arrays(original, folder)
    assert not work.exists()


def test_the_summary_says_where_the_time_went(segmented):
    summary = wsiseg.open_result(segmented).summary
    assert min(dict(summary.seconds).values()) > 0
    by_method = sum(run.seconds.compute for run in summary.provenance.methods.values())
    assert summary.seconds.compute == pytest.approx(by_method)
