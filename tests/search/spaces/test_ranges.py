"""Every metric over all of float64: the right distances, or a refusal that is called for."""

import decimal
import sys
from decimal import Decimal

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

from nearkin import Index

ALGORITHMS = ["brute", "tree", "cells"]
LEAST, GREATEST = Decimal(2.0**-1022), Decimal(sys.float_info.max)


def exact_distance(metric, p, parameters, row, query):
    """In decimals of 60 digits, whose range has no end that matters here."""
    weights = [Decimal(each) for each in parameters.get("w", np.ones(len(row)))]
    pairs = [(Decimal(a), Decimal(b)) for a, b in zip(row, query, strict=True)]
    gaps = [a - b for a, b in pairs]
    if metric == "mahalanobis":
        terms = (Decimal(v) * gaps[i] * gaps[j] for (i, j), v in np.ndenumerate(parameters["VI"]))
        return sum(terms).sqrt()
    if metric == "nan_euclidean":
        shared = [gap for gap in gaps if not gap.is_nan()]
        return (sum(gap * gap for gap in shared) * len(gaps) / len(shared)).sqrt()
    terms = [(abs(gap), weight) for gap, weight in zip(gaps, weights, strict=True) if weight]
    if p == np.inf:
        return max(gap for gap, _ in terms)
    total = sum(weight * gap ** Decimal(p or 2) for gap, weight in terms)
    return total if metric == "sqeuclidean" else total ** (1 / Decimal(p))


def table_of(rng, rows, scales):
    values = rng.uniform(-1, 1, (rows, len(scales))) * scales
    return values * (rng.random(values.shape) < 0.8)


SIZES = [1e-320, 1e-300, 1e-200, 1e-110, 1e-20, 1, 1e100, 1e200, 1e300, 1.7e308]
CASES = [
    *(("minkowski", p) for p in (0.05, 0.5, 0.95, 1, 1.5, 2, 3, 40, np.inf)),
    *((name, None) for name in ("sqeuclidean", "nan_euclidean", "mahalanobis")),
]


@pytest.mark.parametrize(("metric", "p"), CASES)
@given(
    sizes=st.lists(st.sampled_from(SIZES), min_size=3, max_size=3),
    alike=st.booleans(),
    weights=st.none() | st.lists(st.sampled_from([0, 1e-100, 0.5, 1e100]), min_size=3, max_size=3),
    seed=st.integers(0, 2**32),
)
def test_any_sizes_and_weights(metric, p, sizes, alike, weights, seed):
    rng, sizes, parameters = (
        np.random.default_rng(seed),
        np.array(sizes[:1] * 3 if alike else sizes),
        {},
    )
    X, (query,) = table_of(rng, 8, sizes), table_of(rng, 1, sizes)
    if metric == "mahalanobis":
        units = 1 / sizes.clip(1e-149, 1e149) if weights else np.ones(3)
        parameters = {"VI": (np.eye(3) + 0.3) * units * units[:, None]}
    elif metric == "nan_euclidean":
        X[::2, 1] = np.nan
    elif weights and any(weights):
        parameters = {"w": weights}
    with decimal.localcontext(prec=60):
        truth = [exact_distance(metric, p, parameters, row, query) for row in X]
        least = sorted(truth)[:3]
        for algorithm in ALGORITHMS:
            try:
                index = Index(X, metric, p=p, metric_params=parameters, algorithm=algorithm)
                (distances,), (rows,) = index.query(query, 3)
            except ValueError as error:
                assert_called_for(str(error), least, abs(np.vstack([X, query])).max())
                continue
            for wanted, distance, row in zip(least, distances, rows, strict=True):
                blur = wanted * Decimal("1e-11") + Decimal("1e-321") * 3 ** Decimal(1 / (p or 2))
                assert abs(Decimal(distance) - wanted) <= blur
                assert abs(truth[row] - wanted) <= 2 * blur


def assert_called_for(message, least, largest_value):
    if "too small" in message:
        assert any(0 < distance < 2 * LEAST for distance in least)
    elif "too large" in message:
        assert least[-1] > GREATEST / 2
    else:
        assert "overflow float64 under this VI" in message
        assert largest_value > 1e290


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_a_column_of_no_weight_plays_no_part(algorithm):
    X = [[1e200, 0], [0, 1], [0, 2]]
    found = Index(X, metric_params={"w": [0, 1]}, algorithm=algorithm).query([0, 0], 1)
    assert (found.indices.item(), found.distances.item()) == (0, 0)


@pytest.mark.parametrize("algorithm", ALGORITHMS)
@pytest.mark.parametrize("size", [1e100, 1e-100])
def test_mahalanobis_does_not_depend_on_the_unit(algorithm, size):
    X = np.random.default_rng(0).normal(size=(900, 3)) @ (np.eye(3) + 0.5)
    expected, found = (
        Index(rows, "mahalanobis", metric_params={"VI": inverse}, algorithm=algorithm).query(
            None, 3
        )
        for rows in (X, X * size)
        for inverse in [np.linalg.inv(np.cov(rows.T))]
    )
    np.testing.assert_array_equal(found.indices, expected.indices)
    np.testing.assert_allclose(found.distances, expected.distances, rtol=1e-9)


@pytest.mark.parametrize("size", [1e200, 1e-200])
def test_nan_euclidean(size):
    assert Index([[5 * size], [size]], "nan_euclidean").query([1.1 * size], 1).indices.item() == 1


def test_the_parameters_of_nan_euclidean_are_not_ignored():
    index = Index([[-1, 3], [4, 4]], "nan_euclidean", metric_params={"missing_values": -1})
    assert index.query([4, 3], 1).indices.item() == 0
    with pytest.raises(TypeError, match="'w'"):
        Index([[1]], "nan_euclidean", metric_params={"w": [2]}).query([1], 1)


@pytest.mark.parametrize("metric", ["cosine", "correlation"])
@pytest.mark.parametrize("size", [1e-300, 1, 1e300])
def test_weighted_angles(metric, size):
    X, weights = np.random.default_rng(0).normal(size=(50, 5)), np.array([1, 0, 2, 0.5, 3])
    found = Index(X * size, metric, metric_params={"w": weights * 1e90}).query(X[:9] * size, 4)
    truth = np.sort(cdist(X[:9], X, metric, w=weights))[:, :4]
    np.testing.assert_allclose(found.distances, truth, atol=1e-14)


@pytest.mark.parametrize(
    ("X", "metric", "parameters", "message"),
    [
        ([[1e308], [1.5e308]], "canberra", {}, "only exact for sizes"),
        ([[1e308, 1e308], [1e308, 0]], "braycurtis", {}, "only exact for sizes"),
        ([[1e-300], [2e-300]], "braycurtis", {"w": [1e-100]}, "only exact for sizes"),
        ([[1e308], [-1e308]], "nan_euclidean", {}, "too large"),
        ([[1e308, 0], [-1e308, 0]], "mahalanobis", {"VI": np.diag([1, 0])}, "too large"),
        ([[0, 0], [0, 1]], "mahalanobis", {"VI": np.diag([1, -1])}, "not positive semi-definite"),
        ([[1e-200], [2e-200]], "sqeuclidean", {}, "too small"),
        ([[1e308, -1e308], [0, 1]], "correlation", {}, "rescale"),
    ],
)
def test_what_cannot_be_measured_is_refused(X, metric, parameters, message):
    with pytest.raises(ValueError, match=message):
        Index(X, metric, metric_params=parameters).query(X[0], 2)


@pytest.mark.parametrize(
    "metric", ["cosine", "correlation", "sqeuclidean", "canberra", "braycurtis"]
)
def test_weights_may_fade_to_nothing(metric):
    rows, queries = np.split(np.random.default_rng(0).random((3200, 28)), [3000])
    weights = np.exp(-(np.arange(28.0) ** 2))
    expected = np.sort(cdist(queries, rows, metric, w=weights))[:, :3]
    found = Index(rows, metric, metric_params={"w": weights}).query(queries, 3)
    np.testing.assert_allclose(found.distances, expected, rtol=1e-9, atol=1e-14)
