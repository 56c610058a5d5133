"""scikit-learn's methods for finding neighbours, as arrays and as graphs."""

import numbers
from typing import Any

import numpy as np
import scipy.sparse
from sklearn import get_config

from nearkin.estimators.base import NeighborsBase
from nearkin.learn.ballots import split
from nearkin.runtime.tensors import to_host
from nearkin.search.alignment import check_same_rows, row_index


def _graph(
    offsets: np.ndarray, distances: np.ndarray, indices: np.ndarray, mode: str, rows: int
) -> Any:
    kind = (
        scipy.sparse.csr_array
        if get_config()["sparse_interface"] == "sparray"
        else scipy.sparse.csr_matrix
    )
    values = distances if mode == "distance" else np.ones(len(indices))
    return kind((values, indices, offsets), shape=(len(offsets) - 1, rows))


def _check_mode(mode: str) -> None:
    if mode not in ("connectivity", "distance"):
        raise ValueError(
            'Unsupported mode, must be one of "connectivity", or "distance" '
            f'but got "{mode}" instead'
        )


class KNeighborsMixin(NeighborsBase):
    n_neighbors: int

    def _checked_k(self, k: Any, queries: Any) -> int:
        k = self.n_neighbors if k is None else k
        if type(k) is not int and not isinstance(k, numbers.Integral):
            raise (ValueError if isinstance(k, numbers.Real) and k <= 0 else TypeError)(
                f"n_neighbors must be a whole number from 1, not {k!r}"
            )
        k = int(k)
        if not 0 < k <= self._voters - (queries is None):
            count = self.n_samples_fit_ if queries is None else queries.shape[0]
            raise ValueError(
                f"Expected 0 < n_neighbors {'<' if queries is None else '<='} n_samples_fit, but "
                f"n_neighbors = {k}, n_samples_fit = {self._voters}, n_samples = {count}"
                + " (rows of weight 0 are not counted)"
                * (self._allowed is not None)
            )
        return k

    def kneighbors(
        self, X: Any = None, n_neighbors: int | None = None, return_distance: bool = True
    ) -> Any:
        """The distances to each query's nearest rows and their numbers, or the numbers alone.

        With `X=None` the queries are the fitted rows, and each is left out of its own answer.
        """
        distances, indices = self._delivered(list(self._nearest(X, n_neighbors)), X)
        return (distances, indices) if return_distance else indices

    def _nearest(self, X: Any, n_neighbors: int | None) -> Any:
        index, queries = self._search(X)
        return index.query(queries, self._checked_k(n_neighbors, queries))

    def kneighbors_graph(
        self, X: Any = None, n_neighbors: int | None = None, mode: str = "connectivity"
    ) -> Any:
        """The same as a sparse matrix of ones or, with `mode="distance"`, of distances."""
        _check_mode(mode)
        distances, indices = map(to_host, self._nearest(X, n_neighbors))
        offsets = np.arange(len(indices) + 1) * indices.shape[1]
        return _graph(offsets, distances.ravel(), indices.ravel(), mode, self.n_samples_fit_)


class RadiusNeighborsMixin(NeighborsBase):
    radius: float

    def _within(self, X: Any, radius: Any, sort_results: bool) -> Any:
        index, queries = self._search(X)
        radius = self.radius if radius is None else radius
        check_same_rows(row_index(X), radius=radius)
        found = index.query_radius(queries, radius, order="distance" if sort_results else "row")
        return map(to_host, found)

    def radius_neighbors(
        self,
        X: Any = None,
        radius: Any = None,
        return_distance: bool = True,
        sort_results: bool = False,
    ) -> Any:
        """For each query, an array of the distances within the radius and one of their rows.

        The radius is inclusive. Rows come in their own order or, with `sort_results`, nearest
        first. With `X=None` the queries are the fitted rows, each left out of its own answer.
        """
        if sort_results and not return_distance:
            raise ValueError("return_distance must be True for sort_results=True")
        offsets, distances, indices = self._within(X, radius, sort_results)
        distances, indices = self._delivered([distances, indices], X)
        return (
            (split(offsets, distances), split(offsets, indices))
            if return_distance
            else split(offsets, indices)
        )

    def radius_neighbors_graph(
        self,
        X: Any = None,
        radius: Any = None,
        mode: str = "connectivity",
        sort_results: bool = False,
    ) -> Any:
        """The same as a sparse matrix of ones or, with `mode="distance"`, of distances."""
        _check_mode(mode)
        offsets, distances, indices = self._within(X, radius, sort_results and mode == "distance")
        return _graph(offsets, distances, indices, mode, self.n_samples_fit_)
