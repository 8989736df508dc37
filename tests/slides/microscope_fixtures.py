"""Small slides in Zeiss's and Olympus's containers, as far as their readers look at them."""

import struct

import imagecodecs
import numpy as np
import tifffile

from tests.slides.scene import (
    MPP,
    ODD_SIZE,
    TILE_PX,
    UNSCANNED_PX,
    Written,
    jpeg_tiles,
    label,
    scene,
    shrink,
    whole,
)
from wsiseg.geometry import Region

STAGE_PX = (-70_001, 12_345)


def zeiss(folder):
    """Two scenes of overlapping frames. Only one has reduced levels, which are black around it."""
    first, second = Region(512, 0, 1027, 1027), Region(0, 512, 512, 515)
    blocks = []
    for number, area in enumerate((first, second)):
        frames = [frame.grown(20) & area for frame in area.split(400)]
        blocks += [(number, frame, scene()[frame.slices]) for frame in frames]
    darkened = scene().copy()
    darkened[UNSCANNED_PX.slices] = 0
    around = Region(256, 0, 1280, 1024)
    blocks += [(0, around, shrink(darkened[around.slices], by)) for by in (2, 4)]
    out, directory = bytearray(32 + 512), b""
    for index, (number, box, rgb) in enumerate(blocks):
        data, entry = imagecodecs.jpegxr_encode(rgb), _czi_entry(len(out), index, number, box, rgb)
        head = (struct.pack("<iiq", 0, 0, len(data)) + entry).ljust(256, b"\0")
        out += _segment("ZISRAWSUBBLOCK", head + data)
        directory += entry
    distances = "".join(f'<Distance Id="{it}"><Value>{MPP}e-6</Value></Distance>' for it in "XY")
    xml = f"<ImageDocument><Scaling><Items>{distances}</Items></Scaling></ImageDocument>".encode()
    directory_at = len(out)
    out += _segment("ZISRAWDIRECTORY", struct.pack("<i124x", len(blocks)) + directory)
    header = struct.pack("<ii44xqq", 1, 0, directory_at, len(out)).ljust(512, b"\0")
    out += _segment("ZISRAWMETADATA", struct.pack("<i252x", len(xml)) + xml)
    out[: 32 + 512] = _segment("ZISRAWFILE", header)
    (folder / "case.czi").write_bytes(out)
    return Written(folder / "case.czi", unscanned=UNSCANNED_PX)


def _segment(name, data):
    return struct.pack("<16sqq", name.encode(), len(data), len(data)) + data


def _czi_entry(position, index, number, box, rgb):
    axes = [
        (b"X", box.x + STAGE_PX[0], box.width, 0, rgb.shape[1]),
        (b"Y", box.y + STAGE_PX[1], box.height, 0, rgb.shape[0]),
        *((axis, start, 1, 0, 1) for axis, start in ((b"C", 0), (b"M", index), (b"S", number))),
    ]
    bgr24, jpeg_xr, is_reduced = 3, 4, box.shape != rgb.shape[:2]
    entry = struct.pack("<2siqiiB5xi", b"DV", bgr24, position, 0, jpeg_xr, is_reduced, len(axes))
    return entry + b"".join(struct.pack("<4siifi", *axis) for axis in axes)


def olympus(folder):
    """A TIFF preview with a tree of tags after its header, and a file of tiles for each image."""
    images = {
        1: ("Overview", 1, [label(600, 300)]),
        10001: ("20x", 0, [scene(ODD_SIZE, by) for by in (1, 2, 4)]),
    }
    volumes = []
    for stack, (name, kind, levels) in images.items():
        (data := folder / f"_case_/stack{stack}").mkdir(parents=True)
        (data / "frame_t.ets").write_bytes(_ets(levels))
        boundary = struct.pack("<4i", 0, 0, *whole(levels[0]).shape[::-1])
        external = [(20005, 12, b"\1"), (2053, 259, boundary)]
        properties = [
            (2030, 8192, f"{name}\0".encode("utf-16-le")),
            (2074, 5, struct.pack("<i", kind)),
            (2019, 260, struct.pack("<2d", MPP, MPP)),
            (2020, 8192, "10^-6m^1\0".encode("utf-16-le")),
        ]
        volumes.append((2001, 2, [(2002, 2, [(2018, 1, external)]), (2005, 1, properties)]))
    tags = _vsi_tags([(2000, 2, volumes)])
    path = folder / "case.vsi"
    with tifffile.TiffWriter(path) as file:
        file.filehandle.write(tags + bytes(len(tags) % 2))
        file.write(label(), metadata=None)
    return Written(path)


def _vsi_tags(fields):
    body = b""
    for number, (tag, kind, value) in enumerate(fields, 1):
        is_nested = isinstance(value, list)
        data = _vsi_tags(value) if is_nested else value
        following = 0 if number == len(fields) else 24 + len(body) + 16 + len(data)
        body += struct.pack("<iiiI", kind | is_nested << 28, tag, following, len(data)) + data
    return struct.pack("<HHIqII", 24, 21321, 2, 24, len(fields), 0) + body


def _ets(levels):
    data, index, start = b"", [], 64 + 228
    for level, rgb in enumerate(levels):
        for tile, stream in jpeg_tiles(rgb):
            place = tile.x // TILE_PX, tile.y // TILE_PX, 0, level
            index.append(struct.pack("<5iqI4x", 4, *place, start + len(data), len(stream)))
            data += stream
    header = struct.pack(
        "<4sIIIQI4xQI20x", b"SIS", 64, 2, 4, 64, 228, start + len(data), len(index)
    )
    # Three bytes a pixel, in JPEG, on white, as a pyramid.
    kinds = struct.pack("<4s9I68x", b"ETS", 0x30003, 2, 3, 4, 2, 90, TILE_PX, TILE_PX, 1)
    kinds += np.full(40, 255, np.uint8).tobytes() + struct.pack("<II72x", 1, 1)
    return header + kinds + data + b"".join(index)


MICROSCOPE_WRITERS = [zeiss, olympus]
