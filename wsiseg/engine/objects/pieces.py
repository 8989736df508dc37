"""What one block holds of each object: its pixels as runs, and sums that add up across blocks."""

import io
from pathlib import Path

import numpy as np

from wsiseg.compiled import compiled, number_sets, unite
from wsiseg.geometry import Array, Colour, Region
from wsiseg.results.files import write_whole
from wsiseg.stains import density_table

# Columns of `sums`. All are whole numbers, so the order in which they are added does not matter.
AREA, X, Y, XX, XY, YY, STRAIGHT_EDGES, DIAGONAL_EDGES, COLOUR = range(9)
DENSITY, SUMS = COLOUR + 3, COLOUR + 6
DENSITY_UNIT = 1 / 4096
# Columns of `least`. The far edges are negated, so that joining pieces always takes a minimum.
FIRST_PIXEL, LEFT, TOP, NEGATED_RIGHT, NEGATED_BOTTOM = range(5)
# An object has the type of its first pixel, which is kept in the last digit of that pixel's place.
ROW_LENGTH, TYPES = 2**26, 256
SIDES = ("top", "bottom", "left", "right")


def pieces_file(folder: Path, block: Region) -> Path:
    return folder / f"{block.x}-{block.y}.npz"


def save_pieces(
    folder: Path,
    core: Region,
    canvas: Region,
    values: Array,
    rgb: Array,
    glass: Colour,
    types: Array | None,
) -> None:
    """`values` covers `core` grown by a pixel, `types` cover `core`, and `rgb` that or nothing.

    For each of the four sides the file lists the piece that goes on beyond each pixel, or -1.
    """
    region = core.grown(1)
    if values.shape != region.shape or values.dtype.kind not in "biu":
        raise ValueError(f"objects must be integers of shape {region.shape}, not {values.shape}")
    ids = np.zeros(region.shape, np.int64 if values.itemsize > 4 else np.int32)
    on_canvas = (region & canvas).within(region)
    ids[on_canvas] = values[on_canvas]
    runs, count = _runs(ids)
    densities = np.rint(density_table(glass) / DENSITY_UNIT).astype(np.int64)
    sums, least = _measure(ids, runs, count, np.ascontiguousarray(rgb), densities, core.x, core.y)
    least[:, FIRST_PIXEL] *= TYPES
    if types is not None:
        rows, columns = np.divmod(least[:, FIRST_PIXEL] // TYPES, ROW_LENGTH)
        least[:, FIRST_PIXEL] += types[rows - core.y, columns - core.x]
    rims = dict(zip(SIDES, _rims(ids, runs), strict=True))
    packed = io.BytesIO()
    np.savez(packed, allow_pickle=False, runs=runs, sums=sums, least=least, **rims)
    write_whole(pieces_file(folder, core), packed.getvalue())


@compiled
def painted(runs: Array, ids: Array, height: int, width: int) -> Array:
    """The block's pixels, with `ids[n]` wherever piece n lies."""
    picture = np.zeros((height, width), np.uint32)
    for run in range(len(runs)):
        y, start, stop, piece = runs[run]
        picture[y, start:stop] = ids[piece]
    return picture


@compiled
def _runs(ids: Array) -> tuple[Array, int]:
    """Rows of y, start, stop and piece, in the core's own pixels, and the number of pieces."""
    height, width = ids.shape[0] - 2, ids.shape[1] - 2
    # Only the part that gets written takes up memory.
    runs = np.empty((height * width, 4), np.int32)
    parents = np.empty(height * width, np.int32)
    count = row_start = 0
    for y in range(height):
        row, above, row_start, x = ids[y + 1, 1:], row_start, count, 0
        while x < width:
            start, value = x, row[x]
            while x < width and row[x] == value:
                x += 1
            if value == 0:
                continue
            runs[count, 0], runs[count, 1], runs[count, 2] = y, start, x
            parents[count] = count
            while above < row_start and runs[above, 2] <= start:
                above += 1
            touching = above
            while touching < row_start and runs[touching, 1] < x:
                if ids[y, runs[touching, 1] + 1] == value:
                    unite(parents, touching, count)
                touching += 1
            count += 1
    pieces = number_sets(parents[:count])
    for run in range(count):
        runs[run, 3] = parents[run]
    return runs[:count], pieces


@compiled
def _measure(
    ids: Array, runs: Array, count: int, rgb: Array, densities: Array, left: int, top: int
) -> tuple[Array, Array]:
    sums = np.zeros((count, SUMS))
    least = np.full((count, 5), 2**62, np.int64)
    for run in range(len(runs)):
        row, start, stop, piece = runs[run]
        own, y = sums[piece], float(top + row)
        for column in range(start, stop):
            x = float(left + column)
            own[X] += x
            own[XX] += x * x
            own[XY] += x * y
            straight, diagonal = _edges(ids, row + 1, column + 1)
            own[STRAIGHT_EDGES] += straight
            own[DIAGONAL_EDGES] += diagonal
            for channel in range(3 if len(rgb) else 0):
                level = rgb[row, column, channel]
                own[COLOUR + channel] += level
                own[DENSITY + channel] += densities[level, channel]
        own[AREA] += stop - start
        own[Y] += y * (stop - start)
        own[YY] += y * y * (stop - start)
        first = (top + row) * ROW_LENGTH + left + start
        bounds = (first, left + start, top + row, -(left + stop), -(top + row + 1))
        for index in range(5):
            least[piece, index] = min(least[piece, index], bounds[index])
    return sums, least


@compiled
def _edges(ids: Array, y: int, x: int) -> tuple[int, int]:
    """How many of a pixel's four straight and four diagonal steps leave its object."""
    own = ids[y, x]
    up, down = ids[y - 1, x] == own, ids[y + 1, x] == own
    left, right = ids[y, x - 1] == own, ids[y, x + 1] == own
    inside = (
        int((ids[y - 1, x - 1] == own) & (up | left))
        + int((ids[y - 1, x + 1] == own) & (up | right))
        + int((ids[y + 1, x - 1] == own) & (down | left))
        + int((ids[y + 1, x + 1] == own) & (down | right))
    )
    return 4 - int(up) - int(down) - int(left) - int(right), 4 - inside


def _rims(ids: Array, runs: Array) -> list[Array]:
    height, width = ids.shape[0] - 2, ids.shape[1] - 2
    rows, starts, stops, pieces = runs.T
    rims = []
    for row, beyond in ((0, 0), (height - 1, -1)):
        rim, own = np.full(width, -1, np.int32), ids[row + 1, 1:-1]
        rim[own != 0] = np.repeat(pieces[rows == row], (stops - starts)[rows == row])
        rims.append(np.where(own == ids[beyond, 1:-1], rim, -1))
    for touches, column, beyond in ((starts == 0, 1, 0), (stops == width, -2, -1)):
        rim = np.full(height, -1, np.int32)
        rim[rows[touches]] = pieces[touches]
        rims.append(np.where(ids[1:-1, column] == ids[1:-1, beyond], rim, -1))
    return rims
