"""Files that are not what they seem are read rightly, or named for what they are."""

import shutil
import sys

import cv2
import numpy as np
import pytest
import tifffile
from PIL import Image

import wsiseg
from tests.slides.microscope_fixtures import olympus
from tests.slides.scene import label, per_cm, ycbcr
from tests.support import gathered, segment_here, small_drawing
from wsiseg.errors import SlideError
from wsiseg.geometry import Region
from wsiseg.slides.codestreams import holds_ycbcr

VARIANTS = [
    *("vips_jp2k.tif", "empty_tile.svs", "zeiss_brightfield.ome.tif", "bfconvert_planar.ome.tif"),
    *("left.bif", "versa.scn", "mixed_folder/b.qptiff"),
    *(f"{it}/{it}-1-0.dcm" for it in ("dcm_ict_no_mct", "dcm_j2k_ybr422", "dcm_padded")),
]


@pytest.mark.parametrize("is_said", [True, False])
def test_tissue_and_glass_show_their_colour_space_whatever_is_said(is_said):
    rgb = small_drawing().paint(2.0)
    for tile in (Region(0, 0, 32, 32), Region(300, 200, 128, 128)):
        assert holds_ycbcr([ycbcr(rgb[tile.slices])], is_said)
        assert not holds_ycbcr([rgb[tile.slices]], is_said)


def test_a_slide_whose_glass_is_impossible_is_refused(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", ycbcr(small_drawing().paint(2.0)), **per_cm(2, 2))
    with pytest.raises(SlideError, match=r"impossible colour \(2\d\d, 12\d, 12\d\)"):
        segment_here(tmp_path / "a.tif", tmp_path / "out")


def test_a_folder_passes_over_nothing_without_a_word(tmp_path, caplog):
    olympus(tmp_path)
    tifffile.imwrite(tmp_path / "no suffix", label())
    for name in ("case.jpg", "b_thumbnail.png", "field.png"):
        Image.fromarray(label()).save(tmp_path / name)
    for name in ("b.isyntax", "c.KFB", "more.zip", "notes.txt"):
        (tmp_path / name).write_bytes(b"something")
    with caplog.at_level("INFO"):
        found = [slide.path.name for slide in gathered([tmp_path], tmp_path / "out")]
    assert found == ["b.isyntax", "c.KFB", "case.vsi", "field.png", "no suffix"]
    assert "previews or archives: b_thumbnail.png, case.jpg, more.zip" in caplog.text
    with pytest.raises(SlideError, match="Philips iSyntax, is not supported; convert it with"):
        wsiseg.open_slide(tmp_path / "b.isyntax")


def test_the_preview_and_overview_of_a_vsi_slide_are_not_the_slide(tmp_path, monkeypatch):
    path = olympus(tmp_path).path
    shutil.rmtree(tmp_path / "_case_/stack10001")
    with pytest.raises(SlideError, match="only the label and overview"):
        wsiseg.open_slide(path, 0.5)
    monkeypatch.setitem(sys.modules, "slideio", None)
    with pytest.raises(SlideError, match="`olympus` extra"):
        wsiseg.open_slide(path, 0.5)
    shutil.rmtree(tmp_path / "_case_")
    with pytest.raises(SlideError, match="only a preview"):
        wsiseg.open_slide(path, 0.5)


def test_real_variants_have_the_controls_tissue(data, tmp_path):
    def tissue(name):
        result = segment_here(data / "troublesome" / name, tmp_path / name)
        found = np.argwhere(result.layer("tissue").compute()) * result.summary.layers["tissue"].mpp
        return result.summary, found.mean(axis=0)

    control, centre_um = tissue("control.tif")
    for name in [*VARIANTS, "glass_yellow.tif", "glass_lilac_with_white.tif"]:
        summary, found_um = tissue(name)
        assert summary.tissue_mm2 == pytest.approx(control.tissue_mm2, rel=0.03), name
        assert found_um == pytest.approx(centre_um, abs=10), name
        assert summary.artefact_mm2 == 0, name


@pytest.mark.parametrize("name", VARIANTS)
def test_a_real_variant_has_the_controls_pixels_at_every_power(data, name):
    folder = data / "troublesome"
    with (
        wsiseg.open_slide(folder / "control.tif") as control,
        wsiseg.open_slide(folder / name) as slide,
    ):
        assert slide.grid().region == control.grid().region
        for mpp in (2.48, 4.96, 9.92):
            tissue = control.grid(mpp).covering((1240, 1116, 2678, 2087))
            one, other = (np.float32(each.read(tissue, mpp)) for each in (control, slide))
            assert other.mean(axis=(0, 1)) == pytest.approx(one.mean(axis=(0, 1)), abs=1.5)
            shift, _ = cv2.phaseCorrelate(one[..., 1].copy(), other[..., 1].copy())
            assert np.hypot(*shift) * mpp < 2
