"""Small slides in the scanners' layouts, as far as OpenSlide looks at them."""

import re
import struct

import cv2
import numpy as np
import tifffile

from tests.slides.scene import (
    MPP,
    ODD_SIZE,
    TILE_PX,
    UNSCANNED_PX,
    WHOLE_TILES,
    Written,
    jpeg,
    jpeg_tiles,
    label,
    per_cm,
    scene,
    shrink,
    write_jpeg_page,
)
from wsiseg.geometry import Region

DOWNSAMPLES = (1, 2, 4)


def mrxs(folder):
    """A scene far into a canvas of which nothing else was scanned."""
    across, down, left, top = 400, 640, 320, 560
    data, pages = bytearray(), []
    for by in DOWNSAMPLES:
        records = []
        for tile, stream in jpeg_tiles(scene(WHOLE_TILES, by), UNSCANNED_PX.coarser(by)):
            if stream:
                place = (top + tile.y // TILE_PX * by) * across + left + tile.x // TILE_PX * by
                records += [place, len(data), len(stream), 0]
                data += stream
        pages.append([len(records) // 4, 0, *records])
    # The index: a version and the slide's id, then 32-bit words that point at one another.
    preamble = b"01.02" + b"0" * 31
    words = [len(preamble) + 8, 0, *[0] * len(pages)]
    for level, page in enumerate(pages):
        words[2 + level] = here = len(preamble) + 4 * len(words)
        words += [0, here + 8, *page]
    ini = (
        f"[GENERAL]\nSLIDE_VERSION=01.03\nSLIDE_ID={'0' * 31}\nSLIDE_TYPE=SLIDE_TYPE_BRIGHTFIELD\n"
        f"IMAGENUMBER_X={across}\nIMAGENUMBER_Y={down}\nOBJECTIVE_MAGNIFICATION=20\n"
        "[DATAFILE]\nFILE_COUNT=1\nFILE_0=Data0000.dat\n"
        "[HIERARCHICAL]\nINDEXFILE=Index.dat\nHIER_COUNT=1\nNONHIER_COUNT=0\n"
        f"HIER_0_NAME=Slide zoom level\nHIER_0_COUNT={len(pages)}\n"
    )
    ini += "".join(f"HIER_0_VAL_{level}_SECTION=LEVEL_{level}\n" for level in range(len(pages)))
    for level, by in enumerate(DOWNSAMPLES):
        ini += (
            f"[LEVEL_{level}]\nIMAGE_CONCAT_FACTOR={min(level, 1)}\nOVERLAP_X=0\nOVERLAP_Y=0\n"
            f"MICROMETER_PER_PIXEL_X={MPP * by}\nMICROMETER_PER_PIXEL_Y={MPP * by}\n"
            f"DIGITIZER_WIDTH={TILE_PX}\nDIGITIZER_HEIGHT={TILE_PX}\n"
            "IMAGE_FILL_COLOR_BGR=0\nIMAGE_FORMAT=JPEG\n"
        )
    (folder / "case.1").mkdir()
    (folder / "case.1/Slidedat.ini").write_text(ini, "utf-8-sig")
    (folder / "case.1/Index.dat").write_bytes(preamble + struct.pack(f"<{len(words)}i", *words))
    (folder / "case.1/Data0000.dat").write_bytes(data)
    (folder / "case.1.mrxs").write_bytes(jpeg(label()))
    origin, size = (left * TILE_PX, top * TILE_PX), (across * TILE_PX, down * TILE_PX)
    unscanned = Region(*origin, *UNSCANNED_PX.shape)
    return Written(
        folder / "case.1.mrxs", size, origin=origin, bounds_origin=origin, unscanned=unscanned
    )


def leica(folder, is_versa=False):
    """A macro image of the whole glass, and one scanned area. Positions are in nanometres."""
    canvas, origin = (52_000, 100_000), (40_001, 70_003)

    def image(levels, first_page, size, corner):
        size_x, size_y, x, y = (round(px * MPP * 1000) for px in (*size, *corner))
        dimensions = "".join(
            f'<dimension sizeX="{rgb.shape[1]}" sizeY="{rgb.shape[0]}" r="{r}" '
            f'ifd="{first_page + r}"/>'
            for r, rgb in enumerate(levels)
        )
        return (
            f'<image><pixels>{dimensions}</pixels><view sizeX="{size_x}" sizeY="{size_y}" '
            f'offsetX="{x}" offsetY="{y}"/><scanSettings><objectiveSettings><objective>20'
            "</objective></objectiveSettings><illuminationSettings><illuminationSource>brightfield"
            "</illuminationSource></illuminationSettings></scanSettings></image>"
        )

    macro_view = ((51_000, 99_000), (200, 200)) if is_versa else (canvas, (0, 0))
    macro, levels = label(208, 400), [scene(ODD_SIZE, by) for by in DOWNSAMPLES]
    xml = (
        '<?xml version="1.0"?><scn xmlns="http://www.leica-microsystems.com/scn/2010/10/01">'
        f'<collection sizeX="{canvas[0] * 499}" sizeY="{canvas[1] * 499}">'
        f"{image([macro], 0, *macro_view)}{image(levels, 1, ODD_SIZE, origin)}"
        "</collection></scn>"
    )
    with tifffile.TiffWriter(folder / "case.scn", bigtiff=True) as file:
        write_jpeg_page(file, macro, description=xml, **per_cm(125, 125))
        for by, rgb in zip(DOWNSAMPLES, levels, strict=True):
            write_jpeg_page(file, rgb, **per_cm(MPP * by, MPP * by))
    if is_versa:
        return Written(folder / "case.scn")
    # OpenSlide puts the area on whole pixels of each level.
    place = {"origin": origin, "bounds_origin": origin, "tolerance_px": 1.0}
    return Written(folder / "case.scn", canvas, unscanned=UNSCANNED_PX, **place)


def leica_versa(folder):
    return leica(folder, is_versa=True)


def philips(folder):
    """Every level is padded to whole tiles, so its size says nothing of its scale."""
    downsamples = (1, 2, 4, 8)

    def spacing(by):
        mm = MPP * by / 1000
        return f'<Attribute Name="DICOM_PIXEL_SPACING">"{mm}" "{mm}"</Attribute>'

    levels = "".join(
        f'<DataObject ObjectType="PixelDataRepresentation">{spacing(by)}</DataObject>'
        for by in downsamples
    )
    xml = (
        '<DataObject ObjectType="DPUfsImport"><Attribute Name="PIM_DP_SCANNED_IMAGES"><Array>'
        '<DataObject ObjectType="DPScannedImage"><Attribute Name="PIM_DP_IMAGE_TYPE">WSI'
        f'</Attribute>{spacing(1)}<Attribute Name="PIIM_PIXEL_DATA_REPRESENTATION_SEQUENCE">'
        f"<Array>{levels}</Array></Attribute></DataObject></Array></Attribute></DataObject>"
    )
    with tifffile.TiffWriter(folder / "case.tiff") as file:
        for by in downsamples:
            rgb = scene(WHOLE_TILES, by)
            write_jpeg_page(
                file,
                np.pad(rgb, [(0, -rgb.shape[0] % TILE_PX), (0, -rgb.shape[1] % TILE_PX), (0, 0)]),
                UNSCANNED_PX.coarser(by),
                description=xml if by == 1 else f"level={by}",
                software="Philips DP v1.0",
                subfiletype=int(by > 1),
            )
        file.write(label(), description="Label", metadata=None, compression="jpeg")
    return Written(folder / "case.tiff", WHOLE_TILES, downsamples, unscanned=UNSCANNED_PX)


def ventana(folder, across="RIGHT", levels_are_stitched=False):
    """Camera frames are stored side by side, though on the glass they overlap."""
    columns, rows, overlap = 14, 9, 16
    step = TILE_PX - overlap
    size = step * columns + overlap, step * rows + overlap
    xs, ys = (
        np.add.outer(np.arange(count) * step, np.arange(TILE_PX)).ravel()
        for count in (columns, rows)
    )
    frames = scene(size)[ys][:, xs]
    # Frames are numbered in a snake from the bottom left.
    joints = "".join(
        f'<TileJointInfo Direction="{direction}" Tile1="1" Tile2="{other}" OverlapX="{x}" '
        f'OverlapY="{y}" Confidence="100" FlagJoined="1"/>'
        for direction, other, x, y in [(across, 2, overlap, 0), ("UP", 2 * columns, 0, overlap)]
    )
    stitching = (
        f'<EncodeInfo Ver="2"><SlideStitchInfo><ImageInfo AOIScanned="1" Width="{TILE_PX}" '
        f'Height="{TILE_PX}" NumRows="{rows}" NumCols="{columns}" Pos-X="0" Pos-Y="0">{joints}'
        '</ImageInfo></SlideStitchInfo><AoiOrigin><AOI0 OriginX="0" OriginY="0"/></AoiOrigin>'
        "</EncodeInfo>"
    )
    scan = f'<iScan Magnification="20" ScanRes="{MPP}"/>'
    with tifffile.TiffWriter(folder / "case.bif", bigtiff=True) as file:
        write_jpeg_page(file, label(), description="Label Image", extratags=_xmp(scan))
        for level, by in enumerate(DOWNSAMPLES):
            description = f"level={level} mag={20 / by:g} quality=95"
            rgb = shrink(frames, by)
            if level and levels_are_stitched:
                stitched = scene(size, by)
                rgb = np.pad(stitched, [(0, n) for n in np.subtract(rgb.shape, stitched.shape)])
            write_jpeg_page(file, rgb, description=description, extratags=_xmp(stitching))
    return Written(folder / "case.bif", size)


def ventana_left(folder):
    return ventana(folder, "LEFT")


def ventana_with_stitched_levels(folder):
    return ventana(folder, "LEFT", levels_are_stitched=True)


def _xmp(xml):
    return [(700, "B", len(xml) + 1, xml.encode() + b"\0", False)]


def ndpi(folder, filter_set=None):
    """Each level is one JPEG with restart markers, in a TIFF whose pointers have 64 bits."""
    mpp = 1e4 / 20_040, 1e4 / 20_000
    out, pointer = bytearray(b"II*\0" + bytes(8)), 4
    images = [(scene(WHOLE_TILES), 20), (scene(WHOLE_TILES, 4), 5), (label(256, 160), -1)]
    for rgb, lens in images:
        settings = [cv2.IMWRITE_JPEG_RST_INTERVAL, 16, cv2.IMWRITE_JPEG_SAMPLING_FACTOR, 0x111111]
        stream = cv2.imencode(".jpg", rgb[..., ::-1], settings)[1].tobytes()
        starts = [stream.index(b"\xff\xda") + 14]
        starts += [found.end() for found in re.finditer(b"\xff[\xd0-\xd7]", stream)]
        height, width, _ = rgb.shape
        tags = {
            256: ("I", [width]),
            257: ("I", [height]),
            258: ("H", [8, 8, 8]),
            259: ("H", [7]),
            262: ("H", [6]),
            271: ("s", b"Hamamatsu\0"),
            273: ("I", [len(out)]),
            277: ("H", [3]),
            278: ("I", [height]),
            279: ("I", [len(stream)]),
            282: ("2I", [1002 * abs(lens), 1]),
            283: ("2I", [1000 * abs(lens), 1]),
            296: ("H", [3]),
            65420: ("I", [1]),
            65421: ("f", [lens]),
            65424: ("i", [0]),
            65426: ("I", starts),
            **({65434: ("s", filter_set.encode() + b"\0")} if filter_set else {}),
        }
        out += stream
        entries = b"".join(_tiff_entry(code, *tag, out) for code, tag in tags.items())
        struct.pack_into("<Q", out, pointer, len(out))
        out += struct.pack("<H", len(tags)) + entries
        pointer = len(out)
        out += bytes(8 + 4 * len(tags))
    (folder / "case.ndpi").write_bytes(out)
    return Written(folder / "case.ndpi", WHOLE_TILES, (1, 2, 4, 8, 16, 32), mpp)


def _tiff_entry(code, kind, values, out):
    """A value too long for its entry is appended to `out`."""
    data = values if kind == "s" else struct.pack(f"<{len(values)}{kind[-1]}", *values)
    count = len(data) // struct.calcsize(kind)
    if len(data) > 4:
        out += data
        data = struct.pack("<I", len(out) - len(data))
    types = {"s": 2, "H": 3, "I": 4, "2I": 5, "i": 9, "f": 11}
    return struct.pack("<HHI4s", code, types[kind], count, data)


VENDOR_WRITERS = [
    mrxs,
    leica,
    philips,
    ventana,
    ndpi,
    leica_versa,
    ventana_left,
    ventana_with_stitched_levels,
]
