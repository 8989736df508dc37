import random
import re
import shutil
import signal
import subprocess
import time

import psutil
import pytest

import wsiseg
from tests.support import (
    WSISEG,
    assert_same_arrays,
    damage_tile,
    fail_tile,
    journalled_blocks,
    network,
    pixel_model,
    read_csv,
    run,
    segment_here,
    small_drawing,
    wait_until,
    with_startup_code,
)
from wsiseg.datasets.synthetic import Drawing, ellipse
from wsiseg.errors import SlideError, UsageError
from wsiseg.results.files import sole_writer

KILLS = 20
WORKERS = 2
# Notes each block as its task begins.
WITNESS = """
    import sys
    if "wsiseg.cluster.forkserver" in sys.orig_argv:
        from wsiseg.engine import blocks
        sound = blocks.run_block
        def run_block(job, plan, tissue, core, tiles):
            with open(job.folder.parent / "begun.txt", "a") as file:
                print(plan.method.name, core.x, core.y, file=file)
            return sound(job, plan, tissue, core, tiles)
        blocks.run_block = run_block
"""


@pytest.fixture(scope="module")
def large(tmp_path_factory, pixel):
    """A slide of many small blocks, the command for it, and its result when left alone."""
    folder = tmp_path_factory.mktemp("large")
    drawing = Drawing(3600, 3000, ellipse(1800, 1500, 1700, 1400), ellipse(1700, 1400, 900, 600))
    slide = drawing.write(folder / "large.svs", 2)
    (folder / "settings.yaml").write_text(f"block_px: 128\nworkers: {WORKERS}")
    segment_here(slide, folder / "whole", network(pixel))
    return [
        "segment",
        slide,
        "--model",
        pixel,
        "--config",
        folder / "settings.yaml",
        "--out",
    ], folder / "whole"


def test_sigkill_at_random_moments_loses_only_the_blocks_in_flight(tmp_path, large):
    (command, whole), out, rng = large, tmp_path / "out", random.Random(0)
    environment = with_startup_code(tmp_path / "site", WITNESS)
    for kill in range(KILLS):
        before = journalled_blocks(out)
        process = psutil.Popen([*WSISEG, *map(str, command), out], env=environment)
        # Some die while starting, most among the blocks, and the last while joining and reporting.
        if kill == KILLS - 1:
            wait_until(lambda: any(out.glob(".work/*/pixel-*/pixel.ome.zarr/1/c")))
        elif kill % 5:
            target = before + rng.randint(1, 18)
            wait_until(lambda target=target: journalled_blocks(out) >= target)
        time.sleep(rng.uniform(0, 0.02 if kill % 5 else 2))
        family = [process, *process.children(recursive=True)]
        for each in family if kill % 2 else [process]:
            each.kill()
        assert process.wait() == -signal.SIGKILL
        wait_until(lambda family=family: not any(map(is_running, family)))
        assert not (out / "large.svs" / "summary.json").exists()
    assert run(*command, out, env=environment).returncode == 0
    assert_same_arrays(whole, out)
    begun = (out / "begun.txt").read_text().splitlines()
    assert len(begun) - len(set(begun)) <= KILLS * 2 * WORKERS < len(set(begun)) / 3
    assert not (out / ".work").exists()


def is_running(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def test_the_run_outlives_the_parent_of_its_workers_and_leaves_no_process(tmp_path, large):
    command, whole = large
    process = psutil.Popen([*WSISEG, *map(str, command), tmp_path])
    wait_until(lambda: journalled_blocks(tmp_path) > 20)
    [parent], family = process.children(), process.children(recursive=True)
    parent.kill()
    wait_until(lambda: len(process.children(recursive=True)) > WORKERS)
    family += process.children(recursive=True)
    assert process.wait() == 0
    assert not any(map(is_running, family))
    assert_same_arrays(whole, tmp_path)


def test_ctrl_c_stops_cleanly_and_another_block_size_resumes(tmp_path, large, pixel):
    command, whole = large
    with subprocess.Popen(
        [*WSISEG, *map(str, command), tmp_path], stderr=subprocess.PIPE, text=True
    ) as process:
        wait_until(lambda: journalled_blocks(tmp_path) > 20)
        assert [row["status"] for row in read_csv(tmp_path / "slides.csv")] == ["pending"]
        process.send_signal(signal.SIGINT)
        assert (
            process.communicate()[1] == "wsiseg: stopped; the same command carries on from here\n"
        )
    assert process.returncode == 130
    assert wsiseg.segment(command[1], tmp_path, model=pixel, workers=1).ok
    to_do, blocks = re.findall(
        r"tissue: (\d+) of (\d+) blocks", (tmp_path / "wsiseg.log").read_text()
    )[-1]
    assert int(to_do) < int(blocks) - 20
    assert_same_arrays(whole, tmp_path)


def stamps(folder):
    return {file: file.stat().st_mtime_ns for file in folder.rglob("*") if file.is_file()}


def test_a_finished_slide_is_skipped_and_a_new_model_is_added(tmp_path, slide, pixel):
    folder = segment_here(slide, tmp_path / "a", network(pixel)).folder
    before = stamps(folder)
    segment_here(slide, folder, network(pixel), block_px=128)
    assert stamps(folder) == before

    moved = shutil.copy(slide, tmp_path / "moved.svs")
    result = segment_here(moved, folder, network("demo"))
    layers = {file: stamp for file, stamp in before.items() if ".ome.zarr" in str(file)}
    assert layers.items() <= stamps(folder).items()
    assert result.tables["figures"].model.tolist() == ["pixel", "demo"]


@pytest.mark.parametrize(
    "change",
    ["another slide", "another pixel size", "model 'pixel' has changed", r"other settings \(tta\)"],
)
def test_what_was_made_otherwise_is_replaced_only_on_request(tmp_path, slide, pixel, change):
    folder = segment_here(slide, tmp_path / "a", network(pixel), network("demo")).folder
    (folder / "my notes.txt").write_text("mine")
    before = stamps(folder)
    other = small_drawing(seed=1).write(tmp_path / "b.svs") if "slide" in change else slide
    method = network(
        pixel_model(tmp_path / "pixel", stride=64) if "model" in change else pixel,
        tta="tta" in change,
    )
    options = {"stated_mpp": 0.6} if "size" in change else {}
    with pytest.raises(SlideError, match=f"{change}.*--overwrite"):
        segment_here(other, folder, method, **options)
    assert stamps(folder) == before

    if "another" in change:  # The other model's layers rest on the tissue that is replaced.
        with pytest.raises(SlideError, match="add --model demo to recompute"):
            segment_here(other, folder, method, overwrite=True, **options)
        options["drop"] = ("demo",)
    result = segment_here(other, folder, method, overwrite=True, **options)
    assert (
        ("demo" in result.summary.layers)
        == (folder / "demo.ome.zarr").exists()
        == ("another" not in change)
    )
    assert (folder / "my notes.txt").read_text() == "mine"


def test_an_overwrite_that_fails_keeps_the_old_result(tmp_path, slide, pixel, monkeypatch):
    folder = segment_here(slide, tmp_path / "a", network(pixel)).folder
    before = stamps(folder)
    monkeypatch.setattr("wsiseg.pipeline.reporting.slide_pages", lambda *_: 1 / 0)
    with pytest.raises(wsiseg.SlideError, match="ZeroDivisionError"):
        segment_here(slide, folder, network(pixel, tta=True), overwrite=True)
    assert stamps(folder) == before


def test_a_rerun_tries_only_the_unreadable_blocks_again(tmp_path, slide, monkeypatch, caplog):
    model = network(pixel_model(tmp_path / "fine", mpp=1))
    whole = segment_here(slide, tmp_path / "whole", model)
    with monkeypatch.context() as patch:
        fail_tile(patch, 1200, 1200)
        first = segment_here(slide, tmp_path / "a", model, block_px=256).summary
    assert first.status == "partial"
    with caplog.at_level("INFO", "wsiseg"):
        assert segment_here(slide, tmp_path / "a", model).summary.status == "done"
    to_do, blocks = re.findall(r"fine: (\d+) of (\d+) blocks", caplog.text)[-1]
    # The tile spans 599 to 719 µm. Windows of the blocks on both sides reach it: 480 to 608 from
    # the block that ends at 512, and 672 to 800 from the one that begins at 768.
    assert int(to_do) == 3 * 3
    assert int(blocks) == first.provenance.methods["fine"].blocks == 26
    assert_same_arrays(whole.folder, tmp_path / "a")


def test_a_damaged_slide_that_was_copied_again_is_redone(tmp_path, slide, pixel, segmented):
    copy = shutil.copy(slide, tmp_path / "a.svs")
    damage_tile(copy, 300, 300, level=1)
    damage_tile(copy, 1200, 1200)
    assert segment_here(copy, tmp_path / "a", network(pixel)).summary.status == "partial"
    shutil.copy(slide, copy)
    assert segment_here(copy, tmp_path / "a", network(pixel)).summary.status == "done"
    assert_same_arrays(segmented, tmp_path / "a")


def test_a_second_run_on_one_folder_is_refused(tmp_path, slide):
    with sole_writer(tmp_path), pytest.raises(UsageError, match="another wsiseg run"):
        wsiseg.segment(slide, tmp_path, method="tissue")
