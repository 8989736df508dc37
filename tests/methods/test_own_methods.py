"""Methods from outside the package: a file, an installed package, a class and a function."""

import json
import shutil
import subprocess
import sys
import threading
from pathlib import Path

import cv2
import numpy as np
import pytest
from skimage.measure import label

import wsiseg
from tests.support import assert_same_arrays, read_csv, run, small_drawing, with_startup_code
from wsiseg.methods.code_hash import UNKNOWN, code_hash
from wsiseg.testing import check_method
from wsiseg.viewer.scene import Scene

EXAMPLE = Path(__file__).parents[2] / "examples" / "dark_spots.py"
RGB = small_drawing().paint(2)
LIMIT = 150


def dark(rgb):
    return rgb[..., 0] < LIMIT


def here(out, method, **options):
    return wsiseg.segment(RGB, out, method=method, mpp=2, workers=0, **options)


def test_one_short_file_appears_everywhere_and_is_measured_again_without_its_code(tmp_path, slide):
    assert len(EXAMPLE.read_text().splitlines()) < 40
    file, out = shutil.copy(EXAMPLE, tmp_path), tmp_path / "out"
    small_drawing(1).write(tmp_path / "b.svs", 1)
    (tmp_path / "list.csv").write_text(f"path,case,spots_per_mm2\n{slide},A,mine\nb.svs,A,too\n")
    done = run(
        "segment",
        tmp_path / "list.csv",
        "--method",
        file,
        "--set",
        "spots.contrast=50",
        "--out",
        out,
    )
    assert (done.returncode, "spots per mm² " in done.stdout) == (0, True)
    Path(file).unlink()
    before, [case] = read_csv(out / "slides.csv"), read_csv(out / "cases.csv")
    wsiseg.report(out)
    assert read_csv(out / "slides.csv") == before
    assert [row["list_spots_per_mm2"] for row in before] == ["too", "mine"]
    results = [wsiseg.open_result(out / row["slide"]) for row in before]
    count = sum(len(each.tables["spots"]) for each in results)
    assert float(case["spots_per_mm2"]) == pytest.approx(count / float(case["tissue_mm2"]))
    assert count > 1000
    assert results[0].summary.provenance.methods["spots"].settings["contrast"] == 50
    for page in (out / "index.html", results[0].folder / "report.html"):
        assert "Spots per mm²" in page.read_text()
    scene = Scene(results[0])
    assert [it["name"] for it in scene.describe()["layers"] if it["shown"]] == ["spots"]
    scene.close()
    [exported] = wsiseg.export(results[0].folder, "geojson", tmp_path)
    assert len(json.loads(exported.read_text())["features"]) == len(results[0].tables["spots"])


def test_another_package_registers_its_method(tmp_path, slide):
    environment = with_startup_code(site := tmp_path / "site", "")
    shutil.copy(EXAMPLE, site)
    (about := site / "spots-1.dist-info").mkdir()
    (about / "METADATA").write_text("Metadata-Version: 2.1\nName: spots\nVersion: 1\n")
    points = "[wsiseg.methods]\nspots = dark_spots:DarkSpots\nbroken = no_such_module:It\n"
    (about / "entry_points.txt").write_text(points)
    assert "spots.contrast=40" in run("method", "list", env=environment).stdout
    (tmp_path / "a.yaml").write_text("method: spots\nspots: {contrast: 255}\nworkers: 0\n")
    command = "segment", slide, "--config", tmp_path / "a.yaml", "--out", tmp_path / "out"
    assert "spots per mm² 0," in run(*command, env=environment).stdout.replace("\n", ",")


def test_a_function_gives_what_it_gives_on_the_whole_picture(tmp_path):
    def classes(rgb):
        return np.digitize(-cv2.blur(rgb[..., 0], (7, 7)).astype(int), [-205, -165])

    names = ["stroma", "<b>mixed", "tumour"]
    method = wsiseg.from_function(classes, name="f", mpp=2, classes=names, margin_um=6)
    outcome = here(tmp_path, method, block_px=192)
    [result] = outcome.results.values()
    expected = classes(RGB) * result.layer("tissue").compute()
    np.testing.assert_array_equal(result.layer("f"), expected)
    assert outcome.table.f_tumour_mm2[0] == pytest.approx((expected == 2).sum() * 4e-6)
    assert "<b>mixed" not in (tmp_path / "index.html").read_text()


def test_a_functions_objects_stay_whole_across_windows(tmp_path):
    def blobs(rgb):
        return label(cv2.blur(rgb[..., 0], (5, 5)) < 175, connectivity=1)

    method = wsiseg.from_function(blobs, name="f", mpp=2, objects=True, margin_um=4)
    [result] = here(tmp_path, method, block_px=320).results.values()
    expected = label((blobs(RGB) > 0) & (result.layer("tissue").compute() > 0), connectivity=1)
    np.testing.assert_array_equal(result.layer("f"), expected)
    assert result.summary.figures["f_count"].value == expected.max() > 50


def test_even_a_function_with_its_own_threshold_keeps_the_contract():
    check_method(wsiseg.from_function(lambda rgb: rgb[..., 0] < rgb.mean(), name="f", mpp=1))


def test_changed_code_or_values_are_never_resumed(tmp_path, monkeypatch):
    method = wsiseg.from_function(dark, name="f", mpp=2)
    area = here(tmp_path, method).rows[0]["f_mm2"]
    assert here(tmp_path, wsiseg.from_function(dark, name="f", mpp=2)).ok
    monkeypatch.setitem(globals(), "LIMIT", 200)
    assert (
        "the code of 'f', or a value that it uses, has changed"
        in here(tmp_path, method).rows[0]["reason"]
    )
    assert here(tmp_path, method, overwrite=True).rows[0]["f_mm2"] > 1.5 * area


def test_what_cannot_be_identified_is_recomputed_and_stays_in_this_process(tmp_path):
    lock, calls = threading.Lock(), []

    def locked(rgb):
        with lock:
            calls.append(threading.current_thread())
        return dark(rgb)

    method = wsiseg.from_function(locked, name="f", mpp=2)
    assert here(tmp_path, method).ok
    once = len(calls)
    assert here(tmp_path, method).ok
    assert calls == [threading.main_thread()] * 2 * once
    with pytest.raises(wsiseg.UsageError, match=r"cannot be sent to the workers.*workers=0"):
        wsiseg.segment(RGB, tmp_path, method=method, mpp=2, workers=1)


def test_a_hash_follows_code_values_and_files_and_not_the_process(tmp_path):
    source = f"""
import numpy as np
class Helper:
    def factor(self):
        return 2
NAMES, TABLE = {{"a", "b", "c", "d"}}, np.arange(4)
def f(x, limit=3):
    return Helper().factor() * TABLE + len(NAMES) + len(open({str(tmp_path / "w.txt")!r}).read())
"""

    def hashed(text):
        exec(text, names := {"__name__": "cell"})
        return code_hash(names["f"])

    (tmp_path / "w.txt").write_text("1")
    first = hashed(source)
    assert not first.startswith(UNKNOWN)
    assert hashed(f"# moved\n\n{source}") == first
    script = f"{source}\nfrom wsiseg.methods.code_hash import code_hash\nprint(code_hash(f))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == first
    changes = [("return 2", "return 3"), ("(4)", "(5)"), ('"d"', '"e"'), ("limit=3", "limit=4")]
    assert len({first, *(hashed(source.replace(*change)) for change in changes)}) == 5
    (tmp_path / "w.txt").write_text("2")
    assert hashed(source) != first


def test_weights_reach_each_worker_once_from_a_script_without_a_main_guard(tmp_path, slide):
    (tmp_path / "script.py").write_text(f"""
import os, wsiseg
class Weights:
    def __init__(self):
        self.limit = 150
    def __setstate__(self, state):
        vars(self).update(state)
        with open("arrivals", "a") as file:
            print(os.getpid(), file=file)
weights = Weights()
method = wsiseg.from_function(lambda rgb: rgb[..., 0] < weights.limit, name="f", mpp=2)
assert wsiseg.segment({str(slide)!r}, "on workers", method=method, workers=2, block_px=128).ok
""")
    subprocess.run([sys.executable, "script.py"], cwd=tmp_path, check=True)
    arrivals = (tmp_path / "arrivals").read_text().split()
    assert 1 <= len(arrivals) == len(set(arrivals)) <= 2
    method = wsiseg.from_function(dark, name="f", mpp=2)
    wsiseg.segment(slide, tmp_path / "here", method=method, workers=0)
    assert_same_arrays(tmp_path / "here", tmp_path / "on workers")


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (lambda rgb: rgb[..., 0] / 255, "whole numbers or booleans, not float64"),
        (lambda rgb: dark(rgb) * 255, "2 classes, so it has no label 255"),
        (lambda rgb: dark(rgb)[1:], "needs an array of the shape"),
        (lambda rgb: dark(rgb) - 1, "cannot hold -1"),
        (lambda rgb: 1 / 0, "ZeroDivisionError"),
    ],
)
def test_a_wrong_answer_fails_the_slide_with_its_cause(tmp_path, function, cause):
    [row] = here(tmp_path, wsiseg.from_function(function, name="f", mpp=2)).rows
    assert (row["status"], cause in row["reason"]) == ("failed", True)


@pytest.mark.parametrize(
    ("said", "cause"),
    [
        ({"layers": [wsiseg.Layer("nuclei")]}, "cannot have the layer 'nuclei'"),
        ({"figures": [wsiseg.Figure("n", "N", "count")]}, "labels has no count"),
        ({"figures": [wsiseg.Figure("tumour_mm2", "T", "area")]}, "wsiseg's own columns"),
        ({"figures": [wsiseg.Figure("a", "A", "area", classes=("fat",))]}, "no class 'fat'"),
        ({"name": "tissue", "layers": [wsiseg.Layer("tissue")]}, "two layers"),
        ({"mpp": 0}, "needs an `mpp`"),
    ],
)
def test_a_wrong_description_is_refused_before_anything_is_written(tmp_path, said, cause):
    method = type("Own", (wsiseg.Method,), {"name": "a", "layers": [wsiseg.Layer("a")]} | said)
    with pytest.raises(wsiseg.UsageError, match=cause):
        here(tmp_path / "out", method)
    assert not (tmp_path / "out").exists()
