import os
import shutil
import subprocess
import sys

import numpy as np
import pytest
import shapely
from PIL import Image

import wsiseg
from tests.slides.servers import SECRET, serving
from tests.support import assert_same_arrays, read_csv, run, small_drawing
from wsiseg.datasets.synthetic import Drawing
from wsiseg.slides.tiff_pages import Pieces


@pytest.fixture
def server(tmp_path, slide):
    (folder := tmp_path / "served").mkdir()
    shutil.copy(slide, folder / "a b.svs")
    with serving(folder) as server:
        yield server


def test_workers_fetch_little_more_than_they_need_and_give_the_same_arrays(
    tmp_path, server, pixel, monkeypatch
):
    path = Drawing(4000, 3000, shapely.box(300, 300, 2500, 2800)).write(server.folder / "b.svs", 1)
    needed, stream = {}, Pieces._stream

    def noting(self, index):
        needed[self.page.offset, index] = len(data := stream(self, index))
        return data

    monkeypatch.setattr(Pieces, "_stream", noting)
    wsiseg.segment(path, tmp_path / "local", model=pixel, workers=0)
    assert wsiseg.segment(f"{server.url}/b.svs", tmp_path / "remote", model=pixel, block_px=512).ok
    assert_same_arrays(tmp_path / "local", tmp_path / "remote")
    assert sum(server.sent) <= 1.5 * sum(needed.values())
    assert not (tmp_path / "remote" / ".work").exists()


def test_a_query_reaches_no_output_and_a_new_one_is_the_same_slide(tmp_path, server):
    good, bad = (f"{server.url}/signed/{name}?key={SECRET}" for name in ("a%20b.svs", "gone.svs"))
    (tmp_path / "list.csv").write_text(f"path,mirror\n{good},{good}\n{bad},\n")
    done = run(
        "segment",
        tmp_path / "list.csv",
        "--method",
        "tissue",
        "--out",
        out := tmp_path / "out",
        "--workers",
        0,
    )
    rows = read_csv(out / "slides.csv")
    assert [(row["slide"], row["status"]) for row in rows] == [
        ("a b.svs", "done"),
        ("gone.svs", "failed"),
    ]
    assert rows[0]["path"] == good.partition("?")[0]
    said = [
        done.stdout.encode(),
        done.stderr.encode(),
        *(it.read_bytes() for it in out.rglob("*") if it.is_file()),
    ]
    assert not any(SECRET.encode() in each for each in said)
    [row] = wsiseg.segment(good + "old", out, method="tissue", workers=0).rows
    assert "denied" in row["reason"] and SECRET not in row["reason"]
    assert read_csv(out / "slides.csv")[0]["status"] == "done"
    with pytest.raises(wsiseg.UsageError, match="differ only in what follows"):
        wsiseg.segment([good, good + "2"], out, method="tissue", workers=0)


def test_a_slide_that_is_replaced_on_the_server_is_noticed(tmp_path, server):
    url, options = f"{server.url}/a%20b.svs", {"method": "tissue", "workers": 0}
    assert wsiseg.segment(url, tmp_path / "out", **options).ok
    small_drawing(1).write(server.folder / "a b.svs")
    assert "another slide" in wsiseg.segment(url, tmp_path / "out", **options).rows[0]["reason"]


@pytest.mark.parametrize("path", ["a%20b.svs", "whole/a%20b.svs", "a.png"])
def test_the_pixels_are_the_files_with_or_without_ranges(server, path):
    Image.fromarray(small_drawing().paint(4)).save(server.folder / "a.png")
    file = server.folder / path.rpartition("/")[2].replace("%20", " ")
    with wsiseg.open_slide(f"{server.url}/{path}", 1) as far, wsiseg.open_slide(file, 1) as near:
        np.testing.assert_array_equal(far.thumbnail(), near.thumbnail())


def test_a_redirect_to_another_server_is_not_followed(server):
    with serving(server.folder) as other:
        server.elsewhere = other.url
        with pytest.raises(wsiseg.SlideError, match=f"redirects to {other.url};") as raised:
            wsiseg.open_slide(f"{server.url}/away/a%20b.svs?key={SECRET}")
        assert not other.sent and SECRET not in str(raised.value)


def test_object_stores_are_read_and_nothing_else_is_contacted(tmp_path, server, slide):
    script = f"""
import sys, numpy, wsiseg
def only_the_server(event, given):
    host = given[0] if event == "socket.getaddrinfo" else None
    host = given[1][0] if event == "socket.connect" else host
    if host not in (None, "127.0.0.1"):
        print(host)
        raise OSError
sys.addaudithook(only_the_server)
for scheme in ("s3", "gs"):
    far = wsiseg.open_slide(scheme + "://bucket/a b.svs")
    assert numpy.array_equal(far.thumbnail(), wsiseg.open_slide({str(slide)!r}).thumbnail())
"""
    environment = {key: os.environ[key] for key in ("PATH", "PYTHONPATH") if key in os.environ}
    environment |= {
        "HOME": str(tmp_path),
        "AWS_ENDPOINT_URL": server.url,
        "STORAGE_EMULATOR_HOST": server.url,
    }
    done = subprocess.run(
        [sys.executable, "-c", script], env=environment, capture_output=True, text=True
    )
    assert (done.returncode, done.stdout) == (0, ""), done.stderr


@pytest.mark.parametrize(
    ("name", "cause"), [("a.mrxs", "several files"), ("b.svs", "no such file")]
)
def test_what_cannot_be_read_says_why(server, name, cause):
    with pytest.raises(wsiseg.SlideError, match=cause):
        wsiseg.open_slide(f"{server.url}/{name}")
