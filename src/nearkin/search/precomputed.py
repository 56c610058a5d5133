"""Search distances as scikit-learn takes them: dense, or as a graph that lists the near rows."""

from typing import Any

import numpy as np

from nearkin.search import validation
from nearkin.search.execution.radius import nearest_first
from nearkin.search.options import IndexOptions
from nearkin.search.protocol import Order, Search
from nearkin.search.results import Neighbors, RadiusNeighbors
from nearkin.search.snapshot import Snapshot


class PrecomputedSearch(Search):
    def __init__(self, rows: Any, dense: Search | None, mask: np.ndarray | None = None) -> None:
        """`dense` searches the rows unless they are a graph, and answers queries that are none."""
        self._rows, self._dense = rows, dense
        self._allowed = np.ones(rows.shape[0], bool) if mask is None else mask
        self.size = int(np.count_nonzero(self._allowed))

    @classmethod
    def of(cls, X: Any, options: IndexOptions, *, copy: bool) -> "PrecomputedSearch":
        if not validation.is_sparse(X):
            dense = Snapshot.of(X, options, copy=copy)
            return cls(dense.rows, dense)
        validation.check_square(graph := _checked(X, "X"))
        return cls(graph, None)

    @property
    def rows(self) -> Any:
        return self._rows

    def restricted(self, mask: np.ndarray | None) -> Search:
        return PrecomputedSearch(self._rows, self._dense and self._dense.restricted(mask), mask)

    def most_neighbors(self, Q: Any) -> int:
        if not validation.is_sparse(Q):
            return self.size
        return int(np.diff(self.query_radius(Q, np.inf, order="row").offsets).min())

    def query(self, Q: Any, k: int) -> Neighbors:
        if self._dense and not validation.is_sparse(Q):
            return self._dense.query(Q, k)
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

    def query_radius(self, Q: Any, radius: Any, *, order: Order = "distance") -> RadiusNeighbors:
        if self._dense and not validation.is_sparse(Q):
            return self._dense.query_radius(Q, radius, order=order)
        graph = self._graph(Q)
        radii = validation.as_radii(radius, graph.shape[0], signed=False)
        return self._sorted(graph, np.repeat(radii, np.diff(graph.indptr)), Q is None, order)

    def _graph(self, Q: Any) -> Any:
        if Q is None:
            return self._rows
        graph = (
            Q if validation.is_sparse(Q) else _full(validation.as_queries(Q, len(self._allowed)))
        )
        return validation.as_queries(_checked(graph, "Q"), len(self._allowed))

    def _sorted(self, graph: Any, limits: Any, stored: bool, order: str) -> RadiusNeighbors:
        found = RadiusNeighbors(graph.indptr, graph.data, graph.indices.astype(np.int64))
        kept = (found.distances <= limits) & self._allowed[found.indices]
        found = found.only(kept & (found.indices != found.owners) if stored else kept)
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
    """Return a dense block as a graph that stores every entry, zeros too."""
    from scipy.sparse import csr_array

    count, columns = distances.shape
    layout = (np.tile(np.arange(columns), count), np.arange(count + 1) * columns)
    return csr_array((distances.astype(np.float64).ravel(), *layout), distances.shape)
