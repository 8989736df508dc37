import json
import shutil

import cv2
import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st

import wsiseg
from tests.support import convolution_model, network, read_csv, run, segment_here
from wsiseg.datasets.drawn import Drawing, ellipse
from wsiseg.errors import UsageError
from wsiseg.geometry import Grid
from wsiseg.reports.lesions import LesionFinder
from wsiseg.results.summary import Measuring

RING = ellipse(2300, 900, 500).difference(ellipse(2300, 900, 300))
TWO_LESIONS = Drawing(
    3200, 1900, ellipse(1600, 950, 1500, 850), ellipse(900, 950, 550, 350, 30).union(RING), seed=500
)


def lesions_in(mask, tile_px=4096, mpp=4.0, **measuring):
    grid = Grid(mask.shape[1] * mpp, mask.shape[0] * mpp, mpp)
    finder = LesionFinder(grid, Measuring(**measuring))
    for tile in grid.region.split(tile_px):
        finder.add(finder.find(tile, mask[tile.slices].astype(bool)))
    return finder.lesions()


@given(st.integers(0, 1000), st.sampled_from([64, 128, 192]), st.sampled_from([0, 30, 200, 700]))
def test_lesions_do_not_depend_on_the_tiles(seed, tile_px, merge_distance_um):
    rng, mask = np.random.default_rng(seed), np.zeros((389, 450), np.uint8)
    for _ in range(14):
        cv2.circle(
            mask,
            rng.integers(450, size=2).tolist(),
            int(rng.integers(1, 30)),
            1,
            int(rng.choice([-1, 2])),
        )
    whole, tiled = (
        sorted(
            (each.area_mm2, each.longest_diameter_mm, each.x_um, each.y_um)
            for each in lesions_in(
                mask, size, merge_distance_um=merge_distance_um, min_lesion_area_um2=3000
            )
        )
        for size in (4096, tile_px)
    )
    np.testing.assert_allclose(tiled, whole)


@pytest.mark.parametrize(("gap_um", "count"), [(176, 1), (224, 2)])
def test_tumour_joins_across_gaps_below_the_merge_distance(gap_um, count):
    mask = np.zeros((100, 400), np.uint8)
    mask[20:80, 21:101] = mask[20:80, 101 + gap_um // 4 : 181 + gap_um // 4] = 1
    mask[5:9, 380:384] = 1
    lesions = lesions_in(mask, 128)
    assert len(lesions) == count
    assert sum(each.area_mm2 for each in lesions) == pytest.approx(2 * 0.24 * 0.32)


@pytest.mark.parametrize("mpp", [0.25, 0.499, 0.62, 1.0, 2.0])
def test_drawn_truth_is_measured_within_one_percent(tmp_path, mpp):
    summary = segment_here(
        TWO_LESIONS.write(tmp_path / "a.svs", mpp), tmp_path / "out", network("demo"), block_px=512
    ).summary
    whole_mm2 = np.pi * (0.55 * 0.35 + 0.5**2)
    assert (summary.status, summary.lesion_count, summary.unassessed_mm2) == ("done", 2, 0)
    assert summary.tissue_mm2 == pytest.approx(TWO_LESIONS.tissue_mm2, rel=0.01)
    assert summary.tumour_mm2 == pytest.approx(TWO_LESIONS.tumour_mm2, rel=0.01)
    assert summary.whole_tumour_mm2 == pytest.approx(whole_mm2, rel=0.01)
    assert summary.tumour_burden == summary.tumour_mm2 / summary.whole_tumour_mm2
    assert [each.longest_diameter_mm for each in summary.lesions] == pytest.approx(
        [1.1, 1.0], rel=0.01
    )
    assert (summary.lesions[0].x_um, summary.lesions[0].y_um) == pytest.approx((900, 950), abs=4)
    low, high = summary.ranges["tumour_mm2"]
    assert 0.97 * summary.tumour_mm2 < low <= summary.tumour_mm2 <= high < 1.03 * summary.tumour_mm2
    assert low < high


def test_a_speck_is_no_lesion_and_gives_no_burden(tmp_path):
    drawing = Drawing(1200, 1000, ellipse(600, 500, 450), ellipse(600, 500, 60))
    summary = segment_here(
        drawing.write(tmp_path / "a.svs", 1), tmp_path / "out", network("demo")
    ).summary
    assert (summary.tumour_burden, summary.tumour_mm2, summary.lesion_count) == (None, 0, 0)
    assert summary.speck_mm2 == pytest.approx(drawing.tumour_mm2, rel=0.1)


def test_the_whole_tumour_is_the_models_own_where_it_has_one(tmp_path, slide):
    weights = np.zeros((3, 3, 1, 1))
    weights[2, 0] = -60
    model = convolution_model(
        tmp_path / "bed",
        weights,
        [-9, 0, 47],
        ["other", "bed", "tumour"],
        2,
        64,
        64,
        tumour_bed_classes=["bed"],
    )
    summary = segment_here(slide, tmp_path / "out", network(model)).summary
    assert (summary.whole_tumour_from, summary.whole_tumour_mm2) == (
        "model",
        pytest.approx(summary.tissue_mm2),
    )
    assert (summary.domain_check, summary.ranges) == ("not checked", {})


@pytest.fixture(scope="module")
def two_lesions(tmp_path_factory):
    folder = tmp_path_factory.mktemp("two")
    return segment_here(
        TWO_LESIONS.write(folder / "a.svs", 1), folder / "out" / "a.svs", network("demo")
    ).folder.parent


def regions(path, **boxes):
    features = [
        {
            "type": "Feature",
            "geometry": shapely.geometry.mapping(shapely.box(*box)),
            "properties": {"classification": {"name": name}},
        }
        for name, box in boxes.items()
    ]
    path.write_text(json.dumps({"type": "FeatureCollection", "features": features}))
    return path


def test_a_pathologists_bed_and_exclusions(tmp_path, two_lesions):
    out = shutil.copytree(two_lesions, tmp_path / "out")
    original = wsiseg.open_result(out).summary
    file = regions(
        tmp_path / "a.geojson", Tumor=(1800, 700, 2800, 1100), Exclude=(2300, 0, 3200, 1900)
    )
    assert run("report", out, "--regions", file).returncode == 0
    [row] = read_csv(out / "slides.csv")
    assert float(row["whole_tumour_mm2"]) == pytest.approx(0.5 * 0.4)
    assert float(row["tumour_mm2"]) == pytest.approx(
        RING.intersection(shapely.box(1800, 700, 2300, 1100)).area / 1e6, rel=0.02
    )
    assert row["excluded_mm2"] == row["unassessed_mm2"] != "0"
    assert wsiseg.report(out)[0]["whole_tumour_from"] == "regions"
    wsiseg.report(out, clear_regions=True)
    assert wsiseg.open_result(out).summary == original

    with pytest.raises(UsageError, match="is 'Necrosis' tumour bed or left out"):
        wsiseg.report(out, regions(tmp_path / "b.geojson", Necrosis=(0, 0, 99, 99)))


def test_a_wider_merge_distance_needs_no_new_layers(tmp_path, two_lesions):
    out = shutil.copytree(two_lesions, tmp_path / "out")
    assert wsiseg.report(out, merge_distance_um=600)[0]["lesion_count"] == 1


def test_a_case_sums_areas_and_owns_up_to_a_missing_slide(tmp_path, slide):
    TWO_LESIONS.write(tmp_path / "b.svs", 2)
    shutil.copy(slide, tmp_path / "c.svs")
    (tmp_path / "list.csv").write_text(f"path,case\n{slide},A\nb.svs,A\nc.svs,B\ngone.svs,B\n")
    one, other, *_ = wsiseg.segment(
        tmp_path / "list.csv", tmp_path / "out", model="demo", workers=1
    ).rows
    whole, incomplete = read_csv(tmp_path / "out" / "cases.csv")
    burden = (one["tumour_mm2"] + other["tumour_mm2"]) / (
        one["whole_tumour_mm2"] + other["whole_tumour_mm2"]
    )
    assert (whole["status"], float(whole["tumour_burden"])) == ("done", pytest.approx(burden))
    assert (incomplete["status"], incomplete["slides_assessed"], incomplete["reason"]) == (
        "partial",
        "1",
        "not fully assessed: gone.svs",
    )


def test_unknown_tissue_gets_no_tumour_figure_unless_trusted(tmp_path):
    stripes = np.where(
        np.arange(600)[:, None, None] % 14 < 7, (150, 40, 140), (240, 190, 225)
    ).repeat(600, axis=1)
    cv2.imwrite(tmp_path / "stripes.png", stripes.astype(np.uint8)[..., ::-1])
    done = run(
        "segment",
        tmp_path / "stripes.png",
        "--mpp",
        2,
        "--model",
        "demo",
        "--out",
        tmp_path / "out",
        "--workers",
        1,
    )
    [row] = read_csv(tmp_path / "out" / "slides.csv")
    assert (done.returncode, row["status"], row["unassessed_mm2"]) == (
        0,
        "out_of_domain",
        row["tissue_mm2"],
    )
    assert not any(
        value for column, value in row.items() if "tumour" in column or "lesion" in column
    )
    assert wsiseg.open_result(tmp_path / "out").summary.class_mm2 == {}
    assert "data-figure" not in (tmp_path / "out" / "stripes.png" / "report.html").read_text()
    [row] = wsiseg.report(tmp_path / "out", trust_model=True)
    assert (row["status"], row["domain_check"], row["unassessed_mm2"]) == ("done", "overridden", 0)
    assert row["tumour_mm2"] is not None
