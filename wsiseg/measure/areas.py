"""A model's tumour and what lies among it, as masks over any part of the slide."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import shapely

from wsiseg.geometry import Array, Grid, Region
from wsiseg.measure.assessed import TILE_PX, Tissue, has_label, tissue_on
from wsiseg.measure.footprint import Footprint, covered
from wsiseg.models.card import Card
from wsiseg.results.result import Result
from wsiseg.results.summary import Lesion
from wsiseg.slides.outlines import Outlines, rasterise


@dataclass(frozen=True)
class TumourAreas:
    result: Result
    model: str
    outlines: Outlines
    # Those of the lesions. In a drawn bed all tumour counts.
    footprints: Sequence[Footprint]
    # The drawn bed, the model's own, or else the boundary of the lesions.
    whole: shapely.Geometry
    lesions: Sequence[Lesion] = ()

    @cached_property
    def card(self) -> Card:
        return self.result.summary.cards[self.model]

    @cached_property
    def hulls(self) -> Array:
        return np.array([shapely.Polygon(each.envelope_um) for each in self.lesions], object)

    @property
    def grid(self) -> Grid:
        return self.result.pyramid(self.model).grid


def tiles_of(shape: shapely.Geometry, grid: Grid, side_px: int = TILE_PX) -> Iterator[Region]:
    """The parts of tiles that a shape may reach."""
    if not shape.is_empty:
        shapely.prepare(shape)
        for tile in (grid.covering(shape.bounds) & grid.region).split(side_px):
            if shape.intersects(shapely.box(*grid.box_um(tile))):
                yield tile


@dataclass(frozen=True)
class View:
    """Each mask is read when it is first asked for."""

    areas: TumourAreas
    grid: Grid
    region: Region

    @cached_property
    def tissue(self) -> Tissue:
        areas, level = self.areas, 0 if self.grid == self.areas.grid else None
        return tissue_on(areas.result, areas.model, areas.outlines, self.grid, self.region, level)

    @cached_property
    def assessed(self) -> Array:
        return self.tissue.assessed(self.areas.result.summary.provenance.measuring.trust_model)

    @cached_property
    def labels(self) -> Array:
        return self.areas.result.pyramid(self.areas.model).sample(self.grid, self.region)

    @cached_property
    def finest_labels(self) -> Array:
        """Compartments, or without any the classes."""
        layer = self.areas.result.pyramid_for("compartments", self.areas.model)
        return layer.sample(self.grid, self.region) if layer else self.labels

    @cached_property
    def labelled_tumour(self) -> Array:
        return np.asarray(has_label(self.labels, self.areas.card.tumour_labels) & self.assessed)

    @cached_property
    def tumour(self) -> Array:
        """The labels that count, with their lumens."""
        if self.areas.outlines.included.is_empty:
            counts = covered(self.areas.footprints, self.grid, self.region)
        else:
            counts = self._within_boundary
        return np.asarray(self.labelled_tumour & counts)

    @cached_property
    def viable(self) -> Array:
        lumens = self.areas.result.pyramid_for("lumens", self.areas.model)
        return self.tumour & (lumens.sample(self.grid, self.region) == 0) if lumens else self.tumour

    @cached_property
    def whole(self) -> Array:
        bed_labels = self.areas.card.tumour_bed_labels
        if bed_labels and self.areas.outlines.included.is_empty:
            return np.asarray(has_label(self.labels, bed_labels) & self.assessed | self.tumour)
        return np.asarray(self._within_boundary & self.assessed | self.tumour)

    @cached_property
    def stroma(self) -> Array:
        stroma = has_label(self.finest_labels, self.areas.card.stroma_labels)
        return np.asarray(stroma & self.assessed & ~self.labelled_tumour)

    @cached_property
    def other(self) -> Array:
        """Tissue that was not assessed, or that has a label other than tumour and stroma."""
        card = self.areas.card
        wanted = [*card.tumour_labels, *card.tumour_bed_labels]
        usual = [label for label, own in enumerate(card.answer_labels) if own in wanted]
        is_usual = has_label(self.finest_labels, [0, *usual, *card.stroma_labels])
        return np.asarray(self.tissue.all & ~(self.assessed & is_usual))

    @cached_property
    def _within_boundary(self) -> Array:
        return rasterise(self.areas.whole, self.grid, self.region)
