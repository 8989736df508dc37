"""The pictures of a result: outlines on the slide, the heat map, and close-ups."""

import math
from dataclasses import dataclass

import cv2
import numpy as np
import shapely

from wsiseg.geometry import Array, Colour, Grid, Region
from wsiseg.reports.assessed import Tissue, model_cards, tissue_on
from wsiseg.results.result import TISSUE_LAYER, UNREADABLE_LAYER, Result
from wsiseg.slides.outlines import Outlines

INK: Colour = (20, 20, 20)
PAPER: Colour = (255, 255, 255)
DISPUTED_COLOUR: Colour = (0, 255, 255)
EXCLUDED_COLOUR: Colour = (120, 72, 0)
FONT = cv2.FONT_HERSHEY_SIMPLEX
FILL_OPACITY = 0.25
_RAMP = np.arange(256, dtype=np.uint8)[:, None]
HEAT_COLOURS = cv2.applyColorMap(_RAMP, cv2.COLORMAP_VIRIDIS)[:, 0, ::-1]


@dataclass(frozen=True)
class Key:
    """An entry of a legend."""

    name: str
    colour: Colour
    style: str = "fill"


class Painter:
    """Draws one model's layers, or the tissue alone, on a piece of the slide."""

    def __init__(self, result: Result, model: str | None, outlines: Outlines) -> None:
        self._result, self._model, self._outlines = result, model, outlines
        self._figures = result.summary.models[model] if model else None
        self._trusted = result.summary.provenance.measuring.trust_model
        # A model that does not know the tissue gets to draw nothing on it.
        self._shows_classes = bool(self._figures and self._figures.class_mm2)

    def outlined(
        self,
        rgb: Array,
        grid: Grid,
        region: Region,
        disputes: bool = False,
        layer: str | None = None,
    ) -> tuple[Array, list[Key]]:
        """`layer` names a layer to draw in place of the model's."""
        picture, tissue, layers = (
            rgb.copy(),
            self._tissue(grid, region),
            self._result.summary.layers,
        )
        keys, ground = [], layers[TISSUE_LAYER]
        if not self._result.summary.source.is_whole_field:
            keys.append(Key(ground.classes[1], ground.colours[1], "line"))
            _outline(picture, tissue.all, ground.colours[1], 1)
        if drawn := layer or (self._model if self._shows_classes else None):
            labels = self._sample(drawn, grid, region) * tissue.assessed(self._trusted)
            for name, colour in zip(
                layers[drawn].classes[1:], layers[drawn].colours[1:], strict=True
            ):
                if layers[drawn].kind == "objects":
                    _tint(picture, object_rims(labels), colour, 1)
                    keys.append(Key(name, colour, "line"))
                else:
                    mask = labels == layers[drawn].classes.index(name)
                    _tint(picture, mask, colour, FILL_OPACITY / (1 + disputes))
                    _outline(picture, mask, colour, 2 if grid.mpp < 5 else 1)
                    keys.append(Key(name, colour))
        if disputes:
            disputed = self._sample(f"{self._model}.disagreement", grid, region) > 0
            _outline(picture, disputed & tissue.assessed(self._trusted), DISPUTED_COLOUR, 2)
        keys += self._left_out(picture, tissue, grid, region)
        keys += self._envelopes(picture, grid, region)
        if self._result.frame.has_scale:
            draw_scale_bar(picture, grid.mpp)
        return picture, keys

    def heat_map(self, rgb: Array, grid: Grid) -> Array | None:
        """The probability of tumour, over the slide in grey."""
        if not (self._model and self._figures and self._figures.tumour_mm2 is not None):
            return None
        tumour = model_cards(self._result)[self._model].tumour_labels
        probability = self._sample(f"{self._model}.probability", grid, grid.region)[tumour].sum(
            axis=0
        )
        return self.in_heat_colours(rgb, grid, probability)

    def searched(self, grid: Grid) -> Array:
        """The tissue that counts."""
        return self._tissue(grid, grid.region).assessed(self._trusted)

    def in_heat_colours(self, rgb: Array, grid: Grid, levels: Array) -> Array:
        """Levels from 0 to 255 on the tissue that counts, over the slide in grey."""
        picture = cv2.cvtColor(cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY), cv2.COLOR_GRAY2RGB)
        tissue = self._tissue(grid, grid.region)
        heat = HEAT_COLOURS.take(levels, axis=0, mode="clip")
        cv2.copyTo(heat, tissue.assessed(self._trusted).view(np.uint8), picture)
        self._left_out(picture, tissue, grid, grid.region)
        draw_scale_bar(picture, grid.mpp)
        return picture

    def _tissue(self, grid: Grid, region: Region) -> Tissue:
        return tissue_on(self._result, self._model, self._outlines, grid, region, level=None)

    def _sample(self, name: str, grid: Grid, region: Region) -> Array:
        return self._result.pyramid(name).sample(grid, region)

    def _left_out(self, picture: Array, tissue: Tissue, grid: Grid, region: Region) -> list[Key]:
        layers, areas = (
            self._result.summary.layers,
            [(Key("excluded", EXCLUDED_COLOUR, "hatch"), tissue.excluded)],
        )
        if layer := layers.get(f"{self._model}.unfamiliar"):
            areas.append((Key("unfamiliar", layer.colours[1], "hatch"), tissue.unfamiliar))
        if layer := layers.get(UNREADABLE_LAYER):
            unreadable = self._sample(UNREADABLE_LAYER, grid, region) > 0
            areas.append((Key("unreadable", layer.colours[1], "hatch"), unreadable))
        areas = [(key, mask) for key, mask in areas if mask.any()]
        for key, mask in areas:
            stripes = (
                np.add.outer(*(np.arange(side, dtype=np.uint16) for side in mask.shape)) % 10 < 3
            )
            _tint(picture, mask, PAPER, 0.35)
            _tint(picture, mask & stripes, key.colour, 0.9)
            _outline(picture, mask, key.colour, 1)
        return [key for key, _ in areas]

    def _envelopes(self, picture: Array, grid: Grid, region: Region) -> list[Key]:
        if not self._figures:
            return []
        source, lesions = self._figures.whole_tumour_from, self._figures.lesions
        rings = [np.array(lesion.envelope_um) for lesion in lesions if source == "envelope"]
        if source == "regions":
            rings = [
                shapely.get_coordinates(ring)
                for ring in shapely.get_rings(shapely.get_parts(self._outlines.included))
            ]
        corner = (region.x, region.y)
        cv2.polylines(
            picture,
            [(ring / grid.mpp - corner).astype(np.int32) for ring in rings],
            True,
            INK,
            2,
            cv2.LINE_AA,
        )
        for lesion in lesions[:20]:
            draw_label(
                picture,
                str(lesion.id),
                int(lesion.x_um / grid.mpp - region.x),
                int(lesion.y_um / grid.mpp - region.y),
            )
        name = "tumour bed" if source == "regions" else "lesion envelope"
        return [Key(name, INK, "line")] if rings else []


def object_rims(ids: Array) -> Array:
    """The pixels of each object that lie beside another object or the background."""
    rims = np.zeros(ids.shape, bool)
    for own, marks in ((ids, rims), (ids.T, rims.T)):
        differs = own[1:] != own[:-1]
        marks[1:] |= differs
        marks[:-1] |= differs
    return np.asarray(rims & (ids > 0))


def with_legend(picture: Array, keys: list[Key], note: str) -> Array:
    """The picture above a strip that explains it, for use outside the report."""
    lines = [(key.name, key.colour) for key in keys] + ([(note, PAPER)] if note else [])
    width = max(picture.shape[1], 520)
    strip = np.full((24 * len(lines) + 12, width, 3), 255, np.uint8)
    for row, (name, colour) in enumerate(lines):
        cv2.rectangle(strip, (10, 24 * row + 10), (30, 24 * row + 26), colour, -1)
        cv2.putText(strip, name, (38, 24 * row + 24), FONT, 0.55, INK, 1, cv2.LINE_AA)
    padding = ((0, 0), (0, width - picture.shape[1]), (0, 0))
    return np.vstack([np.pad(picture, padding, constant_values=255), strip])


def _tint(picture: Array, mask: Array, colour: Colour, opacity: float) -> None:
    mixing = np.column_stack([np.eye(3) * (1 - opacity), np.multiply(colour, opacity)])
    cv2.copyTo(cv2.transform(picture, mixing), mask.view(np.uint8), picture)


def _outline(picture: Array, mask: Array, colour: Colour, width: int) -> None:
    inner = cv2.erode(mask.view(np.uint8), np.ones((3, 3), np.uint8), iterations=width)
    _tint(picture, mask & (inner == 0), colour, 1)


def draw_label(picture: Array, text: str, x: int, y: int) -> None:
    (width, height), _ = cv2.getTextSize(text, FONT, 0.6, 1)
    left, base = x - width // 2, y + height // 2
    cv2.rectangle(picture, (left - 4, base - height - 4), (left + width + 4, base + 5), PAPER, -1)
    cv2.putText(picture, text, (left, base), FONT, 0.6, INK, 1, cv2.LINE_AA)


def draw_scale_bar(picture: Array, mpp: float) -> None:
    height, width = picture.shape[:2]
    longest_mm = width * mpp / 4000
    decade = 10 ** math.floor(math.log10(longest_mm))
    length_mm = max(step * decade for step in (1, 2, 5) if step * decade <= longest_mm)
    length = round(length_mm * 1000 / mpp)
    cv2.rectangle(picture, (10, height - 20), (17 + length, height - 9), PAPER, -1)
    cv2.rectangle(picture, (14, height - 17), (13 + length, height - 12), INK, -1)
    draw_label(picture, f"{length_mm:g} mm", 14 + max(length // 2, 36), height - 33)
