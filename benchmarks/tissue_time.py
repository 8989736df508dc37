"""The share of a `colon` run on a 3 Gpx slide that goes on tissue and artefacts.

python -m benchmarks.tissue_time WORK_FOLDER [REPEATS]

`--method tissue` also starts its workers and writes a report, so the share is an upper limit.
"""

import sys
from pathlib import Path

from benchmarks.public_data import large_data
from benchmarks.timing import WSISEG, medians

RUNS = {"tissue": ("--method", "tissue"), "colon": ("--model", "colon")}


def main(work, repeats=3):
    work, slide = Path(work), large_data() / "atlas" / "BS29" / "HE.dzi"
    commands = {
        name: [*WSISEG, "segment", slide, *options, "--out", work / name]
        for name, options in RUNS.items()
    }
    (tissue, gib), (colon, _) = medians(work, commands, int(repeats)).values()
    print(f"tissue and artefacts: {tissue / colon:.1%} of the run, in {gib:.2f} GiB")


if __name__ == "__main__":
    main(*sys.argv[1:])
