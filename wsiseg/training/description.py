"""A model's card as far as it is known before training, so that a mistake in it costs no time."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from wsiseg.datasets.labelled import Dataset
from wsiseg.errors import UsageError
from wsiseg.models.card import Card, DomainCheck, tumour_names
from wsiseg.models.checker import SHRINK
from wsiseg.models.folder import Model
from wsiseg.training.config import TrainingConfig
from wsiseg.training.sources import Source

CLASS_KEYS = ("classes", "tumour_classes", "tumour_bed_classes")
COMPARTMENT_KEYS = (
    *("compartments", "adjoining_compartments", "stroma_compartments"),
    *("tells_muscle_apart", "marks_lumens"),
)


def first_card(
    settings: TrainingConfig, datasets: Sequence[Dataset], start: Model | None, path: Path
) -> Card:
    values: dict[str, Any] = {key: value for key, value in settings if key in Card.model_fields}
    if not settings.classes:
        origin = start.card if start and len(datasets) > 1 else datasets[0]
        values |= {key: getattr(origin, key) for key in CLASS_KEYS}
    elif settings.tumour_classes is None:
        values["tumour_classes"] = tumour_names(settings.classes)
    if start and start.card.classes == values["classes"] and not settings.compartments:
        values |= {key: getattr(start.card, key) for key in COMPARTMENT_KEYS}
    return Card.checked(values | {"activation": "none"}, path)


def with_sources(
    card: Card, settings: TrainingConfig, sources: Sequence[Source], start: Model | None
) -> Card:
    trained_on, held_out = (
        {
            each.fingerprint(): each.name
            for source in sources
            for each in getattr(source.split, side)
        }
        for side in ("training", "held_out")
    )
    if twice := sorted(trained_on.keys() & held_out.keys()):
        raise UsageError(f"{trained_on[twice[0]]} and {held_out[twice[0]]} are the same image")
    description = "; ".join(map(_described, sources))
    if start:
        description += f"; fine-tuned from {start.name} ({start.card.training_data})"
        trained_on, held_out = start.card.trained_on | trained_on, start.card.held_out | held_out
    known = {
        "training_data": description,
        "trained_on": trained_on,
        "held_out": held_out,
        "test_patients": {
            source.name: tuple(sorted({each.patient for each in source.split.test}))
            for source in sources
            if source.split.test
        },
        "domain_check": _domain_check(settings, sources) or (start and start.card.domain_check),
    }
    return card.model_copy(update=known)


def _described(source: Source) -> str:
    split = source.split
    text = f"{source.name}: {len(split.training)} images"
    if split.held_out:
        text += f", and {len(split.held_out)} of other patients held out"
    if split.test:
        text += f", with {len(split.test)} more left for testing"
    return text


def _domain_check(settings: TrainingConfig, sources: Sequence[Source]) -> DomainCheck | None:
    """Its cuts are set once there is a checker to judge the held-out patients."""
    foreign = [source for source in sources if source.config.organ == "other"]
    if not foreign:
        return None
    return DomainCheck(
        domain=settings.organ,
        encoder=settings.architecture.encoder,
        mpp=settings.mpp * SHRINK,
        slide_cut=0.5,
        area_cut=0.5,
        least_sure_um2=settings.least_sure_um2,
        foreign_cases=len({each.patient for source in foreign for each in source.split.training}),
    )
