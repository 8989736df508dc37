"""A bad file gives one clear line, and damage is never passed off as a picture."""

import shutil
import zlib
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pydicom
import pytest
import tifffile
import zarr
from PIL import Image

from tests.slides import open_fixtures, vendor_fixtures
from tests.slides.dicom_fixtures import dicom
from tests.slides.open_fixtures import planes, write_zarr
from tests.slides.scene import MARKER_PX, label, noise, read_all
from wsiseg.errors import SlideError
from wsiseg.geometry import Region
from wsiseg.slides import tiff_pages
from wsiseg.slides.multifile import dicom_series, files_of
from wsiseg.slides.opening import info, open_slide
from wsiseg.slides.slide import Slide
from wsiseg.slides.tiff import TiffSource
from wsiseg.slides.vendor import VendorSource

RGB = noise(64, 48)


def refusal(path):
    with pytest.raises(SlideError) as caught:
        open_slide(path, 0.5).close()
    message = str(caught.value)
    assert message.startswith(f"{path}: ")
    assert "\n" not in message
    return message


@pytest.mark.parametrize("suffix", [".svs", ".ndpi", ".dcm", ".png", ".ome.tif"])
def test_missing_empty_and_not_an_image(tmp_path, suffix):
    path = tmp_path / f"a{suffix}"
    assert "no such file" in refusal(path)
    path.touch()
    assert "is empty" in refusal(path)
    path.write_text("slide,diagnosis\n" * 50)
    assert "not an image" in refusal(path)
    assert "not a regular file" in refusal(tmp_path)


def test_the_preview_of_an_mrxs_slide_is_not_the_slide(tmp_path):
    path = vendor_fixtures.mrxs(tmp_path).path
    shutil.rmtree(path.with_suffix(""))
    assert "data folder" in refusal(path)


def test_a_file_cut_short_anywhere_is_refused_or_reported(written, tmp_path):
    """Cutting off bytes that no pixel needs may do no harm; then nothing may change."""
    path = shutil.copytree(written.path.parent, tmp_path / "copy") / written.path.name
    x, y = written.origin
    box = np.multiply((x, y, x + 1539, y + 1027), written.mpp * 2)

    def view():
        with open_slide(path) as slide:
            reads = [slide.read(slide.grid(mpp).covering(box), mpp) for mpp in (slide.mpp, 2.4)]
            return slide.frame, slide.header.levels, [zlib.crc32(rgb) for rgb in reads]

    intact = view()
    files = [file for file in path.parent.rglob("*") if file.is_file()]
    victim = path if path.is_file() and path.suffix != ".mrxs" else None
    victim = victim or max(files, key=lambda file: file.stat().st_size)
    data = victim.read_bytes()
    size = len(data)
    cuts = [3, 7, 9, 40, 400, *range(0, size, size // 6), size - 300, size - 9]
    for cut in (cut for cut in cuts if 0 <= cut < size):
        victim.write_bytes(data[:cut])
        try:
            assert view() == intact, cut
        except SlideError as error:
            assert str(error).startswith(f"{path}: ")
            assert "\n" not in str(error)


@pytest.mark.parametrize("ome", [False, True])
def test_every_cut_of_a_small_pyramid_is_refused(tmp_path, ome):
    path = tmp_path / "a.tif"
    with tifffile.TiffWriter(path, ome=ome) as file:
        options = {"tile": (16, 16), "compression": "zlib"}
        file.write(label(32, 32), subifds=int(ome), **options)
        file.write(label(16, 16), subfiletype=1, **options)
    data = path.read_bytes()
    for cut in range(4, len(data), 3):
        path.write_bytes(data[:cut])
        assert "truncated" in refusal(path), cut


def zeros(data):
    return bytes(len(data))


def random_bytes(data):
    return np.random.default_rng(0).bytes(len(data))


def hole_in_the_middle(data):
    third = len(data) // 3
    return data[:third] + bytes(third) + data[2 * third :]


def overwrite_piece(path, index, damage):
    with tifffile.TiffFile(path) as file:
        start, size = file.pages[0].dataoffsets[index], file.pages[0].databytecounts[index]
    data = path.read_bytes()
    path.write_bytes(data[:start] + damage(data[start : start + size]) + data[start + size :])


@pytest.mark.parametrize("damage", [zeros, random_bytes, hole_in_the_middle])
@pytest.mark.parametrize(
    ("source", "compression", "samples"),
    [
        (TiffSource, "jpeg", 3),
        (TiffSource, "jpeg", 1),
        (TiffSource, "zlib", 3),
        (TiffSource, "lzw", 3),
        (VendorSource, "jpeg", 3),
    ],
)
def test_a_corrupt_tile_is_listed_and_the_rest_reads(
    tmp_path, source, compression, samples, damage
):
    path, bad = tmp_path / "a.tif", Region(256, 128, 44, 128)
    stored = noise(300, 400)[..., :samples].squeeze()
    tifffile.imwrite(path, stored, tile=(128, 128), compression=compression)
    with Slide(path, source(path), (0.5, 0.5), "the test") as slide:
        expected = read_all(slide)
    expected[bad.slices] = 255
    overwrite_piece(path, 5, damage)
    with Slide(path, source(path), (0.5, 0.5), "the test") as slide:
        rgb, unreadable = slide.read_around_damage(slide.grid().region, 0.5)
        assert list(unreadable) == [(128, 64, 150, 128)]
        assert np.array_equal(rgb, expected)
        with pytest.raises(SlideError, match=r"a\.tif: a tile is unreadable"):
            slide.read(bad)


def test_damage_is_placed_on_the_upright_slide(tmp_path):
    path = tmp_path / "a.tif"
    tifffile.imwrite(path, RGB, tile=(16, 32), compression="zlib", extratags=[(274, "H", 1, 6)])
    overwrite_piece(path, 0, zeros)
    with open_slide(path, 2) as slide:
        rgb, unreadable = slide.read_around_damage(slide.grid().region, 2)
    assert list(unreadable) == [(64, 0, 96, 64)]
    assert (rgb[:32, 32:] == 255).all()


def test_damage_met_by_one_thread_does_not_fail_another(tmp_path):
    path = tmp_path / "a.tif"
    tifffile.imwrite(path, noise(512, 128), tile=(128, 128), compression="jpeg")
    overwrite_piece(path, 0, zeros)
    tiles = list(Region(0, 0, 512, 128).tiles(128)) * 60
    with (
        Slide(path, VendorSource(path), (1, 1), "the test") as slide,
        ThreadPoolExecutor(4) as pool,
    ):
        listed = pool.map(lambda tile: list(slide.read_around_damage(tile, 1)[1]), tiles)
        assert list(listed) == [[(0, 0, 128, 128)], [], [], []] * 60


def test_a_corrupt_zarr_chunk_is_listed(tmp_path):
    path = open_fixtures.zarr_05(tmp_path).path
    (path / "0/c/0/1/0/1/2").write_bytes(b"not a chunk")
    with open_slide(path, 1) as slide:
        assert list(slide.read_around_damage(MARKER_PX, 1)[1]) == [(1024, 512, 1536, 1024)]


@pytest.mark.parametrize("compression", ["zlib", "lzw", "jpeg"])
def test_a_corrupt_large_strip_is_named(tmp_path, monkeypatch, compression):
    monkeypatch.setattr(tiff_pages, "LARGE_STRIP_PX", 100)
    tifffile.imwrite(tmp_path / "a.tif", RGB, compression=compression)
    overwrite_piece(tmp_path / "a.tif", 0, hole_in_the_middle)
    with open_slide(tmp_path / "a.tif", 1) as slide, pytest.raises(SlideError, match="unpacked"):
        read_all(slide)


@pytest.mark.parametrize("name", ["a.jpg", "a.png"])
def test_damage_inside_a_picture_is_refused(tmp_path, name):
    Image.fromarray(noise(200, 200)).save(tmp_path / name)
    (tmp_path / name).write_bytes(hole_in_the_middle((tmp_path / name).read_bytes()))
    assert "damaged" in refusal(tmp_path / name)


@pytest.mark.parametrize(
    ("samples", "options", "reason"),
    [
        (np.float32(RGB), {"photometric": "rgb"}, "float32"),
        (np.zeros((8, 8, 4), np.uint8), {"photometric": "separated"}, "SEPARATED"),
        (np.stack([RGB] * 2), {}, "stack of 2"),
        (np.stack([RGB] * 2), {"ome": True, "metadata": {"axes": "CYXS"}}, "stack of 2"),
        (
            np.stack([planes(RGB)] * 3),
            {"ome": True, "photometric": "minisblack", "metadata": {"axes": "CZYX"}},
            "stack of 3",
        ),
    ],
)
def test_tiffs_that_are_no_single_picture(tmp_path, samples, options, reason):
    tifffile.imwrite(tmp_path / "a.tif", samples, **options)
    assert reason in refusal(tmp_path / "a.tif")


@pytest.mark.parametrize("ome", [False, True])
def test_a_second_scan_is_never_dropped_in_silence(tmp_path, ome):
    with tifffile.TiffWriter(tmp_path / "a.tif", ome=ome) as file:
        file.write(RGB, tile=(16, 16))
        file.write(noise(40, 60), tile=(16, 16))
    assert "2 separate scans" in refusal(tmp_path / "a.tif")


def test_zarr_stores_that_are_no_single_slide(tmp_path):
    root = zarr.create_group(tmp_path / "a")
    assert "not an OME-Zarr image" in refusal(tmp_path / "a")
    root.attrs["bioformats2raw.layout"] = 3
    for name in "01":
        write_zarr(root.create_group(name), [planes(RGB)])
    assert "2 separate scans" in refusal(tmp_path / "a")


def test_any_file_of_a_dicom_series_opens_the_slide_and_a_lone_label_does_not(tmp_path):
    written = dicom(tmp_path)
    files = tuple(sorted(tmp_path.iterdir()))
    assert len({dicom_series(file) for file in files} - {None}) == 1
    for file in files:
        assert files_of(file) == files
        assert info(file).header.levels[0].width == written.size[0]
    for file in tmp_path.glob("volume*"):
        file.unlink()
    assert "label or overview" in refusal(tmp_path / "label12.dcm")


def test_a_dicom_series_whose_finest_level_is_cut_does_not_open_at_a_coarser_one(tmp_path):
    finest = dicom(tmp_path).path
    data, series = finest.read_bytes(), dicom_series(finest).encode()
    for cut in range(data.index(series) + len(series) + 1, data.index(b"\xe0\x7f\x10\x00"), 7):
        finest.write_bytes(data[:cut])
        assert "truncated or damaged" in refusal(tmp_path / "label12.dcm"), cut


def test_dicom_that_is_not_a_slide(tmp_path):
    image = pydicom.dcmread(dicom(tmp_path).path)
    image.SOPClassUID = image.file_meta.MediaStorageSOPClassUID = pydicom.uid.CTImageStorage
    image.save_as(tmp_path / "ct.dcm")
    assert dicom_series(tmp_path / "ct.dcm") is None
    assert "not a whole-slide" in refusal(tmp_path / "ct.dcm")
