"""Every command and its Python entry point, on small and large inputs.

python -m benchmarks.commands WORK_FOLDER [LARGE_SIDE_PX]

A command is a whole process. A call is timed in this process, whose imports are done by then.
"""

import shutil
import sys
import time
from contextlib import suppress
from pathlib import Path
from urllib.request import urlopen

import numpy as np
import tifffile
import yaml

import wsiseg
from benchmarks import inputs, mosaics
from benchmarks.timing import run_wsiseg, seconds_each
from wsiseg.records import read_yaml

SMALL_PX = 2400
TRAINING_STEPS = 20


def jpeg_2000(mosaic, path):
    with tifffile.TiffWriter(path) as file:
        for by in (1, 4):
            file.write(
                mosaic.paint(mosaic.canvas.coarser(by), by),
                tile=(256, 256),
                compression="jpeg2000",
                compressionargs={"level": 38, "reversible": False},
                resolution=(1e4 / (mosaic.mpp * by),) * 2,
                resolutionunit="CENTIMETER",
                subfiletype=int(by > 1),
            )


def slides(work, large_px):
    """Made from the training images, where the other timings use the test images."""
    images = mosaics.glas_images("train")
    layouts = {
        "small": lambda: mosaics.resection(images, SMALL_PX),
        "20x": lambda: mosaics.resection(images, large_px),
        "40x": lambda: mosaics.resection(images, 2 * large_px, mpp=0.2495),
        "biopsies": lambda: mosaics.spaced(images, 0.499, gap_px=2500),
    }
    made = {
        name: inputs.once(work / f"{name}.svs", lambda path, make=make: make().write(path))
        for name, make in layouts.items()
    }
    made["JPEG 2000"] = inputs.once(
        work / "j2k.tif", lambda path: jpeg_2000(layouts["20x"](), path)
    )
    return made


def both(title, command, call, out=None):
    def clear():
        if out:
            shutil.rmtree(out, ignore_errors=True)

    clear()
    seconds, gib = run_wsiseg(*command)
    clear()
    started = time.perf_counter()
    call()
    print(
        f"| {title} | {seconds:.1f} | {time.perf_counter() - started:.1f} | {gib:.2f} |", flush=True
    )


def segment(title, given, out, fresh=True, **options):
    flags = [each for key, value in options.items() for each in (f"--{key}", value)]
    command = ["segment", given, "--out", out, *flags]
    both(title, command, lambda: wsiseg.segment(given, out, **options), out if fresh else None)


def after_segmenting(name, out, scratch):
    both(f"report, {name}", ["report", out], lambda: wsiseg.report(out))
    for kind in ("geojson", "ome-tiff", "ome-zarr"):
        command = ["export", out, "--format", kind, "--out", scratch / "a"]
        both(
            f"export {kind}, {name}",
            command,
            lambda k=kind: wsiseg.export(out, k, scratch / "a"),
            scratch,
        )


def viewer_tiles(out):
    with wsiseg.view(out) as viewer:
        for kind in ("image", "layers/1"):
            places = [
                f"{viewer.url}slides/0/{kind}/0/{x}/{y}" for x in range(12, 18) for y in (14, 15)
            ]
            seconds = [seconds_each(lambda url=url: urlopen(url).read(), 1) for url in places]
            print(f"viewer, {kind}: {1000 * np.median(seconds):.1f} ms a tile")


def training_step(work):
    """Of `colon`'s first member, from the progress that `train` reports."""
    config, stamps = read_yaml(Path(__file__).parents[1] / "configs" / "colon.yaml"), []
    config["data"]["folder"], config["pretrained"] = str(mosaics.DATA / "glas"), False
    (work / "train.yaml").write_text(yaml.safe_dump(config))

    def note(phase, share):
        stamps.append(time.perf_counter())
        if len(stamps) > TRAINING_STEPS:
            raise InterruptedError

    with suppress(InterruptedError):
        wsiseg.train(work / "train.yaml", work / "trained", note)
    print(f"a training step: {np.median(np.diff(stamps)):.2f} s")


def main(work, large_px=12_000):
    work = Path(work, "commands")
    made, out, scratch = slides(work, int(large_px)), work / "out", work / "scratch"
    print("| work | command, s | call, s | GiB |\n|---|---|---|---|")
    both("info", ["info", made["40x"]], lambda: wsiseg.info(made["40x"]))
    both("demo", ["demo", "--out", out], lambda: wsiseg.demo(out), out)
    for name, slide in made.items():
        segment(f"colon, {name}", slide, out, model="colon")
        if name in ("small", "20x"):
            after_segmenting(name, out, scratch)
        if name == "20x":
            viewer_tiles(out)
    for method in ("tissue", "nuclei", "glands"):
        for name in ("small", "20x"):
            segment(f"{method}, {name}", made[name], out, method=method)
    segment("regions, small", made["small"], out, method="regions")
    segment(
        "calcifications, 18 films",
        mosaics.DATA / "mini-mias",
        out,
        method="calcifications",
        mpp=200,
    )
    pictures = mosaics.DATA / "lung" / "images"
    segment("colon, 31 small pictures", pictures, out, model="colon", mpp=1)
    segment("the same again, all finished", pictures, out, fresh=False, model="colon", mpp=1)
    glas = mosaics.DATA / "glas"
    command = ["evaluate", "glas", glas, "--model", "colon", "--out", out]
    both(
        "evaluate glas, 40 images",
        command,
        lambda: wsiseg.evaluate("glas", glas, out, model="colon"),
        out,
    )
    training_step(work)


if __name__ == "__main__":
    main(*sys.argv[1:])
