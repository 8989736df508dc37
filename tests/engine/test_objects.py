"""Objects across blocks, through a method that only hands over a picture of ids."""

import json

import cv2
import numpy as np
import pandas as pd
import pytest
import shapely
import tifffile
import zarr
from hypothesis import given, settings
from hypothesis import strategies as st
from skimage.measure import label, perimeter_crofton, regionprops_table

import wsiseg
from tests.ome import validate_and_read
from tests.support import assert_same_arrays, fail_tile, segment_here
from wsiseg.layers import Layer
from wsiseg.methods.base import Part

MPP = 2.0
PINK = (200, 110, 180)
EVERY_COLUMN = ("stain", "colour", "neighbours")


class Given(wsiseg.Method):
    """Its blocks name the same objects differently, as a real method's would."""

    name, mpp, revision = "things", MPP, 1

    def __init__(self, truth, options):
        self.truth, self.layers = truth, (Layer("things", "objects", ("none", "thing"), **options),)

    def apply(self, block):
        own = self.truth[block.region.coarser(self.layers[0].step).slices]
        return Part(own * (1 + block.core.x + 2 * block.core.y), block.region)


def write_slide(path, shape, rgb=None):
    tifffile.imwrite(
        path, np.full((*shape, 3), PINK, np.uint8) if rgb is None else rgb, tile=(64, 64)
    )
    return path


def objects_of(folder, truth, block_px, rgb=None, **options):
    shape = np.multiply(truth.shape, options.get("step", 1))
    slide = write_slide(folder / "a.tif", shape, rgb)
    method = Given(truth, options)
    return segment_here(slide, folder / str(block_px), method, stated_mpp=MPP, block_px=block_px)


def blobs(seed, shape, values, sigma):
    noise = np.random.default_rng(seed).random((len(values), *shape), np.float32)
    return np.array(values)[np.argmax([cv2.GaussianBlur(n, None, sigma) for n in noise], axis=0)]


@settings(max_examples=8)
@given(
    shape=st.tuples(st.integers(65, 200), st.integers(65, 200)),
    values=st.sampled_from([(0, 1), (0, 1, 2, 3), (1, 2, 3)]),
    sigma=st.sampled_from([0.3, 2, 6]),
    step=st.sampled_from([1, 1, 2]),
)
def test_blocks_give_the_objects_of_the_whole_image(tmp_path_factory, shape, values, sigma, step):
    folder, truth = tmp_path_factory.mktemp("case"), blobs(shape, shape, values, sigma)
    tiled, whole = (
        objects_of(folder, truth, size, columns=EVERY_COLUMN, step=step) for size in (64, 512)
    )
    expected = label(truth, connectivity=1)
    np.testing.assert_array_equal(tiled.layer("things"), expected)
    assert_same_arrays(tiled.folder, whole.folder)
    table = tiled.tables["things"]
    pd.testing.assert_frame_equal(table, whole.tables["things"], check_exact=True)
    known = regionprops_table(expected, properties=["label", "area", "centroid", "bbox"])
    for column, measured in {
        "id": known["label"] / (MPP * step),
        "area_um2": known["area"] * MPP * step,
        "x_um": known["centroid-1"] + 0.5,
        "y_um": known["centroid-0"] + 0.5,
        "left_um": known["bbox-1"],
        "bottom_um": known["bbox-2"],
    }.items():
        np.testing.assert_allclose(table[column], measured * MPP * step, rtol=1e-6)
    touching = {
        pair
        for one, other in [(expected[1:], expected[:-1]), (expected[:, 1:], expected[:, :-1])]
        for a, b in zip(one.ravel().tolist(), other.ravel().tolist(), strict=True)
        for pair in [(a, b), (b, a)]
        if a != b and a and b
    }
    assert {(row.id, other) for row in table.itertuples() for other in row.neighbours} == touching


def test_an_ellipse_over_many_blocks_has_its_true_shape_colour_and_outline(tmp_path):
    truth = np.ones((300, 400), np.uint8)
    cv2.ellipse(truth, (200, 150), (150, 60), 30, 0, 360, 2, -1)
    rgb = np.where(truth[..., None] == 2, (90, 60, 150), PINK).astype(np.uint8)
    result = objects_of(tmp_path, truth.astype(int), 64, rgb, columns=EVERY_COLUMN)
    around, ellipse = result.tables["things"].itertuples()
    assert (ellipse.major_axis_um, ellipse.minor_axis_um) == pytest.approx((600, 240), rel=0.015)
    assert ellipse.orientation_deg == pytest.approx(30, abs=0.2)
    assert ellipse.perimeter_um == pytest.approx(perimeter_crofton(truth == 2) * MPP, rel=1e-4)
    assert (ellipse.red, ellipse.green, ellipse.blue) == (90, 60, 150)
    assert ellipse.haematoxylin > 1 > 0.2 > around.haematoxylin
    assert around.shared_um == ellipse.shared_um == pytest.approx([ellipse.perimeter_um])
    validate_and_read(result.folder / "things.ome.zarr", "0.5", "ImageLabel")


@settings(max_examples=4)
@given(values=st.sampled_from([(0, 1), (1, 2, 3)]), sigma=st.sampled_from([0.7, 5]))
def test_geojson_holds_each_object_once_with_its_own_pixels(tmp_path_factory, values, sigma):
    folder = tmp_path_factory.mktemp("case")
    result = objects_of(folder, blobs(1, (512, 24), values, sigma).repeat(2, 0)[1:], 256)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("wsiseg.exports.object_tracing.TILE_WIDTH_PX", 12)
        [file] = wsiseg.export(result.folder, "geojson", folder / "a.geojson")
    features = json.loads(file.read_text())["features"]
    features.sort(key=lambda feature: feature["properties"]["measurements"]["id"])
    shapes, table = (
        [shapely.geometry.shape(feature["geometry"]) for feature in features],
        result.tables["things"],
    )
    assert shapely.is_valid(shapes).all()
    np.testing.assert_allclose(shapely.area(shapes) * MPP**2, table.area_um2)
    centres = shapely.get_coordinates(shapely.centroid(shapes)) * MPP
    np.testing.assert_allclose(centres, table[["x_um", "y_um"]], rtol=1e-6)
    areas = [feature["properties"]["measurements"]["area_um2"] for feature in features]
    np.testing.assert_allclose(areas, table.area_um2, rtol=1e-4)


def test_an_ome_zarr_export_keeps_the_ids(tmp_path):
    result = objects_of(tmp_path, blobs(0, (100, 130), (0, 1, 2), 0.5), 64)
    [store] = wsiseg.export(result.folder, "ome-zarr", tmp_path / "a.zarr")
    ids = zarr.open_array(store / "labels" / "things" / "0")[...]
    np.testing.assert_array_equal(ids, result.layer("things"))
    assert ids.max() > 255
    with pytest.raises(wsiseg.UsageError, match="export it as geojson"):
        wsiseg.export(result.folder, "ome-tiff", tmp_path / "a.tif", layers="things")


def test_no_objects_is_an_empty_table(tmp_path):
    result = objects_of(tmp_path, np.zeros((70, 90), int), 64, columns=EVERY_COLUMN)
    assert result.tables["things"][["id", "area_um2", "neighbours"]].empty


@pytest.mark.parametrize("broken", ["keep_pieces", "write_ids"])
def test_a_run_that_stops_midway_resumes_to_the_same_objects(tmp_path, monkeypatch, broken):
    from wsiseg.engine import blocks
    from wsiseg.engine.objects import tasks

    truth = blobs(0, (200, 200), (0, 1, 2), 3)
    whole = objects_of(tmp_path, truth, 256)
    home, lives = blocks if broken == "keep_pieces" else tasks, iter([1, 1, 1, 1, 1, 0])
    sound = getattr(home, broken)
    with (
        monkeypatch.context() as patch,
        pytest.raises(wsiseg.SlideError, match="ZeroDivisionError"),
    ):
        patch.setattr(home, broken, lambda *given: 1 / next(lives) and sound(*given))
        objects_of(tmp_path, truth, 64)
    resumed = objects_of(tmp_path, truth, 64)
    assert_same_arrays(whole.folder, resumed.folder)
    pd.testing.assert_frame_equal(whole.tables["things"], resumed.tables["things"])


def test_a_partial_result_redoes_only_its_damaged_block(tmp_path, monkeypatch, caplog, slide):
    monkeypatch.setattr(Given, "working_mpp", lambda self, frame: frame.mpp * 2)
    method = Given(blobs(0, (1200, 1600), (0, 1), 5), {"columns": ("colour",)})
    whole = segment_here(slide, tmp_path / "whole", method, block_px=256)
    with monkeypatch.context() as patch:
        fail_tile(patch, 1200, 1200)
        assert segment_here(slide, tmp_path / "a", method, block_px=256).summary.status == "partial"
    with caplog.at_level("INFO", "wsiseg"):
        mended = segment_here(slide, tmp_path / "a", method)
    assert "things: 1 of " in caplog.text
    pd.testing.assert_frame_equal(whole.tables["things"], mended.tables["things"])
    assert not list(mended.folder.glob(".*"))
