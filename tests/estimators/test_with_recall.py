"""The k-neighbour estimators, given a recall."""

import pickle

import numpy as np
import pytest
from sklearn.base import clone
from support.oracle import assert_same_bits, shared_rows
from support.shapes import embeddings

import nearkin

X, Q = embeddings(16_000, 600)
Y = (X[:, 0] > X[:, 1]).astype(int)
KINDS = ["NearestNeighbors", "KNeighborsTransformer", "KNeighborsClassifier", "KNeighborsRegressor"]


@pytest.mark.parametrize("kind", KINDS)
def test_an_estimator_searches_as_an_index_does(kind, tmp_path):
    model = clone(getattr(nearkin, kind)(n_neighbors=6, recall=0.8)).fit(X, Y)
    expected = nearkin.Index(X, recall=0.8).query(Q, 6)
    assert shared_rows(expected, nearkin.Index(X).query(Q, 6)) < 0.99
    model.set_params(recall=None).save(tmp_path / "model")
    for twin in (model, nearkin.load(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
        assert_same_bits(twin.kneighbors(Q), expected)
    with pytest.raises(ValueError, match="'recall' parameter"):
        model.set_params(recall=95).fit(X, Y)


@pytest.mark.parametrize("include_self", [False, True])
def test_graphs(include_self):
    options = {"mode": "distance", "include_self": include_self}
    rough, true = (nearkin.kneighbors_graph(X, 8, recall=r, **options) for r in (0.8, None))
    found, truth = ((None, graph.indices.reshape(-1, 8)) for graph in (rough, true))
    assert 0.8 <= shared_rows(found, truth) < 0.99
    with pytest.raises(ValueError, match="fitted with None"):
        nearkin.kneighbors_graph(nearkin.NearestNeighbors().fit(X), 8, recall=0.8)


def test_the_transformer_puts_each_row_first():
    graph = nearkin.KNeighborsTransformer(n_neighbors=8, recall=0.8).fit_transform(X)
    np.testing.assert_array_equal(graph.indices[::9], np.arange(len(X)))


def test_an_explanation_lists_the_rows_that_voted_and_each_once():
    model = nearkin.KNeighborsRegressor(5, recall=0.6).fit(X, X[:, 0])
    for query, voters, answer in zip(
        Q[:60], model.kneighbors(Q)[1], model.predict(Q), strict=False
    ):
        why = model.explain(query)
        rows = [neighbor.row for neighbor in why.neighbors]
        assert rows[:5] == voters.tolist()
        assert len(set(rows)) == len(rows)
        assert why.prediction == pytest.approx(answer)


def test_shared_ties_are_exact():
    rough, true = (nearkin.KNeighborsRegressor(ties="share", recall=r) for r in (0.6, None))
    np.testing.assert_array_equal(*(each.fit(X, X[:, 0]).predict(Q) for each in (rough, true)))
