"""From a metric's name and parameters to the space that searches rows under it."""

import functools
import math
import numbers
from collections.abc import Callable
from typing import Any

import numpy as np

from nearkin.search import validation
from nearkin.search.dense import DenseSpace
from nearkin.search.given import Blocks, GivenSpace, by_callable, by_scipy, nan_euclidean
from nearkin.search.mapped import Correlation, Cosine, Haversine, InnerProduct, Mahalanobis
from nearkin.search.metrics import Binary, Hamming, Metric, Minkowski, SquaredEuclidean
from nearkin.search.space import Space

POWERS = {
    **dict.fromkeys(("euclidean", "l2"), 2.0),
    **dict.fromkeys(("manhattan", "cityblock", "l1"), 1.0),
    **dict.fromkeys(("chebyshev", "infinity"), math.inf),
}
_PLAIN = {
    "cosine": Cosine,
    "correlation": Correlation,
    "sqeuclidean": SquaredEuclidean,
    "inner_product": InnerProduct,
}
_SCIPY = ("braycurtis", "canberra")
_PARAMETERS = {
    "minkowski": "w",
    "hamming": "w",
    "seuclidean": "V",
    "mahalanobis": "VI",
    **dict.fromkeys(POWERS, "w"),
}
NAMES = tuple(
    sorted(
        {*_PARAMETERS, *_PLAIN, *_SCIPY, *Binary.FORMS, "haversine", "nan_euclidean", "precomputed"}
    )
)
_SPARSE_NAMES = ("cityblock", "cosine", "euclidean", "l1", "l2", "manhattan")

MetricChoice = str | Callable[..., float] | Metric | Blocks | None


def check_metric(metric: MetricChoice, p: float | None) -> None:
    if p is not None and (not isinstance(p, numbers.Real) or not p > 0):
        raise ValueError(f"p must be a number above 0, not {p!r}")
    if not (
        callable(metric)
        or isinstance(metric, Metric | Blocks | None)
        or (isinstance(metric, str) and metric in NAMES)
    ):
        raise ValueError(f"metric {metric!r} is not a function or one of {', '.join(NAMES)}")
    if p is not None and metric not in ("minkowski", None) and p != POWERS.get(metric):
        raise ValueError(f"p={p} contradicts metric={metric!r}; p goes with metric='minkowski'")


def device_metric(metric: MetricChoice, p: float | None, parameters: dict[str, Any]) -> str | None:
    """The metric's name, if it is one that the device engine has."""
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
) -> Space:
    metric = "minkowski" if metric is None else metric
    sparse = validation.is_sparse(X)
    rows = X if sparse else validation.as_table(X, "X")
    validation.check_rows(rows)
    by_blocks = functools.partial(GivenSpace, rows, copy=copy, threads=threads)
    if isinstance(metric, Blocks):
        return by_blocks(metric.function, "a function")
    if callable(metric):
        return by_blocks(functools.partial(by_callable, metric, parameters), "a function")
    if isinstance(metric, str):
        if sparse:
            check_sparse_metric(metric, p, parameters)
        if metric in ("precomputed", "nan_euclidean"):
            return by_blocks(nan_euclidean if metric == "nan_euclidean" else None, metric)
        if metric in _SCIPY or ("w" in parameters and _PARAMETERS.get(metric) != "w"):
            return by_blocks(functools.partial(by_scipy, metric, parameters), metric)
    chosen = metric if isinstance(metric, Metric) else _named(metric, p, parameters, rows.shape[1])
    if not sparse:
        return DenseSpace(rows, chosen, copy=copy, threads=threads)
    from nearkin.search.sparse import SparseSpace

    return SparseSpace(rows, chosen)


def check_sparse_metric(name: str, p: float | None, parameters: dict[str, Any]) -> None:
    known = name in _SPARSE_NAMES or (name == "minkowski" and p in (None, 1, 2))
    if not known or parameters.get("w") is not None:
        raise ValueError(
            f"Metric {name!r} not valid for sparse input. Use one of {', '.join(_SPARSE_NAMES)}, "
            "without weights"
        )


def _named(name: str, p: float | None, parameters: dict[str, Any], columns: int) -> Metric:
    wanted = _PARAMETERS.get(name)
    if unknown := [key for key in parameters if key != wanted]:
        raise TypeError(f"metric {name!r} has no parameter {unknown[0]!r}")
    given = _checked(name, wanted, parameters.get(wanted), columns) if wanted else None
    if name in _PLAIN:
        return _PLAIN[name]()
    if name == "haversine":
        return Haversine(columns)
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
    least = -1e100 if key == "VI" else 1e-100
    wrong = ~((array >= least) & (array <= 1e100)) & ((array != 0) | (key != "w"))
    if wrong.any():
        place = np.argwhere(wrong)[0].tolist()
        raise ValueError(f"{key}{place} is {array[wrong][0]}, which is not from {least} to 1e100")
    if not array.any():
        raise ValueError(f"{key} is all zeros")
    return array
