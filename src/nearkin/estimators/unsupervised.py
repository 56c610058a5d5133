"""Neighbours without a target: the search itself, and graphs of it."""

import copy
import dataclasses
from typing import Any, Self

from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin

from nearkin.estimators.arrays import ArrayEstimator
from nearkin.estimators.mixins import Graph, KNeighborsMixin, RadiusNeighborsMixin
from nearkin.neighbors.array_features import ArrayFeatures
from nearkin.neighbors.ballots import Vote
from nearkin.neighbors.model import Model
from nearkin.neighbors.samples import Samples
from nearkin.neighbors.targets import Targets
from nearkin.runtime.public import public
from nearkin.search.validation import ParameterError


class _Unsupervised(ArrayEstimator):
    def fit(self, X: Any, y: Any = None) -> Self:
        """Keep a copy of the rows.

        Parameters
        ----------
        X : array-like, tensor or sparse matrix of shape (rows, columns)
            The rows.
        y : None
            Ignored.

        Returns
        -------
        self
            The fitted estimator.

        Raises
        ------
        ValueError
            If a setting or the rows cannot be used. The estimator then stays as it was.

        Examples
        --------
        >>> import nearkin
        >>> nearkin.NearestNeighbors().fit([[0], [1], [8], [9]]).n_samples_fit_
        4
        """
        X, settings = self._checked_settings(X)
        return self._adopt(_model_of(self._fit_features(X, settings), settings))

    def _from_stored(self, stored: Any, settings: dict[str, Any]) -> Model:
        return _model_of(self._stored_features(stored, settings), settings)


def _model_of(features: ArrayFeatures, settings: dict[str, Any]) -> Model:
    return Model.of(features, Targets(), Samples(features.shape[0]), Vote(), settings)


@public
@dataclasses.dataclass(eq=False, repr=False, kw_only=True)
class NearestNeighbors(KNeighborsMixin, RadiusNeighborsMixin, _Unsupervised):
    """Find the k nearest rows, or all rows within a radius.

    Parameters
    ----------
    n_neighbors : int, default=5
        How many of the nearest rows count.
    radius : float, default=1.0
        How far a neighbour may be. Rows exactly at it count.
    {parameters}
    {recall}

    Attributes
    ----------
    {attributes}

    Examples
    --------
    >>> import nearkin
    >>> model = nearkin.NearestNeighbors(n_neighbors=2, radius=2).fit([[0], [1], [8], [9]])
    >>> model.kneighbors([[7]])[1].tolist()
    [[2, 3]]
    """

    n_neighbors: int = 5
    radius: float = 1.0
    recall: float | None = None


@dataclasses.dataclass(eq=False, repr=False, kw_only=True)
class _Transformer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, _Unsupervised):
    mode: str = "distance"

    def fit_transform(self, X: Any, y: Any = None) -> Graph:
        """Keep a copy of the rows, and return their own graph.

        Parameters
        ----------
        X : array-like, tensor or sparse matrix of shape (rows, columns)
            The rows.
        y : None
            Ignored.

        Returns
        -------
        sparse matrix of shape (rows, rows)
            As `transform` gives it, so each row finds itself.

        Raises
        ------
        ValueError
            If a setting or the rows cannot be used. The estimator then stays as it was.

        Examples
        --------
        >>> import nearkin
        >>> nearkin.KNeighborsTransformer(n_neighbors=1).fit_transform([[0], [1], [8], [9]]).nnz
        8
        """
        fitted = copy.copy(self).fit(X)
        graph = fitted.transform(X)
        self._become(fitted)
        return graph

    @property
    def _n_features_out(self) -> int:
        return int(self.n_samples_fit_)


@public
@dataclasses.dataclass(eq=False, repr=False, kw_only=True)
class KNeighborsTransformer(_Transformer, KNeighborsMixin):
    """Turn rows into a sparse graph of their nearest fitted rows.

    Parameters
    ----------
    mode : {"distance", "connectivity"}, default="distance"
        Distances, zeros included, to k + 1 rows, since a fitted row finds itself; or ones for k.
    n_neighbors : int, default=5
        How many of the nearest rows count.
    {parameters}
    {recall}

    Attributes
    ----------
    {attributes}

    Examples
    --------
    >>> import nearkin
    >>> nearkin.KNeighborsTransformer(n_neighbors=1).fit_transform([[0], [1], [8], [9]]).shape
    (4, 4)
    """

    n_neighbors: int = 5
    recall: float | None = None

    def transform(self, X: Any) -> Graph:
        """Find the queries' graph, with each row's entries nearest first.

        Parameters
        ----------
        X : array-like of shape (queries, columns)
            The queries.

        Returns
        -------
        sparse matrix of shape (queries, fitted rows)
            A row for each query, in compressed rows.

        Raises
        ------
        ValueError
            If the model is not fitted, or the rows do not have its columns.

        Examples
        --------
        >>> import nearkin
        >>> model = nearkin.KNeighborsTransformer(n_neighbors=1).fit([[0], [1], [8], [9]])
        >>> model.transform([[7]]).toarray().tolist()
        [[0.0, 0.0, 1.0, 2.0]]
        """
        return self.kneighbors_graph(X, self.n_neighbors + (self.mode == "distance"), self.mode)


@public
@dataclasses.dataclass(eq=False, repr=False, kw_only=True)
class RadiusNeighborsTransformer(_Transformer, RadiusNeighborsMixin):
    """Turn rows into a sparse graph of the fitted rows within a radius.

    Parameters
    ----------
    mode : {"distance", "connectivity"}, default="distance"
        Whether the entries are distances, zeros included, or ones.
    radius : float, default=1.0
        How far a neighbour may be. Rows exactly at it count.
    {parameters}

    Attributes
    ----------
    {attributes}

    Examples
    --------
    >>> import nearkin
    >>> nearkin.RadiusNeighborsTransformer(radius=2).fit_transform([[0], [1], [8], [9]]).nnz
    8
    """

    radius: float = 1.0

    def transform(self, X: Any) -> Graph:
        """Find the queries' graph. With distances, each row's entries come nearest first.

        Parameters
        ----------
        X : array-like of shape (queries, columns)
            The queries.

        Returns
        -------
        sparse matrix of shape (queries, fitted rows)
            A row for each query, in compressed rows.

        Raises
        ------
        ValueError
            If the model is not fitted, or the rows do not have its columns.

        Examples
        --------
        >>> import nearkin
        >>> model = nearkin.RadiusNeighborsTransformer(radius=2).fit([[0], [1], [8], [9]])
        >>> model.transform([[7]]).toarray().tolist()
        [[0.0, 0.0, 1.0, 2.0]]
        """
        return self.radius_neighbors_graph(X, mode=self.mode, sort_results=True)


def _against_itself(
    X: Any, mode: str, include_self: Any, n_jobs: int | None, **metric: Any
) -> tuple[Any, Any]:
    """Return a fitted estimator, and the queries that make a graph of its own rows."""
    if include_self not in (True, False, "auto") or mode not in ("connectivity", "distance"):
        raise ParameterError(
            f"mode={mode!r} or include_self={include_self!r} is not one of its choices"
        )
    model = X if hasattr(X, "_fit_X") else NearestNeighbors(n_jobs=n_jobs, **metric).fit(X)
    for name, value in metric.items():
        fitted = getattr(model, name, None)
        if model is X and value is not fitted and value != fitted:
            raise ValueError(f"{name} is {value!r}, but the estimator was fitted with {fitted!r}")
    if not (mode == "connectivity" if include_self == "auto" else include_self):
        return model, None
    return model, model._fit_X if model is X else X


def kneighbors_graph(
    X: Any,
    n_neighbors: int,
    *,
    mode: str = "connectivity",
    metric: Any = "minkowski",
    p: float | None = 2,
    metric_params: dict[str, Any] | None = None,
    include_self: bool | str = False,
    n_jobs: int | None = None,
    recall: float | None = None,
) -> Graph:
    """Find the sparse graph of each row's k nearest rows.

    Parameters
    ----------
    X : array-like of shape (rows, columns), or a fitted estimator
        The rows.
    n_neighbors : int
        How many each row has.
    mode : {"connectivity", "distance"}, default="connectivity"
        Whether the entries are ones or distances.
    metric : str or callable, default="minkowski"
        As for `NearestNeighbors`.
    p : float, default=2
        Minkowski's power.
    metric_params : dict, optional
        As for `NearestNeighbors`.
    include_self : bool or "auto", default=False
        Whether a row is its own neighbour. "auto" means yes for "connectivity" only.
    n_jobs : int, optional
        Threads. By default, every core that this process may use.
    recall : float, optional
        As for `NearestNeighbors`. By default the graph is exact, or as a fitted estimator has it.

    Returns
    -------
    sparse matrix of shape (rows, rows)
        Each row's neighbours, in compressed rows.

    Raises
    ------
    ValueError
        If the rows cannot be used, or the metric is not the fitted estimator's.

    Examples
    --------
    >>> import nearkin
    >>> nearkin.kneighbors_graph([[0], [1], [8]], 1).toarray().tolist()
    [[0.0, 1.0, 0.0], [1.0, 0.0, 0.0], [0.0, 1.0, 0.0]]
    """
    aim = {} if recall is None else {"recall": recall}
    model, queries = _against_itself(
        X, mode, include_self, n_jobs, metric=metric, p=p, metric_params=metric_params, **aim
    )
    return model.kneighbors_graph(queries, n_neighbors, mode)


def radius_neighbors_graph(
    X: Any,
    radius: float,
    *,
    mode: str = "connectivity",
    metric: Any = "minkowski",
    p: float | None = 2,
    metric_params: dict[str, Any] | None = None,
    include_self: bool | str = False,
    n_jobs: int | None = None,
) -> Graph:
    """Find the sparse graph of the rows within a radius of each row.

    Parameters
    ----------
    X : array-like of shape (rows, columns), or a fitted estimator
        The rows.
    radius : float
        How far a neighbour may be. Rows exactly at it count.
    mode : {"connectivity", "distance"}, default="connectivity"
        Whether the entries are ones or distances.
    metric : str or callable, default="minkowski"
        As for `NearestNeighbors`.
    p : float, default=2
        Minkowski's power.
    metric_params : dict, optional
        As for `NearestNeighbors`.
    include_self : bool or "auto", default=False
        Whether a row is its own neighbour. "auto" means yes for "connectivity" only.
    n_jobs : int, optional
        Threads. By default, every core that this process may use.

    Returns
    -------
    sparse matrix of shape (rows, rows)
        Each row's neighbours, in compressed rows.

    Raises
    ------
    ValueError
        If the rows cannot be used, or the metric is not the fitted estimator's.

    Examples
    --------
    >>> import nearkin
    >>> nearkin.radius_neighbors_graph([[0], [1], [8]], 2).toarray().tolist()
    [[0.0, 1.0, 0.0], [1.0, 0.0, 0.0], [0.0, 0.0, 0.0]]
    """
    model, queries = _against_itself(
        X, mode, include_self, n_jobs, metric=metric, p=p, metric_params=metric_params
    )
    return model.radius_neighbors_graph(queries, radius, mode)
