"""Time and peak memory of each export of one slide: python benchmarks/exports.py RESULT_DIR

Each time is also given over that of reading the same pixels on one thread in the same run, which
compares better between machines than seconds do.
"""

import argparse
import resource
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

from wsiseg.exports.export import export
from wsiseg.exports.selection import choose_layers
from wsiseg.results.result import Result, open_result

FORMATS = ("geojson", "ome-tiff", "ome-zarr")
READ_PX = 4096


def reading_seconds(result: Result, format: str) -> float:
    """For `ome-zarr` the slide, and otherwise the exported layers, at full resolution."""
    start = time.perf_counter()
    if format == "ome-zarr":
        with result.open_slide() as slide:
            for region in slide.grid().region.split(READ_PX):
                slide.read_around_damage(region, slide.mpp)
    else:
        for pyramid in map(result.pyramid, choose_layers(result, format, None)):
            for region in pyramid.grid.region.split(READ_PX):
                pyramid.read(region)
    return time.perf_counter() - start


def measure(folder: Path, format: str, ome_zarr_version: str) -> str:
    with tempfile.TemporaryDirectory() as out:
        start = time.perf_counter()
        export(folder, format, out, ome_zarr_version=ome_zarr_version)
        seconds = time.perf_counter() - start
        size = sum(file.stat().st_size for file in Path(out).rglob("*") if file.is_file())
    # macOS counts in bytes and Linux in KiB.
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    peak_mib = peak / (2**20 if sys.platform == "darwin" else 2**10)
    ratio = seconds / reading_seconds(open_result(folder), format)
    cells = [f"{seconds:.1f} s", f"{ratio:.1f}", f"{peak_mib:,.0f} MiB", f"{size / 1e6:,.1f} MB"]
    return f"| `{format}` | {' | '.join(cells)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("result", type=Path, help="one slide's folder")
    parser.add_argument("--format", action="append", choices=FORMATS)
    parser.add_argument("--ome-zarr-version", default="0.4")
    arguments = parser.parse_args()
    frame = open_result(arguments.result).frame
    print(f"{frame.width_px:,} x {frame.height_px:,} px\n")
    print("| format | time | over reading alone | peak memory | size |\n|---|---|---|---|---|")
    for format in arguments.format or FORMATS:
        # A fresh process, so that the peak is this export's own.
        with ProcessPoolExecutor(1, get_context("spawn")) as process:
            job = process.submit(measure, arguments.result, format, arguments.ome_zarr_version)
            print(job.result(), flush=True)


if __name__ == "__main__":
    main()
