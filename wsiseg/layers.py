"""What a layer is: the word that methods and stored results share."""

import colorsys
import itertools
import re
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, get_args

from wsiseg.errors import UsageError
from wsiseg.geometry import Colour, Tiling

# Okabe and Ito's colours, which stay apart for colour-blind readers and stand out on H&E.
TUMOUR_COLOUR: Colour = (240, 228, 66)
OTHER_COLOURS: tuple[Colour, ...] = ((0, 158, 115), (86, 180, 233), (213, 94, 0), (0, 114, 178))
BACKGROUND_COLOURS: tuple[Colour, ...] = (
    (204, 121, 167),
    (0, 114, 178),
    (230, 159, 0),
    (86, 180, 233),
)
MOST_CLASSES, MOST_TYPES = 255, 127
# What the name of a file here may not hold or begin with.
NOT_ON_WINDOWS = r'|[:*?"<>|]|[. ]$' if sys.platform == "win32" else ""
NOT_IN_A_NAME = re.compile(r"^\.|[/\\\x00-\x1f\ud800-\udfff]" + NOT_ON_WINDOWS)

LayerKind = Literal["labels", "objects", "probabilities", "tiles"]
ColumnGroup = Literal["stain", "colour", "neighbours"]
LayerRole = Literal[
    # What a method found. It is measured, pictured, shown and exported.
    "answer",
    # The same, for objects that are measured in clusters, and for those clusters' outlines.
    "specks",
    "clusters",
    # Stored and viewable, and otherwise left alone.
    "detail",
    # Of the answer's classes.
    "probability",
    # Labels that give each of the answer's objects a type.
    "types",
    # What a model says beside its answer.
    "disagreement",
    "compartments",
    "lumens",
    "foreign",
    "unfamiliar",
    # Where the methods work, and where they cannot.
    "tissue",
    "artefacts",
    "unreadable",
]
FINDINGS: tuple[LayerRole, ...] = ("answer", "specks", "clusters")


@dataclass(frozen=True)
class Layer:
    """One array that a method makes for the whole slide.

    Parameters
    ----------
    name
        The method's name, alone or followed by a dot and more.
    kind
        `labels` are (y, x) classes, `objects` (y, x) ids with a table, `probabilities`
        (class, y, x), and `tiles` a row of values for each tile.
    classes
        By label, the background first. Objects have the background and one more. Tiles have no
        background, and without any classes their values are an embedding.
    colours
        RGB for each class.
    step
        One pixel of this layer spans so many of its method's pixels. It divides 64.
    columns
        What the table of objects holds besides position, size and shape.
    role
        What the reports, the viewer and the exports take it for.
    tiling
        Where the tiles lie, for a layer of tiles.
    tumour_classes
        In the role `types`: those that are tumour cells where they lie in a model's tumour.

    Examples
    --------
    >>> Layer("pigment", "objects").classes
    ('background', 'pigment')
    """

    name: str
    kind: LayerKind = "labels"
    classes: Sequence[str] = ()
    colours: Sequence[Colour] = ()
    step: int = 1
    columns: tuple[ColumnGroup, ...] = ("stain",)
    role: LayerRole = "answer"
    tiling: Tiling | None = None
    tumour_classes: Sequence[str] = ()

    def __post_init__(self) -> None:
        usual = () if self.kind == "tiles" else ("background", self.name)
        classes = tuple(self.classes) or usual
        object.__setattr__(self, "classes", classes)
        object.__setattr__(self, "colours", tuple(self.colours) or class_colours(classes))
        if self.kind == "probabilities" and self.role == "answer":
            object.__setattr__(self, "role", "probability")
        if problem := self._problem():
            raise UsageError(f"the layer '{self.name}' {problem}")

    def _problem(self) -> str | None:
        if not self.name or NOT_IN_A_NAME.search(self.name):
            return "needs a name that a file may have"
        for value, choices in [(self.kind, LayerKind), (self.role, LayerRole)]:
            if value not in get_args(choices):
                return f"cannot be '{value}'; choose from {', '.join(get_args(choices))}"
        if (self.kind == "tiles") != bool(self.tiling):
            return "needs the kind `tiles` and a `tiling` together"
        if self.kind == "objects" and len(self.classes) != 2:
            return "holds objects, so it has two classes: the background and one more"
        if len(self.classes) == 1 or len(self.classes) > MOST_CLASSES:
            return f"needs 2 to {MOST_CLASSES} classes, the background first"
        if self.role == "types" and len(self.classes) - 1 > MOST_TYPES:
            return f"may have at most {MOST_TYPES} types"
        if len(set(self.classes)) < len(self.classes):
            return "needs a name of its own for each class"
        if unknown := {*self.tumour_classes} - {*self.classes[1:]}:
            return f"has no class '{min(unknown)}' to take for tumour"
        if self.classes and len(self.colours) != len(self.classes):
            return "needs one colour for each class"
        return "needs a step that divides 64" if self.step < 1 or 64 % self.step else None

    @property
    def has_table(self) -> bool:
        return self.kind in ("objects", "tiles")


@dataclass(frozen=True)
class Unit:
    """What a table's lengths are counted in, and how many of them a pixel of its layer spans."""

    name: str
    per_px: float


def class_colours(
    classes: Sequence[str], tumour: Sequence[str] = (), first: Sequence[Colour] = ()
) -> tuple[Colour, ...]:
    """Black for label 0, one colour for tumour in every model, and the others in turn."""
    colours, others = [(0, 0, 0)], itertools.chain(first, _distinct_colours())
    for name in classes[1:]:
        colours.append(TUMOUR_COLOUR if name in tumour else next(others))
    return tuple(colours)


def _distinct_colours() -> Iterator[Colour]:
    yield from dict.fromkeys([*OTHER_COLOURS, *BACKGROUND_COLOURS])
    for turn in itertools.count():
        # Steps of the golden angle never come back to a hue.
        red, green, blue = colorsys.hsv_to_rgb(turn * 0.382 % 1, 0.9, 130 + turn % 3 * 60)
        yield round(red), round(green), round(blue)


def compartment_colours(by_class: Sequence[Colour], part_of: list[int]) -> tuple[Colour, ...]:
    """A class's first compartment has its colour, and the others take further ones in turn."""
    further = itertools.cycle(BACKGROUND_COLOURS)
    return tuple(
        by_class[label] if part_of.index(label) == number else next(further)
        for number, label in enumerate(part_of)
    )


def types_of(objects: Layer, layers: Sequence[Layer]) -> Layer | None:
    """Among a method's layers, the one that gives these objects their types."""
    typed = (it for it in layers if it.role == "types" and objects.role == "answer")
    return next((it for it in typed if (it.kind, it.step) == ("labels", objects.step)), None)
