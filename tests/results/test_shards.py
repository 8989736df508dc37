import numpy as np
import pytest
import zarr
from hypothesis import given
from hypothesis import strategies as st

from wsiseg.errors import UsageError
from wsiseg.geometry import Region
from wsiseg.results.shards import Shards

SIDE = st.integers(1, 70)


def written(folder, data):
    canvas = Region(0, 0, *data.shape[:-3:-1])
    shards = Shards(folder, data.shape[:-2], canvas, data.dtype, 32, 8)
    shards.create()
    for shard in canvas.split(32):
        shards.write(shard, data[..., *shard.slices])
    return Shards.open(folder)


@given(st.sampled_from([(), (3,)]), st.sampled_from(["u1", "u4"]), *[SIDE] * 6)
def test_zarr_reads_what_is_written(tmp_path_factory, channels, kind, height, width, x, y, w, h):
    rng = np.random.default_rng(x)
    data = rng.integers(2**32, size=(*channels, height, width)).astype(kind)
    data[..., y:, x:] = 0
    shards, part = (
        written(tmp_path_factory.mktemp("shards") / "0", data),
        Region(x // 2, y // 2, w, h),
    )
    np.testing.assert_array_equal(zarr.open_array(shards.folder, mode="r")[...], data)
    if (part & shards.canvas).area:
        np.testing.assert_array_equal(shards.read(part), data[..., *part.slices])
        chunks = (part & shards.canvas).coarser(8).scaled(8)
        assert shards.holds_anything(part & shards.canvas) == data[..., *chunks.slices].any()


@pytest.mark.parametrize("kept", [0, 5, -1])
def test_a_cut_shard_is_an_error_and_never_zeros(tmp_path, kept):
    shards = written(tmp_path / "0", np.ones((20, 20), np.uint8))
    file = shards.file(shards.canvas)
    file.write_bytes(file.read_bytes()[:kept])
    with pytest.raises(UsageError, match="damaged"):
        shards.read(shards.canvas)
