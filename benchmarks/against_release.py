"""`colon` in int8 on real slides, against an earlier commit in the same run.

python -m benchmarks.against_release WORK_FOLDER [COMMIT] [REPEATS]

Earlier commits may not read DeepZoom, so both get the slides as JPEG pyramids. Both trust the
model, since a refused slide would spare its report.
"""

import subprocess
import sys
from pathlib import Path

import wsiseg
from benchmarks.public_data import large_data
from benchmarks.timing import WSISEG, medians
from wsiseg.datasets.svs import write_svs

CHECKOUT = Path(__file__).parents[1]
SLIDES = {
    "resection": ("mucinous-adenocarcinoma-colon/HE.dzi", 0.5),
    "polyp": ("hamartomatouspolyp/HE.dzi", 0.5),
    "biopsies": ("melanosiscoli/HE.dzi", 0.25),
}


def as_pyramid(file, mpp, path):
    if not path.exists():
        with wsiseg.open_slide(large_data() / "atlas" / file, mpp) as slide:
            size, new = slide.grid().region, path.with_suffix(".new")
            write_svs(new, size.width, size.height, mpp, lambda at, by: slide.read(at, mpp * by))
        new.rename(path)
    return path


def commands_of(work, commit, *arguments):
    """The same command for that commit and for this checkout, each with an output folder."""
    (earlier := work / commit).mkdir(parents=True, exist_ok=True)
    archive = subprocess.check_output(["git", "archive", commit, "wsiseg"], cwd=CHECKOUT)
    subprocess.run(["tar", "-x", "-C", earlier], input=archive, check=True)
    # Python looks for the package in the current folder first.
    return {
        side: ["env", "-C", tree, *WSISEG, *arguments, "--out", work / side]
        for side, tree in [("before", earlier), ("now", CHECKOUT)]
    }


def main(work, commit="7e55614", repeats=3):
    (work := Path(work).resolve()).mkdir(parents=True, exist_ok=True)
    for name, (file, mpp) in SLIDES.items():
        slide = as_pyramid(file, mpp, work / f"{name}.svs")
        commands = commands_of(work, commit, "segment", slide, "--model", "colon", "--trust-model")
        (before, _), (now, gib) = medians(work, commands, int(repeats)).values()
        print(f"{name}: {now:.1f} s and {gib:.2f} GiB, {now / before:.2f} of {before:.1f} s")


if __name__ == "__main__":
    main(*sys.argv[1:])
