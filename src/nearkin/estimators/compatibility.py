"""Read settings as scikit-learn does, refuse those that it refuses, and turn them into ours."""

import math
import numbers
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from nearkin.neighbors import weights
from nearkin.neighbors.settings import COUNT, POSITIVE, Rule, check_settings, one_of, whole
from nearkin.runtime.public import warn
from nearkin.search.options import IndexOptions
from nearkin.search.spaces.catalogue import NAMES, check_sparse_metric, without_alias
from nearkin.search.spaces.mapped_metrics import Haversine
from nearkin.search.spaces.pairwise import PairwiseFunction
from nearkin.search.validation import RECALL_WORDS, ParameterError, is_recall

TREES = ("ball_tree", "kd_tree")
_METRIC = one_of(*NAMES, "p", "pyfunc", besides=Callable, words="a function")
_RULES = {
    "n_neighbors": COUNT,
    "radius": Rule(lambda r: r is None or (isinstance(r, numbers.Real) and r == r), "a number"),
    "leaf_size": Rule(lambda size: size is not None and COUNT.holds(size), COUNT.words),
    "p": Rule(
        lambda p: p is None or (isinstance(p, numbers.Real) and float(p) > 0), "a number above 0"
    ),
    "n_jobs": whole(bool, "None or a whole number other than 0"),
    "metric": Rule(
        lambda metric: hasattr(metric, "pairwise") or _METRIC.holds(metric), _METRIC.words
    ),
    "metric_params": Rule(lambda given: isinstance(given, dict | None), "a dict or None"),
    "algorithm": one_of("auto", "brute", *TREES),
    "mode": one_of("distance", "connectivity"),
    "weights": one_of(*weights.NAMES, None, besides=Callable, words="a function"),
    "temperature": POSITIVE,
    "recall": Rule(is_recall, RECALL_WORDS),
    "ties": one_of("first", "share"),
    "class_weight": one_of("balanced", None, besides=Mapping | list, words="a dict"),
}
_SOFTMAX_TOO = one_of(*weights.NAMES, "softmax", None, besides=Callable, words="a function")


def _rules_for(settings: dict[str, Any]) -> dict[str, Rule]:
    return _RULES | {"weights": _SOFTMAX_TOO} if "temperature" in settings else _RULES


def check_vote_settings(settings: dict[str, Any], owner: str) -> None:
    """Check those that can be changed after a fit, and that nothing else would check."""
    rules = {name: _rules_for(settings)[name] for name in ("weights", "temperature", "ties")}
    check_settings(settings, rules, f"The '{{}}' parameter of {owner}")


def check_array_settings(settings: dict[str, Any], owner: str) -> None:
    subject = f"The '{{}}' parameter of {owner}"
    signed = without_alias(settings["metric"]) == "inner_product"
    check_settings(settings, _rules_for(settings), subject)
    if (radius := settings.get("radius") or 0) < 0 and not signed:
        raise ParameterError(f"{subject.format('radius')} must be at least 0, not {radius!r}")
    if signed and (weighting := settings.get("weights")) in weights.NAMES[1:]:
        raise ParameterError(
            f"weights={weighting!r} needs distances from 0 up, which inner products are not"
        )
    if "p" in (settings["metric_params"] or ()) and settings["p"] is not None:
        message = "Parameter p is found in metric_params, so the estimator's own p is ignored."
        warn(message, SyntaxWarning)


def effective_metric(settings: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
    """Return the metric and its parameters, as scikit-learn's fitted attributes give them."""
    parameters = dict(settings["metric_params"] or {})
    if settings["metric"] != "minkowski":
        return without_alias(settings["metric"]), parameters
    p, w = parameters.pop("p", settings["p"]), parameters.pop("w", None)
    if p is None:
        raise ParameterError("metric 'minkowski' needs a p, either its own or in metric_params")
    named = {1: "manhattan", 2: "euclidean", math.inf: "chebyshev"}
    if p in named and w is None:
        return named[p], parameters
    return "minkowski", parameters | {"p": p, "w": w}


def index_options(X: Any, settings: dict[str, Any], *, restored: bool) -> IndexOptions:
    metric, parameters = effective_metric(settings)
    p = None
    if hasattr(metric, "pairwise"):  # This is one of scikit-learn's `DistanceMetric` objects.
        metric = PairwiseFunction(metric.pairwise)
    elif metric == "pyfunc":
        metric = parameters.pop("func")
    elif metric == "mahalanobis" and parameters.get("V") is not None:
        covariance = parameters.pop("V")
        if parameters.get("VI") is None:
            parameters["VI"] = np.linalg.inv(covariance)
    elif metric == "haversine":
        metric = _any_haversine(X, settings["algorithm"], quiet=restored)
    elif not callable(metric):
        p = parameters.pop("p", None)
        metric, p = ("minkowski", p) if metric in ("minkowski", "p") else (metric, None)
    n_jobs, device = settings["n_jobs"], settings["device"]
    return IndexOptions(
        metric, p, parameters, "auto", n_jobs, device, restored, settings.get("recall")
    )


def _any_haversine(X: np.ndarray, algorithm: str, *, quiet: bool) -> Any:
    """scikit-learn takes any angle, and under "brute" counts the columns only when it searches."""
    if X.shape[1] != 2 and algorithm == "brute":
        from sklearn.metrics.pairwise import haversine_distances

        return PairwiseFunction(haversine_distances)
    if not quiet and (latitude := abs(X[:, 0]).max()) > np.float32(np.pi / 2):
        warn(
            f"X has a latitude of {latitude}, beyond the poles; haversine takes latitude, then "
            "longitude, in radians"
        )
    return Haversine(X.shape[1], any_angle=True)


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
