"""A large slide through `colon`, against the bare runtime running each of its windows once.

python -m benchmarks.whole_slide WORK_FOLDER [int8|fp32] [REPEATS]
"""

import shutil
import sys
import time
from pathlib import Path

import numpy as np

import wsiseg
from benchmarks import inputs
from benchmarks.timing import run_wsiseg
from benchmarks.window import bare_seconds
from wsiseg.methods.windows import Windows

SIDE_PX = 50_000
BARE_WINDOWS = 50


def count_windows(mosaic, card, grid):
    """From the mosaic's own layout, not from what wsiseg found."""
    windows = Windows(card.window_px, card.stride_px)
    places = (place.scaled(mosaic.mpp / card.mpp) for place, _ in mosaic.pieces)
    return len({window for place in places for window in windows.over(place, grid)})


def one_round(slide, mosaic, out, precision):
    """The bare runtime is timed before and after, since the machine's speed drifts."""
    shutil.rmtree(out, ignore_errors=True)
    model = wsiseg.load_model("colon")
    before = bare_seconds(model, precision, BARE_WINDOWS)
    seconds, gib = run_wsiseg(
        "segment", slide, "--model", "colon", "--precision", precision, "--out", out
    )
    per_window = (before + bare_seconds(model, precision, BARE_WINDOWS)) / 2
    result = wsiseg.open_result(out)
    windows = count_windows(mosaic, model.card, result.frame.grid(model.card.mpp))
    started = time.perf_counter()
    wsiseg.report(out)
    report, bare = time.perf_counter() - started, windows * per_window
    print(
        f"  {result.summary.status}, {windows} windows; workers' seconds: {result.summary.seconds}"
    )
    return seconds, gib, report, bare, seconds / bare, bare / (seconds - report)


def main(work, precision="int8", repeats=3):
    slide, mosaic = inputs.resection(work, SIDE_PX)
    rounds = [one_round(slide, mosaic, Path(work, "big"), precision) for _ in range(int(repeats))]
    seconds, gib, report, bare, ratio, throughput = np.median(rounds, axis=0)
    print(f"wsiseg segment, {precision}: {seconds:.1f} s, {gib:.2f} GiB; report {report:.1f} s")
    print(f"bare runtime: {bare:.1f} s; the whole run takes {ratio:.2f}x")
    print(f"without the report, {throughput:.0%} of the bare runtime's throughput")


if __name__ == "__main__":
    main(*sys.argv[1:])
