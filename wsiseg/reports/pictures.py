"""The pictures of a result: outlines on the slide, the heat map, and close-ups."""

import math
from dataclasses import dataclass

import cv2
import numpy as np
import shapely

from wsiseg.geometry import Array, Colour, Grid, Region
from wsiseg.layers import LayerRole
from wsiseg.measure.assessed import Tissue, envelope_of, has_label, tissue_on
from wsiseg.measure.status import pools_to_review_mm2
from wsiseg.results.result import ARTEFACTS_LAYER, TISSUE_LAYER, UNREADABLE_LAYER, Result
from wsiseg.results.summary import Lesion
from wsiseg.slides.outlines import Outlines, rasterise

INK: Colour = (20, 20, 20)
PAPER: Colour = (255, 255, 255)
DISPUTED_COLOUR: Colour = (0, 255, 255)
EXCLUDED_COLOUR: Colour = (120, 72, 0)
# Tumour's yellow turns orange over eosin, so what is not counted takes no warm colour.
UNCOUNTED_COLOUR: Colour = (0, 70, 255)
DRAWN_COLOUR: Colour = (130, 0, 200)
POOL_COLOUR: Colour = (0, 170, 255)
LESIONS_NUMBERED = 20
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
        self._tumour_labels = result.summary.cards[model].tumour_labels if model else []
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
        opacity: float = FILL_OPACITY,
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
            labels = self._solid(drawn, grid, region) * tissue.assessed(self._trusted)
            if layers[drawn].kind == "objects":
                keys += self._objects(picture, drawn, labels, grid, region)
            else:
                for key, mask in self._classes(drawn, labels, grid, region):
                    _tint(picture, mask, key.colour, opacity / (1 + disputes))
                    _outline(picture, mask, key.colour, 2 if grid.mpp < 5 else 1)
                    keys.append(key)
        if self._figures and not layer and pools_to_review_mm2(self._figures):
            keys.append(self._pools(picture, tissue, grid, region))
        if disputes:
            disputed = self._sample(self._own("disagreement"), grid, region) > 0
            _outline(picture, disputed & tissue.assessed(self._trusted), DISPUTED_COLOUR, 2)
        keys += self._left_out(picture, tissue, grid, region)
        keys += self.draw_boundaries(picture, grid, region)
        if self._result.frame.has_scale:
            draw_scale_bar(picture, grid.mpp)
        return picture, keys

    def heat_map(self, rgb: Array, grid: Grid) -> Array | None:
        """The probability of tumour, over the slide in grey."""
        if not (self._model and self._figures and self._figures.tumour_mm2 is not None):
            return None
        return self.in_heat_colours(rgb, grid, self.tumour_probability(grid, grid.region))

    def tumour_probability(self, grid: Grid, region: Region) -> Array:
        """From 0 to 255."""
        layer = self._result.probabilities(str(self._model))
        return np.asarray(
            layer.sample(grid, region, channels=self._tumour_labels).sum(0, np.uint16)
        )

    def compartments(self, rgb: Array, grid: Grid) -> tuple[Array, list[Key]] | None:
        """The model's compartments on the tissue that counts, over the slide in grey."""
        if not (self._figures and self._figures.compartment_mm2):
            return None
        return self.finest_classes(rgb, grid, grid.region)

    def finest_classes(self, rgb: Array, grid: Grid, region: Region) -> tuple[Array, list[Key]]:
        name = self._own("compartments") or str(self._model)
        layer, labels = self._result.summary.layers[name], self._solid(name, grid, region)
        # Empty space within the tissue stays as light as the glass around it.
        colours = np.array([PAPER, *layer.colours[1:]], np.uint8)
        keys = map(Key, layer.classes[1:], layer.colours[1:], strict=True)
        picture, left_out = self._over_grey(rgb, grid, region, colours.take(labels, axis=0))
        return picture, [*keys, *left_out]

    def searched(self, grid: Grid) -> Array:
        """The tissue that counts."""
        return self._tissue(grid, grid.region).assessed(self._trusted)

    def in_heat_colours(self, rgb: Array, grid: Grid, levels: Array) -> Array:
        """Levels from 0 to 255 on the tissue that counts, over the slide in grey."""
        return self._over_grey(rgb, grid, grid.region, HEAT_COLOURS.take(levels, 0, mode="clip"))[0]

    def _over_grey(
        self, rgb: Array, grid: Grid, region: Region, colours: Array
    ) -> tuple[Array, list[Key]]:
        picture = cv2.cvtColor(cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY), cv2.COLOR_GRAY2RGB)
        tissue = self._tissue(grid, region)
        cv2.copyTo(colours, tissue.assessed(self._trusted).view(np.uint8), picture)
        keys = self._left_out(picture, tissue, grid, region)
        draw_scale_bar(picture, grid.mpp)
        return picture, keys

    def _objects(
        self, picture: Array, name: str, ids: Array, grid: Grid, region: Region
    ) -> list[Key]:
        """In the colours of their types, if they have any."""
        summary, rims = self._result.summary, object_rims(ids)
        layer, labels = summary.types_of(name) or summary.layers[name], rims.view(np.uint8)
        if layer.role == "types":
            labels = labels * self._sample(
                str(summary.layer_for("types", layer.method)), grid, region
            )
        picture[labels > 0] = np.array(layer.colours, np.uint8)[labels[labels > 0]]
        return [
            Key(*each, "line") for each in zip(layer.classes[1:], layer.colours[1:], strict=True)
        ]

    def _classes(
        self, name: str, labels: Array, grid: Grid, region: Region
    ) -> list[tuple[Key, Array]]:
        """Each class's pixels. Tumour labels that count in no figure are set apart."""
        layer, apart = self._result.summary.layers[name], []
        if name == self._model and (tumour := has_label(labels, self._tumour_labels)).any():
            uncounted = tumour & ~rasterise(self._counted_area(grid), grid, region)
            if uncounted.any():
                labels = labels * ~uncounted
                apart.append((Key("labelled tumour, not counted", UNCOUNTED_COLOUR), uncounted))
        return [
            (Key(layer.classes[label], layer.colours[label]), labels == label)
            for label in range(1, len(layer.classes))
        ] + apart

    def _pools(self, picture: Array, tissue: Tissue, grid: Grid, region: Region) -> Key:
        name, own = self._own("compartments"), self._result.summary.models[str(self._model)]
        labels = [*map(self._result.summary.layers[name].classes.index, own.pool_compartments)]
        pools = has_label(self._sample(name, grid, region), labels) & tissue.assessed(self._trusted)
        _tint(picture, pools, POOL_COLOUR, FILL_OPACITY)
        _outline(picture, pools, POOL_COLOUR, 1)
        return Key(f"{' or '.join(own.pool_compartments)}, for review", POOL_COLOUR)

    def _counted_area(self, grid: Grid) -> shapely.Geometry:
        if not self._outlines.included.is_empty:
            return self._outlines.included
        # A picture's pixels are not the layer's, so those at a lesion's rim need some room.
        room_um = 2 * max(grid.mpp, self._result.summary.layers[str(self._model)].mpp)
        figures = self._result.summary.models[str(self._model)]
        counted = envelope_of(figures.lesions).buffer(room_um, 1)
        uncounted = *figures.possible_lesions, *figures.dismissed, *figures.small_foci
        others = [envelope_of([each]) for each in uncounted]
        enclosed = shapely.union_all([each for each in others if counted.contains(each)])
        return counted.difference(enclosed.buffer(room_um, 1))

    def _own(self, role: LayerRole) -> str:
        """The name of the model's layer in a role, or nothing."""
        return (self._model and self._result.summary.layer_for(role, self._model)) or ""

    def _tissue(self, grid: Grid, region: Region) -> Tissue:
        return tissue_on(self._result, self._model, self._outlines, grid, region, level=None)

    def _sample(self, name: str, grid: Grid, region: Region) -> Array:
        return self._result.pyramid(name).sample(grid, region)

    def _solid(self, name: str, grid: Grid, region: Region) -> Array:
        """The model's labels without the lumens in its tumour."""
        labels, lumens = self._sample(name, grid, region), self._own("lumens")
        return labels * (self._sample(lumens, grid, region) == 0) if lumens else labels

    def _left_out(self, picture: Array, tissue: Tissue, grid: Grid, region: Region) -> list[Key]:
        layers, areas = (
            self._result.summary.layers,
            [(Key("excluded", EXCLUDED_COLOUR, "hatch"), tissue.excluded)],
        )
        if layer := layers.get(self._own("unfamiliar")):
            areas.append((Key("unfamiliar", layer.colours[1], "hatch"), tissue.unfamiliar))
        if (layer := layers.get(ARTEFACTS_LAYER)) and tissue.clean is not tissue.readable:
            labels = self._sample(ARTEFACTS_LAYER, grid, region)
            areas += [
                (Key(layer.classes[label], layer.colours[label], "hatch"), labels == label)
                for label in range(1, len(layer.classes))
            ]
        if layer := layers.get(UNREADABLE_LAYER):
            unreadable = self._sample(UNREADABLE_LAYER, grid, region) > 0
            areas.append((Key("unreadable", layer.colours[1], "hatch"), unreadable))
        areas = [(key, mask) for key, mask in areas if mask.any()]
        for key, mask in areas:
            diagonals = np.arange(sum(mask.shape) - 1) % 10 < 3
            stripes = np.lib.stride_tricks.sliding_window_view(diagonals, mask.shape[1])
            _tint(picture, mask, PAPER, 0.35)
            _tint(picture, mask & stripes, key.colour, 0.9)
            _outline(picture, mask, key.colour, 1)
        return [key for key, _ in areas]

    def draw_boundaries(self, picture: Array, grid: Grid, region: Region) -> list[Key]:
        if not self._figures:
            return []
        source, lesions = self._figures.whole_tumour_from, self._figures.lesions
        rings = [*map(np.array, self._figures.whole_tumour_um)]
        if source == "regions":
            rings = [
                shapely.get_coordinates(ring)
                for ring in shapely.get_rings(shapely.get_parts(self._outlines.included))
            ]
        possible = self._figures.possible_lesions
        marks = {
            Key("tumour bed" if source == "regions" else "whole tumour", INK, "line"): rings,
            Key("possible lesion (P), not counted", UNCOUNTED_COLOUR, "line"): [
                np.array(each.envelope_um) for each in possible
            ],
        }
        marks[Key("drawn region", DRAWN_COLOUR, "line")] = [
            shapely.get_coordinates(ring)
            for area in self._outlines.areas
            if area.role == "measure"
            for ring in shapely.get_rings(shapely.get_parts(area.shape))
        ]
        for key, own in marks.items():
            draw_rings(picture, own, key.colour, grid, region)
        for prefix, listed in [("P", possible), ("", lesions)]:
            for lesion in listed[:LESIONS_NUMBERED]:
                _number(picture, f"{prefix}{lesion.id}", lesion, grid, region)
        return [key for key, own in marks.items() if own]


def draw_rings(
    picture: Array, rings_um: list[Array], colour: Colour, grid: Grid, region: Region
) -> None:
    in_pixels = [(ring / grid.mpp - (region.x, region.y)).astype(np.int32) for ring in rings_um]
    cv2.polylines(picture, in_pixels, True, colour, 2, cv2.LINE_AA)


def _number(picture: Array, text: str, lesion: Lesion, grid: Grid, region: Region) -> None:
    """Above the lesion, since at its centre the label would hide a small one."""
    x, y = np.divide(min(lesion.envelope_um, key=lambda corner: corner[1]), grid.mpp).astype(int)
    if (Region(int(x), int(y), 1, 1) & region).area:
        draw_label(picture, text, int(x) - region.x, max(12, int(y) - region.y - 14))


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
