"""The automatic estimators."""

import pickle
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.utils.estimator_checks import parametrize_with_checks
from support.tables import customers

from nearkin import AutoKNNClassifier, AutoKNNRegressor, KNeighborsClassifier, KNeighborsRegressor

FRAME, CLASSES, AMOUNTS = customers()
NEW = customers(60, 1)[0]
RAW = {"scaling": "none", "metric": "manhattan"}


@pytest.fixture(scope="module")
def model():
    return AutoKNNClassifier().fit(FRAME, CLASSES)


@parametrize_with_checks(
    [AutoKNNClassifier(), AutoKNNRegressor()],
    expected_failed_checks=lambda _: {
        "check_sample_weight_equivalence_on_dense_data": "a weight scales a vote, and fills no "
        "place"
    },
)
def test_the_estimator_checks(estimator, check):
    check(estimator)


def test_every_kind_of_column(model):
    kinds = ["category", "date", "number", "number", "category", "number"]
    assert model.column_kinds_ == dict(zip(FRAME, kinds, strict=True))
    assert model.n_neighbors_ % 2 == 1 < model.n_neighbors_
    assert model.score(*customers(1000, 2)[:2]) > 0.65
    assert "no estimate of accuracy" in model.summary()


@pytest.mark.parametrize(
    "convert",
    [
        pl.from_pandas,
        lambda frame: pl.from_pandas(frame).lazy(),
        pa.table,
        lambda frame: frame.convert_dtypes(),
        lambda frame: frame.astype({"city": "category"}),
        lambda frame: frame.astype(object),
        lambda frame: frame.astype(str),
        lambda frame: frame.to_numpy(),
        lambda frame: frame.to_dict("list"),
        lambda frame: frame.to_dict("records"),
        lambda frame: frame[frame.columns[::-1]],
    ],
)
def test_any_kind_of_table_gives_the_same_model(model, convert):
    expected = model.predict_proba(NEW)
    np.testing.assert_array_equal(model.predict_proba(convert(NEW)), expected)
    other = AutoKNNClassifier().fit(convert(FRAME), CLASSES)
    np.testing.assert_array_equal(other.predict_proba(convert(NEW)), expected)


def test_new_levels_new_gaps_and_other_columns(model):
    new = NEW.assign(city="Atlantis", income=None, extra="x").rename(columns={"age": " AGE"})
    with pytest.warns(UserWarning, match=r"leaves \['income'\] empty"):
        np.testing.assert_allclose(model.predict_proba(new).sum(axis=1), 1)
    assert model.explain(new[:1]).query["city"] == "Atlantis"
    new.loc[0, "income"] = 5000
    assert pickle.loads(pickle.dumps(model)).predict(new).tolist() == model.predict(new).tolist()


@settings(max_examples=settings().max_examples // 5)
@given(
    seed=st.integers(0, 2**32),
    values=st.sampled_from([2, 5, 1000]),
    k=st.integers(1, 12),
    weights=st.sampled_from(["uniform", "distance", "triangular", "gaussian"]),
)
def test_fixed_choices_vote_as_the_drop_in_does(seed, values, k, weights):
    rng = np.random.default_rng(seed)
    X, Q = rng.integers(values, size=(2, 60, 3))
    y, amounts, sizes = rng.integers(3, size=60), rng.normal(size=60), rng.integers(1, 4, 60)
    for ours, plain, target, method in [
        (AutoKNNClassifier, KNeighborsClassifier, y, "predict_proba"),
        (AutoKNNRegressor, KNeighborsRegressor, amounts, "predict"),
    ]:
        auto = ours(k, weights=weights, **RAW).fit(X, target, sizes)
        expected = plain(k, weights=weights, p=1, ties="share").fit(X, target, sizes)
        np.testing.assert_allclose(
            *(getattr(each, method)(Q) for each in (auto, expected)), atol=1e-12
        )


@pytest.mark.parametrize("weights", ["uniform", "distance", "triangular"])
@pytest.mark.parametrize("scoring", ["accuracy", "brier", "absolute_error"])
def test_the_curve_is_that_of_leaving_each_row_out(weights, scoring):
    rng = np.random.default_rng(0)
    X, y = rng.integers(4, size=(150, 3)), rng.integers(3, size=150)
    amounts = scoring == "absolute_error"
    kinds = (
        (AutoKNNRegressor, KNeighborsRegressor)
        if amounts
        else (AutoKNNClassifier, KNeighborsClassifier)
    )
    curve = kinds[0](weights=weights, scoring=scoring, **RAW).fit(X, y).curve_
    for k in (1, 4, 9):
        plain = kinds[1](k, weights=weights, p=1, ties="share").fit(X, y)
        if amounts:
            assert curve.error_at(k) == pytest.approx(abs(plain.predict(None) - y).mean())
            continue
        shares = plain.predict_proba(None)
        if scoring == "brier":
            assert curve.error_at(k) == pytest.approx(((shares - np.eye(3)[y]) ** 2).sum(1).mean())
        else:  # votes that tie in everything go by an order that no renaming changes
            tied = np.isclose(*np.sort(shares)[:, 1:].T)
            wrong = plain.predict(None) != y
            assert (
                (wrong & ~tied).mean() - 1e-9 <= curve.error_at(k) <= (wrong | tied).mean() + 1e-9
            )


@pytest.mark.parametrize("rows", [60, 20_000])
def test_the_order_of_the_rows_plays_no_part(rows):
    frame, classes, amounts = customers(rows)
    frame, order = (
        frame.assign(income=frame.income // 20_000, balance=frame.balance // 2000),
        np.random.default_rng(0).permutation(rows),
    )
    for kind, y, method in [
        (AutoKNNClassifier, classes, "predict_proba"),
        (AutoKNNRegressor, amounts, "predict_interval"),
    ]:
        first, second = kind().fit(frame, y), kind().fit(frame.iloc[order], y[order])
        np.testing.assert_array_equal(getattr(first, method)(NEW), getattr(second, method)(NEW))


def test_the_names_of_the_classes_play_no_part(model):
    names = {"basic": "z", "gold": "y", "silver": "x"}
    renamed = AutoKNNClassifier().fit(FRAME, [names[label] for label in CLASSES])
    assert renamed.column_weights_ == model.column_weights_
    assert renamed.predict(NEW).tolist() == [names[label] for label in model.predict(NEW)]


def test_five_equal_rows():
    model = AutoKNNClassifier(1).fit([[0]] * 5 + [[9]], list("ababba"))
    assert model.predict([[0]])[0] == "b"
    assert model.predict_proba([[0]])[0] == pytest.approx([0.4, 0.6])


@pytest.mark.parametrize("measured", [1, 3])
def test_repeated_rows_do_not_shrink_k(measured):
    rng = np.random.default_rng(0)
    X = np.c_[rng.normal(size=(300, measured)), rng.integers(3, size=(300, 3 - measured))]
    y = X[:, 0] + 2 * rng.normal(size=300)
    model = AutoKNNRegressor().fit(np.tile(X, (3, 1)), np.tile(y, 3))
    assert model.n_neighbors_ > 30
    assert model.evaluate().score < 0.35


def test_a_table_of_few_patterns_keeps_each_once():
    rng = np.random.default_rng(0)
    X = rng.integers(2, size=(100_000, 3))
    model = AutoKNNClassifier().fit(X, X[:, 0] ^ X[:, 1] ^ (rng.random(100_000) < 0.1))
    assert (model.predict(X) == X[:, 0] ^ X[:, 1]).all()
    assert len(model.explain([0, 1, 0]).neighbors) == 2


def test_columns_that_matter_only_together():
    X = np.random.default_rng(5).normal(size=(1800, 15)) * 10.0 ** np.arange(15)
    y = X[:, 3] * X[:, 9] > 0
    assert AutoKNNClassifier().fit(X[:800], y[:800]).score(X[800:], y[800:]) > 0.93


def test_ten_thousand_levels():
    rng = np.random.default_rng(0)
    shops, effects = rng.integers(10_000, size=50_000), rng.normal(size=10_000)
    frame = pd.DataFrame({"shop": [f"s{shop}" for shop in shops], "noise": rng.normal(size=50_000)})
    tracemalloc.start()
    model = AutoKNNRegressor().fit(frame[500:], effects[shops[500:]])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 300e6
    assert model.score(frame[:500], effects[shops[:500]]) > 0.8


def test_what_is_left_out_and_what_leaks():
    rng = np.random.default_rng(0)
    frame = FRAME.assign(
        same=1,
        blank=None,
        counter=rng.permutation(200),
        CustomerID=rng.permutation(10**6)[:200],
        code=[f"A{n}" for n in range(200)],
        remark=[f"called on day {n} about the late delivery" for n in range(200)],
        perk=np.where((CLASSES == "silver") & (rng.random(200) < 0.7), rng.random(200), np.nan),
        price=pd.Series(CLASSES).map({"basic": 0, "gold": 9, "silver": 5}),
        plan=np.where(np.arange(200) % 50, CLASSES, None),
    )
    model = AutoKNNClassifier().fit(frame, "plan")
    assert model.dropped_columns_ == {
        "same": "constant",
        "blank": "empty",
        "counter": "row numbers",
        "CustomerID": "IDs",
        "code": "IDs",
        "remark": "free text",
        "perk": "whether it is filled in gives the target away",
    }
    assert {name: "filled" in how for name, how in model.leaks_.items()} == {
        "perk": True,
        "price": False,
    }
    assert (model.n_dropped_rows_, model.n_samples_fit_) == (4, 196)
    chosen = AutoKNNClassifier(drop="price", keep=["code"], categorical=["age"]).fit(frame, "plan")
    assert "price" in chosen.dropped_columns_
    assert chosen.column_kinds_["code"] == chosen.column_kinds_["age"] == "category"


def test_markers_for_gaps(model):
    marked = FRAME.fillna(-999)
    assert "missing=[-999]" in AutoKNNClassifier().fit(marked, CLASSES).summary()
    told = AutoKNNClassifier(missing=[-999]).fit(marked, CLASSES)
    np.testing.assert_array_equal(told.predict_proba(NEW.fillna(-999)), model.predict_proba(NEW))


def test_namibia_is_a_country():
    frame = pd.DataFrame({"country": ["NA", "DE", None, "FR"] * 6})
    model = AutoKNNClassifier().fit(frame, list("abcd") * 6)
    assert model.predict(frame[:4]).tolist() == list("abcd")


def test_each_choice_can_be_fixed():
    fixed = {"weights": "gaussian", "scaling": "range", "column_weights": {"age": 0, "city": 2}}
    model = AutoKNNClassifier(4, p=3, **fixed).fit(FRAME, CLASSES)
    assert (model.n_neighbors_, model.weights_, model.scaling_) == (4, "gaussian", "range")
    assert (model.metric_, model.p_) == ("minkowski", 3)
    assert model.column_weights_ == dict.fromkeys(FRAME, 1) | {"age": 0, "city": 2}
    assert 0.4 < model.evaluate().score < 1


def test_class_weights():
    model = AutoKNNClassifier(3, class_weight="balanced", **RAW).fit(
        [[0], [1], [2], [3]], list("abbb")
    )
    assert model.predict([[1], [3]]).tolist() == ["a", "b"]
    assert model.predict_proba([[1]])[0, 0] == pytest.approx(1 / 3)


def test_intervals_cover_what_they_say_and_adapt():
    rng = np.random.default_rng(0)
    X = rng.random((6000, 2))
    y = 9 * np.sin(9 * X[:, 1]) + (0.2 + 3 * X[:, 1]) * rng.normal(size=6000)
    low, high = AutoKNNRegressor().fit(X[:2000], y[:2000]).predict_interval(X[2000:], 0.9).T
    assert 0.87 < ((low <= y[2000:]) & (y[2000:] <= high)).mean() < 0.93
    assert np.corrcoef(high - low, X[2000:, 1])[0, 1] > 0.5


def test_held_out_scores_owe_nothing_to_tuning():
    rng = np.random.default_rng(0)
    model = AutoKNNClassifier(scoring="accuracy").fit(
        rng.normal(size=(120, 60)), np.arange(120) % 2
    )
    result = model.evaluate()
    assert 1 - model.tuning_score_ > 0.6 > result.score  # on pure noise
    assert result.baseline == 0.5
    assert "always the commonest" in str(result)


def test_tiny_tables_and_lone_classes():
    model = AutoKNNClassifier().fit(
        [[7, 7], [7, 4], [3, 4], [1, 4]], ["bad", "odd", "good", "good"]
    )
    assert (model.n_neighbors_, model.predict([[2, 4]])[0]) == (3, "good")
    assert AutoKNNRegressor().fit({"x": [1, 2, 3, 4]}, [2, 4, 6, 8]).predict({"x": [1]}) <= 4


def test_a_progress_bar(capsys):
    AutoKNNClassifier(progress=True).fit(FRAME, CLASSES)
    assert "Reading the columns" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("X", "y", "message"),
    [
        (FRAME, ["a"] * 200, "only one class, 'a'"),
        (FRAME[:2], list("ab"), "too few rows"),
        (FRAME.assign(k=1)[["k"]], CLASSES, "no usable column.*'k': constant"),
        (FRAME, "cty", "did you mean 'city'"),
        (
            FRAME.astype(object).replace({FRAME.income[7]: "lots"}),
            CLASSES,
            "row 7: column 'income'.*'lots'",
        ),
        (FRAME.assign(age=np.inf), CLASSES, "column 'age'.*'inf'"),
    ],
)
def test_bad_tables(X, y, message):
    model = AutoKNNClassifier().fit(FRAME[:30], CLASSES[:30])
    before = model.predict_proba(NEW)
    with pytest.raises(ValueError, match=message):
        model.fit(X, y)
    np.testing.assert_array_equal(model.predict_proba(NEW), before)


@pytest.mark.parametrize(
    ("new", "message"),
    [
        (NEW.drop(columns="age"), "no column 'age'"),
        (
            NEW.assign(income="12 apples"),
            "row 0: column 'income' holds numbers, but has '12 apples'",
        ),
        (NEW.assign(joined="soon"), "column 'joined' holds dates"),
        (NEW.assign(joined="01/02/2024"), "two ways"),
    ],
)
def test_bad_new_rows(model, new, message):
    with pytest.raises(ValueError, match=message):
        model.predict(new)


def test_more_rows_with_a_new_class_and_a_new_level(model):
    grown = pickle.loads(pickle.dumps(model))
    more = NEW.assign(city="Lima", income=400_000)
    with pytest.raises(ValueError, match="'lots'"):
        grown.partial_fit(more.assign(age="lots"), ["diamond"] * 60)
    grown.partial_fit(more, ["diamond"] * 60)
    assert grown.classes_.tolist() == ["basic", "diamond", "gold", "silver"]
    assert (grown.column_weights_, grown.n_samples_fit_) == (model.column_weights_, 260)
    assert grown.predict(pd.concat([NEW, more])).tolist() == [
        *model.predict(NEW),
        *["diamond"] * 60,
    ]
    assert grown.explain(more[:1]).neighbors[0].values["city"] == "Lima"


def test_folds_groups_and_scores_allow_for_rows_with_no_target():
    y = np.where(np.arange(200) % 9, AMOUNTS, np.nan)
    kept, groups = ~np.isnan(y), np.arange(200) % 4
    gapped, whole = AutoKNNRegressor().fit(FRAME, y), AutoKNNRegressor().fit(FRAME[kept], y[kept])
    assert gapped.evaluate(groups=groups).score == whole.evaluate(groups=groups[kept]).score
    folds = [[(np.flatnonzero(g < 3), np.flatnonzero(g == 3))] for g in (groups, groups[kept])]
    assert gapped.evaluate(cv=folds[0]).score == whole.evaluate(cv=folds[1]).score
    assert gapped.score(FRAME, y) == whole.score(FRAME[kept], y[kept])
    spans = pd.Series(pd.to_timedelta(y, "D"))
    assert AutoKNNRegressor().fit(FRAME, spans).score(FRAME, spans) == pytest.approx(
        gapped.score(FRAME, y), abs=0.02
    )


@pytest.mark.parametrize("series", [lambda y: pd.array(y, "Int64"), pl.Series])
def test_whole_labels_with_a_gap_stay_whole(series):
    y = series([None, *(2**60 + (CLASSES[1:] == "gold")).tolist()])
    model = AutoKNNClassifier().fit(FRAME, y)
    assert model.classes_.tolist() == [2**60, 2**60 + 1]
    assert model.score(FRAME, y) > 0.6
    with pytest.raises(ValueError, match="convert y"):
        model.partial_fit(FRAME[:1], [str(2**60)])


@pytest.mark.parametrize(
    "column",
    [
        pd.cut(FRAME.balance, 3),
        FRAME.joined.dt.to_period("D"),
        pd.arrays.SparseArray(FRAME.income),
        pd.arrays.ArrowExtensionArray(pa.array(FRAME.city.tolist(), pa.string_view())),
    ],
)
def test_rarer_types_of_column(column):
    frame = pd.DataFrame({"rare": column, "age": FRAME.age})
    model = AutoKNNRegressor(column_weights="equal").fit(frame, np.append(np.nan, AMOUNTS[1:]))
    assert model.explain({"rare": list(column)[1], "age": FRAME.age[1]}).distances[0] == 0


def test_what_cannot_be_measured_is_refused(model):
    with pytest.raises(ValueError, match="'joined' has a time zone"):
        model.predict(NEW.assign(joined=NEW.joined.dt.tz_localize("Asia/Tokyo")))
    with pytest.raises(ValueError, match="'big' has whole numbers that float64 cannot tell apart"):
        AutoKNNClassifier().fit(FRAME.assign(big=2**60 + np.arange(200) % 3), CLASSES)
    with pytest.raises(ValueError, match="rescale"):
        AutoKNNRegressor().fit(FRAME, AMOUNTS * 1e-200)


def test_names_that_repeat_are_left_out():
    frame = FRAME.assign(Name=[f"name{n % 70}" for n in range(len(FRAME))])
    assert AutoKNNClassifier(3).fit(frame, CLASSES).dropped_columns_.keys() == {"Name"}


@pytest.mark.parametrize("unit", ["%vol", "%/yr", "%", "mm"])
def test_a_unit_reads_the_same_in_new_rows(unit):
    table = {"x": [f"{n} {unit}" for n in (5, 12, 40, 900)]}
    assert AutoKNNRegressor(1).fit(table, [1, 2, 3, 4]).predict(table).tolist() == [1, 2, 3, 4]


@pytest.mark.parametrize("cells", [["5%", "12%", "40", "90%"], ["5", "12", "40%", "90"]])
def test_a_percent_sign_on_only_some_cells(cells):
    model = AutoKNNRegressor(1).fit({"x": cells}, [1, 2, 3, 4])
    assert model.predict({"x": ["6%", "13%", "41%", "80%"]}).tolist() == [1, 2, 3, 4]
