"""However the samples are stored, the same upright sRGB comes out."""

import struct

import imagecodecs
import numpy as np
import pytest
import tifffile
import zarr
from PIL import Image, ImageCms, ImageOps

from tests.slides.open_fixtures import ome_size, planes, write_zarr
from tests.slides.scene import noise, per_cm, read_all, shrink
from tests.slides.vendor_fixtures import mrxs, ndpi
from wsiseg.errors import SlideError
from wsiseg.slides import tiff_pages
from wsiseg.slides.opening import info, open_slide

RGB = noise(83, 61)
GREY = RGB[..., 0]
LAYOUTS = [{"tile": (32, 48)}, {"rowsperstrip": 7}, {"rowsperstrip": 61}]


def pixels_of(path):
    with open_slide(path, 0.5) as slide:
        return read_all(slide)


def saved(folder, samples, name="a.tif", **options):
    tifffile.imwrite(folder / name, samples, **options)
    return folder / name


def deepened(bits):
    return np.round(RGB * ((2**bits - 1) / 255)).astype(np.uint16)


@pytest.mark.parametrize("layout", LAYOUTS, ids=str)
@pytest.mark.parametrize("compression", [None, "lzw", "zlib", "zstd", "packbits", "jpeg2000"])
def test_lossless_compressions_are_exact(tmp_path, layout, compression):
    assert np.array_equal(pixels_of(saved(tmp_path, RGB, compression=compression, **layout)), RGB)


def test_jpeg_2000_under_aperios_code_is_rgb_in_ome_tiff(tmp_path):
    path = saved(tmp_path, RGB, "a.ome.tif", compression="jpeg2000", tile=(32, 32))
    with tifffile.TiffFile(path, mode="r+") as file:
        file.pages[0].tags["Compression"].overwrite(33003)
    assert np.array_equal(pixels_of(path), RGB)


@pytest.mark.parametrize("layout", [{"tile": (32, 48)}, {"rowsperstrip": 16}], ids=str)
@pytest.mark.parametrize("space", ["rgb", "ycbcr"])
def test_jpeg_in_either_colour_space(tmp_path, layout, space):
    flat = np.full_like(RGB, (200, 90, 160))
    options = {"compressionargs": {"outcolorspace": space}, "subsampling": (1, 1), **layout}
    rgb = pixels_of(saved(tmp_path, flat, compression="jpeg", **options))
    assert np.abs(rgb.astype(int) - flat)[:56, :80].max() <= 2


@pytest.mark.parametrize(
    ("samples", "options"),
    [
        (RGB, {"compression": "lzw", "rowsperstrip": 61}),
        (RGB, {"compression": "zlib", "predictor": True, "rowsperstrip": 40}),
        (RGB, {"compression": "packbits"}),
        (RGB, {"compression": "zstd"}),
        (RGB, {"compression": "lzma"}),
        (RGB, {"compression": "jpeg", "rowsperstrip": 48}),
        (planes(RGB), {"compression": "lzw", "photometric": "rgb", "planarconfig": "separate"}),
        (deepened(12), {"compression": "lzw", "predictor": True, "byteorder": ">"}),
    ],
)
def test_large_strips_read_as_small_ones_do(tmp_path, monkeypatch, samples, options):
    path = saved(tmp_path, samples, **options)
    expected = pixels_of(path)
    monkeypatch.setattr(tiff_pages, "LARGE_STRIP_PX", 100)
    assert info(path).header.levels[0].tile_width == tiff_pages.ROW_TILE_PX
    assert np.array_equal(pixels_of(path), expected)


@pytest.mark.parametrize(
    ("bits", "declared"), [(16, 16), (14, 16), (12, 16), (12, 12), (10, 16), (8, 16), (16, 12)]
)
def test_the_depth_of_16_bit_files_is_that_of_their_samples(tmp_path, bits, declared):
    metadata = {"axes": "YXS", "SignificantBits": declared}
    path = saved(tmp_path, deepened(bits), "a.ome.tif", metadata=metadata, tile=(16, 16))
    assert np.array_equal(pixels_of(path), RGB)


@pytest.mark.parametrize("bits", [12, 16])
def test_deep_samples_in_every_other_format(tmp_path, bits):
    (tmp_path / "a.png").write_bytes(imagecodecs.png_encode(deepened(bits)))
    write_zarr(zarr.create_group(tmp_path / "a.zarr"), [planes(deepened(bits))])
    saved(tmp_path, deepened(bits), byteorder=">")
    for name in ("a.png", "a.zarr", "a.tif"):
        assert np.array_equal(pixels_of(tmp_path / name), RGB), name


@pytest.mark.parametrize("name", ["a.tif", "a.png", "a.bmp"])
@pytest.mark.parametrize("mode", ["P", "L", "1"])
def test_palette_grey_and_bilevel(tmp_path, name, mode):
    image = Image.fromarray(RGB).convert(mode)
    image.save(tmp_path / name)
    assert np.array_equal(pixels_of(tmp_path / name), image.convert("RGB"))
    assert info(tmp_path / name).header.imaging == ("colour" if mode == "P" else "greyscale")


def test_grey_stored_with_white_as_zero(tmp_path):
    path = saved(tmp_path, 255 - GREY, photometric="miniswhite")
    assert np.array_equal(pixels_of(path)[..., 1], GREY)


def test_transparency_is_laid_on_white(tmp_path):
    alpha = noise(83, 61, seed=1)[..., :1]
    covered = np.round(RGB * (alpha / 255)).astype(np.uint8)
    Image.fromarray(np.dstack([RGB, alpha])).save(tmp_path / "a.png")
    saved(tmp_path, np.dstack([RGB, alpha]), "a.tif", extrasamples=["unassalpha"])
    saved(tmp_path, np.dstack([covered, alpha]), "b.tif", extrasamples=["assocalpha"])
    for name in ("a.png", "a.tif", "b.tif"):
        assert np.array_equal(pixels_of(tmp_path / name), covered + (255 - alpha)), name


def test_a_fourth_sample_that_is_padding_is_not_alpha(tmp_path):
    padded = np.dstack([RGB, np.zeros_like(GREY)])
    path = saved(tmp_path, padded, photometric="rgb", extrasamples=["unspecified"])
    assert np.array_equal(pixels_of(path), RGB)


@pytest.mark.parametrize("orientation", range(1, 9))
def test_orientations(tmp_path, orientation):
    def upright(rgb):
        image = Image.fromarray(rgb)
        image.getexif()[274] = orientation
        return np.asarray(ImageOps.exif_transpose(image))

    exif = Image.Exif()
    exif[274] = orientation
    for name in ("a.jpg", "a.png"):
        Image.fromarray(RGB).save(tmp_path / name, exif=exif, subsampling=0)
        with Image.open(tmp_path / name) as stored:
            assert np.array_equal(pixels_of(tmp_path / name), upright(np.asarray(stored)))

    # A ramp shows a shift of part of a pixel, as from the 3 px that the level has lost.
    ramp = np.dstack([*(np.indices((63, 83)) * 3), np.zeros((63, 83))]).astype(np.uint8)
    with tifffile.TiffWriter(tmp_path / "a.tif") as file:
        for by in (1, 4):
            tags = [(274, "H", 1, orientation)]
            file.write(shrink(ramp, by), tile=(16, 16), extratags=tags, **per_cm(0.5, 0.5))
    with open_slide(tmp_path / "a.tif") as slide:
        assert len(slide.header.levels) == 2
        assert np.array_equal(read_all(slide), upright(ramp))
        error = read_all(slide, 2)[:-1, :-1].astype(int) - shrink(upright(ramp), 4)
        assert np.abs(error[1:-1, 1:-1]).max() <= 1


@pytest.mark.parametrize(("orientation", "shape"), [(1, (122, 83)), (6, (83, 122))])
def test_pixels_that_are_not_square_come_out_square(tmp_path, orientation, shape):
    path = saved(tmp_path, RGB, extratags=[(274, "H", 1, orientation)], **per_cm(0.25, 0.5))
    with open_slide(path) as slide:
        assert (slide.mpp, read_all(slide).shape[:2]) == (0.25, shape)


def srgb_profile():
    return ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()


def red_for_blue_profile():
    swapped = srgb_profile().replace(b"rXYZ", b"????").replace(b"bXYZ", b"rXYZ")
    return swapped.replace(b"????", b"bXYZ")


@pytest.mark.parametrize("name", ["a.tif", "a.png"])
def test_the_colour_profile_is_applied(tmp_path, name):
    Image.fromarray(RGB).save(tmp_path / name, icc_profile=red_for_blue_profile())
    assert np.abs(pixels_of(tmp_path / name).astype(int) - RGB[..., ::-1]).max() <= 1
    Image.fromarray(RGB).save(tmp_path / name, icc_profile=srgb_profile())
    assert np.array_equal(pixels_of(tmp_path / name), RGB)


def test_unscanned_area_is_white_under_a_profile_that_tints_white(tmp_path):
    profile = bytearray(srgb_profile())
    (green,) = struct.unpack_from(">I", profile, profile.index(b"gXYZ") + 4)
    struct.pack_into(">3i", profile, green + 8, 12_000, 23_000, 3_000)
    tiles = iter([np.full((16, 16, 3), 254, np.uint8), None])
    options = {"shape": (16, 32, 3), "dtype": "uint8", "tile": (16, 16)}
    rgb = pixels_of(saved(tmp_path, tiles, iccprofile=bytes(profile), **options))
    assert rgb[0, 0, 1] < 220
    assert (rgb[:, 16:] == 255).all()


def test_a_damaged_colour_profile_is_named(tmp_path):
    with pytest.raises(SlideError, match=r"a\.tif: its ICC colour profile cannot be used"):
        pixels_of(saved(tmp_path, RGB, iccprofile=b"not a profile"))


@pytest.mark.parametrize(
    ("count", "channel", "imaging"),
    [
        (1, {}, "greyscale"),
        (1, {"Name": ["DAPI"]}, "fluorescence"),
        (2, {}, "fluorescence"),
        (3, {}, "colour"),
        (3, {"Fluor": [""] * 3}, "colour"),
        (3, {"Name": ["Hoechst", "b", "c"]}, "fluorescence"),
        (3, {"ExcitationWavelength": [405, 488, 561]}, "fluorescence"),
        (3, {"IlluminationType": ["Epifluorescence"] * 3}, "fluorescence"),
        (4, {}, "fluorescence"),
    ],
)
def test_imaging_of_ome_channels(tmp_path, count, channel, imaging):
    metadata = {"axes": "CYX", "Channel": channel, **ome_size()}
    options = {"photometric": "minisblack", "metadata": metadata}
    path = saved(tmp_path, np.stack([GREY] * count), "a.ome.tif", **options)
    assert info(path).header.imaging == imaging
    assert np.array_equal(pixels_of(path)[..., 2], GREY)


def test_four_interleaved_channels_are_not_colour_with_alpha(tmp_path):
    options = {"photometric": "minisblack", "planarconfig": "contig"}
    assert info(saved(tmp_path, np.dstack([GREY] * 4), **options)).header.imaging == "fluorescence"


@pytest.mark.parametrize(
    ("names", "imaging"),
    [(["a"], "greyscale"), (["DAPI", "b", "c"], "fluorescence"), (["a", "b"], "fluorescence")],
)
def test_imaging_of_zarr_channels(tmp_path, names, imaging):
    omero = {"channels": [{"label": name} for name in names]}
    write_zarr(zarr.create_group(tmp_path / "a"), [planes(RGB)[: len(names)]], omero=omero)
    assert info(tmp_path / "a").header.imaging == imaging


def test_zarr_channels_are_ordered_by_name(tmp_path):
    omero = {"channels": [{"label": name} for name in "BRG"]}
    write_zarr(zarr.create_group(tmp_path / "a"), [planes(RGB)[[2, 0, 1]]], omero=omero)
    assert np.array_equal(pixels_of(tmp_path / "a"), RGB)


def test_fluorescence_scans_in_the_scanners_formats(tmp_path):
    assert info(ndpi(tmp_path, filter_set="DAPI 2").path).header.imaging == "fluorescence"
    path, index = mrxs(tmp_path).path, tmp_path / "case.1/Slidedat.ini"
    index.write_bytes(index.read_bytes().replace(b"BRIGHTFIELD", b"FLUORESCENCE"))
    assert info(path).header.imaging == "fluorescence"
