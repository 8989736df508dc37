import json

import cv2
import numpy as np
import pytest
import shapely
from PIL import Image

import wsiseg
from tests.support import network, segment_here, small_drawing
from wsiseg.datasets.synthetic import GLASS, Drawing, ellipse
from wsiseg.errors import SlideError


def tissue_of(rgb, tmp_path, mpp=4.0, *methods):
    Image.fromarray(rgb).save(tmp_path / "a.png")
    result = segment_here(tmp_path / "a.png", tmp_path / "out", *methods, stated_mpp=mpp)
    grid = result.frame.grid()
    return result.pyramid("tissue").sample(grid, grid.region, 0) > 0


def glass(side=600):
    noise = np.random.default_rng(0).normal(0, 1.5, (side, side, 3))
    return (noise + GLASS).astype(np.uint8)


def test_all_glass_and_all_tissue(tmp_path):
    assert not tissue_of(glass(), tmp_path).any()
    (tmp_path / "b").mkdir()
    full = Drawing(1200, 1200, shapely.box(0, 0, 1200, 1200))
    assert tissue_of(full.paint(4), tmp_path / "b").all()


@pytest.mark.parametrize(
    "ink", [(20, 40, 160), (20, 130, 70), (25, 22, 20), (205, 20, 25), (150, 150, 150)]
)
def test_pen_and_coverslip_on_glass_are_dropped(tmp_path, ink):
    drawing = Drawing(2400, 2400, ellipse(700, 1200, 500))
    rgb = drawing.paint(4)
    cv2.line(rgb, (450, 0), (520, 599), ink, 40)
    cv2.circle(rgb, (350, 80), 3, (90, 80, 85), -1)
    tissue = tissue_of(cv2.GaussianBlur(rgb, (0, 0), 0.8), tmp_path)
    assert not tissue[:, 320:].any()
    assert tissue.sum() * 16 / 1e6 == pytest.approx(drawing.tissue_mm2, rel=0.01)


def test_faint_tissue_fat_and_a_small_biopsy_are_kept(tmp_path):
    rgb = glass()
    cv2.circle(rgb, (150, 150), 100, (238, 226, 236), -1)
    cv2.circle(rgb, (500, 100), 12, (220, 150, 195), -1)
    rgb[350:551:20, 100:401] = rgb[350:551, 100:401:20] = (225, 185, 210)
    tissue = tissue_of(rgb, tmp_path)
    assert tissue[90:210, 90:210].all()
    assert tissue[95:105, 495:505].all()
    assert tissue[355:545, 105:395].all()


@pytest.mark.parametrize("tint", [(237, 226, 206), (236, 224, 234), (205, 205, 210)])
@pytest.mark.parametrize("unscanned_px", [0, 70])
def test_tinted_glass_is_glass(tmp_path, tint, unscanned_px):
    drawing = Drawing(2400, 2400, ellipse(1400, 1400, 700, 500))
    rgb = (drawing.paint(4) * np.divide(tint, GLASS)).astype(np.uint8)
    rgb[:unscanned_px] = rgb[:, :unscanned_px] = 255
    assert tissue_of(rgb, tmp_path).sum() * 16 / 1e6 == pytest.approx(drawing.tissue_mm2, rel=0.01)


@pytest.mark.parametrize("stain", [(0.06, 0.06, 0.05), (0.9, 0.35, 0.45), (0.25, 0.5, 0.85)])
@pytest.mark.parametrize("level", [243, 255])
def test_grey_green_and_brown_stains_are_tissue(tmp_path, stain, level):
    drawing = Drawing(2400, 2400, ellipse(1200, 1200, 900, 600))
    amount = np.log(GLASS[1] / drawing.paint(4)[..., [1]]) * 2
    found = tissue_of((level * np.exp(-amount * stain)).astype(np.uint8), tmp_path)
    assert found.sum() * 16 / 1e6 == pytest.approx(drawing.tissue_mm2, rel=0.02)
    assert wsiseg.open_result(tmp_path / "out").summary.artefact_mm2 == 0


def test_a_lumen_is_tissue_and_a_wide_hole_is_not(tmp_path):
    holes = ellipse(600, 1200, 120).union(ellipse(1500, 1200, 400))
    tissue = tissue_of(
        Drawing(2400, 2400, ellipse(1200, 1200, 1100).difference(holes)).paint(4), tmp_path
    )
    assert tissue[300, 150]
    assert not tissue[300, 375]


def immunostain():
    rgb = glass()
    cv2.circle(rgb, (300, 300), 200, (175, 180, 215), -1)
    cv2.circle(rgb, (300, 300), 110, (160, 115, 80), -1)
    return rgb


def fluorescence():
    rgb = np.full((600, 600, 3), 6, np.uint8)
    cv2.circle(rgb, (300, 300), 150, (30, 20, 200), -1)
    return rgb


def grey_saved_as_rgb():
    return small_drawing().paint(2)[..., [1, 1, 1]]


@pytest.mark.parametrize(
    ("picture", "name"),
    [
        (immunostain, "immunostain"),
        (fluorescence, "fluorescence"),
        (grey_saved_as_rgb, "greyscale"),
    ],
)
def test_a_model_refuses_other_kinds_of_image_by_name(tmp_path, pixel, picture, name):
    with pytest.raises(SlideError, match=name):
        tissue_of(picture(), tmp_path, 2.0, network(pixel))


def test_tissue_detection_takes_an_immunostain(tmp_path):
    assert tissue_of(immunostain(), tmp_path).sum() == pytest.approx(np.pi * 200**2, rel=0.02)


def test_regions_and_masks_replace_detection(tmp_path, slide):
    box = shapely.geometry.mapping(shapely.box(200, 200, 1200, 800))
    (tmp_path / "box.geojson").write_text(json.dumps(box))
    mask = np.zeros((110, 150), np.uint8)
    mask[10:40, 10:60] = 1
    Image.fromarray(mask).save(tmp_path / "mask.png")
    (tmp_path / "list.csv").write_text(f"path,regions\n{slide},box.geojson\ncopy.svs,mask.png\n")
    (tmp_path / "copy.svs").write_bytes(slide.read_bytes())
    rows = wsiseg.segment(tmp_path / "list.csv", tmp_path / "out", method="tissue", workers=0).rows
    assert [row["tissue_mm2"] for row in rows] == pytest.approx([0.15, 0.15])
