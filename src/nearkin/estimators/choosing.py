"""The validation error of every k, from one search for each fold."""

import numbers
from collections.abc import Iterable
from typing import Any

import numpy as np

from nearkin.neighbors import weights as kernels
from nearkin.neighbors.ballots import check_reachable
from nearkin.neighbors.classes import encode_classes
from nearkin.neighbors.settings import POSITIVE, check_settings
from nearkin.neighbors.target_column import are_classes
from nearkin.neighbors.weights import Weighting
from nearkin.runtime import tensors
from nearkin.runtime.threads import slices
from nearkin.search import alignment, validation
from nearkin.search.index import Index
from nearkin.search.results import without_own
from nearkin.show.results import Curve
from nearkin.tables.labels import as_labels
from nearkin.tuning import sweep
from nearkin.tuning.folds import folds_of
from nearkin.tuning.scoring import (
    AMOUNT_SCORES,
    CLASS_SCORES,
    is_class_score,
    query_weights,
    scorer_for,
)

_USUAL_KS = 50
_SEARCHED_AT_ONCE = 2**22  # neighbours


def choose_k(
    X: Any,
    y: Any,
    ks: Iterable[int] | None = None,
    cv: Any = "loo",
    *,
    groups: Any = None,
    scoring: str | None = None,
    weights: Weighting = "uniform",
    temperature: float = kernels.TEMPERATURE,
    any_k: bool = False,
    **search: Any,
) -> Curve:
    """Measure the error of `KNeighborsClassifier` or `KNeighborsRegressor` for each k.

    Parameters
    ----------
    X : array-like, tensor or sparse matrix of shape (rows, columns)
        Numbers, which are used as they are.
    y : array-like of classes or amounts
        Words, and up to 20 whole numbers that repeat, are classes; so are integers that number
        more classes from 0 or 1. Give `scoring` to say otherwise.
    ks : whole numbers, optional
        By default 1 to 50, or as far as the rows allow.
    cv : "loo", int or a scikit-learn splitter, default="loo"
        A number of folds shuffles with a fixed seed, and stratifies classes.
    groups : array-like, optional
        Rows of one group are held out together.
    scoring : str, optional
        For classes, "accuracy" (the default), "balanced_accuracy", "brier", "f1", "f1_macro", or
        "top_2", "top_3" and so on. For amounts, "squared_error" (the default) or "absolute_error".
    weights : str or callable, default="uniform"
        As for `KNeighborsClassifier`.
    temperature : float, default=0.07
        With `weights="softmax"`, a vote falls by a factor of e over this distance.
    any_k : bool, default=False
        Let the best k for classes be 1 or even.
    **search
        `metric`, `p`, `metric_params`, `n_jobs` and `device`, as for `Index`.

    Returns
    -------
    Curve
        The error of each k, with the best k and the elbow.

    Raises
    ------
    ValueError
        If the rows or targets cannot be used, or a k is more than a fold has rows.

    Examples
    --------
    >>> import nearkin
    >>> nearkin.choose_k([[0], [1], [10], [11]], ["a", "a", "b", "b"], ks=[1, 3]).errors
    array([0., 1.])
    """
    if unknown := set(search) - {"metric", "p", "metric_params", "algorithm", "n_jobs", "device"}:
        raise TypeError(f"choose_k has no option {unknown.pop()!r}")
    if hasattr(X, "fit"):
        raise TypeError(
            "choose_k takes rows, not an estimator; for a pipeline, transform them first"
        )
    check_settings({"temperature": temperature}, {"temperature": POSITIVE}, "{}")
    weights = kernels.with_temperature(weights, temperature)
    if not callable(weights) and weights not in kernels.NAMES:
        names = ", ".join([*kernels.NAMES, "softmax"])
        raise ValueError(f"weights must be one of {names} or a function, not {weights!r}")
    alignment.check_same_rows(alignment.row_index(X), y=y, groups=groups)
    X, search["metric_params"] = alignment.for_metric(
        X, search.get("metric"), search.get("metric_params")
    )
    home, rows = tensors.device_of(X), _as_rows(X)
    targets, scoring = _as_targets(y, rows.shape[0], scoring)
    classes, groups = 0 if targets.dtype.kind == "f" else targets.max() + 1, tensors.to_host(groups)
    whole, everyone = Index(rows, **search, copy=False), np.arange(len(targets))
    alone = groups is None and (
        type(cv).__name__ == "LeaveOneOut" or (isinstance(cv, str) and cv == "loo")
    )
    folds, method = (
        ([(everyone, everyone)], "leave-one-out") if alone else folds_of(cv, targets, groups)
    )
    tried = _as_ks(ks, min(len(train) for train, _ in folds) - alone)
    scorer = scorer_for(scoring, targets)
    most = int(tried[-1])
    for train, test in folds:
        columns = train if search.get("metric") == "precomputed" else slice(None)
        index = whole if alone else Index(rows[train][:, columns], **search, copy=False)
        width, known = (
            min(most + (str(weights) in kernels.KERNELS) + alone, len(train)),
            targets[train],
        )
        shares = query_weights(np.ones(len(test)), targets[test], scoring)
        for wave in slices(len(test), _SEARCHED_AT_ONCE // width):
            found = map(tensors.to_host, index.query(rows[test[wave]][:, columns], width))
            distances, nearest = without_own(test[wave], *found) if alone else found
            check_reachable(distances, test[wave])
            for some in slices(len(nearest), sweep.queries_at_once(most, classes)):
                places = sweep.strict_places(
                    distances[some], known[nearest[some]], targets[test[wave][some]], most, classes
                )
                scorer.add(places, sweep.tallies(places, tried, weights), shares[wave][some])
    parts = (tensors.on_device(part, home) for part in (tried, *scorer.result(len(targets))))
    return Curve(*parts, scoring, method, any_k)  # type: ignore[call-arg]


def _as_rows(X: Any) -> Any:
    if tensors.is_off_host(X := tensors.stacked(X)):
        return X
    X = tensors.to_host(X)
    rows = X.tocsr() if validation.is_sparse(X) else validation.as_numbers(X, "X")
    validation.check_rows(rows)
    return rows


def _as_targets(y: Any, count: int, scoring: str | None) -> tuple[np.ndarray, str]:
    labels = np.asarray(as_labels(tensors.to_host(y)))
    if labels.shape not in ((count,), (count, 1)):
        raise ValueError(
            f"X has {count} rows, so y needs {count} targets, not shape {labels.shape}"
        )
    labels = labels.ravel()
    if scoring is None:
        numeric = labels.dtype.kind in "iuf" or all(
            type(label) in (int, float) for label in labels[:99].tolist()
        )
        amounts = numeric and not (are_classes(labels.astype(float)) or _number_classes(labels))
        scoring = "squared_error" if amounts else "accuracy"
    if scoring not in AMOUNT_SCORES and not is_class_score(scoring):
        names = ", ".join(CLASS_SCORES + AMOUNT_SCORES)
        raise ValueError(f"scoring must be one of {names}, not {scoring!r}")
    if is_class_score(scoring):
        classes, codes = encode_classes(labels)
        if len(classes) < 2:
            raise ValueError(f"y has one class, {classes.tolist()[0]!r}, so no k is better")
        return codes, scoring
    targets = np.empty((count, 1))
    validation.copy_checked(validation.as_numbers(labels[:, None], "y"), targets, "y", 0)
    sweep.check_spread(targets)
    return targets[:, 0], scoring


def _number_classes(labels: np.ndarray) -> bool:
    distinct = len(np.unique(labels))
    dense = labels.dtype.kind in "iu" and labels.min() in (0, 1) and np.ptp(labels) == distinct - 1
    return bool(dense and distinct <= len(labels) / 2)


def _as_ks(ks: Iterable[int] | None, available: int) -> np.ndarray:
    listed = list(
        range(1, max(1, min(_USUAL_KS, available)) + 1) if ks is None else tensors.to_host(ks)
    )
    if not listed or not all(isinstance(k, numbers.Integral) and int(k) >= 1 for k in listed):
        raise ValueError(f"ks must be whole numbers from 1, not {ks!r}")
    if max(listed) > available:
        raise ValueError(
            f"ks reaches {max(listed)}, but a held-out row has only {available} rows to be "
            "predicted from"
        )
    return np.unique(listed)
