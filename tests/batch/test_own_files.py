"""Only wsiseg's own files are ever replaced."""

import shutil

import pytest

import wsiseg
from tests.batch.laboratory import BED, contents, tumour_mm2
from tests.support import damage_tile
from wsiseg.errors import UsageError


@pytest.mark.parametrize(
    "name", ["slides.csv", "cases.csv", "index.html", "wsiseg.json", "a.svs/report.html"]
)
def test_a_file_of_the_users_is_in_the_way_and_stays(lab, name):
    slide, theirs = lab.scan("in/a.svs"), lab.out / name
    theirs.parent.mkdir(parents=True)
    theirs.write_text(f"path\n{slide}\n")
    with pytest.raises(UsageError, match="another --out"):
        lab.segment(theirs if name == "slides.csv" else slide)
    assert {path.name for path in contents(lab.out)} <= {theirs.name, ".lock"}
    assert theirs.read_text() == f"path\n{slide}\n"


def test_a_wrong_call_leaves_no_folder(lab):
    with pytest.raises(UsageError, match="no such file"):
        lab.segment(lab.scan("a.svs"), regions=lab.home / "none.geojson")
    assert not lab.out.exists()


@pytest.mark.parametrize("name", ["slides.csv", "a.svs/lesions.csv"])
def test_a_table_that_somebody_wrote_in_is_kept_aside(lab, name, caplog):
    lab.segment(slide := lab.scan("a.svs"))
    table = lab.out / name
    fresh = table.read_bytes()
    table.write_bytes(edited := fresh + b"seen on Monday\r\n")
    lab.segment(slide)
    [kept] = lab.out.rglob("*.kept-*")
    assert (kept.read_bytes(), table.read_bytes()) == (edited, fresh)
    assert kept.name in caplog.text
    lab.segment(slide, min_lesion_area_um2=1000)
    assert [*lab.out.rglob("*.kept-*")] == [kept]


def test_regions_that_are_replaced_or_cleared_are_kept_aside(lab):
    lab.segment(slide := lab.scan("a.svs"))
    files = [lab.areas(f"{n}.geojson", ("Tumor", (200, 200, 500 + n, 800))) for n in (0, 20, 40)]
    for file in (files[0], files[1], files[1]):
        wsiseg.report(lab.out, file)
    wsiseg.report(lab.out, clear_regions=True)
    wsiseg.report(lab.out, files[2])
    lab.segment(lab.scan(slide.name, 1), overwrite=True)
    kept = sorted(file.read_bytes() for file in lab.out.glob("a.svs/regions*"))
    assert kept == sorted(file.read_bytes() for file in files)
    assert lab.rows["a.svs"]["whole_tumour_from"] == "envelope"


@pytest.mark.parametrize(("levels", "status"), [([1], "done"), ([0, 1], "partial")])
def test_regions_stay_in_force_when_a_damaged_slide_is_copied_again(lab, slide, levels, status):
    copy = lab.home / "a.svs"
    shutil.copy(slide, copy)
    for level in levels:
        damage_tile(copy, 1200 >> 2 * level, 1200 >> 2 * level, level)
    [row] = lab.segment(copy).rows
    assert (row["status"], "tiles" in row["reason"]) == (status, True)
    wsiseg.report(lab.out, lab.areas("bed.geojson", ("Tumor", (1200, 1200, 4400, 3200))))
    shutil.copy(slide, copy)
    [row] = lab.segment(copy).rows
    assert (row["status"], row["whole_tumour_from"]) == ("done", "regions")
    assert "tiles" not in row["reason"]


def test_slides_of_one_name_from_two_months_get_two_results(lab):
    for _ in range(2):
        for month, scan in [("jan", 0), ("feb", 1)]:
            assert lab.segment(lab.scan(f"{month}/a.svs", scan), overwrite=True).ok
    assert [*lab.rows] == ["a.svs", "feb__a.svs"]
    for name, scan in [("a.svs", 0), ("feb__a.svs", 1)]:
        assert lab.figure(name, "tumour_mm2") == pytest.approx(tumour_mm2(scan), rel=0.02)


def test_new_tissue_asks_about_the_layers_that_rest_on_the_old(lab):
    lab.segment(slide := lab.scan("a.svs"))
    before, rows = contents(lab.out / "a.svs"), lab.rows
    options = {"method": "tissue", "regions": lab.areas("half.geojson", ("Tissue", BED))}
    [row] = lab.segment(slide, model=None, overwrite=True, **options).rows
    assert "add --model pixel to recompute that too, or --drop pixel" in row["reason"]
    assert (contents(lab.out / "a.svs"), lab.rows) == (before, rows)
    assert lab.segment(slide, model=None, overwrite=True, drop="pixel", **options).ok
    assert [*wsiseg.open_result(lab.out).summary.layers] == ["tissue", "artefacts"]
    assert not [*lab.out.glob("a.svs/pixel*")]


def test_a_store_of_the_users_in_a_result_is_kept_aside(lab):
    lab.segment(slide := lab.scan("a.svs"), model=None, method="tissue")
    (theirs := lab.out / "a.svs" / "pixel.ome.zarr").mkdir()
    (theirs / "mine").write_text("mine")
    assert lab.segment(slide).ok
    assert [it.read_text() for it in lab.out.glob("a.svs/pixel.kept-*.ome.zarr/*")] == ["mine"]
