"""The sources at the working resolution: patches to learn from, and images to be judged on."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from wsiseg.datasets.labelled import Example, LabelledImage, glance
from wsiseg.errors import SlideError, UsageError
from wsiseg.geometry import Array
from wsiseg.methods.base import COARSEST_SLIDE, require_fine_enough
from wsiseg.models.card import SCOUT_STEP, Card
from wsiseg.training.config import TrainingConfig
from wsiseg.training.meanings import Meanings
from wsiseg.training.pool import Piece, Pool, fixed_images, pieces_of
from wsiseg.training.scores import shrunk
from wsiseg.training.sources import Source

MOST_HELD_OUT_PX = 24_000_000
# Keys that only describe the model or its use, and so may change between resumptions.
NOT_TRAINING = {
    *("valid_for", "terms", "notes", "window_px", "stride_px", "guard_windows", "guard_margin"),
    *("scout_steps", "organ", "least_sure_um2", "adjoining_compartments"),
}


@dataclass(frozen=True)
class TrainingData:
    """All but `foreign` and `foreign_held_out` leave out the sources of other organs."""

    meanings: Meanings
    pool: Pool
    # By source.
    held_out: Mapping[str, Sequence[LabelledImage]]
    # All that the weights depend on.
    recipe: str
    # A scout sees the patches in so many times larger pixels.
    shrink: int = 1
    # For the checker: the sources that are surely of the model's organ, and surely of others.
    own: Pool | None = None
    foreign: Pool | None = None
    own_held_out: Sequence[LabelledImage] = ()
    foreign_held_out: Sequence[LabelledImage] = ()

    def for_scout(self) -> TrainingData:
        held_out = {
            source: [shrunk(image, SCOUT_STEP) for image in images]
            for source, images in self.held_out.items()
        }
        return replace(self, held_out=held_out, shrink=SCOUT_STEP)

    @property
    def held_out_images(self) -> list[LabelledImage]:
        return [image for images in self.held_out.values() for image in images]


def training_data(
    settings: TrainingConfig, sources: Sequence[Source], meanings: Meanings, card: Card
) -> TrainingData:
    recipe = settings.model_dump_json(exclude=NOT_TRAINING | {"data"})
    for source in sources:
        recipe += source.config.model_dump_json(exclude={"folder", "outlines"})
    recipe += " ".join(sorted(card.trained_on)) + _checked_truth(sources, meanings, card)

    def pieces(examples: Sequence[Example]) -> list[Piece]:
        return pieces_of(examples, card.mpp, settings.patch_px, meanings, card.normalise_stains)

    pools = {
        each.name: Pool.of(
            pieces(each.split.training), each.config.tumour_share, each.config.recolour
        )
        for each in sources
    }
    most_px = MOST_HELD_OUT_PX // min(len(sources), 4)
    images = {
        each.name: fixed_images(pieces(each.split.held_out), settings.window_px, most_px)
        for each in sources
    }

    def part(chosen: list[Source], kind: str) -> tuple[Pool, dict[str, list[LabelledImage]]]:
        weights = [each.config.weight for each in chosen]
        held_out = {each.name: images[each.name] for each in chosen if images[each.name]}
        if not held_out:
            raise UsageError(f"hold out some patients of a source with `organ: {kind}`")
        return Pool.mixed([pools[each.name] for each in chosen], weights), held_out

    labelled = [each for each in sources if each.config.teaches_members]
    data = meanings, *part(labelled, "own"), hashlib.sha256(recipe.encode()).hexdigest()
    if all(each.config.organ != "other" for each in sources):
        return TrainingData(*data)
    (own, ours), (foreign, theirs) = (
        part([each for each in sources if each.config.organ == kind], kind)
        for kind in ("own", "other")
    )
    flat = ([image for each in side.values() for image in each] for side in (ours, theirs))
    return TrainingData(*data, 1, own.cellular(), foreign.cellular(), *flat)


def _checked_truth(sources: Sequence[Source], meanings: Meanings, card: Card) -> str:
    """A digest of the labels, so that corrected ones never resume a checkpoint of the old."""
    digest, taught = hashlib.sha256(), set()
    for source in sources:
        for example in source.split.held_out:
            digest.update(_checked_labels(example, card).tobytes())
        for example in source.split.training:
            digest.update((labels := _checked_labels(example, card)).tobytes())
            taught |= meanings.classes_in(labels[0].astype("uint8"))
    if missing := [name for label, name in enumerate(card.classes) if label not in taught]:
        raise UsageError(f"the training images hold no pixel of the class '{missing[0]}'")
    return digest.hexdigest()


def _checked_labels(example: Example, card: Card) -> Array:
    with example.open_slide() as slide:
        try:
            require_fine_enough(slide.frame, "the model", card.mpp, COARSEST_SLIDE * card.mpp)
        except SlideError as error:
            raise UsageError(f"{example.path}: {error}") from error
    return np.stack(glance(example))
