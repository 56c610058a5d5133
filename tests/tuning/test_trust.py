"""Tables on which a careless model is confidently wrong."""

import pickle
import re

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics
from support.tables import houses, random_walk, visits, weekends

import nearkin
from nearkin import AutoKNNClassifier, AutoKNNRegressor

HOUSES, NEW = houses(1500), houses(1500, seed=1)


@pytest.fixture(scope="module")
def valuer():
    return AutoKNNRegressor().fit(HOUSES, "price")


def coverage(model, rows, actual):
    low, high = model.predict_interval(rows).T
    return ((low <= actual) & (actual <= high)).mean()


@pytest.mark.filterwarnings("ignore:X leaves")
@pytest.mark.parametrize("blank", [["sqm"], ["sqm", "town"], ["rooms"]])
def test_a_query_with_gaps_is_answered_from_what_it_has(valuer, blank):
    rows = NEW.assign(**dict.fromkeys(blank, np.nan))
    refit = AutoKNNRegressor(drop=blank).fit(HOUSES, "price")
    assert valuer.score(rows, "price") > refit.score(NEW, "price") - 0.03
    assert 0.86 < coverage(valuer, rows, NEW.price) < 0.94


def test_an_answer_with_gaps_is_the_same_alone_explained_and_saved(valuer, tmp_path):
    rows = NEW[:40].mask(np.random.default_rng(0).random((40, 4)) < 0.25).dropna(thresh=2)
    answers = valuer.predict(rows)
    valuer.save(tmp_path / "model")
    np.testing.assert_array_equal(nearkin.load(tmp_path / "model").predict(rows), answers)
    for (_, row), answer in zip(rows.iterrows(), answers, strict=True):
        why = valuer.explain(row)
        assert why.prediction == answer == valuer.predict([dict(row)])[0]
        assert why.gaps == [name for name in ("sqm", "rooms", "town") if pd.isna(row[name])]
        np.testing.assert_allclose(why.interval, valuer.predict_interval([dict(row)])[0])
        assert all(each.target == HOUSES.price[each.row] for each in why.rows if each.copies == 1)


def test_a_row_with_nothing_is_refused(valuer):
    rows = NEW[:3].mask(np.eye(3, dtype=bool)[[1] * 4].T)
    with pytest.raises(ValueError, match="row 1 is empty in every column"):
        valuer.predict(rows)
    with pytest.raises(ValueError, match="empty in every column"):
        valuer.explain(rows[1:2])


def test_a_training_row_is_not_near_by_its_gaps():
    table = houses(200)
    table.loc[:1, ["sqm", "rooms", "town"]] = None
    table.loc[2:4, ["sqm", "price"]] = [np.nan, 9e6]
    model = AutoKNNRegressor(5, column_weights="equal").fit(table.assign(rooms=None), "price")
    assert (model.n_samples_fit_, model.n_dropped_rows_) == (198, 2)
    for town in table.town.dropna().unique():
        why = model.explain({"sqm": table.sqm.median(), "town": town})
        assert all(row.values["sqm"] is not None for row in why.neighbors)
        assert [row.target for row in why.rows] == table.price[[r.label for r in why.rows]].tolist()


def test_a_gap_that_tells_is_a_value():
    rng = np.random.default_rng(0)
    garage = np.where(rng.random(300) < 0.3, np.nan, rng.normal(size=300))
    table = {"garage": garage, "size": rng.normal(size=300)}
    y = table["size"] - 1.5 * np.isnan(garage)
    answers = AutoKNNRegressor().fit(table, y).predict({"garage": [None, 0], "size": [0, 0]})
    np.testing.assert_allclose(answers, [-1.5, 0], atol=0.25)


@pytest.mark.parametrize("name", ["customer_id", "patientID", "subject"])
def test_repeated_individuals_are_scored_as_new_ones(name):
    table = visits().rename(columns={"customer_id": name})
    model = AutoKNNClassifier().fit(table, "churned")
    assert model.dropped_columns_ == {name: "groups"}
    evaluation = model.evaluate()
    assert 0.35 < evaluation.score < 0.65
    assert f"new values of '{name}'" in evaluation.method
    known = AutoKNNClassifier(keep=name).fit(table, "churned")
    assert known.column_kinds_[name] == "category" or name == "subject"
    assert known.evaluate(groups=name).score < 0.65 < 0.9 < known.evaluate().score
    assert model.evaluate(groups=False).score == evaluation.shuffled.score


def test_tuning_respects_groups():
    table, new = visits(), visits(seed=1)
    groups, y = table.pop("customer_id"), table.pop("churned") == "yes"
    actual = new.churned == "yes"
    fooled = AutoKNNRegressor().fit(table, y * 1.0)
    wary = AutoKNNRegressor().fit(table, y * 1.0, groups=groups)
    assert fooled.score(new, actual * 1.0) < -0.4 < -0.15 < wary.score(new, actual * 1.0)
    assert fooled.evaluate(groups=groups).score < -0.4 < 0.5 < fooled.evaluate().score


def test_groups_hold_through_growth_and_pickling():
    table = visits()
    model = (
        AutoKNNClassifier().partial_fit(table[::2], "churned").partial_fit(table[1::2], "churned")
    )
    evaluation = pickle.loads(pickle.dumps(model)).evaluate()
    assert len(np.unique(evaluation.groups)) == table.customer_id.nunique()
    with pytest.raises(ValueError, match="fitted with no time"):
        model.partial_fit(table, "churned", time="age")


def test_a_date_that_matters_is_scored_on_later_rows():
    table = random_walk()
    model = AutoKNNRegressor().fit(table, "sales")
    evaluation = model.evaluate()
    assert evaluation.rows.tolist() == list(range(320, 400))
    assert evaluation.score < 0.2 < 0.9 < evaluation.shuffled.score
    assert model.evaluate(time=False).score == evaluation.shuffled.score
    assert "time='date'" in model.summary()
    assert model.explain({"date": "2031-01-01", "promo": 0}).is_far
    born = AutoKNNRegressor().fit(table.rename(columns={"date": "birth_date"}), "sales")
    assert born.evaluate().shuffled is None


def test_with_a_time_the_intervals_look_forward():
    def held(seed, **time):
        table = random_walk(seed)
        model = AutoKNNRegressor().fit(table[:340], "sales", **time)
        return coverage(model, table[340:], table.sales[340:])

    assert np.mean([held(seed) for seed in range(12)]) < 0.5
    assert np.mean([held(seed, time="date") for seed in range(12)]) > 0.75


@pytest.mark.parametrize("weeks_later", [0, 100])
def test_a_date_gives_its_weekday(weeks_later, tmp_path):
    table = weekends()
    model = AutoKNNRegressor().fit(table[:84], "sales")
    later = table[84:].assign(date=table.date + pd.Timedelta(weeks=weeks_later))
    np.testing.assert_allclose(model.predict(later), later.sales, rtol=0.15)
    model.partial_fit(table[84:], "sales").save(tmp_path / "model")
    loaded = nearkin.load(tmp_path / "model")
    np.testing.assert_array_equal(loaded.predict(later), model.predict(later))
    assert loaded.column_kinds_ == {"date": "date", "date (weekday)": "weekday"}


@pytest.mark.parametrize(("kind", "step", "turn"), [("hour", "h", 24), ("season", "5D", 73)])
def test_hours_and_seasons_go_round(kind, step, turn):
    dates = pd.date_range("2020-01-01", periods=4 * turn, freq=step)
    wave = np.cos(2 * np.pi * np.arange(len(dates)) / turn)
    model = AutoKNNRegressor().fit({"at": dates[: 3 * turn]}, wave[: 3 * turn])
    assert f"at ({kind})" in model.column_kinds_
    assert model.score({"at": dates[3 * turn :]}, wave[3 * turn :]) > 0.9


def test_a_strong_column_is_no_leak():
    assert AutoKNNRegressor().fit(houses(90), "price").leaks_ == {}
    assert list(AutoKNNRegressor().fit(HOUSES.assign(tax=HOUSES.price / 9), "price").leaks_) == [
        "tax"
    ]


def test_markers_in_the_target():
    table = houses(90)
    table.loc[:7, "price"] = -999
    model = AutoKNNRegressor().fit(table, "price")
    assert model.n_dropped_rows_ == 8
    assert "Took -999 in 'price' for no value" in model.summary()
    assert model.predict_interval(NEW).min() > 0
    table.loc[8, "price"] = -3
    table.loc[9:, "price"] /= 10_000
    with pytest.raises(ValueError, match=r"missing=\[-999\].*keep=\['price'\]"):
        AutoKNNRegressor().fit(table, "price")
    assert AutoKNNRegressor(keep="price").fit(table, "price").n_dropped_rows_ == 0


def test_a_real_column_that_counts_up():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"age": np.arange(1, 91), "other": rng.random(90)})
    y = table.age**2 + rng.normal(0, 400, 90)
    assert AutoKNNRegressor().fit(table, y).evaluate().score > 0.9
    with pytest.raises(ValueError, match=r"keep=\['floor'\].*drop=\['floor'\]"):
        AutoKNNRegressor().fit(table.rename(columns={"age": "floor"}), y)


def rare(seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(3000, 3))
    return X, np.where(rng.logistic(size=3000) + X[:, 0] > 3.4, "bad", "good")


def test_a_rare_class_is_judged_by_its_ranking():
    model, (X, y) = AutoKNNClassifier().fit(*rare(0)), rare(1)
    evaluation, shares = model.evaluate(X, y), model.predict_proba(X)[:, 0]
    for name, measure in {
        "AUC": metrics.roc_auc_score,
        "average precision": metrics.average_precision_score,
        "Brier score": metrics.brier_score_loss,
    }.items():
        assert evaluation.scores[name] == pytest.approx(measure(y == "bad", shares))
    lines = str(evaluation).splitlines()
    assert lines[2].startswith("AUC")
    assert "A threshold of" in lines[-1]
    assert "threshold='f1'" in model.summary()
    assert evaluation.plot_calibration().get_title("left") == "Calibration for bad"


@pytest.mark.parametrize(
    "decision",
    [
        {"class_weight": "balanced"},
        {"threshold": 0.1},
        {"threshold": "f1"},
        {"threshold": {"good": 0.9}},
    ],
)
def test_the_decision_moves_and_the_probabilities_stay(decision):
    model, (X, y) = AutoKNNClassifier(**decision).fit(*rare(0)), rare(1)
    shares = model.predict_proba(X)
    np.testing.assert_array_equal(shares, AutoKNNClassifier().fit(*rare(0)).predict_proba(X))
    predicted, evaluation = model.predict(X), model.evaluate(X, y)
    assert shares[predicted == "bad", 0].min() > shares[predicted == "good", 0].max()
    precision, recall, *_ = metrics.precision_recall_fscore_support(y, predicted)
    assert list(evaluation.precision.values()) == pytest.approx(precision)
    assert list(evaluation.recall.values()) == pytest.approx(recall)
    assert recall[0] > 0.15
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(model)).predict(X), predicted)


@pytest.mark.parametrize(("classes", "examples"), [(2, 2), (5, 2), (5, 3)])
def test_few_examples_do_as_well_as_the_nearest_one(classes, examples):
    rng, leads = np.random.default_rng(0), []
    for _ in range(25):
        y = np.arange(classes * (examples + 40)) % classes
        X = rng.normal(size=(3, classes, 32))[rng.integers(3, size=len(y)), y]
        X += 0.7 * rng.normal(size=X.shape)
        known = classes * examples
        auto, nearest = (
            model.fit(X[:known], y[:known]).score(X[known:], y[known:])
            for model in (AutoKNNClassifier(), nearkin.KNeighborsClassifier(1))
        )
        leads.append(auto - nearest)
    assert np.mean(leads) > -0.015


def test_figures_for_people(valuer, tmp_path):
    why = valuer.explain(NEW.iloc[0])
    assert re.search(r"About \d+000, and 9 times in 10 from \d+000 to \d+000\.", str(why))
    assert why.table().splitlines()[2].split()[6] == "sqm"
    evaluation = valuer.evaluate(NEW, "price")
    assert evaluation.scores["mean percentage error"] == pytest.approx(
        metrics.mean_absolute_percentage_error(NEW.price, valuer.predict(NEW))
    )
    valuer.report(tmp_path / "page.html", NEW[:1])
    page = re.sub(r'src="[^"]*"', "", (tmp_path / "page.html").read_text("utf-8"))
    assert re.search(r"from \d+,000 to \d+,000", page)
    assert not re.search(r"\de\+\d", page + valuer.summary())


def test_a_plot_counts_the_votes_of_all():
    model = nearkin.KNeighborsClassifier(7).fit(np.arange(14).reshape(7, 2), list("aaabbcc"))
    assert "by 3 of 7" in model.explain([0, 0]).plot().get_title("left")


def test_training_rows_with_gaps_do_not_skew_the_intervals_of_whole_ones():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(3000, 8))
    y = X @ np.linspace(2, 1, 8) + rng.normal(size=3000)
    known = np.where(
        (np.arange(2000) % 2)[:, None] & (rng.random((2000, 8)) < 0.4), np.nan, X[:2000]
    )
    assert 0.87 < coverage(AutoKNNRegressor().fit(known, y[:2000]), X[2000:], y[2000:]) < 0.93


@pytest.mark.parametrize("structure", [{}, {"groups": np.arange(200) % 20}])
def test_more_rows_change_no_choice_for_a_query_with_gaps(structure, tmp_path):
    model = AutoKNNRegressor().fit(houses(200), "price", **structure)
    query = {"sqm": None, "rooms": 2, "town": "Brill"}
    before = model.explain(query).model
    more = houses(60, 1).assign(town="Dale").set_index(np.arange(1000, 1060))
    more.loc[1000, ["rooms", "town"]] = None
    model.partial_fit(more, "price").save(tmp_path / "model")
    why = nearkin.load(tmp_path / "model").explain(query | {"town": "Dale"})
    assert why.model.vote == before.vote
    np.testing.assert_array_equal(why.model.features.importances, before.features.importances)
    assert why.prediction == model.predict([query | {"town": "Dale"}])[0]
    assert why.interval[0] < why.prediction < why.interval[1]
    nearest = why.neighbors[0]
    assert (nearest.label, nearest.target) == (nearest.row + 800, more.price[nearest.label])
