"""Cases are parted by a list's columns, and never pool unlike figures without saying so."""

import pytest

import wsiseg
from tests.batch.laboratory import BED, tumour_mm2
from tests.support import read_csv

LIST = "path,case,Time point\na.svs,7,before\nb.svs,7,After\nc.svs,7,after \n"


@pytest.fixture
def listed(lab):
    for scan, name in enumerate("abc"):
        lab.scan(f"{name}.svs", scan)
    return lab.list(LIST)


def test_a_case_is_parted_by_a_column_until_that_is_undone(lab, listed):
    with pytest.raises(wsiseg.UsageError, match=r"no column 'timepont'.*Time point"):
        lab.segment(listed, group_by="timepont")
    lab.segment(listed, group_by="time_point")
    lab.segment(listed)
    after, before = read_csv(lab.out / "cases.csv")
    assert [(it["Time point"], it["slides"]) for it in (after, before)] == [
        ("After", "2"),
        ("before", "1"),
    ]
    assert float(after["tumour_mm2"]) == pytest.approx(tumour_mm2(1) + tumour_mm2(2), rel=0.02)
    assert "<td>After</td>" in (lab.out / "index.html").read_text().partition('id="cases"')[2]
    wsiseg.report(lab.out, group_by="case")
    assert (lab.cases["7"]["slides"], lab.cases["7"]["Time point"]) == ("3", "")


def test_unlike_ways_of_measuring_mark_the_row(lab, listed):
    def dark(cut):
        return wsiseg.from_function(lambda rgb: rgb[..., 0] < cut, name="dark", mpp=8)

    lab.segment(listed, method=dark(180))
    assert lab.cases["7"]["status"] == "done"
    wsiseg.report(lab.out / "a.svs", lab.areas("a.geojson", ("Tumor", BED)))
    assert lab.cases["7"]["status"] == "partial"
    assert "differ in how the whole tumour was outlined" in lab.cases["7"]["reason"]
    wsiseg.report(lab.out / "a.svs", clear_regions=True)
    lab.segment(lab.home / "b.svs", method=dark(170), overwrite=True)
    assert lab.cases["7"]["reason"] == "its slides differ in the settings of dark"
