"""The contract of a search with a recall."""

import copy
import gc
import pickle
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import scipy.sparse
from support.oracle import assert_same_bits, assert_sound, shared_rows
from support.shapes import SHAPES, embeddings, make

from nearkin import Index
from nearkin.search.execution.searcher import Searcher
from nearkin.search.kernels.collector import STEPS

X, Q = embeddings(16_000, 1500, 160)
METRICS = ["euclidean", "cosine", "inner_product"]


@pytest.fixture(scope="module")
def index():
    return Index(X, recall=0.9)


@pytest.fixture(scope="module")
def exact():
    return Index(X)


def test_the_recall_is_met_in_99_of_100_trials():
    short, probed = [], 0
    for seed in range(100):
        rng = np.random.default_rng(seed)
        columns, topics, dimensions = (
            rng.choice([100, 150]),
            rng.choice([1, 20, 200]),
            6 + seed % 12,
        )
        rows, queries = embeddings(7000, 1500, columns, seed, topics, dimensions)
        recall, k, metric = rng.choice([0.7, 0.9, 0.95, 0.99]), rng.choice([1, 4, 10, 25]), seed % 3
        algorithm = "graph" if seed % 4 == 0 else "auto"
        index = Index(rows, METRICS[metric], recall=recall, algorithm=algorithm)
        found = index.query(queries, k)
        probed += index.plan.engine in ("probes", "graph")
        if shared_rows(found, Index(rows, METRICS[metric]).query(queries, k)) < recall:
            short.append(seed)
    assert len(short) <= 1, short
    assert probed >= 60


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("k", [1, 10, 40])
def test_only_the_choice_of_rows_is_approximate(metric, k):
    index, exact = Index(X, metric, recall=0.9), Index(X, metric)
    for queries in (Q, X[:1500], None):
        found = index.query(queries, k)
        assert index.plan.engine == "probes"
        assert 0.9 <= shared_rows(found, exact.query(queries, k)) <= 1 - 1e-3 * (queries is Q)
        assert_sound(found, X, X if queries is None else queries, metric)
    assert not (found.indices == np.arange(len(X))[:, None]).any()


def test_distances_have_the_bits_of_the_exact_search(index, exact):
    found, truth = index.query(Q, 10), exact.query(Q, 10)
    same = found.indices == truth.indices
    assert same.mean() > 0.7
    np.testing.assert_array_equal(found.distances[same], truth.distances[same])


@pytest.mark.parametrize("shape", SHAPES)
def test_the_recall_holds_on_rows_that_are_hard_to_code(shape):
    rows, queries = make(shape, 6000, 500, 120)
    assert (
        shared_rows(Index(rows, recall=0.8).query(queries, 5), Index(rows).query(queries, 5)) >= 0.8
    )


@pytest.mark.parametrize("copies", [(X, np.zeros((150, 160))), (X, X[:99]), (X,) * 6])
@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_equal_rows_and_rows_of_zeros(copies, metric):
    rows = np.concatenate(copies)
    index, queries = Index(rows, metric, recall=0.9), Q - Q[::-1] / 2
    index.calibrate(queries[:700])
    for among in (None, np.arange(len(rows)) % 7 > 0):
        found = index.query(queries[700:], 8, among=among)
        assert shared_rows(found, Index(rows, metric).query(queries[700:], 8, among=among)) >= 0.9
        assert np.diff(np.sort(found.indices), axis=1).all()


@pytest.mark.parametrize("among", [None, np.arange(len(X)) % 5 > 0])
def test_an_answer_depends_on_no_other_query_and_no_thread(index, among):
    expected = index.query(Q, 10, among=among)
    assert index.plan.engine == "probes"
    for n_jobs in (1, 3):
        other = Index(X, recall=0.9, n_jobs=n_jobs)
        other.query(Q[:3], 30)
        other.query_radius(Q[:600], 1)
        sizes = np.cumsum([1, 1, 5, 16, 17, 300])
        parts = [other.query(part, 10, among=among) for part in np.split(Q[::-1], sizes)]
        assert_same_bits(
            [np.concatenate(each)[::-1] for each in zip(*parts, strict=True)], expected
        )


def test_threads_that_ask_a_new_index_at_once_agree(index):
    other = Index(X, recall=0.9)
    with ThreadPoolExecutor(4) as pool:
        for found in pool.map(lambda _: other.query(Q, 10), range(4)):
            assert_same_bits(found, index.query(Q, 10))


def test_queries_do_not_change_an_index_that_has_grown():
    grown = Index(X, recall=0.9)
    grown.add(Q[:900])
    expected = grown.query(Q[900:], 10)
    for _ in range(3):
        grown.query(X, 10)
    assert_same_bits(grown.query(Q[900:], 10), expected)


def test_the_recall_holds_through_changes():
    index, exact = Index(X[:14_000], recall=0.9), Index(X[:14_000])
    others, their_queries = embeddings(15_000, 800, 160, seed=1)
    changes = [("add", X[14_000:]), ("remove", np.arange(0, 9000, 9)), ("add", others)]
    changes += [("remove", np.arange(9000, 12_000)), ("remove", np.arange(16_000, 29_000))]
    for name, argument in changes:
        for each in (index, exact):
            getattr(each, name)(argument)
        queries = np.concatenate([Q, their_queries]) if len(index) > 20_000 else Q
        assert shared_rows(index.query(queries, 10), exact.query(queries, 10)) >= 0.9
    assert shared_rows(index.query(None, 5), exact.query(None, 5)) >= 0.9


TOPICS = Index(X[:300]).query(X, 1).indices[:, 0]
MASKS = {
    "all but one": np.arange(len(X)) > 0,
    "a random half": np.random.default_rng(0).random(len(X)) < 0.5,
    "some neighbourhoods": TOPICS % 3 > 0,
    "one side": X @ X[0] > np.quantile(X @ X[0], 0.3),
    "a few": np.arange(len(X)) % 300 == 0,
}


@pytest.mark.parametrize("name", MASKS)
def test_the_recall_holds_under_any_mask(index, exact, name):
    found = index.query(Q, 5, among=MASKS[name])
    assert index.plan.engine == "probes" or name == "a few"
    assert MASKS[name][found.indices].all()
    assert shared_rows(found, exact.query(Q, 5, among=MASKS[name])) >= 0.9
    assert_sound(found, X, Q)


def test_a_memory_map_answers_as_an_array_does(index, tmp_path):
    np.save(tmp_path / "rows.npy", X)
    mapped = Index(np.load(tmp_path / "rows.npy", mmap_mode="r"), recall=0.9)
    assert_same_bits(mapped.query(Q, 10), index.query(Q, 10))


def test_recall_on_measures_against_the_exact_search(index, exact):
    for queries, among in ((Q, None), (None, None), (Q, MASKS["a random half"])):
        found, truth = (each.query(queries, 7, among=among) for each in (index, exact))
        assert index.recall_on(queries, 7, among=among) == pytest.approx(shared_rows(found, truth))
    assert exact.recall_on(Q, 7) == 1
    with pytest.raises(ValueError, match="no queries"):
        index.recall_on(Q[:0], 7)


def test_calibrate_meets_the_recall_on_queries_unlike_the_rows(tmp_path):
    rows, _ = embeddings(20_000, 0, 128, topics=400, dimensions=4)
    unlike = (rows[:2000] + rows[2000:4000] + rows[4000:6000]) / 3
    index = Index(rows, recall=0.9)
    before = copy.copy(index)
    index.calibrate(unlike[:800])
    assert before.recall_on(unlike[800:], 10) < 0.9 <= index.recall_on(unlike[800:], 10)
    assert "given queries" in index.plan.reason
    index.save(tmp_path / "index")
    for twin in (Index.load(tmp_path / "index"), pickle.loads(pickle.dumps(index))):
        assert_same_bits(twin.query(unlike, 10), index.query(unlike, 10))
    index.add(rows[:5] + 1)
    index.remove([3])
    assert index.recall_on(unlike[800:], 10) >= 0.9


def test_too_few_queries_to_calibrate_on_make_the_search_exact(index, exact):
    index = copy.copy(index)
    index.calibrate(Q[:9])
    assert_same_bits(index.query(Q, 10), exact.query(Q, 10))
    assert "9 given queries are too few" in index.plan.reason


@pytest.mark.parametrize(
    ("queries", "message"),
    [(Q[:0], "no queries"), (Q[:, :5], "columns"), (Q * np.nan, "Q .*row 0")],
)
def test_calibrate_refuses_bad_queries(index, queries, message):
    with pytest.raises(ValueError, match=message):
        index.calibrate(queries)


def test_bad_and_distant_queries(index, exact):
    for count in (1, 500):
        with pytest.raises(ValueError, match=f"row {count - 1}"):
            index.query(np.vstack([Q[: count - 1], [np.inf] * 160]), 3)
    distant = Q[:200] * 1e4
    assert shared_rows(index.query(distant, 3), exact.query(distant, 3)) >= 0.9
    assert_sound(index.query(Q[:5].astype(float) * 1e100, 3), X, Q[:5].astype(float) * 1e100)


@pytest.mark.parametrize(
    ("rows", "options", "k", "reason"),
    [
        (X[:3000], {}, 5, "3,000 distinct rows"),
        (np.tile(X[:900], (20, 1)), {}, 5, "900 distinct rows"),
        (X[:, :8], {}, 5, "8 columns"),
        (X, {}, 2000, "2,000 neighbours"),
        (X, {"metric": "manhattan"}, 5, "manhattan"),
        (X, {"algorithm": "cells"}, 5, "asked for"),
        (X, {"recall": 0.99999}, 5, "too few to show"),
        (scipy.sparse.csr_array(X[:500]), {}, 5, "sparse"),
        (make("normal", 8000, 2, 128)[0], {}, 5, "would take as long"),
        (make("tight clusters", 8000, 2, 128)[0], {}, 5, "would take as long"),
        (embeddings(40_000, 0, 16, dimensions=1)[0], {}, 2, "as fast|as long"),
    ],
)
def test_where_nothing_is_to_be_gained_the_search_is_exact_and_says_so(rows, options, k, reason):
    index = Index(rows, **{"recall": 0.95} | options)
    assert_same_bits(
        index.query(rows[:20], k), Index(rows, options.get("metric")).query(rows[:20], k)
    )
    assert index.plan.engine != "probes"
    assert any(
        words in index.plan.reason.partition("exact, since")[2] for words in reason.split("|")
    )


def test_a_recall_of_one_and_a_radius_are_exact(index, exact):
    assert_same_bits(Index(X, recall=1).query(Q, 5), exact.query(Q, 5))
    assert_same_bits(index.query_radius(Q, 4)[1:], exact.query_radius(Q, 4)[1:])
    assert index.plan.engine != "probes"


@pytest.mark.parametrize("recall", [0, -0.5, 95, np.nan, "0.9", True])
def test_a_recall_is_a_share(recall):
    with pytest.raises(ValueError, match="recall must be"):
        Index(X, recall=recall)


@pytest.mark.parametrize("metric", METRICS)
def test_a_graph_keeps_the_same_contract(metric):
    index, exact = Index(X, metric, recall=0.9, algorithm="graph"), Index(X, metric)
    for queries, among in ((X[:1500], None), (Q, MASKS["one side"]), (Q, None)):
        found = index.query(queries, 10, among=among)
        assert shared_rows(found, exact.query(queries, 10, among=among)) >= 0.9
        assert_sound(found, X, queries, metric)
    assert index.plan.engine == "graph"
    other = Index(X, metric, recall=0.9, algorithm="graph", n_jobs=1)
    for place in (700, 3):
        assert_same_bits(other.query(Q[place], 10), [part[[place]] for part in found])
    with pytest.raises(ValueError, match="needs a recall"):
        Index(X, algorithm="graph")


@pytest.mark.parametrize(("rows", "columns"), [(40_000, 32), (16_000, 160), (6000, 700)])
def test_memory_stays_within_the_allowance_of_the_exact_search(rows, columns):
    table, queries = embeddings(rows, 100, columns)
    Index(table, "cosine", recall=0.9).query(queries, 10)  # This loads the kernels.
    gc.collect()
    tracemalloc.start()
    index = Index(table, "cosine", recall=0.9, copy=False)
    index.query(queries, 10)
    gc.collect()
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert index.plan.engine == "probes"
    assert held <= 2.5 * table.size + 32 * rows


@pytest.mark.parametrize("among", [None, MASKS["all but one"]])
def test_a_walk_is_as_long_as_those_that_it_was_calibrated_on(among, monkeypatch):
    index = Index(X, "dot", recall=0.8, algorithm="graph")
    index.query(Q, 1, among=among)
    promised = float(index.plan.reason.split()[-3].replace(",", ""))
    tallies, search = [], Searcher.search
    monkeypatch.setattr(
        Searcher, "search", lambda self, *a: tallies.append(self.keep_tallies()) or search(self, *a)
    )
    index.query(Q, 1, among=among)
    assert sum(tally[STEPS] for tally in tallies[0]) / len(Q) > 0.92 * promised
