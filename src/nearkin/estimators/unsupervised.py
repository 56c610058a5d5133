"""Neighbours without a target: the search itself, and graphs of it."""

from typing import Any, Self

from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin

from nearkin.estimators.base import NeighborsBase
from nearkin.estimators.mixins import KNeighborsMixin, RadiusNeighborsMixin
from nearkin.search.validation import ParameterError


class _Unsupervised(NeighborsBase):
    def fit(self, X: Any, y: Any = None) -> Self:
        """Keep a copy of the rows. `y` is ignored. A refused call changes nothing."""
        with self._unchanged_if_refused():
            self._fit(X)
        return self


class NearestNeighbors(KNeighborsMixin, RadiusNeighborsMixin, _Unsupervised):
    """Find the k nearest rows, or all rows within a radius.

    Parameters
    ----------
    n_neighbors : int, default=5
    radius : float, default=1.0
    {parameters}
    """

    def __init__(
        self,
        *,
        n_neighbors: int = 5,
        radius: float = 1.0,
        algorithm: str = "auto",
        leaf_size: int = 30,
        p: float | None = 2,
        metric: Any = "minkowski",
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
        device: Any = None,
    ) -> None:
        self._keep(locals())


class _Transformer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, _Unsupervised):
    mode: str

    def fit_transform(self, X: Any, y: Any = None) -> Any:
        """Fit to the rows, and return their own graph. A refused call changes nothing."""
        with self._unchanged_if_refused():
            return super().fit_transform(X)

    @property
    def _n_features_out(self) -> int:
        return int(self.n_samples_fit_)


class KNeighborsTransformer(_Transformer, KNeighborsMixin):
    """Turn rows into a sparse graph of their nearest fitted rows.

    Parameters
    ----------
    mode : {"distance", "connectivity"}, default="distance"
        Distances, zeros included, to k + 1 rows, since a fitted row finds itself; or ones for k.
    n_neighbors : int, default=5
    {parameters}
    """

    def __init__(
        self,
        *,
        mode: str = "distance",
        n_neighbors: int = 5,
        algorithm: str = "auto",
        leaf_size: int = 30,
        p: float | None = 2,
        metric: Any = "minkowski",
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
        device: Any = None,
    ) -> None:
        self._keep(locals())

    def transform(self, X: Any) -> Any:
        """The graph, with each row's entries nearest first."""
        return self.kneighbors_graph(X, self.n_neighbors + (self.mode == "distance"), self.mode)


class RadiusNeighborsTransformer(_Transformer, RadiusNeighborsMixin):
    """Turn rows into a sparse graph of the fitted rows within a radius.

    Parameters
    ----------
    mode : {"distance", "connectivity"}, default="distance"
    radius : float, default=1.0
    {parameters}
    """

    def __init__(
        self,
        *,
        mode: str = "distance",
        radius: float = 1.0,
        algorithm: str = "auto",
        leaf_size: int = 30,
        p: float | None = 2,
        metric: Any = "minkowski",
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
        device: Any = None,
    ) -> None:
        self._keep(locals())

    def transform(self, X: Any) -> Any:
        """The graph; with distances, each row's entries come nearest first."""
        return self.radius_neighbors_graph(X, mode=self.mode, sort_results=True)


def _against_itself(
    X: Any, mode: str, include_self: Any, n_jobs: int | None, **metric: Any
) -> tuple[Any, Any]:
    """A fitted estimator, and the queries that make a graph of its own rows."""
    if include_self not in (True, False, "auto") or mode not in ("connectivity", "distance"):
        raise ParameterError(
            f"mode={mode!r} or include_self={include_self!r} is not one of its choices"
        )
    model = X if hasattr(X, "_fit_X") else NearestNeighbors(n_jobs=n_jobs, **metric).fit(X)
    for name, value in metric.items():
        if model is X and value is not getattr(model, name) and value != getattr(model, name):
            raise ValueError(
                f"{name} is {value!r}, but the estimator was fitted with {getattr(model, name)!r}"
            )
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
) -> Any:
    """The sparse graph of each row's k nearest rows.

    `X` is rows, or a fitted estimator. `include_self="auto"` means yes for "connectivity" only.
    """
    model, queries = _against_itself(
        X, mode, include_self, n_jobs, metric=metric, p=p, metric_params=metric_params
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
) -> Any:
    """The sparse graph of the rows within a radius of each row.

    `X` is rows, or a fitted estimator. `include_self="auto"` means yes for "connectivity" only.
    """
    model, queries = _against_itself(
        X, mode, include_self, n_jobs, metric=metric, p=p, metric_params=metric_params
    )
    return model.radius_neighbors_graph(queries, radius, mode)
