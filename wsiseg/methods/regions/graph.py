"""A region adjacency graph, with merging and grey-level morphology on its nodes."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import coo_array, csr_array, eye_array
from scipy.sparse.csgraph import connected_components

from wsiseg.geometry import Array


@dataclass(frozen=True)
class Graph:
    """A node for each region. `links` is symmetric, and links each node to itself too."""

    links: csr_array
    areas: Array
    colours: Array

    @classmethod
    def of(cls, labels: Array, rgb: Array) -> Graph:
        """Node 0 stands for label 0, and has no neighbours."""
        sides = []
        for one, other in ((labels[1:], labels[:-1]), (labels[:, 1:], labels[:, :-1])):
            is_boundary = (one != other) & (one > 0) & (other > 0)
            sides.append((one[is_boundary], other[is_boundary]))
        one, other = np.hstack(sides)
        return cls._build(labels.ravel(), None, rgb.reshape(-1, 3), one, other)

    @classmethod
    def _build(
        cls, nodes: Array, areas: Array | None, totals: Array, one: Array, other: Array
    ) -> Graph:
        nodes = nodes.astype(np.intp)
        areas = np.bincount(nodes, areas)
        colours = np.transpose([np.bincount(nodes, channel) for channel in totals.T])
        links = _links(one, other, len(areas))
        links = links + links.T + eye_array(len(areas), dtype=bool)
        return cls(links, areas, colours / np.maximum(areas, 1)[:, None])

    @property
    def edges(self) -> tuple[Array, Array]:
        return np.arange(len(self.areas)).repeat(np.diff(self.links.indptr)), self.links.indices

    def merged(self, classes: Array) -> tuple[Graph, Array]:
        """Neighbours of one class become one node. Also gives each old node's new one."""
        one, other = self.edges
        alike = classes[one] == classes[other]
        links = _links(one[alike], other[alike], len(classes))
        _, nodes = connected_components(links, directed=False)
        totals = self.colours * self.areas[:, None]
        apart = nodes[one[~alike]], nodes[other[~alike]]
        return self._build(nodes, self.areas, totals, *apart), nodes

    def opening(self, values: Array) -> Array:
        return self._of_neighbours(np.maximum, self._of_neighbours(np.minimum, values))

    def closing(self, values: Array) -> Array:
        return self._of_neighbours(np.minimum, self._of_neighbours(np.maximum, values))

    def _of_neighbours(self, extreme: np.ufunc, values: Array) -> Array:
        return extreme.reduceat(values.take(self.links.indices), self.links.indptr[:-1])


def _links(one: Array, other: Array, count: int) -> csr_array:
    return coo_array((np.ones(len(one), bool), (one, other)), shape=(count, count)).tocsr()
