"""Small real models and slides for the tests."""

import csv
import os
import subprocess
import sys
import textwrap
import time

import numpy as np
import onnx
import tifffile
from onnx import TensorProto, helper, numpy_helper

import wsiseg
from wsiseg.batch.inputs import gather_slides, given_inputs
from wsiseg.batch.selection import choose_methods
from wsiseg.batch.settings import Settings
from wsiseg.cluster.in_process import InProcess
from wsiseg.datasets.synthetic import Drawing, ellipse
from wsiseg.engine import journal
from wsiseg.engine.job import SlideJob, close_slides
from wsiseg.methods.tissue.method import Tissue
from wsiseg.pipeline.steps import check_slide, process_slide
from wsiseg.results.manifest import MANIFEST_FILE, Manifest, listing
from wsiseg.results.summary import Measuring
from wsiseg.slides.tiff_pages import Pieces

WSISEG = [sys.executable, "-m", "wsiseg"]


def convolution_model(folder, weights, bias, classes, mpp, window, stride, pad=None, **options):
    """A model of one convolution, imported as a user would."""
    weights, bias = np.asarray(weights, np.float32), np.asarray(bias, np.float32)
    pad = weights.shape[-1] // 2 if pad is None else pad
    graph = helper.make_graph(
        [helper.make_node("Conv", ["rgb", "w", "b"], ["logits"], pads=[pad] * 4)],
        "convolution",
        [helper.make_tensor_value_info("rgb", TensorProto.FLOAT, ["n", 3, "h", "w"])],
        [helper.make_tensor_value_info("logits", TensorProto.FLOAT, None)],
        [numpy_helper.from_array(weights, "w"), numpy_helper.from_array(bias, "b")],
    )
    file = folder.with_suffix(".onnx")
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)]), file)
    wsiseg.import_model(
        file,
        folder,
        mpp=mpp,
        window=window,
        stride=stride,
        classes=classes,
        **{"mean": 0, "std": 1} | options,
    )
    return folder


def pixel_model(folder, mpp=2.0, window=128, stride=96):
    """Calls a pixel tumour if it is less red than drawn stroma."""
    weights = np.zeros((2, 3, 1, 1))
    weights[1, 0] = -60
    return convolution_model(
        folder, weights, [0, 60 * 200 / 255], ["background", "tumour"], mpp, window, stride
    )


def small_drawing(seed=0):
    return Drawing(1500, 1100, ellipse(750, 550, 650, 470), ellipse(700, 500, 330, 220, 20), seed)


def run(*arguments, **options):
    return subprocess.run(
        [*WSISEG, *map(str, arguments)], capture_output=True, text=True, timeout=240, **options
    )


def write_manifest(folder, source):
    """For a result whose layers a test has written itself."""
    files = {path.name: listing(path) for path in folder.iterdir()}
    manifest = Manifest(slide=folder.name, content_hash=source.content_hash, files=files)
    (folder / MANIFEST_FILE).write_text(manifest.model_dump_json())


def read_csv(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def all_arrays(folder):
    """Every level of every layer of a slide's result."""
    result = wsiseg.open_result(folder)
    return {
        (name, level): result.pyramid(name).array(level)[...]
        for name in result.summary.layers
        for level in range(len(result.pyramid(name).grids))
    }


def assert_same_arrays(one, other):
    one, other = all_arrays(one), all_arrays(other)
    assert one.keys() == other.keys()
    for key, array in one.items():
        np.testing.assert_array_equal(array, other[key], err_msg=str(key))


def segment_here(path, folder, *methods, tissue=None, measuring=None, **options):
    """A slide's own steps in this process, for tests that need many runs and no cluster."""
    job = SlideJob(path, folder, tissue or Tissue(), methods, **options)

    def steps():
        checked = check_slide(job, dry_run=False)
        yield from process_slide(job, checked, None, measuring or Measuring(), 1, lambda _: None)

    try:
        InProcess().run([steps()])
    finally:
        close_slides()
    return wsiseg.open_result(folder)


def gathered(inputs, out):
    return gather_slides(given_inputs(inputs, None, out), out)


def network(model, precision=None, tta=False):
    [method] = choose_methods(Settings(model=[model], precision=precision, tta=tta, device="cpu"))
    return method


def damage_tile(path, x_px, y_px, level=0):
    with tifffile.TiffFile(path) as file:
        page = file.pages[level]
        index = y_px // page.tilelength * page.chunked[1] + x_px // page.tilewidth
        offset, count = page.dataoffsets[index], page.databytecounts[index]
    with path.open("r+b") as file:
        file.seek(offset)
        file.write(bytes(count))


def fail_tile(patch, x_px, y_px):
    """A tile that cannot be read for now, as on a flaky network drive."""
    decode = Pieces.decode

    def failing(self, plane, tile, *how, **named):
        is_hit = (self.page.index, tile.x, tile.y) == (0, x_px, y_px)
        return 1 / 0 if is_hit else decode(self, plane, tile, *how, **named)

    patch.setattr(Pieces, "decode", failing)


def with_startup_code(folder, code):
    """An environment in which every Python process, workers too, first runs `code`."""
    folder.mkdir(exist_ok=True)
    (folder / "sitecustomize.py").write_text(textwrap.dedent(code))
    return os.environ | {"PYTHONPATH": str(folder)}


def wait_until(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.005)


def journalled_blocks(out):
    return sum(len(journal.read(folder)) for folder in out.glob(".work/[!.]*/*/"))
