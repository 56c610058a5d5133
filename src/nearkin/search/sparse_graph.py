"""Neighbours read off a sparse matrix of distances, where a row that is not stored is far."""

from typing import Any, Literal

import numpy as np

from nearkin.search import validation
from nearkin.search.execution.radius import nearest_first
from nearkin.search.results import Neighbors, RadiusNeighbors


class GraphIndex:
    """Like `Index` with "precomputed", for rows and queries that may be sparse graphs."""

    def __init__(self, graph: Any) -> None:
        """Dense distances have been checked, and serve only to say how many rows there are."""
        self._source = _checked(graph, "X") if validation.is_sparse(graph) else graph
        validation.check_square(self._source)
        self._allowed = np.ones(self._source.shape[0], bool)

    def _restrict(self, mask: np.ndarray) -> None:
        self._allowed = mask

    def query(self, Q: Any, k: int) -> Neighbors:
        graph = self._graph(Q)
        offsets, distances, indices = self._sorted(graph, np.inf, Q is None, "distance")
        # A graph's own rows hold one entry more, for themselves.
        stored = np.minimum(np.diff(graph.indptr), np.diff(offsets) + (Q is None))
        if stored.min() < k + (Q is None):
            raise ValueError(
                f"{k + (Q is None)} neighbors per samples are required, but some samples have only "
                f"{stored.min()}, such as row {stored.argmin()}; build the graph with more"
            )
        places = offsets[:-1, None] + np.arange(k)
        return Neighbors(distances[places], indices[places])

    def query_radius(
        self, Q: Any, radius: Any, *, order: Literal["distance", "row"] = "distance"
    ) -> RadiusNeighbors:
        graph = self._graph(Q)
        radii = validation.as_radii(radius, graph.shape[0], signed=False)
        return self._sorted(graph, np.repeat(radii, np.diff(graph.indptr)), Q is None, order)

    def _graph(self, Q: Any) -> Any:
        if Q is None:
            return self._source
        graph = (
            Q if validation.is_sparse(Q) else _full(validation.as_queries(Q, len(self._allowed)))
        )
        return validation.as_queries(_checked(graph, "Q"), len(self._allowed))

    def _sorted(self, graph: Any, limits: Any, stored: bool, order: str) -> RadiusNeighbors:
        owners = np.repeat(np.arange(graph.shape[0]), np.diff(graph.indptr))
        kept = (graph.data <= limits) & self._allowed[graph.indices]
        if stored:
            kept &= graph.indices != owners
        owners = owners[kept]
        distances = graph.data[kept]
        indices = graph.indices[kept].astype(np.int64)
        offsets = np.searchsorted(owners, np.arange(graph.shape[0] + 1))
        found = RadiusNeighbors(offsets, distances, indices)
        return nearest_first(found) if order == "distance" else found


def _checked(graph: Any, name: str) -> Any:
    if graph.format not in ("csr", "csc", "coo", "lil"):
        raise TypeError(
            f"the sparse format {graph.format!r} is not supported due to its handling of "
            "explicit zeros"
        )
    graph = validation.as_sparse_rows(graph, name)
    if graph.nnz and graph.data.min() < 0:
        place = graph.data.argmin()
        row = np.searchsorted(graph.indptr, place, side="right") - 1
        raise validation.negative_distance(name, graph.data[place], row, graph.indices[place])
    return graph


def _full(distances: np.ndarray) -> Any:
    """A dense block as a graph that stores every entry, zeros too."""
    from scipy.sparse import csr_array

    count, columns = distances.shape
    layout = (np.tile(np.arange(columns), count), np.arange(count + 1) * columns)
    return csr_array((distances.astype(np.float64).ravel(), *layout), distances.shape)
