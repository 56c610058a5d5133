"""Rows of few bytes or bits, and rows that come as a column of vectors."""

import ml_dtypes
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import torch
from support.oracle import assert_same_bits
from support.shapes import embeddings

import nearkin
from nearkin import Index

DTYPES = [np.float16, ml_dtypes.bfloat16, np.int8]
X, Q = (9 * part for part in embeddings(9000, 600, 131))


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(
    "options", [{}, {"metric": "cosine", "recall": 0.9}, {"p": 3}, {"metric": "dot"}]
)
def test_compact_rows_stay_compact_and_answer_as_their_values_do(dtype, options, tmp_path):
    rows, queries = X.astype(dtype), Q[: 20 if "p" in options else None].astype(dtype)
    index = Index(rows[:8000], keys=range(8000), **options)
    index.upsert(range(8000, 9000), rows[8000:])
    index.save(tmp_path / "index")
    assert (tmp_path / "index").stat().st_size < 1.1 * rows.nbytes
    expected = Index(rows.astype(float), **options).query(queries.astype(float), 5)
    for mmap in (False, True):
        loaded = Index.load(tmp_path / "index", mmap=mmap)
        assert loaded.get(3).dtype == dtype
        assert_same_bits(loaded.query(queries, 5), expected)


@pytest.mark.parametrize("dtype", DTYPES[:2])
@pytest.mark.parametrize("columns", [1, 16])
def test_every_finite_half_is_read_exactly(dtype, columns):
    values = np.arange(2**16, dtype=np.uint16).view(dtype)
    with np.errstate(invalid="ignore"):
        rows = values[np.isfinite(values)].reshape(-1, columns)
    for algorithm in ("brute", "tree"):
        found, expected = (
            Index(each, "manhattan", algorithm=algorithm).query([1e-9] * columns, len(rows))
            for each in (rows, rows.astype(float))
        )
        assert_same_bits(found, expected)
    with pytest.raises(ValueError, match="infinity at row 1"):
        Index(np.array([[1], [np.inf]], dtype))


def test_a_bfloat16_tensor_stays_compact():
    rows = torch.from_numpy(X[:50]).bfloat16()
    index = Index(rows[:30], keys=range(30))
    index.upsert(range(30, 50), rows[30:])
    assert index.get(range(50)).dtype == ml_dtypes.bfloat16
    np.testing.assert_array_equal(index.get(range(50)).astype(float), rows.double())


@pytest.mark.parametrize("dtype", DTYPES)
def test_an_estimator_takes_compact_rows(dtype):
    rows, y = X[:300].astype(dtype), X[:300, 0]
    small, wide = (nearkin.KNeighborsRegressor().fit(r, y) for r in (rows, rows.astype(float)))
    np.testing.assert_array_equal(small.predict(rows), wide.predict(rows.astype(float)))


def naive_bits(rows, queries, k):
    counts = (queries[:, None] != rows).sum(axis=2)
    nearest = counts.argsort(axis=1, kind="stable")[:, :k]
    return np.take_along_axis(counts, nearest, 1), nearest


@pytest.mark.parametrize("columns", [5, 64, 200])
@pytest.mark.parametrize(("count", "k"), [(3, 3), (700, 1), (3000, 40)])
def test_bits_and_truth_values(columns, count, k):
    rng = np.random.default_rng(0)
    rows, queries = rng.random((count, columns)) < 0.3, rng.random((50, columns)) < 0.5
    counts, nearest = naive_bits(rows, queries, k)
    packed, plain = Index(np.packbits(rows, axis=1), "bits"), Index(rows, "hamming")
    assert_same_bits(packed.query(np.packbits(queries, axis=1), k), (counts, nearest))
    assert_same_bits(plain.query(queries, k), (counts / columns, nearest))
    assert packed.plan.engine == plain.plan.engine == "bits"
    within = (queries[:, None] != rows).sum(axis=2) <= counts[:, -1:]
    found = plain.query_radius(queries, counts[:, -1] / columns, order="row")
    np.testing.assert_array_equal(found.indices, np.nonzero(within)[1])
    odd = queries * rng.choice([1, 2, 0.5], queries.shape)
    counts, nearest = naive_bits(rows, odd, k)
    assert_same_bits(plain.query(odd, k), (counts / columns, nearest))


@pytest.mark.parametrize("wrong", [-1, 256, 0.5])
def test_bits_are_bytes(wrong):
    index = Index([[1, 2]], "bits")
    for act in (lambda r: Index(r, "bits"), lambda r: index.query(r, 1), index.add):
        with pytest.raises(ValueError, match=f"{wrong} at row 1, column 0.*packbits"):
            act([[0, 0], [wrong, 0]])


@pytest.mark.parametrize("alias", ["dot", "ip"])
def test_aliases(alias):
    expected = Index(X, "inner_product").query(Q[:9], 3)
    assert_same_bits(Index(X, alias).query(Q[:9], 3), expected)
    assert_same_bits(nearkin.NearestNeighbors(metric=alias).fit(X).kneighbors(Q[:9], 3), expected)


COLUMNS = {
    "series of arrays": lambda rows: pd.Series(list(rows), index=np.arange(len(rows))[::-1]),
    "frame of lists": lambda rows: pd.DataFrame({"vector": rows.tolist()}),
    "objects": lambda rows: pd.Series(list(rows)).to_numpy(),
    "polars lists": lambda rows: pl.Series(rows.tolist()),
    "polars arrays": lambda rows: pl.Series(rows),
    "polars frame": lambda rows: pl.DataFrame({"vector": rows.tolist()}),
    "arrow": lambda rows: pa.array(rows.tolist()),
    "arrow table": lambda rows: pa.table({"vector": rows.tolist()}),
}


@pytest.mark.parametrize("form", COLUMNS)
def test_a_column_of_vectors_is_rows(form):
    index = Index(COLUMNS[form](X[:30]))
    index.add(COLUMNS[form](X[30:40]))
    assert_same_bits(index.query(COLUMNS[form](Q[:4]), 3), Index(X[:40]).query(Q[:4], 3))


def test_a_ragged_column_is_refused():
    with pytest.raises(ValueError, match="row 1 of X has 1 values"):
        Index(pd.Series([[1, 2], None]))
