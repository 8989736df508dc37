"""The one interface between the engine and a method. A method knows no Dask, Zarr or files."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, NamedTuple, Self

from wsiseg.errors import SlideError
from wsiseg.figures import Figure
from wsiseg.geometry import Array, Grid, Region
from wsiseg.layers import Layer
from wsiseg.methods.block import Block
from wsiseg.methods.code_hash import code_hash
from wsiseg.methods.survey import Overview, Rough, Survey
from wsiseg.models.card import Card
from wsiseg.records import Strict
from wsiseg.slides.frame import Frame
from wsiseg.slides.roles import Roles

# Enlarging a slide more than this only shows a method blur.
COARSEST_SLIDE = 2.0
Accepts = Literal["H&E", "brightfield", "X-ray"]


class Settings(Strict):
    """A method's settings, as typed fields with defaults. An unknown key is an error."""

    def beside(self, folder: Path) -> Self:
        """With the paths that were given taken from `folder`."""
        given = {name: getattr(self, name) for name in self.model_fields_set}
        paths = {name: folder / it for name, it in given.items() if isinstance(it, Path)}
        return self.model_copy(update=paths)


class Part(NamedTuple):
    """A layer's pixels over another `region` than the block's. They are stored even on glass."""

    pixels: Array
    region: Region


class TileValues(NamedTuple):
    """For a layer of tiles: (n, 2) x, y of their corners, (n,) shares of tissue, (n, d) values."""

    corners: Array
    tissue_shares: Array
    values: Array


Answer = Array | Mapping[str, Array | Part | TileValues]


class Method:
    """Maps pixels to layers. A subclass needs a `name`, `layers`, `mpp` and `apply`.

    Keywords of the constructor are its settings. Its answer for a pixel must not depend on the
    block that holds it, which `wsiseg.testing.check_method` tries.

    Attributes
    ----------
    name
        Names its layers, and its key in a settings file.
    layers
        What it makes.
    mpp
        The µm/px that it works at. None is the slide's own.
    margin_um
        How far from a pixel it looks.
    figures
        What is measured on its layers. None means counts of objects and areas of classes.
    accepts
        `H&E`, any `brightfield` stain, or `X-ray`. Other images are refused.
    revision
        Raise it when the same slide would get other layers. None stands for a hash of its code.
    foreground
        What finds the area to work on, in place of tissue detection.
    note
        What a reader of its report should know.

    Examples
    --------
    >>> class Dark(Method):
    ...     name, mpp = "dark", 2.0
    ...     layers = (Layer("dark"),)
    ...
    ...     def apply(self, block):
    ...         return block.rgb.max(axis=2) < 100
    """

    name: str
    layers: Sequence[Layer]
    mpp: float | None = None
    margin_um: float = 0
    figures: Sequence[Figure] | None = None
    accepts: Accepts = "brightfield"
    revision: int | None = None
    foreground: Foreground | None = None
    note: str = ""
    Settings: type[Settings] = Settings
    # In a settings file, where that is not its name.
    settings_key: str | None = None
    # With a card, its answer is measured for lesions and burden.
    card: Card | None = None
    # What every worker must be able to read, and whether each needs a GPU.
    files: Sequence[Path] = ()
    on_gpu: bool = False

    def __init__(self, **settings: Any) -> None:
        self.settings = self.Settings.checked(settings, self.settings_key or self.name)

    def __repr__(self) -> str:
        return f"<Method {self.name}: {', '.join(layer.name for layer in self.layers)}>"

    @cached_property
    def settings(self) -> Any:
        return self.Settings()

    @property
    def identity(self) -> dict[str, Any]:
        """All that its result depends on, apart from the slide, as JSON's values."""
        settings = self.settings.model_dump(mode="json")
        if self.revision is None:
            return {"code_hash": self.code_hash, **settings}
        return {"revision": self.revision, **settings}

    @cached_property
    def code_hash(self) -> str:
        """Taken once for each run, before any work."""
        state = {name: it for name, it in vars(self).items() if name != "settings"}
        paths = [it for _, it in self.settings if isinstance(it, Path)]
        return code_hash(type(self), state, paths)

    def restated(self, identity: dict[str, Any]) -> dict[str, Any]:
        """A stored identity in today's terms, without what the user has left open."""
        return identity

    @property
    def details(self) -> dict[str, Any]:
        """Provenance that does not change the result. Reports show `valid_for` and `terms`."""
        return {}

    def load(self) -> None:
        """Runs on a worker before any slide, to show whether the method can run there."""

    def takes_whole_field(self, frame: Frame) -> bool:
        """Whether it can do without tissue detection here, and then without a pixel size too."""
        return False

    def working_mpp(self, frame: Frame) -> float:
        """Raises SlideError if the slide is too coarse."""
        if self.mpp is None:
            return frame.mpp
        require_fine_enough(frame, self.name, self.mpp, COARSEST_SLIDE * self.mpp)
        return self.mpp

    def answers_for(self, core: Region) -> Region:
        """A block is run if this holds any tissue."""
        return core

    def reach(self, core: Region, grid: Grid) -> Region:
        """A block with the margin that it needs, in whole pixels of every layer."""
        step = max(layer.step for layer in self.layers)
        # Objects are joined by the pixels on either side of a block's edge.
        ring = int(any(layer.kind == "objects" for layer in self.layers))
        margin = math.ceil(self.margin_um / grid.mpp / step) + ring
        return self.answers_for(core).grown(margin * step) & grid.region

    def learn(self, survey: Survey, read: Callable[[Region], Array]) -> Any:
        """Statistics of the whole slide, once. Each block gets them as `block.learned`.

        `read` gives RGB at the working resolution. If the result has a `caveat` that is not empty,
        the slide's row and report repeat it.
        """

    def apply(self, block: Block) -> Answer:
        """An array for each layer by its name, or the array of the only one.

        It covers `block.region`, as `block.rgb` does. The engine crops the margin and clears what
        lies off the tissue. Probabilities are (class, y, x), from 0 to 1 or as uint8.

        Objects are integers or booleans, with 0 for none. Pixels that share an edge and hold one
        value are one object, so a mask, class labels and a block's own ids all serve. An object
        goes on into the next block wherever both blocks see it cross their edge.
        """
        raise NotImplementedError(f"{type(self).__name__} needs an `apply`")


class Foreground(Method):
    """The method that goes first, and tells the others where to work."""

    name = "tissue"

    def rough(self, overview: Overview) -> Rough:
        raise NotImplementedError

    def within(self, regions: Path, roles: Roles) -> Self:
        """With a user's mask or outlines in place of its own search."""
        raise NotImplementedError

    @property
    def takes_regions(self) -> bool:
        return type(self).within is not Foreground.within


def require_fine_enough(frame: Frame, name: str, working_mpp: float, coarsest_mpp: float) -> None:
    slide_mpp = max(frame.mpp_x, frame.mpp_y)
    if slide_mpp > coarsest_mpp * 1.01:
        raise SlideError(
            f"at {slide_mpp:.4g} µm/px it is too coarse for {name}, which works at "
            f"{working_mpp:g}; if that pixel size is wrong, give the true one with --mpp"
        )
