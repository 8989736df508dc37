"""What belongs to a batch stays as it was given, through reruns, moves and failures."""

import shutil
from contextlib import suppress

import pytest

import wsiseg
from tests.batch.laboratory import BED, SPECK_MM2, TISSUE, tumour_mm2
from tests.support import pixel_model, run
from wsiseg.errors import UsageError

CASE = "path,case,diagnosis\na.svs,7,=CRC\nb.svs,7,=CRC\n"
BOTH_MM2 = pytest.approx(tumour_mm2(0) + tumour_mm2(1), rel=0.02)


@pytest.fixture
def listed(lab):
    """A finished case of two slides."""
    lab.scan("a.svs", 0), lab.scan("b.svs", 1)
    path = lab.list(CASE)
    assert lab.segment(path).ok
    return path


def assert_case_is_whole(lab):
    case = lab.cases["7"]
    assert (case["status"], case["slides"], float(case["tumour_mm2"])) == ("done", "2", BOTH_MM2)


def finished(lab, name):
    return wsiseg.open_result(lab.out / name).summary.provenance.methods["pixel"].seconds


def test_given_settings_stay_and_stand_in_the_table(lab, listed):
    wsiseg.report(lab.out, min_lesion_area_um2=1000, trust_model=True)
    lab.segment([listed, lab.scan("c.svs", 2)])
    assert lab.figure("a.svs", "tumour_mm2") == pytest.approx(tumour_mm2(0) + SPECK_MM2, rel=0.02)
    assert {*lab.column("min_lesion_area_um2").values()} == {"1000"}
    assert lab.column("trust_model") == {"a.svs": "True", "b.svs": "True", "c.svs": "False"}
    lab.segment(lab.home / "a.svs", min_lesion_area_um2=30_000, trust_model=False)
    assert lab.figure("a.svs", "tumour_mm2") == pytest.approx(tumour_mm2(0), rel=0.02)
    case = lab.cases["7"]
    assert (case["status"], case["reason"]) == (
        "partial",
        "its slides differ in min_lesion_area_um2",
    )


def test_a_case_whose_run_was_stopped_is_partial(lab):
    for scan, name in enumerate("abc"):
        lab.scan(f"{name}.svs", scan)

    def stop(phase, share):
        if any(lab.out.glob("*/summary.json")):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        lab.segment(lab.list(CASE + "c.svs,7\n"), on_progress=stop)
    wsiseg.report(lab.out)
    case = lab.cases["7"]
    assert (case["status"], case["slides"], case["slides_assessed"]) == ("partial", "3", "1")
    assert case["unassessed_mm2"] == ""


def test_a_path_says_nothing_of_the_case_and_a_list_does(lab, listed):
    lab.segment(lab.home / "a.svs", overwrite=True)
    assert_case_is_whole(lab)
    assert lab.rows["a.svs"]["diagnosis"] == lab.cases["7"]["diagnosis"] == "'=CRC"
    lab.segment(lab.list("path,stain\nb.svs,HE\n", "other.csv"))
    assert_case_is_whole(lab)
    lab.segment(lab.list(CASE.replace("b.svs,7", "b.svs,")))
    assert (lab.cases["7"]["slides"], lab.column("case")) == ("1", {"a.svs": "7", "b.svs": ""})
    assert wsiseg.open_result(lab.out / "b.svs").summary.case is None


def test_a_lists_pixel_size_holds_for_a_rerun_by_path(lab):
    slide = lab.scan("a.svs")
    lab.segment(lab.list("path,mpp\na.svs,1\n"))
    assert lab.segment(slide, overwrite=True).ok
    assert lab.figure("a.svs", "tissue_mm2") == pytest.approx(TISSUE.area / 4e6, rel=0.02)


def test_a_row_that_left_the_list_is_named_and_can_be_forgotten(lab, listed, caplog):
    assert not lab.segment(lab.list(CASE + "typo.svs,7\n")).ok
    assert lab.segment(lab.list("path,case\na.svs,7\n")).ok
    assert "but still in the batch and its cases: b.svs, typo.svs" in caplog.text
    assert run("report", lab.out, "--forget", "typo.svs", "--forget", "b.svs").returncode == 0
    wsiseg.report(lab.out)
    assert ([*lab.rows], lab.cases["7"]["status"]) == (["a.svs"], "done")
    before = finished(lab, "b.svs")
    lab.segment(lab.list(CASE))
    assert_case_is_whole(lab)
    assert finished(lab, "b.svs") == before
    with pytest.raises(UsageError, match=r"no slide 'b\.sv'; did you mean 'b\.svs'"):
        wsiseg.report(lab.out, forget="b.sv")


def test_a_path_that_was_put_right_takes_the_failed_row(lab):
    lab.scan("right/a.svs")
    assert not lab.segment(lab.list("path\nwrong/a.svs\n")).ok
    assert lab.segment(lab.list("path\nright/a.svs\n")).ok
    assert lab.column("status") == {"a.svs": "done"}


def test_a_copied_result_is_not_counted(lab, listed, caplog):
    shutil.copytree(lab.out / "a.svs", lab.out / "a backup")
    wsiseg.report(lab.out)
    assert_case_is_whole(lab)
    assert "copies of results: a backup" in caplog.text
    assert "a backup" in (lab.out / "index.html").read_text()
    lab.scan("a.svs", 3)
    lab.segment(listed, overwrite=True)
    assert ([*lab.rows], lab.cases["7"]["slides"]) == (["a.svs", "b.svs"], "2")


def test_a_result_that_was_renamed_or_deleted_by_hand(lab, listed):
    (lab.out / "a.svs").rename(lab.out / "first")
    lab.segment(listed)
    assert [*lab.rows] == ["b.svs", "first"]
    assert_case_is_whole(lab)
    shutil.rmtree(lab.out / "first")
    wsiseg.report(lab.out)
    assert (lab.rows["first"]["status"], lab.cases["7"]["status"]) == ("pending", "partial")


@pytest.mark.parametrize(("to", "name"), [("c.svs", "c.svs"), ("archive/a.svs", "a.svs")])
def test_a_slide_that_was_moved_or_renamed_keeps_its_result(lab, listed, to, name):
    before = finished(lab, "a.svs")
    (lab.home / "archive").mkdir()
    assert lab.segment((lab.home / "a.svs").rename(lab.home / to)).ok
    assert sorted(lab.rows) == sorted([name, "b.svs"])
    assert (lab.rows[name]["path"], finished(lab, name)) == (str(lab.home / to), before)
    assert f"<h1>{name}</h1>" in (lab.out / name / "report.html").read_text()
    assert_case_is_whole(lab)


def test_an_identical_copy_counts_once(lab, listed, caplog):
    shutil.copy(lab.home / "a.svs", lab.home / "c.svs")
    assert lab.segment(lab.list(CASE + "c.svs,7\n")).ok
    assert_case_is_whole(lab)
    assert "c.svs is the same slide as a.svs" in caplog.text
    assert "c.svs is the same slide as a.svs" in lab.cases["7"]["reason"]


@pytest.mark.parametrize("is_tried", [True, False])
def test_a_rescanned_slide_stays_flagged(lab, listed, is_tried):
    lab.scan("a.svs", 2)
    if is_tried:
        assert not lab.segment(listed).ok
    lab.segment(lab.home / "b.svs")
    wsiseg.report(lab.out)
    row = lab.rows["a.svs"]
    assert (row["status"], row["tumour_mm2"], lab.cases["7"]["status"]) == ("failed", "", "partial")
    assert "--overwrite" in row["reason"]
    lab.scan("a.svs", 0)
    wsiseg.report(lab.out)
    assert_case_is_whole(lab)


@pytest.mark.parametrize("mistake", ["settings", "moved", "model"])
def test_a_call_that_fails_leaves_the_rows(lab, listed, mistake):
    before = lab.rows, lab.cases
    if mistake == "model":
        model = pixel_model(lab.home / "bad")
        (model / "model.onnx").write_bytes(b"not a graph")
        with pytest.raises(UsageError, match="bad cannot be loaded"):
            lab.segment(listed, model=model)
    else:
        if mistake == "moved":
            (lab.home / "a.svs").unlink()
        outcome = lab.segment(listed, tta=mistake == "settings")
        assert (outcome.ok, outcome.rows[0]["status"]) == (False, "failed")
        assert "The last run failed" in (lab.out / "index.html").read_text()
    assert (lab.rows, lab.cases) == before


@pytest.mark.parametrize("damage", [lambda path: path.unlink(), lambda it: it.write_text('{"ws')])
def test_a_record_that_is_lost_is_made_anew(lab, listed, damage):
    lab.segment(lab.list(CASE + "gone.svs,8\n"), min_lesion_area_um2=1000)
    before = lab.rows, lab.cases
    damage(lab.out / "wsiseg.json")
    wsiseg.report(lab.out)
    assert (lab.rows, lab.cases) == before


def test_sums_never_mix_what_was_run(lab, listed):
    lab.scan("c.svs", 2)
    lab.segment(lab.home / "a.svs", method="glands")
    case = lab.cases["7"]
    assert (case["status"], case["gland_mm2"]) == ("partial", "")
    assert case["reason"] == "no gland_mm2 for b.svs"
    lab.segment(lab.list("path,case\nc.svs,7\n", "more.csv"), model=None, method="tissue")
    case, one_mm2 = lab.cases["7"], TISSUE.area / 1e6
    assert float(case["tissue_mm2"]) == pytest.approx(3 * one_mm2, rel=0.02)
    assert float(case["unassessed_mm2"]) == pytest.approx(one_mm2, rel=0.02)
    assert float(case["tumour_mm2"]) == BOTH_MM2


def test_a_method_that_does_not_suit_costs_only_itself(lab):
    slide = lab.scan("a.svs")
    for _ in range(2):
        assert lab.segment(slide, method="nuclei").ok
        row = lab.rows["a.svs"]
        assert (row["status"], row["nuclei_count"]) == ("partial", "")
        assert "too coarse for nuclei" in row["reason"]
        assert float(row["tumour_mm2"]) == pytest.approx(tumour_mm2(0), rel=0.02)
    assert (lab.out / "wsiseg.log").read_text().count("finished before") == 1


def test_a_folder_of_one_slide_is_still_a_folder(lab):
    slide = lab.scan("inbox/a.svs")
    for given in (slide.parent, lab.list("path\ninbox/a.svs\n")):
        assert lab.segment(given, mpp=0.5).rows[0]["mpp"] == 2
        with pytest.raises(UsageError, match="drawn on one slide"):
            lab.segment(given, regions=lab.areas("a.geojson", ("Tissue", (200, 200, 500, 800))))
    assert lab.segment(slide, mpp=1, overwrite=True).rows[0]["mpp"] == 1


def test_a_slide_keeps_its_result_when_another_takes_its_place(lab):
    lab.segment(lab.scan("inbox/a.svs", 0))
    before = finished(lab, "a.svs")
    (lab.home / "archive").mkdir()
    archived = (lab.home / "inbox/a.svs").rename(lab.home / "archive/a.svs")
    assert lab.segment([archived, lab.scan("inbox/a.svs", 3)]).ok
    assert (lab.rows["a.svs"]["path"], finished(lab, "a.svs")) == (str(archived), before)
    assert lab.figure("inbox__a.svs", "tumour_mm2") == pytest.approx(tumour_mm2(3), rel=0.02)


def test_two_slides_whose_names_were_swapped_keep_their_results(lab, listed):
    for old, new in (("a", "c"), ("b", "a"), ("c", "b")):
        (lab.home / f"{old}.svs").rename(lab.home / f"{new}.svs")
    assert lab.segment(listed).ok
    found = {row["path"]: float(row["tumour_mm2"]) for row in lab.rows.values()}
    expected = {str(lab.home / "a.svs"): tumour_mm2(1), str(lab.home / "b.svs"): tumour_mm2(0)}
    assert found == pytest.approx(expected, rel=0.02)


def test_a_name_is_not_taken_from_another_slide(lab):
    lab.scan("jan.svs", 0), lab.scan("feb.svs", 1)
    lab.segment(lab.list("path,name\njan.svs,1\n"))
    (lab.home / "jan.svs").unlink()
    february, before = lab.list("path,name\nfeb.svs,1\n"), lab.rows
    with pytest.raises(UsageError, match=r"'1' names the result of .*jan\.svs"):
        lab.segment(february, overwrite=True)
    assert lab.rows == before
    wsiseg.report(lab.out, forget="1")
    assert lab.segment(february, overwrite=True).ok
    assert lab.figure("1", "tumour_mm2") == pytest.approx(tumour_mm2(1), rel=0.02)


def test_an_id_whose_file_is_away_adds_no_row(lab):
    slide, ids = lab.scan("a.svs"), lab.list("slide_id\na\n")
    lab.segment(ids)
    slide.unlink()
    assert not lab.segment(ids).ok
    assert lab.column("status") == {"a.svs": "done"}


def test_a_pixel_size_that_was_stated_holds_until_the_slide_is_redone_alone(lab, listed, caplog):
    lab.segment(lab.home / "a.svs", mpp=1, overwrite=True)
    for overwrite in (False, True):
        assert lab.segment(listed, overwrite=overwrite).ok
        assert lab.column("mpp") == {"a.svs": "1", "b.svs": "2"}
    lab.segment(lab.home / "a.svs", overwrite=True)
    assert lab.rows["a.svs"]["mpp"] == "2"
    assert "without the --mpp that it had" in caplog.text


def test_what_a_refused_call_gave_does_not_hold(lab, listed):
    before = lab.rows
    assert not lab.segment(lab.home / "a.svs", mpp=1, min_lesion_area_um2=1000).ok
    assert lab.segment([listed, lab.scan("c.svs")], overwrite=True).ok
    assert lab.rows["a.svs"] == before["a.svs"]
    assert lab.rows["c.svs"]["min_lesion_area_um2"] == "30000"


@pytest.mark.parametrize("mishap", ["refused", "stopped"])
def test_an_emptied_bed_cell_outlasts_a_run_that_fails(lab, mishap):
    lab.scan("a.svs"), lab.areas("bed.geojson", ("Tumor bed", BED))
    lab.segment(lab.list("path,bed\na.svs,bed.geojson\n"))
    emptied = lab.list("path,bed\na.svs,\n")

    def stop(phase, share):
        raise KeyboardInterrupt

    with suppress(KeyboardInterrupt):
        lab.segment(emptied, **({"tta": True} if mishap == "refused" else {"on_progress": stop}))
    assert lab.rows["a.svs"]["whole_tumour_from"] == "regions"
    lab.segment(emptied)
    assert lab.rows["a.svs"]["whole_tumour_from"] == "envelope"


def test_a_lists_bed_that_was_redrawn_holds_for_a_rerun_by_path(lab):
    slide, _ = lab.scan("a.svs"), lab.areas("bed.geojson", ("Tumor bed", BED))
    lab.segment(lab.list("path,bed\na.svs,bed.geojson\n"))
    lab.areas("bed.geojson", ("Tumor bed", (200, 200, 800, 800)))
    lab.segment(slide)
    assert lab.figure("a.svs", "whole_tumour_mm2") == pytest.approx(0.36, rel=0.02)


def test_one_slides_regions_are_not_given_to_its_later_namesake(lab):
    regions = lab.areas("drawn/a.geojson", ("Tumor bed", BED)).parent
    lab.segment(lab.scan("jan/a.svs").parent, regions=regions)
    with pytest.raises(UsageError, match=r"could be for a\.svs or for feb__a\.svs"):
        lab.segment(lab.scan("feb/a.svs", 1).parent, regions=regions)


def test_copies_that_were_measured_in_two_ways_leave_their_case_partial(lab, listed):
    shutil.copy(lab.home / "a.svs", lab.home / "c.svs")
    lab.segment(lab.list(CASE + "c.svs,7\n"))
    wsiseg.report(lab.out / "c.svs", lab.areas("bed.geojson", ("Tumor bed", BED)))
    assert lab.cases["7"]["status"] == "partial"
    assert "c.svs and a.svs are one slide, measured in two ways" in lab.cases["7"]["reason"]


def test_exports_follow_the_record(lab, listed, caplog):
    lab.segment([lab.scan("c.svs", 2), lab.scan("d.svs", 3)])
    shutil.copytree(lab.out / "d.svs", lab.out / "backup")
    lab.scan("a.svs", 4)
    wsiseg.report(lab.out, forget="b.svs")
    written = wsiseg.export(lab.out, "geojson", lab.home / "exports")
    assert [path.name for path in written] == ["c.svs.geojson", "d.svs.geojson"]
    with pytest.raises(UsageError, match="no longer the slide that was measured"):
        wsiseg.export(lab.out / "a.svs", "geojson", lab.home / "a.geojson")


def test_a_slide_with_a_broken_summary_stays_in_its_case_without_a_record(lab, listed):
    (lab.out / "wsiseg.json").unlink()
    (lab.out / "a.svs/summary.json").write_text("{")
    with suppress(UsageError):
        wsiseg.report(lab.out)
    assert (lab.rows["a.svs"]["status"], lab.cases["7"]["status"]) == ("failed", "partial")


def test_mending_a_summary_drops_no_method_unasked(lab):
    lab.segment(slide := lab.scan("a.svs"), method="glands")
    (lab.out / "a.svs/summary.json").write_text("{")
    assert "name glands too" in lab.segment(slide).rows[0]["reason"]
    assert lab.segment(slide, method="glands").ok


def test_a_file_that_was_put_into_a_layer_is_kept(lab):
    lab.segment(slide := lab.scan("a.svs"))
    (lab.out / "a.svs/pixel.ome.zarr/notes.txt").write_text("mine")
    assert lab.segment(slide, tta=True, overwrite=True).ok
    assert [path.read_text() for path in lab.out.rglob("notes.txt")] == ["mine"]


def test_a_specimen_is_not_taken_for_a_total(lab):
    lab.scan("a.svs")
    rows = "Biopsy,a\nTotal colectomy,b\nTotal (2 slides):,2\n"
    lab.segment(lab.list("specimen,slide_id\n" + rows))
    assert lab.column("status") == {"a.svs": "done", "b": "failed"}


def test_regions_that_were_given_hold_for_the_folder_while_their_file_is_there(lab):
    inbox = lab.scan("inbox/a.svs").parent
    regions = lab.areas("drawn/a.geojson", ("Tissue", BED))
    lab.segment(inbox, regions=regions.parent)
    assert lab.segment(inbox).ok
    regions.unlink()
    lab.scan("inbox/b.svs", 1)
    assert [row["status"] for row in lab.segment(inbox).rows] == ["failed", "done"]
    assert lab.figure("a.svs", "tissue_mm2") == pytest.approx(0.18, rel=0.02)
