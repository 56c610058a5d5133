"""Nearest neighbours the slow, plain way. It imports nothing of nearkin."""

import numpy as np


def _norm(gaps, p):
    gaps = abs(gaps)
    widest = gaps.max(axis=-1)
    if p == np.inf:
        return widest
    with np.errstate(under="ignore"):
        return widest * ((gaps / np.where(widest, widest, 1)[..., None]) ** p).sum(axis=-1) ** (
            1 / p
        )


def distances_to(X, query, metric="euclidean", p=None):
    X, query = np.asarray(X, float), np.asarray(query, float)
    if metric == "haversine":
        north, east = np.sin((X - query) / 2).T
        scaled = east * np.sqrt(abs(np.cos(X[:, 0]) * np.cos(query[0])))
        return 2 * np.arcsin(np.minimum(np.hypot(north, scaled), 1))
    if metric == "inner_product":
        return -X @ query
    if metric == "cosine":
        lengths, length = _norm(X, 2), _norm(query, 2)
        gaps = X / np.where(lengths, lengths, 1)[:, None] - query / (length or 1)
        return np.where((lengths == 0) | (length == 0), 1, _norm(gaps, 2) ** 2 / 2)
    return _norm(X - query, p or {"euclidean": 2, "manhattan": 1, "chebyshev": np.inf}[metric])


def assert_nearest(answer, X, Q, k, metric="euclidean", p=None):
    """The answer holds k distinct rows, in order, at the k least distances.

    The oracle rounds differently, so rows within 1e-12 of each other may swap.
    """
    distances, indices = answer
    queries = X if Q is None else Q
    assert distances.shape == indices.shape == (len(queries), k)
    assert (distances.dtype, indices.dtype) == (np.float64, np.int64)
    for i, query in enumerate(queries):
        truth = distances_to(X, query, metric, p)
        if Q is None:
            truth[i] = np.inf
        least = np.sort(truth)[:k]
        # A unit vector's own rounding is absolute, however near the two vectors are.
        blur = 2e-15 * np.sqrt(least) + 1e-30 if metric == "cosine" else 0
        blur = 1e-7 * (least > 3.1) if metric == "haversine" else blur
        for found in (distances[i], truth[indices[i]]):
            assert (abs(found - least) <= 1e-12 * least + blur).all(), (i, found, least)
        assert len(set(indices[i])) == k
        assert (np.lexsort((indices[i], distances[i])) == np.arange(k)).all()


def whole_number_neighbours(X, Q, k, p):
    """For whole numbers, where ties are exact and go to the lower row."""
    gaps = abs(np.asarray(Q, np.int64)[:, None] - np.asarray(X, np.int64))
    keys = gaps.max(axis=2) if p == np.inf else (gaps**p).sum(axis=2)
    return np.argsort(keys, axis=1, kind="stable")[:, :k]


def assert_same_bits(answer, expected, name=""):
    np.testing.assert_array_equal(answer[1], expected[1], name)
    np.testing.assert_array_equal(answer[0], expected[0], name)


def shared_rows(answer, truth):
    """The mean share of each query's true rows that are among those found."""
    found, true = np.asarray(answer[1]), np.asarray(truth[1])
    return (found[:, :, None] == true[:, None, :]).any(axis=1).mean()


def assert_sound(answer, X, Q, metric="euclidean"):
    """Whichever rows were found, they are distinct and in order, at their true distances."""
    for query, distances, rows in zip(Q[:50], *answer, strict=False):
        np.testing.assert_allclose(distances, distances_to(X[rows], query, metric), 1e-9, 1e-12)
    assert np.diff(np.sort(answer[1]), axis=1).all()
    assert (np.lexsort(answer[::-1]) == np.arange(answer[1].shape[1])).all()
