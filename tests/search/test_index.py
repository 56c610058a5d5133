"""`Index` on cases with known answers, and on bad input."""

import pickle
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from support.oracle import assert_nearest, whole_number_neighbours
from support.shapes import make

from nearkin import Index

engines = pytest.mark.parametrize("algorithm", ["auto", "brute", "tree", "cells"])


@engines
def test_the_first_textbook_example(algorithm):
    X = [[1, 2], [2, 3], [3, 1], [6, 5], [7, 7], [8, 6]]
    found = Index(X, algorithm=algorithm).query([5, 5], 3)
    assert found.indices.tolist() == [[3, 4, 5]]
    assert found.distances.tolist() == [[1, 8**0.5, 10**0.5]]


@engines
def test_the_second_textbook_example(algorithm):
    found = Index([[7, 7], [7, 4], [3, 4], [1, 4]], algorithm=algorithm).query([3, 7], 4)
    assert found.indices.tolist() == [[2, 3, 0, 1]]
    assert found.distances.tolist() == [[3, 13**0.5, 4, 5]]


@pytest.mark.parametrize(
    ("p", "expected"), [(1, 7), (2, 5), (3, 91 ** (1 / 3)), (np.inf, 4), (0.5, (3**0.5 + 2) ** 2)]
)
def test_minkowski(p, expected):
    assert Index([[0, 0]], p=p).query([3, -4], 1).distances[0, 0] == pytest.approx(
        expected, rel=1e-15
    )


@engines
@pytest.mark.parametrize("scale", [1e4, 1e-4, 1e-300])
@pytest.mark.parametrize("p", [0.01, 100, 1e9])
def test_extreme_powers(algorithm, scale, p):
    X, Q = (scale * table for table in make("normal", 1000, 10, 20))
    assert_nearest(Index(X, p=p, algorithm=algorithm).query(Q, 5), X, Q, 5, "minkowski", p)


def test_a_lone_column_under_a_tiny_power():
    assert Index([[3.0], [2.0]], p=1e-20).query([0], 2).distances.tolist() == [[2, 3]]


@engines
@pytest.mark.parametrize("scale", [1e307, 5e-324])
def test_the_ends_of_float64(algorithm, scale):
    X, Q = make("ties", 500, 10, 9)
    found = Index(X * scale, "manhattan", algorithm=algorithm).query(Q * scale, 3)
    if scale < 1:
        np.testing.assert_array_equal(found.indices, whole_number_neighbours(X, Q, 3, 1))
    assert_nearest(found, X * scale, Q * scale, 3, "manhattan")


def test_the_documented_order_of_summation():
    X, Q = make("normal", 50, 3, 27)
    terms = (X - Q[2]) ** 2
    lanes = terms[:, :8] + terms[:, 8:16] + terms[:, 16:24]
    for half in (4, 2, 1):
        lanes = lanes[:, :half] + lanes[:, half:]
    expected = np.sqrt(lanes[:, 0] + terms[:, 24] + terms[:, 25] + terms[:, 26])
    np.testing.assert_array_equal(Index(X).query(Q[2], 50).distances[0], np.sort(expected))


@engines
def test_float32_offsets_in_any_batch(algorithm):
    index = Index(np.float32([[20300, 20400], [20003, 20004], [20000, 20000]]), algorithm=algorithm)
    for count in (1, 100_000):
        distances, indices = index.query(np.full((count, 2), 20000, np.float32), 3)
        assert (indices == [2, 1, 0]).all()
        assert (distances == [0, 5, 500]).all()


@engines
@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize("outlier", [0, 1e15])
def test_a_stored_row_is_at_exactly_zero(algorithm, metric, outlier):
    X = make("near 1000", 500, 2, 40)[0]
    X[7, 3] += outlier
    distances, indices = Index(X, metric, algorithm=algorithm).query(X, 1)
    assert not distances.any()
    assert indices.ravel().tolist() == list(range(500))


@engines
def test_small_cases(algorithm):
    def query(X, Q, k, metric=None):
        return [part.tolist() for part in Index(X, metric, algorithm=algorithm).query(Q, k)]

    assert query([[1, 0], [0, 1], [-1, 0], [0, -1]], [0, 0], 2)[1] == [[0, 1]]
    assert query([[2], [2], [9]], None, 1)[1] == [[1], [0], [0]]
    assert query(np.uint8([[0], [200]]), np.uint8([255]), 1) == [[[55]], [[1]]]
    assert query([[3], [1], [2]], [0], 3)[1] == [[1, 2, 0]]
    assert query([[0, 0], [1, 0], [-1, 0]], [[2, 0], [0, 0]], 3, "cosine") == [
        [[0, 1, 2], [1, 1, 1]],
        [[1, 0, 2], [0, 1, 2]],
    ]
    assert query([[0, 0], [0, np.pi / 2]], [np.pi / 2, 0], 2, "haversine")[0] == [
        pytest.approx([np.pi / 2] * 2)
    ]


@engines
def test_a_very_large_k(algorithm):
    X, Q = make("normal", 5000, 20, 6)
    assert_nearest(Index(X, algorithm=algorithm).query(Q, 4096), X, Q, 4096)


def test_a_million_rows_with_two_values():
    X = np.tile(np.float32([[0, 0], [1, 1]]), (500_000, 1))
    index = Index(X)
    indices = index.query(None, 3).indices
    assert indices[:3].tolist() == [[2, 4, 6], [3, 5, 7], [0, 4, 6]]
    assert (indices[8::2] == [0, 2, 4]).all()
    assert "2 distinct rows" in index.plan.reason


def test_a_sorted_grid():
    X = np.indices((100, 100, 100)).reshape(3, -1).T
    inner = np.flatnonzero(((X > 0) & (X < 99)).all(axis=1))[::97]
    indices = Index(X).query(X[inner], 5).indices
    assert (indices - inner[:, None] == [0, -10_000, -100, -1, 1]).all()


def test_bytes_are_not_copied_as_floats():
    X = np.random.default_rng(0).integers(256, size=(60_000, 256), dtype=np.uint8)
    Index(X[:5000], algorithm="cells").query(X[:100], 3)
    tracemalloc.start()
    Index(X, algorithm="cells").query(X[:100], 3)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 3 * X.size


FORMS = {
    "fortran": np.asfortranarray,
    "strided": lambda X: np.repeat(X, 2, axis=1)[:, ::2],
    "reversed": lambda X: X[::-1].copy()[::-1],
    "read-only": lambda X: np.frombuffer(X.tobytes()).reshape(X.shape),
    "unaligned": lambda X: np.frombuffer(b"." + X.tobytes(), offset=1).reshape(X.shape),
    "lists": np.ndarray.tolist,
    **{
        kind: lambda X, kind=kind: X.astype(kind)
        for kind in (">f8", ">f4", "f2", "f4", "g", "?", "i1", "u1", "i4", "i8", "u8", "O")
    },
}


@engines
@pytest.mark.parametrize("form", FORMS)
def test_any_layout_and_dtype(algorithm, form):
    X, Q = ((table + 1) / 2 for table in make("corners", 300, 5, 20))
    expected = Index(X, algorithm="brute").query(Q / 3, 4), Index(X, algorithm="brute").query(Q, 4)
    index = Index(FORMS[form](X), algorithm=algorithm, copy=False)
    np.testing.assert_array_equal(index.query(Q / 3, 4), expected[0])
    np.testing.assert_array_equal(index.query(FORMS[form](Q), 4), expected[1])


@engines
def test_no_queries(algorithm):
    index = Index(np.eye(3), algorithm=algorithm)
    for nothing in (np.empty((0, 3)), []):
        assert [part.shape for part in index.query(nothing, 2)] == [(0, 2), (0, 2)]
        assert index.query_radius(nothing, 1).offsets.tolist() == [0]


def test_the_index_keeps_its_own_rows(tmp_path):
    X = np.array([[0.0], [5.0]])
    mapped = np.lib.format.open_memmap(tmp_path / "rows.npy", "w+", float, (2, 1))
    own, borrowed, on_disk = Index(X), Index(X, copy=False), Index(mapped)
    X[0], mapped[0] = 9, 9
    assert [index.query([1], 1).indices.item() for index in (own, borrowed, on_disk)] == [0, 1, 1]


def test_an_answer_is_not_overwritten_by_the_next():
    index = Index([[0], [5]])
    first = index.query([1.0], 1)
    index.query([4.0], 1)
    assert first.indices.tolist() == [[0]]


def test_pickling():
    X, Q = make("normal", 3000, 200, 5)
    index = Index(X, p=3)
    expected = index.query(Q, 4)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(index)).query(Q, 4), expected)


@pytest.mark.parametrize(
    ("shape", "columns", "queries", "expected"),
    [
        ("normal", 3, 1, "brute: too few"),
        ("normal", 3, 2000, "tree: float32"),
        ("normal", 15, 2000, "cells: 8-bit"),
        ("normal", 64, 2000, "cells: 8-bit"),
        ("sentinel", 3, 20_000, "tree: float64"),
        ("sentinel", 5, 20_000, "tree: float64"),
        ("low rank", 24, 2000, "tree: float32"),
        ("low rank", 200, 2000, "principal coordinates"),
        ("clusters", 40, 500, "cells: 16-bit"),
    ],
)
def test_the_plan(shape, columns, queries, expected):
    X, Q = make(shape, 20_000, queries + 1, columns)
    plans = []
    for threads in (1, 2):
        index = Index(X, n_jobs=threads)
        distances, indices = index.query(Q[1:], 5)
        plans.append(str(index.plan))
    assert expected in plans[0]
    assert plans[0] == plans[1]
    assert_nearest((distances[:20], indices[:20]), X, Q[1:21], 5)


def test_single_queries_earn_an_engine():
    X, Q = make("low rank", 10_000, 1200, 64)
    index, engines = Index(X), set()
    expected = Index(X, algorithm="brute").query(Q, 3)
    for i, query in enumerate(Q):
        np.testing.assert_array_equal(index.query(query, 3).distances[0], expected.distances[i])
        engines.add(index.plan.engine)
    assert engines > {"brute"}


def with_value(value, dtype=float, row=2):
    X = np.zeros((row + 2, 3), dtype)
    X[row, 1] = value
    return X


@pytest.mark.parametrize(
    ("X", "options", "error", "message"),
    [
        (with_value(np.nan), {}, ValueError, "NaN at row 2, column 1"),
        (with_value(-np.inf, row=300_000), {}, ValueError, "infinity at row 300000, column 1"),
        (with_value(np.nan), {"copy": False}, ValueError, "NaN at row 2, column 1"),
        (
            with_value(2**60 + 1, np.int64),
            {},
            ValueError,
            f"{2**60 + 1} at row 2, column 1.*float64",
        ),
        ([[0.5, 1], [0.5, 2**60 + 1]], {}, ValueError, f"{2**60 + 1} at row 1, column 1"),
        (with_value(10**400, object), {}, ValueError, "row 2, column 1"),
        (with_value(None, object), {}, TypeError, "None at row 2, column 1"),
        ([[1, 2], [3, "x"]], {}, TypeError, "'x' at row 1, column 1"),
        (with_value(1j, complex), {}, TypeError, "real numbers"),
        (np.ma.masked_equal(with_value(7), 7), {}, ValueError, "masked value at row 2, column 1"),
        ([[1, 2], [3]], {}, ValueError, "row 1 of X has 1 values, but row 0 has 2"),
        ([], {}, ValueError, "empty"),
        (np.empty((0, 3)), {}, ValueError, "empty"),
        ([1, 2, 3], {}, ValueError, "reshape"),
        (None, {}, TypeError, "NoneType"),
        ([[1]], {"metric": "euclid"}, ValueError, "'euclid' is not.*euclidean"),
        ([[1]], {"p": 0}, ValueError, "above 0, not 0"),
        ([[1]], {"p": np.nan}, ValueError, "above 0, not nan"),
        ([[1]], {"metric": "cosine", "p": 3}, ValueError, "contradicts"),
        ([[1]], {"algorithm": "fast"}, ValueError, "'fast'"),
        ([[1]], {"n_jobs": 0}, ValueError, "n_jobs"),
        ([[1, 2, 3]], {"metric": "haversine"}, ValueError, "2 columns.*has 3"),
        (
            [[0, 0], [51.5, 0]],
            {"metric": "haversine"},
            ValueError,
            "latitude 51.5 at row 1.*radians",
        ),
        ([[1, 1], [1e-320, 0]], {"metric": "cosine"}, ValueError, "row 1 of X has length"),
    ],
)
def test_bad_rows(X, options, error, message):
    with pytest.raises(error, match=message):
        Index(X, **options)


@engines
@pytest.mark.parametrize("metric", ["euclidean", "chebyshev", "cosine"])
@pytest.mark.parametrize(
    ("Q", "k", "error", "message"),
    [
        (with_value(np.nan), 1, ValueError, "Q has NaN at row 2, column 1"),
        (with_value(np.inf, row=99), 1, ValueError, "Q has infinity at row 99, column 1"),
        ([[1, 2]], 1, ValueError, "2 columns.*have 3"),
        (np.zeros((1, 1, 3)), 1, ValueError, r"\(1, 1, 3\)"),
        ([1, 2, 3], 4, ValueError, "k is 4.*3 rows"),
        (None, 3, ValueError, "k is 3.*3 rows, so each has 2 others"),
        ([1, 2, 3], 0, ValueError, "at least 1, not 0"),
        ([1, 2, 3], 2.0, TypeError, "whole number, not 2.0"),
        ([1, 2, 3], True, TypeError, "whole number, not True"),
    ],
)
def test_bad_queries(algorithm, metric, Q, k, error, message):
    index = Index(np.eye(3), metric, algorithm=algorithm)
    with pytest.raises(error, match=message):
        index.query(Q, k)
    assert index.query([0, 1, 0], 1).indices.item() == 1


@engines
def test_a_distance_beyond_float64_is_refused(algorithm):
    index = Index([[1e308], [-1e308]], algorithm=algorithm)
    assert index.query([1e308], 1).indices.item() == 0
    with pytest.raises(ValueError, match="query 0 to row 1 is too large"):
        index.query([1e308], 2)


def test_a_result_beyond_memory_is_refused():
    with pytest.raises(ValueError, match=r"need 14,901\.1 GiB"):
        Index(np.zeros((1_000_000, 1), np.uint8)).query(None, 999_999)


@pytest.mark.parametrize("frame_of", [pd.DataFrame, pl.DataFrame, pa.table])
def test_a_frames_columns_are_matched_by_name(frame_of, tmp_path):
    Index(frame_of({"a": [0, 9], "b": [9, 0]})).save(tmp_path / "index")
    index, turned = Index.load(tmp_path / "index"), frame_of({"b": [9], "a": [1]})
    assert index.query(turned, 1).indices == index.query_radius(turned, 1).indices == 0
    assert index.add(turned) == index.query([1, 9], 1).indices == 2
