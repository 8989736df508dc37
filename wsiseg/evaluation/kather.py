"""Figures on Kather's tiles: which are called tumour, and which compartment each is taken for."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from wsiseg.datasets.labelled import Dataset, Example
from wsiseg.evaluation.field_scores import AGREEMENT, ScoredField, figure_name, pool_fields
from wsiseg.evaluation.fields import FieldAnswer
from wsiseg.evaluation.mirroring import joined
from wsiseg.evaluation.outputs import Scores
from wsiseg.evaluation.parallel import in_parallel
from wsiseg.evaluation.ratios import summed
from wsiseg.geometry import Region
from wsiseg.methods.network import NetworkMethod
from wsiseg.models.card import SCOUT_STEP
from wsiseg.progress import OnProgress

# It holds scattered tumour cells, so neither answer is wrong.
UNDECIDED = "complex stroma"
FOUND, FALSE = "tumour_tiles_found", "other_tiles_called_tumour"
COMPARTMENT = "commonest_compartment"


def score_kather(
    dataset: Dataset,
    examples: Sequence[Example],
    method: NetworkMethod,
    workers: int | None,
    on_progress: OnProgress,
) -> Scores:
    regions = defaultdict(list)
    for example in sorted(examples, key=lambda each: each.tile or ()):
        regions[example.tile.region if example.tile else example.name].append(example)
    score = partial(_scored_region, dataset, method)
    scored = in_parallel(score, list(regions.items()), workers, on_progress)
    tiles = [tile for region in scored for tile in region]
    shown = replace(dataset, classes=("other", *dataset.tumour_classes))
    scores = pool_fields(shown, tiles, "regions of neighbouring tiles")
    return replace(
        scores,
        figures=scores.led_by([FOUND, FALSE]),
        counts=summed(tile.ratios for tile in tiles),
        compartments=_by_compartment(tiles),
    )


def _scored_region(
    dataset: Dataset, method: NetworkMethod, region: tuple[str, list[Example]]
) -> list[ScoredField]:
    (name, examples), card = region, method.model.card
    slide, parts = joined(
        examples, card.window_px * card.mpp * (SCOUT_STEP if method.running.scout else 1)
    )
    answer = FieldAnswer(method, slide, Region.around(parts))
    finer = next((it for it in method.layers if it.role == "compartments"), None)
    tiles = []
    for example, part in zip(examples, parts, strict=True):
        tumour = np.isin(answer.labels(method.name, part), card.tumour_labels)
        share, is_tumour = float(tumour.mean()), example.group in dataset.tumour_classes
        is_called = share > 0.5
        ratios = {figure_name(example.group, "called_tumour"): (int(is_called), 1)}
        if example.group != UNDECIDED:
            ratios[FOUND if is_tumour else FALSE] = int(is_called), 1
        columns: dict[str, object] = {
            "tumour_share": share,
            "called_tumour": is_called,
            AGREEMENT: share if is_tumour else 1 - share,
        }
        if finer:
            commonest = np.bincount(answer.labels(finer.name, part).ravel()).argmax()
            columns[COMPARTMENT] = finer.classes[int(commonest)]
        truth = np.full(part.shape, is_tumour, np.uint8)
        tiles.append(ScoredField(example, truth, tumour.view(np.uint8), ratios, columns, name))
    return tiles


def _by_compartment(tiles: Sequence[ScoredField]) -> dict[str, dict[str, int]]:
    """By class, how many of its tiles have each compartment as their commonest."""
    pairs = Counter(
        (tile.example.group, tile.columns[COMPARTMENT])
        for tile in tiles
        if COMPARTMENT in tile.columns
    )
    names = sorted({name for _, name in pairs})
    return {group: {name: pairs[group, name] for name in names} for group, _ in pairs}
