"""A gland classifier as a folder of data: a JSON card, and its palette and trees in safetensors."""

import hashlib
import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

import numpy as np
import safetensors.numpy
from pydantic import Field
from safetensors import SafetensorError

from wsiseg.errors import UsageError, one_line
from wsiseg.geometry import Array
from wsiseg.records import Strict

BUNDLED = Path(__file__).parent / "bundled"
DEFAULT = "boosted"
CARD_FILE = "card.json"
ARRAYS_FILE = "trees.safetensors"
# A palette is a table over RGB with so many bits left of each channel.
PALETTE_BITS = 5
FeatureKind = Literal["scattering", "colour", "lbp", "surroundings"]


class GlandCard(Strict):
    method: Literal["glands"] = "glands"
    mpp: float = Field(gt=0)
    features: tuple[FeatureKind, ...] = Field(min_length=1)
    classifier: Literal["boosted", "tree"]
    training_data: str
    held_out_scores: dict[str, float] = Field(default_factory=dict)
    valid_for: str
    terms: str


@dataclass(frozen=True)
class Trees:
    """The nodes of all trees end to end. The log odds of gland are the sum of the leaves reached.

    A leaf has feature -1. Any other node goes to its first child if its feature is at most its
    value, and otherwise to its second.
    """

    roots: Array
    features: Array
    values: Array
    children: Array

    def are_sound(self) -> bool:
        """Compiled code follows them unchecked, so every step must stay inside and go forward."""
        count = len(self.values)
        shapes = [each.shape for each in (self.features, self.values, self.children)]
        if shapes != [(count,), (count,), (count, 2)] or self.roots.ndim != 1:
            return False
        nodes = np.flatnonzero(self.features >= 0)
        return bool(
            all(each.dtype == np.int32 for each in (self.roots, self.features, self.children))
            and np.isfinite(self.values).all()
            and ((self.roots >= 0) & (self.roots < count)).all()
            and ((self.children[nodes] > nodes[:, None]) & (self.children[nodes] < count)).all()
        )


@dataclass(frozen=True)
class Classifier:
    card: GlandCard
    palette: Array = field(repr=False)
    trees: Trees = field(repr=False)

    def files(self) -> dict[str, bytes]:
        arrays = safetensors.numpy.save({"palette": self.palette, **vars(self.trees)})
        return {ARRAYS_FILE: arrays, CARD_FILE: f"{self.card.model_dump_json(indent=1)}\n".encode()}

    def content_hash(self) -> str:
        """Of all that changes its answers."""
        used = repr((self.card.mpp, self.card.features)).encode()
        return hashlib.sha256(used + self.files()[ARRAYS_FILE]).hexdigest()


def bundled_classifiers() -> list[str]:
    return sorted(card.parent.name for card in BUNDLED.glob(f"*/{CARD_FILE}"))


def classifier_folder(name: str | Path) -> Path:
    return BUNDLED / name if name in bundled_classifiers() else Path(name).resolve()


def load_classifier(name: str | Path = DEFAULT) -> Classifier:
    """A bundled classifier by its name, or a folder that `wsiseg train` wrote."""
    folder = classifier_folder(name)
    if not (folder / ARRAYS_FILE).is_file():
        raise UsageError(
            f"{name} is no gland classifier; give {', '.join(bundled_classifiers())}, "
            f"or a folder with {CARD_FILE} and {ARRAYS_FILE}"
        )
    try:
        card = GlandCard.checked(json.loads((folder / CARD_FILE).read_bytes()), folder / CARD_FILE)
        arrays = safetensors.numpy.load_file(folder / ARRAYS_FILE)
        palette = arrays.pop("palette")
        trees = Trees(**arrays)
        is_palette = palette.shape == (2**PALETTE_BITS,) * 3 and palette.dtype == np.uint8
        if not (is_palette and trees.are_sound()):
            raise ValueError("its arrays do not fit together")
    except (OSError, ValueError, KeyError, TypeError, SafetensorError) as error:
        raise UsageError(f"{folder} is damaged ({one_line(error)[:200]})") from error
    return Classifier(card, palette, trees)
