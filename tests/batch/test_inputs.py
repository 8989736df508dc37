import csv
import io
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from wsiseg.batch.inputs import gather_slides
from wsiseg.batch.slide_list import SlideInput, read_slide_list
from wsiseg.errors import UsageError


def listed(folder, text):
    (folder / "list.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
    return read_slide_list(folder / "list.csv")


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
        ("path\né.svs\n".encode("cp1252"), "CSV UTF-8"),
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
    found = gather_slides([tmp_path, tmp_path / "a.2.svs"], tmp_path / "out", {})
    assert sorted(found) == ["a.1.SVS", "a.2.svs", "b.Tiff", "m.mrxs", "z.ome.zarr"]


def test_the_files_of_a_dicom_slide_count_once(data, tmp_path):
    assert list(gather_slides([data / "slides" / "dicom-boxes"], tmp_path, {})) == ["boxes_0.dcm"]


def test_names_are_unique_and_stay_as_they_were(tmp_path):
    one, other = Path("/lab/monday/x.svs"), Path("/lab/tuesday/X.svs")
    assert list(gather_slides([one, other], tmp_path, {})) == ["monday__x.svs", "tuesday__X.svs"]
    assert list(gather_slides([other, one], tmp_path, {str(one): "x.svs"})) == [
        "tuesday__X.svs",
        "x.svs",
    ]


def test_a_listed_name_cannot_leave_the_output_folder(tmp_path):
    (tmp_path / "list.csv").write_text("path,name\na.svs,../up\n")
    assert list(gather_slides([tmp_path / "list.csv"], tmp_path / "out", {})) == ["_._up"]


def test_results_never_take_the_place_of_a_slide(tmp_path):
    touch(tmp_path, "a.svs")
    with pytest.raises(UsageError, match="another --out"):
        gather_slides([tmp_path / "a.svs"], tmp_path, {})
