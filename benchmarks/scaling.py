"""How time and memory go with the slide's size and the workers, and what starting costs.

python -m benchmarks.scaling WORK_FOLDER [start|scheduler|workers|size]...
"""

import shutil
import sys
import time
from pathlib import Path

import numpy as np

import wsiseg
from benchmarks import inputs
from benchmarks.timing import WSISEG, medians, run_timed, run_wsiseg


def fresh(work):
    shutil.rmtree(out := Path(work, "scaling"), ignore_errors=True)
    return out


def start(work):
    slide, times = inputs.resection(work, 2000)[0], []
    for _ in range(9):
        segment = ["segment", slide, "--model", "colon", "--out", fresh(work)]
        commands = [sys.executable, "-c", "import numpy"], [*WSISEG, "--help"], [*WSISEG, *segment]
        times.append([run_timed(command)[0] for command in commands])
    numpy, *others = np.median(times, axis=0)
    for name, seconds in zip(["--help", "2,000² px through colon"], others, strict=True):
        print(f"{name}: {seconds:.2f} s, {seconds / numpy:.1f}x importing numpy ({numpy:.3f} s)")


def scheduler(work):
    """The calling process holds the scheduler and the journal, so its CPU time is their cost."""
    slide, model, runs = inputs.resection(work, 8192)[0], inputs.convolution(work)[1], []
    for block_px in (2048, 2048, 128):
        started = time.process_time()
        out = wsiseg.segment(slide, fresh(work), model=model, block_px=block_px).out
        runs.append((time.process_time() - started, _blocks(out)))
    seconds, blocks = np.subtract(runs[-1], runs[-2])
    print(f"scheduler and journal: {1000 * seconds / blocks:.2f} ms of CPU a block")


def _blocks(out):
    return sum(run.blocks for run in wsiseg.open_result(out).summary.provenance.methods.values())


def workers(work):
    segment = [*WSISEG, "segment", inputs.resection(work, 50_000)[0], "--model", "colon"]
    commands = {
        name: ["taskset", "-c", cores, *segment, "--workers", count, "--out", Path(work, name)]
        for name, count, cores in [("one-worker", 1, "0"), ("two-workers", 2, "0,1")]
    }
    (one, _), (two, _) = medians(Path(work), commands, 3).values()
    print(f"colon on 50,000² px: 1 worker {one:.1f} s, 2 workers {two:.1f} s, {one / two:.2f}x")


def size(work):
    model, runs = inputs.convolution(work)[1], []
    for side in (50_000, 160_000):
        slide = inputs.resection(work, side)[0]
        runs.append(run_wsiseg("segment", slide, "--model", model, "--out", fresh(work)))
        print(f"engine alone, {side:,}² px: {runs[-1][0]:.1f} s, {runs[-1][1]:.2f} GiB")
    print("ratios: time {:.1f}, memory {:.2f}".format(*np.divide(runs[1], runs[0])))
    fresh(work)


if __name__ == "__main__":
    for part in (start, scheduler, workers, size):
        if part.__name__ in sys.argv[2:] or not sys.argv[2:]:
            part(sys.argv[1])
