"""What every format must get right."""

import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import numpy as np
import openslide
import pytest

from tests.slides.scene import GROUND, MARKER, MARKER_PX, centre_um
from wsiseg.geometry import Region
from wsiseg.slides.identity import content_hash
from wsiseg.slides.opening import info, open_slide


@pytest.fixture
def slide(written):
    with open_slide(written.path) as slide:
        yield slide


def marker_um(written):
    centre = MARKER_PX.x + MARKER_PX.width / 2, MARKER_PX.y + MARKER_PX.height / 2
    return np.add(centre, written.origin) * written.mpp


def colour_at(slide, point_um, mpp):
    return slide.read(Region(*(int(um / mpp) for um in point_um), 1, 1), mpp)[0, 0]


def test_size_levels_and_pixel_size(written, slide):
    frame = slide.frame
    assert (frame.width_px, frame.height_px) == written.size
    assert (frame.mpp_x, frame.mpp_y) == pytest.approx(written.mpp, rel=1e-5)
    assert (frame.bounds_x_px, frame.bounds_y_px) == written.bounds_origin
    downsamples = [frame.width_px / level.width for level in slide.header.levels]
    assert downsamples == pytest.approx(written.downsamples, rel=0.01)
    assert slide.header.imaging == "colour"


def test_the_marker_is_in_place_on_every_level_and_between_them(written, slide):
    coarser = max(written.mpp)
    for mpp in [0.31, 1.24, *(coarser * by for by in written.downsamples if by <= 12)]:
        found = centre_um(slide, marker_um(written), mpp)
        tolerance = written.tolerance_px * max(mpp, coarser)
        assert found == pytest.approx(marker_um(written), abs=tolerance), mpp


def test_colours_are_the_slides_and_never_the_labels(written, slide):
    for by in written.downsamples:
        mpp = max(written.mpp) * by
        ground = colour_at(slide, marker_um(written) - 100, mpp)
        assert ground.tolist() == pytest.approx(GROUND, abs=3)
    assert colour_at(slide, marker_um(written), 1).tolist() == pytest.approx(MARKER, abs=3)


def test_unscanned_area_and_all_beyond_the_canvas_is_white(written, slide):
    canvas = slide.grid(1.24).region
    for beyond in (Region(-9, -9, 9, 50), Region(canvas.right, canvas.bottom - 5, 9, 9)):
        assert (slide.read(beyond, 1.24) == 255).all()
    if gap := written.unscanned:
        box = np.multiply((gap.x, gap.y, gap.right, gap.bottom), written.mpp * 2)
        for by in (1, 2, 4):
            mpp = max(written.mpp) * by
            assert (slide.read(slide.grid(mpp).covering(box).grown(-3), mpp) == 255).all()


def test_the_markers_area_is_the_same_on_every_level(written, slide):
    x, y = marker_um(written)
    for by in (by for by in written.downsamples if by <= 4):
        mpp = max(written.mpp) * by
        green = slide.read(slide.grid(mpp).covering((x - 36, y - 36, x + 36, y + 36)), mpp)[..., 1]
        ground = float(green[0, 0])
        covered_um2 = ((ground - green) / (ground - MARKER[1])).sum() * mpp**2
        assert covered_um2 == pytest.approx(MARKER_PX.area * np.prod(written.mpp), rel=0.03)


def test_pixels_are_openslides_where_it_reads_the_file(written, slide):
    if not written.suits_openslide or written.mpp[0] != written.mpp[1]:
        return
    region = Region(MARKER_PX.x + written.origin[0], MARKER_PX.y + written.origin[1], 64, 64)
    region = region.grown(40)
    with suppress(openslide.OpenSlideError), openslide.OpenSlide(written.path) as reference:
        expected = np.asarray(reference.read_region((region.x, region.y), 0, region.shape))
        assert np.abs(slide.read(region).astype(int) - expected[..., :3]).max() <= 2


def test_threads_read_what_one_reader_does(written, slide):
    region = Region(*(int(um / 0.6) - 200 for um in marker_um(written)), 240, 240)
    pieces = list(region.split(128))
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(lambda piece: slide.read(piece, 0.6), pieces))
    expected = slide.read(region, 0.6)
    for piece, rgb in zip(pieces, found, strict=True):
        assert np.array_equal(rgb, expected[piece.within(region)])


def test_the_hash_follows_the_pixels_and_not_the_place(written, tmp_path):
    moved = shutil.copytree(written.path.parent, tmp_path / "moved é") / written.path.name
    files = info(moved).header.files
    original = content_hash(info(written.path).header.files)
    assert content_hash(files) == original
    inside = [file for entry in files for file in (entry, *entry.rglob("*")) if file.is_file()]
    largest = max(inside, key=lambda file: file.stat().st_size)
    largest.write_bytes(largest.read_bytes()[::-1])
    assert content_hash(files) != original
