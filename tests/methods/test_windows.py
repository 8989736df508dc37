import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from wsiseg.geometry import Grid
from wsiseg.methods.windows import Windows, blend
from wsiseg.models.cpu import CpuRuntime
from wsiseg.models.folder import load_model

layouts = st.integers(2, 24).flatmap(
    lambda size: st.builds(Windows, st.just(size), st.integers(max(1, size // 4), size))
)
grids = st.builds(Grid, st.integers(1, 60), st.integers(1, 60), st.just(1))


@pytest.fixture(scope="module")
def runtime(pixel):
    model = load_model(pixel)
    return CpuRuntime(model.graph("fp32"), model.card)


def blended(windows, grid, core, runtime, answer):
    answers = ((window, {"p": answer(window)}) for window in windows.over(core, grid))
    return blend(answers, windows, core, runtime)["p"]


@given(layouts, grids)
def test_a_constant_stays_constant_at_every_stride(runtime, windows, grid):
    constant = np.full((2, windows.size, windows.size), 0.3, np.float32)
    assert (
        blended(windows, grid, grid.region, runtime, lambda _: constant) == np.float32(0.3)
    ).all()


@given(layouts, grids, st.integers(7, 40))
def test_blocks_equal_the_whole_where_windows_disagree(runtime, windows, grid, block_px):
    def noise(window):
        return np.random.default_rng([window.x, window.y]).random((1, *window.shape), np.float32)

    whole = blended(windows, grid, grid.region, runtime, noise)
    for block in grid.region.split(block_px):
        np.testing.assert_array_equal(
            blended(windows, grid, block, runtime, noise), whole[:, *block.slices]
        )


def test_one_answer_fades_into_the_next(runtime):
    windows, grid = Windows(64, 48), Grid(112, 64, 1)
    row = blended(
        windows,
        grid,
        grid.region,
        runtime,
        lambda window: np.full((1, 64, 64), window.x > 0, np.float32),
    )[0, 0]
    np.testing.assert_allclose(row, [0] * 48 + list((np.arange(16) + 0.5) / 16) + [1] * 48)
