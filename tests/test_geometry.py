import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from wsiseg.geometry import Grid, Region, cell_sums
from wsiseg.slides.frame import Frame

regions = st.builds(Region, *[st.integers(-50, 50)] * 2, *[st.integers(1, 80)] * 2)


@given(regions, st.integers(1, 40))
def test_a_split_covers_each_pixel_once(region, size):
    covered = np.zeros(region.shape, int)
    for part in region.split(size):
        covered[part.within(region)] += 1
    assert (covered == 1).all()


@given(st.floats(5, 300), st.floats(5, 300), st.floats(0.7, 9), st.integers(3, 64))
def test_a_full_mask_has_the_area_of_the_canvas(width_um, height_um, mpp, tile_px):
    grid = Grid(width_um, height_um, mpp)
    area = sum(
        grid.area_mm2(np.ones(tile.shape, bool), tile) for tile in grid.region.split(tile_px)
    )
    assert area == pytest.approx(width_um * height_um / 1e6, rel=1e-5)


@given(st.integers(1, 8), st.integers(0, 500), st.floats(0.2, 2))
def test_qupath_coordinates_go_there_and_back(orientation, offset, mpp_y):
    frame = Frame(900, 700, 0.5, mpp_y, orientation, offset, 2 * offset)
    points = np.array([[10.0, 20.0], [333.3, 71.0]])
    np.testing.assert_allclose(frame.from_qupath(frame.to_qupath(points)), points)


@given(st.integers(1, 200), st.integers(1, 200), st.sampled_from([1, 3, 4, 64, 128]))
def test_cell_sums_count_every_pixel_in_its_own_cell(height, width, cell_px):
    mask = np.random.default_rng(height).random((height, width)) < 0.9
    sums = cell_sums(mask, cell_px)
    for cell in Region(0, 0, width, height).tiles(cell_px):
        assert sums[cell.y // cell_px, cell.x // cell_px] == mask[cell.slices].sum()
