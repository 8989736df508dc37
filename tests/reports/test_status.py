"""When a slide is refused or partial, and what follows from that."""

import pytest
import shapely

import wsiseg
from tests.batch.test_resume import stamps
from tests.reports.stored import TISSUE, measured, regions_um
from tests.support import network, read_csv, run, segment_here
from wsiseg.datasets.synthetic import ellipse
from wsiseg.errors import SlideError, UsageError
from wsiseg.results.summary import Measuring

LESION = ellipse(5000, 4000, 500)


def columns(count):
    """So many fiftieths of the tissue, in whole cells of the checks' layers."""
    return shapely.box(128, 128, 128 * (count + 1), 5248)


@pytest.mark.parametrize(("fiftieths", "status"), [(4, "done"), (6, "partial"), (40, "partial")])
def test_over_a_tenth_unassessed_is_partial(tmp_path, wide_slide, fiftieths, status):
    summary = measured(tmp_path / "a", wide_slide, unfamiliar=columns(fiftieths))
    reason = f"{2 * fiftieths}.0% of the tissue was not assessed, being unfamiliar to the model"
    assert (summary.status, summary.reason) == (status, reason * (status == "partial"))
    assert wsiseg.report(tmp_path, trust_model=True)[0]["status"] == "done"


@pytest.mark.parametrize("cause", ["unfamiliar to the model", "excluded by the user"])
def test_a_slide_with_nothing_assessed_has_no_figures(tmp_path, wide_slide, cause):
    folder = tmp_path / "out" / "01_01_0001.svs"
    if "user" in cause:
        measured(folder, wide_slide)
        wsiseg.report(folder, regions_um(tmp_path / "a.geojson", Exclude=(0, 0, 6700, 5400)))
    else:
        measured(folder, wide_slide, unfamiliar=TISSUE)
    summary = wsiseg.open_result(folder).summary
    assert (summary.status, summary.tumour_mm2, summary.lesion_count) == ("partial", None, None)
    assert summary.reason == f"100.0% of the tissue was not assessed, being {cause}"
    assert "not a negative result" in (folder / "report.html").read_text()
    with pytest.raises(UsageError, match="was not assessed"):
        wsiseg.export(folder, "paip", tmp_path / "paip")


def test_a_possible_lesion_alone_is_partial_for_the_slide_and_its_case(tmp_path, wide_slide):
    measured(tmp_path / "a", wide_slide, case="A")
    (other := tmp_path / "b.svs").write_bytes(wide_slide.read_bytes() + b"\0")
    measured(tmp_path / "b", other, [(LESION, 0.7)], case="A")
    clean, doubtful = run("report", tmp_path).stdout.splitlines()
    assert clean.startswith("a [net]: done, tissue 32.77 mm², tumour 0 mm²")
    assert doubtful.startswith(
        "b [net]: partial (1 possible lesion needs review), tissue 32.77 mm², "
        "tumour not ruled out, possible lesions 1"
    )
    [case] = read_csv(tmp_path / "cases.csv")
    assert (case["status"], case["possible_lesion_count"], case["reason"]) == (
        "partial",
        "1",
        "not fully assessed: b (1 possible lesion needs review)",
    )


def test_a_paip_submission_takes_a_slide_that_awaits_review(tmp_path, wide_slide, caplog):
    measured(tmp_path / "out" / "0001", wide_slide, [(LESION, 1)], unfamiliar=columns(10))
    *_, ratios = wsiseg.export(tmp_path / "out", "paip", tmp_path / "paip")
    assert float(read_csv(ratios)[0]["ratio"]) > 99
    assert "0001 is partial (20.0% of the tissue was not assessed" in caplog.text


def test_foreignness_is_decided_by_the_labelled_tissue(tmp_path, wide_slide):
    fifth = columns(10)
    refused = measured(tmp_path / "a", wide_slide, glands=fifth, foreign=fifth, unfamiliar=fifth)
    assert refused.foreignness == pytest.approx(0.2 * 1.003 / (0.2 + 0.003))
    assert (refused.status, refused.reason) == ("out_of_domain", "this does not look like colon")
    assert (refused.unassessed_mm2, refused.tumour_mm2) == (refused.tissue_mm2, None)
    assert refused.compartment_mm2 == {}
    with pytest.raises(UsageError, match="out of domain"):
        wsiseg.export(tmp_path / "a", "geojson", tmp_path / "x", layers=["net.compartments"])
    [row] = wsiseg.report(tmp_path / "a", trust_model=True)
    assert (row["status"], row["domain_check"], row["lesion_count"]) == ("done", "overridden", 0)

    passed = measured(tmp_path / "b", wide_slide, glands=fifth, foreign=TISSUE - fifth)
    assert (passed.status, passed.foreignness) == ("done", 0)


def test_ample_mucosa_vouches_for_a_tumour_that_looks_foreign(tmp_path, wide_slide):
    for bottom_um, status in [(5248, "done"), (2688, "out_of_domain")]:
        mucosa = shapely.box(128, 128, 256, bottom_um)
        rest = TISSUE - mucosa
        layers = {"glands": mucosa, "foreign": rest}
        assert measured(tmp_path / status, wide_slide, [(rest, 1)], **layers).status == status


def test_excluded_tissue_has_no_say_in_the_organ(tmp_path, wide_slide):
    control = columns(4)
    assert measured(tmp_path / "a", wide_slide, glands=control, foreign=control).foreignness > 0.5
    [row] = wsiseg.report(tmp_path, regions_um(tmp_path / "a.geojson", Exclude=control.bounds))
    assert (row["status"], row["foreignness"]) == ("done", 0)


@pytest.mark.parametrize(("fiftieths", "status"), [(24, "partial"), (26, "out_of_domain")])
def test_without_other_organs_half_the_tissue_decides(tmp_path, wide_slide, fiftieths, status):
    summary = measured(tmp_path / "a", wide_slide, unfamiliar=columns(fiftieths), domain_check=None)
    assert (summary.status, summary.foreignness) == (status, None)
    assert "has not learned other organs" in (tmp_path / "a" / "report.html").read_text()


def test_a_slide_that_awaits_review_is_finished_work(tmp_path, slide, pixel):
    command = "segment", slide, "--model", pixel, "--out", tmp_path, "--workers", 0
    first = run(*command, "--sure-confidence", 1)
    assert first.returncode == 0
    assert "partial (1 possible lesion needs review)" in first.stdout
    assert first.stdout.endswith("index.html (1 partial)\n")
    before = stamps(tmp_path / slide.name)
    assert wsiseg.segment(slide, tmp_path, model=pixel, workers=0, sure_confidence=1).ok
    assert stamps(tmp_path / slide.name) == before


def test_another_slide_does_not_pass_for_the_repair_of_one(tmp_path, slide, pixel):
    copy, doubting = slide.copy_into(tmp_path), Measuring(sure_confidence=1)
    result = segment_here(copy, tmp_path / "a", network(pixel), measuring=doubting)
    assert result.summary.status == "partial"
    copy.write_bytes(copy.read_bytes().replace(b"Aperio Image", b"Aperio image"))
    with pytest.raises(SlideError, match="from another slide"):
        segment_here(copy, tmp_path / "a", network(pixel), measuring=doubting)
