"""Ink, blur and folds are found, and count in no figure."""

import json

import cv2
import numpy as np
import pytest
from PIL import Image

import wsiseg
from tests.support import assert_same_arrays, network, run, segment_here
from wsiseg.datasets.synthetic import GLASS, Drawing, ellipse
from wsiseg.methods.nuclei.method import Nuclei
from wsiseg.methods.tissue.method import Tissue
from wsiseg.viewer.scene import Scene

MPP = 2
DRAWING = Drawing(2800, 2400, ellipse(1400, 1200, 900, 700), ellipse(1400, 1200, 450, 350))
VIOLET, GREEN = (125, 45, 175), (20, 130, 90)
INKS = [(25, 22, 28), (30, 60, 190), GREEN, (215, 30, 40), VIOLET, (240, 140, 20)]


def band(shape, width_px):
    return cv2.line(np.zeros(shape, np.uint8), (0, 50), shape[::-1], 1, width_px) > 0


def inked(rgb, where, ink):
    return np.where(where[..., None], rgb * np.divide(ink, 255), rgb).astype(np.uint8)


def segmented(folder, rgb, *methods, mpp=MPP, **options):
    Image.fromarray(rgb).save(file := folder.with_suffix(".png"), compress_level=1)
    return segment_here(file, folder, *methods, stated_mpp=mpp, **options)


def layer(result, name):
    grid = result.frame.grid()
    return result.pyramid(name).sample(grid, grid.region, 0)


@pytest.fixture(scope="module")
def rgb():
    return DRAWING.paint(MPP)


@pytest.fixture(scope="module")
def clean(tmp_path_factory, rgb, pixel):
    return segmented(tmp_path_factory.mktemp("clean") / "a", rgb, network(pixel))


def test_a_clean_slide_has_none(clean):
    assert (clean.summary.artefact_mm2, clean.summary.unassessed_mm2) == (0, 0)


@pytest.mark.parametrize("ink", INKS)
def test_a_stroke_is_unassessed_and_the_rest_unchanged(tmp_path, rgb, clean, pixel, ink):
    stroke = band(rgb.shape[:2], 110)
    result = segmented(tmp_path / "a", inked(rgb, stroke, ink), network(pixel))
    summary, marked = result.summary, layer(result, "artefacts")
    covered = stroke & (layer(clean, "tissue") > 0)
    assert ((marked == 1) | (layer(result, "tissue") == 0))[covered].mean() > 0.99
    assert summary.tissue_mm2 == pytest.approx(DRAWING.tissue_mm2, rel=0.01)
    # It has a rim of some 30 µm.
    assert 1 <= summary.artefact_mm2 / (covered.sum() * MPP**2 / 1e6) < 1.35
    assert summary.unassessed_mm2 == pytest.approx(summary.artefact_mm2)
    assert (layer(result, "pixel") == layer(clean, "pixel") * (marked == 0)).mean() > 0.999
    assert summary.status == "partial"
    assert "inked, folded or out of focus" in summary.reason


@pytest.mark.parametrize("ink", INKS)
def test_a_ring_on_the_glass_changes_nothing(tmp_path, rgb, clean, pixel, ink):
    ring = cv2.ellipse(np.zeros(rgb.shape[:2], np.uint8), (700, 600), (580, 480), 0, 0, 360, 1, 120)
    result = segmented(tmp_path / "a", inked(rgb, ring > 0, ink), network(pixel))
    assert_same_arrays(result.folder, clean.folder)
    assert (result.summary.status, result.summary.artefact_mm2) == ("done", 0)


@pytest.mark.parametrize("ink", [GREEN, VIOLET])
def test_ink_stays_out_of_the_levels_that_find_nuclei(tmp_path, ink):
    rgb = Drawing(1000, 800, ellipse(500, 400, 600), ellipse(500, 400, 300)).paint(1)
    before = segmented(tmp_path / "a", rgb, Nuclei(), mpp=1)
    after = segmented(tmp_path / "b", inked(rgb, band(rgb.shape[:2], 130), ink), Nuclei(), mpp=1)
    [centres] = before.object_batches("nuclei", ["y_um", "x_um"])
    outside = np.count_nonzero(layer(after, "artefacts")[*centres.T.astype(int)] == 0)
    summary = after.summary
    assert summary.nuclei_count == pytest.approx(outside, rel=0.03)
    searched_mm2 = summary.tissue_mm2 - summary.artefact_mm2
    assert summary.nuclei_per_mm2 == pytest.approx(summary.nuclei_count / searched_mm2)
    assert summary.status == "partial"


def test_a_fold_that_is_kept_leaves_the_other_nuclei_alone(tmp_path):
    rgb = Drawing(1000, 800, ellipse(500, 400, 600), ellipse(500, 400, 300)).paint(1)
    fold, counts = band(rgb.shape[:2], 25), []
    folded = np.where(fold[..., None], rgb * (np.roll(rgb, 15, 0) / GLASS).clip(0, 1) ** 4, rgb)
    for name, pixels in {"a": rgb, "b": folded.astype(np.uint8)}.items():
        result = segmented(
            tmp_path / name, pixels, Nuclei(), mpp=1, tissue=Tissue(keeps_artefacts=True)
        )
        [centres] = result.object_batches("nuclei", ["y_um", "x_um"])
        counts.append(np.count_nonzero(~band(rgb.shape[:2], 60)[*centres.T.astype(int)]))
    assert counts[1] == pytest.approx(counts[0], rel=0.02)


@pytest.fixture(scope="module")
def biopsy(data):
    with wsiseg.open_slide(data / "real-slides" / "crohn-biopsy.tif") as slide:
        return slide.read(slide.grid(MPP).region, MPP)


@pytest.mark.parametrize(
    ("kind", "width_px", "least"), [("out of focus", 400, 0.8), ("fold", 70, 0.6)]
)
def test_blur_and_folds_on_real_tissue(tmp_path, biopsy, kind, width_px, least):
    before, where = segmented(tmp_path / "a", biopsy), band(biopsy.shape[:2], width_px)
    spoilt = {
        "out of focus": cv2.GaussianBlur(biopsy, (0, 0), 8 / MPP),
        "fold": biopsy * (np.roll(biopsy, 15, 0) / GLASS).clip(0, 1) ** 2,
    }[kind]
    after = segmented(tmp_path / "b", np.where(where[..., None], spoilt, biopsy).astype(np.uint8))
    tissue, marked = layer(before, "tissue") > 0, layer(after, "artefacts")
    label = after.summary.layers["artefacts"].classes.index(kind)
    assert before.summary.artefact_mm2 < 0.02 * before.summary.tissue_mm2
    assert (marked[tissue & where] == label).mean() > least
    assert (marked[tissue & ~where] > 0).mean() < 0.05


def test_the_user_sees_them_and_can_keep_them(tmp_path, rgb):
    Image.fromarray(inked(rgb, band(rgb.shape[:2], 110), GREEN)).save(slide := tmp_path / "a.png")
    out = tmp_path / "out"
    command = "segment", slide, "--out", out, "--method", "tissue", "--mpp", MPP, "--workers", 0
    assert "artefacts 0.4" in run(*command).stdout
    result = wsiseg.open_result(out / "a.png")
    assert ">ink<" in (out / "a.png" / "report.html").read_text().replace("</i>", ">")
    scene = Scene(result)
    assert "artefacts" in [each["name"] for each in scene.describe()["layers"] if each["shown"]]
    scene.close()
    [exported] = wsiseg.export(out, format="geojson", out=tmp_path / "exported")
    features = json.loads(exported.read_text())["features"]
    assert "ink" in {each["properties"]["classification"]["name"] for each in features}

    options = {"method": "tissue", "mpp": MPP, "workers": 0, "overwrite": True}
    [row] = wsiseg.segment(slide, out, keep_artefacts=True, **options).rows
    assert (row["status"], row["artefact_mm2"]) == ("done", None)
    assert [path.name for path in (out / "a.png").glob("*.zarr")] == ["tissue.ome.zarr"]
