"""Microcalcifications on a mammogram, as a plain function of an array."""

from dataclasses import dataclass

import numpy as np

from wsiseg.geometry import Array
from wsiseg.methods.calcifications import contrast
from wsiseg.methods.calcifications.breast import breast_mask, check_pixel_size
from wsiseg.methods.calcifications.settings import CalcificationSettings
from wsiseg.methods.calcifications.specks import Speck, centres_of, find_specks
from wsiseg.point_clusters import Cluster, find_clusters


@dataclass(frozen=True)
class Findings:
    breast: Array
    specks: list[Speck]
    clusters: list[Cluster]

    @property
    def labels(self) -> Array:
        """(y, x) int32: 0, or one more than the speck's place in the list."""
        labels = np.zeros(self.breast.shape, np.int32)
        for number, speck in enumerate(self.specks, 1):
            labels[speck.pixels[:, 1], speck.pixels[:, 0]] = number
        return labels


def find_calcifications(
    grey: Array,
    mpp: float,
    settings: CalcificationSettings | None = None,
    breast: Array | None = None,
) -> Findings:
    """Specks of 100 to 600 µm, and their clusters.

    `grey` is (y, x) of any depth, with dense tissue bright, and `mpp` is its µm/px. `breast` is
    where to look, and is found if not given. After "Comparative analysis of segmentation
    algorithms for the allocation of microcalcifications on mammograms".

    Examples
    --------
    >>> film = np.random.default_rng(1).normal(100, 1, (40, 40))
    >>> film[[10, 15, 20], [20, 26, 18]] += 40
    >>> found = find_calcifications(film, 200, breast=np.ones(film.shape, bool))
    >>> [cluster.specks_per_cm2 for cluster in found.clusters]
    [3]
    """
    if grey.ndim != 2 or not grey.size or not np.isfinite(grey).all():
        raise ValueError(f"a mammogram is a (y, x) array of finite values; got shape {grey.shape}")
    if breast is not None and breast.shape != grey.shape:
        raise ValueError(f"the breast mask is {breast.shape}, but the image is {grey.shape}")
    check_pixel_size(mpp)
    settings = settings or CalcificationSettings()
    breast = breast_mask(grey, mpp) if breast is None else np.ascontiguousarray(breast, bool)
    prepare = contrast.enhanced if settings.enhance else contrast.plain
    specks = find_specks(prepare(grey, mpp, breast), mpp, settings.algorithm, settings.threshold)
    return Findings(breast, specks, find_clusters(centres_of(specks)))
