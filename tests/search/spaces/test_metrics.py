"""The metrics beyond the contract suite's, against SciPy; sparse rows; and radius search."""

from types import SimpleNamespace

import numpy as np
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist
from sklearn.metrics.pairwise import nan_euclidean_distances
from support.engines import METRICS, assert_bounds_hold, searchers
from support.shapes import SHAPES, make

from nearkin import Index
from nearkin.search.execution.radius import search_radius
from nearkin.search.kernels.compiler import kernel
from nearkin.search.kernels.powers import power_at_least
from nearkin.search.kernels.structs import launch
from nearkin.search.kernels.vectors import load, store


def parameters_for(columns):
    rng = np.random.default_rng(1)
    weights = rng.lognormal(size=columns) * (np.arange(columns) != 1)
    mix = rng.normal(size=(columns, columns))
    return {
        **{f"weighted {p}": ("minkowski", p, {"w": weights}) for p in (1, 2, 3, np.inf)},
        "seuclidean": ("seuclidean", None, {"V": weights + 0.1}),
        "mahalanobis": ("mahalanobis", None, {"VI": mix @ mix.T + np.eye(columns) / 10}),
        **{name: (name, None, {}) for name in ("correlation", "sqeuclidean", "inner_product")},
    }


def assert_matches(found, truth):
    k = found.indices.shape[1]
    np.testing.assert_allclose(found.distances, np.sort(truth)[:, :k], rtol=1e-9, atol=1e-14)
    np.testing.assert_allclose(
        np.take_along_axis(truth, found.indices, 1), found.distances, rtol=1e-9, atol=1e-14
    )


@pytest.mark.parametrize("name", parameters_for(3))
@pytest.mark.parametrize("columns", [3, 21])
def test_mapped_metrics(name, columns):
    X, Q = make("heavy tails", 2000, 30, columns)
    metric, p, parameters = parameters_for(columns)[name]
    found = Index(X, metric, p=p, metric_params=parameters).query(Q, 6)
    if metric == "inner_product":
        assert_matches(found, -Q.astype(float) @ X.T)
    else:
        assert_matches(
            found,
            cdist(
                Q.astype(float), X.astype(float), metric, **parameters, **({"p": p} if p else {})
            ),
        )
    for engine, searcher in searchers(X, metric, p, **parameters).items():
        np.testing.assert_array_equal(searcher.search(Q, 6, 2), found, engine)


@given(
    shape=st.sampled_from([shape for shape in SHAPES if shape not in ("huge", "tiny", "outliers")]),
    name=st.sampled_from(list(parameters_for(3))),
    columns=st.sampled_from([3, 20]),
    query=st.integers(1, 2),
    seed=st.integers(0, 2**32),
)
def test_the_bounds_of_mapped_metrics(shape, name, columns, query, seed):
    X, Q = make(shape, 250, 3, columns, seed)
    metric, p, parameters = parameters_for(columns)[name]
    assert_bounds_hold(X.astype(float), Q[query], metric, p, **parameters)


def test_a_singular_matrix_is_not_filtered():
    X, Q = make("normal", 3000, 300, 3)
    index = Index(X, "mahalanobis", metric_params={"VI": np.diag([1.0, 4.0, 0.0])})
    assert_matches(index.query(Q, 3), cdist(Q * [1, 2, 0], X * [1, 2, 0]))
    assert index.plan.engine == "brute"


@pytest.mark.parametrize(
    "metric", ["dice", "jaccard", "rogerstanimoto", "russellrao", "sokalsneath", "yule", "hamming"]
)
@pytest.mark.parametrize("columns", [9, 130])
def test_binary_metrics(metric, columns):
    X, Q = (table > 0 for table in make("ties", 500, 20, columns))
    truth = cdist(Q, X, metric)
    found = Index(X, metric).query(Q, 7)
    assert_matches(found, truth)
    np.testing.assert_array_equal(found.indices, np.argsort(truth.round(12), kind="stable")[:, :7])


@pytest.mark.parametrize(
    ("metric", "parameters"),
    [
        ("hamming", {}),
        ("hamming", {"w": np.arange(20.0)}),
        ("cosine", {"w": np.arange(20.0)}),
        ("canberra", {}),
        ("braycurtis", {}),
    ],
)
def test_other_metrics(metric, parameters):
    X, Q = (table.astype(float) for table in make("ties", 500, 20, 20))
    assert_matches(
        Index(X, metric, metric_params=parameters).query(Q, 7), cdist(Q, X, metric, **parameters)
    )


def test_gaps_functions_and_precomputed_distances():
    X, Q = make("normal", 60, 5, 11)
    truth = cdist(Q, X, "minkowski", p=3)
    assert_matches(Index(cdist(X, X), "precomputed").query(truth, 4), truth)
    assert_matches(
        Index(X, lambda a, b, p: np.linalg.norm(a - b, p), metric_params={"p": 3}).query(Q, 4),
        truth,
    )
    X[X > 1], Q[Q > 1] = np.nan, np.nan
    assert_matches(Index(X, "nan_euclidean").query(Q[2:], 4), nan_euclidean_distances(Q[2:], X))


@pytest.mark.parametrize(
    ("metric", "parameters", "error", "message"),
    [
        ("minkowski", {"w": [1, -1]}, ValueError, r"w\[1\] is -1"),
        ("minkowski", {"w": [1]}, ValueError, r"shape \(1,\)"),
        ("seuclidean", {"V": [1, 0]}, ValueError, r"V\[1\] is 0"),
        ("mahalanobis", {}, ValueError, "needs.*VI"),
        ("cosine", {"V": 1}, TypeError, "no parameter 'V'"),
        (lambda a, b: np.nan, {}, ValueError, "query 0 to row 0 is NaN"),
    ],
)
def test_bad_parameters(metric, parameters, error, message):
    with pytest.raises(error, match=message):
        Index(np.eye(2), metric, metric_params=parameters).query([1, 1], 1)


@kernel
def powers_of(bases, count, p):
    for start in range(0, count, 8):
        store(bases + start, power_at_least(load(bases + start, 8), p))


@pytest.mark.parametrize("p", [2.0**-19, 0.01, 0.5, 1.5, 3.0, 100.0, 2.0**19])
def test_the_vector_power_is_a_lower_bound(p):
    near_one = np.arange(0x3F000000, 0x40000000, 3)
    bases = np.r_[near_one, np.arange(0, 0x7F800001, 0x800)].astype(np.int32).view(np.float32)
    bases = bases[len(bases) % 8 :]
    with np.errstate(over="ignore"):
        truth = bases.astype(float) ** p
    launch(powers_of, bases, len(bases), p)
    assert (bases <= truth).all()
    usual = (truth > 1e-18) & (truth < 1e9)
    assert not 0.4 < p < 4 or (bases[usual] > 0.99 * truth[usual]).all()


@given(
    shape=st.sampled_from(list(SHAPES)),
    metric=st.sampled_from(["euclidean", "manhattan", "cosine"]),
    columns=st.sampled_from([2, 16, 43]),
    k=st.sampled_from([1, 7, 300]),
    seed=st.integers(0, 2**32),
)
def test_sparse_rows_give_the_bits_of_dense_ones(shape, metric, columns, k, seed):
    rng = np.random.default_rng(seed)
    X, Q = (
        table * (rng.random(table.shape) < 0.4) for table in make(shape, 700, 20, columns, seed)
    )
    dense, sparse = Index(X, metric, algorithm="brute"), Index(scipy.sparse.csc_array(X), metric)
    expected = dense.query(Q, k)
    for index, queries in [
        (sparse, Q),
        (sparse, scipy.sparse.coo_array(Q)),
        (dense, scipy.sparse.csr_matrix(Q)),
    ]:
        np.testing.assert_array_equal(index.query(queries, k), expected)
    radii = expected.distances[:, -1]
    for found, wanted in zip(
        sparse.query_radius(Q, radii), dense.query_radius(Q, radii), strict=True
    ):
        np.testing.assert_array_equal(found, wanted)


@pytest.mark.parametrize("share", [0.02, 0.5])
def test_jaccard_on_sparse_rows_gives_the_bits_of_dense_ones(share):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(3000, 70)) * (rng.random((3000, 70)) < share)
    rows = scipy.sparse.csr_array(X)
    rows.data[::5] = 0  # A zero that is stored is still false.
    dense, sparse = Index(rows.toarray(), "jaccard"), Index(rows, "jaccard")
    np.testing.assert_array_equal(sparse.query(None, 7), dense.query(None, 7))
    np.testing.assert_equal(sparse.query_radius(X[:50], 0.5), dense.query_radius(X[:50], 0.5))
    assert sparse.plan.engine == "postings"


def test_sparse_rows_too_wide_to_be_dense():
    columns = np.arange(50_000) // 2 * 400
    X = scipy.sparse.csr_array(
        (np.arange(1.0, 50_001), (np.arange(50_000), columns)), (50_000, 10**7)
    )
    assert Index(X, "cosine").query(X[:4], 2).indices.tolist() == [[0, 1], [0, 1], [2, 3], [2, 3]]
    X.data[7] = np.nan
    with pytest.raises(ValueError, match="NaN at row 7, column 1200"):
        Index(X)


@given(
    shape=st.sampled_from(list(SHAPES)),
    metric=st.sampled_from(METRICS),
    columns=st.sampled_from([2, 20]),
    rank=st.sampled_from([0, 9, 500]),
    stored=st.booleans(),
    by_row=st.booleans(),
)
def test_radius_search_is_a_prefix_of_the_full_ranking(
    shape, metric, columns, rank, stored, by_row
):
    X, Q = make(shape, 600, 20, columns)
    queries, engines = X if stored else Q, searchers(X, *metric)
    distances, indices = engines["brute"].search(queries, len(X) - 1, 2, stored=stored)
    radii = np.where(distances[:, rank] < distances[:, -1], distances[:, rank], -1)
    if by_row:
        order = indices.argsort()
        distances, indices = (np.take_along_axis(part, order, 1) for part in (distances, indices))
    within = distances <= radii[:, None]
    expected = np.r_[0, within.sum(axis=1).cumsum()], distances[within], indices[within]
    for name, searcher in engines.items():
        found = search_radius(searcher, queries, radii, 2, stored=stored, by_row=by_row)
        for part, wanted in zip(found, expected, strict=True):
            np.testing.assert_array_equal(part, wanted, name)


def test_the_radius_is_inclusive():
    index = Index([[3.0, 4.0], [0.0, 1.0], [3.0, 4.001]])
    assert [part.tolist() for part in index.query_radius([[0, 0], [9, 9]], 5)] == [
        [0, 2, 2],
        [1, 5],
        [1, 0],
    ]
    assert index.query_radius([0, 0], np.inf, order="row").indices.tolist() == [0, 1, 2]
    for radius in (-1, np.nan, [1, 2]):
        with pytest.raises(ValueError, match="radi"):
            index.query_radius([0, 0], radius)


def test_a_radius_result_beyond_memory_is_refused(monkeypatch):
    monkeypatch.setattr("psutil.virtual_memory", lambda: SimpleNamespace(available=2**28))
    with pytest.raises(ValueError, match=r"rows within the radius need 0\.\d GiB"):
        Index(np.arange(100_000.0)[:, None]).query_radius(None, 2000)
