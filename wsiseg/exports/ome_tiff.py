"""One label layer as a pyramidal OME-TIFF, with its class colours as the palette."""

import logging
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path

import imagecodecs
import numpy as np
import tifffile

from wsiseg.geometry import Array
from wsiseg.results.pyramid import Pyramid
from wsiseg.results.result import Result

TILE_PX = 512
TILES_READ_AT_ONCE = 32
UM_PER_CM = 10_000
log = logging.getLogger(__name__)


def write_ome_tiff(result: Result, layers: Sequence[str], path: Path) -> None:
    [name] = layers
    layer, pyramid = result.summary.layers[name], result.pyramid(name)
    palette = np.zeros((3, 256), np.uint16)
    palette[:, : len(layer.colours)] = np.transpose(layer.colours) * 257
    metadata: dict[str, object] = {
        "axes": "YX",
        "Name": name,
        "Description": "; ".join(f"{label} = {each}" for label, each in enumerate(layer.classes)),
    }
    has_scale = result.frame.has_scale
    for axis in "XY" if has_scale else ():
        metadata |= {f"PhysicalSize{axis}": layer.mpp, f"PhysicalSize{axis}Unit": "µm"}
    with tifffile.TiffWriter(path, bigtiff=True, ome=True) as file:
        for level, grid in enumerate(pyramid.grids):
            file.write(
                _tiles(pyramid, level),
                shape=grid.region.shape,
                dtype="uint8",
                tile=(TILE_PX, TILE_PX),
                compression="zlib",
                photometric="palette",
                colormap=palette,
                # OpenSlide and tiffslide take the pixel size from these tags, not from the XML.
                resolution=(UM_PER_CM / grid.mpp,) * 2 if has_scale else None,
                resolutionunit="centimeter" if has_scale else None,
                subifds=None if level else len(pyramid.grids) - 1,
                subfiletype=1 if level else 0,
                metadata=None if level else metadata,
            )
    figures = result.summary.models.get(name)
    if figures and figures.unfamiliar_mm2 and figures.domain_check != "overridden":
        marks = result.summary.layer_for("unfamiliar", name)
        log.warning(
            f"{result.summary.slide}: the image has labels in {figures.unfamiliar_mm2:.3g} mm² "
            f"of unfamiliar tissue, which was not assessed; `--layer {marks}` shows where"
        )


def _tiles(pyramid: Pyramid, level: int) -> Iterator[bytes]:
    for band in pyramid.grids[level].region.split(TILE_PX * TILES_READ_AT_ONCE, TILE_PX):
        labels = pyramid.read(band, level)
        for tile in band.split(TILE_PX):
            own = labels[tile.within(band)]
            yield _plain_tile(int(low)) if (low := own.min()) == own.max() else _encode(own)


@cache
def _plain_tile(label: int) -> bytes:
    """Most tiles hold a single label."""
    return _encode(np.full((TILE_PX, TILE_PX), label, np.uint8))


def _encode(labels: Array) -> bytes:
    whole = np.pad(labels, [(0, TILE_PX - side) for side in labels.shape])
    return bytes(imagecodecs.deflate_encode(whole.tobytes(), level=1))
