"""The `colon` model and tissue detection on public data."""

import numpy as np
import pytest
from PIL import Image

import wsiseg
from benchmarks import accuracy, mosaics
from tests.support import network, segment_here


def colon_on(mosaic, tmp_path, precision="int8"):
    return segment_here(
        mosaic.write(tmp_path / "a.svs"), tmp_path / precision, network("colon", precision)
    )


@pytest.fixture(scope="module")
def images(data):
    return mosaics.glas_images("test", data)


def test_colon_on_a_mosaic_of_the_test_images(tmp_path, images):
    mosaic = mosaics.glas_mosaic(images)
    results = [colon_on(mosaic, tmp_path, precision) for precision in ("int8", "fp32")]
    int8, fp32 = (accuracy.scores(result, mosaic) for result in results)
    assert int8["gland_dice"] >= 0.91
    assert int8["tumour_dice"] >= 0.89
    assert int8 == pytest.approx(fp32, abs=0.005)
    for result in results:
        assert result.summary.status == "done"
        assert result.summary.tumour_share == pytest.approx(int8["true_share"], abs=0.03)


def test_a_stain_shift_does_not_trip_the_guard(tmp_path, images):
    mosaic = mosaics.glas_mosaic(mosaics.shifted(images, accuracy.SHIFTS["bluer"]))
    result = colon_on(mosaic, tmp_path)
    assert result.summary.status == "done"
    assert result.summary.tumour_share == pytest.approx(
        accuracy.scores(result, mosaic)["true_share"], abs=0.03
    )


def test_benign_tissue_has_no_burden(tmp_path, images):
    summary = colon_on(
        mosaics.glas_mosaic([each for each in images if each.labels.max() == 1]), tmp_path
    ).summary
    assert (summary.status, summary.tumour_burden) == ("done", None)


def test_lung_is_out_of_domain(tmp_path, data):
    summary = colon_on(mosaics.spaced(mosaics.lung_images(data), 1.0), tmp_path).summary
    assert (summary.status, summary.tumour_mm2) == ("out_of_domain", None)


def test_skin_beside_colon_never_counts_as_tumour(tmp_path, data, images):
    mosaic = accuracy.with_skin(images, data)
    result = colon_on(mosaic, tmp_path)
    assert result.summary.status == "done"
    assert accuracy.skin_counted_mm2(result, mosaic.pieces[-1][0]) == 0


def test_every_real_file_gives_a_result_or_its_cause(tmp_path, data):
    rows = wsiseg.segment(data / "slides", tmp_path, model="colon").rows
    expected = {
        "CMU-1-Small-Region.svs": "out_of_domain",
        "boxes_0.dcm": "no tissue",
        "multi_frame_jpeg_camelyon_challenge_image.dcm": "too coarse",
        "hs2p-test-mask.tif": "greyscale",
        "large_image-test_orient6.tif": "--mpp",
        "luna-1065626.svs": "immunostain",
        "openslide-small.svs": "no tissue",
        "pyslide-CropBreastSlide.tiff": "264.58",
        "qupath-cells-2c.ome.tif": "fluorescence",
        "qupath-cells-gray16.tif": "greyscale",
        "qupath-cells.ome.tif": "needs H&E",
        "tcga-cr-7395-01a-01-ts1.svs": "--mpp",
    }
    said = {row["slide"]: f"{row['status']} {row['reason']}" for row in rows}
    assert said.keys() == expected.keys()
    assert {name: words for name, words in said.items() if expected[name] not in words} == {}
    assert all(row["tumour_mm2"] is None for row in rows)


def test_a_slide_without_a_pixel_size_runs_once_it_is_given(tmp_path, data):
    [row] = wsiseg.segment(
        data / "slides" / "tcga-cr-7395-01a-01-ts1.svs", tmp_path, model="colon", mpp=0.5
    ).rows
    assert (row["status"], row["tissue_mm2"]) == ("out_of_domain", pytest.approx(2.5, rel=0.05))


@pytest.mark.parametrize(
    ("name", "least", "most"),
    [("histoqc-pen_black", 0, 0), ("histoqc-coverslip_edge_he", 0.5, 0.62)],
)
def test_marked_artefacts_are_not_tissue(tmp_path, data, name, least, most):
    result = segment_here(data / "thumbnails" / f"{name}.png", tmp_path / "out", stated_mpp=16)
    tissue = result.layer("tissue").compute() > 0
    artefact = np.array(Image.open(data / "thumbnails" / f"{name}_mask.png").convert("L")) > 127
    assert least <= tissue.mean() <= most
    # Further down, the coverslip's edge crosses the tissue, and what lies under it is kept.
    assert tissue[:280][artefact[:280]].mean() < 0.01


def test_a_mucinous_carcinoma_never_reads_as_a_negative(tmp_path, data):
    slide = data / "real-slides" / "mucinous-carcinoma.tif"
    summary = segment_here(slide, tmp_path, network("colon")).summary
    assert summary.lesion_count or summary.status == "partial"


def test_cells_outlines_the_nuclei_of_patients_that_it_never_saw(tmp_path, data):
    scores = wsiseg.evaluate("monuseg", data / "monuseg", tmp_path, model="cells", workers=0)
    assert scores["aji"] >= 0.58


def test_cells_finds_epithelium_in_glands_and_little_elsewhere(tmp_path, images):
    """GlaS has no part in its training."""
    types = {True: [], False: []}
    for number, image in enumerate(images[:4]):
        wsiseg.segment(image.rgb, tmp_path / str(number), model="cells", mpp=image.mpp, workers=0)
        for row in wsiseg.open_result(tmp_path / str(number)).tables["cells"].itertuples():
            is_in_gland = image.labels[int(row.y_um / image.mpp), int(row.x_um / image.mpp)] > 0
            types[bool(is_in_gland)].append(row.type == "epithelial")
    assert np.mean(types[True]) > 0.6 > 0.25 > np.mean(types[False])
