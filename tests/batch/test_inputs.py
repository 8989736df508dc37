import csv
import io
from pathlib import Path

import openpyxl
import pytest
from hypothesis import assume, example, given
from hypothesis import strategies as st

from tests.support import gathered
from wsiseg.batch.naming import name_slides, require_vacant
from wsiseg.batch.slide_list import SlideInput, read_slide_list
from wsiseg.errors import UsageError
from wsiseg.results.record import Entry, Record


def listed(folder, text):
    (folder / "list.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
    return read_slide_list(folder / "list.csv")


def named(inputs, out, record=None):
    return list(name_slides(gathered(inputs, out), record or Record()).slides)


def touch(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()


@pytest.mark.parametrize(
    "text",
    [
        "path,name,mpp,case\na.svs,one,0.25,007\nsub/b.svs,,,\n",
        "\ufeffPath;Name;µm/px;Case\r\na.svs;one;0,25;007\r\nsub\\b.svs;;;\r\n;;;\r\n",
        "Slides for Monday\n\nCASE\t MPP \tFile name\tName\tstain\n"
        "007\t0.25 µm\t a.svs \tone\tHE\n\n\t\tsub/b.svs\n",
        'sep=,\rname,slide,pixel size (µm),case_id,\rone,"a.svs","0,25",007,\r,sub/b.svs,,,\r',
    ],
)
def test_lists_as_spreadsheets_save_them(tmp_path, text):
    assert listed(tmp_path, text) == [
        SlideInput(tmp_path / "a.svs", "one", 0.25, "007"),
        SlideInput(tmp_path / "sub/b.svs"),
    ]


@given(
    st.text("abéüßñÅø€’ ", max_size=6),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    st.sampled_from(["path,case\r\nx{0}.svs,x{0}x\r\n", "path\tcase\nx{0}.svs\tx{0}x"]),
)
@example("€", "utf-8", "path,case\r\nx{0}.svs,x{0}x\r\n")
def test_any_encoding_that_excel_saves(tmp_path_factory, name, encoding, page):
    # Such as "Å’" in Windows-1252, whose bytes are "Œ" in UTF-8.
    assume(
        encoding != "cp1252"
        or name.isascii()
        or "\ufffd" in name.encode(encoding).decode(errors="replace")
    )
    [found] = listed(tmp_path_factory.getbasetemp(), page.format(name).encode(encoding))
    assert (found.path.name, found.case) == (f"x{name}.svs", f"x{name}x")


def test_common_headings_are_understood_and_the_others_carried(tmp_path):
    touch(tmp_path, "S-1.2.SVS", "total.svs", "two.svs", "two.ndpi")
    text = "Patient,Case No,slide_id,resolution,diagnosis,status\nP,007,s-1.2,0.25,CRC,new\n"
    first, second = listed(tmp_path, text + ",,total,,,\nTotal,2,,,,\n,,Total: 2 slides")
    assert first == SlideInput(tmp_path / "S-1.2.SVS", None, 0.25, "007")
    assert first.columns == {"Patient": "P", "diagnosis": "CRC", "list_status": "new"}
    assert second.path.name == "total.svs"
    assert first.origin.description == (
        "list.csv: 'slide_id' as path, 'resolution' as mpp, 'Case No' as case; "
        "'Patient', 'diagnosis', 'list_status' carried along"
    )
    assert listed(tmp_path, "file,patient\na.svs,P\n")[0].case == "P"
    with pytest.raises(UsageError, match=r"is 'two' two\.ndpi or two\.svs"):
        listed(tmp_path, "slide_id\ntwo\n")


def test_a_workbook(tmp_path):
    book, path = openpyxl.Workbook(), tmp_path / "list.XLSX"
    book.active.append(["Read me first"])
    sheet = book.create_sheet("Monday")
    for row in [["Slides"], [], ["Case", "File", "mpp"], [7, "a.svs", 0.25], [None, "b.svs"]]:
        sheet.append(row)
    sheet.append(["007", "c.svs"]), sheet.append(["Total", 3]), sheet.merge_cells("A4:A5")
    book.save(path)
    assert [(it.path.name, it.case, it.mpp) for it in gathered([path], tmp_path / "out")] == [
        ("a.svs", "7", 0.25),
        ("b.svs", "7", None),
        ("c.svs", "007", None),
    ]
    book.copy_worksheet(sheet)
    book.save(path)
    with pytest.raises(UsageError, match="on the sheets 'Monday' and 'Monday Copy'"):
        read_slide_list(path)
    path.write_bytes(b"not a workbook")
    with pytest.raises(UsageError, match="no workbook"):
        read_slide_list(path)


def test_a_list_of_bare_paths(tmp_path):
    assert [each.path.name for each in listed(tmp_path, "a, b.svs\n\nc.NDPI\n")] == [
        "a, b.svs",
        "c.NDPI",
    ]


@given(
    st.lists(st.text('ab é,;"\t|=', min_size=1).map(lambda name: f"x{name}.svs"), min_size=1),
    st.sampled_from(",;\t"),
)
def test_any_names_survive_any_separator(tmp_path_factory, names, separator):
    text = io.StringIO()
    csv.writer(text, delimiter=separator).writerows(
        [["path", "mpp"], *([name, 0.5] for name in names)]
    )
    found = listed(tmp_path_factory.getbasetemp(), text.getvalue())
    assert [(each.path.name, each.mpp) for each in found] == [(name, 0.5) for name in names]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("path,mpp\na.svs,0,25\n", "line 2 has more cells"),
        ("path,mpp\na.svs,20x\n", "line 2: '20x' is not a pixel size"),
        ("path,mpp\n,0.5\n", "line 2: the slide's path is empty"),
        ("path,mpp_x\na.svs,0.5\n", "is 'mpp_x' the pixel size"),
        ("path,case,Case\na.svs,1,2\n", "two columns"),
        ("id,label\n1,2\n", "needs a header"),
        ("path\n", "lists no slides"),
        ("path,resolution\na.svs,40\n", "is the resolution '40' in µm/px"),
        (bytes(range(255)), "list.csv"),
    ],
)
def test_an_ambiguous_list_says_why(tmp_path, text, cause):
    with pytest.raises(UsageError, match=cause):
        listed(tmp_path, text)


def test_a_folder_gives_each_slide_once(tmp_path):
    touch(
        tmp_path,
        "a.1.SVS",
        "a.2.svs",
        "deep/er/b.Tiff",
        "m.mrxs",
        "m/thumb.jpg",
        "z.ome.zarr/zarr.json",
    )
    touch(tmp_path, "notes.docx", "._a.1.SVS", "out/old/overlay.png")
    (tmp_path / "deep" / "loop").symlink_to(tmp_path)
    found = named([tmp_path, tmp_path / "a.2.svs"], tmp_path / "out")
    assert sorted(found) == ["a.1.SVS", "a.2.svs", "b.Tiff", "m.mrxs", "z.ome.zarr"]


def test_the_files_of_a_dicom_slide_count_once(data, tmp_path):
    assert named([data / "slides" / "dicom-boxes"], tmp_path) == ["boxes_0.dcm"]


def test_names_are_unique_and_stay_as_they_were(tmp_path):
    one, other = Path("/lab/monday/x.svs"), Path("/lab/tuesday/X.svs")
    assert named([one, other], tmp_path) == ["monday__x.svs", "tuesday__X.svs"]
    record = Record(slides={"x.svs": Entry(path=str(one))})
    assert named([other, one], tmp_path, record) == ["tuesday__X.svs", "x.svs"]


def test_a_listed_name_cannot_leave_the_output_folder(tmp_path):
    (tmp_path / "list.csv").write_text("path,name\na.svs,../up\n")
    assert named([tmp_path / "list.csv"], tmp_path / "out") == ["_._up"]


def test_results_never_take_the_place_of_a_slide(tmp_path):
    touch(tmp_path, "a.svs")
    with pytest.raises(UsageError, match="another --out"):
        require_vacant(tmp_path, ["a.svs"], Record())
