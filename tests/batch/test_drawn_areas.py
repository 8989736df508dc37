"""What drawn areas are for, and which slide they are for, is never guessed."""

import pytest

import wsiseg
from tests.batch.laboratory import BED, BED_MM2, MPP, SPECK_MM2, TISSUE, tumour_mm2
from tests.support import run
from wsiseg.errors import UsageError

IN_BED_MM2 = 0.2 * 0.45
WHOLE_IMAGE = "", (0, 0, 1400, 1000)
ASAP = """<ASAP_Annotations><Annotations><Annotation Type="Polygon" PartOfGroup="tumor bed">
<Coordinates>{}</Coordinates></Annotation></Annotations></ASAP_Annotations>"""
APERIO = """<Annotations><Annotation Id="1" Name="Tumour"><Regions><Region Type="0">
<Vertices>{}</Vertices></Region></Regions></Annotation></Annotations>"""


def assert_has_the_bed(row):
    assert row["whole_tumour_from"] == "regions"
    assert float(row["whole_tumour_mm2"]) == pytest.approx(BED_MM2, rel=0.01)
    assert float(row["tumour_burden"]) == pytest.approx(IN_BED_MM2 / BED_MM2, rel=0.02)
    assert float(row["tissue_mm2"]) == pytest.approx(TISSUE.area / 1e6, rel=0.01)


@pytest.fixture
def done(lab):
    lab.segment(lab.scan("a.svs"))
    return lab


@pytest.mark.parametrize(
    "areas",
    [
        [("TUMOUR_BED", BED)],
        [("", BED)],
        [WHOLE_IMAGE, ("Tumor", BED)],
        [WHOLE_IMAGE, ("", BED)],
        [("Tumor", BED), ("Immune cells", (900, 200, 910, 210), "cell")],
        [("Tumor", BED), ("Tumor", (900, 200, 1200, 500), "detection")],
    ],
)
def test_a_bed_as_people_save_it(done, areas):
    [row] = wsiseg.report(done.out, done.areas("a.geojson", *areas))
    assert_has_the_bed(row)
    outside_mm2 = tumour_mm2(0) + SPECK_MM2 - IN_BED_MM2
    assert row["tumour_outside_bed_mm2"] == pytest.approx(outside_mm2, rel=0.03)
    assert "outside the bed" in row["reason"]


@pytest.mark.parametrize(("page", "point"), [(ASAP, "Coordinate"), (APERIO, "Vertex")])
def test_a_bed_from_asap_or_imagescope(done, page, point):
    left, top, right, bottom = (edge / MPP for edge in BED)
    corners = [(left, top), (right, top), (right, bottom), (left, bottom)]
    (file := done.home / "a.XML").write_text(
        page.format("".join(f'<{point} X="{x}" Y="{y}"/>' for x, y in corners))
    )
    assert_has_the_bed(done.segment(done.home / "a.svs", regions=file).rows[0])
    assert_has_the_bed(wsiseg.report(done.out)[0])


@pytest.mark.parametrize(
    "name",
    ["Negative for tumor", "Tumor stroma", "Nail bed", "Tumor excluding necrosis", "Negative"],
)
def test_a_part_of_a_name_says_nothing_until_the_user_maps_it(done, name, caplog):
    caplog.set_level("INFO")
    file, [before] = done.areas("a.geojson", (name, BED)), wsiseg.report(done.out)
    for use in (
        lambda: done.segment(done.home / "a.svs", regions=file).rows,
        lambda: wsiseg.report(done.out, file),
    ):
        [row] = use()
        assert row | {"reason": ""} == before
        assert (name in row["reason"]) == (name != "Negative")
        assert [(it["class"], it["role"]) for it in row.regions] == [(name, "measure")]
        assert f"'{name}' only measured" in caplog.text
    wsiseg.report(done.out, file, roles={name.upper(): "bed"})
    assert_has_the_bed(done.segment(done.home / "a.svs", min_lesion_area_um2=500).rows[0])


@pytest.mark.parametrize("name", ["", "Tumour bed 1"])
def test_an_area_to_measure_leaves_a_bed_a_bed(done, name):
    file = done.areas("a.geojson", (name, BED), ("Necrosis", (600, 300, 700, 400)))
    [row] = wsiseg.report(done.out, file)
    assert_has_the_bed(row)
    assert [it["role"] for it in row.regions] == ["bed", "measure"]


def test_an_area_to_measure_leaves_the_tissue_the_tissue(lab):
    file = lab.areas("a.geojson", ("", BED), ("Hot spot", (300, 300, 400, 400)))
    for [row] in (lab.segment(lab.scan("a.svs"), regions=file).rows, wsiseg.report(lab.out)):
        assert row["tissue_mm2"] == pytest.approx(BED_MM2, rel=0.02)
        assert row["whole_tumour_from"] == "envelope"
        assert [it["role"] for it in row.regions] == ["tissue", "measure"]


@pytest.mark.parametrize(
    ("areas", "cause"),
    [
        ([WHOLE_IMAGE], "holds no tumour bed"),
        ([("Tumor", BED), ("", (900, 200, 1200, 500))], "areas without a class"),
        ([("Tumor", BED, "cell")], "cell objects are not regions"),
    ],
)
def test_what_could_mean_two_things_is_refused(done, areas, cause):
    with pytest.raises(UsageError, match=cause):
        wsiseg.report(done.out, done.areas("a.geojson", *areas))


def test_a_bed_is_a_bed_however_it_is_given(lab):
    slide = lab.scan("a.svs")
    file = lab.areas("a.geojson", WHOLE_IMAGE, ("Tumor", BED), ("Ignore*", (900, 200, 1000, 300)))
    command = "segment", slide, "--model", lab.model, "--scheduler", lab.scheduler, "--out"
    said = run(*command, lab.home / "direct", "--regions", file).stderr
    assert "a.geojson: 'Tumor' as the tumour bed; 'Ignore*' as excluded; unclassed" in said
    lab.segment(slide, out=lab.home / "later")
    [later] = wsiseg.report(lab.home / "later", file)
    assert_has_the_bed(later)
    assert wsiseg.report(lab.home / "direct") == [later]
    for column in ("bed", "regions"):
        assert lab.segment(lab.list(f"path,{column}\na.svs,a.geojson\n")).rows == [later]
        assert lab.segment(slide).rows == [later]
        [row] = lab.segment(lab.list(f"path,{column}\na.svs,\n")).rows
        assert row["whole_tumour_from"] == "envelope"


def test_regions_for_a_slide_that_failed_go_to_no_other(lab):
    (broken := lab.home / "b.svs").touch()
    lab.segment([lab.scan("a.svs"), broken])
    file = lab.areas("drawn/b.geojson", ("Tumor", BED))
    for given, cause in [(file, "drawn on one slide"), (file.parent, "has no result to take it")]:
        with pytest.raises(UsageError, match=cause):
            wsiseg.report(lab.out, given)
    assert not [*lab.out.rglob("regions*")]


def test_a_folder_of_regions_is_matched_in_any_case_or_reported(lab, caplog):
    slides = [lab.scan(f"in/{name}", scan) for scan, name in enumerate(["a.svs", "b.tif"])]
    with pytest.raises(UsageError, match="holds no file named after"):
        lab.segment(slides, regions=lab.home / "in")
    lab.areas("in/A.GeoJSON", ("Tumor", BED))
    first, second = lab.segment(slides, regions=lab.home / "in").rows
    assert_has_the_bed(first)
    assert second["tissue_mm2"] == pytest.approx(TISSUE.area / 1e6, rel=0.01)
    assert "holds no regions for b.tif" in caplog.text
    with pytest.raises(UsageError, match=r"could be for a\.svs or for a\.tif"):
        lab.segment([*slides, lab.scan("in/a.tif", 2)], regions=lab.home / "in")


def test_a_bed_that_was_hardly_assessed_gives_no_burden(lab):
    lab.scan("a.svs"), lab.scan("b.svs", 1)
    bed, hidden = ("Tumor", (260, 260, 400, 400)), ("Exclude", (300, 260, 400, 400))
    lab.areas("a.geojson", bed, hidden)
    row, _ = lab.segment(lab.list("path,case,bed\na.svs,1,a.geojson\nb.svs,1,\n")).rows
    assert (row["status"], row["tumour_burden"], row["tumour_burden_max"]) == (
        "partial",
        None,
        None,
    )
    assert row["reason"].startswith("71.4% of the tumour bed was not assessed")
    assert row["bed_unassessed_mm2"] == pytest.approx(0.014)
    assert (lab.cases["1"]["status"], lab.cases["1"]["tumour_burden"]) == ("partial", "")


def test_exclusions_have_a_column_without_a_model_too(lab):
    lab.segment(lab.scan("a.svs"), model=None, method="tissue")
    [row] = wsiseg.report(lab.out, lab.areas("a.geojson", ("Exclude", BED)))
    assert (row["status"], row["excluded_mm2"]) == ("done", pytest.approx(BED_MM2, rel=0.01))
    [row] = wsiseg.report(lab.out, lab.areas("a.geojson", ("Exclude", WHOLE_IMAGE[1])))
    assert (row["status"], row["reason"]) == ("partial", "all of the tissue is excluded")
