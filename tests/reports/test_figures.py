import json
import shutil

import cv2
import numpy as np
import pytest
import shapely

import wsiseg
from tests.support import convolution_model, network, read_csv, run, segment_here
from wsiseg.datasets.synthetic import Drawing, ellipse
from wsiseg.methods.tissue.method import Tissue
from wsiseg.models.folder import write_card

RING = ellipse(2300, 900, 500).difference(ellipse(2300, 900, 300))
TWO_LESIONS = Drawing(
    3200, 1900, ellipse(1600, 950, 1500, 850), ellipse(900, 950, 550, 350, 30).union(RING), seed=500
)


@pytest.mark.parametrize("mpp", [0.25, 0.499, 0.62, 1.0, 2.0])
def test_drawn_truth_is_measured_within_one_percent(tmp_path, mpp):
    summary = segment_here(
        TWO_LESIONS.write(tmp_path / "a.svs", mpp), tmp_path / "out", network("demo"), block_px=512
    ).summary
    # The boundary bridges the gap between the two, and takes in the ring's middle.
    whole_mm2 = (
        shapely.Polygon(TWO_LESIONS.tumour.buffer(500, 64).buffer(-500, 64).exterior).area / 1e6
    )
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
    [focus] = read_csv(tmp_path / "out" / "small_foci.csv")
    assert [float(focus[it]) for it in ("x_um", "y_um")] == pytest.approx([600, 500], abs=5)
    assert "foci too small for a lesion" in (tmp_path / "out" / "report.html").read_text()


def test_lumens_are_no_viable_tumour(tmp_path):
    """The model calls all tissue tumour, as one trained on whole glands does."""
    lumens = shapely.union_all(
        [ellipse(x, y, 30) for x in range(400, 900, 100) for y in (400, 600)]
    )
    drawing = Drawing(1200, 1000, ellipse(600, 500, 450).difference(lumens))
    slide, model = drawing.write(tmp_path / "a.svs", 1), tmp_path / "net"
    convolution_model(model, np.zeros((2, 3, 1, 1)), [0, 9], ["other", "tumour"], 2, 64, 64)
    write_card(model, wsiseg.load_model(model).card.model_copy(update={"marks_lumens": True}))
    tissue = Tissue().within(regions(tmp_path / "a.json", Tissue=(300, 250, 900, 750)), {})
    summary = segment_here(slide, tmp_path / "out", network(model), tissue=tissue).summary
    assert summary.whole_tumour_mm2 == pytest.approx(0.3, rel=0.01)
    assert 0.3 - summary.tumour_mm2 == pytest.approx(lumens.area / 1e6, rel=0.08)
    assert summary.lesions[0].area_mm2 == pytest.approx(summary.tumour_mm2)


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
    sides = summary.whole_tumour_length_mm, summary.whole_tumour_width_mm
    assert sides == pytest.approx((1.3, 0.94), rel=0.02)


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

    [row] = wsiseg.report(out, regions(tmp_path / "b.geojson", Necrosis=(600, 600, 999, 999)))
    assert row["tumour_burden"] == original.tumour_burden


def test_a_wider_merge_distance_needs_no_new_layers(tmp_path, two_lesions):
    out = shutil.copytree(two_lesions, tmp_path / "out")
    assert wsiseg.report(out, merge_distance_um=600)[0]["lesion_count"] == 1


def test_a_case_sums_areas_and_owns_up_to_a_missing_slide(tmp_path, slide):
    TWO_LESIONS.write(tmp_path / "b.svs", 2)
    shutil.copy(slide, tmp_path / "c.svs")
    (tmp_path / "list.csv").write_text(f"path,case\n{slide},A\nb.svs,A\nc.svs,B\ngone.svs,B\n")
    one, other, *_ = wsiseg.segment(
        tmp_path / "list.csv", tmp_path / "out", model="demo", workers=0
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
        0,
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
