"""The estimators that take rows of numbers as scikit-learn's do: their rows, checked and stored."""

import copy
import dataclasses
import functools
from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np
from sklearn.base import MultiOutputMixin
from sklearn.utils.validation import validate_data

from nearkin.estimators.base import Estimator
from nearkin.estimators.compatibility import (
    TREES,
    check_algorithm,
    check_array_settings,
    effective_metric,
    index_options,
)
from nearkin.neighbors.array_features import ArrayFeatures
from nearkin.runtime import tensors
from nearkin.search import alignment
from nearkin.search.options import IndexOptions
from nearkin.search.precomputed import PrecomputedSearch
from nearkin.search.protocol import Search
from nearkin.search.snapshot import Snapshot
from nearkin.search.spaces.catalogue import device_metric
from nearkin.search.validation import check_conversion, is_dask, is_sparse
from nearkin.storage import format1
from nearkin.storage.checks import check_fields, require

_PARAMETERS = """algorithm : {"auto", "ball_tree", "kd_tree", "brute"}, default="auto"
        Checked for scikit-learn's sake. The fastest engine is chosen whatever it says.
    leaf_size : int, default=30
        Checked likewise, and not used.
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
_RECALL = """recall : float, optional
        The share of the k nearest rows that must be found, in the mean, such as 0.95. That is
        faster on many wide rows. By default all are found."""
_ATTRIBUTES = """n_samples_fit_, n_features_in_ : int
        How many rows and columns were fitted.
    feature_names_in_ : ndarray of str
        The columns' names, if they had any.
    effective_metric_ : str or callable
        The metric, such as "euclidean" for "minkowski" with p=2.
    effective_metric_params_ : dict
        Its parameters."""


def is_plain(values: Any) -> bool:
    """Recognise an array of numbers, on which scikit-learn's checks would outlast the search."""
    return type(values) is np.ndarray and values.dtype.kind in "biuf" and values.size > 0


@dataclasses.dataclass(eq=False, repr=False, kw_only=True)
class ArrayEstimator(MultiOutputMixin, Estimator):
    algorithm: str = "auto"
    leaf_size: int = 30
    p: float | None = 2
    metric: Any = "minkowski"
    metric_params: dict[str, Any] | None = None
    n_jobs: int | None = None
    device: Any = None

    _FIXED_BY_FIT = (
        "metric",
        "p",
        "metric_params",
        "device",
        "recall",
        "class_weight",
        "outlier_label",
    )
    _DOC_PARTS: ClassVar[dict[str, str]] = {
        "parameters": _PARAMETERS,
        "recall": _RECALL,
        "attributes": _ATTRIBUTES,
    }

    def _check(self, settings: dict[str, Any]) -> None:
        check_array_settings(settings, type(self).__name__)

    def _checked_settings(self, X: Any) -> tuple[Any, dict[str, Any]]:
        """Return the rows and the settings, with any named weights in the order of the columns."""
        self._check(settings := self._settings())
        X, parameters = alignment.for_metric(X, self.metric, self.metric_params)
        settings["metric_params"] = parameters
        dicts = {name: value for name, value in settings.items() if isinstance(value, dict | list)}
        return X, settings | copy.deepcopy(dicts)  # The caller may change its own afterwards.

    def _fit_features(self, X: Any, settings: dict[str, Any], **spread: Any) -> ArrayFeatures:
        """`spread` is what `ClusterIndex` takes to keep with rows that are a Dask collection."""
        names = alignment.column_names(X)
        metric, parameters = effective_metric(settings)
        if hasattr(X, "_fit_X"):  # This is a fitted estimator, ours or scikit-learn's.
            X = X._fit_X
        elif hasattr(X, "query_radius") and hasattr(X, "data"):  # This is one of its trees.
            X = np.asarray(X.data)
        home = tensors.device_of(X)
        if is_dask(X):
            from nearkin.search.distributed.index import ClusterIndex, as_array

            X = as_array(X, "X")
            search: Callable[..., Search] = functools.partial(ClusterIndex, **spread)
            self._checked_rows(np.zeros((1, *X.shape[1:])))
            noticed = bool(names and not alignment.merely_count(names))
        else:
            X, noticed = self._checked_rows(_searchable(X, metric))
            search = _search_of
        check_algorithm(self.algorithm, metric, parameters, sparse=is_sparse(X))
        options = index_options(X, settings, restored=False)
        shape = X.shape[0], X.shape[1]
        return ArrayFeatures(
            search(X, options), shape, options, metric, parameters, names, noticed, home
        )

    def _checked_rows(self, X: Any) -> tuple[Any, bool]:
        """Return the rows, and whether scikit-learn has noticed names on them."""
        if (is_plain(X) or tensors.is_tensor(X)) and X.ndim == 2:
            return X, False
        scratch = copy.copy(self)  # scikit-learn's check sets attributes.
        return _validated(scratch, X, reset=True), hasattr(scratch, "feature_names_in_")

    def _inputs(self, model: Any, X: Any) -> Any:
        features = model.features
        if X is None:
            return X
        if type(X) is not np.ndarray:
            X = self._aligned(features, X)
            if is_dask(X) and features.search.is_distributed:
                return X
            X = _searchable(X, features.metric)
        if (queries := _at_a_glance(features, X)) is not None:
            check_conversion(X, queries, "X")
            return queries
        if tensors.is_tensor(X):
            return X  # The search checks its width.
        queries = _validated(self, X, reset=False)
        if is_sparse(queries) and self.algorithm in TREES and not is_sparse(features.search.rows):
            raise ValueError(
                f"algorithm={self.algorithm!r} takes no sparse queries; use algorithm='auto'"
            )
        return queries

    def _aligned(self, features: ArrayFeatures, X: Any) -> Any:
        """A frame with other names is refused as in scikit-learn, wherever that would notice."""
        if features.has_feature_names and hasattr(X, "columns") and not is_dask(X):
            if (own := alignment.column_names(X) or []) == features.header:
                return X
            if not alignment.merely_count(own):
                validate_data(self, X, reset=False, skip_check_array=True)
        return alignment.queries_for(features.header, features.metric, X, "X")

    def _attributes(self, model: Any) -> dict[str, Any]:
        features = model.features
        attributes = {
            "n_samples_fit_": features.shape[0],
            "n_features_in_": features.shape[1],
            "effective_metric_": features.metric,
            "effective_metric_params_": features.parameters,
        }
        if features.has_feature_names:
            attributes["feature_names_in_"] = np.array(features.header, object)
        return attributes

    @property
    def _fit_X(self) -> Any:
        """This is private in scikit-learn, but its subclasses and recipes read it."""
        return self._fitted_model().features.search.rows

    def _to_stored(self, model: Any) -> Any:
        features = model.features
        names = features.header if features.has_feature_names else None
        rows = features.search.rows
        return format1.Rows(X=rows, names=names, column_names=features.header, home=features.home)

    def _stored_features(self, stored: format1.Rows, settings: dict[str, Any]) -> ArrayFeatures:
        check_fields(stored, format1.Rows)
        X, names = stored["X"], stored["names"]
        options = index_options(X, settings, restored=True)
        search = _search_of(X, options, copy=False)
        require(names is None or len(names) == X.shape[1], "names")
        header, metric = names or stored.get("column_names"), effective_metric(settings)
        shape = X.shape[0], X.shape[1]
        return ArrayFeatures(
            search, shape, options, *metric, header, bool(names), stored.get("home")
        )

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.pairwise = tags.input_tags.positive_only = self.metric == "precomputed"
        tags.input_tags.allow_nan = self.metric == "nan_euclidean"
        return tags


def _search_of(X: Any, options: IndexOptions, *, copy: bool = True) -> Search:
    kind = PrecomputedSearch if options.metric == "precomputed" else Snapshot
    return kind.of(X, options, copy=copy)


def _searchable(X: Any, metric: Any) -> Any:
    """A table on a device stays there, if it can be searched there."""
    X = tensors.stacked(X)
    stays = tensors.is_off_host(X) and X.ndim == 2 and len(X) and device_metric(metric, None, {})
    return X if stays else tensors.to_host(X)


def _validated(estimator: ArrayEstimator, X: Any, *, reset: bool) -> Any:
    """The search checks every value as it copies it, and names the row and column at fault."""
    formats = True if estimator.metric == "precomputed" else "csr"
    if isinstance(X, np.ndarray) and tensors.is_bfloat16(X):
        X = X.astype(np.float32)  # scikit-learn's checks do not know it.
    rows = validate_data(estimator, X, reset=reset, accept_sparse=formats, ensure_all_finite=False)
    check_conversion(X, rows, "X")
    return rows


def _at_a_glance(features: ArrayFeatures, X: Any) -> np.ndarray | None:
    """Return the queries, if they are plainly in order."""
    if features.has_feature_names:
        framed = hasattr(X, "iloc") and hasattr(X, "columns")
        queries = X.to_numpy() if framed and X.columns.tolist() == features.header else None
    else:
        try:
            queries = np.asarray(X) if type(X) in (np.ndarray, list) else None
        except ValueError:
            return None
    fits = queries is not None and is_plain(queries) and queries.shape[1:] == features.shape[1:]
    return queries if fits else None
