"""A C-shaped tumour with known stroma, mucin and cells, from the slide to the pages and exports."""

import io
import json
import shutil
from contextlib import closing

import numpy as np
import pytest
import shapely
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import wsiseg
from tests.support import convolution_model, read_csv, run
from wsiseg.datasets.synthetic import ellipse
from wsiseg.geometry import Grid, Region
from wsiseg.measure.cellularity import Cells, cellularity_map
from wsiseg.measure.composition import Composition
from wsiseg.measure.dissection import dissection_figures
from wsiseg.results.cases import case_rows
from wsiseg.results.rows import slide_rows
from wsiseg.results.summary import Measuring
from wsiseg.slides.outlines import rasterise
from wsiseg.viewer.scene import Scene

MPP, SIZE_UM = 4, (10_000, 7600)
# The model tells tissues by red and green, and nuclei differ in blue.
COLOURS = {"muscle": (225, 90), "tumour": (140, 80), "stroma": (230, 165), "mucin": (160, 200)}
EPITHELIAL, OTHER = 120, 40
TISSUE = shapely.box(200, 100, 7800, 7100)
BAY = ellipse(4000, 3600, 900).union(shapely.box(4000, 2800, 8000, 4400))
C = ellipse(4000, 3600, 3200).difference(BAY)
HOT_SPOT, MUCIN = ellipse(1950, 3600, 1000), ellipse(4200, 1550, 400)


def stripes(width_um):
    return shapely.union_all([shapely.box(0, y, 8000, y + width_um) for y in range(96, 7200, 192)])


STROMA = (stripes(48) | stripes(128) & HOT_SPOT) & C - MUCIN
TUMOUR = C - STROMA - MUCIN
WHOLE = shapely.Polygon(TUMOUR.buffer(500, 32).buffer(-500, 32).exterior)
# No nucleus lies on a stripe's edge, and every fifth in tumour is a lymphocyte.
POINTS = np.mgrid[302:7700:48, 118:7000:48].reshape(2, -1).T
IN_TUMOUR = shapely.contains_xy(TUMOUR, *POINTS.T)
IS_EPITHELIAL = np.where(IN_TUMOUR, np.arange(len(POINTS)) % 5 > 0, np.arange(len(POINTS)) % 7 == 0)


class Dots(wsiseg.Method):
    name, mpp, revision = "dots", MPP, 1
    layers = (
        wsiseg.Layer("dots", "objects", columns=()),
        wsiseg.Layer(
            "dots.types",
            classes=("background", "epithelial", "lymphocyte"),
            role="types",
            tumour_classes=("epithelial",),
        ),
    )

    def apply(self, block):
        types = (block.rgb[..., 2] == EPITHELIAL) + 2 * (block.rgb[..., 2] == OTHER)
        return {"dots": types > 0, "dots.types": types}


def write_areas(path, *areas):
    features = [
        {
            "type": "Feature",
            "geometry": shapely.geometry.mapping(shapely.transform(shape, lambda xy: xy / MPP)),
            "properties": {"name": name, "classification": {"name": drawn_as}},
        }
        for name, drawn_as, shape in areas
    ]
    path.write_text(json.dumps({"type": "FeatureCollection", "features": features}))
    return path


def true_cellularity(shape):
    return (IS_EPITHELIAL & IN_TUMOUR)[shapely.contains_xy(shape, *POINTS.T)].mean()


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    home, grid = tmp_path_factory.mktemp("c"), Grid(*SIZE_UM, MPP)
    rgb = np.full((*grid.region.shape, 3), 245, np.uint8)
    for shape, colour in zip([TISSUE, TUMOUR, STROMA, MUCIN], COLOURS.values(), strict=True):
        rgb[rasterise(shape, grid, grid.region)] = (*colour, 200)
    # Tissue is never of one flat colour.
    rgb[..., 1] += (rgb[..., 2] == 200) * np.uint8(np.arange(rgb.shape[1]) % 8 * 2)
    for dy, dx in np.ndindex(3, 3):
        x, y = (POINTS // MPP + (dx - 1, dy - 1)).T
        rgb[y, x, 2] = np.where(IS_EPITHELIAL, EPITHELIAL, OTHER)
    tifffile.imwrite(home / "c.tif", rgb, tile=(256, 256), compression="zlib")
    centres = np.array([(*colour, 0) for colour in COLOURS.values()]) / 255
    weights, bias = 400 * centres[..., None, None], -200 * (centres**2).sum(axis=1)
    model = convolution_model(
        home / "net", weights, bias, [*COLOURS], MPP, 256, 256, accepts="brightfield"
    )
    options = {"regions": write_areas(home / "tissue.json", ("", "Tissue", TISSUE)), "workers": 0}
    options |= {"mpp": MPP, "keep_artefacts": True, "block_px": 512}
    assert wsiseg.segment(home / "c.tif", home / "out", model=model, method=Dots, **options).ok
    return home / "out"


@pytest.fixture
def copy(out, tmp_path):
    return shutil.copytree(out, tmp_path / "out")


def test_each_figure_is_within_two_percent(out):
    summary, stroma = wsiseg.open_result(out).summary, STROMA & WHOLE
    truth = {
        "tumour_mm2": TUMOUR.area / 1e6,
        "whole_tumour_mm2": WHOLE.area / 1e6,
        "tumour_burden": TUMOUR.area / WHOLE.area,
        "whole_tumour_length_mm": 6.4,
        "whole_tumour_width_mm": 6.35,
        "stroma_share": stroma.area / (stroma.area + TUMOUR.area),
        "hot_spot_stroma_share": 128 / 192,
        "all_cell_count": shapely.contains_xy(WHOLE, *POINTS.T).sum(),
        "tumour_cellularity": true_cellularity(WHOLE),
    }
    assert {name: getattr(summary, name) for name in truth} == pytest.approx(truth, rel=0.02)
    assert (summary.status, summary.lesion_count, summary.stroma_high) == ("done", 1, True)
    assert summary.hot_spot_um == pytest.approx((1950, 3600), abs=64)
    assert summary.lesions[0].tumour_cellularity == pytest.approx(summary.tumour_cellularity, 0.01)
    assert WHOLE.area < 0.85 * WHOLE.convex_hull.area
    # Only the looser boundary closes the C.
    assert summary.tumour_burden_tight == pytest.approx(summary.tumour_burden, rel=0.01)
    assert summary.tumour_burden_loose < 0.87 * summary.tumour_burden


def test_the_burden_does_not_follow_the_merge_distance(out, copy):
    burden = wsiseg.open_result(out).summary.tumour_burden
    for distance_um in (100, 1000):
        [row] = wsiseg.report(copy, merge_distance_um=distance_um)
        assert row["tumour_burden"] == pytest.approx(burden, rel=0.01)


def test_each_object_has_its_type_class_and_lesion(out):
    result = wsiseg.open_result(out)
    table = result.tables["dots"].sort_values(["x_um", "y_um"])
    assert ((table.type == "epithelial") == IS_EPITHELIAL).all()
    assert np.mean((table.net_class == "tumour") == IN_TUMOUR) > 0.999
    assert np.mean((table.net_lesion == 1) == shapely.contains_xy(WHOLE, *POINTS.T)) > 0.99
    assert table.net_tumour_cell.sum() == result.summary.tumour_cell_count
    assert result.summary.figures["dots_epithelial_count"].value == IS_EPITHELIAL.sum()


def test_the_viewer_colours_objects_by_type_and_nothing_else(out):
    result = wsiseg.open_result(out)
    with closing(Scene(result)) as scene:
        png = scene.layer_tile([*result.summary.layers].index("dots"), 0, 1, 1)
    rgba = np.array(Image.open(io.BytesIO(png)).convert("RGBA"))
    types = result.pyramid("dots.types").read(Region(512, 512, 512, 512))
    colours = np.array(result.summary.layers["dots.types"].colours)
    assert ((rgba[..., 3] > 0) == (types > 0)).all()
    assert (rgba[..., :3] == colours[types]).all()


def test_the_area_to_dissect_is_simple_clear_and_counted(out, copy):
    summary = wsiseg.open_result(out).summary
    [feature] = json.loads((out / "c.tif" / "dissection.geojson").read_text())["features"]
    shape = shapely.transform(shapely.geometry.shape(feature["geometry"]), lambda xy: xy * MPP)
    assert len(shape.exterior.coords) < 60 and not shape.interiors
    assert not shape.intersects(MUCIN) and (shape - C).area < 0.01 * shape.area
    assert 0.6 * C.area < shape.area == pytest.approx(summary.dissection_mm2 * 1e6, rel=0.001)
    assert summary.dissection_cellularity == pytest.approx(true_cellularity(shape), rel=0.02)
    assert summary.dissection_adequate is False
    assert wsiseg.report(copy, min_dissection_mm2=10)[0]["dissection_adequate"] is True
    [row] = wsiseg.report(copy, min_dissection_cellularity=0.95)
    assert (row["dissection_mm2"], [*copy.glob("*/dissection*")]) == (0, [])


@given(st.integers(0, 1000))
def test_a_dissection_never_holds_a_patch_of_other_tissue(seed):
    rng, grid = np.random.default_rng(seed), Grid(8000, 8000, 50)
    patches = [ellipse(*rng.uniform(0, 8000, 2), rng.uniform(250, 700)) for _ in range(seed % 9)]
    other = rasterise(shapely.union_all([shapely.Polygon(), *patches]), grid, grid.region)
    whole = np.ones(other.shape, np.float32)
    composition = Composition(grid, Region(0, 0, 160, 160), *[whole] * 4, other.astype(np.float32))
    cells = Cells(rng.uniform(0, 8000, (40_000, 2)), rng.random(40_000) < 0.6, np.ones(40_000))
    found = dissection_figures(composition, cellularity_map(composition, cells), cells, Measuring())
    shape = shapely.Polygon(found["dissection_um"])
    assert shape.is_valid and shape.area > 5e6
    assert not any(shape.intersects(patch.buffer(-50)) for patch in patches)


def test_the_sheet_prints_at_its_true_size(out, chromium):
    page = chromium.new_page()
    page.goto((out / "c.tif" / "dissection.html").as_uri())
    page.emulate_media(media="print")
    widths_px = [page.locator(it).first.bounding_box()["width"] for it in (".ruler", ".true-size")]
    assert np.multiply(widths_px, 25.4 / 96) == pytest.approx([50, 10], abs=0.05)
    page.goto((out / "c.tif" / "report.html").as_uri())
    for words in ("stroma-high", "does not tell muscle from stroma", "draw the tumour bed"):
        assert words in page.inner_text("body")


def test_both_outlines_are_exported_as_they_were_measured(out, tmp_path):
    assert run("export", out, "--format", "tumour", "--out", tmp_path / "a.json").returncode == 0
    summary, mm2 = wsiseg.open_result(out).summary, {}
    for each in json.loads((tmp_path / "a.json").read_text())["features"]:
        name = each["properties"]["classification"]["name"]
        mm2[name] = mm2.get(name, 0) + shapely.geometry.shape(each["geometry"]).area * MPP**2 / 1e6
    assert mm2 == pytest.approx(
        {
            "Viable tumour": summary.tumour_mm2,
            "Whole tumour": summary.whole_tumour_mm2,
            "Area to dissect": summary.dissection_mm2,
            "Stroma hot spot": np.pi,
        },
        rel=0.002,
    )
    [path] = wsiseg.export(out, "geojson", tmp_path, layers="dots")
    assert path.read_text().count('"name":"epithelial"') == IS_EPITHELIAL.sum()


def test_each_drawn_region_has_a_row_whatever_it_is_called(copy, tmp_path):
    before, front, wall = (
        wsiseg.open_result(copy).summary,
        HOT_SPOT,
        shapely.box(200, 100, 900, 900),
    )
    areas = [("=front", "Invasive margin", front), ("<b>", "", wall), ("all", "Other", TISSUE)]
    [slide] = wsiseg.report(copy, write_areas(tmp_path / "a.json", *areas))
    assert slide["tumour_burden"] == before.tumour_burden
    first, second, third = rows = read_csv(copy / "drawn_regions.csv")
    assert rows == read_csv(copy / "c.tif" / "drawn_regions.csv")
    assert [row["name"] for row in rows] == ["'=front", "<b>", "all"]
    truth = {
        "tumour_mm2": (TUMOUR & front).area / 1e6,
        "stroma_share": 128 / 192,
        "tumour_cellularity": true_cellularity(front),
        "dots_count": shapely.contains_xy(front, *POINTS.T).sum(),
    }
    assert {name: float(first[name]) for name in truth} == pytest.approx(truth, rel=0.02)
    assert (second["tumour_mm2"], second["tumour_cellularity"], second["status"]) == (
        "0",
        "0",
        "done",
    )
    for name in ("tumour_mm2", "tumour_burden", "stroma_share", "dots_count", "dots_per_mm2"):
        assert float(third[name]) == pytest.approx(slide[name], rel=0.005)
    table = wsiseg.open_result(copy).tables["dots"]
    assert (table.region == 1).sum() == int(first["dots_count"])
    assert "&lt;b&gt;" in (copy / "c.tif" / "report.html").read_text()
    wsiseg.report(copy, clear_regions=True)
    assert not [*copy.rglob("drawn_regions.csv")]


def test_tumour_outside_a_bed_never_reads_as_none(copy, tmp_path):
    areas = [("", "Tumour bed", HOT_SPOT), ("", "Elsewhere", ellipse(4000, 5600, 600))]
    [slide] = wsiseg.report(copy, write_areas(tmp_path / "a.json", *areas))
    bed, elsewhere = wsiseg.open_result(copy).tables["drawn_regions"].itertuples()
    assert slide["tumour_cellularity"] == pytest.approx(true_cellularity(HOT_SPOT), rel=0.02)
    assert bed.tumour_burden == pytest.approx(slide["tumour_burden"])
    assert (elsewhere.tumour_mm2, elsewhere.status) == (0, "partial")


def test_a_region_that_was_mostly_not_assessed_has_no_ratios(copy, tmp_path):
    areas = [("", "Front", HOT_SPOT), ("", "Exclude", ellipse(1950, 3600, 850))]
    wsiseg.report(copy, write_areas(tmp_path / "a.json", *areas))
    front = wsiseg.open_result(copy).summary.drawn_regions[0]
    assert (front["status"], front["tumour_burden"], front["stroma_share"]) == (
        "partial",
        None,
        None,
    )


def test_a_case_pools_cells_and_stroma_before_it_takes_their_ratios(out):
    [row] = slide_rows(wsiseg.open_result(out).summary)
    poor = {"tumour_cell_count": 0, "tumour_stroma_mm2": 0, "slide": "b", "slide_hash": "b"}
    [case] = case_rows(row.labelled(own | {"case": "7"}, {}) for own in ({}, poor))
    stroma_mm2 = row["tumour_stroma_mm2"]
    assert case["tumour_cellularity"] == pytest.approx(row["tumour_cellularity"] / 2)
    assert case["stroma_share"] == pytest.approx(stroma_mm2 / (stroma_mm2 + 2 * row["tumour_mm2"]))
