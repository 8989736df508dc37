import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from wsiseg.geometry import Grid
from wsiseg.methods.windows import Windows, blend_whole

layouts = st.integers(2, 24).flatmap(
    lambda size: st.builds(Windows, st.just(size), st.integers(max(1, size // 4), size))
)
grids = st.builds(Grid, st.integers(1, 60), st.integers(1, 60), st.just(1))


def noise(window):
    return np.random.default_rng([window.x, window.y]).random((1, *window.shape), np.float32)


def blended(windows, grid, core, answer):
    answers = ((window, {"p": answer(window)}) for window in windows.over(core, grid))
    return blend_whole(answers, windows, core, grid)["p"]


@given(layouts, grids)
def test_a_constant_stays_constant_at_every_stride(windows, grid):
    constant = np.full((2, windows.size, windows.size), 0.3, np.float32)
    assert (blended(windows, grid, grid.region, lambda _: constant.copy()) == np.float32(0.3)).all()


@given(layouts, grids, st.integers(7, 40))
def test_blocks_equal_the_whole_where_windows_disagree(windows, grid, block_px):
    whole = blended(windows, grid, grid.region, noise)
    for block in grid.region.split(block_px):
        np.testing.assert_array_equal(blended(windows, grid, block, noise), whole[:, *block.slices])


def test_one_answer_fades_into_the_next():
    windows, grid = Windows(64, 48), Grid(112, 64, 1)
    row = blended(
        windows,
        grid,
        grid.region,
        lambda window: np.full((1, 64, 64), window.x > 0, np.float32),
    )[0, 0]
    np.testing.assert_allclose(row, [0] * 48 + list((np.arange(16) + 0.5) / 16) + [1] * 48)


@given(layouts, grids, st.integers(0, 99))
def test_a_window_left_out_changes_nothing_outside_it(windows, grid, seed):
    every = list(windows.over(grid.region, grid))
    missing = every[seed % len(every)]
    whole, holed = (
        blend_whole(((each, {"p": noise(each)}) for each in kept), windows, grid.region, grid)
        for kept in (every, [each for each in every if each != missing] or every)
    )
    for each in (whole, holed):
        each["p"][:, *missing.slices] = 0
    np.testing.assert_array_equal(whole["p"], holed["p"])
