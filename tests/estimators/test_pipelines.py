import numpy as np
import pandas as pd
import pytest
from sklearn import neighbors
from sklearn import preprocessing as steps
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.feature_selection import SelectKBest
from sklearn.impute import KNNImputer, SimpleImputer
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from support.tables import customers, reviews

import nearkin
from nearkin import AutoKNNRegressor, KNeighborsClassifier, KNeighborsRegressor

FRAME, CLASSES, AMOUNTS = customers()
FRAME = FRAME.drop(columns=["joined", "active"])
NUMBERS = FRAME[["income", "balance"]]
ROW = {"city": "Oslo", "income": 41_000, "balance": 0.0, "age": None}


def assert_own_values(why, table, names):
    assert list(why.query) == names
    assert not why.inexact
    for row in why.rows:
        own = table.iloc[row.row][names]
        assert row.values == own.astype(object).where(own.notna(), None).to_dict()
        assert sum(row.shares.values()) == pytest.approx(1 if row.distance else 0)


@pytest.mark.parametrize(
    ("form", "last"),
    [
        *((form, KNeighborsRegressor) for form in ("dense", "sparse", "pandas")),
        *((form, AutoKNNRegressor) for form in ("dense", "pandas")),
    ],
)
def test_a_usual_pipeline_is_undone(form, last):
    numbers = make_pipeline(SimpleImputer(add_indicator=True), steps.StandardScaler())
    columns = (
        make_column_transformer(
            (numbers, ["age", "income", "balance"]),
            (steps.OneHotEncoder(sparse_output=form == "sparse"), [0]),
            sparse_threshold=1,
        )
        .set_params(transformer_weights={"pipeline": 2})
        .set_output(transform="pandas" if form == "pandas" else None)
    )
    pipeline = make_pipeline(columns, last(40)).fit(FRAME, AMOUNTS)
    why = nearkin.explain(pipeline, ROW)
    assert why.query == ROW
    assert why.prediction == pytest.approx(pipeline.predict(pd.DataFrame([ROW]).fillna(np.nan))[0])
    assert_own_values(why, FRAME, list(FRAME))
    assert "Oslo" in why.table(width=200)
    for row in why.rows:
        assert ("city" in row.shares) == (row.values["city"] != "Oslo")
        assert set(row.corrections or ()) <= set(FRAME)


@pytest.mark.parametrize(
    "scaler",
    [
        steps.MinMaxScaler(),
        steps.RobustScaler(),
        steps.PowerTransformer(),
        steps.FunctionTransformer(np.arcsinh, np.sinh),
        "passthrough",
    ],
)
def test_any_form_of_row_and_of_pipeline(scaler):
    pipeline = make_pipeline(scaler, steps.StandardScaler(), make_pipeline(KNeighborsClassifier()))
    search = GridSearchCV(pipeline, {}).fit(NUMBERS, CLASSES)
    for row in (NUMBERS[:1], NUMBERS.iloc[0], NUMBERS.iloc[0].tolist(), FRAME.iloc[0].to_dict()):
        assert_own_values(nearkin.explain(search, row), NUMBERS, list(NUMBERS))


def test_a_selector_leaves_columns_out():
    pipeline = make_pipeline(steps.StandardScaler(), SelectKBest(k=1), KNeighborsClassifier())
    kept = pipeline.fit(NUMBERS, CLASSES)[:-1].get_feature_names_out().tolist()
    assert_own_values(nearkin.explain(pipeline, NUMBERS[:1]), NUMBERS, kept)


@pytest.mark.parametrize(
    ("step", "name"),
    [
        (PCA(1), "pca0"),
        (steps.Normalizer(), "income (Normalizer)"),
        (steps.KBinsDiscretizer(encode="ordinal"), "income (KBinsDiscretizer)"),
        (steps.FunctionTransformer(np.tanh), "x0 (FunctionTransformer)"),
    ],
)
def test_lost_values_are_never_shown_as_the_tables_own(step, name):
    pipeline = make_pipeline(steps.StandardScaler(), step, KNeighborsClassifier())
    why = nearkin.explain(pipeline.fit(NUMBERS, CLASSES), [41_000, 10])
    assert name in why.query
    assert not set(why.query) & set(NUMBERS)
    row = nearkin.explain(pipeline, [41_000, 10], NUMBERS).neighbors[0]
    assert row.values.items() >= NUMBERS.iloc[row.row].to_dict().items()
    with pytest.raises(ValueError, match="X has 9 rows, but the pipeline was fitted on 200"):
        nearkin.explain(pipeline, [41_000, 10], NUMBERS[:9])


def test_words_keep_their_names():
    table = reviews(80)
    texts = table.review.tolist()
    pipeline = make_pipeline(TfidfVectorizer(), KNeighborsClassifier()).fit(texts, table.liked)
    why = nearkin.explain(pipeline, "stale and bitter", texts)
    assert why.query["stale"] > 0
    assert why.neighbors[0].values["text"] == texts[why.indices[0]]


def test_the_last_step_must_be_nearkins():
    alone = KNeighborsClassifier().fit(NUMBERS, CLASSES)
    assert str(nearkin.explain(alone, [1, 2])) == str(alone.explain([1, 2]))
    with pytest.raises(TypeError, match="not sklearn's KNeighborsClassifier"):
        nearkin.explain(make_pipeline(neighbors.KNeighborsClassifier()), [1, 2])


@pytest.mark.parametrize(
    ("step", "cells"),
    [
        (SimpleImputer(), [1.0, 2, np.nan, 6]),
        (KNNImputer(), [1.0, 2, np.nan, 6]),
        (steps.StandardScaler(), np.float32([0, 3, 17, 90_000])),
        (steps.QuantileTransformer(n_quantiles=2), [1.0, 2, 3, 6]),
        (steps.OneHotEncoder(categories=[["A", "B"]], handle_unknown="ignore"), list("ABCD")),
        (steps.OrdinalEncoder(min_frequency=2), list("AABC")),
    ],
)
def test_cells_that_may_have_changed_are_named(step, cells):
    table = pd.DataFrame({"x": cells}, list("wxyz"))
    pipeline = make_pipeline(step, KNeighborsClassifier(4)).fit(table, [0, 1, 0, 1])
    why = nearkin.explain(pipeline, table[:1])
    assert why.inexact == ["x"]
    assert "may have filled" in str(why)
    why = nearkin.explain(pipeline, table[:1], table)
    assert_own_values(why, table, ["x"])
    assert {row.label for row in why.rows} == set("wxyz")


def test_another_table_is_refused():
    pipeline = make_pipeline(steps.StandardScaler(), KNeighborsClassifier()).fit(NUMBERS, CLASSES)
    with pytest.raises(ValueError, match="X differs in 'income'"):
        nearkin.explain(pipeline, NUMBERS[:1], NUMBERS[::-1])


def test_a_date_that_became_a_number_says_so():
    dates = customers()[0][["joined"]]
    pipeline = make_pipeline(steps.StandardScaler(), KNeighborsClassifier()).fit(dates, CLASSES)
    assert list(nearkin.explain(pipeline, dates[:1]).query) == ["joined (as a number)"]
