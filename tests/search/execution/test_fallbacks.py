"""Queries that outrun the plan are handed to another engine, and get the same answers."""

import numpy as np
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st
from support.shapes import SHAPES, make

from nearkin import Index
from nearkin.search.execution import searcher
from nearkin.search.kernels.collector import OTHER, VERIFIED, collector_for


@pytest.fixture
def rows_read(monkeypatch):
    """A function that makes a call, and counts the rows that it verifies or skips."""

    def count(call):
        collectors = []

        def recording(*arguments):
            collectors.append(collector_for(*arguments))
            return collectors[-1]

        with monkeypatch.context() as patch:
            patch.setattr(searcher, "collector_for", recording)
            answer = call()
        return answer, sum(found.tally[[VERIFIED, OTHER]].sum() for found in collectors)

    return count


def warmed(X, **options):
    index = Index(X, **options)
    index.query(X[:5000], 5)
    return index


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize("usual", [0, 1])
def test_a_sentinel_in_the_queries(rows_read, threads, usual):
    X, Q = make("normal", 100_000, 500, 3)
    X[:, 0], Q[:, 0] = (X[:, 0] > 1) != usual, -9999
    index = warmed(X, n_jobs=threads)
    found, rows = rows_read(lambda: index.query(Q, 5))
    np.testing.assert_array_equal(found, Index(X, algorithm="brute").query(Q, 5))
    assert rows < 300 * len(Q)
    assert index.plan.reason.endswith(
        "outrun it go to tree (float32 boxes and leaves, with float64 keys)"
    )
    for query, expected in zip(Q[:40], found.indices, strict=False):
        np.testing.assert_array_equal(index.query(query, 5).indices[0], expected)


def test_a_masked_region_earns_an_engine_at_once():
    X, Q = make("normal", 200_000, 20_000, 3)
    X[100_000:] += 30
    index, others = warmed(X), np.arange(len(X)) >= 100_000
    found = index.query(Q, 5, among=others)
    np.testing.assert_array_equal(found.indices - 100_000, Index(X[others]).query(Q, 5).indices)
    assert index._snapshot.segments.latest.own_planner is not None


def test_removed_copies_are_not_walked_for_ever(rows_read):
    X = np.random.default_rng(0).integers(3, size=(300_000, 2))
    index = warmed(X)
    index.remove(np.arange(50_000))
    found, rows = rows_read(lambda: index.query(X[:20_000], 5))
    np.testing.assert_array_equal(found.indices - 50_000, Index(X[50_000:]).query(X[:20_000], 5)[1])
    assert rows < 50 * 20_000


def test_no_call_of_a_kernel_runs_far_past_its_plan(monkeypatch):
    """So Ctrl-C waits for little. Here every row ties, so no engine can skip any."""
    X, Q = make("normal", 200_000, 400, 3)
    Q[:, 0], calls, index = 1e30, [], warmed(X, n_jobs=1)

    def worker(self, batch, size, k, hits=None):
        found = collector_for(self._reference, batch, size, k, hits)
        search = searcher.worker_of(self.engine, found)

        def counted(*task):
            before = found.tally[VERIFIED]
            unsound = search(*task)
            calls.append(found.tally[VERIFIED] - before)
            return unsound

        return counted

    monkeypatch.setattr(searcher.Searcher, "worker", worker)
    assert (index.query(Q, 2).indices == [0, 1]).all()
    assert sum(calls) >= len(X) * len(Q) > 20 * max(calls)


@given(
    shape=st.sampled_from(list(SHAPES)),
    options=st.sampled_from([{}, {"p": 1}, {"p": 3}, {"metric": "cosine"}]),
    algorithm=st.sampled_from(["auto", "tree", "cells", "sparse"]),
    columns=st.sampled_from([2, 20]),
    k=st.sampled_from([1, 7, 60]),
    queries=st.sampled_from([1, 9, 300, None]),
    masked=st.booleans(),
    patience=st.sampled_from([0.02, 0.3]),
)
def test_deferring_changes_no_answer(
    shape, options, algorithm, columns, k, queries, masked, patience
):
    X, Q = make(shape, 1500, 300, columns)
    Q, among = Q[:queries] if queries else None, np.arange(len(X)) % 9 > 0 if masked else None
    plain = Index(X, **options, algorithm="brute")
    expected = plain.query(Q, k, among=among)
    radii = expected.distances[:, 0]
    within = plain.query_radius(Q, radii, among=among)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(searcher, "_PATIENCE", patience)
        patch.setattr(searcher, "_GRACE", 0.0)
        sparse = algorithm == "sparse" and options.get("p") != 3
        rows = scipy.sparse.csr_array(X) if sparse else X
        index = Index(rows, **options, algorithm=algorithm.replace("sparse", "auto"))
        for _ in range(2):
            np.testing.assert_array_equal(index.query(Q, k, among=among), expected)
            for found, wanted in zip(
                index.query_radius(Q, radii, among=among), within, strict=True
            ):
                np.testing.assert_array_equal(found, wanted)
