import json
import pickle

import numpy as np
import pytest
import shapely
import tifffile
from PIL import Image
from torch.utils.data import DataLoader

import wsiseg
from tests.support import read_csv, run, small_drawing
from wsiseg.datasets.synthetic import ellipse

DRAWING = small_drawing()


def test_tiles_cover_the_tissue_and_are_the_slides_pixels(slide):
    tiles = pickle.loads(pickle.dumps(wsiseg.tiles(slide, mpp=1, size=100)))
    boxes = [
        shapely.box(x, y, x + 100, y + 100)
        for y in range(0, 1100, 100)
        for x in range(0, 1500, 100)
    ]
    shares = {it.bounds[:2]: it.intersection(DRAWING.tissue).area / it.area for it in boxes}
    found = {(tile.x / 2, tile.y / 2) for tile in tiles}
    assert (
        {at for at in shares if shares[at] > 0.2}
        <= found
        <= {at for at in shares if shares[at] > 0.02}
    )
    with wsiseg.open_slide(slide) as opened:
        for tile in tiles[::17]:
            expected = opened.read(wsiseg.Region(tile.x // 2, tile.y // 2, 100, 100), 1)
            np.testing.assert_array_equal(tile.rgb, expected)


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_data_loader_takes_them(slide):
    tiles = wsiseg.tiles(slide, mpp=2, size=64)
    expected = np.stack([tile.rgb for tile in tiles])
    batches = DataLoader(tiles, 16, num_workers=1, multiprocessing_context="fork")
    np.testing.assert_array_equal(np.concatenate([batch.rgb for batch in batches]), expected)


def test_corners_are_those_of_the_stored_pixels_on_a_turned_slide(tmp_path):
    rgb = DRAWING.paint(2)[:512, :640]
    tifffile.imwrite(tmp_path / "a.tif", rgb, extratags=[(274, "H", 1, 6, False)])
    for tile in wsiseg.tiles(wsiseg.open_slide(tmp_path / "a.tif", 2), mpp=2, size=128):
        stored = rgb[tile.y : tile.y + 128, tile.x : tile.x + 128]
        np.testing.assert_array_equal(tile.rgb, np.rot90(stored, -1))


def test_a_results_tiles_are_limited_to_a_class_and_have_its_masks(tmp_path, segmented):
    options = "--tile-mpp", 2, "--size", 64, "--out", tmp_path, "--within", "Tumour"
    command = "tiles", segmented, *options, "--layer", "pixel", "--min-share", 0.6
    assert run(*command).returncode == 0
    rows, labels = (
        read_csv(tmp_path / "drawn.svs/tiles.csv"),
        wsiseg.open_result(segmented).layer("pixel"),
    )
    assert 8 < len(rows) < 20
    for row in rows:
        x, y = int(row["x"]) // 4, int(row["y"]) // 4
        mask = np.array(Image.open(tmp_path / "drawn.svs" / row["mask"]))
        np.testing.assert_array_equal(mask, labels[y : y + 64, x : x + 64])
        assert mask.mean() >= 0.6
    assert "--overwrite" in run(*command).stderr
    (tmp_path / "drawn.svs/notes.txt").touch()
    assert "something other than tiles" in run(*command, "--overwrite").stderr


def test_files_have_masks_of_outlines_and_a_bad_slide_costs_only_itself(tmp_path, slide):
    (drawn := tmp_path / "drawn").mkdir()
    areas = {"lumen": ellipse(1500, 1100, 200), "Tumour": ellipse(1500, 1100, 600)}
    features = [
        {
            "type": "Feature",
            "geometry": it.__geo_interface__,
            "properties": {"classification": {"name": name}},
        }
        for name, it in areas.items()
    ]
    (drawn / "drawn.geojson").write_text(json.dumps(features))
    options = "--tile-mpp", 1, "--size", 128, "--out", tmp_path / "out", "--annotations", drawn
    done = run("tiles", tmp_path / "gone.svs", slide, *options)
    assert (done.returncode, "gone.svs" in done.stderr) == (1, True)
    folder, tiles = tmp_path / "out" / "drawn.svs", wsiseg.tiles(slide, mpp=1, size=128)
    rows = read_csv(folder / "tiles.csv")
    for row, tile in zip(rows, tiles, strict=True):
        np.testing.assert_array_equal(Image.open(folder / row["file"]), tile.rgb)
    assert [row["class"] for row in read_csv(folder / "classes.csv")][1:] == ["Tumour", "lumen"]
    counts = np.bincount(np.ravel([Image.open(folder / row["mask"]) for row in rows]))
    assert counts[1:] == pytest.approx([np.pi * (300**2 - 100**2), np.pi * 100**2], rel=0.01)
