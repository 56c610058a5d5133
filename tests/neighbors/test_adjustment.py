"""The vote in which each neighbour is corrected for how it differs from the query."""

import json
import pickle

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from support.tables import customers

import nearkin
from nearkin import AutoKNNClassifier, AutoKNNRegressor
from nearkin.tuning import regression

FRAME, CLASSES, AMOUNTS = customers(300)
NEW = customers(40, 1)[0]
TARGETS = {
    "amounts": AMOUNTS,
    "skewed": np.exp(AMOUNTS),
    "two classes": CLASSES == "basic",
    "three classes": CLASSES,
}


@pytest.fixture(scope="module", params=TARGETS)
def model(request):
    y = TARGETS[request.param]
    return (AutoKNNRegressor if y.dtype == float else AutoKNNClassifier)().fit(FRAME, y)


def answers(model, rows):
    return getattr(model, "predict_proba", model.predict)(rows)


def test_the_worked_table_adds_up_to_the_answer(model):
    assert model.adjust_ > 0
    for row, answer in enumerate(answers(model, NEW)):
        why = model.explain(NEW.iloc[row])
        weights = [each.weight for each in why.neighbors]
        assert min(weights) >= 0
        for each in why.neighbors:
            own = each.target == why.prediction if why.votes else each.target
            assert own + sum(each.corrections.values()) == pytest.approx(each.adjusted, abs=1e-9)
        mean = np.average([each.adjusted for each in why.neighbors], weights=weights)
        assert mean == pytest.approx(np.max(answer), abs=1e-9)
        assert ("(limit)" in why.neighbors[0].corrections) == ("limit keeps" in str(why))


@pytest.mark.parametrize("top", [np.inf, 400_000])
def test_an_interval_stays_open_at_the_end_of_the_range(top):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"sqm": rng.uniform(30, 200, 300), "age": rng.uniform(0, 100, 300)})
    prices = np.minimum(2500 * table.sqm - 500 * table.age + rng.normal(0, 5000, 300), top)
    model = AutoKNNRegressor(adjust=True).fit(table, prices)
    query = [{"sqm": 260, "age": -20}]
    ((low, high),), (answer,) = model.predict_interval(query), model.predict(query)
    assert answer == prices.max()
    assert low < answer - 1000
    assert high == top if top < np.inf else high > answer + 10_000


def test_a_correction_is_for_the_column_that_differs():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"x": rng.uniform(0, 10, 400), "town": rng.choice(["a", "b"], 400)})
    y = 3 * table.x + 20 * (table.town == "b") - 30
    model = AutoKNNRegressor(300, adjust=True).fit(table, y)
    neighbors = model.explain({"x": 5, "town": "b"}).neighbors
    assert {row.values["town"] for row in neighbors} == {"a", "b"}
    for row in neighbors:
        assert row.corrections.get("x", 0) == pytest.approx(3 * (5 - row.values["x"]), abs=0.02)
        assert row.corrections.get("town", 0) == pytest.approx(
            20 * (row.values["town"] == "a"), abs=0.02
        )
    curve = model.plot_effects(Figure().subplots(1, 2))[1].lines[0]
    assert np.polyfit(*curve.get_data(), 1)[0] == pytest.approx(3, rel=0.01)


def test_corrections_pay():
    new, _, amounts = customers(1000, 1)
    models = [AutoKNNRegressor(adjust=adjust).fit(FRAME, AMOUNTS) for adjust in (None, False)]
    errors = [1 - model.score(new, amounts) for model in models]
    assert errors[0] < 0.95 * errors[1]


@pytest.mark.parametrize(
    ("settings", "rows"),
    [({"adjust": False}, 300), ({"weights": "uniform"}, 300), ({"scaling": "none"}, 300), ({}, 25)],
)
def test_the_textbook_stays(settings, rows):
    model = AutoKNNRegressor(**settings).fit(FRAME[:rows], AMOUNTS[:rows])
    why = model.explain(NEW.iloc[0])
    weights = [row.weight for row in why.neighbors]
    assert model.adjust_ == 0
    assert why.prediction == pytest.approx(np.average(AMOUNTS[why.indices], weights=weights))
    assert "adjusted" not in json.loads(why.to_json())["neighbors"][0]
    with pytest.raises(ValueError, match="makes no corrections"):
        model.plot_effects()


def test_it_is_carried_everywhere(model, tmp_path):
    expected = answers(model, NEW)
    model.save(tmp_path / "model")
    for other in (nearkin.load(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
        np.testing.assert_array_equal(answers(other, NEW), expected)
    np.testing.assert_array_equal(answers(model, dd.from_pandas(NEW, 3)).compute(), expected)
    alone = [answers(model, NEW[row : row + 1])[0] for row in range(len(NEW))]
    np.testing.assert_array_equal(alone, expected)


def test_it_takes_in_new_classes_and_levels(tmp_path):
    model = AutoKNNClassifier().fit(FRAME, CLASSES)
    before, strength = model.predict(NEW), model.adjust_
    more = customers(400, 2)[0].assign(city="Accra", income=500_000)
    model.partial_fit(more, ["bronze"] * 400).save(tmp_path / "model")
    assert model.adjust_ == strength
    assert (model.predict(more) == "bronze").mean() > 0.95
    assert (model.predict(NEW) == before).mean() > 0.85
    loaded = nearkin.load(tmp_path / "model")
    np.testing.assert_array_equal(loaded.predict_proba(NEW), model.predict_proba(NEW))


def test_a_held_out_fit_is_that_of_leaving_each_row_out():
    rng = np.random.default_rng(0)
    design = np.column_stack([rng.normal(size=(40, 5)), np.ones(40)])
    outcomes = design @ rng.normal(size=(6, 1)) + rng.normal(size=(40, 1))
    fit = regression.ridge(regression.Problem(design, np.arange(5) // 2, np.ones(40), []), outcomes)
    for row in range(40):
        rest, theirs = np.delete(design, row, 0), np.delete(outcomes, row, 0)
        own = np.linalg.solve(rest.T @ rest + np.diag(fit.penalties), rest.T @ theirs)
        np.testing.assert_allclose(design[row] @ own, fit.held_out[row])


def test_columns_that_matter_only_together_are_found():
    X = np.random.default_rng(0).normal(size=(2000, 12))
    y = (X[:, 3] > 0.2) ^ (X[:, 8] > -0.3)
    assert AutoKNNClassifier().fit(X[:1000], y[:1000]).score(X[1000:], y[1000:]) > 0.93
