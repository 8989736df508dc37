"""Embeddings as HDF5, for slide-level learning: in CLAM's and TRIDENT's layout, or in STAMP's."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal

import numpy as np

from wsiseg.errors import SlideError, needing_extra
from wsiseg.geometry import Array, Tiling
from wsiseg.measure.coverage import LEAST_SHARE, counted_mask, covered_shares
from wsiseg.measure.regions import stored_outlines
from wsiseg.results.result import Result
from wsiseg.slides.formats import READ_SUFFIXES

Layout = Literal["clam", "stamp"]
# An objective of 10x gives about 1 µm/px.
MAGNIFICATION_UM = 10
ROWS_AT_ONCE = 4096


def write_h5(
    result: Result, layers: Sequence[str], path: Path, layout: Layout, within: str | None
) -> None:
    with needing_extra("h5"):
        import h5py
    import pyarrow.parquet

    [name] = layers
    tiling, file = result.summary.layers[name].tiling, result.table_file(name)
    assert tiling
    places = np.vstack(
        [np.zeros((0, 4)), *result.object_batches(name, ["x", "y", "left_um", "top_um"])]
    )
    if not (chosen := _chosen(result, places[:, 2:], tiling, within)).any():
        raise SlideError(f"it has no tile of {within or 'tissue'}, and an empty bag is no input")
    coords = places[chosen, :2].astype(np.int64)
    with h5py.File(path, "w") as h5, pyarrow.parquet.ParquetFile(file) as table:
        shape = len(coords), table.schema_arrow.field("features").type.list_size
        features = h5.create_dataset("features" if layout == "clam" else "feats", shape, np.float32)
        read = written = 0
        for batch in table.iter_batches(ROWS_AT_ONCE, columns=["features"]):
            rows = batch[0].flatten().to_numpy().reshape(-1, shape[1])
            rows, read = rows[chosen[read : read + len(rows)]], read + len(rows)
            features[written : written + len(rows)], written = rows, written + len(rows)
        if layout == "clam":
            h5["coords"] = coords
            h5["coords"].attrs.update(_clam_attributes(result, tiling))
            features.attrs.update(name=slide_id(result), encoder=name)
        else:
            h5["coords"] = coords * result.frame.stored_mpp
            h5.attrs.update(extractor=name, unit="um", feat_type="tile")
            h5.attrs.update(tile_size_um=tiling.size_px * tiling.mpp, tile_size_px=tiling.size_px)


def slide_id(result: Result) -> str:
    """Those tools know a slide by its file's name without the extension."""
    name = Path(result.folder.name)
    return name.stem if name.suffix.lower() in READ_SUFFIXES else name.name


def _chosen(result: Result, corners_um: Array, tiling: Tiling, within: str | None) -> Array:
    outlines = stored_outlines(result)
    if not within and outlines.excluded.is_empty:
        return np.ones(len(corners_um), bool)
    mask, grid = counted_mask(result, outlines, within)
    return covered_shares(mask, grid, corners_um, tiling.size_px * tiling.mpp) >= LEAST_SHARE


def _clam_attributes(result: Result, tiling: Tiling) -> dict[str, Any]:
    frame = result.frame
    width, height = frame.stored_size
    return {
        "patch_size": tiling.size_px,
        "patch_size_level0": round(tiling.size_px * tiling.mpp / frame.mpp),
        # TRIDENT reads tiles by the ratio of these two, so they are not rounded.
        "level0_magnification": MAGNIFICATION_UM / frame.mpp,
        "target_magnification": MAGNIFICATION_UM / tiling.mpp,
        "overlap": tiling.size_px - tiling.stride_px,
        "name": slide_id(result),
        "level0_width": width,
        "level0_height": height,
    }
