"""scikit-learn's methods for finding neighbours, as arrays and as graphs."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array, csr_matrix
from sklearn import get_config

from nearkin.estimators.arrays import ArrayEstimator
from nearkin.neighbors.ballots import split
from nearkin.neighbors.model import Model
from nearkin.runtime.tensors import to_host
from nearkin.search.alignment import check_same_rows, row_index
from nearkin.search.protocol import Order
from nearkin.search.results import Neighbors
from nearkin.storage import format3

Graph: TypeAlias = csr_matrix | csr_array


def _graph(offsets: np.ndarray, distances: Any, indices: Any, mode: str, rows: int) -> Graph:
    kind = csr_array if get_config()["sparse_interface"] == "sparray" else csr_matrix
    values = distances if mode == "distance" else np.ones(len(indices))
    return kind((values, indices, offsets), shape=(len(offsets) - 1, rows))


def _check_mode(mode: str) -> None:
    if mode not in ("connectivity", "distance"):
        raise ValueError(
            'Unsupported mode, must be one of "connectivity", or "distance" '
            f'but got "{mode}" instead'
        )


class KNeighborsMixin(ArrayEstimator):
    n_neighbors: int

    def _saved(self, settings: dict[str, Any]) -> tuple[dict[str, Any], int]:
        """Earlier formats know no recall."""
        if settings["recall"] is not None:
            return settings, format3.VERSION
        return super()._saved({n: value for n, value in settings.items() if n != "recall"})

    def kneighbors(
        self, X: Any = None, n_neighbors: int | None = None, return_distance: bool = True
    ) -> tuple[NDArray[np.float64], NDArray[np.int64]] | NDArray[np.int64]:
        """Find each query's nearest fitted rows. Equal distances go to the lower row.

        Parameters
        ----------
        X : array-like of shape (queries, columns), optional
            By default the fitted rows, each left out of its own answer.
        n_neighbors : int, optional
            By default, the estimator's own.
        return_distance : bool, default=True
            If False, only the indices are returned.

        Returns
        -------
        distances, indices : ndarray of shape (queries, n_neighbors)
            The neighbours, nearest first.

        Raises
        ------
        ValueError
            If the rows do not have the fitted columns, or too few rows are fitted.

        Examples
        --------
        >>> import nearkin
        >>> model = nearkin.NearestNeighbors(n_neighbors=2, radius=2).fit([[0], [1], [8], [9]])
        >>> model.kneighbors([[7]], return_distance=False).tolist()
        [[2, 3]]
        """
        model = self._fitted_model()
        distances, indices = self._delivered(model, list(self._nearest(model, X, n_neighbors)), X)
        return (distances, indices) if return_distance else indices

    def _nearest(self, model: Model, X: Any, k: int | None) -> Neighbors:
        queries = self._inputs(model, X)
        k = model.pool.checked_k(self.n_neighbors if k is None else k, queries)
        return model.pool.search.query(queries, k)

    def kneighbors_graph(
        self, X: Any = None, n_neighbors: int | None = None, mode: str = "connectivity"
    ) -> Graph:
        """Find each query's nearest fitted rows, as a sparse matrix.

        Parameters
        ----------
        X : array-like of shape (queries, columns), optional
            By default the fitted rows, each left out of its own answer.
        n_neighbors : int, optional
            By default, the estimator's own.
        mode : {"connectivity", "distance"}, default="connectivity"
            Whether the entries are ones or distances.

        Returns
        -------
        sparse matrix of shape (queries, fitted rows)
            A row for each query, in compressed rows.

        Raises
        ------
        ValueError
            If the rows do not have the fitted columns, or too few rows are fitted.

        Examples
        --------
        >>> import nearkin
        >>> model = nearkin.NearestNeighbors(n_neighbors=2, radius=2).fit([[0], [1], [8], [9]])
        >>> model.kneighbors_graph([[7]], mode="distance").toarray().tolist()
        [[0.0, 0.0, 1.0, 2.0]]
        """
        _check_mode(mode)
        model = self._fitted_model()
        distances, indices = map(to_host, self._nearest(model, X, n_neighbors))
        offsets = np.arange(len(indices) + 1) * indices.shape[1]
        return _graph(offsets, distances.ravel(), indices.ravel(), mode, model.pool.row_count)


class RadiusNeighborsMixin(ArrayEstimator):
    radius: float

    def _within(self, model: Model, X: Any, radius: Any, sort_results: bool) -> Any:
        queries, radius = self._inputs(model, X), self.radius if radius is None else radius
        check_same_rows(row_index(X), radius=radius)
        order: Order = "distance" if sort_results else "row"
        return map(to_host, model.pool.search.query_radius(queries, radius, order=order))

    def radius_neighbors(
        self,
        X: Any = None,
        radius: Any = None,
        return_distance: bool = True,
        sort_results: bool = False,
    ) -> tuple[NDArray[np.object_], NDArray[np.object_]] | NDArray[np.object_]:
        """Find the fitted rows within a radius of each query, those exactly at it included.

        Parameters
        ----------
        X : array-like of shape (queries, columns), optional
            By default the fitted rows, each left out of its own answer.
        radius : float or array-like, optional
            One number, or one for each query. By default, the estimator's own.
        return_distance : bool, default=True
            If False, only the indices are returned.
        sort_results : bool, default=False
            Whether each query's rows come nearest first, and not in their own order.

        Returns
        -------
        distances, indices : ndarray of objects, of shape (queries,)
            An array for each query.

        Raises
        ------
        ValueError
            If the rows do not have the fitted columns, or a radius is negative.

        Examples
        --------
        >>> import nearkin
        >>> model = nearkin.NearestNeighbors(n_neighbors=2, radius=2).fit([[0], [1], [8], [9]])
        >>> model.radius_neighbors([[7]], return_distance=False)[0].tolist()
        [2, 3]
        """
        if sort_results and not return_distance:
            raise ValueError("return_distance must be True for sort_results=True")
        model = self._fitted_model()
        offsets, *found = self._within(model, X, radius, sort_results)
        distances, indices = self._delivered(model, found, X)
        if return_distance:
            return split(offsets, distances), split(offsets, indices)
        return split(offsets, indices)

    def radius_neighbors_graph(
        self,
        X: Any = None,
        radius: Any = None,
        mode: str = "connectivity",
        sort_results: bool = False,
    ) -> Graph:
        """Find the fitted rows within a radius of each query, as a sparse matrix.

        Parameters
        ----------
        X : array-like of shape (queries, columns), optional
            By default the fitted rows, each left out of its own answer.
        radius : float or array-like, optional
            One number, or one for each query. By default, the estimator's own.
        mode : {"connectivity", "distance"}, default="connectivity"
            Whether the entries are ones or distances.
        sort_results : bool, default=False
            Whether each query's rows come nearest first, and not in their own order.

        Returns
        -------
        sparse matrix of shape (queries, fitted rows)
            A row for each query, in compressed rows.

        Raises
        ------
        ValueError
            If the rows do not have the fitted columns, or a radius is negative.

        Examples
        --------
        >>> import nearkin
        >>> model = nearkin.NearestNeighbors(n_neighbors=2, radius=2).fit([[0], [1], [8], [9]])
        >>> model.radius_neighbors_graph([[7]]).toarray().tolist()
        [[0.0, 0.0, 1.0, 1.0]]
        """
        _check_mode(mode)
        model = self._fitted_model()
        offsets, distances, indices = self._within(
            model, X, radius, sort_results and mode == "distance"
        )
        return _graph(offsets, distances, indices, mode, model.pool.row_count)
