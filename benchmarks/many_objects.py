"""Time and memory for millions of objects.  python -m benchmarks.many_objects [MILLIONS]

A method that only draws a lattice of diamonds leaves the engine's own share to measure.
"""

import resource
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np

import wsiseg
from tests.support import segment_here
from wsiseg.datasets.svs import write_svs
from wsiseg.layers import Layer

SPACING_PX = 9


@dataclass(frozen=True)
class Lattice:
    name = "lattice"
    needs_h_and_e = False
    layers = (Layer("lattice", "objects", ("background", "dot"), ((0, 0, 0), (0, 230, 160))),)
    identity = details = property(lambda self: {})

    def working_mpp(self, frame):
        return frame.mpp

    def reach(self, core, grid):
        return core

    def learn(self, survey, read):
        return None

    def apply(self, block):
        rows, columns = np.ogrid[block.core.grown(1).slices]
        distances = [np.abs(each % SPACING_PX - 4).astype(np.uint8) for each in (rows, columns)]
        return {self.name: distances[0] + distances[1] <= 3}


def report(step, started):
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**10
    print(f"{step}: {time.process_time() - started:.0f} s of CPU, peak so far {peak:.0f} MiB")


if __name__ == "__main__":
    side = SPACING_PX * int(np.ceil((float(sys.argv[1] if sys.argv[1:] else 10) * 1e6) ** 0.5))
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        slide = write_svs(
            folder / "a.svs",
            side,
            side,
            0.5,
            lambda region, _: np.full((*region.shape, 3), (200, 110, 180), np.uint8),
        )
        started = time.process_time()
        result = segment_here(slide, folder / "out", Lattice())
        report(
            f"{result.summary.objects['lattice'].count:,} objects of {(side // 9) ** 2:,}", started
        )
        started = time.process_time()
        [file] = wsiseg.export(result.folder, "geojson", folder / "a.geojson")
        report(f"GeoJSON of {file.stat().st_size / 1e9:.1f} GB", started)
