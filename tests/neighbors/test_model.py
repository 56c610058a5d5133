"""Every estimator holds one model, which nothing changes."""

import copy
import threading

import numpy as np
import pytest

import nearkin

KINDS = [nearkin.KNeighborsRegressor, nearkin.AutoKNNRegressor]
X, Y = np.arange(40.0)[:, None] ** 2, np.arange(40.0)


@pytest.mark.parametrize("kind", KINDS)
def test_a_copy_and_an_explanation_are_untouched_by_growth(kind):
    model = kind(1).fit(X, Y)
    other, why = copy.copy(model), model.explain([-50])
    model.partial_fit([[-50]], [99])
    assert (model.predict([[-50]]), other.predict([[-50]]), why.prediction) == ([99], [0], 0)
    assert " of 40 rows" in str(why)


@pytest.mark.parametrize("kind", KINDS)
def test_one_models_growth_does_not_hold_up_anothers(kind):
    slow = kind().fit(X, Y).partial_fit(X, Y)
    other, grown = copy.copy(slow), []

    class Targets:
        def __array__(self, *_, **__):
            thread = threading.Thread(target=lambda: grown.append(other.partial_fit(X, Y)))
            thread.start()
            thread.join(30)
            raise InterruptedError(len(grown))

    with pytest.raises(InterruptedError, match="1"):
        slow.partial_fit(X, Targets())
    assert (slow.n_samples_fit_, other.n_samples_fit_) == (80, 120)


def test_a_metric_that_is_set_after_the_fit_is_not_saved_as_fitted(tmp_path):
    model = nearkin.KNeighborsRegressor(1).fit([[3, 3], [0, 5]], [1, 2]).set_params(p=1)
    model.save(tmp_path / "model")
    assert model.predict([[0, 0]]) == nearkin.load(tmp_path / "model").predict([[0, 0]]) == [1]


@pytest.mark.parametrize("fitted_on_graph", [False, True])
def test_a_graph_is_explained_as_it_is_predicted(fitted_on_graph):
    graphs = nearkin.KNeighborsTransformer(n_neighbors=8).fit(X)
    distances = graphs.transform(X) if fitted_on_graph else abs(X - X.T)
    model = nearkin.KNeighborsRegressor(3, metric="precomputed").fit(distances, Y, Y % 3)
    query = graphs.transform([[405]])
    why = model.explain(query)
    assert (why.prediction, why.is_far) == (model.predict(query), False)


def test_a_warning_names_the_callers_line():
    model = nearkin.RadiusNeighborsRegressor().fit(X, Y)
    with pytest.warns(UserWarning, match="no neighbors") as caught:
        model.predict_interval([[-50]])
    assert caught[0].filename == __file__


def test_an_unnamed_array_may_hold_the_target():
    table = np.column_stack([X, Y])
    model = nearkin.AutoKNNRegressor(1).fit(table, "x1")
    assert model.evaluate(table).score == model.score(table, "x1") == 1


def test_a_vote_that_is_set_after_the_fit_is_checked():
    model = nearkin.KNeighborsRegressor().fit(X, Y).set_params(ties="fair")
    with pytest.raises(ValueError, match="'ties' parameter"):
        model.predict(X)
