"""The scoring rule for clusters of calcifications, and the data set's list of marks."""

import numpy as np
import pytest

from wsiseg.datasets.mias import Circle, read_info, read_mias
from wsiseg.errors import UsageError
from wsiseg.evaluation.mias import tally
from wsiseg.methods.calcifications.clusters import Cluster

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
