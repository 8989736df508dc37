"""How far turning, mirroring, shifting and compressing a real carcinoma moves its figures.

python -m benchmarks.tumour_stability WORK_FOLDER
"""

import sys
from pathlib import Path

import numpy as np
import simplejpeg

import wsiseg
from benchmarks.artefacts import write
from benchmarks.public_data import large_data
from wsiseg.geometry import Region

MPP = 0.5
# Neither model saw this slide.
SLIDE, PIECE = "atlas/extramuralvenousinvasion/HE2.dzi", Region(24_000, 19_000, 9000, 8000)
FIGURES = "tumour_mm2", "tumour_burden", "tumour_cellularity", "stroma_share"
CHANGES = {
    "as it is": lambda rgb: rgb,
    "turned": np.rot90,
    "mirrored": np.fliplr,
    "shifted": lambda rgb: np.pad(rgb, [(157, 0), (91, 0), (0, 0)], constant_values=245),
    "JPEG 50": lambda rgb: simplejpeg.decode_jpeg(simplejpeg.encode_jpeg(rgb, 50)),
}


def main(work):
    Path(work).mkdir(parents=True, exist_ok=True)
    with wsiseg.open_slide(large_data() / SLIDE, MPP) as slide:
        rgb, first = slide.read(PIECE, MPP), None
    for name, change in CHANGES.items():
        write(path := Path(work, f"{name}.svs"), np.ascontiguousarray(change(rgb)), MPP)
        # A piece without mucosa may not pass for colon.
        options = {"model": ["colon", "cells"], "trust_model": True, "overwrite": True}
        [row] = wsiseg.segment(path, Path(work, "out"), **options).rows
        first = first or row
        shown = (f"{it} {row[it]:.3f} ({row[it] / first[it] - 1:+.1%})" for it in FIGURES)
        print(f"{name}, {row['status']}:", *shown)


if __name__ == "__main__":
    main(*sys.argv[1:])
