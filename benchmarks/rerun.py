"""Rerunning a finished batch, against an earlier commit in the same run.

python -m benchmarks.rerun WORK_FOLDER [SLIDES] [COMMIT] [REPEATS]

The slides are tiny, so the time is all bookkeeping.
"""

import sys
from pathlib import Path

import numpy as np

from benchmarks.against_release import commands_of
from benchmarks.timing import run_timed
from wsiseg.datasets.synthetic import Drawing, ellipse
from wsiseg.models.folder import BUNDLED


def main(work, count=2000, commit="7e55614", repeats=3):
    work = Path(work, "rerun").resolve()
    (slides := work / "many").mkdir(parents=True, exist_ok=True)
    drawing = Drawing(400, 400, ellipse(200, 200, 180), ellipse(200, 200, 110))
    content = drawing.write(work / "tiny.svs", 2).read_bytes()
    rows = ["path,case"]
    for number in range(int(count)):
        (slides / f"{number}.svs").write_bytes(content + str(number).encode())
        rows.append(f"many/{number}.svs,{number // 4}")
    (work / "many.csv").write_text("\n".join(rows))
    commands = commands_of(work, commit, "segment", work / "many.csv", "--model", BUNDLED / "demo")
    # The first round does the work.
    _, *rounds = ([run_timed(it)[0] for it in commands.values()] for _ in range(int(repeats) + 1))
    before, now = np.median(rounds, axis=0)
    print(f"{count} finished slides: {now:.1f} s, {now / before:.2f} of {before:.1f} s")


if __name__ == "__main__":
    main(*sys.argv[1:])
