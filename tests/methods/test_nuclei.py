import doctest
import io
import json
from contextlib import closing

import cv2
import numpy as np
import pytest
import tifffile
from PIL import Image

import wsiseg
from benchmarks.nuclei_baseline import baseline_nuclei
from tests.support import network, pixel_model, read_csv, segment_here
from wsiseg.datasets.public import load_monuseg
from wsiseg.evaluation.metrics import nuclei_scores
from wsiseg.methods.nuclei import segmentation
from wsiseg.methods.nuclei.method import Nuclei
from wsiseg.methods.nuclei.refiner import load_refiner
from wsiseg.methods.nuclei.segmentation import find_nuclei
from wsiseg.reports.close_ups import CloseUps
from wsiseg.slides.slide import Slide
from wsiseg.viewer.scene import Scene

GLASS, STROMA, NUCLEUS = (243, 243, 243), (228, 150, 190), (85, 55, 135)
SIDE_UM, SPACING_UM = 320, 20
INKS = {"blue": (30, 70, 170), "green": (20, 120, 90), "black": (35, 35, 38), "red": (200, 30, 40)}


def drawn(mpp, nuclei=True, ground=STROMA, colour=NUCLEUS):
    """Nuclei of several shapes, every third with one that touches it. Also their ids."""
    rng, side = np.random.default_rng(0), round(SIDE_UM / mpp)
    ids, count = np.zeros((side, side), np.int32), 0
    for y in range(SPACING_UM, SIDE_UM * nuclei, SPACING_UM):
        for x in range(SPACING_UM, SIDE_UM, SPACING_UM):
            for shift in (0, 6.4)[: 1 + ((x + y) % 3 == 0)]:
                count += 1
                centre = (x + shift) / mpp, (y + rng.uniform(-1, 1)) / mpp
                cv2.ellipse(ids, (centre, (7 / mpp, rng.uniform(7, 11) / mpp), 0), count, -1)
    texture = cv2.resize(rng.normal(0, 7, (SIDE_UM // 2,) * 2), (side, side))
    rgb = np.where(ids[..., None] > 0, colour, ground) + texture[..., None]
    return cv2.GaussianBlur(rgb.clip(0, 255).astype(np.uint8), (0, 0), 0.3 / mpp), ids


def nuclei_on(folder, rgb, mpp, *others, name="out", **options):
    tifffile.imwrite(folder / "a.tif", rgb, tile=(128, 128), compression="jpeg")
    return segment_here(
        folder / "a.tif", folder / name, *others, Nuclei(), stated_mpp=mpp, **options
    )


def test_the_example_runs():
    assert doctest.testmod(segmentation) == (0, 3)


@pytest.mark.parametrize("refiner", [None, "bundled"])
def test_drawn_nuclei_are_found_and_those_that_touch_are_parted(refiner):
    rgb, truth = drawn(0.5)
    found = find_nuclei(rgb, 0.5, refiner=refiner and load_refiner(refiner))
    assert found.max() == pytest.approx(truth.max(), rel=0.02)
    assert nuclei_scores(found, truth)["aji"] > 0.85


@pytest.mark.parametrize("mpp", [0.25, 0.46, 0.62])
def test_any_magnification_gives_the_same_count_and_sizes(tmp_path, mpp):
    rgb, truth = drawn(mpp)
    summary = nuclei_on(tmp_path, rgb, mpp).summary
    assert summary.nuclei_count == pytest.approx(truth.max(), rel=0.02)
    assert summary.nuclei_per_mm2 == pytest.approx(truth.max() / (SIDE_UM / 1000) ** 2, rel=0.02)
    true_area = np.count_nonzero(truth) / truth.max() * mpp**2
    assert summary.objects["nuclei"].mean_area_um2 == pytest.approx(true_area, rel=0.08)
    assert summary.reason == ""


@pytest.mark.parametrize("ground", [GLASS, STROMA], ids=["glass", "stroma"])
@pytest.mark.parametrize("ink", [None, *INKS])
def test_glass_pen_and_bare_stroma_have_no_nuclei(ground, ink):
    rgb, _ = drawn(0.5, nuclei=False, ground=ground, colour=GLASS)
    if ink:
        cv2.line(rgb, (0, 100), (640, 300), INKS[ink], 90)
        for x in range(20, 640, 40):  # Splashes the size of nuclei.
            cv2.circle(rgb, (x, 500), 8, INKS[ink], -1)
    assert not find_nuclei(cv2.GaussianBlur(rgb, (0, 0), 0.6), 0.5).any()


def test_the_viewer_shows_nuclei_with_rims_that_part_them(tmp_path):
    rgb, truth = drawn(0.5)
    result = nuclei_on(tmp_path, rgb, 0.5)
    with closing(Scene(result)) as scene:
        assert [layer["shown"] for layer in scene.describe()["layers"]] == [False, False, True]
        tile = np.array(Image.open(io.BytesIO(scene.layer_tile(2, 0, 0, 0))))
    insides, _ = cv2.connectedComponents((tile[:504, :504] == 1).view(np.uint8), connectivity=4)
    assert insides - 1 == pytest.approx(len(np.unique(truth[:504, :504])) - 1, rel=0.02)


def test_a_faded_slide_says_so(tmp_path):
    rgb, truth = drawn(0.5, ground=(225, 130, 165), colour=(135, 55, 100))
    summary = nuclei_on(tmp_path, rgb, 0.5).summary
    assert "haematoxylin is faint" in summary.reason
    assert summary.nuclei_count == pytest.approx(truth.max(), rel=0.1)


def test_a_coarse_slide_and_a_wrong_array_are_refused(tmp_path):
    with pytest.raises(wsiseg.SlideError, match="too coarse for nuclei"):
        nuclei_on(tmp_path, drawn(2)[0], 2)
    with pytest.raises(wsiseg.UsageError, match="uint8 RGB"):
        find_nuclei(np.zeros((9, 9, 3)), 0.5)


def test_a_model_in_the_same_run_sorts_the_nuclei_and_shares_their_tiles(tmp_path, monkeypatch):
    rgb, _ = drawn(0.5)
    decoded, decode = [], Slide._tile
    monkeypatch.setattr(Slide, "_tile", lambda *tile: decoded.append(tile) or decode(*tile))
    # The report would read the slide once more, for the model's foci.
    monkeypatch.setattr("wsiseg.reports.slide_page.close_ups", lambda *_: CloseUps())
    alone = nuclei_on(tmp_path, rgb, 0.5, name="alone").summary.nuclei_count
    decoded_alone = len(decoded)
    # The model calls dark pixels tumour, so that is where all the nuclei lie.
    result = nuclei_on(tmp_path, rgb, 0.5, network(pixel_model(tmp_path / "dark", mpp=0.8)))
    assert result.summary.objects["nuclei"].per_class == {
        "dark": {"background": 0, "tumour": alone, "not assessed": 0}
    }
    assert len(decoded) == 2 * decoded_alone
    assert "In the classes of dark" in (result.folder / "report.html").read_text()


def test_a_model_that_does_not_know_the_tissue_sorts_none(tmp_path):
    rgb, _ = drawn(0.5, ground=(250, 40, 200), colour=(20, 10, 70))
    summary = nuclei_on(tmp_path, rgb, 0.5, network("demo")).summary
    assert summary.status == "out_of_domain"
    assert summary.objects["nuclei"].per_class == {"demo": {"not assessed": summary.nuclei_count}}


def test_exclusions_lower_the_count(tmp_path):
    whole = nuclei_on(tmp_path, drawn(0.5)[0], 0.5, name="out/a.tif")
    out = tmp_path / "out"
    left = [[[0, 0], [300, 0], [300, 640], [0, 640], [0, 0]]]
    feature = {"type": "Feature", "geometry": {"type": "Polygon", "coordinates": left}}
    feature["properties"] = {"classification": {"name": "Exclude"}}
    (tmp_path / "left.geojson").write_text(json.dumps(feature))
    wsiseg.report(out, tmp_path / "left.geojson")
    [row], kept = read_csv(out / "slides.csv"), (whole.tables["nuclei"].x_um > 150).sum()
    assert int(row["nuclei_count"]) == kept
    assert float(row["nuclei_per_mm2"]) == pytest.approx(kept / (0.17 * 0.32), rel=0.02)


@pytest.fixture(scope="module")
def monuseg(data):
    return load_monuseg(data / "monuseg").images


def test_real_nuclei_score_well_above_the_usual_recipe(monuseg):
    def aji(method):
        return np.mean([nuclei_scores(method(each.rgb), each.objects)["aji"] for each in monuseg])

    def own(rgb):
        halved = cv2.resize(rgb, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
        return find_nuclei(halved, 0.5).repeat(2, axis=0).repeat(2, axis=1)

    assert aji(own) > max(0.53, aji(baseline_nuclei) + 0.04)


def test_real_tissue_from_between_the_nuclei_has_almost_none(monuseg):
    side, patches = 48, []
    for image in monuseg:
        near = cv2.dilate(image.labels, np.ones((13, 13))) | (image.rgb[..., 0] < 110)
        places = wsiseg.Region(0, 0, 960, 960).split(side)
        patches += [image.rgb[place.slices] for place in places if not near[place.slices].any()]
    quilt = np.vstack([np.hstack(patches[n : n + 10]) for n in range(0, 100, 10)])
    halved = cv2.resize(quilt, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    assert find_nuclei(halved, 0.5).max() <= 2  # So much tissue would usually hold a hundred.


def test_real_tissue_in_small_blocks_equals_it_whole(tmp_path, monuseg):
    rgb = np.hstack([each.rgb for each in monuseg[:2]])
    whole, tiled = (
        nuclei_on(tmp_path, rgb, 0.25, name=str(size), block_px=size) for size in (1024, 128)
    )
    assert tiled.summary.nuclei_count == pytest.approx(whole.summary.nuclei_count, rel=0.001)
    ids = (each.layer("nuclei").compute() for each in (whole, tiled))
    assert nuclei_scores(*ids)["aji"] > 0.999
