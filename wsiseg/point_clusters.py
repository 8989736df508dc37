"""Groups specks into clusters, and counts the most that share a square centimetre."""

from dataclasses import dataclass

import numpy as np

from wsiseg.geometry import Array

FEWEST_SPECKS = 3
# Any three specks that are linked so closely lie within one square centimetre.
LINK_UM = 4000.0
CENTIMETRE_UM = 10_000.0
DENSE_ABOVE_PER_CM2 = 15
# Between a cluster's specks and the line that is drawn around them.
OUTLINE_MARGIN_UM = 1500


@dataclass(frozen=True)
class Cluster:
    """`members` are places in the list of specks. The centre is the mean of theirs."""

    members: tuple[int, ...]
    x_um: float
    y_um: float
    specks_per_cm2: int

    @property
    def is_dense(self) -> bool:
        return self.specks_per_cm2 > DENSE_ABOVE_PER_CM2


def find_clusters(centres_um: Array, link_um: float = LINK_UM) -> list[Cluster]:
    """From the specks' (n, 2) x, y. The densest comes first."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components
    from scipy.spatial import KDTree

    # As precise as the stored table, so that the same clusters come from either.
    centres = centres_um.astype(np.float32).astype(float)
    pairs = KDTree(centres).query_pairs(link_um, output_type="ndarray")
    links = coo_array((np.ones(len(pairs)), pairs.T), shape=(len(centres),) * 2)
    _, groups = connected_components(links, directed=False)
    clusters = []
    for group in np.flatnonzero(np.bincount(groups) >= FEWEST_SPECKS):
        members = np.flatnonzero(groups == group)
        x_um, y_um = centres[members].mean(axis=0).tolist()
        clusters.append(Cluster(tuple(members.tolist()), x_um, y_um, most_in_cm2(centres[members])))
    return sorted(clusters, key=lambda each: (-each.specks_per_cm2, each.y_um, each.x_um))


def most_in_cm2(centres_um: Array) -> int:
    """In any upright square. The fullest one can be slid until a speck lies on two of its sides."""
    x, y = centres_um[np.argsort(centres_um[:, 1])].T
    most = 0
    for left in x:
        column = y[(x >= left) & (x <= left + CENTIMETRE_UM)]
        counts = np.searchsorted(column, column + CENTIMETRE_UM, "right") - np.arange(len(column))
        most = max(most, int(counts.max()))
    return most
