"""The scoring rule for clusters of calcifications, and the data set's list of marks."""

import json

import numpy as np
import pytest

import wsiseg
from tests.slides.films import drawn_film, grid_of_specks, write_picture
from tests.support import read_csv, run
from wsiseg.datasets.mias import Circle, read_info, read_mias
from wsiseg.errors import UsageError
from wsiseg.evaluation.mias import tally
from wsiseg.point_clusters import Cluster

INFO = """\
mdb209 is described below.
mdb001 G CIRC B 535 425 197
mdb003 D NORM
mdb216 D CALC M *NOTE 3*
mdb223 D CALC B 523 482 29
mdb223 D CALC B 591 529 6
mdb245 F CALC M
"""


def scored(centres_mm, circles_mm):
    clusters = [Cluster((), 1000 * x, 1000 * y, 3) for x, y in centres_mm]
    counts = tally(clusters, np.reshape(circles_mm, (-1, 3)) * 1000)
    return counts["found_clusters"], counts["false_clusters"]


def test_a_hit_lies_within_the_radius_and_three_millimetres():
    assert scored([(15, 10)], [(10, 10, 2)]) == (1, 0)
    assert scored([(15.1, 10)], [(10, 10, 2)]) == (0, 1)
    assert scored([(15, 10)], []) == (0, 1)
    assert scored([], [(10, 10, 2)]) == (0, 0)


def test_a_cluster_finds_one_circle_and_a_circle_is_found_once():
    overlapping = [(10, 10, 2), (16, 10, 2)]
    assert scored([(12, 10)], overlapping) == (1, 0)
    assert scored([(8, 10), (9, 10)], overlapping) == (1, 0)
    assert scored([(12, 10), (8, 10)], overlapping) == (2, 0)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_repeated_short_and_diffuse_rows(tmp_path, encoding):
    (tmp_path / "Info.txt").write_text(INFO, encoding, newline="\r\n")
    assert read_info(tmp_path / "Info.txt") == {
        "mdb001": [],
        "mdb003": [],
        "mdb216": [None],
        "mdb223": [Circle(523, 482, 29), Circle(591, 529, 6)],
        "mdb245": [None],
    }


def test_marks_that_cannot_be_used(tmp_path):
    (tmp_path / "mdb300.pgm").touch()
    with pytest.raises(UsageError, match=r"needs Info\.txt"):
        read_mias(tmp_path)
    (tmp_path / "Info.txt").write_text(INFO)
    with pytest.raises(UsageError, match="no row for mdb300"):
        read_mias(tmp_path)
    (tmp_path / "Info.txt").write_text("mdb300 D CALC B 523 482\n")
    with pytest.raises(UsageError, match="line 1: expected x, y and radius"):
        read_mias(tmp_path)


@pytest.fixture
def drawn(tmp_path):
    """Each film has a cluster at column 60 and row 200 of 500. One is marked, and one is not."""
    (tmp_path / "data").mkdir()
    for name in ("mdb401", "mdb402", "mdb403", "mdb404"):
        write_picture(
            tmp_path / "data" / f"{name}.pgm", drawn_film(grid_of_specks(10.1, 40.1, 3, 1))
        )
    rows = [
        "mdb401 G CALC B 60 299 5",
        "mdb402 G CALC B 60 200 5",
        "mdb403 F NORM",
        "mdb404 D CALC M",
    ]
    (tmp_path / "data" / "Info.txt").write_text("\n".join(rows))
    return tmp_path / "data"


def test_the_command_counts_y_from_the_bottom_and_leaves_diffuse_films_out(drawn, tmp_path):
    done = run("evaluate", "mias", drawn, "--method", "calcifications", "--out", tmp_path / "out")
    assert done.returncode == 0, done.stderr
    metrics = json.loads((tmp_path / "out" / "metrics.json").read_text())
    assert (metrics["sensitivity"], metrics["false_clusters_per_image"]) == (0.5, 2 / 3)
    assert metrics["intervals"]["sensitivity"] == [0, 1]
    assert metrics["images_left_out"] == ["mdb404"]
    curve = read_csv(tmp_path / "out" / "froc.csv")
    assert [curve[0]["sensitivity"], curve[-1]["sensitivity"]] == ["0.5", "0"]


def test_a_folder_that_holds_something_else_is_left_alone(drawn, tmp_path):
    (tmp_path / "index.html").write_text("a batch")
    done = run("evaluate", "mias", drawn, "--method", "calcifications", "--out", tmp_path)
    assert (done.returncode, (tmp_path / "index.html").read_text()) == (2, "a batch")


def test_ready_masks_of_specks(drawn, tmp_path):
    (masks := tmp_path / "masks").mkdir()
    mask = np.zeros((500, 400), np.uint8)
    mask[299, [35, 60, 85]] = 1
    for name in ("mdb401", "mdb402"):
        write_picture(masks / f"{name}.png", mask)
    with pytest.raises(UsageError, match="no mask named mdb403"):
        wsiseg.evaluate("mias", drawn, tmp_path / "out", predictions=masks)
    write_picture(masks / "mdb403.png", mask * 0)
    metrics = wsiseg.evaluate("mias", drawn, tmp_path / "out", predictions=masks)
    assert (metrics["found_clusters"], metrics["false_clusters"]) == (1, 1)


def test_the_real_films(data, tmp_path):
    metrics = wsiseg.evaluate("mias", data / "mini-mias", tmp_path, method="calcifications")
    assert metrics["sensitivity"] >= 0.75 and metrics["false_clusters_per_image"] <= 2


@pytest.mark.parametrize("option", [{"tta": True}, {"precision": "int8"}, {"classes": ["a", "b"]}])
def test_an_option_without_effect_is_refused(drawn, tmp_path, option):
    with pytest.raises(UsageError, match=f"--{min(option)} has no meaning for mias"):
        wsiseg.evaluate("mias", drawn, tmp_path / "out", method="calcifications", **option)
