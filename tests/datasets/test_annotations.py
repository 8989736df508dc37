import json
import re

import numpy as np
import pytest
import shapely

from tests import layouts
from wsiseg.datasets.catalogue import load_dataset
from wsiseg.datasets.labelled import IGNORE
from wsiseg.datasets.own import Legend
from wsiseg.errors import UsageError
from wsiseg.slides.annotations import read_annotations, without_holes

OUTER, HOLE, ISLAND = (shapely.box(n, n, 100 - n, 100 - n) for n in (10, 30, 45))
CORNER = shapely.box(0, 0, 20, 20)
LEGEND = Legend(classes=("background", "tumour"))


def geojson(*named):
    features = [
        {
            "type": "Feature",
            "geometry": shapely.geometry.mapping(area),
            "properties": {"classification": {"name": name}},
        }
        for name, area in named
    ]
    return json.dumps({"type": "FeatureCollection", "features": features})


def asap(*named):
    body = ""
    for name, area in named:
        points = [
            f'<Coordinate Order="{n}" X="{x}" Y="{y}"/>'.replace(".", ",")
            for n, (x, y) in enumerate(area.exterior.coords)
        ]
        out_of_order = "".join(points[1::2] + points[::2])
        body += f'<Annotation Type="Polygon" PartOfGroup="{name}">{out_of_order}</Annotation>'
    return f"<ASAP_Annotations><Annotations>{body}</Annotations></ASAP_Annotations>"


def labels_of(folder, name, text, legend=LEGEND):
    layouts.save(np.full((100, 100, 3), 180, np.uint8), folder / "a.1.png")
    (folder / name).write_text(text)
    return load_dataset("folder", folder, "train", 1, legend).images[0].labels


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.1.geojson", geojson(("Ignore*", CORNER), ("Tumor", OUTER - HOLE), ("Tumor", ISLAND))),
        (
            "A.1.XML",
            asap(
                ("Exclusion", CORNER), ("tumour", ISLAND), ("background", HOLE), ("tumour", OUTER)
            ),
        ),
        (
            "a.1.png.xml",
            layouts.aperio_xml(
                {"Artefact": [(CORNER, 0)], "TUMOUR": [(OUTER, 0), (HOLE, 1), (ISLAND, 0)]}
            ),
        ),
    ],
    ids=["QuPath", "ASAP", "Aperio"],
)
def test_holes_islands_and_exclusions(tmp_path, name, text):
    counts = np.bincount(labels_of(tmp_path, name, text).ravel())
    assert (counts[1], counts[IGNORE]) == (80**2 - 40**2 + 10**2 - 10**2, 20**2)


def test_an_unknown_class_is_named_and_can_be_mapped(tmp_path):
    text = geojson(("Metastasis", OUTER))
    with pytest.raises(UsageError, match="unknown class 'Metastasis'"):
        labels_of(tmp_path, "a.1.geojson", text)
    legend = Legend(
        classes=LEGEND.classes, class_names={"metastasis": "tumour"}, unannotated="ignore"
    )
    assert set(np.unique(labels_of(tmp_path, "a.1.geojson", text, legend))) == {1, IGNORE}


def test_outlines_of_another_slide_are_refused(tmp_path):
    with pytest.raises(UsageError, match="another slide"):
        labels_of(tmp_path, "a.1.geojson", geojson(("tumour", shapely.box(90, 90, 900, 900))))


def shoelace(points):
    x, y = np.array(points, float).T
    return abs(x @ np.roll(y, 1) - y @ np.roll(x, 1)) / 2


def areas_in(path):
    """Worked out from the file's text, without the reader or shapely."""
    text = path.read_text()
    if path.suffix == ".xml":
        parts = re.split(r"<(?:Region|Annotation) ", text)
        rings = [re.findall(r'X="([^"]+)"\s+Y="([^"]+)"', part) for part in parts]
        boxes = [np.ptp(np.array(ring, float), axis=0) for ring in rings if len(ring) == 2]
        return sum(shoelace(r) for r in rings if len(r) > 2) + np.pi / 4 * sum(map(np.prod, boxes))
    content, total = json.loads(text), 0
    for feature in content if isinstance(content, list) else content.get("features", [content]):
        kind, rings = feature["geometry"]["type"], feature["geometry"]["coordinates"]
        for outer, *holes in {"Polygon": [rings], "MultiPolygon": rings}.get(kind, []):
            total += shoelace(outer) - sum(map(shoelace, holes))
    return total


def test_every_real_file_has_its_area_or_is_refused_for_a_reason(data):
    files = [
        f for kind in ("aperio", "asap", "geojson") for f in (data / "annotations" / kind).iterdir()
    ]
    assert len(files) > 15
    for path in files:
        if re.search("dot|point|line", path.stem):
            with pytest.raises(UsageError, match="points and lines are not regions"):
                read_annotations(path)
        else:
            found = sum(each.area.area for each in without_holes(read_annotations(path)))
            assert found == pytest.approx(areas_in(path), rel=0.001), path.name


def test_negative_is_never_guessed_and_an_empty_file_is_background(tmp_path):
    with pytest.raises(UsageError, match="unknown class 'Negative'"):
        labels_of(tmp_path, "a.1.geojson", geojson(("Negative", OUTER)))
    assert not labels_of(tmp_path, "a.1.geojson", geojson()).any()
