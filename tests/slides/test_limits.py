"""Memory follows the region read, whatever a file holds or claims."""

import json
import os
import struct
import subprocess
import sys
import zlib

import numpy as np
import pydicom
import pytest
import tifffile
import zarr

from tests.slides import vendor_fixtures
from tests.slides.dicom_fixtures import dicom
from tests.slides.open_fixtures import planes, write_zarr
from tests.slides.scene import GROUND, label

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's memory limits")

CAPPED_READ = """
import json, resource, sys
import psutil, pydicom, zarr
from wsiseg.errors import SlideError
from wsiseg.geometry import Region
from wsiseg.slides.opening import open_slide

cap = psutil.Process().memory_info().data + 150 * 2**20
resource.setrlimit(resource.RLIMIT_DATA, (cap, cap))
results = []
for path in sys.argv[1:]:
    try:
        with open_slide(path, 0.5) as slide:
            column = slide.read(Region(slide.frame.width_px - 100, 0, 100, 1000))
        results.append([column.min((0, 1)).tolist(), column.max((0, 1)).tolist()])
    except SlideError as error:
        results.append(str(error))
print(json.dumps(results))
"""


def read_under_a_cap(paths):
    """In a process that may take 150 MiB more than its imports did."""
    command = [sys.executable, "-c", CAPPED_READ, *paths]
    environment = os.environ | {"OPENCV_FOR_THREADS_NUM": "1"}
    run = subprocess.run(command, capture_output=True, text=True, timeout=60, env=environment)
    assert (run.returncode, run.stderr) == (0, "")
    return json.loads(run.stdout)


def false_tiff(path, tags, **options):
    tifffile.imwrite(path, label(32, 32), metadata=None, **options)
    with tifffile.TiffFile(path, mode="r+") as file:
        for name, value in tags.items():
            file.pages[0].tags[name].overwrite(value, dtype="I")
    return path


def false_png(path, side):
    def chunk(data):
        return struct.pack(">I", len(data) - 4) + data + struct.pack(">I", zlib.crc32(data))

    header = b"IHDR" + struct.pack(">IIBBBBB", side, side, 8, 2, 0, 0, 0)
    path.write_bytes(b"\x89PNG\r\n\x1a\n" + b"".join(map(chunk, [header, b"IDAT", b"IEND"])))
    return path


def test_absurd_headers_are_refused(tmp_path):
    def sides(px):
        return {"ImageWidth": px, "ImageLength": px}

    tiled, one_strip = {"tile": (16, 16)}, {"RowsPerStrip": 400_000, **sides(400_000)}
    paths = [
        false_tiff(tmp_path / "a.tif", sides(2_000_000_000), **tiled),
        false_tiff(tmp_path / "b.tif", sides(400_000), **tiled),
        false_tiff(tmp_path / "c.tif", {"TileWidth": 2**20, "TileLength": 2**20}, **tiled),
        false_tiff(tmp_path / "d.tif", one_strip),
        false_tiff(tmp_path / "e.tif", one_strip, compression="zlib"),
        false_tiff(tmp_path / "f.tif", {"SamplesPerPixel": 60_000}, **tiled),
        false_png(tmp_path / "a.png", 100_000),
        false_png(tmp_path / "b.png", 2_000_000_000),
        vendor_fixtures.mrxs(tmp_path).path,
        dicom(tmp_path).path,
        tmp_path / "a.zarr",
    ]
    index = tmp_path / "case.1/Slidedat.ini"
    index.write_bytes(index.read_bytes().replace(b"IMAGENUMBER_X=400", b"IMAGENUMBER_X=400000"))
    image = pydicom.dcmread(tmp_path / "volume1.dcm")
    image.TotalPixelMatrixColumns = image.TotalPixelMatrixRows = 5_000_000
    image.save_as(tmp_path / "volume1.dcm")
    group = zarr.create_group(tmp_path / "a.zarr")
    write_zarr(group, [planes(label())])
    group["0"].resize((1, 3, 1, 10**9, 10**9))
    for path, message in zip(paths, read_under_a_cap(paths), strict=True):
        assert message.startswith((f"{path}: its header claims", f"{path}: it is stored in pieces"))


def test_stripped_slides_larger_than_the_cap_are_read(tmp_path):
    """Each holds over 170 MiB of pixels: in one strip, in very wide strips, and uncompressed."""
    row = bytes(GROUND) * 60_000
    options = {"shape": (1000, 60_000, 3), "dtype": "uint8", "photometric": "rgb"}
    packer = zlib.compressobj(1)
    strip = b"".join(packer.compress(row) for _ in range(1000)) + packer.flush()
    for name, strips in [("one.tif", [strip]), ("many.tif", [zlib.compress(row * 10)] * 100)]:
        layout = {"compression": "zlib", "rowsperstrip": 1000 // len(strips)}
        tifffile.imwrite(tmp_path / name, iter(strips), **layout, **options)
    raw = tifffile.memmap(tmp_path / "raw.tif", **options)
    raw[:, -100:] = np.array(GROUND)
    raw.flush()
    assert read_under_a_cap(sorted(tmp_path.iterdir())) == [[list(GROUND)] * 2] * 3
