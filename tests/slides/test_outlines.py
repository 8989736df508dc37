import json

import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st

from wsiseg.errors import UsageError
from wsiseg.geometry import Grid, Region
from wsiseg.slides.frame import Frame
from wsiseg.slides.outlines import rasterise
from wsiseg.slides.roles import Drawn

SQUARE = {"type": "Polygon", "coordinates": [[[0, 0], [100, 0], [100, 100], [0, 100], [0, 0]]]}
FEATURE = {"type": "Feature", "geometry": SQUARE, "properties": {}}
FRAME = Frame(1000, 1000, 0.5, 0.5, bounds_x_px=200, bounds_y_px=400)


@given(st.integers(0, 10_000), st.floats(0.8, 3), st.integers(0, 30), st.integers(0, 30))
def test_a_pixel_is_set_if_its_centre_is_inside(seed, mpp, x, y):
    tangled = shapely.Polygon(np.random.default_rng(seed).uniform(-10, 130, (9, 2)))
    area = shapely.make_valid(tangled, method="structure").difference(
        shapely.Point(60, 60).buffer(15)
    )
    region = Region(x, y, 41, 37)
    rows, columns = np.mgrid[region.slices]
    expected = shapely.contains_xy(area, (columns + 0.5) * mpp, (rows + 0.5) * mpp)
    np.testing.assert_array_equal(rasterise(area, Grid(300, 300, mpp), region), expected)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    "content", [SQUARE, FEATURE, [FEATURE], {"type": "FeatureCollection", "features": [FEATURE]}]
)
def test_every_form_lands_past_the_bounds_offset(tmp_path, content, encoding):
    (tmp_path / "a.json").write_text(json.dumps(content), encoding=encoding)
    assert Drawn(tmp_path / "a.json").as_bed(FRAME).included.bounds == (100, 200, 150, 250)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "not GeoJSON"),
        ("[1, 2]", "not GeoJSON"),
        ('{"type": "Point", "coordinates": [1, 2]}', "outlines no area"),
        (json.dumps(SQUARE).replace("100", "9000"), "another slide"),
    ],
)
def test_bad_regions_name_the_cause(tmp_path, text, cause):
    (tmp_path / "a.json").write_text(text)
    with pytest.raises(UsageError, match=cause):
        Drawn(tmp_path / "a.json").as_bed(FRAME)
