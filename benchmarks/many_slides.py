"""50 small slides against 500: time, memory, and the cost of each further slide.

python -m benchmarks.many_slides WORK_FOLDER
"""

import shutil
import sys
from pathlib import Path

from benchmarks.timing import run_wsiseg
from wsiseg.datasets.synthetic import Drawing, ellipse

COUNTS = (50, 500)


def main(work):
    measured = []
    for count in COUNTS:
        slides, out = Path(work, f"slides-{count}"), Path(work, f"out-{count}")
        slides.mkdir(parents=True, exist_ok=True)
        for number in range(count):
            tumour = ellipse(250, 250, 120 + number / 10, 110)
            Drawing(500, 500, ellipse(250, 250, 220), tumour).write(slides / f"{number}.svs")
        shutil.rmtree(out, ignore_errors=True)
        measured.append(run_wsiseg("segment", slides, "--model", "demo", "--out", out))
        print(f"{count} slides: {measured[-1][0]:.1f} s, {measured[-1][1]:.3f} GiB")
    (few_s, few_gib), (many_s, many_gib) = measured
    print(f"ratios: time {many_s / few_s:.1f}, memory {many_gib / few_gib:.2f}")
    each_s = (many_s - few_s) / (COUNTS[1] - COUNTS[0])
    print(f"each further slide, with its model and report: {each_s:.3f} s")


if __name__ == "__main__":
    main(*sys.argv[1:])
