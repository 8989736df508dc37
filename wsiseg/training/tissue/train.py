"""`train` for `method: tissue`: the detector of tissue and artefacts, from unlabelled slides."""

import hashlib
import json
import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal

import numpy as np
import torch
from pydantic import Field
from torch import Tensor
from torch.nn import functional as F

from wsiseg.engine.survey import survey_grid
from wsiseg.errors import UsageError
from wsiseg.methods.tissue.detector import (
    CARD_FILE,
    CELL_PX,
    CHANNELS,
    FINDINGS,
    GRAPH_FILE,
    STEP,
    Detector,
    load_detector,
)
from wsiseg.models.tracing import trace
from wsiseg.progress import OnProgress
from wsiseg.records import Strict, read_yaml
from wsiseg.results.files import require_own_folder, write_whole
from wsiseg.slides.opening import open_at
from wsiseg.stains import USUAL_GLASS, glass_colour
from wsiseg.training.config import folder_beside
from wsiseg.training.fit import Course, fit
from wsiseg.training.pool import Place
from wsiseg.training.tissue.labels import UNKNOWN, Overview, labelled
from wsiseg.training.tissue.network import DetectorNetwork
from wsiseg.training.tissue.scenes import draw_scene

log = logging.getLogger(__name__)

CHECKPOINT = "checkpoint.pt"
HELD_OUT_SCENES = 384
# Blur is only a suspicion until it is looked at closely, and ink and folds are rare.
WEIGHTS_OF_FINDINGS = (1, 2, 4, 3)
# The statistics of a few unlike scenes are noisy, so the last steps learn with fixed ones.
SETTLING_FROM = 0.62
LABELS = (
    "Model-labelled: rules of colour and contrast marked tissue and pen on each overview, and all "
    "other ink, blur, folds and stains were drawn by the program. No person labelled anything."
)


class Slides(Strict):
    name: str
    folder: Path
    # Patterns within the folder. A slide that is held out is never trained on.
    files: tuple[str, ...] = ("*",)
    held_out: tuple[str, ...] = ()
    leave_out: tuple[str, ...] = ()
    # For files that state none.
    mpp: float | None = Field(None, gt=0)
    h_and_e: bool = True
    # Whether they are H&E thumbnails with black, blue or green pen to learn from.
    pen: bool = False
    weight: float = Field(1, gt=0)


class DetectorTraining(Strict):
    method: Literal["tissue"]
    data: tuple[Slides, ...] = Field(min_length=1)
    patch_px: int = Field(160, gt=0, multiple_of=CELL_PX)
    batch_size: int = Field(12, ge=2)
    steps: int = Field(10_000, gt=0)
    checkpoint_every: int = Field(1000, gt=0)
    learning_rate: float = Field(4e-3, gt=0)
    seed: int = Field(0, ge=0)
    terms: str = "not stated"


def train_detector(config: str | Path, out: str | Path, on_progress: OnProgress) -> Detector:
    path, out = Path(config), Path(out)
    settings = DetectorTraining.checked(read_yaml(path), path)
    require_own_folder(out, (GRAPH_FILE, CARD_FILE, CHECKPOINT))
    splits = [_split(source, path) for source in settings.data]
    if not any(held_out for _, held_out in splits):
        raise UsageError(f"{path}: name some slides as `held_out`")
    card: dict[str, Any] = {"findings": FINDINGS, "labels": LABELS, "terms": settings.terms}
    for key, side in [("trained_on", 0), ("held_out", 1)]:
        card[key] = {it.name: [*own[side]] for it, own in zip(settings.data, splits, strict=True)}
    training, held_out = (_Scenes(settings, side) for side in zip(*splits, strict=True))
    torch.manual_seed(settings.seed)
    network = DetectorNetwork()
    recipe = settings.model_dump_json(exclude={"terms", "data"}) + json.dumps(card["trained_on"])
    out.mkdir(parents=True, exist_ok=True)
    course = _course(network, settings, recipe, training, held_out)
    fit(network, course, out / CHECKPOINT, lambda n: on_progress("training", n / settings.steps))
    card["held_out_dice"] = {name: round(dice, 3) for name, dice in course.score().items()}
    graph = trace(network.cpu(), settings.patch_px, ["chances"], CHANNELS)
    write_whole(out / GRAPH_FILE, graph.SerializeToString())
    write_whole(out / CARD_FILE, json.dumps(card, indent=1))
    return load_detector(out)


def _split(source: Slides, config: Path) -> tuple[dict[str, Path], dict[str, Path]]:
    """The files to train on and those held out, by their names within the folder."""
    folder = folder_beside(config, source.folder)

    def matching(patterns: Sequence[str]) -> set[Path]:
        return {file for pattern in patterns for file in folder.glob(pattern)}

    files, held_out = matching(source.files) - matching(source.leave_out), matching(source.held_out)
    if not files - held_out:
        raise UsageError(f"{config}: no file in {folder} is left to train on")
    training, others = (
        {file.relative_to(folder).as_posix(): file for file in sorted(side)}
        for side in (files - held_out, files & held_out)
    )
    return training, others


def _overview(file: Path, source: Slides) -> Overview:
    with open_at(file, None, source.mpp) as slide:
        grid = survey_grid(slide.frame)
        rgb = slide.read(grid.region, grid.mpp)
    return labelled(rgb, glass_colour(rgb) or USUAL_GLASS, grid.mpp, source.h_and_e, source.pen)


class _Scenes:
    def __init__(self, settings: DetectorTraining, files: Sequence[dict[str, Path]]) -> None:
        self._side, self._overviews, weights = settings.patch_px, [], []
        for source, own in zip(settings.data, files, strict=True):
            log.info("labelling %d of %s", len(own), source.name)
            self._overviews += [_overview(file, source) for file in own.values()]
            weights += [source.weight / len(own) for _ in own]
        self._shares = np.divide(weights, sum(weights))

    def batch(self, count: int, rng: np.random.Generator) -> tuple[Tensor, Tensor]:
        scenes = [draw_scene(self._overviews, self._shares, self._side, rng) for _ in range(count)]
        features, labels = (
            torch.from_numpy(np.stack(each)).permute(0, 3, 1, 2)
            for each in zip(*scenes, strict=True)
        )
        return features, labels


def _targets(labels: Tensor) -> tuple[Tensor, Tensor]:
    """For each of the network's answers, the share that is true, and whether that is known."""
    shares = F.avg_pool2d((labels == 1).float(), STEP)
    return shares, (F.avg_pool2d((labels == UNKNOWN).float(), STEP) == 0).float()


def _course(
    network: DetectorNetwork,
    settings: DetectorTraining,
    recipe: str,
    training: _Scenes,
    held_out: _Scenes,
) -> Course:
    def draw(rng: np.random.Generator, step: int, hard: Sequence[Place]) -> Sequence[Tensor]:
        return *training.batch(settings.batch_size, rng), torch.tensor(step / settings.steps)

    def loss(batch: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
        network.train(bool(batch[2] < SETTLING_FROM))
        logits, (shares, known) = network.logits(batch[0]).float(), _targets(batch[1])
        rare = logits.new_tensor(WEIGHTS_OF_FINDINGS).view(-1, 1, 1)
        wrong = F.binary_cross_entropy_with_logits(logits, shares, known, pos_weight=rare)
        return wrong * len(FINDINGS), torch.zeros(0, 4)

    features, labels = held_out.batch(HELD_OUT_SCENES, np.random.default_rng(0))

    @torch.no_grad()
    def score() -> dict[str, float]:
        device = next(network.eval().parameters()).device
        found = torch.cat([network(part.to(device)).cpu() > 0.5 for part in features.split(16)])
        shares, known = _targets(labels)
        both, each = ((known * it).sum((0, 2, 3)) for it in (found * shares, found + shares))
        return dict(zip(FINDINGS, (2 * both / each.clamp(1)).tolist(), strict=True))

    pace = settings.steps, settings.checkpoint_every, settings.learning_rate
    digest = hashlib.sha256(recipe.encode()).hexdigest()
    return Course(digest, (settings.seed, 0), *pace, draw, loss, score)
