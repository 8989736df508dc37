"""A large slide through `colon`, against the bare runtime running each of its windows once.

python -m benchmarks.whole_slide WORK_FOLDER [SIDE_PX]
"""

import shutil
import sys
import time
from pathlib import Path

import wsiseg
from benchmarks import inputs
from benchmarks.timing import run_wsiseg
from benchmarks.window import bare_seconds
from wsiseg.methods.windows import Windows


def count_windows(mosaic, card, grid):
    """From the mosaic's own layout, not from what wsiseg found."""
    windows = Windows(card.window_px, card.stride_px)
    places = (place.scaled(mosaic.mpp / card.mpp) for place, _ in mosaic.pieces)
    return len({window for place in places for window in windows.over(place, grid)})


def main(work, side_px=50_000):
    (slide, mosaic), out = inputs.resection(work, int(side_px)), Path(work, "big")
    shutil.rmtree(out, ignore_errors=True)
    model = wsiseg.load_model("colon")
    before = bare_seconds(model, count=25)
    seconds, gib = run_wsiseg("segment", slide, "--model", "colon", "--out", out)
    per_window = (before + bare_seconds(model, count=25)) / 2
    result = wsiseg.open_result(out)
    windows = count_windows(mosaic, model.card, result.frame.grid(model.card.mpp))
    started = time.perf_counter()
    wsiseg.report(out)
    report = time.perf_counter() - started
    print(
        f"{result.summary.tissue_mm2:.0f} mm² of tissue, {windows} windows, {result.summary.status}"
    )
    print(f"wsiseg segment: {seconds:.1f} s, {gib:.2f} GiB")
    print(
        f"bare runtime:   {windows * per_window:.1f} s; ratio {seconds / windows / per_window:.2f}"
    )
    print(f"workers' seconds: {result.summary.seconds}")
    print(
        f"figures and report: {report:.1f} s, {report / (seconds - report):.1%} on top of the rest"
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
