"""One slide's stored result, opened for reading."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from wsiseg.errors import DamagedResult, SlideError, UsageError
from wsiseg.geometry import Array, Grid
from wsiseg.layers import LayerRole
from wsiseg.records import suggestion
from wsiseg.results.manifest import MANIFEST_FILE, NO_MANIFEST, Manifest, read_manifest
from wsiseg.results.pyramid import Pyramid
from wsiseg.results.record import RESCANNED, Record, read_record
from wsiseg.results.rows import MODEL_TABLES, listed_rows, region_table, slide_rows
from wsiseg.results.summary import (
    SpeckCluster,
    Summary,
    read_summary,
    result_folders,
)
from wsiseg.slides.frame import Frame
from wsiseg.slides.identity import content_hash
from wsiseg.slides.location import location
from wsiseg.slides.opening import open_source
from wsiseg.slides.slide import Slide

if TYPE_CHECKING:
    import dask.array
    import pandas

OVERVIEW_FILE = "overview.jpg"
OVERLAY_FILE = "overlay.png"
OVERVIEW_PX = 1400
# The copy of a tumour bed and exclusions, by whether it is XML.
REGIONS_FILES = {False: "regions.geojson", True: "regions.xml"}
TISSUE_LAYER = "tissue"
ARTEFACTS_LAYER = "artefacts"
UNREADABLE_LAYER = "unreadable"


def places_file(layer: str) -> str:
    return f"{layer}.places.parquet"


def overview_grid(frame: Frame) -> Grid:
    """The grid of the small copy of the slide that a result keeps for its pictures."""
    grid = frame.grid()
    return grid.at(max(grid.mpp, max(grid.width_um, grid.height_um) / OVERVIEW_PX))


class Result:
    """One slide's stored result.

    Attributes
    ----------
    folder
        Where it is.
    summary
        The fields of its `summary.json`.
    """

    def __init__(self, folder: Path, summary: Summary, staged: Mapping[str, Path] | None = None):
        self.folder, self.summary = folder, summary
        # The files that a run has made and not yet moved into the folder.
        self._staged = staged or {}
        self._pyramids: dict[str, Pyramid] = {}
        self._whole = set(self._staged)

    def __repr__(self) -> str:
        summary = self.summary
        return f"<Result {summary.slide}: {summary.status}; {', '.join(summary.layers)}>"

    def _repr_png_(self) -> bytes | None:
        return file.read_bytes() if (file := self.file(OVERLAY_FILE)).is_file() else None

    @property
    def frame(self) -> Frame:
        return self.summary.source.frame

    def file(self, name: str) -> Path:
        return self._staged.get(name, self.folder / name)

    @cached_property
    def manifest(self) -> Manifest | None:
        return read_manifest(self.folder)

    def damaged(self, names: Iterable[str]) -> list[str]:
        """Those of its files that are not as they were written. Each is read only once."""
        unchecked = [name for name in names if name not in self._whole]
        if self.summary.format_version == 1:
            found = [name for name in unchecked if not self._looks_whole(name)]
        else:
            found = (self.manifest or NO_MANIFEST).damaged(self.folder, unchecked)
        self._whole |= {*unchecked} - {*found}
        return found

    def _looks_whole(self, name: str) -> bool:
        """Format 1 has no manifest, so its levels and its figures must vouch for each other."""
        areas = {model: [*it.class_mm2.values()][1:] for model, it in self.summary.models.items()}
        areas[TISSUE_LAYER] = [self.summary.tissue_mm2 or 0]
        for own, layer in self.summary.layers.items():
            if layer.path == name:
                pyramid = Pyramid(self.folder / name, self.frame.grid(layer.mpp))
                return pyramid.is_consistent() and (
                    pyramid.holds_anything(pyramid.grid.region) or not any(areas.get(own, ()))
                )
        return (self.folder / name).exists()

    def require_whole(self, names: Iterable[str] | None = None) -> None:
        """By default, all the layers and their tables."""
        if damaged := self.damaged(self.summary.layer_files if names is None else names):
            has_list = self.manifest or self.summary.format_version == 1
            file = self.folder / (damaged[0] if has_list else MANIFEST_FILE)
            raise DamagedResult(f"{file} is missing or damaged; run `segment` again to mend it")

    def trust(self, names: Iterable[str]) -> None:
        """For files that this run has checked already."""
        self._whole.update(names)

    def pyramid(self, name: str) -> Pyramid:
        if name not in self._pyramids:
            if name not in self.summary.layers:
                hint = suggestion(name, list(self.summary.layers))
                raise UsageError(f"{self.folder} has no layer '{name}'; {hint}")
            layer = self.summary.layers[name]
            self.require_whole([layer.path])
            self._pyramids[name] = Pyramid(self.file(layer.path), self.frame.grid(layer.mpp))
        return self._pyramids[name]

    def pyramid_for(self, role: LayerRole, method: str | None = None) -> Pyramid | None:
        return self.pyramid(name) if (name := self.summary.layer_for(role, method)) else None

    def probabilities(self, method: str) -> Pyramid:
        if not (pyramid := self.pyramid_for("probability", method)):
            raise UsageError(f"{self.folder} has no probabilities of '{method}'")
        return pyramid

    def layer(self, name: str, level: int = 0) -> dask.array.Array:
        """A layer as a dask array. Each level has pixels twice as large as the one before."""
        import dask.array

        pyramid = self.pyramid(name)
        if not 0 <= level < len(pyramid.grids):
            raise UsageError(f"'{name}' has levels 0 to {len(pyramid.grids) - 1}, not {level}")
        array = pyramid.array(level)
        lazy: dask.array.Array = dask.array.from_zarr(array, chunks=array.shards)
        return lazy

    @property
    def layers(self) -> dict[str, dask.array.Array]:
        return {name: self.layer(name) for name in self.summary.layers}

    @property
    def object_layers(self) -> list[str]:
        return [name for name, layer in self.summary.layers.items() if layer.kind == "objects"]

    @property
    def tile_layers(self) -> list[str]:
        return [name for name, layer in self.summary.layers.items() if layer.tiling]

    def table_file(self, name: str) -> Path:
        """The Parquet file of a layer of objects or tiles."""
        table = self.summary.layers[name].table if name in self.summary.layers else None
        if table is None:
            known = ", ".join([*self.object_layers, *self.tile_layers]) or "none"
            raise UsageError(f"{self.folder} has no objects '{name}'; it has {known}")
        self.require_whole([table])
        return self.file(table)

    def object_columns(self, name: str) -> list[str]:
        import pyarrow.parquet

        return list(pyarrow.parquet.read_schema(self.table_file(name)).names)

    def object_batches(self, name: str, columns: Sequence[str]) -> Iterator[Array]:
        """Numeric columns of a table as (rows, columns) arrays, a part at a time in order of id."""
        import pyarrow.parquet

        with pyarrow.parquet.ParquetFile(self.table_file(name)) as file:
            for group in range(file.num_row_groups):
                rows = file.read_row_group(group, columns, use_threads=False)
                yield np.column_stack([rows[column].to_numpy() for column in columns])

    @property
    def tables(self) -> Mapping[str, pandas.DataFrame]:
        """Data frames, each read when it is asked for.

        They are the slide's rows as `figures`; `lesions`, `possible_lesions`, `dismissed`,
        `small_foci` and `doubts` with a `model` column; `drawn_regions`; a mammogram's `clusters`;
        and one for each layer of objects or tiles, under that layer's name.
        """
        return _Tables(self)

    def open_slide(self) -> Slide:
        """The slide that this was made from, at the pixel size that was used."""
        recorded, frame = self.summary.source, self.frame
        try:
            source = open_source(location(recorded.path))
        except SlideError as error:
            raise SlideError(f"{recorded.path}: {error}") from error
        if content_hash(source.header.files) != recorded.content_hash:
            source.close()
            raise SlideError(
                f"{recorded.path} is no longer the slide that {self.folder} was made from"
            )
        mpp = frame.stored_mpp if frame.has_scale else None
        return Slide(location(recorded.path), source, mpp, recorded.mpp_source)


class _Tables(Mapping[str, "pandas.DataFrame"]):
    def __init__(self, result: Result) -> None:
        self._result = result
        self._stored = [*result.object_layers, *result.tile_layers]
        self._names = ["figures", *MODEL_TABLES, "clusters", "drawn_regions", *self._stored]

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)

    def __getitem__(self, name: str) -> pandas.DataFrame:
        import pandas

        summary = self._result.summary
        if name in self._stored:
            return self._with_places(name, pandas.read_parquet(self._result.table_file(name)))
        if name == "drawn_regions":
            columns, rows = region_table(slide_rows(summary))
            return pandas.DataFrame(rows, columns=columns)
        if name == "figures":
            return pandas.DataFrame(slide_rows(summary))
        if name == "clusters":
            return pandas.DataFrame(
                map(dict, summary.clusters), columns=[*SpeckCluster.model_fields]
            )
        columns = ["model", *MODEL_TABLES[name].model_fields]
        return pandas.DataFrame(listed_rows(summary, name), columns=columns)

    def _with_places(self, name: str, table: pandas.DataFrame) -> pandas.DataFrame:
        import pandas

        result, file = self._result, places_file(name)
        if file not in (result.manifest or NO_MANIFEST).files:
            return table
        result.require_whole([file])
        return table.merge(pandas.read_parquet(result.file(file)), on="id")


def open_result(path: str | Path) -> Result:
    """Open a stored result.

    Parameters
    ----------
    path
        A slide's folder, or an output folder that holds one slide.

    Returns
    -------
    Result

    Examples
    --------
    >>> open_result("results/a.svs").tables["lesions"]  # doctest: +SKIP
    """
    folders = result_folders(Path(path)) or [Path(path)]
    if len(folders) > 1:
        raise UsageError(f"{path} holds {len(folders)} slides; open one, such as {folders[0]}")
    folder = folders[0].resolve()
    return Result(folder, read_summary(folder))


def open_results(path: str | Path) -> list[Result]:
    """A slide's folder, or every slide of an output folder, as the batch's record has them."""
    path = Path(path).resolve()
    folders = result_folders(path)
    record = read_record(path.parent if folders == [path] else path, writes=False) or Record()
    left_out = record.copies.keys() | record.forgotten.keys()
    results = [open_result(it) for it in folders if it == path or it.name not in left_out]
    if not results:
        raise UsageError(f"{path} holds no finished result")
    for summary in (result.summary for result in results):
        if (entry := record.slides.get(summary.slide)) and entry.is_rescanned:
            summary.status, summary.reason = "failed", RESCANNED
    return results
