"""How much of each tile a mask or a class covers."""

import cv2
import numpy as np

from wsiseg.errors import UsageError
from wsiseg.geometry import Array, Grid
from wsiseg.layers import FINDINGS
from wsiseg.measure.assessed import tissue_on, tissue_tiles
from wsiseg.records import suggestion
from wsiseg.results.result import TISSUE_LAYER, Result
from wsiseg.slides.outlines import Outlines

MOST_MASK_PX = 16_000_000
LEAST_SHARE = 0.1


def covered_shares(mask: Array, grid: Grid, corners_um: Array, side_um: float) -> Array:
    """For squares with (n, 2) x, y corners, the share that a mask over all of `grid` covers."""
    from scipy.ndimage import map_coordinates

    sums = cv2.integral(mask.view(np.uint8))
    (left, top), side = corners_um.T / grid.mpp, side_um / grid.mpp

    def before(x: Array, y: Array) -> Array:
        return np.asarray(map_coordinates(sums, [y, x], float, order=1, mode="nearest"))

    whole = before(left + side, top + side) - before(left + side, top)
    return np.asarray((whole - before(left, top + side) + before(left, top)) / side**2)


def counted_mask(result: Result, outlines: Outlines, within: str | None) -> tuple[Array, Grid]:
    """The tissue that counts, or its part in one class, on a grid that fits in memory."""
    grid = next(it for it in result.pyramid(TISSUE_LAYER).grids if it.region.area <= MOST_MASK_PX)
    name, label = find_class(result, within) if within else (None, 0)
    mask = np.zeros(grid.region.shape, bool)
    trusted = result.summary.provenance.measuring.trust_model
    for tile in tissue_tiles(result, grid):
        method = result.summary.layers[name].method if name else None
        mask[tile.slices] = tissue_on(result, method, outlines, grid, tile, None).assessed(trusted)
        if name:
            mask[tile.slices] &= result.pyramid(name).sample(grid, tile) == label
    return mask, grid


def find_class(result: Result, within: str) -> tuple[str, int]:
    """The layer and label of `CLASS`, or of `LAYER:CLASS`."""
    summary, known = result.summary, dict[str, tuple[str, int]]()
    for name, layer in summary.layers.items():
        if layer.kind == "labels" and layer.role in (*FINDINGS, "compartments"):
            known |= {f"{name}:{it}": (name, label) for label, it in enumerate(layer.classes)}
    wanted = within.casefold()
    found = [it for it in known if f":{it.casefold()}".endswith(f":{wanted}")]
    if not found:
        hint = suggestion(within, [*known]) if known else "run a model on it first"
        raise UsageError(f"{summary.slide} has no class '{within}'; {hint}")
    if len(found) > 1:
        raise UsageError(f"'{within}' may be {' or '.join(found)}; name it in full")
    require_in_domain(result, known[found[0]][0])
    return known[found[0]]


def require_in_domain(result: Result, layer: str) -> None:
    if model := result.summary.untrusted_model(layer):
        raise UsageError(
            f"{result.summary.slide} is out of domain for '{model}', so its classes mean nothing; "
            "to use them anyway, first run `wsiseg report --trust-model`"
        )
