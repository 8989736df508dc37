"""`--method calcifications`, from a file to its report."""

import json
import shutil

import cv2
import numpy as np
import pytest
import shapely

import wsiseg
from tests.slides import films
from tests.support import network, segment_here
from wsiseg.errors import SlideError, UsageError
from wsiseg.methods.calcifications.method import Breast, Calcifications

SPECKS = films.grid_of_specks(10.1, 40.1, 3, 1) + films.grid_of_specks(23.5, 49.1, 4, 4)
FILM = films.drawn_film(SPECKS)


def searched(path, **options):
    return segment_here(path, path.parent / "out", Calcifications(), tissue=Breast(), **options)


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    folder, out = tmp_path_factory.mktemp("films"), tmp_path_factory.mktemp("out")
    for name in ("film.pgm", "film.png", "film.tif"):
        films.write_picture(folder / name, FILM)
    films.write_dicom(folder / "film.dcm", FILM)
    films.write_dicom(folder / "IM0001", FILM, inverted=True)
    outcome = wsiseg.segment(folder, out, method="calcifications", mpp=200, block_px=128, workers=0)
    assert [row["status"] for row in outcome.rows] == ["done"] * 5
    return out


def test_every_format_gives_what_the_array_does(out):
    found = wsiseg.find_calcifications(FILM, films.MPP)
    for summary in out.glob("*/summary.json"):
        result = wsiseg.open_result(summary.parent)
        np.testing.assert_array_equal(result.layer("calcifications") > 0, found.labels > 0)
        np.testing.assert_array_equal(result.layer("tissue"), found.breast)
        assert len(result.tables["calcifications"]) == len(found.specks)
        clusters = result.tables["clusters"]
        assert clusters[["specks_per_cm2", "dense"]].values.tolist() == [[16, True], [3, False]]
        assert clusters.x_um.tolist() == pytest.approx([26_500, 12_100], abs=50)
        marks = result.layer("calcifications.clusters").compute()
        assert marks[
            (clusters.y_um // 200).astype(int), (clusters.x_um // 200).astype(int)
        ].tolist() == [2, 1]


def test_neither_the_patient_nor_the_films_label_nor_a_probability_is_shown(out, tmp_path):
    for format in ("xml", "geojson"):
        assert len(wsiseg.export(out, format, tmp_path)) == 5
    for file in filter(lambda path: path.is_file(), [*out.rglob("*"), *tmp_path.iterdir()]):
        assert b"Zzyzx" not in file.read_bytes(), file
    overlay = cv2.imread(str(out / "film.dcm" / "overlay.png"))
    assert overlay[:100, 275:400].max() < 10 < overlay[250, 100].min()
    page = (out / "film.dcm" / "report.html").read_text().lower()
    assert 'data-figure="dense_cluster_count">1<' in page and 'alt="cluster 2"' in page
    assert "probab" not in page and "cancer" not in page


def test_an_area_excluded_afterwards_loses_its_cluster(out, tmp_path):
    folder = shutil.copytree(out / "film.pgm", tmp_path / "out" / "film.pgm")
    feature = {
        "type": "Feature",
        "geometry": shapely.geometry.mapping(shapely.box(100, 230, 170, 300)),
        "properties": {"classification": {"name": "Exclude"}},
    }
    (tmp_path / "dust.geojson").write_text(json.dumps(feature))
    [row] = wsiseg.report(folder, tmp_path / "dust.geojson")
    assert (row["cluster_count"], row["dense_cluster_count"]) == (1, 0)


def test_grey_saved_as_rgb_is_a_mammogram_too(tmp_path, pixel):
    grey = (films.drawn_film(SPECKS, height=300) >> 4).astype(np.uint8)
    path = films.write_picture(tmp_path / "film.png", cv2.cvtColor(grey, cv2.COLOR_GRAY2RGB))
    assert searched(path, stated_mpp=200).summary.dense_cluster_count == 1
    for mpp in (None, 200):
        with pytest.raises(SlideError, match="--method calcifications"):
            segment_here(path, tmp_path / "other", network(pixel), stated_mpp=mpp)


def test_the_wrong_kind_of_image_is_named(tmp_path, slide, pixel):
    colour = films.write_picture(tmp_path / "cells.png", np.full((90, 90, 3), (200, 90, 160), "u1"))
    for path in (shutil.copy(slide, tmp_path / "a.svs"), colour):
        with pytest.raises(SlideError, match=r"colour image.*needs a greyscale mammogram"):
            searched(path)
    pgm = films.write_picture(tmp_path / "film.pgm", FILM)
    for path in (pgm, films.write_dicom(tmp_path / "film.dcm", FILM)):
        with pytest.raises(SlideError, match=r"greyscale.*mammogram takes --method calcifications"):
            segment_here(path, tmp_path / "out", network(pixel))
    with pytest.raises(UsageError, match=r"for X-ray images .* and nuclei is not"):
        wsiseg.segment(pgm, tmp_path / "out", method=["calcifications", "nuclei"])


@pytest.mark.parametrize(
    ("grey", "mpp", "reason"),
    [
        (FILM, None, "no pixel size"),
        (FILM, 0.2, "20 to 250"),
        (4095 - FILM, 200, "background is bright"),
        (FILM * 0, 200, "no breast"),
    ],
)
def test_a_film_that_cannot_be_searched_gets_no_count(tmp_path, grey, mpp, reason):
    with pytest.raises(SlideError, match=reason):
        searched(films.write_picture(tmp_path / "film.png", grey), stated_mpp=mpp)
