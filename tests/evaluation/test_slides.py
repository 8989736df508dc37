import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
import shapely
from playwright.sync_api import expect

import wsiseg
from tests import layouts
from tests.support import read_csv, run, small_drawing
from wsiseg.datasets.synthetic import ellipse
from wsiseg.errors import UsageError
from wsiseg.evaluation.slides import read_labelled_slides
from wsiseg.slides.outlines import rasterise


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Pictures without a pixel size, drawn at 2 µm/px."""
    folder, one = tmp_path_factory.mktemp("labelled"), small_drawing()
    two = replace(one, tumour=ellipse(400, 550, 160).union(ellipse(1100, 550, 160)))
    clear = replace(one, tumour=shapely.Polygon())
    drawings = {"a/HE": one, "b/HE": clear, "two": two, "clear": clear}
    for name, drawing in drawings.items():
        rgb, grid = drawing.paint(2), drawing.grid(2)
        # The model would take the stroma's nuclei for tumour.
        outside = ~rasterise(drawing.tumour, grid, grid.region)
        rgb[outside, 0] = rgb[outside, 0].clip(220)
        layouts.save(rgb, folder / f"{name}.png")
    layouts.save(np.full((300, 300), 90, np.uint8), folder / "grey.png")
    return folder


def test_figures_and_a_row_for_each_slide(folder, tmp_path, pixel, chromium):
    (folder / "list.csv").write_text(
        "Slide;Diagnosis;mpp\na/HE.png;Tumor;2\nb/HE.png;tumour;\ntwo.png;no tumour;\n"
        "clear.png;Benign;2,0\ngrey.png;other_organ;\n"
    )
    out = tmp_path / "o"
    ran = run("evaluate", "slides", folder / "list.csv", "--model", pixel, "--mpp", 2, "--out", out)
    assert (ran.returncode, "grey.png failed" in ran.stderr) == (0, True), ran.stderr
    scores = json.loads((out / "metrics.json").read_text())
    expected = {
        "sensitivity": [1, 2],
        "false_lesions_per_slide": [2, 2],
        "benign_slides_clear": [1, 2],
        "refused_share": [0, 4],
        "partial_share": [0, 4],
        "other_organs_refused": [0, 1],
        "failed_share": [1, 5],
    }
    assert {name: scores["counts"][name] for name in expected} == expected
    assert (scores["sensitivity"], scores["most_unassessed_share"]) == (0.5, 0)
    assert [(it["slide"], it["status"], it["lesions"]) for it in read_csv(out / "images.csv")] == [
        ("a__HE.png", "done", "1"),
        ("b__HE.png", "done", "0"),
        ("two.png", "done", "2"),
        ("clear.png", "done", "0"),
        ("grey.png", "failed", ""),
    ]
    with chromium.new_page() as page:
        page.goto((out / "index.html").as_uri())
        expect(page.locator("[data-figure=sensitivity]")).to_have_text("0.500")
        expect(page.locator(".status")).to_have_text(["done"] * 4 + ["failed"])


def test_a_refused_slide_is_neither_found_nor_clear(tmp_path):
    is_dark = np.indices((600, 600, 1))[0] % 14 < 7
    rgb = np.where(is_dark, (150, 40, 140), (240, 190, 225)).astype(np.uint8)
    first = layouts.save(rgb, tmp_path / "a.png")
    for name in "bc":
        shutil.copy(first, tmp_path / f"{name}.png")
    listed = tmp_path / "list.csv"
    listed.write_text("path,label\na.png,tumour\nb.png,no tumour\nc.png,other organ\n")
    scores = wsiseg.evaluate("slides", listed, tmp_path / "o", model="demo", mpp=2, workers=0)
    assert (scores["refused_share"], scores["other_organs_refused"]) == (1, 1)
    assert (scores["sensitivity"], scores["benign_slides_clear"]) == (0, 0)
    assert (scores["most_unassessed_share"], "false_lesions_per_slide" in scores) == (1, False)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("path,mpp\ntwo.png,2", "two.png has no label"),
        ("path,mpp,label\ntwo.png,2,adenoma", "has the label 'adenoma'"),
        ("path,mpp,label\ntwo.png,2,-1", "has the label '-1'"),
        ("path,mpp,label\ntwo.png,2,1\ntwo.png,2,0", "listed twice, with label"),
        ("path,label\ntwo.png,tumour", "states no pixel size"),
        ("path,label\nlost.png,tumour", "no such file"),
    ],
)
def test_a_wrong_list_gives_no_score(folder, tmp_path, text, cause):
    (folder / "wrong.csv").write_text(text)
    with pytest.raises(UsageError, match=cause):
        read_labelled_slides(folder / "wrong.csv", None)
