"""Small slides in Aperio's layout and the open formats."""

from functools import partial

import numpy as np
import tifffile
import zarr
from PIL import Image

from tests.slides.scene import (
    MPP,
    ODD_SIZE,
    TILE_PX,
    UNSCANNED_PX,
    WHOLE_TILES,
    Written,
    jpeg_2000,
    label,
    padded,
    per_cm,
    scene,
    shrink,
    unmarked_rgb_jpeg,
    whole,
    write_jpeg_page,
    ycbcr,
)
from wsiseg.geometry import Region

TILES = {"tile": (TILE_PX, TILE_PX)}
APERIO = "Aperio Image Library v12\n"


def ome_size(mpp=MPP, unit="µm"):
    sizes = {f"PhysicalSize{axis}": mpp for axis in "XY"}
    return sizes | {f"PhysicalSize{axis}Unit": unit for axis in "XY"}


def aperio(folder, thumbnail=True):
    """The label has the very size that one more level would have."""
    fields = f"{APERIO}1539x1027 JPEG/RGB|AppMag = 20|Filename = label|MPP = {MPP}"
    with tifffile.TiffWriter(folder / "case.svs") as file:
        write_jpeg_page(file, scene(), UNSCANNED_PX, description=fields)
        if thumbnail:
            file.write(scene(ODD_SIZE, 8), description=APERIO, metadata=None, compression="jpeg")
        write_jpeg_page(file, scene(ODD_SIZE, 4), UNSCANNED_PX.coarser(4), description=APERIO)
        for name, kind, rgb in [("label", 1, label(96, 64)), ("macro", 9, label(1700, 1100))]:
            options = {"subfiletype": kind, "metadata": None, "compression": "jpeg"}
            file.write(rgb, description=f"{APERIO}{name} 96x64", **options)
    return Written(folder / "case.svs", downsamples=(1, 4), unscanned=UNSCANNED_PX)


def aperio_without_thumbnail(folder):
    return aperio(folder, thumbnail=False)


def write_tiles(file, components, encode, compression, **options):
    """Tiles that are encoded here, so that the tags may say anything of them."""
    tiles = (encode(components[tile.slices]) for tile in whole(components).tiles(TILE_PX))
    layout = {"shape": components.shape, "dtype": "uint8", "metadata": None, **TILES}
    file.write(tiles, compression=compression, **layout, **options)


def aperio_jpeg_2000(folder):
    """Compression 33003, whose components are YCbCr."""
    with tifffile.TiffWriter(folder / "case.svs") as file:
        for by in (1, 4):
            fields = f"{APERIO}|MPP = {MPP}"
            write_tiles(file, ycbcr(scene(WHOLE_TILES, by)), jpeg_2000, 33003, description=fields)
    return Written(folder / "case.svs", WHOLE_TILES, (1, 4))


def aperio_with_an_empty_tile(folder):
    """The marker's tile has no bytes on the reduced level."""
    with tifffile.TiffWriter(folder / "case.svs") as file:
        for by, skip in ((1, None), (4, Region(256, 128, 128, 128))):
            write_jpeg_page(file, scene(ODD_SIZE, by), skip, description=f"{APERIO}|MPP = {MPP}")
    return Written(folder / "case.svs", downsamples=(1, 4))


def libvips_jpeg_2000(folder):
    """YCbCr that is tagged RGB. Each reduced level has been converted once more."""
    with tifffile.TiffWriter(folder / "case.tif") as file:
        components = scene(WHOLE_TILES).copy()
        components[:, :1024] = 242  # Glass shows what its components are.
        for by in (1, 2, 4):
            components = shrink(ycbcr(components), min(by, 2))
            write_tiles(file, components, partial(jpeg_2000, mct=True), 33004, **per_cm())
    return Written(folder / "case.tif", WHOLE_TILES)


def rgb_jpeg_tagged_as_ycbcr(folder):
    with tifffile.TiffWriter(folder / "case.tif") as file:
        tags = {"photometric": "ycbcr", "subsampling": (1, 1), **per_cm()}
        write_tiles(file, scene(WHOLE_TILES), unmarked_rgb_jpeg, "jpeg", **tags)
    return Written(folder / "case.tif", WHOLE_TILES, (1,), suits_openslide=False)


def _pages(folder, levels, size=ODD_SIZE, **written):
    with tifffile.TiffWriter(folder / "case.tif") as file:
        for number, rgb in enumerate(levels):
            write_jpeg_page(file, rgb, subfiletype=int(number > 0), **per_cm())
    return Written(folder / "case.tif", size, **written)


def padded_pages(folder):
    return _pages(folder, [scene(), *(padded(scene(ODD_SIZE, by)) for by in (2, 4))])


def pages_with_a_displaced_level(folder):
    return _pages(folder, [scene(), np.roll(scene(ODD_SIZE, 2), -60, 1), scene(ODD_SIZE, 4)])


def akoya(folder):
    def described(kind):
        root = "PerkinElmer-QPI-ImageDescription"
        xml = f"<{root}><ImageType>{kind}</ImageType></{root}>"
        return {"description": xml, "software": "PerkinElmer-QPI"}

    stripped = {"metadata": None, "compression": "lzw"}
    with tifffile.TiffWriter(folder / "case.qptiff") as file:
        write_jpeg_page(file, scene(), **described("FullResolution"), **per_cm())
        file.write(label(), **described("Thumbnail"), **stripped)
        file.write(scene(ODD_SIZE, 2), subfiletype=1, **described("ReducedResolution"), **stripped)
        file.write(label(900, 2000), **described("Overview"), **stripped)
        file.write(label(), **described("Label"), **stripped)
    return Written(folder / "case.qptiff", downsamples=(1, 2))


def plain_pages(folder):
    """Levels are further pages at uneven steps, with a tiled label between them."""
    with tifffile.TiffWriter(folder / "case.tif") as file:
        write_jpeg_page(file, scene(), **per_cm())
        write_jpeg_page(file, label(769, 513), description="Label_Image")
        for by in (3, 12):
            write_jpeg_page(file, scene(ODD_SIZE, by))
    return Written(folder / "case.tif", downsamples=(1, 3, 12))


def pages_with_a_copied_shape(folder):
    """As libvips makes a pyramid of a picture that tifffile wrote."""
    with tifffile.TiffWriter(folder / "case.tif") as file:
        for by in (1, 2, 4):
            options = {"description": '{"shape": [1027, 1539, 3]}', "subfiletype": int(by > 1)}
            write_jpeg_page(file, scene(ODD_SIZE, by), **options, **per_cm())
    return Written(folder / "case.tif")


def sub_pages(folder):
    """Levels in SubIFDs, with no OME-XML to declare them."""
    with tifffile.TiffWriter(folder / "case.tif") as file:
        write_jpeg_page(file, scene(), subifds=2, **per_cm())
        for by in (2, 4):
            write_jpeg_page(file, scene(ODD_SIZE, by), subfiletype=1)
    return Written(folder / "case.tif")


def imagej(folder):
    options = {"resolution": (1 / MPP, 1 / MPP), "metadata": {"axes": "CYX", "unit": "um"}}
    tifffile.imwrite(folder / "case.tif", planes(scene()), imagej=True, **options)
    return Written(folder / "case.tif", downsamples=(1,))


def _ome(folder, arrange, axes, channels=None, **options):
    """SubIFD levels, after a macro image that is larger than the slide."""
    metadata = {"axes": axes, "Name": "case", **ome_size(MPP * 1000, "nm")}
    metadata |= {"Channel": channels} if channels else {}
    options = {"compression": "zlib", "photometric": "rgb", "tile": (256, 256), **options}
    with tifffile.TiffWriter(folder / "case.ome.tif", bigtiff=True) as file:
        macro = {"Name": "macro image", **ome_size(20)}
        file.write(label(1700, 1100), metadata=macro, compression="jpeg", tile=(256, 256))
        file.write(arrange(scene()), subifds=2, metadata=metadata, **options)
        for by in (2, 4):
            file.write(arrange(scene(ODD_SIZE, by)), subfiletype=1, **options)
    return Written(folder / "case.ome.tif", suits_openslide=False)


def planes(rgb):
    return np.moveaxis(rgb, 2, 0)


def ome_interleaved(folder):
    return _ome(folder, np.asarray, "YXS", compression="lzw", predictor=True)


def ome_planar(folder):
    return _ome(folder, planes, "SYX", planarconfig="separate")


def ome_channel_pages(folder):
    names = {"Name": ["Blue", "Green", "Red"]}
    options = {"photometric": "minisblack", "compression": "jpeg"}
    return _ome(folder, lambda rgb: planes(rgb)[::-1], "CYX", names, **options)


def ome_from_zeiss(folder):
    return _ome(folder, np.asarray, "YXS", {"Name": "TL Brightfield", "Fluor": "TL Brightfield"})


def ome_planes_tagged_as_ycbcr(folder):
    """As `bfconvert -compression JPEG` writes red, green and blue."""
    path, options = folder / "case.ome.tif", {"compression": "jpeg", "planarconfig": "separate"}
    tifffile.imwrite(
        path, planes(scene()), photometric="rgb", metadata=ome_size(), **options, **TILES
    )
    with tifffile.TiffFile(path, mode="r+") as file:
        file.pages[0].tags["PhotometricInterpretation"].overwrite(6)
    return Written(path, downsamples=(1,))


def stripped(folder):
    tifffile.imwrite(folder / "case.tif", scene(), compression="lzw", rowsperstrip=7, **per_cm())
    return Written(folder / "case.tif", downsamples=(1,))


def uncompressed(folder):
    tifffile.imwrite(folder / "case.tif", scene(), byteorder=">", **per_cm(MPP, 0.7))
    return Written(folder / "case.tif", downsamples=(1,), mpp=(MPP, 0.7))


def write_zarr(group, levels, mpp=MPP, unit="micrometer", name="case", **attributes):
    """`levels` are (c, y, x) arrays, each half the size of the one before."""
    is_v3 = group.metadata.zarr_format == 3
    datasets = []
    for index, level in enumerate(levels):
        names = {"dimension_names": list("tczyx")} if is_v3 else {}
        chunks = (1, 1, 1, 512 >> index, 512 >> index)
        group.create_array(str(index), data=level[None, :, None], chunks=chunks, **names)
        scale = {"type": "scale", "scale": [1, 1, 1, mpp * 2**index, mpp * 2**index]}
        datasets.append({"path": str(index), "coordinateTransformations": [scale]})
    axes = [{"name": "t", "type": "time"}, {"name": "c", "type": "channel"}]
    axes += [{"name": axis, "type": "space", "unit": unit} for axis in "zyx"]
    multiscale = {"name": name, "axes": axes, "datasets": datasets}
    if is_v3:
        group.attrs["ome"] = {"version": "0.5", "multiscales": [multiscale], **attributes}
    else:
        group.attrs.update(multiscales=[{"version": "0.4", **multiscale}], **attributes)


def _sparse_levels():
    levels = [planes(scene(ODD_SIZE, by)).copy() for by in (1, 2, 4)]
    for index, level in enumerate(levels):
        level[:, *UNSCANNED_PX.coarser(2**index).slices] = 0
    return levels


def zarr_05(folder):
    write_zarr(zarr.create_group(folder / "case.ome.zarr"), _sparse_levels())
    return Written(folder / "case.ome.zarr", unscanned=UNSCANNED_PX)


def zarr_04(folder):
    """As bioformats2raw lays it out, here with the label as its first image."""
    layout = {"bioformats2raw.layout": 3}
    root = zarr.create_group(folder / "case.zarr", zarr_format=2, attributes=layout)
    write_zarr(root.create_group("0"), [planes(label())], 20, name="label image")
    write_zarr(root.create_group("1"), _sparse_levels(), MPP / 1000, "millimeter")
    return Written(folder / "case.zarr", unscanned=UNSCANNED_PX)


def _picture(path, **options):
    """Dots per inch are stored coarsely, so the pixel size is one that they can express."""
    Image.fromarray(scene()).save(path, dpi=(50_800, 50_800), **options)
    return Written(path, downsamples=(1,), mpp=(0.5, 0.5))


def png(folder):
    return _picture(folder / "case.png")


def jpg(folder):
    return _picture(folder / "case.jpg", quality=95)


def bmp(folder):
    return _picture(folder / "case.bmp")


OPEN_WRITERS = [
    *(aperio_with_an_empty_tile, libvips_jpeg_2000, rgb_jpeg_tagged_as_ycbcr, akoya),
    *(padded_pages, pages_with_a_displaced_level, ome_from_zeiss, ome_planes_tagged_as_ycbcr),
    *(aperio, aperio_without_thumbnail, aperio_jpeg_2000, plain_pages, stripped, uncompressed),
    *(sub_pages, pages_with_a_copied_shape, imagej),
    *(ome_interleaved, ome_planar, ome_channel_pages, zarr_04, zarr_05, png, jpg, bmp),
]
