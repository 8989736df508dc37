"""A region adjacency graph, with grey-level morphology on its nodes."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import coo_array, csr_array, eye_array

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
        nodes = labels.ravel().astype(np.intp)
        areas = np.bincount(nodes)
        colours = np.transpose([np.bincount(nodes, channel) for channel in rgb.reshape(-1, 3).T])
        count = len(areas)
        links = coo_array((np.ones(len(one), bool), (one, other)), shape=(count, count)).tocsr()
        links = links + links.T + eye_array(count, dtype=bool)
        return cls(links, areas, colours / np.maximum(areas, 1)[:, None])

    def opening(self, values: Array) -> Array:
        return self._of_neighbours(np.maximum, self._of_neighbours(np.minimum, values))

    def closing(self, values: Array) -> Array:
        return self._of_neighbours(np.minimum, self._of_neighbours(np.maximum, values))

    def _of_neighbours(self, extreme: np.ufunc, values: Array) -> Array:
        return extreme.reduceat(values.take(self.links.indices), self.links.indptr[:-1])
