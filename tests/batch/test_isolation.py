import resource
import shutil

import numpy as np
import pytest
import tifffile

import wsiseg
from tests.support import (
    assert_same_arrays,
    convolution_model,
    damage_tile,
    network,
    pixel_model,
    read_csv,
    run,
    segment_here,
    small_drawing,
    with_startup_code,
)


def test_every_good_slide_is_done_and_every_bad_one_has_its_reason(tmp_path, slide, pixel):
    folder, out = tmp_path / "in", tmp_path / "out"
    for name in [
        "case.1.svs",
        "case.2.SVS",
        "biopsie été 3.svs",
        "a/same.svs",
        "b/same.svs",
        "corrupt.svs",
    ]:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(slide, folder / name)
    (folder / "truncated.svs").write_bytes(slide.read_bytes()[:50_000])
    (folder / "empty.svs").touch()
    (folder / "text.svs").write_text("not a slide")
    tifffile.imwrite(folder / "sizeless.tif", small_drawing().paint(2))
    damage_tile(folder / "corrupt.svs", 300, 300, level=1)
    damage_tile(folder / "corrupt.svs", 1200, 1200)

    done = run("segment", folder, tmp_path / "gone.svs", "--model", pixel, "--out", out)
    rows = {row["slide"]: row for row in read_csv(out / "slides.csv")}
    causes = {
        "truncated.svs": "truncated",
        "empty.svs": "empty",
        "text.svs": "not an image",
        "sizeless.tif": "--mpp",
        "gone.svs": "no such file",
    }
    for name, cause in causes.items():
        row = rows.pop(name)
        assert (row["status"], cause in row["reason"], row["tissue_mm2"]) == ("failed", True, "")
        assert [file.name for file in (out / name).iterdir()] == ["summary.json"]
    corrupt = rows.pop("corrupt.svs")
    assert (corrupt["status"], float(corrupt["unreadable_mm2"])) == (
        "partial",
        pytest.approx(0.12**2, rel=0.04),
    )
    assert sorted(rows) == [
        "a__same.svs",
        "b__same.svs",
        "biopsie été 3.svs",
        "case.1.svs",
        "case.2.SVS",
    ]
    assert {row["status"] for row in rows.values()} == {"done"}
    assert (done.returncode, len(done.stderr.splitlines())) == (1, 6)
    assert "truncated" in (out / "wsiseg.log").read_text()

    # With several slides, --mpp fills in the missing size and leaves the others alone.
    rows = {row["slide"]: row for row in wsiseg.segment(folder, out, model=pixel, mpp=2).rows}
    assert (
        rows["sizeless.tif"]["status"],
        rows["sizeless.tif"]["mpp"],
        rows["case.1.svs"]["mpp"],
    ) == ("done", 2, 0.5)


def test_a_decoder_that_crashes_or_hangs_costs_only_its_slide(tmp_path, slide, pixel, segmented):
    faulty_decoder = """
        import os, signal, sys, time
        if "wsiseg.cluster.forkserver" in sys.orig_argv:
            from wsiseg.slides.slide import Slide
            sound = Slide.read_around_damage
            def faulty(self, region, *others, **options):
                if self.path.stem == "crash" and region.x > 0:
                    os.kill(os.getpid(), signal.SIGKILL)
                if self.path.stem == "hang":
                    time.sleep(3600)
                return sound(self, region, *others, **options)
            Slide.read_around_damage = faulty
    """
    slides = [
        shutil.copy(slide, tmp_path / f"{name}.svs") for name in ("first", "crash", "hang", "last")
    ]
    (tmp_path / "a.yaml").write_text("hang_after_s: 3\nblock_px: 256\nworkers: 2")
    environment = with_startup_code(tmp_path / "site", faulty_decoder)
    done = run(
        "segment",
        *slides,
        "--model",
        pixel,
        "--out",
        tmp_path / "out",
        "--config",
        tmp_path / "a.yaml",
        env=environment,
    )
    rows = read_csv(tmp_path / "out" / "slides.csv")
    assert {row["slide"]: "crashed or hung" in row["reason"] for row in rows} == {
        "crash.svs": True, "first.svs": False, "hang.svs": True, "last.svs": False,
    }  # fmt: skip
    assert (done.returncode, "Traceback" in done.stderr) == (1, False)
    assert "ended with status -9" in (tmp_path / "out" / "wsiseg.log").read_text()
    assert_same_arrays(segmented, tmp_path / "out" / "first.svs")
    assert_same_arrays(segmented, tmp_path / "out" / "last.svs")


def test_unreadable_tissue_is_not_background(tmp_path, slide):
    damaged = shutil.copy(slide, tmp_path / "a.svs")
    damage_tile(damaged, 1400, 1000)
    model = convolution_model(
        tmp_path / "all", np.zeros((2, 3, 1, 1)), [0, 9], ["no", "tumour"], 1, 128, 96
    )
    result = segment_here(damaged, tmp_path / "out", network(model))
    summary = result.summary
    assert (summary.status, summary.unassessed_mm2) == ("partial", pytest.approx(0.12**2, rel=0.01))
    assert summary.tumour_mm2 == pytest.approx(summary.tissue_mm2 - 0.12**2, rel=1e-3)
    assert result.layer("unreadable")[250, 320] == 1


@pytest.mark.parametrize("mpp", [0.5, 2])
def test_a_damaged_coarse_tile_is_drawn_from_the_finer_level(tmp_path, slide, mpp):
    damaged, model = shutil.copy(slide, tmp_path / "a.svs"), pixel_model(tmp_path / "model", mpp)
    for level in range(1, len(wsiseg.info(slide).header.levels)):
        damage_tile(damaged, 1200 >> 2 * level, 1200 >> 2 * level, level)
    found, true = (
        segment_here(path, tmp_path / name, network(model)).summary
        for path, name in [(damaged, "damaged"), (slide, "sound")]
    )
    assert (found.status, found.unreadable_mm2) == ("done", 0)
    assert found.reason == "damaged tiles were drawn from a finer level"
    assert found.tissue_mm2 == pytest.approx(true.tissue_mm2, rel=0.002)
    assert found.tumour_mm2 == pytest.approx(true.tumour_mm2, rel=0.01)


def test_what_no_level_shows_is_never_taken_for_glass(tmp_path, pixel):
    path = small_drawing().write(tmp_path / "a.svs", 2)
    true = segment_here(path, tmp_path / "sound", network(pixel)).summary
    for level in range(len(wsiseg.info(path).header.levels)):
        damage_tile(path, 300 >> 2 * level, 300 >> 2 * level, level)
    found = segment_here(path, tmp_path / "damaged", network(pixel)).summary
    assert (found.status, found.unreadable_mm2) == ("partial", pytest.approx(0.48**2, rel=0.01))
    assert found.unassessed_mm2 == pytest.approx(found.unreadable_mm2, rel=0.01)
    assert found.tissue_mm2 == pytest.approx(true.tissue_mm2, rel=0.02)


def test_a_disk_that_takes_no_more_stops_the_run_and_it_resumes(tmp_path, slide, pixel, segmented):
    command = ["segment", slide, "--model", pixel, "--out", tmp_path, "--workers", 1]
    done = run(
        *command, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (60_000, 60_000))
    )
    assert (done.returncode, done.stderr.count("\n"), "cannot be written" in done.stderr) == (
        1,
        1,
        True,
    )
    assert [row["status"] for row in read_csv(tmp_path / "slides.csv")] == ["pending"]
    assert run(*command).returncode == 0
    assert_same_arrays(segmented, tmp_path)
