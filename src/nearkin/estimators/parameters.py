"""Check an estimator's settings, and refuse those that scikit-learn refuses."""

import math
import numbers
import warnings
from collections.abc import Callable, Mapping
from typing import Any

from nearkin.learn import weights
from nearkin.search.spaces.catalogue import NAMES, check_sparse_metric
from nearkin.search.validation import ParameterError

TREES = ("ball_tree", "kd_tree")
_Rule = tuple[Callable[[Any], bool], str]


def _one_of(*names: Any) -> _Rule:
    return (
        lambda value: isinstance(value, str | None) and value in names,
        f"one of {', '.join(map(repr, names))}",
    )


def _or_function(rule: _Rule) -> _Rule:
    return lambda value: callable(value) or rule[0](value), f"a function or {rule[1]}"


def _whole(value: Any) -> bool:
    return isinstance(value, numbers.Integral)


def _is_metric_object(value: Any) -> bool:
    """One of scikit-learn's `DistanceMetric` objects."""
    return hasattr(value, "pairwise")


_METRIC = _or_function(_one_of(*NAMES, "p", "pyfunc"))
_RULES: dict[str, _Rule] = {
    "n_neighbors": (lambda k: k is None or (_whole(k) and k >= 1), "a whole number from 1"),
    "radius": (
        lambda r: r is None or (isinstance(r, numbers.Real) and not math.isnan(r)),
        "a number",
    ),
    "leaf_size": (lambda size: _whole(size) and size >= 1, "a whole number from 1"),
    "p": (
        lambda p: p is None or (isinstance(p, numbers.Real) and float(p) > 0),
        "a number above 0",
    ),
    "n_jobs": (
        lambda jobs: jobs is None or (_whole(jobs) and jobs != 0),
        "None or a whole number other than 0",
    ),
    "metric": (lambda metric: _is_metric_object(metric) or _METRIC[0](metric), _METRIC[1]),
    "metric_params": (lambda given: isinstance(given, dict | None), "a dict or None"),
    "algorithm": _one_of("auto", "brute", *TREES),
    "mode": _one_of("distance", "connectivity"),
    "weights": _or_function(_one_of(*weights.NAMES, None)),
    "ties": _one_of("first", "share"),
    "class_weight": (
        lambda given: isinstance(given, Mapping | list | None) or _one_of("balanced")[0](given),
        "None, 'balanced' or a dict",
    ),
}


def check_settings(model: Any) -> None:
    for name, value in vars(model).items():
        if name in _RULES and not _RULES[name][0](value):
            raise ParameterError(
                f"The {name!r} parameter of {type(model).__name__} must be {_RULES[name][1]}, "
                f"not {value!r}"
            )
    signed = model.metric == "inner_product"
    if (getattr(model, "radius", None) or 0) < 0 and not signed:
        raise ParameterError(
            f"The 'radius' parameter of {type(model).__name__} must be at least 0, not "
            f"{model.radius!r}"
        )
    if signed and getattr(model, "weights", None) in weights.NAMES[1:]:
        raise ParameterError(
            f"weights={model.weights!r} needs distances from 0 up, which inner products are not"
        )


def effective_metric(model: Any) -> tuple[Any, dict[str, Any]]:
    """The metric and its parameters, as scikit-learn's fitted attributes give them."""
    parameters = dict(model.metric_params or {})
    if "p" in parameters and model.p is not None:
        warnings.warn(
            "Parameter p is found in metric_params, so the estimator's own p is ignored.",
            SyntaxWarning,
            stacklevel=4,
        )
    if model.metric != "minkowski":
        return model.metric, parameters
    p, w = parameters.pop("p", model.p), parameters.pop("w", None)
    if p is None:
        raise ParameterError("metric 'minkowski' needs a p, either its own or in metric_params")
    named = {1: "manhattan", 2: "euclidean", math.inf: "chebyshev"}
    return (
        (named[p], parameters)
        if p in named and w is None
        else ("minkowski", parameters | {"p": p, "w": w})
    )


def check_algorithm(
    algorithm: str, metric: Any, parameters: dict[str, Any], *, sparse: bool
) -> None:
    """`algorithm` chooses nothing here, but a program keeps the errors that it had."""
    named = isinstance(metric, str)
    if algorithm in TREES:
        from sklearn.neighbors import VALID_METRICS

        weighted_or_function = callable(metric) or parameters.get("w") is not None
        if (named and metric not in VALID_METRICS[algorithm]) or (
            algorithm == "kd_tree" and weighted_or_function
        ):
            raise ValueError(
                f"Metric {metric!r} not valid for algorithm={algorithm!r}; use algorithm='auto'"
            )
        if metric == "minkowski" and parameters["p"] < 1:
            raise ValueError(
                f'algorithm="{algorithm}" does not support 0 < p < 1 for the Minkowski metric. To '
                'resolve this problem either set p >= 1 or algorithm="brute".'
            )
    if sparse and named and metric != "precomputed":
        check_sparse_metric(metric, parameters.get("p"), parameters)
