import base64
import shutil

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageCms

import wsiseg
from tests.slides.deepzoom_fixtures import SCANNED, pyramid, write_deepzoom
from tests.slides.scene import MPP, noise, read_all
from tests.support import assert_same_arrays, gathered, small_drawing
from wsiseg.datasets.files import by_stem
from wsiseg.errors import SlideError, UsageError
from wsiseg.slides.formats import MASK_SUFFIXES, READ_SUFFIXES
from wsiseg.slides.opening import info, open_slide

GLASS = (243, 242, 244)


def small(folder, properties=SCANNED, name="case.dzi", **options):
    """200 x 120 px in tiles of 32, so its finest level is number 8."""
    return write_deepzoom(folder / name, noise(200, 120), properties, side=32, **options)


def damage_um(path):
    with open_slide(path, mpp=1) as slide:
        return slide.read_around_damage(slide.grid().region, 1)[1]


@given(
    size=st.tuples(st.integers(1, 90), st.integers(1, 90)),
    side=st.integers(13, 70),
    overlap=st.integers(0, 5),
    depth=st.sampled_from(["one pixel", "one tile", "one level"]),
)
def test_each_level_is_read_as_it_was_written(tmp_path_factory, size, side, overlap, depth):
    levels = pyramid(noise(*size))
    to_one_tile = 1 + sum(max(level.shape[:2]) > side for level in levels)
    count = {"one pixel": None, "one tile": to_one_tile, "one level": 1}[depth]
    path = tmp_path_factory.mktemp("any") / "a.b.dzi"
    write_deepzoom(path, levels[0], None, side, overlap, depth=count)
    with open_slide(path, mpp=1) as slide:
        assert len(slide.header.levels) == (count or to_one_tile)
        for halvings, level in enumerate(levels[: len(slide.header.levels)]):
            np.testing.assert_array_equal(read_all(slide, 2**halvings), level)


def test_grey_and_transparent_tiles(tmp_path):
    grey = noise(40, 30)[..., :1]
    with open_slide(write_deepzoom(tmp_path / "grey.dzi", grey)) as slide:
        np.testing.assert_array_equal(read_all(slide), grey.repeat(3, axis=2))
    with open_slide(write_deepzoom(tmp_path / "clear.dzi", np.zeros((9, 9, 4), np.uint8))) as slide:
        assert (read_all(slide) == 255).all()


def level_size(level, width, height):
    return {f"openslide.level[{level}].width": width, f"openslide.level[{level}].height": height}


@pytest.mark.parametrize(
    ("properties", "mpp"),
    [
        ({"openslide.mpp-x": 0.25}, (0.25, 0.25)),
        (SCANNED | level_size(0, 200, 120) | {"width": 200, "height": 120, "xres": 1}, (MPP, MPP)),
        (
            SCANNED | level_size(0, 801, 483) | level_size(1, 200, 120) | {"slide-level": 1},
            (4 * MPP, 4 * MPP),
        ),
        (SCANNED | level_size(0, 120, 200) | {"openslide.mpp-y": 0.6}, (0.6, MPP)),
        (
            SCANNED
            | level_size(0, 999, 999)
            | {"openslide.bounds-width": 200, "openslide.bounds-height": 120},
            (MPP, MPP),
        ),
        ({"xres": 4000, "yres": 2000}, (0.25, 0.5)),
    ],
    ids=["x alone", "whole scan", "coarser level", "turned", "cropped to bounds", "resolution"],
)
def test_the_pixel_size_that_the_folder_states(tmp_path, properties, mpp):
    with open_slide(small(tmp_path, properties)) as slide:
        assert slide.frame.stored_mpp == pytest.approx(mpp)


@pytest.mark.parametrize(
    ("properties", "cause"),
    [
        (None, "states no pixel size"),
        ({"xres": 1, "yres": 1}, "states no pixel size"),
        ({"xres": 1200 / 25.4, "yres": 1200 / 25.4}, "print resolution"),
        (SCANNED | level_size(0, 400, 240), "400 x 240 px, not 200 x 120, so it may have been re"),
        (SCANNED | {"width": 400, "height": 240}, "may have been resized"),
        (SCANNED | {"openslide.mpp-x": 4.99, "openslide.mpp-y": 4.99}, "20x objective"),
        ({"openslide.mpp-x": "nan"}, "implausible"),
        ({"openslide.mpp-x": "half"}, "is damaged"),
        ({"openslide.mpp-x": "<"}, "is damaged"),
    ],
)
def test_a_doubtful_pixel_size_must_be_given(tmp_path, properties, cause):
    path = small(tmp_path, properties)
    with pytest.raises(SlideError, match=f"{cause}.*--mpp"):
        open_slide(path)
    with open_slide(path, mpp=0.3) as slide:
        assert slide.mpp == 0.3


def test_the_colour_profile_comes_from_the_folder(tmp_path):
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    path = small(tmp_path, SCANNED | {"icc-profile-data": base64.b64encode(profile).decode()})
    assert info(path).header.icc_profile == profile


def test_blank_tiles_that_were_left_out_have_the_colour_of_the_glass(tmp_path):
    rgb = np.full((256, 256, 3), GLASS, np.uint8)
    rgb[200:, 200:] = noise(56, 56)
    path = write_deepzoom(tmp_path / "case.dzi", rgb, side=32, blank=GLASS)
    assert not (tmp_path / "case_files/6/0_0.png").exists()
    with open_slide(path) as slide:
        np.testing.assert_array_equal(read_all(slide), rgb)


@pytest.mark.parametrize(
    "lost", [["8/1_1"], ["8/1_1", "7/0_0"], ["8/1_1", "7/0_0", "6/0_0", "5/0_0"]]
)
@pytest.mark.parametrize(
    ("colour", "side_px"), [((90, 60, 150), 6), ((236, 216, 232), 64)], ids=["a cell", "pale"]
)
def test_a_lost_tile_of_tissue_is_unreadable(tmp_path, lost, colour, side_px):
    rgb = np.full((200, 200, 3), GLASS, np.uint8)
    rgb[40 : 40 + side_px, 40 : 40 + side_px] = colour
    path = write_deepzoom(tmp_path / "case.dzi", rgb, side=32, suffix="jpeg")
    for name in lost:
        (tmp_path / f"case_files/{name}.jpeg").unlink()
    [(box, why)] = damage_um(path).items()
    assert (box, "case_files/8/1_1.jpeg is missing" in why) == ((32, 32, 64, 64), True)


def test_a_cut_or_misshapen_tile_is_unreadable(tmp_path):
    path = small(tmp_path, suffix="jpeg")
    cut = tmp_path / "case_files/8/0_0.jpeg"
    cut.write_bytes(cut.read_bytes()[:-200])
    Image.fromarray(noise(64, 64)).save(tmp_path / "case_files/8/1_0.jpeg")
    assert list(damage_um(path)) == [(0, 0, 32, 32), (32, 0, 64, 32)]


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("<Size", "<Items", "not a single DeepZoom image"),
        ("</Image>", "", "truncated or damaged"),
        ('TileSize="32"', "", "TileSize is missing"),
        ('TileSize="32"', 'TileSize="0"', "larger than its Overlap"),
        ('Width="200"', 'Width="-200"', "Width is missing, or is not a whole number"),
        ('Width="200"', 'Width="2000000"', "the limit is"),
        ("png", "gif", "Format is 'gif'"),
        ("png", "jpg", "holds no jpeg tiles"),
    ],
)
def test_a_wrong_description_is_refused(tmp_path, old, new, cause):
    path = small(tmp_path)
    path.write_text(path.read_text().replace(old, new))
    with pytest.raises(SlideError, match=cause):
        open_slide(path)


def test_a_coarser_level_never_passes_for_the_finest(tmp_path):
    path = small(tmp_path)
    for number in range(8, -1, -1):
        shutil.rmtree(tmp_path / f"case_files/{number}")
        with pytest.raises(SlideError, match="finest level, case_files/8/, is missing"):
            open_slide(path)
    shutil.rmtree(tmp_path / "case_files")
    with pytest.raises(SlideError, match="case_files/, is not beside it"):
        open_slide(path)


def test_a_slide_counts_once_and_its_tiles_never(tmp_path):
    path = small(tmp_path / "in" / "svs_files", name="HE.DZI")
    tiles = path.with_name("HE_files")
    (tiles / "thumbnail.png").touch()
    (tmp_path / "list.txt").write_text("in/svs_files/HE.DZI\n")
    for inputs in [tmp_path / "in"], [path, tiles], [tiles], [tmp_path / "list.txt"]:
        assert [it.path for it in gathered(inputs, tmp_path / "o")] == [path]
    for part in tiles / "8", tiles / "8/0_0.png":
        with pytest.raises(UsageError, match=r"holds the tiles of HE\.DZI"):
            gathered([part], tmp_path / "o")
    assert by_stem(tmp_path / "in", READ_SUFFIXES) == {"he": path}
    assert by_stem(tmp_path / "in", [*MASK_SUFFIXES, ".xml"]) == {}


def test_tiles_without_their_dzi_are_one_slide_that_fails(tmp_path):
    small(tmp_path / "in").unlink()
    [row] = wsiseg.segment(tmp_path / "in", tmp_path / "o", method="tissue", workers=0).rows
    assert (row["status"], "case.dzi is not beside it" in row["reason"]) == ("failed", True)
    with pytest.raises(UsageError, match=r"case\.dzi is not beside it"):
        by_stem(tmp_path / "in", READ_SUFFIXES)


def test_it_gives_the_pictures_result_and_a_lost_tile_shows(tmp_path, pixel):
    rgb = small_drawing().paint(2)
    write_deepzoom(tmp_path / "in" / "whole.dzi", rgb, None, side=126, blank=GLASS)
    write_deepzoom(tmp_path / "in" / "lost.dzi", rgb, None, side=126)
    (tmp_path / "in/lost_files/10/2_2.png").unlink()
    Image.fromarray(rgb).save(tmp_path / "in" / "picture.png")
    outcome = wsiseg.segment(tmp_path / "in", tmp_path / "o", model=pixel, mpp=2, workers=0)
    rows = {row["slide"]: row for row in outcome.rows}
    assert (rows["whole.dzi"]["status"], rows["lost.dzi"]["status"]) == ("done", "partial")
    assert rows["lost.dzi"]["unreadable_mm2"] == pytest.approx(0.252**2, rel=0.02)
    assert_same_arrays(tmp_path / "o" / "whole.dzi", tmp_path / "o" / "picture.png")
