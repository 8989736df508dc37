"""Fits a palette and trees to superpixels of labelled images."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.cluster import KMeans
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.tree import DecisionTreeClassifier

from wsiseg.errors import UsageError
from wsiseg.geometry import Array
from wsiseg.methods.glands.classifier import PALETTE_BITS, Trees
from wsiseg.methods.glands.probability import chances_of, superpixels_of
from wsiseg.stains import REFERENCE, from_density, optical_density

WHITE = (255, 255, 255)
COLOURS = 24
PALETTE_SAMPLE_PX = 50_000
# The spread of the logarithm of each stain's strength, in copies of the training images.
STAIN_JITTER = 0.15
SMALLEST_LEAF = 60
SMALLEST_SINGLE_TREE_LEAF = 200


@dataclass(frozen=True)
class GlandImage:
    """At the working resolution. Masks mark the glands, and the pixels that have a label at all."""

    rgb: Array
    glands: Array
    known: Array


def with_copies(images: Sequence[GlandImage], copies: int, seed: int) -> Iterator[GlandImage]:
    """Each image, and copies of it that are turned, mirrored and stained differently."""
    rng = np.random.default_rng(seed)
    for image in images:
        yield image
        for turns in rng.permutation(np.arange(1, 8))[:copies]:
            rgb, glands, known = (
                np.ascontiguousarray(np.rot90(each, turns)[:: -1 if turns > 3 else 1])
                for each in (image.rgb, image.glands, image.known)
            )
            yield GlandImage(_restained(rgb, rng), glands, known)


def _restained(rgb: Array, rng: np.random.Generator) -> Array:
    colours = REFERENCE.mixing * rng.lognormal(0, STAIN_JITTER / 2, (3, 2))
    strengths = rng.lognormal(0, STAIN_JITTER, 2) * rng.lognormal(0, STAIN_JITTER / 2)
    change = np.eye(3) + (colours * strengths - REFERENCE.mixing) @ REFERENCE.unmixing
    return from_density(optical_density(rgb, WHITE), change, WHITE)


def fit_palette(images: Sequence[GlandImage], seed: int) -> Array:
    """The nearest of COLOURS typical colours, for every cell of the RGB cube."""
    step = 1 + sum(image.known.size for image in images) // PALETTE_SAMPLE_PX
    pixels = np.concatenate([image.rgb.reshape(-1, 3)[::step] for image in images])
    colours = min(COLOURS, len(np.unique(pixels, axis=0)))
    clusters = KMeans(colours, n_init=1, random_state=seed).fit(pixels.astype(float))
    cube = (2**PALETTE_BITS,) * 3
    centres = (np.indices(cube).reshape(3, -1).T + 0.5) * 256 / cube[0]
    return np.asarray(clusters.predict(centres).reshape(cube), np.uint8)


def examples_of(image: GlandImage, palette: Array, features: Sequence[str]) -> tuple[Array, Array]:
    """The features of each superpixel that is mostly labelled, and whether most of it is gland."""
    superpixels = superpixels_of(image.rgb, palette)
    labels = superpixels.labels[: image.rgb.shape[0], : image.rgb.shape[1]]
    size, known, glands = (
        np.bincount(chosen, minlength=superpixels.count)
        for chosen in (superpixels.labels.ravel(), labels[image.known], labels[image.glands])
    )
    return superpixels.features(features)[2 * known > size], (2 * glands > known)[2 * known > size]


def fit_trees(rows: Array, is_gland: Array, kind: str, rounds: int, seed: int) -> Trees:
    if is_gland.all() or not is_gland.any():
        raise UsageError("the training images must show both glands and other tissue")
    if kind == "tree":
        model = DecisionTreeClassifier(
            min_samples_leaf=SMALLEST_SINGLE_TREE_LEAF, random_state=seed
        )
        trees = _single_tree(model.fit(rows, is_gland).tree_)
    else:
        model = HistGradientBoostingClassifier(
            max_iter=rounds,
            max_bins=63,
            max_features=0.3,
            min_samples_leaf=SMALLEST_LEAF,
            early_stopping=False,
            random_state=seed,
        )
        trees = _boosted_trees(model.fit(rows, is_gland))
    # The boosted trees come from private attributes, which a new scikit-learn may change.
    sample = rows[:: 1 + len(rows) // 2000]
    if not np.allclose(chances_of(sample, trees), model.predict_proba(sample)[:, 1], atol=2e-3):
        raise RuntimeError("the exported trees do not answer as scikit-learn's do")
    return trees


def _single_tree(tree: Any) -> Trees:
    chances = tree.value[:, 0, 1].clip(1e-3, 1 - 1e-3)
    is_leaf = tree.children_left < 0
    return Trees(
        roots=np.zeros(1, np.int32),
        features=np.where(is_leaf, -1, tree.feature).astype(np.int32),
        values=np.where(is_leaf, np.log(chances / (1 - chances)), tree.threshold),
        children=np.column_stack([tree.children_left, tree.children_right]).astype(np.int32),
    )


def _boosted_trees(model: Any) -> Trees:
    each = [predictor.nodes for [predictor] in model._predictors]
    sizes, nodes = [len(own) for own in each], np.concatenate(each)
    roots = np.cumsum([0, *sizes[:-1]])
    leaves = nodes["value"] + model._baseline_prediction.item() / len(each)
    children = np.column_stack([nodes["left"], nodes["right"]]) + roots.repeat(sizes)[:, None]
    return Trees(
        roots=roots.astype(np.int32),
        features=np.where(nodes["is_leaf"], -1, nodes["feature_idx"]).astype(np.int32),
        values=np.where(nodes["is_leaf"], leaves, nodes["num_threshold"]),
        children=children.astype(np.int32),
    )
