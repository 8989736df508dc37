"""EBHI-Seg and Kather's tiles, drawn in flat colours so that every figure is known."""

import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import wsiseg
from tests import layouts
from tests.slides.scene import noise
from tests.support import convolution_model, network, read_csv, run, segment_here
from wsiseg.datasets.ebhi import FOLDER_LABELS
from wsiseg.datasets.kather import FOLDER_CLASSES, load_kather
from wsiseg.datasets.labelled import Example, TilePlace, Uniform
from wsiseg.errors import UsageError
from wsiseg.evaluation.fields import FieldAnswer
from wsiseg.evaluation.kather import score_kather
from wsiseg.evaluation.mirroring import joined
from wsiseg.evaluation.outputs import write_outputs
from wsiseg.evaluation.ratios import intervals_by_unit
from wsiseg.geometry import Region
from wsiseg.layers import Layer
from wsiseg.methods.base import Part
from wsiseg.methods.model_method import Running
from wsiseg.methods.network import NetworkMethod

STROMA, GLAND, TUMOUR = (230, 100, 100), (100, 230, 100), (100, 100, 230)
CLASSES = ["background", "benign gland", "tumour"]


@pytest.fixture(scope="module")
def by_colour(tmp_path_factory):
    """Its label is the brightest channel."""
    weights = 20 * np.eye(3)[..., None, None]
    folder = tmp_path_factory.mktemp("models") / "colour"
    return convolution_model(folder, weights, [0] * 3, CLASSES, 1.25, 128, 96)


def stripes(*colours, side=40):
    return np.array([colours], np.uint8).repeat(side // len(colours), 1).repeat(side, 0)


def write_ebhi(folder, fields):
    """The left half of each field is epithelium."""
    for group in FOLDER_LABELS:
        for name in ("image", "label"):
            (folder / group / name).mkdir(parents=True)
    for (group, specimen), colours in fields.items():
        name = f"GT{specimen}-1-400-001.png"
        layouts.save(stripes(*colours), folder / group / "image" / name)
        layouts.save(stripes(255, 0), folder / group / "label" / name)
    return folder


def test_ebhi_figures_come_each_from_its_own_folders(tmp_path, by_colour):
    fields = {
        ("Adenocarcinoma", 13): (TUMOUR, TUMOUR, STROMA, STROMA),
        ("Adenocarcinoma", 17): (TUMOUR, GLAND, STROMA, STROMA),
        ("Normal", 23): (GLAND, GLAND, GLAND, STROMA),
        ("Polyp", 23): (GLAND, TUMOUR, STROMA, STROMA),
        ("High-grade IN", 27): (TUMOUR, STROMA, STROMA, TUMOUR),
        ("Adenocarcinoma", 11): (STROMA, STROMA),
        ("Adenocarcinoma", 12): (TUMOUR, TUMOUR),
    }
    data = write_ebhi(tmp_path / "ebhi", fields)
    scores = wsiseg.evaluate("ebhi", data, tmp_path / "o", model=by_colour)
    expected = {
        "images": 5,
        "tumour_dice": 6 / 7,
        "gland_dice": 8 / 9,
        "benign_gland_dice": 6 / 8,
        "high_grade_in_gland_dice": 1 / 2,
        "high_grade_in_called_tumour": 1 / 2,
        "normal_called_tumour": 0,
    }
    assert {name: scores[name] for name in expected} == pytest.approx(expected)
    assert scores["intervals"]["tumour_dice"] == pytest.approx((2 / 3, 1))
    assert "gland_dice" not in scores["intervals"] and "low_grade_in_gland_dice" not in scores

    def of_training(*patients):
        options = {"model": by_colour, "split": "train", "patients": patients}
        return wsiseg.evaluate("ebhi", data, tmp_path / "o", **options)

    assert of_training("12")["tumour_dice"] == pytest.approx(2 / 3)
    assert (of_training("11")["tumour_dice"], of_training()["split"][:10]) == (0, "not a test")
    with pytest.raises(UsageError, match="no patient 13"):
        of_training("13")
    with pytest.raises(UsageError, match="needs a --model"):
        wsiseg.evaluate("ebhi", data, tmp_path / "o", method="glands")


def test_a_fields_answer_is_what_segment_stores(tmp_path):
    drawing, _, _ = layouts.drawing(0)
    path, method = drawing.write(tmp_path / "a.svs"), network("demo")
    result = segment_here(path, tmp_path / "a", method)
    with wsiseg.open_slide(path) as slide:
        inner = Region(300, 200, 700, 800)
        found = FieldAnswer(method, slide, inner).labels("demo", inner)
        stored = result.pyramid("demo").sample(slide.grid(), inner, 0)
    assert 0.1 < found.mean() < 0.9
    np.testing.assert_array_equal(found, stored)


def write_kather(folder, tiles):
    for name in FOLDER_CLASSES:
        (folder / name).mkdir(parents=True)
    for (name, slide, column), colours in tiles.items():
        file = f"1A_CRC-Prim-HE-{slide:02}_001.tif_Row_1_Col_{1 + 150 * column}.tif"
        layouts.save(stripes(*colours, side=150), folder / name / file)
    return folder


def test_kather_through_the_command(tmp_path, by_colour):
    tiles = {
        ("01_TUMOR", 7, 0): (TUMOUR, TUMOUR, STROMA),
        ("01_TUMOR", 7, 1): (TUMOUR, STROMA, STROMA),
        ("01_TUMOR", 9, 5): (TUMOUR,),
        ("01_TUMOR", 1, 0): (STROMA,),
        ("02_STROMA", 7, 0): (STROMA,),
        ("03_COMPLEX", 7, 0): (TUMOUR,),
        ("04_LYMPHO", 7, 0): (TUMOUR,),
        ("06_MUCOSA", 9, 0): (GLAND,),
        ("08_EMPTY", 9, 0): ((255, 250, 250),),
    }
    data = write_kather(tmp_path / "kather", tiles)
    ran = run("evaluate", "kather", data, "--model", by_colour, "--out", tmp_path / "o")
    assert (ran.returncode, "0.6667 (2 / 3)" in ran.stdout) == (0, True), ran.stderr
    scores = json.loads((tmp_path / "o" / "metrics.json").read_text())
    assert (scores["tumour_tiles_found"], scores["other_tiles_called_tumour"]) == (2 / 3, 1 / 4)
    assert (scores["complex_stroma_called_tumour"], scores["mucosa_called_tumour"]) == (1, 0)
    rows = [row for row in read_csv(tmp_path / "o" / "images.csv") if row["group"] == "tumour"]
    shares = [float(row["tumour_share"]) for row in rows]
    assert shares == pytest.approx([2 / 3, 1 / 3, 1], abs=0.02)


class WithCompartments(NetworkMethod):
    """Its classes again under other names, on coarser pixels."""

    def __init__(self, model):
        super().__init__(model, Running())
        names, self.finer = ("muscle", "crypt", "carcinoma"), f"{self.name}.finer"
        self.layers = *self.layers, Layer(self.finer, "labels", names, step=4, role="compartments")

    def apply(self, block):
        parts = super().apply(block)
        labels, region = parts[self.name]
        return parts | {self.finer: Part(labels[::4, ::4], region)}


def test_kather_counts_each_class_by_commonest_compartment(tmp_path, by_colour):
    tiles = {
        ("01_TUMOR", 7, 0): (TUMOUR, TUMOUR, STROMA),
        ("01_TUMOR", 7, 1): (TUMOUR, STROMA, STROMA),
        ("01_TUMOR", 7, 2): (TUMOUR,),
        ("06_MUCOSA", 9, 0): (GLAND,),
    }
    dataset = load_kather(write_kather(tmp_path / "kather", tiles), "test")
    method = WithCompartments(wsiseg.load_model(by_colour))
    scores = score_kather(dataset, dataset.examples, method, 1, lambda phase, share: None)
    about = dict.fromkeys(["images", "split", "scored", "data_set"], "")
    assert write_outputs(tmp_path, about, scores)["compartments"] == {
        "tumour": {"carcinoma": 2, "crypt": 0, "muscle": 1},
        "mucosa": {"carcinoma": 0, "crypt": 1, "muscle": 0},
    }
    assert '<th class="number">crypt</th>' in (tmp_path / "index.html").read_text()


def tiles_at(folder, picture, places, side=8):
    for row, column in places:
        part = Region(column * side, row * side, side, side)
        path = layouts.save(picture[part.slices], folder / f"{row}_{column}.png")
        yield Example(path.stem, "", path, Uniform(0), 1.0, tile=TilePlace("a", row, column))


def test_a_lone_tile_is_mirrored_as_far_as_a_window_reaches(tmp_path):
    picture = noise(8, 8)
    slide, [part] = joined(list(tiles_at(tmp_path, picture, [(0, 0)])), window_um=40)
    expected = np.pad(picture, [(20, 40), (20, 40), (0, 0)], mode="symmetric")
    np.testing.assert_array_equal(slide.read(Region(part.x - 20, part.y - 20, 68, 68)), expected)


@given(st.sets(st.tuples(st.integers(0, 3), st.integers(0, 3)), min_size=1))
def test_neighbours_lie_as_they_did_and_nothing_is_white(tmp_path_factory, places):
    picture, places = noise(32, 32) // 2, sorted(places)
    slide, parts = joined(list(tiles_at(tmp_path_factory.mktemp("tiles"), picture, places)), 16)
    [(left, top)] = {(p.x - 8 * x, p.y - 8 * y) for p, (y, x) in zip(parts, places, strict=True)}
    for part in parts:
        expected = picture[part.within(Region(left, top, 32, 32))]
        np.testing.assert_array_equal(slide.read(part), expected)
    assert slide.read(slide.grid().region).max() < 128


def test_a_draw_without_a_class_gives_it_no_perfect_score():
    units = [("a", {"rare": (1, 4)}), ("b", {"rare": (2, 4)})]
    units += [(str(n), {"common": (1, 1)}) for n in range(20)]
    assert intervals_by_unit(units) == {"rare": (0.25, 0.5), "common": (1, 1)}
