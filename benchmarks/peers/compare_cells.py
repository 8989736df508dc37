"""A whole run of `cells`, beside InstanSeg's bare network in torch on the same cores.

python -m benchmarks.peers.compare_cells WORK_FOLDER PEERS_PYTHON SLIDE [REPEATS]
"""

import subprocess
import sys
from pathlib import Path

import wsiseg
from benchmarks.timing import WSISEG, medians

WINDOW_MM2 = (512 * 0.0005) ** 2
# Its weights do not change its time. It is charged for no overlap, reading or decoding.
SECONDS_A_WINDOW = """
import timeit, torch
from instanseg.utils.models.InstanSeg_UNet import InstanSeg_UNet
network, window = InstanSeg_UNet(3, [[2, 2, 1]]).eval(), torch.rand(1, 3, 512, 512)
with torch.inference_mode():
    print(min(timeit.repeat(lambda: network(window), number=1, repeat=8)))
"""


def main(work, python, slide, repeats=3):
    (work := Path(work).resolve()).mkdir(parents=True, exist_ok=True)
    command = [*WSISEG, "segment", slide, "--model", "cells", "--out", work / "cells"]
    [(seconds, gib)] = medians(work, {"cells": command}, int(repeats)).values()
    summary = wsiseg.open_result(work / "cells").summary
    peer = WINDOW_MM2 / float(subprocess.check_output([python, "-c", SECONDS_A_WINDOW]))
    own, count = summary.tissue_mm2 / seconds, summary.objects["cells"].count
    print(f"{summary.tissue_mm2:.1f} mm² and {count:,} nuclei: {own:.3f} mm²/s in {gib:.2f} GiB")
    print(f"InstanSeg's network: {peer:.4f} mm²/s, so {own / peer:.1f}x")


if __name__ == "__main__":
    main(*sys.argv[1:])
