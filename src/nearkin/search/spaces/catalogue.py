"""From a metric's name and parameters to the space that searches rows under it."""

import functools
import math
import numbers
from collections.abc import Callable
from typing import Any

import numpy as np

from nearkin.search import validation
from nearkin.search.spaces.dense import DenseSpace
from nearkin.search.spaces.mapped_metrics import (
    Correlation,
    Cosine,
    Haversine,
    InnerProduct,
    Mahalanobis,
)
from nearkin.search.spaces.metrics import Binary, Bits, Hamming, Metric, Minkowski, SquaredEuclidean
from nearkin.search.spaces.pairwise import (
    PairwiseFunction,
    PairwiseSpace,
    by_callable,
    by_scipy,
    nan_euclidean,
)
from nearkin.search.spaces.space import Space

POWERS = {
    **dict.fromkeys(("euclidean", "l2"), 2.0),
    **dict.fromkeys(("manhattan", "cityblock", "l1"), 1.0),
    **dict.fromkeys(("chebyshev", "infinity"), math.inf),
}
_ANGLES = {"cosine": Cosine, "correlation": Correlation}
_SCIPY = ("braycurtis", "canberra")
_PARAMETERS = {
    "seuclidean": "V",
    "mahalanobis": "VI",
    **dict.fromkeys(("minkowski", "sqeuclidean", "hamming", *POWERS, *_ANGLES), "w"),
}
_ANY_SMALL_WEIGHT = {"sqeuclidean", *_ANGLES, *_SCIPY, *Binary.FORMS}  # beside a usual one
_ALIASES = {"dot": "inner_product", "ip": "inner_product"}
_OTHERS = (*_ALIASES, "bits", "haversine", "inner_product", "nan_euclidean", "precomputed")
NAMES = tuple(sorted({*_PARAMETERS, *_SCIPY, *Binary.FORMS, *_OTHERS}))
_SPARSE_NAMES = ("cityblock", "cosine", "euclidean", "jaccard", "l1", "l2", "manhattan")

MetricChoice = str | Callable[..., float] | Metric | PairwiseFunction | None


def without_alias(metric: Any) -> Any:
    return _ALIASES.get(metric, metric) if isinstance(metric, str) else metric


def check_metric(metric: MetricChoice, p: float | None) -> None:
    if p is not None and (not isinstance(p, numbers.Real) or not p > 0):
        raise ValueError(f"p must be a number above 0, not {p!r}")
    if not (
        callable(metric)
        or isinstance(metric, Metric | PairwiseFunction | None)
        or (isinstance(metric, str) and metric in NAMES)
    ):
        raise ValueError(f"metric {metric!r} is not a function or one of {', '.join(NAMES)}")
    if p is not None and metric not in ("minkowski", None) and p != POWERS.get(metric):
        raise ValueError(f"p={p} contradicts metric={metric!r}; p goes with metric='minkowski'")


def device_metric(metric: MetricChoice, p: float | None, parameters: dict[str, Any]) -> str | None:
    """Return the metric's name, if it is one that the device engine has."""
    if any(value is not None for value in parameters.values()) or p not in (None, 2):
        return None
    if metric in (None, "minkowski", "euclidean", "l2"):
        return "euclidean"
    return "cosine" if metric == "cosine" else None


def space_for(
    X: Any,
    metric: MetricChoice,
    p: float | None,
    parameters: dict[str, Any],
    *,
    copy: bool,
    threads: int,
    restored: bool = False,
    factors: np.ndarray | None = None,
) -> Space:
    """Check the rows and the parameters. `restored` says that they come from a saved index."""
    metric = "minkowski" if metric is None else metric
    sparse = validation.is_sparse(X)
    rows = X if sparse else validation.as_numbers(X, "X")
    validation.check_rows(rows)
    by_blocks = functools.partial(PairwiseSpace, rows, copy=copy, threads=threads)
    if isinstance(metric, PairwiseFunction):
        return by_blocks(metric.function, "a function")
    if callable(metric):
        return by_blocks(functools.partial(by_callable, metric, parameters), "a function")
    if isinstance(metric, str):
        if sparse:
            check_sparse_metric(metric, p, parameters)
        if metric == "precomputed":
            return by_blocks(None, metric)
        if metric == "nan_euclidean":
            return by_blocks(functools.partial(nan_euclidean, **parameters), metric)
        if restored and metric in _ANY_SMALL_WEIGHT and _are_extreme(parameters.get("w")):
            return by_blocks(functools.partial(by_scipy, metric, parameters), metric)
        if metric in _SCIPY or ("w" in parameters and metric in Binary.FORMS and not sparse):
            weights = _checked(metric, "w", parameters.get("w"), rows.shape[1])
            sizes = (0, 1e300) if weights is None else (1e-200, 1e200)
            function = functools.partial(by_scipy, metric, parameters)
            return by_blocks(function, metric, sizes=sizes if metric in _SCIPY else None)
    chosen = metric if isinstance(metric, Metric) else _named(metric, p, parameters, rows.shape[1])
    if not sparse:
        return DenseSpace(rows, chosen, copy=copy, threads=threads, factors=factors)
    from nearkin.search.spaces.sparse import SparseJaccard, SparseSpace

    return SparseSpace(rows, SparseJaccard() if metric == "jaccard" else chosen)


def _are_extreme(weights: Any) -> bool:
    """Version 0.3.0 handed such weights to SciPy, so its files hold them."""
    return weights is not None and not (np.min(weights) >= 0 and 1e-100 <= np.max(weights) <= 1e100)


def check_sparse_metric(name: str, p: float | None, parameters: dict[str, Any]) -> None:
    known = name in _SPARSE_NAMES or (name == "minkowski" and p in (None, 1, 2))
    if not known or parameters.get("w") is not None:
        raise ValueError(
            f"Metric {name!r} not valid for sparse input. Use one of {', '.join(_SPARSE_NAMES)}, "
            "without weights"
        )


def _named(name: str, p: float | None, parameters: dict[str, Any], columns: int) -> Metric:
    wanted = _PARAMETERS.get(name)
    if unknown := [key for key, value in parameters.items() if key != wanted and value is not None]:
        raise TypeError(f"metric {name!r} has no parameter {unknown[0]!r}")
    given = _checked(name, wanted, parameters.get(wanted), columns) if wanted else None
    if name in _ANGLES:
        return _ANGLES[name](given)
    if name == "sqeuclidean":
        return SquaredEuclidean(columns, given)
    if name == "inner_product":
        return InnerProduct()
    if name == "haversine":
        return Haversine(columns)
    if name == "bits":
        return Bits()
    if name == "hamming":
        return Hamming(columns, given)
    if name in Binary.FORMS:
        return Binary(name, columns)
    if name == "minkowski" or name in POWERS:
        return Minkowski(POWERS.get(name) or float(p or 2), columns, given)
    assert given is not None
    return Mahalanobis(given) if name == "mahalanobis" else Minkowski(2.0, columns, 1 / given)


def _checked(name: str, key: str, value: Any, columns: int) -> np.ndarray | None:
    if value is None and key == "w":
        return None
    if value is None:
        raise validation.ParameterError(f"metric {name!r} needs metric_params={{{key!r}: ...}}")
    array, shape = np.array(value, np.float64), (columns, columns) if key == "VI" else (columns,)
    if array.shape != shape:
        raise ValueError(
            f"{key} has shape {array.shape}, but rows of {columns} columns need {shape}"
        )
    least, most = (-1e300, 1e300) if key == "VI" else (1e-100, 1e100)
    if name in _ANY_SMALL_WEIGHT and array.max(initial=0) >= least:
        least = 0
    wrong = ~((array >= least) & (array <= most)) & ((array != 0) | (key != "w"))
    if wrong.any():
        place = np.argwhere(wrong)[0].tolist()
        raise ValueError(f"{key}{place} is {array[wrong][0]}, which is not from {least} to {most}")
    if not array.any():
        raise ValueError(f"{key} is all zeros")
    return array
