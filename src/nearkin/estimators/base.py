"""What every estimator shares: fitting an index, and checking queries."""

import contextlib
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn.base import MultiOutputMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from nearkin.estimators.parameters import TREES, check_algorithm, check_settings, effective_metric
from nearkin.estimators.saving import Savable
from nearkin.runtime import tensors
from nearkin.search import alignment
from nearkin.search.index import Index
from nearkin.search.spaces.catalogue import device_metric
from nearkin.search.spaces.mapped_metrics import Haversine
from nearkin.search.spaces.pairwise import Blocks
from nearkin.search.sparse_graph import GraphIndex
from nearkin.search.validation import check_conversion, is_dask, is_sparse
from nearkin.storage.checks import is_of, require

PARAMETERS = """algorithm : {"auto", "ball_tree", "kd_tree", "brute"}, default="auto"
    leaf_size : int, default=30
        Both are taken for scikit-learn's sake. The fastest engine is chosen whatever they say.
    metric : str or callable, default="minkowski"
        Any that scikit-learn takes, or "inner_product" (largest first, reported negated).
    p : float, default=2
        Minkowski's power: 1 is Manhattan and 2 is Euclidean.
    metric_params : dict, optional
        `w` (column weights), `V` for "seuclidean", `VI` for "mahalanobis", or a function's own.
    n_jobs : int, optional
        Threads. By default, every core that this process may use.
    device : str or torch.device, optional
        Where to search, such as "cuda". By default, where the fitted rows are."""


def is_plain(values: Any) -> bool:
    """Whether this is an array of numbers. scikit-learn's checks would outlast a small search."""
    return type(values) is np.ndarray and values.dtype.kind in "biuf" and values.size > 0


class NeighborsBase(MultiOutputMixin, Savable):
    algorithm: str
    metric: Any
    n_jobs: int | None
    device: Any = None
    _home: Any = None  # the device of the fitted rows, if they were a tensor
    _index: Any
    _column_names: list[str] | None = None  # even those that scikit-learn would not notice

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        cls.__doc__ = cls.__doc__ and cls.__doc__.replace("{parameters}", PARAMETERS)

    @contextlib.contextmanager
    def _unchanged_if_refused(self) -> Iterator[None]:
        before = vars(self).copy()
        try:
            yield
        except BaseException:
            self.__dict__ = before
            raise

    def _fit(self, X: Any, **spread: Any) -> None:
        check_settings(self)
        self.effective_metric_, parameters = effective_metric(self)
        self._column_names = alignment.column_names(X)
        X, self.effective_metric_params_ = alignment.for_metric(X, self.metric, parameters)
        if hasattr(X, "_fit_X"):  # a fitted estimator
            X = X._fit_X
        elif hasattr(X, "query_radius") and hasattr(X, "data"):  # one of scikit-learn's trees
            X = np.asarray(X.data)
        self._home = tensors.device_of(X)
        if is_dask(X):
            from nearkin.search.distributed.index import as_array

            X = as_array(X, "X")
            self._validate(np.zeros((1, *X.shape[1:])), reset=True)
            if self._column_names and not alignment.merely_count(self._column_names):
                self.feature_names_in_ = np.array(self._column_names, object)
        else:
            X = self._validate(self._searchable(X), reset=True)
        check_algorithm(
            self.algorithm,
            self.effective_metric_,
            self.effective_metric_params_,
            sparse=is_sparse(X),
        )
        self._index, self.n_samples_fit_ = self._index_of(X, **spread), X.shape[0]
        self._allowed: np.ndarray | None = None

    def _index_of(self, X: Any, **spread: Any) -> Any:
        metric, parameters, p = self.effective_metric_, dict(self.effective_metric_params_), None
        if metric == "precomputed" and is_sparse(X):
            return GraphIndex(X)
        if hasattr(metric, "pairwise"):
            metric = Blocks(metric.pairwise)
        elif metric == "pyfunc":
            metric = parameters.pop("func")
        elif metric == "mahalanobis" and parameters.get("V") is not None:
            covariance = parameters.pop("V")
            if parameters.get("VI") is None:
                parameters["VI"] = np.linalg.inv(covariance)
        elif metric == "haversine":
            metric = _any_haversine(X, self.algorithm)
        elif not callable(metric):
            p = parameters.pop("p", None)
            metric, p = ("minkowski", p) if metric in ("minkowski", "p") else (metric, None)
        return Index(
            X,
            metric,
            p=p,
            metric_params=parameters,
            n_jobs=self.n_jobs,
            device=self.device,
            **spread,
        )

    def _restrict(self, allowed: np.ndarray) -> None:
        self._allowed = allowed
        self._index._restrict(allowed)

    def _searchable(self, X: Any) -> Any:
        """A table on a device stays there, if it can be searched there."""
        X, metric = tensors.stacked(X), self.effective_metric_
        if tensors.is_off_host(X) and X.ndim == 2 and len(X) and device_metric(metric, None, {}):
            return X
        return tensors.to_host(X)

    def _delivered(self, result: Any, X: Any) -> Any:
        """An array, or a list of them, as tensors if the question came as one."""
        device = self._home if X is None else tensors.device_of(X)
        if isinstance(result, list):
            return [tensors.on_device(part, device) for part in result]
        return tensors.on_device(result, device)

    def _validate(self, X: Any, *, reset: bool) -> Any:
        if not reset and tensors.is_tensor(X):
            return X  # the index checks its width
        if reset and (is_plain(X) or tensors.is_tensor(X)) and X.ndim == 2:
            self.n_features_in_ = X.shape[1]
            self.__dict__.pop("feature_names_in_", None)
            return X
        # The index checks every value as it copies it, and names the row and column at fault.
        formats = True if self.metric == "precomputed" else "csr"
        rows = validate_data(self, X, reset=reset, accept_sparse=formats, ensure_all_finite=False)
        check_conversion(X, rows, "X")
        return rows

    @property
    def _names(self) -> list[str] | None:
        seen = vars(self).get("feature_names_in_")
        return self._column_names if seen is None else seen.tolist()

    def _aligned(self, X: Any) -> Any:
        """A frame with other names is refused as in scikit-learn, wherever that would notice."""
        names = self._names
        framed = hasattr(X, "columns") and not is_dask(X) and hasattr(self, "feature_names_in_")
        if framed and (own := alignment.column_names(X) or []) != names:
            if not alignment.merely_count(own):
                validate_data(self, X, reset=False, skip_check_array=True)
        elif framed:
            return X
        return alignment.queries_for(names, self.metric, X, "X")

    def _search(self, X: Any) -> tuple[Any, Any]:
        """The index to ask, and the queries as it takes them."""
        if "_index" not in vars(self):
            check_is_fitted(self, "_index")
        if X is None:
            return self._index, X
        if type(X) is not np.ndarray:
            X = self._aligned(X)
            if is_dask(X) and hasattr(self._index, "blocks"):
                return self._index, X
            X = self._searchable(X)
        queries = self._at_a_glance(X)
        if queries is not None:
            check_conversion(X, queries, "X")
            return self._index, queries
        queries, index = self._validate(X, reset=False), self._index
        if is_sparse(queries) and not getattr(index, "_sparse", True):
            if self.algorithm in TREES:
                raise ValueError(
                    f"algorithm={self.algorithm!r} takes no sparse queries; use algorithm='auto'"
                )
            if self.metric == "precomputed":
                index = GraphIndex(self._fit_X)
                if self._allowed is not None:
                    index._restrict(self._allowed)
        return index, queries

    def _at_a_glance(self, X: Any) -> np.ndarray | None:
        """The queries, if they are plainly in order."""
        names = vars(self).get("feature_names_in_")
        if names is None and type(X) in (np.ndarray, list):
            try:
                queries = np.asarray(X)
            except ValueError:
                return None
        elif (
            names is not None
            and hasattr(X, "iloc")
            and hasattr(X, "columns")
            and X.columns.tolist() == names.tolist()
        ):
            queries = X.to_numpy()
        else:
            return None
        return (
            queries if is_plain(queries) and queries.shape[1:] == (self.n_features_in_,) else None
        )

    @property
    def _voters(self) -> int:
        return (
            self.n_samples_fit_ if self._allowed is None else int(np.count_nonzero(self._allowed))
        )

    @property
    def _fit_X(self) -> Any:
        return self._index._source

    def _nameless_settings(self) -> dict[str, Any]:
        settings = super()._nameless_settings()
        if settings.get("metric_params"):
            settings["metric_params"] = self._ordered_parameters()
        return settings

    def _ordered_parameters(self) -> dict[str, Any]:
        """`metric_params`, with any that carry names as arrays in the columns' order."""
        ordered = self.effective_metric_params_
        return {
            key: ordered.get(key, value) if alignment.column_names(value) else value
            for key, value in (self.metric_params or {}).items()
        }

    def _stored(self) -> dict[str, Any]:
        names = vars(self).get("feature_names_in_")
        return {
            "X": tensors.to_host(self._fit_X),
            "names": None if names is None else list(names),
            "column_names": self._column_names,
        }

    def _restore(self, stored: dict[str, Any]) -> None:
        self._fit(stored["X"])
        self._column_names = stored.get("column_names")
        require(is_of(self._column_names, list[str] | None), "column_names")
        if (names := stored["names"]) is not None:
            require(is_of(names, list[str]) and len(names) == self.n_features_in_, "names")
            self.feature_names_in_ = np.array(names, object)

    def __sklearn_is_fitted__(self) -> bool:
        return "_index" in vars(self)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.pairwise = tags.input_tags.positive_only = self.metric == "precomputed"
        tags.input_tags.allow_nan = self.metric == "nan_euclidean"
        return tags


def _any_haversine(X: np.ndarray, algorithm: str) -> Any:
    """scikit-learn takes any angle, and under "brute" counts the columns only when it searches."""
    if X.shape[1] != 2 and algorithm == "brute":
        from sklearn.metrics.pairwise import haversine_distances

        return Blocks(haversine_distances)
    if (latitude := abs(X[:, 0]).max()) > np.float32(np.pi / 2):
        warnings.warn(
            f"X has a latitude of {latitude}, beyond the poles; haversine takes latitude, then "
            "longitude, in radians",
            stacklevel=5,
        )
    return Haversine(X.shape[1], any_angle=True)
