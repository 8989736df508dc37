import json
import shutil
from dataclasses import replace
from typing import get_args

import numpy as np
import openslide
import pytest
import shapely
import tifffile
import tiffslide
import zarr
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

import wsiseg
from tests.ome import validate_and_read
from tests.support import run, write_manifest
from wsiseg.datasets.synthetic import Drawing, ellipse
from wsiseg.errors import SlideError, UsageError
from wsiseg.exports import geojson, ome_zarr
from wsiseg.exports.tracing import Tracer
from wsiseg.geometry import Region
from wsiseg.layers import TUMOUR_COLOUR, Layer, LayerRole, class_colours
from wsiseg.results.pyramid import PyramidWriter, halve
from wsiseg.results.result import OVERVIEW_FILE
from wsiseg.results.summary import Figures, Provenance, SourceFile, StoredLayer, Summary
from wsiseg.slides.annotations import read_annotations, to_micrometres
from wsiseg.slides.frame import ORIENTATIONS, Frame
from wsiseg.slides.identity import content_hash
from wsiseg.slides.outlines import rasterise

CLASSES = ("background", "tumour", "gland")
COLOURS = class_colours(CLASSES, ("tumour",))
RING = ellipse(500, 400, 260, 200).difference(ellipse(500, 400, 90))
GLAND = ellipse(880, 480, 60)
FOREIGN = {"status": "out_of_domain", "domain_check": "failed"}
DRAWING = Drawing(1150.5, 760, ellipse(570, 380, 520, 330), RING)


def all_outlined(path, frame):
    areas = [each.area for each in read_annotations(path)]
    return shapely.union_all(to_micrometres(areas, path, frame))


def store(folder, frame, layers, slide=None, **figures):
    """A result made by hand. `layers` maps names to (mpp, pixels); `net` is the model."""
    stored = {}
    for name, (mpp, pixels) in layers.items():
        classes = CLASSES if name in ("net", "net.probability") else ("none", name.split(".")[-1])
        colours = COLOURS if classes == CLASSES else ((0, 0, 0), (0, 114, 178))
        kind = "labels" if pixels.ndim == 2 else "probabilities"
        writer = PyramidWriter(folder / f"{name}.ome.zarr", frame.grid(mpp), 1024)
        writer.create(Layer(name, kind, classes, colours))
        for block in writer.grid.region.split(1024):
            writer.write_block(block, pixels[(..., *block.slices)])
        writer.build_coarse_levels()
        stored[name] = StoredLayer(
            path=writer.path.name,
            mpp=mpp,
            classes=classes,
            kind=kind,
            colours=colours,
            method=name.split(".")[0],
            role=next((it for it in get_args(LayerRole) if name.endswith(it)), "answer"),
        )
    source = SourceFile(
        path=str(slide or folder.with_suffix(".gone")),
        format="Aperio SVS",
        bytes=0,
        content_hash=content_hash([slide]) if slide else "",
        frame=frame,
        mpp_source="Aperio MPP field",
    )
    summary = Summary(
        slide=folder.name,
        models={"net": Figures(model="net", **figures)} if "net" in layers else {},
        layers=stored,
        provenance=Provenance(source=source),
        **figures,
    )
    (folder / "summary.json").write_text(summary.as_json())
    write_manifest(folder, source)
    return folder


def store_failure(folder, reason):
    folder.mkdir()
    summary = Summary(slide=folder.name, status="failed", reason=reason)
    (folder / "summary.json").write_text(summary.as_json())


def store_drawing(folder, slide, **figures):
    def mask(area, mpp):
        return rasterise(area, DRAWING.grid(mpp), DRAWING.grid(mpp).region).view(np.uint8)

    labels = mask(RING, 1.0) + 2 * mask(GLAND, 1.0)
    layers = {
        "tissue": (2.0, mask(DRAWING.tissue, 2.0)),
        "net": (1.0, labels),
        "net.probability": (1.0, np.uint8([(labels == n) * 255 for n in range(3)])),
        "net.unfamiliar": (64.0, mask(ellipse(128, 384, 60), 64.0)),
        "unreadable": (2.0, mask(shapely.Polygon(), 2.0)),
    }
    with wsiseg.open_slide(slide) as opened:
        store(folder, opened.frame, layers, slide, **figures)
    Image.fromarray(DRAWING.paint(2.0)).save(folder / OVERVIEW_FILE)
    return folder


def store_specks(folder, **figures):
    labels = np.random.default_rng(0).integers(3, size=(20, 30), dtype=np.uint8)
    layers = {"tissue": (1.0, labels.clip(0, 1)), "net": (1.0, labels)}
    return store(folder, Frame(30, 20, 1.0, 1.0), layers, **figures)


def features_of(path):
    features = json.loads(path.read_text())["features"]
    return [(each["properties"], shapely.geometry.shape(each["geometry"])) for each in features]


@pytest.fixture(scope="module")
def svs(tmp_path_factory):
    path = DRAWING.write(tmp_path_factory.mktemp("slides") / "case.1.svs")
    with tifffile.TiffFile(path, mode="r+") as file:
        description = file.pages.first.tags["ImageDescription"]
        description.overwrite(description.value + "|Patient = Jane Roe")
    return path


@pytest.fixture(scope="module")
def drawn(svs, tmp_path_factory):
    return store_drawing(tmp_path_factory.mktemp("out") / svs.name, svs)


@settings(max_examples=150)
@given(*[st.integers(1, 28)] * 2, st.integers(1, 30), st.integers(0, 10), st.integers(0, 999))
def test_outlines_are_valid_whole_and_exact_at_any_tile_size(width, height, tile_px, tenths, seed):
    mask = np.random.default_rng(seed).random((height, width)) < tenths / 10
    padded, tracer = np.pad(mask, (0, 1)), Tracer(width)
    polygons = [
        shapely.Polygon(outer, holes)
        for tile in Region(0, 0, width + 1, height + 1).split(tile_px)
        for outer, *holes in tracer.add(tile, padded[tile.slices])
    ]
    y, x = np.nonzero(mask)
    truth = shapely.union_all(shapely.box(x, y, x + 1, y + 1))
    assert shapely.is_valid(shapely.MultiPolygon(polygons))
    assert len(polygons) == shapely.get_num_geometries(truth)
    assert shapely.MultiPolygon(polygons).symmetric_difference(truth).area == 0
    assert tracer.corners_held == 0


def test_geojson_has_classes_colours_holes_and_layers(drawn, tmp_path):
    [path] = wsiseg.export(drawn.parent, "geojson", tmp_path / "new" / "a.geojson")
    found = {about["classification"]["name"]: (about, area) for about, area in features_of(path)}
    assert len(features_of(path)) == 3
    assert {name: about["metadata"]["layer"] for name, (about, _) in found.items()} == {
        "tumour": "net",
        "gland": "net",
        "unfamiliar": "net.unfamiliar",
    }
    about, ring = found["tumour"]
    assert about["classification"]["color"] == list(TUMOUR_COLOUR)
    assert len(ring.interiors) == 1
    assert ring.area * 0.5**2 == pytest.approx(RING.area, rel=1e-3)


@pytest.mark.parametrize("orientation", ORIENTATIONS)
def test_geojson_rasterised_again_is_the_mask_in_any_frame(orientation, tmp_path, monkeypatch):
    monkeypatch.setattr(geojson, "TILE_PX", 32)
    frame = Frame(301, 203, 0.2521, 0.2607, orientation, 17, 5)
    # The last column of this grid lies on the slide by less than QuPath's rounding.
    grid = frame.grid(frame.grid().width_um / 64.0005)
    mask = np.random.default_rng(orientation).random(grid.region.shape) < 0.6
    folder = store(tmp_path / "a", frame, {"tissue": (grid.mpp, mask.view(np.uint8))})
    [path] = wsiseg.export(folder, "geojson", tmp_path)
    areas = [area for _, area in features_of(path)]
    points = shapely.get_coordinates(areas)
    assert shapely.is_valid(areas).all()
    assert np.array_equal(points, points.round(2))
    on_slide = shapely.transform(shapely.MultiPolygon(areas), frame.from_qupath)
    assert on_slide.bounds == pytest.approx((0, 0, grid.width_um, grid.height_um), abs=0.01)
    assert np.array_equal(rasterise(on_slide, grid, grid.region)[:-1, :-1], mask[:-1, :-1])


def test_geojson_counts_from_the_corner_of_the_bounds(tmp_path):
    mask = np.zeros((50, 50), np.uint8)
    mask[20:30, 10:15] = 1
    frame = replace(Frame(100, 100, 0.5, 0.5), bounds_x_px=8, bounds_y_px=30)
    folder = store(tmp_path / "a", frame, {"tissue": (1.0, mask)})
    [(_, area)] = features_of(*wsiseg.export(folder, "geojson", tmp_path))
    assert area.equals(shapely.box(12, 10, 22, 30))


def test_geojson_of_an_empty_layer_has_no_features(drawn, tmp_path):
    assert features_of(*wsiseg.export(drawn, "geojson", tmp_path, layers=["unreadable"])) == []


def test_geojson_reads_back_as_regions(drawn, tmp_path):
    result = wsiseg.open_result(drawn)
    [path] = wsiseg.export(drawn, "geojson", tmp_path, layers=["tissue"])
    grid = result.pyramid("tissue").grid
    again = rasterise(all_outlined(path, result.frame), grid, grid.region)
    assert np.array_equal(again, result.pyramid("tissue").read(grid.region))


def test_ome_tiff_opens_at_the_right_pixel_size(drawn, tmp_path):
    pyramid = wsiseg.open_result(drawn).pyramid("net")
    [path] = wsiseg.export(drawn, "ome-tiff", tmp_path)
    assert path == tmp_path / "case.1.svs.ome.tiff"
    with tiffslide.TiffSlide(path) as image:
        assert image.properties["tiffslide.mpp-x"] == image.properties["tiffslide.mpp-y"] == 1.0
        assert image.level_dimensions == ((1151, 760), (576, 380), (288, 190))
        for level, size in enumerate(image.level_dimensions):
            labels = image.read_region((0, 0), level, size, as_array=True)[..., 0]
            assert np.array_equal(labels, pyramid.read(pyramid.grids[level].region, level))
    with openslide.OpenSlide(path) as image:
        assert float(image.properties["openslide.mpp-x"]) == 1.0
        assert image.read_region((300, 400), 0, (1, 1)).getpixel((0, 0))[:3] == TUMOUR_COLOUR
    ome = tifffile.xml2dict(tifffile.tiffcomment(path))["OME"]["Image"]
    assert ome["Pixels"]["PhysicalSizeX"] == 1.0
    assert "1 = tumour" in ome["Description"]


def test_ome_tiff_says_that_it_has_labels_in_unfamiliar_tissue(tmp_path, caplog):
    wsiseg.export(store_specks(tmp_path / "a", unfamiliar_mm2=0.25), "ome-tiff", tmp_path)
    assert "0.25 mm² of unfamiliar tissue" in caplog.text


@pytest.mark.parametrize("version", ["0.4", "0.5"])
def test_ome_zarr_is_valid_and_holds_the_slide_with_its_labels(
    version, drawn, svs, tmp_path, monkeypatch
):
    monkeypatch.setattr(ome_zarr, "CHUNK_PX", 256)
    monkeypatch.setattr(ome_zarr, "BLOCK_PX", 1024)
    options = {"ome_zarr_version": version} if version == "0.5" else {}
    [path] = wsiseg.export(drawn, "ome-zarr", tmp_path, **options)
    found = validate_and_read(path, version, "Image")
    assert found.label_names == ["tissue", "net", "net.unfamiliar"]

    image, *labels = found.nodes
    assert len(labels) == 3
    for node in (image, *labels):
        assert [level.shape[-1] for level in node.data] == [2301, 1151, 576, 288]
        scales = [level[0]["scale"][-1] for level in node.metadata["coordinateTransformations"]]
        assert scales == [0.5, 1, 2, 4]
    with wsiseg.open_slide(svs) as opened:
        rgb = opened.read(opened.grid().region).transpose(2, 0, 1)
    net = np.asarray(wsiseg.open_result(drawn).layer("net")).repeat(2, 0).repeat(2, 1)[:, :2301]
    for node, expected in [(image, rgb), (labels[1], net)]:
        for level, stored in enumerate(node.data):
            expected = halve(expected, level) if level else expected
            assert np.array_equal(stored, expected)
    assert not any(b"Jane Roe" in file.read_bytes() for file in path.rglob("*") if file.is_file())


def test_ome_zarr_leaves_unreadable_tiles_white_and_says_so(svs, tmp_path, caplog):
    damaged = shutil.copy(svs, tmp_path / "damaged.svs")
    with tifffile.TiffFile(damaged) as file:
        offset = file.pages.first.dataoffsets[0]
    with damaged.open("r+b") as file:
        file.seek(offset)
        file.write(bytes(200))
    folder = store_drawing(tmp_path / "a", damaged)
    [path] = wsiseg.export(folder, "ome-zarr", tmp_path, layers=["tissue"])
    assert (zarr.open_array(path / "0", mode="r")[:, :240, :240] == 255).all()
    assert "unreadable tiles" in caplog.text


@pytest.mark.parametrize("format", ["geojson", "ome-tiff", "ome-zarr"])
def test_classes_out_of_domain_are_refused(format, tmp_path):
    folder = store_specks(tmp_path / "a", status="partial", domain_check="failed")
    with pytest.raises(UsageError, match="wsiseg report --trust-model"):
        wsiseg.export(folder, format, tmp_path / "x")
    assert not (tmp_path / "x").exists()


def test_out_of_domain_still_gives_other_layers_and_trusted_classes(drawn, svs, tmp_path):
    foreign = store_drawing(tmp_path / "a", svs, **FOREIGN)
    trusted = store_specks(tmp_path / "b", domain_check="overridden")
    [path] = wsiseg.export(foreign, "geojson", tmp_path, layers=["tissue", "net.unfamiliar"])
    assert len(features_of(path)) == 2
    assert features_of(*wsiseg.export(trusted, "geojson", tmp_path))


def test_a_batch_passes_over_failures_with_a_word(tmp_path, caplog):
    for name in ("a.1.svs", "a.2.svs"):
        store_specks(tmp_path / "out" / name)
    store_specks(tmp_path / "out" / "skin.svs", **FOREIGN)
    store_failure(tmp_path / "out" / "bad.svs", "the file is empty")
    written = wsiseg.export(tmp_path / "out", "geojson", tmp_path / "x")
    assert written == sorted((tmp_path / "x").iterdir())
    assert [path.name for path in written] == ["a.1.svs.geojson", "a.2.svs.geojson"]
    assert "bad.svs failed" in caplog.text and "skin.svs is out of domain" in caplog.text
    with pytest.raises(UsageError, match="need a folder"):
        wsiseg.export(tmp_path / "out", "geojson", written[0], overwrite=True)
    with pytest.raises(UsageError, match="the file is empty"):
        wsiseg.export(tmp_path / "out" / "bad.svs", "geojson", tmp_path)


def test_a_moved_slide_does_not_stop_the_rest(drawn, tmp_path):
    store_specks(tmp_path / "out" / "a")
    shutil.copytree(drawn, tmp_path / "out" / "b")
    with pytest.raises(SlideError, match=r"1 of 2 slides.*no such file"):
        wsiseg.export(tmp_path / "out", "ome-zarr", tmp_path / "x", layers=["tissue"])
    assert [path.name for path in (tmp_path / "x").iterdir()] == ["b.ome.zarr"]


@pytest.mark.parametrize("format", ["geojson", "ome-zarr"])
def test_nothing_is_replaced_unasked(format, drawn, tmp_path):
    [path] = wsiseg.export(drawn, format, tmp_path / "x", layers=["unreadable"])
    with pytest.raises(UsageError, match="--overwrite"):
        wsiseg.export(drawn, format, path)
    assert wsiseg.export(drawn, format, path, layers=["tissue"], overwrite=True) == [path]
    assert list(tmp_path.iterdir()) == [path]
    assert features_of(path) if path.is_file() else not (path / "labels" / "unreadable").exists()


def test_slides_and_results_are_never_written_over(drawn, svs, tmp_path):
    (tmp_path / "link").symlink_to(svs)
    other = store_specks(tmp_path / "other")
    for out in (svs, tmp_path / "link", drawn, drawn / "net.ome.zarr", other / "new" / "x"):
        with pytest.raises(UsageError, match="choose another path"):
            wsiseg.export(drawn, "ome-zarr", out, overwrite=True)


def test_an_export_that_fails_leaves_the_old_file_and_nothing_else(tmp_path, monkeypatch):
    folder, out = store_specks(tmp_path / "a"), tmp_path / "x.geojson"
    out.write_text("old")
    monkeypatch.setattr(geojson, "TILE_PX", 8)
    monkeypatch.setattr(geojson, "MAX_CORNERS_HELD", 20)
    with pytest.raises(SlideError, match="export it as ome-tiff"):
        wsiseg.export(folder, "geojson", out, overwrite=True)
    assert out.read_text() == "old"
    assert sorted(tmp_path.iterdir()) == [folder, out]
    with pytest.raises(UsageError, match="cannot export to"):
        wsiseg.export(folder, "geojson", out / "below")


@pytest.mark.parametrize(
    ("format", "options", "message"),
    [
        ("svg", {}, "geojson, ome-tiff, ome-zarr"),
        ("ome-zarr", {"ome_zarr_version": "0.3"}, "0.4, 0.5"),
        ("geojson", {"layers": ["tisue"]}, "did you mean 'tissue'"),
        ("geojson", {"layers": ["net.probability"]}, "only labels and objects"),
        ("ome-tiff", {"layers": ["net", "tissue"]}, "holds one layer"),
    ],
)
def test_a_wrong_call_names_its_cause(format, options, message, drawn, tmp_path):
    with pytest.raises(UsageError, match=message):
        wsiseg.export(drawn, format, tmp_path, **options)


def test_the_command_exports_a_real_run(segmented, tmp_path):
    out, path = shutil.copytree(segmented, tmp_path / "out"), tmp_path / "drawn.svs.geojson"
    store_failure(out / "bad.svs", "the file is empty")
    done = run("export", out, "--format", "geojson", "--out", tmp_path)
    assert (done.returncode, done.stdout) == (0, f"{path}\n")
    assert "bad.svs failed" in done.stderr
    result = wsiseg.open_result(out / "drawn.svs")
    grid = result.pyramid("pixel").grid
    again = rasterise(all_outlined(path, result.frame), grid, grid.region)
    assert again.any()
    assert np.array_equal(again, result.pyramid("pixel").read(grid.region))
