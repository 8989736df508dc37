"""One result as the page sees it: a description, and tiles of the slide and of its layers."""

import io
from typing import Any

import numpy as np
import simplejpeg
from PIL import Image

from wsiseg.errors import SlideError
from wsiseg.exports.selection import caveat_layers
from wsiseg.geometry import Array, Grid, Region
from wsiseg.reports.pictures import object_rims
from wsiseg.results.pyramid import level_grids
from wsiseg.results.result import OVERVIEW_FILE, TISSUE_LAYER, Result
from wsiseg.results.summary import StoredLayer
from wsiseg.slides.slide import WHITE, Slide

TILE_PX = 512
JPEG_QUALITY = 88
OBJECT_FILL = 80


class NoSuchThing(Exception):
    """A request for a slide, layer or tile that there is not."""


class Scene:
    """Layers are served on the slide's own grid, so they line up and their pixels stay sharp."""

    def __init__(self, result: Result) -> None:
        result.require_whole()
        self._result, self._summary = result, result.summary
        self._grids: list[Grid] = []
        self._slide: Slide | None = None
        self._overview: Image.Image | None = None
        self._note = ""
        if self._summary.provenance.source is None:
            return
        self._grids = level_grids(result.frame.grid())
        if result.file(OVERVIEW_FILE).is_file():
            with Image.open(result.file(OVERVIEW_FILE)) as picture:
                self._overview = picture.convert("RGB")
        try:
            self._slide = result.open_slide()
        except SlideError as error:
            shown = (
                "the stored overview is shown" if self._overview else "only the layers are shown"
            )
            self._note = f"The slide cannot be opened, so {shown} ({error})."

    def describe(self) -> dict[str, Any]:
        summary = self._summary
        untrusted = {name: summary.untrusted_model(name) for name in summary.layers}
        answers = [*summary.models, *self._result.summary.findings] or [TISSUE_LAYER]
        shown = [*answers, *caveat_layers(self._result)]
        notes = [
            f"This tissue is out of domain for '{model}': its labels are not an assessment, "
            "so its layers start switched off."
            for model in summary.models
            if model in untrusted.values()
        ] + [
            f"'{model}' is trusted on request, also in tissue that it does not know."
            for model, figures in summary.models.items()
            if figures.domain_check == "overridden"
        ]
        return {
            "status": summary.status,
            "reason": summary.reason,
            "notes": [*notes, self._note] if self._note else notes,
            "image": self._describe_image() if self._grids else None,
            "layers": [
                {
                    "name": name,
                    "legend": _legend(summary.types_of(name) or layer),
                    "shown": name in shown and not untrusted[name],
                }
                for name, layer in summary.layers.items()
            ],
        }

    def _describe_image(self) -> dict[str, Any]:
        grid = self._grids[0]
        return {
            "width": grid.region.width,
            "height": grid.region.height,
            "mpp": grid.mpp if self._result.frame.has_scale else None,
            "levels": len(self._grids),
            "tile": TILE_PX,
        }

    def slide_tile(self, level: int, column: int, row: int) -> bytes:
        grid, region = self._locate(level, column, row)
        overview = self._overview
        # Where the overview is fine enough, it spares a slide without a pyramid being read whole.
        if overview and (not self._slide or overview.width >= grid.region.width):
            rgb = _from_overview(overview, grid, region)
        elif self._slide:
            rgb, _ = self._slide.read_around_damage(region, grid.mpp)
        else:
            rgb = np.full((*region.shape, 3), WHITE, np.uint8)
        return bytes(simplejpeg.encode_jpeg(rgb, JPEG_QUALITY))

    def layer_tile(self, index: int, level: int, column: int, row: int) -> bytes:
        if index >= len(self._summary.layers):
            raise NoSuchThing
        name, layer = list(self._summary.layers.items())[index]
        place, png = self._locate(level, column, row), io.BytesIO()
        stored, types = self._result.pyramid(name).sample(*place), None
        if typed := self._summary.types_of(name):
            pyramid = self._result.pyramid_for("types", layer.method)
            layer, types = typed, pyramid.sample(*place) if pyramid else None
        _paint(stored, layer, types).save(png, "png", compress_level=1)
        return png.getvalue()

    def _locate(self, level: int, column: int, row: int) -> tuple[Grid, Region]:
        if level < len(self._grids):
            grid = self._grids[level]
            if (
                tile := Region(column * TILE_PX, row * TILE_PX, TILE_PX, TILE_PX) & grid.region
            ).area:
                return grid, tile
        raise NoSuchThing

    def close(self) -> None:
        if self._slide:
            self._slide.close()


def _legend(layer: StoredLayer) -> list[dict[str, str]]:
    return [
        {"name": name, "colour": f"#{bytes(colour).hex()}"}
        for name, colour in zip(layer.classes[1:], layer.colours[1:], strict=True)
    ]


def _from_overview(overview: Image.Image, grid: Grid, region: Region) -> Array:
    scale = np.divide(overview.size, (grid.width_um, grid.height_um)) * grid.mpp
    left, top = scale * (region.x, region.y)
    right, bottom = np.minimum(scale * (region.right, region.bottom), overview.size)
    size, box = (region.width, region.height), (left, top, right, bottom)
    return np.asarray(overview.resize(size, Image.Resampling.BILINEAR, box))


def _paint(stored: Array, layer: StoredLayer, types: Array | None) -> Image.Image:
    """Label 0 is clear. Of probabilities, the likeliest other class is as opaque as likely."""
    palette = np.array([(*colour, 255) for colour in layer.colours], np.uint8)
    palette[0] = 0
    if layer.kind == "probabilities":
        rgba = palette[1:][stored[1:].argmax(axis=0)]
        rgba[..., 3] = stored[1:].max(axis=0)
        return Image.fromarray(rgba)
    if layer.kind == "objects" or types is not None:
        # Filled faintly, with solid rims that part those which touch.
        palette = np.repeat(palette, 2, axis=0)[1:]
        palette[1::2, 3] = OBJECT_FILL
        labels = (stored > 0) * (1 if types is None else types)
        stored = np.where(labels, 2 * labels - 1 + object_rims(stored), 0).astype(np.uint8)
    picture = Image.fromarray(stored)
    picture.putpalette(palette.tobytes(), "RGBA")
    return picture
