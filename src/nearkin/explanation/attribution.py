"""Which columns make up a distance."""

from typing import Any

import numpy as np

from nearkin.neighbors.features import Comparison, Features
from nearkin.search.spaces.catalogue import POWERS
from nearkin.search.spaces.metrics import Binary


def _terms(
    metric: Any, parameters: dict[str, Any], rows: np.ndarray, query: np.ndarray
) -> np.ndarray | None:
    """Return each coordinate's term in each row's distance, up to a factor."""
    if not isinstance(metric, str):
        return None
    with np.errstate(all="ignore"):
        if metric == "correlation":
            rows, query = rows - rows.mean(axis=1, keepdims=True), query - query.mean()
        if metric in ("cosine", "correlation"):
            rows, query = (
                np.nan_to_num(a / np.hypot.reduce(a, -1, keepdims=True)) for a in (rows, query)
            )
        gaps = np.nan_to_num(rows - query)
        gaps = np.nan_to_num(gaps / abs(gaps).max(axis=1, keepdims=True, initial=0))
        weights = parameters.get("w")
        weights = 1.0 if weights is None else np.asarray(weights, np.float64)
        power = _SQUARED.get(metric) or POWERS.get(metric) or parameters.get("p")
        if power == np.inf:
            sizes = abs(gaps) * (weights > 0)
            return (sizes == sizes.max(axis=1, keepdims=True, initial=0)) * sizes
        if power:
            return abs(gaps) ** power * weights / np.asarray(parameters.get("V", 1))
        if metric == "mahalanobis":
            inverse = parameters.get("VI")
            return gaps @ (np.linalg.inv(parameters["V"]) if inverse is None else inverse) * gaps
        if metric == "canberra":
            return np.nan_to_num(abs(rows - query) / (abs(rows) + abs(query)))
        if metric == "haversine":
            cosines = np.cos(rows[:, :1]) * np.cos(query[0])
            return np.sin((rows - query) / 2) ** 2 * np.hstack([np.ones_like(cosines), cosines])
    if metric == "hamming":
        return (rows != query) * weights
    if metric == "inner_product":
        return rows * query
    return ((rows != 0) != (query != 0)) * 1.0 if metric in Binary.FORMS else None


_SQUARED = {
    **dict.fromkeys(("sqeuclidean", "seuclidean", "nan_euclidean", "cosine", "correlation"), 2),
    "braycurtis": 1,
}


def _unblended(terms: np.ndarray, gaps: np.ndarray, mixing: np.ndarray) -> np.ndarray:
    """Share each blend's term among its coordinates, by how far each of them moves it."""
    width = mixing.shape[1]
    moves = abs(gaps[:, None, :width] * mixing)
    moves /= np.maximum(moves.sum(axis=2, keepdims=True), 1e-300)
    return terms[:, :width] + np.einsum("rb,rbc->rc", terms[:, width:], moves)


def shares_of(features: Features, compared: Comparison) -> np.ndarray | None:
    """Return each shown column's share of each row's distance, or None if it has no parts."""
    terms = _terms(features.metric, features.parameters, compared.points, compared.origin)
    if terms is None:
        return None
    if compared.mixing is not None:
        terms = _unblended(terms, compared.points - compared.origin, compared.mixing)
    if compared.owners is not None:
        by_column = np.zeros((len(compared.query), len(terms)))
        np.add.at(by_column, compared.owners, terms.T)
        terms = by_column.T
    totals = terms.sum(axis=1, keepdims=True)
    return np.divide(terms, totals, out=np.zeros(terms.shape), where=totals != 0)
