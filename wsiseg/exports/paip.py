"""A submission for PAIP 2019: each slide's viable tumour at full size, and a table of burdens."""

import logging
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import tifffile

from wsiseg.errors import UsageError
from wsiseg.exports.destination import check_targets, written_whole
from wsiseg.geometry import Array, Region
from wsiseg.measure.assessed import has_label
from wsiseg.results.result import Result
from wsiseg.results.rows import is_damaged

log = logging.getLogger(__name__)

RATIOS_FILE = "prediction.csv"
TILE_PX = 512
TILES_AT_ONCE = 32


def paip_id(name: str) -> int | None:
    """83 for `01_01_0083.svs`."""
    found = re.search(r"(\d+)(\.\D\w*)*\s*$", name)
    return int(found[1]) if found else None


def export_paip(
    results: Sequence[Result], layers: Sequence[str] | None, out: Path, overwrite: bool
) -> list[Path]:
    """All slides or none, since a submission that lacks one looks whole."""
    numbers = [paip_id(result.summary.slide) for result in results]
    for result, number in zip(results, numbers, strict=True):
        if number is None or numbers.count(number) > 1:
            raise UsageError(
                f"{result.summary.slide} needs to end in its own number, like 01_01_0083.svs"
            )
    models = [_tumour_model(result, layers) for result in results]
    targets = [*(out / f"{number:03}.tif" for number in numbers), out / RATIOS_FILE]
    check_targets(targets, results, overwrite)
    lines = ["wsi_id,ratio\n"]
    for result, model, number, target in zip(results, models, numbers, targets, strict=False):
        with written_whole(target) as scratch:
            _write_mask(result, model, scratch)
        lines.append(f"{number},{100 * (result.summary.models[model].tumour_burden or 0):.4f}\n")
    with written_whole(targets[-1]) as scratch:
        scratch.write_text("".join(lines))
    return targets


def _tumour_model(result: Result, asked: Sequence[str] | None) -> str:
    result.require_whole()
    summary = result.summary
    state, rows = f"{summary.slide} is {summary.status} ({summary.reason})", summary.models.values()
    is_refused = any(row.domain_check == "failed" for row in rows)
    # A submission needs every slide, so one that only awaits review goes in with a warning.
    is_measured = not is_damaged(dict(summary)) and all(row.class_mm2 for row in rows)
    if summary.status == "partial" and is_measured:
        log.warning(state)
    elif summary.status != "done":
        advice = "; first run `wsiseg report --trust-model`" if is_refused else ""
        raise UsageError(state + advice)
    cards = result.summary.cards
    models = [name for name in asked or cards if name in cards and cards[name].tumour_classes]
    if len(models) != 1:
        raise UsageError(f"{summary.slide} needs exactly one tumour model; choose it with --layer")
    return models[0]


def _write_mask(result: Result, model: str, path: Path) -> None:
    grid, pyramid = result.frame.grid(), result.pyramid(model)
    tumour = result.summary.cards[model].tumour_labels
    lumens = result.pyramid_for("lumens", model)

    def tiles() -> Iterator[Array]:
        for band in grid.region.split(TILE_PX * TILES_AT_ONCE, TILE_PX):
            mask = grid.sample(band, pyramid.grid, read).view(np.uint8)
            yield from (mask[tile.within(band)] for tile in band.split(TILE_PX))

    def read(region: Region) -> Array:
        labelled = has_label(pyramid.read(region), tumour)
        return labelled & (lumens.read(region) == 0) if lumens else labelled

    tifffile.imwrite(
        path,
        tiles(),
        shape=grid.region.shape,
        dtype="uint8",
        tile=(TILE_PX, TILE_PX),
        compression="zlib",
        compressionargs={"level": 1},
        buffersize=TILE_PX**2 * TILES_AT_ONCE,
        metadata=None,
    )
