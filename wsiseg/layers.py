"""What a layer is: the word that methods and stored results share."""

import itertools
from dataclasses import dataclass
from typing import Literal

from wsiseg.geometry import Colour

# Okabe and Ito's colours, which stay apart for colour-blind readers and stand out on H&E.
TUMOUR_COLOUR: Colour = (240, 228, 66)
OTHER_COLOURS: tuple[Colour, ...] = ((0, 158, 115), (86, 180, 233), (213, 94, 0), (0, 114, 178))
BACKGROUND_COLOURS: tuple[Colour, ...] = (
    (204, 121, 167),
    (0, 114, 178),
    (230, 159, 0),
    (86, 180, 233),
)

LayerKind = Literal["labels", "objects", "probabilities"]
ColumnGroup = Literal["stain", "colour", "neighbours"]


@dataclass(frozen=True)
class Layer:
    """Labels are (y, x) uint8, objects (y, x) uint32 ids, probabilities (class, y, x) uint8.

    Objects have two classes and colours: the background's, and one for all the objects.
    """

    name: str
    kind: LayerKind
    classes: tuple[str, ...]
    colours: tuple[Colour, ...]
    # One pixel of this layer spans so many of its method's pixels. It divides 64.
    step: int = 1
    # What the table of objects holds besides position, size and shape.
    columns: tuple[ColumnGroup, ...] = ("stain",)


@dataclass(frozen=True)
class Unit:
    """What a table's lengths are counted in, and how many of them a pixel of its layer spans."""

    name: str
    per_px: float


def class_colours(classes: tuple[str, ...], tumour: tuple[str, ...] = ()) -> tuple[Colour, ...]:
    """Black for label 0, one colour for tumour in every model, and the others in turn."""
    others = [name for name in classes[1:] if name not in tumour]
    return (0, 0, 0), *(
        TUMOUR_COLOUR if name in tumour else OTHER_COLOURS[others.index(name) % len(OTHER_COLOURS)]
        for name in classes[1:]
    )


def compartment_colours(by_class: tuple[Colour, ...], part_of: list[int]) -> tuple[Colour, ...]:
    """A class's first compartment has its colour, and the others take further ones in turn."""
    further = itertools.cycle(BACKGROUND_COLOURS)
    return tuple(
        by_class[label] if part_of.index(label) == number else next(further)
        for number, label in enumerate(part_of)
    )
