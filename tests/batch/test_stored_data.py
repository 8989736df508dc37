"""Stored data is checked before it is believed."""

import json
import shutil

import pytest

import wsiseg
from tests.batch.laboratory import BED, SPECK_MM2, tumour_mm2
from tests.support import all_arrays, assert_same_arrays, network, run, segment_here
from wsiseg.engine import blocks
from wsiseg.errors import SlideError, UsageError, WsisegError
from wsiseg.methods import network as network_module
from wsiseg.methods.kinds import model_method
from wsiseg.methods.tissue import method as tissue_module
from wsiseg.slides.identity import stamp_of


def flip_a_bit(path):
    content = bytearray(path.read_bytes())
    content[len(content) // 20] ^= 1
    path.write_bytes(content)


def truncate(path):
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])


DAMAGE = {"deleted": lambda path: path.unlink(), "truncated": truncate, "flipped": flip_a_bit}


@pytest.mark.parametrize(
    ("file", "damage"),
    [
        *(("pixel.ome.zarr/0/c/0/0", damage) for damage in DAMAGE),
        ("tissue.ome.zarr/0/c/0/0", "deleted"),
        ("pixel.probability.ome.zarr/1/zarr.json", "truncated"),
        ("manifest.json", "deleted"),
        ("summary.json", "truncated"),
    ],
)
def test_damage_is_an_error_until_a_rerun_mends_it(lab, file, damage):
    lab.segment(slide := lab.scan("a.svs"))
    rows, sound = lab.rows, shutil.copytree(lab.out, lab.home / "sound")
    DAMAGE[damage](lab.out / "a.svs" / file)
    for use in (
        lambda: wsiseg.report(lab.out),
        lambda: wsiseg.view(lab.out),
        lambda: wsiseg.export(lab.out, "geojson", lab.home / "a.geojson"),
        lambda: all_arrays(lab.out),
    ):
        with pytest.raises(WsisegError, match=r"damaged.*run `segment` again"):
            use()
    assert (lab.rows["a.svs"]["status"], lab.rows["a.svs"]["tumour_mm2"]) == ("failed", "")
    assert lab.segment(slide).ok
    assert lab.rows == rows
    assert_same_arrays(sound, lab.out)


def test_a_rerun_without_the_damaged_model_says_what_to_add(lab):
    lab.segment(slide := lab.scan("a.svs"))
    (lab.out / "a.svs" / "pixel.ome.zarr/0/c/0/0").unlink()
    assert not lab.segment(slide, model=None, method="tissue").ok
    assert "add --model pixel" in lab.rows["a.svs"]["reason"]


def test_regions_that_were_lost_are_not_taken_for_none(lab):
    lab.segment(slide := lab.scan("a.svs"), regions=lab.areas("a.geojson", ("Tumor", BED)))
    (lab.out / "a.svs" / "regions.geojson").unlink()
    assert "--clear-regions" in lab.segment(slide).rows[0]["reason"]
    assert wsiseg.report(lab.out, clear_regions=True)[0]["status"] == "done"


def test_one_damaged_result_does_not_stop_the_others(lab):
    lab.segment([lab.scan(f"{name}.svs", scan) for scan, name in enumerate("abc")])
    truncate(lab.out / "b.svs" / "pixel.ome.zarr/0/c/0/0")
    done = run("report", lab.out, "--min-lesion-area-um2", 1000)
    assert (done.returncode, "b.svs was not measured" in done.stderr) == (2, True)
    assert lab.column("status") == {"a.svs": "done", "b.svs": "failed", "c.svs": "done"}
    stored = wsiseg.open_result(lab.out / "c.svs").summary.tumour_mm2
    assert lab.figure("c.svs", "tumour_mm2") == pytest.approx(stored)
    assert stored == pytest.approx(tumour_mm2(2) + SPECK_MM2, rel=0.02)
    lab.segment(lab.home / "b.svs")
    assert {*lab.column("min_lesion_area_um2").values()} == {"1000"}


def stop_after_a_block(monkeypatch, then):
    sound, begun = blocks.run_block, []

    def run_block(job, plan, *rest):
        begun.append(plan.method.name)
        if begun.count("pixel") == 3:
            then()
        if begun.count("pixel") == 8:
            raise KeyboardInterrupt
        return sound(job, plan, *rest)

    monkeypatch.setattr(blocks, "run_block", run_block)


def test_no_block_of_a_file_that_was_swapped_in_is_ever_used(lab, monkeypatch):
    slide, other, model = lab.scan("a.svs"), lab.scan("b.svs", 9), network(lab.model)
    whole, own = segment_here(slide, lab.home / "whole", model).folder, slide.read_bytes()
    with monkeypatch.context() as patch:
        stop_after_a_block(patch, lambda: slide.write_bytes(other.read_bytes()))
        with pytest.raises(SlideError, match="changed while"):
            segment_here(slide, lab.home / "a", model, block_px=192, stamp=stamp_of(slide))
    slide.write_bytes(own)
    assert_same_arrays(whole, segment_here(slide, lab.home / "a", model).folder)


def test_regions_that_are_swapped_during_a_run_are_not_used(lab):
    regions = lab.areas("a.geojson", ("Tissue", BED))
    tissue = tissue_module.Tissue().within(regions, {})
    lab.areas("a.geojson", ("Tissue", (900, 200, 1200, 500)))
    with pytest.raises(SlideError, match="changed during the run"):
        segment_here(lab.scan("a.svs"), lab.home / "a", tissue=tissue)


def test_a_block_that_was_lost_from_the_work_folder_is_done_again(lab, monkeypatch):
    slide, model = lab.scan("a.svs"), network(lab.model)
    with monkeypatch.context() as patch:
        stop_after_a_block(patch, lambda: None)
        with pytest.raises(KeyboardInterrupt):
            segment_here(slide, lab.home / "a", model, block_px=192)
    assert [it.unlink() for it in [*lab.home.glob(".work/a/pixel-*/pixel.ome.zarr/0/c/*/*")]]
    resumed = segment_here(slide, lab.home / "a", model)
    assert_same_arrays(segment_here(slide, lab.home / "whole", model).folder, resumed.folder)


def test_a_card_or_outlines_that_mean_the_same_are_the_same(lab):
    model = shutil.copytree(lab.model, lab.home / "pixel")
    areas = ("Tissue", BED), ("Exclude", (200, 200, 240, 240))
    slide, regions = lab.scan("a.svs"), lab.areas("a.geojson", *areas)
    lab.segment(slide, model=model, regions=regions)
    card = json.loads((model / "card.json").read_text())
    (model / "card.json").write_text(json.dumps(card | {"notes": ["Ours."]}, sort_keys=True))
    lab.areas("a.geojson", *areas[::-1], indent=3)
    assert lab.segment(slide, model=model, regions=regions).ok
    assert "finished before" in (lab.out / "wsiseg.log").read_text()
    (model / "card.json").write_text(json.dumps(card | {"mean": [0.1, 0, 0]}))
    [row] = lab.segment(slide, model=model, regions=regions).rows
    assert "the model 'pixel' has changed" in row["reason"]


def test_layers_of_an_earlier_revision_are_not_taken_for_new(lab, monkeypatch):
    slide, model = lab.scan("a.svs"), network(lab.model)
    segment_here(slide, lab.home / "a", model)
    monkeypatch.setattr(network_module.NetworkMethod, "revision", 2)
    with pytest.raises(SlideError, match="the way that wsiseg computes 'pixel' has changed"):
        segment_here(slide, lab.home / "a", model)


def test_a_precision_that_was_chosen_for_the_user_is_no_setting(lab):
    slide, on_cpu = lab.scan("a.svs"), network(lab.model)
    segment_here(slide, lab.home / "a", on_cpu)
    on_gpu = model_method(on_cpu.model, on_gpu=True)
    result = segment_here(slide, lab.home / "a", on_gpu)
    assert result.summary.provenance.methods["pixel"].settings["precision"] == "fp32"
    with pytest.raises(SlideError, match=r"other settings \(precision\)"):
        segment_here(slide, lab.home / "a", model_method(on_cpu.model, "fp32", on_gpu=True))


def test_a_newer_record_is_refused(lab):
    lab.out.mkdir()
    (lab.out / "wsiseg.json").write_text('{"wsiseg_batch": 99}')
    with pytest.raises(UsageError, match="needs a newer wsiseg"):
        lab.segment(lab.scan("a.svs"))
