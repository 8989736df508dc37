"""`train` for `method: glands`: from a YAML file to a classifier's folder."""

import logging
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Literal

import numpy as np
from pydantic import Field

from wsiseg.datasets.catalogue import DataConfig, load_dataset
from wsiseg.datasets.labelled import IGNORE, Example
from wsiseg.errors import UsageError
from wsiseg.evaluation.metrics import dice
from wsiseg.methods.glands.classifier import (
    ARRAYS_FILE,
    CARD_FILE,
    Classifier,
    FeatureKind,
    GlandCard,
)
from wsiseg.methods.glands.probability import gland_probability
from wsiseg.records import Strict, read_yaml
from wsiseg.results.files import require_own_folder, write_whole
from wsiseg.training.gland_fitting import (
    GlandImage,
    examples_of,
    fit_palette,
    fit_trees,
    with_copies,
)
from wsiseg.training.split import split_by_patient

log = logging.getLogger(__name__)

TILE_PX = 512


class GlandTraining(Strict):
    method: Literal["glands"]
    # Every class but the background counts as gland.
    data: DataConfig
    mpp: float = Field(1.24, gt=0)
    features: tuple[FeatureKind, ...] = Field(
        ("scattering", "colour", "surroundings"), min_length=1
    )
    classifier: Literal["boosted", "tree"] = "boosted"
    rounds: int = Field(300, gt=0)
    # Turned and restained copies of each image.
    copies: int = Field(3, ge=0, le=7)
    # Large images give a random choice of tiles, which bounds time and memory.
    most_tiles: int = Field(400, gt=0)
    seed: int = Field(0, ge=0)
    valid_for: str = "not stated"
    terms: str = "not stated"


def train_glands(config: str | Path, out: str | Path) -> Classifier:
    """Score a classifier on held-out patients, then fit it again with them and write that one."""
    path, out = Path(config), Path(out)
    settings = GlandTraining.checked(read_yaml(path), path)
    require_own_folder(out, (ARRAYS_FILE, CARD_FILE))
    data = settings.data
    if data.folder is None or data.kind == "drawn":
        raise UsageError(f"{path}: data: say which `folder` holds the labelled images")
    dataset = load_dataset(
        data.kind, path.parent / data.folder.expanduser(), "train", data.mpp, data
    )
    split = split_by_patient(dataset, data, settings.seed)
    training, held_out = (gland_images(part, settings) for part in (split.training, split.held_out))
    about = f"{dataset.description}: {len(split.training) + len(split.held_out)} images"
    log.info("%s, of which %d are held out at first", about, len(split.held_out))
    score = pixel_dice(fit_classifier(training, settings, about), held_out)
    log.info("pixel Dice on the held-out patients: %.3f; now fitting to all", score)
    classifier = fit_classifier([*training, *held_out], settings, about, round(score, 4))
    out.mkdir(parents=True, exist_ok=True)
    for name, content in classifier.files().items():
        write_whole(out / name, content)
    return classifier


def gland_images(examples: Sequence[Example], settings: GlandTraining) -> list[GlandImage]:
    tiles = []
    for example in examples:
        with example.open_slide() as slide:
            tiles += [(example, tile) for tile in slide.grid(settings.mpp).region.split(TILE_PX)]
    chosen = np.random.default_rng(settings.seed).permutation(len(tiles))[: settings.most_tiles]
    images = (tiles[n][0].read(settings.mpp, tiles[n][1]) for n in sorted(chosen))
    return [
        GlandImage(each.rgb, (each.labels > 0) & (each.labels != IGNORE), each.labels != IGNORE)
        for each in images
    ]


def fit_classifier(
    images: Sequence[GlandImage], settings: GlandTraining, about: str, score: float | None = None
) -> Classifier:
    copies = list(with_copies(images, settings.copies, settings.seed))
    palette = fit_palette(copies, settings.seed)
    examples = [examples_of(image, palette, settings.features) for image in copies]
    rows, is_gland = (np.concatenate(parts) for parts in zip(*examples, strict=True))
    trees = fit_trees(rows, is_gland, settings.classifier, settings.rounds, settings.seed)
    card = GlandCard(
        **settings.model_dump(include=set(GlandCard.model_fields)),
        training_data=about,
        held_out_scores={} if score is None else {"pixel_dice": score},
    )
    return Classifier(card, palette, trees)


def pixel_dice(classifier: Classifier, images: Iterable[GlandImage]) -> float:
    pairs = [
        (gland_probability(each.rgb, classifier.card.mpp, classifier) > 0.5, each)
        for each in images
    ]
    found = np.concatenate([mask[each.known] for mask, each in pairs])
    return dice(found, np.concatenate([each.glands[each.known] for _, each in pairs]))
