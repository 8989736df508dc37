"""`train` for `method: nuclei`: the refiner, fitted to the method's own masks of any H&E images."""

import logging
from itertools import pairwise
from pathlib import Path
from typing import Literal

import numpy as np
import torch
from pydantic import Field
from torch import nn

from wsiseg.errors import UsageError
from wsiseg.geometry import Array, Region
from wsiseg.methods.nuclei.contrast import haematoxylin_image, learn_levels
from wsiseg.methods.nuclei.method import NUCLEI_MPP
from wsiseg.methods.nuclei.refiner import (
    WEIGHTS_FILE,
    WIDTHS,
    Refiner,
    pixel_features,
    standardised,
)
from wsiseg.methods.nuclei.segmentation import find_nuclei
from wsiseg.records import Strict, read_yaml
from wsiseg.results.files import require_own_folder, write_whole
from wsiseg.slides.opening import open_slide
from wsiseg.stains import USUAL_GLASS, glass_colour

log = logging.getLogger(__name__)

# Of a larger image, a square this size in the middle serves.
LARGEST_SIDE_PX = 2048
DROPOUT = 0.05
DROPOUT_LAYERS = 3


class RefinerTraining(Strict):
    """The optimiser, its rate, the batch and the epochs are the paper's."""

    method: Literal["nuclei"]
    folder: Path
    # Which of the folder's files are images. They need no labels.
    pattern: str = "*"
    mpp: float | None = Field(None, gt=0)
    pixels: int = Field(40_000, ge=100)
    epochs: int = Field(30, gt=0)
    batch_size: int = Field(32, gt=0)
    learning_rate: float = Field(1e-3, gt=0)
    seed: int = Field(0, ge=0)


def train_refiner(config: str | Path, out: str | Path) -> Refiner:
    path, out = Path(config), Path(out)
    settings = RefinerTraining.checked(read_yaml(path), path)
    require_own_folder(out, (WEIGHTS_FILE,))
    folder = path.parent / settings.folder.expanduser()
    if not (files := sorted(folder.glob(settings.pattern))):
        raise UsageError(f"{path}: no file in {folder} matches '{settings.pattern}'")
    rng, each = np.random.default_rng(settings.seed), -(-settings.pixels // len(files))
    samples = [_own_examples(file, settings.mpp, each, rng) for file in files]
    features, in_nucleus = (np.concatenate(parts) for parts in zip(*samples, strict=True))
    if not in_nucleus.any():
        raise UsageError(f"{path}: the method finds no nuclei in these images to learn from")
    log.info(
        "%d pixels of %d images, %.0f%% in nuclei",
        len(features),
        len(files),
        100 * in_nucleus.mean(),
    )
    refiner = _fit(torch.from_numpy(features), torch.from_numpy(in_nucleus).float(), settings)
    out.mkdir(parents=True, exist_ok=True)
    write_whole(out / WEIGHTS_FILE, refiner.as_bytes())
    return refiner


def _own_examples(
    file: Path, mpp: float | None, count: int, rng: np.random.Generator
) -> tuple[Array, Array]:
    with open_slide(file, mpp) as slide:
        canvas = slide.grid(NUCLEI_MPP).region
        middle = Region(canvas.width // 2, canvas.height // 2, 0, 0).grown(LARGEST_SIDE_PX // 2)
        rgb = slide.read(middle & canvas, NUCLEI_MPP)
    levels = learn_levels([rgb], NUCLEI_MPP, glass_colour(rgb) or USUAL_GLASS)
    grey = haematoxylin_image(rgb, levels.stains, NUCLEI_MPP)
    chosen = np.unravel_index(rng.integers(grey.size, size=count), grey.shape)
    features = standardised(pixel_features(grey, NUCLEI_MPP)[chosen], levels)
    return features, find_nuclei(rgb, NUCLEI_MPP, levels)[chosen] > 0


def _fit(features: torch.Tensor, targets: torch.Tensor, settings: RefinerTraining) -> Refiner:
    torch.manual_seed(settings.seed)
    dense, network = [nn.Linear(*sizes) for sizes in pairwise(WIDTHS)], nn.Sequential()
    for number, layer in enumerate(dense[:-1]):
        network.extend([layer, nn.ReLU(), *[nn.Dropout(DROPOUT)] * (number < DROPOUT_LAYERS)])
    network.append(dense[-1])
    optimiser = torch.optim.Adam(network.parameters(), settings.learning_rate, fused=True)
    for _ in range(settings.epochs):
        for batch in torch.randperm(len(features)).split(settings.batch_size):
            log_odds = network(features[batch])[:, 0]
            optimiser.zero_grad()
            nn.functional.binary_cross_entropy_with_logits(log_odds, targets[batch]).backward()
            optimiser.step()
    return Refiner(
        tuple(torch.vstack([each.weight.T, each.bias]).detach().numpy() for each in dense)
    )
