"""Truth that is stored as mask images, of any size, read a piece at a time."""

import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import numpy as np
import tifffile

from wsiseg.datasets.labelled import ReadTruth
from wsiseg.errors import UsageError, one_line
from wsiseg.geometry import Array, Grid, Region
from wsiseg.slides.frame import Frame
from wsiseg.slides.masks import read_mask_picture
from wsiseg.slides.tiff_pages import Pieces, page_reader

# A colour is one number, COLOUR + 0xRRGGBB, apart from every grey value or palette index.
COLOUR = 1 << 40
GREY_TO_COLOUR = 0x010101
# The stored values of the pixels nearest to those of a region.
ReadMask = Callable[[Grid, Region], Array]


@contextmanager
def open_mask(
    path: Path,
    frame: Frame,
    slack_px: int = 0,
    as_colours: bool = False,
    is_two_valued: bool = False,
) -> Iterator[ReadMask]:
    """`as_colours` gives a palette's colours in place of its indices."""
    with ExitStack() as stack:
        with _naming(path):
            if path.suffix.lower() in (".tif", ".tiff"):
                page = stack.enter_context(tifffile.TiffFile(path)).pages.first
                pieces = stack.enter_context(closing(page_reader(page, threading.Lock())))
                height, width = page.imagelength, page.imagewidth
                pick: Callable[[Array, Array], Array] = _TiffPicker(pieces, as_colours)
            else:
                stored = read_mask_picture(path, is_two_valued, as_colours)
                height, width = stored.shape[:2]
                pick = lambda rows, columns: _values(stored.take(rows, 0).take(columns, 1))  # noqa: E731
        if max(abs(width - frame.width_px), abs(height - frame.height_px)) > slack_px:
            raise UsageError(
                f"{path} is {width} x {height} px, but its image is "
                f"{frame.width_px} x {frame.height_px}"
            )

        def read(grid: Grid, region: Region) -> Array:
            rows = (np.arange(region.y, region.bottom) + 0.5) * (grid.mpp / frame.mpp_y)
            columns = (np.arange(region.x, region.right) + 0.5) * (grid.mpp / frame.mpp_x)
            with _naming(path):
                return pick(
                    rows.astype(int).clip(0, height - 1), columns.astype(int).clip(0, width - 1)
                )

        yield read


@contextmanager
def _naming(path: Path) -> Iterator[None]:
    try:
        yield
    except UsageError, MemoryError:
        raise
    except Exception as error:  # Every codec has errors of its own.
        raise UsageError(f"{path} is not a readable mask ({one_line(error)})") from error


def _values(samples: Array) -> Array:
    """One number for each pixel. A colour that is a grey is that grey value."""
    if samples.dtype.kind == "f" and (samples != samples.round()).any():
        raise ValueError("it holds fractions, not labels")
    if samples.dtype.kind not in "ui":
        samples = (samples != 0).view(np.uint8) if samples.dtype == bool else samples.astype(int)
    if samples.shape[2] < 3:
        return samples[..., 0]
    red, green, blue = np.moveaxis(samples[..., :3].astype(np.int64), 2, 0)
    colours = COLOUR + (red << 16) + (green << 8) + blue
    return np.asarray(np.where((red == green) & (red == blue), red, colours))


@dataclass(frozen=True)
class _TiffPicker:
    pieces: Pieces
    as_colours: bool

    def __call__(self, rows: Array, columns: Array) -> Array:
        page, level = self.pieces.page, self.pieces.level
        planes, samples = page.shaped[0], page.shaped[4]
        picked = np.zeros((len(rows), len(columns), planes, samples), page.dtype)
        for down, y in _runs(rows, level.tile_height):
            for across, x in _runs(columns, level.tile_width):
                for plane in range(planes):
                    tile = Region(x, y, level.tile_width, level.tile_height)
                    if (stored := self.pieces.read(plane, tile)) is not None:
                        chosen = stored.take(rows[down] - y, 0).take(columns[across] - x, 1)
                        picked[down, across, plane] = chosen
        values = picked.reshape(len(rows), len(columns), -1)
        if self.as_colours and page.colormap is not None:
            values = (page.colormap.T >> 8)[values[..., 0]]
        return _values(values)


def _runs(positions: Array, tile_px: int) -> Iterator[tuple[slice, int]]:
    """The stretches of rising positions that share a tile, and where that tile starts."""
    tiles = positions // tile_px
    for start, stop in pairwise([0, *(np.flatnonzero(np.diff(tiles)) + 1), len(tiles)]):
        yield slice(start, stop), int(tiles[start]) * tile_px


def mask_value(written: int | str) -> int:
    """A grey value or palette index, or a colour written as '#rrggbb'."""
    if not str(written).startswith("#"):
        return int(written)
    colour = int(str(written)[1:], 16)
    return colour & 0xFF if colour % GREY_TO_COLOUR == 0 else COLOUR + colour


@dataclass(frozen=True)
class ClassMask:
    """Each stored value stands for a label. A value that `labels` lacks is an error."""

    path: Path
    labels: Mapping[int, int]

    @contextmanager
    def open(self, frame: Frame) -> Iterator[ReadTruth]:
        with open_mask(self.path, frame, as_colours=max(self.labels) >= COLOUR) as read:
            yield lambda grid, region: (self._labelled(read(grid, region)), None)

    def _labelled(self, values: Array) -> Array:
        known, labels = np.array(sorted(self.labels.items())).T
        index = np.searchsorted(known, values).clip(0, len(known) - 1)
        if len(unknown := values[known[index] != values]):
            value = int(unknown[0])
            shown = f"colour #{value - COLOUR:06x}" if value >= COLOUR else f"value {value}"
            raise UsageError(
                f"{self.path} holds the {shown}, which stands for no class; "
                "say what it is under `mask_values`"
            )
        return np.asarray(labels.astype(np.uint8)[index])


@dataclass(frozen=True)
class ObjectMask:
    """Each value but 0 is an object, and all objects have one label."""

    path: Path
    label: int = 1

    @contextmanager
    def open(self, frame: Frame) -> Iterator[ReadTruth]:
        with open_mask(self.path, frame) as read:

            def read_truth(grid: Grid, region: Region) -> tuple[Array, Array]:
                ids = read(grid, region)
                return (ids > 0) * np.uint8(self.label), ids

            yield read_truth


@dataclass(frozen=True)
class BinaryMasks:
    """The first mask marks label 1, the next label 2 wherever the first does not, and so on."""

    paths: tuple[Path, ...]
    slack_px: int = 0

    @contextmanager
    def open(self, frame: Frame) -> Iterator[ReadTruth]:
        with ExitStack() as stack:
            masks = [
                stack.enter_context(open_mask(path, frame, self.slack_px, is_two_valued=True))
                for path in self.paths
            ]

            def read_truth(grid: Grid, region: Region) -> tuple[Array, None]:
                labels = np.zeros(region.shape, np.uint8)
                for label, read in enumerate(masks, start=1):
                    labels += ((labels == 0) & (read(grid, region) > 0)) * np.uint8(label)
                return labels, None

            yield read_truth
