import json
import shutil

import pytest

import wsiseg
from tests.support import network, run
from wsiseg.errors import UsageError
from wsiseg.models.folder import BUNDLED


def test_import_list_and_show(tmp_path, pixel):
    options = ["--mpp", 1, "--window", 64, "--stride", 48, "--classes", "stroma, Tumor"]
    options += ["--mean", 0, "--std", "1,1,1"]
    assert (
        run("model", "import", pixel / "model.onnx", "--out", tmp_path / "own", *options).returncode
        == 0
    )
    assert json.loads(run("model", "show", tmp_path / "own").stdout)["tumour_classes"] == ["Tumor"]
    assert "Research only" in run("model", "list").stdout


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (
            {"classes": ["a", "b", "c"]},
            r"gives \[1, 2, 64, 64\], but the options need \[1, 3, 64, 64\]",
        ),
        ({"classes": ["tumour", "normal"]}, "--background"),
        ({"stride": 65}, "leave gaps"),
        ({"tumour_classes": ["cancer"]}, "not among the classes"),
        ({"graph": __file__}, "not an ONNX graph"),
    ],
)
def test_a_bad_import_leaves_nothing(tmp_path, pixel, change, cause):
    options = {
        "graph": pixel / "model.onnx",
        "mpp": 1,
        "window": 64,
        "stride": 64,
        "classes": ["a", "b"],
        "mean": 0,
        "std": 1,
    }
    with pytest.raises(UsageError, match=cause):
        wsiseg.import_model(out=tmp_path / "m", **options | change)
    assert not (tmp_path / "m").exists()


def test_int8_is_used_only_if_it_passed_its_check(tmp_path):
    folder = shutil.copytree(BUNDLED / "demo", tmp_path / "copy")
    assert network(folder).running.precision == "int8"
    card = folder / "card.json"
    card.write_text(card.read_text().replace('"passed": true', '"passed": false'))
    assert network(folder).running.precision == "fp32"
    with pytest.raises(UsageError, match="no int8 file that passed"):
        network(folder, "int8")
