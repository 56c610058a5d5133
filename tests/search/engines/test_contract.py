"""What every engine promises. test_layouts.py runs this again at the other vector widths."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.engines import METRICS, assert_bounds_hold, searchers
from support.oracle import assert_nearest, assert_same_bits, whole_number_neighbours
from support.shapes import PLACES, SHAPES, make


def assert_all_right(X, Q, k, metric, p=None):
    queries = X if Q is None else Q
    answers = {
        name: searcher.search(queries, k, 2, stored=Q is None)
        for name, searcher in searchers(X, metric, p).items()
    }
    assert_nearest(answers["brute"], X, Q, k, metric, p)
    for name, answer in answers.items():
        assert_same_bits(answer, answers["brute"], name)
    return answers["brute"]


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(("metric", "p"), METRICS)
def test_hard_tables(shape, metric, p):
    for columns in (3, 20, 130) if metric == "euclidean" else (3, 20):
        assert_all_right(*make(shape, 1000, 20, columns), 5, metric, p)


@pytest.mark.parametrize("shape", PLACES)
@pytest.mark.parametrize("k", [5, 990])
def test_places(shape, k):
    assert_all_right(*make(shape, 1000, 20, "places"), k, "haversine")


@given(
    shape=st.sampled_from(list(SHAPES)),
    metric=st.sampled_from(METRICS),
    rows=st.sampled_from([2, 33, 65, 700, 5000]),
    columns=st.sampled_from([1, 2, 5, 8, 17, 64, 65, 150]),
    k=st.sampled_from([1, 2, 15, 16, 17, 45, 130, 700]),
    offset=st.sampled_from([0, 0, 1e3, -1e12]),
    scale=st.sampled_from([1, 1, 1e-60, 3e60]),
    seed=st.integers(0, 2**32),
)
def test_any_table(shape, metric, rows, columns, k, offset, scale, seed):
    X, Q = make(shape, rows, 18, columns, seed)
    if (offset, scale) != (0, 1):
        X, Q = ((table.astype(float) + offset) * scale for table in (X, Q))
    assert_all_right(X, Q, min(k, rows), *metric)


@pytest.mark.parametrize("shape", ["normal", "repeats", "ties"])
@pytest.mark.parametrize("k", [1, 16, 50])
def test_rows_are_left_out_of_their_own_answers(shape, k):
    assert_all_right(make(shape, 500, 2, 4)[0], None, k, "euclidean")


@pytest.mark.parametrize("p", [1, 2, 3, np.inf])
@pytest.mark.parametrize(("columns", "k"), [(2, 7), (3, 300), (30, 7), (30, 60)])
def test_ties_go_to_the_lower_row(p, columns, k):
    X, Q = make("ties", 2000, 20, columns)
    indices = assert_all_right(X, Q, k, "minkowski", p)[1]
    np.testing.assert_array_equal(indices, whole_number_neighbours(X, Q, k, p))


@pytest.mark.parametrize("metric", ["euclidean", "manhattan"])
def test_codes_do_not_overflow_on_wide_rows(metric):
    assert_all_right(*make("corners", 300, 8, 3072), 3, metric)


@pytest.mark.parametrize(("metric", "p"), METRICS[:4])
def test_far_queries(metric, p):
    X, Q = make("normal", 1000, 40, 20)
    assert_all_right(X, Q * 10.0 ** np.arange(-20, 60, 2)[:, None], 5, metric, p)


@pytest.mark.parametrize("k", [10, 64])
def test_threads_and_batch_sizes_change_no_bit(k):
    X, Q = make("near 1000", 5000, 300, 24)
    expected = searchers(X, "euclidean", threads=1)["brute"].search(Q, k, 1)
    for name, searcher in searchers(X, "euclidean", threads=3).items():
        for threads, size in [(1, 300), (2, 300), (5, 300), (3, 17), (3, 16), (3, 1), (1, 1)]:
            assert_same_bits(
                searcher.search(Q[:size], k, threads), [part[:size] for part in expected], name
            )


@pytest.mark.parametrize(("metric", "p"), METRICS[:4])
def test_the_filters_engage(metric, p):
    X, Q = make("low rank", 8000, 50, 24)
    for name, searcher in searchers(X, metric, p).items():
        assert name == "brute" or searcher.count_work(Q, 5)[0] < len(X) * len(Q) / 50, name


@given(
    shape=st.sampled_from(list(SHAPES)),
    metric=st.sampled_from(METRICS),
    columns=st.sampled_from([1, 3, 16, 70, 130]),
    query=st.integers(1, 2),
    seed=st.integers(0, 2**32),
)
def test_each_lower_bound_is_at_most_the_true_distance(shape, metric, columns, query, seed):
    X, Q = make(shape, 250, 3, columns, seed)
    assert_bounds_hold(X, Q[query], *metric)


@pytest.mark.parametrize("shape", PLACES)
def test_each_lower_bound_holds_on_the_sphere(shape):
    X, Q = make(shape, 250, 3, "places")
    assert_bounds_hold(X, Q[2], "haversine")
