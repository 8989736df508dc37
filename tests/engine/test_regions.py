"""`--method regions`, from a file to its table and exports."""

import json
import xml.etree.ElementTree as ElementTree

import cv2
import numpy as np
import pytest
import tifffile
from skimage import measure

import wsiseg
from tests.slides.films import write_picture
from tests.support import damage_tile, read_csv, segment_here
from wsiseg.errors import SlideError, UsageError
from wsiseg.methods.regions.method import Regions
from wsiseg.methods.regions.segmentation import segment_regions

GLASS, CYTOPLASM, NUCLEUS = (235, 230, 225), (200, 120, 170), (80, 40, 130)


def smear(shape, centres, radius=40):
    rgb = np.full((*shape, 3), GLASS, np.uint8)
    for centre in centres:
        cv2.circle(rgb, centre, radius, CYTOPLASM, -1)
        cv2.circle(rgb, centre, radius // 2, NUCLEUS, -1)
    return np.random.default_rng(0).normal(rgb, 4).clip(0, 255).astype(np.uint8)


def same_partition(one, other):
    return len(np.unique(one.astype(np.int64) << 32 | other)) == one.max() == other.max()


@pytest.fixture(scope="module")
def micrograph(tmp_path_factory):
    folder, rgb = tmp_path_factory.mktemp("micrograph"), smear((150, 200), [(90, 70)])
    path = write_picture(folder / 'a&"b\x01".png', rgb[..., ::-1].copy())
    assert wsiseg.segment(path, folder / "out", method="regions", workers=0).ok
    return wsiseg.open_result(folder / "out"), rgb


def test_a_micrograph_with_no_pixel_size_is_measured_in_pixels(micrograph):
    result, rgb = micrograph
    assert same_partition(result.layer("regions").compute(), segment_regions(rgb))
    table = result.tables["regions"]
    glass, cytoplasm, nucleus = table.itertuples()
    assert nucleus.area_px2 == pytest.approx(np.pi * 20**2, rel=0.04)
    assert nucleus.perimeter_px == pytest.approx(2 * np.pi * 20, rel=0.1)
    assert nucleus.compactness > 0.85 > 0.5 > cytoplasm.compactness
    assert (nucleus.red, nucleus.green, nucleus.blue) == pytest.approx(NUCLEUS, abs=5)
    assert list(cytoplasm.neighbours) == [glass.id, nucleus.id]
    assert cytoplasm.shared_px[1] == pytest.approx(nucleus.perimeter_px, rel=0.01)
    assert not [name for name in table if "_um" in name]


def test_nothing_claims_a_scale_that_the_micrograph_lacks(micrograph, tmp_path):
    result, _ = micrograph
    [row] = read_csv(result.folder.parent / "slides.csv")
    assert {name for name, value in row.items() if value} == {
        *("slide", "status", "reason", "region_count", "path", "format_version", "slide_hash")
    }
    page = (result.folder / "report.html").read_text()
    assert "µm" not in page and "mm²" not in page
    [store] = wsiseg.export(result.folder, "ome-zarr", tmp_path, ome_zarr_version="0.5")
    for file in [*store.rglob("zarr.json"), *result.folder.rglob("zarr.json")]:
        assert "micrometer" not in file.read_text()
    [image] = wsiseg.export(result.folder, "ome-tiff", tmp_path)
    assert wsiseg.info(image).header.mpp is None
    [outlines] = wsiseg.export(result.folder, "geojson", tmp_path)
    assert len(json.loads(outlines.read_text())["features"]) == 3


def test_xml_holds_the_table(micrograph, segmented, tmp_path):
    result, _ = micrograph
    [path] = wsiseg.export(result.folder, "xml", tmp_path)
    root, table = ElementTree.parse(path).getroot(), result.tables["regions"]
    assert root.get("name") == result.folder.name and "mpp_x" not in root.attrib
    for element, row in zip(root.iter("object"), table.to_dict("records"), strict=True):
        pairs = [(int(each.get("id")), float(each.get("shared_px"))) for each in element]
        np.testing.assert_allclose(pairs, np.c_[row.pop("neighbours"), row.pop("shared_px")], 1e-6)
        assert {name: float(text) for name, text in element.items()} == pytest.approx(row)
    with pytest.raises(UsageError, match="has no objects"):
        wsiseg.export(segmented, "xml", tmp_path)


def test_a_micrograph_with_a_pixel_size_is_still_taken_whole(micrograph, tmp_path):
    path = write_picture(tmp_path / "cell.bmp", micrograph[1][..., ::-1].copy())
    result = segment_here(path, tmp_path / "out", Regions(), stated_mpp=0.1)
    assert result.tables["regions"].area_um2.sum() == pytest.approx(15 * 20)
    assert result.summary.tissue_mm2 is None
    with pytest.raises(SlideError, match="made for the whole field"):
        segment_here(path, tmp_path / "out", stated_mpp=0.1)


def test_cells_on_the_edges_of_blocks_and_windows_stay_whole(tmp_path):
    centres = [(256, 256), (544, 100), (100, 544), (544, 544), (650, 390)]
    rgb = smear((640, 700), centres)
    path = write_picture(tmp_path / "smear.png", rgb[..., ::-1].copy())
    ids = segment_here(path, tmp_path / "out", Regions(), block_px=256).layer("regions").compute()
    assert ids.max() == 1 + 2 * len(centres)
    assert same_partition(ids, segment_regions(rgb))


def test_on_a_slide_regions_tile_the_tissue(slide, tmp_path):
    small = segment_here(slide, tmp_path, Regions(), block_px=1024)
    ids = small.layer("regions").compute()
    assert small.tables["regions"].area_um2.sum() / 1e6 == pytest.approx(
        small.summary.tissue_mm2, rel=1e-3
    )
    assert measure.label(ids, connectivity=1).max() == small.summary.region_count > 10
    assert (ids[:, 1023] == ids[:, 1024])[ids[:, 1023] > 0].mean() > 0.8


def test_damage_in_a_micrograph_is_in_no_region(tmp_path):
    path = tmp_path / "smear.tif"
    tifffile.imwrite(path, smear((128, 192), [(50, 60)]), tile=(64, 64), compression="zlib")
    damage_tile(path, 130, 0)
    result = segment_here(path, tmp_path / "out", Regions())
    assert (result.summary.status, result.summary.unreadable_mm2) == ("partial", None)
    assert result.tables["regions"].area_px2.sum() == 128 * 192 - 64 * 64
