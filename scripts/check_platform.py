"""What differs between systems, tried on this one: python check_platform.py EMPTY_FOLDER

It needs only the base install. It kills a run and resumes it, holds files open as Excel does, and
sends a function to the workers.
"""

import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import psutil

import wsiseg
from wsiseg.datasets.synthetic import demo_drawing

work = Path(sys.argv[1])
work.mkdir(exist_ok=True)
slide, out = demo_drawing().write(work / "biopsie été.svs"), work / "killed"
(work / "run.yaml").write_text("model: demo\nmethod: nuclei\nblock_px: 512\nworkers: 2\n")
command = [sys.executable, "-m", "wsiseg", "segment", slide, "--config", work / "run.yaml", "--out"]

run = psutil.Popen([*command, out])
while sum(it.stat().st_size for it in out.glob(".work/*/nuclei-*/journal.jsonl")) < 2000:
    assert run.poll() is None, "it ended before it could be killed"
    time.sleep(0.05)
family = run.children(recursive=True)
run.kill()
assert not psutil.wait_procs(family, 20)[1], "a worker outlived the run"
subprocess.run([*command, out], check=True)
wsiseg.segment(slide, work / "whole", model="demo", method="nuclei", workers=0)
resumed, whole = wsiseg.open_result(out), wsiseg.open_result(work / "whole")
for name in whole.summary.layers:
    assert np.array_equal(resumed.layer(name).compute(), whole.layer(name).compute()), name
print("killed and resumed: the same arrays")

method = wsiseg.from_function(lambda rgb: rgb[..., 0] < 150, name="dark", mpp=4)
with (out / "slides.csv").open():
    assert wsiseg.segment(slide, out, method=method, workers=1).ok
    latest = out / ("slides.latest.csv" if sys.platform == "win32" else "slides.csv")
    assert "dark_mm2" in latest.read_text("utf-8")
with (resumed.folder / "lesions.csv").open():
    held = wsiseg.segment(slide, out, method="glands", workers=0)
    assert held.ok != (sys.platform == "win32") and wsiseg.open_result(out).summary.tumour_mm2
assert wsiseg.segment(slide, out, method="glands", workers=0).ok
assert "dark_mm2" in (out / "slides.csv").read_text("utf-8") and not any(out.glob("*.latest.*"))
print("open files: nothing lost")

wsiseg.report(out, merge_distance_um=100)
for format in ("geojson", "ome-tiff", "ome-zarr"):
    wsiseg.export(out, format, work, layers=["demo"])
assert len(wsiseg.tiles(slide, mpp=2, size=224)[0].rgb) == 224
print("report, exports and tiles: done")
