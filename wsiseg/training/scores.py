"""Scores of a network on held-out images, for choosing checkpoints and checking int8."""

from collections.abc import Callable, Sequence

import numpy as np

from wsiseg.datasets.labelled import LabelledImage
from wsiseg.geometry import Array
from wsiseg.models.card import FEATURE_CELL_PX

GLASS = 240
# From (N, 3, H, W) RGB in 0..1 to (N, C, H, W) probabilities.
Predict = Callable[[Array], Array]


def as_batch(images: Sequence[Array]) -> Array:
    return np.stack(images).transpose(0, 3, 1, 2).astype(np.float32) / np.float32(255)


def label_images(predict: Predict, images: Sequence[LabelledImage]) -> Array:
    """The labels of all the images' pixels in one row. Each image is laid on glass."""
    rows = []
    for image in images:
        height, width = image.labels.shape
        padding = [(0, -height % FEATURE_CELL_PX), (0, -width % FEATURE_CELL_PX), (0, 0)]
        batch = as_batch([np.pad(image.rgb, padding, constant_values=GLASS)])
        rows.append(predict(batch)[0, :, :height, :width].argmax(0).ravel())
    return np.concatenate(rows)


def dice(found: Array, truth: Array) -> float:
    total = int(found.sum() + truth.sum())
    return 2 * int((found & truth).sum()) / total if total else 1.0


def dice_scores(
    found: Array, images: Sequence[LabelledImage], tumour_labels: Sequence[int]
) -> dict[str, float]:
    """Pixel Dice, pooled over the images, of all that is not background and of tumour."""
    truth = np.concatenate([image.labels.ravel() for image in images])
    return {
        "pixel_dice": dice(found > 0, truth > 0),
        "tumour_dice": dice(np.isin(found, tumour_labels), np.isin(truth, tumour_labels)),
    }
