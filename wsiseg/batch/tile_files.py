"""`wsiseg tiles`: each slide's tiles as picture files, with a table of them."""

import os
import zlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, Literal

import imagecodecs
import numpy as np
import simplejpeg

from wsiseg.batch.inputs import gather_slides, given_inputs, is_one_slide
from wsiseg.batch.naming import name_slides
from wsiseg.batch.region_files import match_regions
from wsiseg.errors import SlideError, UsageError, WsisegError, as_run_stopped
from wsiseg.exports.destination import written_whole
from wsiseg.geometry import Array
from wsiseg.pipeline.tile_masks import NOT_ASSESSED, LayerMasks, outline_classes, outline_masks
from wsiseg.pipeline.tiles import Tiles
from wsiseg.progress import OnProgress
from wsiseg.reports.tables import as_csv
from wsiseg.results.manifest import BROWSERS_FILES
from wsiseg.results.record import RECORD_FILE, Record
from wsiseg.results.result import Result, open_results
from wsiseg.results.summary import SUMMARY_FILE
from wsiseg.slides.location import Location
from wsiseg.slides.opening import open_at
from wsiseg.slides.slide import Slide
from wsiseg.threads import in_threads, using_cores

TABLE_FILE, CLASSES_FILE = "tiles.csv", "classes.csv"
# Lists what was written, so that a user's own files are never replaced with it.
MARKER_FILE = ".wsiseg-tiles"
JPEG_QUALITY = 90
SUB_FILTER = imagecodecs.PNG.FILTER.SUB
# The width of one read, in pixels.
RUN_PX = 4096


@dataclass(frozen=True)
class TileFiles:
    out: Path
    # From a slide or result to its tiles.
    tiles_of: Callable[[Slide | Result], Tiles]
    format: Literal["png", "jpeg"]
    outlines: Path | None
    overwrite: bool

    def write(
        self, inputs: Sequence[str], mpp: float | None, on_progress: OnProgress
    ) -> Iterator[tuple[str, int | WsisegError]]:
        """Each slide's name with its number of tiles, or with why it has none."""
        sources, paths = _sources(inputs, mpp, self.out)
        drawn = match_regions(self.outlines, paths, len(paths) == 1, {}, takes_masks=False)
        classes = outline_classes([*drawn.values()])
        for name in sources:
            self._require_free(self.out / name)
        for number, (name, source) in enumerate(sources.items()):
            try:
                if self.outlines and name not in drawn:
                    raise SlideError(f"{self.outlines} holds no outlines for it")
                tiles = self.tiles_of(source())
                if name in drawn:
                    tiles = replace(
                        tiles, masks=outline_masks(drawn[name], tiles.slide.frame, classes)
                    )
                with written_whole(self.out / name, flushes=False) as folder:
                    for done in self._save(tiles, folder):
                        on_progress("tiling", (number + done) / len(sources))
                yield name, len(tiles)
            except WsisegError as error:
                yield name, error
            except OSError as error:
                raise as_run_stopped(error) or error from None

    def _require_free(self, folder: Path) -> None:
        if not os.path.lexists(folder):
            return
        marker = folder / MARKER_FILE
        own = {MARKER_FILE, *marker.read_text().splitlines()} if marker.is_file() else None
        if own is None or {*os.listdir(folder)} - own - {*BROWSERS_FILES}:  # noqa: PTH208
            raise UsageError(f"{folder} holds something other than tiles; choose another --out")
        if not self.overwrite:
            raise UsageError(f"{folder} exists already; add --overwrite to replace it")

    def _save(self, tiles: Tiles, folder: Path) -> Iterator[float]:
        folder.mkdir()
        rows: list[dict[str, Any]] = []
        for saved in in_threads(partial(self._save_run, tiles, folder), _runs(tiles)):
            rows += saved
            yield len(rows) / len(tiles)
        for row, share in zip(rows, tiles.shares.round(4).tolist(), strict=True):
            row |= {"share": share, "mpp": tiles.tiling.mpp}
        columns = ["file", "x", "y", "share", "mpp"]
        if tiles.masks:
            columns.append("mask")
            names = dict(enumerate(tiles.classes))
            if isinstance(tiles.masks, LayerMasks):
                names[NOT_ASSESSED] = "not assessed"
            listed = [{"label": label, "class": name} for label, name in names.items()]
            (folder / CLASSES_FILE).write_bytes(as_csv(["label", "class"], listed).encode())
        (folder / TABLE_FILE).write_bytes(as_csv(columns, rows).encode())
        (folder / MARKER_FILE).write_text("\n".join(os.listdir(folder)))  # noqa: PTH208

    def _save_run(self, tiles: Tiles, folder: Path, corners: Array) -> list[dict[str, Any]]:
        rows = []
        with using_cores(1):
            for tile in tiles.side_by_side(corners):
                row = {"file": f"x{tile.x}_y{tile.y}.{self.format}", "x": tile.x, "y": tile.y}
                with (folder / str(row["file"])).open("xb") as file:
                    file.write(_png(tile.rgb) if self.format == "png" else _jpeg(tile.rgb))
                if tiles.masks:
                    row["mask"] = f"x{tile.x}_y{tile.y}_mask.png"
                    (folder / str(row["mask"])).write_bytes(_png(tile.mask))
                rows.append(row)
        return rows


def _png(pixels: Array) -> bytes:
    """Tissue has few repeats to find, so looking only for runs is far quicker and no larger."""
    return bytes(imagecodecs.png_encode(pixels, level=1, strategy=zlib.Z_RLE, filter=SUB_FILTER))


def _jpeg(rgb: Array) -> bytes:
    return bytes(simplejpeg.encode_jpeg(rgb, JPEG_QUALITY, colorsubsampling="444"))


def _runs(tiles: Tiles) -> Iterator[Array]:
    """Corners of tiles that lie next to each other."""
    steps = np.diff(tiles.corners, axis=0)
    breaks = np.flatnonzero((steps[:, 0] > tiles.tiling.size_px) | (steps[:, 1] != 0)) + 1
    most = max(1, RUN_PX // max(tiles.tiling.stride_px, tiles.tiling.size_px))
    for run in np.split(tiles.corners, breaks):
        yield from (run[start : start + most] for start in range(0, len(run), most))


def _sources(
    inputs: Sequence[str], mpp: float | None, out: Path
) -> tuple[dict[str, Callable[[], Slide | Result]], dict[str, Location]]:
    """By name: how to open each slide or result, and where its slide is."""
    stored = [
        it for it in inputs if any(Path(it, f).is_file() for f in (SUMMARY_FILE, RECORD_FILE))
    ]
    sources: dict[str, Callable[[], Slide | Result]] = {}
    paths: dict[str, Location] = {}
    if given := given_inputs([it for it in inputs if it not in stored], mpp, out):
        slides = gather_slides(given, out)
        stated = mpp if is_one_slide(given, slides) else None
        for name, slide in name_slides(slides, Record()).slides.items():
            sources[name] = partial(open_at, slide.path, slide.mpp or stated, mpp)
            paths[name] = slide.path
    for result in (result for folder in stored for result in open_results(folder)):
        if (name := result.folder.name) in sources:
            raise UsageError(f"two of the inputs are named {name}; write their tiles apart")
        sources[name], paths[name] = partial(_finished, result), Path(name)
    return sources, paths


def _finished(result: Result) -> Result:
    if result.summary.status == "failed":
        raise SlideError(f"it has no result ({result.summary.reason})")
    return result
