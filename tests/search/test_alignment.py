"""Names on columns and rows are matched or refused, and whole numbers are never rounded."""

import collections
import decimal
import enum
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import torch
import xarray as xr

import nearkin
from nearkin import (
    AutoKNNClassifier,
    AutoKNNRegressor,
    Index,
    KNeighborsClassifier,
    KNeighborsRegressor,
)

PEOPLE = pd.DataFrame({"age": [30, 60], "income": [60, 30]})
TURNED = {"income": 60, "age": 30}
ROWS = {
    "a series": pd.Series(TURNED),
    "a list of series": [pd.Series(TURNED)],
    "a named tuple": collections.namedtuple("Row", TURNED)(**TURNED),
    "other case": pd.DataFrame({"Income": [60], " AGE": [30]}),
    "more columns": pd.DataFrame([{"id": "x"} | TURNED]),
    "Polars": pl.DataFrame([TURNED]),
    "Arrow": pa.Table.from_pylist([TURNED]),
    "xarray": xr.DataArray(pd.DataFrame([TURNED])),
}


@pytest.mark.parametrize("row", ROWS.values(), ids=ROWS)
def test_an_index_matches_columns_by_name(row):
    index = Index(PEOPLE)
    assert index.query(row, 1).indices.item() == index.query_radius(row, 0).indices.item() == 0
    index.add(row)
    assert index.query([30, 60], 2).distances.tolist() == [[0, 0]]


@pytest.mark.filterwarnings("ignore:X does not have valid feature names")
@pytest.mark.parametrize("kind", [KNeighborsClassifier, AutoKNNClassifier])
@pytest.mark.parametrize("row", ROWS.values(), ids=ROWS)
def test_a_model_matches_columns_by_name_or_refuses(kind, row):
    model = kind(1).fit(PEOPLE, ["right", "wrong"])
    one_row = isinstance(row, pd.Series | tuple)
    for ask in (
        lambda: model.predict([row] if one_row else row),
        lambda: model.explain(row).prediction,
    ):
        if kind is KNeighborsClassifier and hasattr(row, "columns"):
            with pytest.raises(ValueError, match="feature names should match"):
                ask()
        else:
            assert ask() == "right"


@pytest.mark.parametrize("names", [[2023, 2024], [0, 1], [("a", 1), ("a", 2)]], ids=str)
def test_names_that_are_not_words(names, tmp_path):
    frame = PEOPLE.set_axis(names, axis=1)
    turned = frame.iloc[:1, ::-1]
    KNeighborsClassifier(1).fit(frame, [0, 1]).save(tmp_path / "model")
    for model in (nearkin.load(tmp_path / "model"), AutoKNNClassifier(1).fit(frame, [0, 1])):
        assert model.predict(turned).item() == model.explain(turned.iloc[0]).prediction == 0
    assert Index(frame).query(turned, 1).indices.item() == 0


def test_other_names_are_refused_and_no_names_go_by_position():
    index = Index(PEOPLE)
    with pytest.raises(ValueError, match="Q has no column 'age'"):
        index.query(pd.DataFrame({"income": [60], "age_years": [30]}), 1)
    for bare in (pd.DataFrame([[30, 60]]), pd.Series([30, 60]), pl.DataFrame(np.array([[30, 60]]))):
        assert index.query(bare, 1).indices.item() == 0


def test_weights_and_matrices_are_matched_by_name():
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(40, 2)), columns=["a", "b"])
    y, matrix = frame.a > 0, pd.DataFrame([[1, 2], [2, 90]], ["b", "a"], ["b", "a"])
    for metric, named, plain in [
        ("minkowski", {"w": pd.Series({"b": 0, "a": 1})}, {"w": [1, 0]}),
        ("mahalanobis", {"VI": matrix}, {"VI": [[90, 2], [2, 1]]}),
    ]:
        answers = [
            [
                Index(frame, metric, metric_params=given).query(None, 3).indices,
                nearkin.choose_k(frame, y, metric=metric, metric_params=given).errors,
                KNeighborsClassifier(metric=metric, metric_params=given)
                .fit(frame, y)
                .evaluate()
                .predicted,
            ]
            for given in (named, plain)
        ]
        np.testing.assert_equal(*answers)


@pytest.mark.parametrize("labels", [range(4), [3, 1, 2, 0], [2, 4, 6, 8], list("dcba")], ids=str)
def test_a_mask_in_another_order_is_refused(labels):
    frame = pd.DataFrame({"x": [3, 2, 1, 0], "tenant": [1, 1, 2, 2]}, labels)
    index, mine = Index(frame[["x"]]), frame.tenant == 1
    assert index.query([0], 1, among=mine).indices.item() == 1
    for searched in (index, pickle.loads(pickle.dumps(index))):
        for view in (frame.sort_values("x"), frame.sort_index(), frame.sort_index(ascending=False)):
            if not view.index.equals(frame.index):
                with pytest.raises(ValueError, match="labels of among"):
                    searched.query([0], 1, among=view.tenant == 1)
        assert searched.query_radius([0], 2, among=mine.to_numpy()).indices.item() == 1


def test_a_mask_over_added_rows():
    frame = pd.DataFrame({"x": [3, 2, 1, 0]})
    index = Index(frame[:2])
    index.add(frame[2:])
    assert index.query([0], 1, among=frame.x > 0).indices.item() == 2
    with pytest.raises(ValueError, match="labels of among"):
        Index(frame.to_numpy()).query([0], 1, among=frame.sort_values("x").x > 0)


FRAME = pd.DataFrame({"x": np.arange(30.0) % 7, "z": np.arange(30.0) ** 2, "y": np.arange(30) % 2})
X, Y, SORTED = FRAME[["x", "z"]], FRAME.y, FRAME.sort_values("x").y


@pytest.mark.parametrize("kind", [KNeighborsClassifier, KNeighborsRegressor, AutoKNNRegressor])
def test_a_column_in_another_order_is_refused(kind):
    model = kind(3).fit(X, Y)
    for call in [
        lambda: model.fit(X, SORTED),
        lambda: model.fit(X, Y, sample_weight=SORTED),
        lambda: model.fit(X, Y, row_names=SORTED),
        lambda: model.partial_fit(X, SORTED),
        lambda: model.score(X, SORTED),
        lambda: model.evaluate(X, SORTED),
        lambda: model.evaluate(groups=SORTED),
        lambda: nearkin.choose_k(X, SORTED),
        lambda: Index(X).query_radius(X, SORTED),
        lambda: AutoKNNRegressor().fit({"x": X.x, "other": SORTED}, Y.to_numpy()),
    ]:
        with pytest.raises(ValueError, match="labels of the rows, but in another order"):
            call()
    scaled = pd.DataFrame(X[5:].to_numpy(), columns=X.columns)  # It has lost the labels.
    assert model.fit(scaled, Y[5:]).n_samples_fit_ == 25


def test_several_targets_are_matched_by_name():
    y = pd.DataFrame({"small": X.x, "large": 100 * X.z})
    model = (
        KNeighborsRegressor(1).fit(X[:20], y[:20]).partial_fit(X[20:], y[20:][["large", "small"]])
    )
    np.testing.assert_array_equal(model.predict(X), y)
    assert model.score(X, y[["large", "small"]]) == 1


@pytest.mark.parametrize(
    "names", [["longitude", "latitude"], ["pickup_lng", "pickup_lat"], ["fromLon", "fromLat"]]
)
def test_haversine_takes_latitude_first(names):
    cities = pd.DataFrame(np.radians([[2.3522, 48.8566], [-0.1276, 51.5072]]), columns=names)
    right = cities[names[::-1]]
    for call in [
        lambda: Index(cities, "haversine"),
        lambda: Index(right.to_numpy(), "haversine").query(cities, 1),
        lambda: nearkin.NearestNeighbors(metric="haversine").fit(cities),
    ]:
        with pytest.raises(ValueError, match="latitude and then longitude"):
            call()
    assert round(6371 * Index(right, "haversine").query(cities[:1], 2).distances[0, 1]) == 344


LARGE = {"n": [2**60, 2**60 + 1, 2**60 + 2], "x": [0.5, 0.5, 0.5]}
LARGE_ROWS = list(zip(*LARGE.values(), strict=True))
CONTAINERS = {
    "pandas": pd.DataFrame(LARGE),
    "nullable pandas": pd.DataFrame(LARGE).convert_dtypes(),
    "Polars": pl.DataFrame(LARGE),
    "Polars decimals": pl.DataFrame(LARGE).cast({"n": pl.Decimal(30, 0)}),
    "Arrow": pa.table(LARGE),
    "an Arrow batch": pa.record_batch(LARGE),
    "tuples": LARGE_ROWS,
    "NumPy scalars": [[np.int64(n), x] for n, x in LARGE_ROWS],
    "arrays of two dtypes": [np.array([n, 1]) for n in LARGE["n"]] + [np.ones(2)],
    "objects": np.array(LARGE_ROWS, object),
    "masked": np.ma.array(np.c_[LARGE["n"], [1, 1, 1]]),
}


@pytest.mark.parametrize("rows", CONTAINERS.values(), ids=CONTAINERS)
def test_whole_numbers_are_never_rounded(rows):
    y, small = np.arange(len(rows)) / 2, np.eye(2)
    for call in [
        lambda: Index(rows),
        lambda: Index(small).query(rows, 1),
        lambda: Index(small).add(rows),
        lambda: KNeighborsRegressor(1).fit(rows, y),
        lambda: nearkin.choose_k(rows, y),
        lambda: AutoKNNRegressor(1).fit(rows, y),
    ]:
        with pytest.raises(ValueError, match=r"float64 cannot (hold|tell)"):
            call()


def test_whole_numbers_in_text_and_in_tensors():
    texts = [str(n) for n in LARGE["n"]] * 2
    with pytest.raises(ValueError, match="cannot tell apart"):
        AutoKNNRegressor(1).fit({"n": texts}, range(6))
    model = AutoKNNRegressor(1).fit({"shop id": texts}, [1, 2, 3] * 2)
    assert model.predict({"shop id": texts[:3]}).tolist() == [1, 2, 3]
    index = Index([torch.tensor([2**24 + 1]), torch.tensor([2.0**24])])
    assert index.query([2**24], 1).indices.item() == 1


def test_ordinary_containers():
    decimals = pl.DataFrame({"x": [decimal.Decimal("0.5"), decimal.Decimal("2.1")]})
    for rows in (xr.DataArray([[0.5], [2.1]]), decimals):
        assert Index(rows).query(rows, 1).indices.ravel().tolist() == [0, 1]
        assert KNeighborsClassifier(1).fit(rows, [4, 5]).predict(rows).tolist() == [4, 5]
    flipped = np.flipud(np.ones((1, 3)))
    assert Index(flipped, algorithm="tensor", copy=False).query(flipped, 1).distances.item() == 0


@pytest.mark.parametrize("kind", [KNeighborsRegressor, AutoKNNRegressor])
@pytest.mark.parametrize(
    "labels", [pd.period_range("2023-01", periods=30, freq="M"), pd.interval_range(0, 30)]
)
def test_any_row_labels_can_be_saved(kind, labels, tmp_path):
    kind(1).fit(X.set_axis(labels), Y.to_numpy()).save(tmp_path / "model")
    assert nearkin.load(tmp_path / "model").explain(X[3:4]).neighbors[0].label == str(labels[3])


Colour = enum.Enum("Colour", "RED BLUE")


@pytest.mark.parametrize("kind", [KNeighborsClassifier, AutoKNNClassifier])
@pytest.mark.parametrize(
    "y",
    [Y.astype(object), [[*Colour][n] for n in Y], pd.cut(Y, 2), [[1, "a"][n] for n in Y]],
    ids=["objects", "enums", "bins", "mixed"],
)
def test_labels_of_any_type_are_scored(kind, y):
    model = kind(1).fit(X, y)
    assert model.score(X, y) == model.evaluate(X, y).score == 1
    assert model.score(X[:29], list(y)[1:]) == 0


def test_columns_that_merely_count_are_not_picked_from():
    frame = pd.DataFrame([[0, 9], [9, 0]])
    with pytest.raises(ValueError, match="X has 3 features"):
        KNeighborsClassifier(1).fit(frame, [0, 1]).predict(pd.DataFrame([[100, 0, 9]]))
    with pytest.raises(ValueError, match="or no labels at all"):
        Index(frame[[1, 0]]).query(frame, 1)
    assert Index(frame.set_axis([4.0, 5.0], axis=1)).query(pd.Series({5: 0, 4: 9}), 1)[1] == 1
    distances = pd.DataFrame([[0, 1], [1, 0]], [1, 0])
    assert Index(distances, "precomputed").query([[3, 2]], 1).indices.item() == 1


@pytest.mark.parametrize("order", [[2, 3, 0, 1], [0, 2, 1, 3], [3, 1, 2, 0]], ids=str)
def test_a_mask_is_judged_after_rows_are_added_or_saved(order, tmp_path):
    frame = pd.DataFrame({"x": [0.0, 1, 2, 3]})
    held = frame.loc[order]
    index = Index(held[:2])
    index.add(held[2:])
    index.save(tmp_path / "grown")
    Index(held).save(tmp_path / "whole")
    for searched in (index, Index.load(tmp_path / "grown"), Index.load(tmp_path / "whole")):
        assert searched.query([9], 1, among=held.x < 2).indices.item() == order.index(1)
        with pytest.raises(ValueError, match="labels of among"):
            searched.query([9], 1, among=frame.x < 2)


def test_labels_of_several_levels_or_of_another_dtype():
    levels, days = (
        pd.MultiIndex.from_product([range(6), range(5)]),
        pd.date_range("2020", periods=30),
    )
    for ours, theirs in [(levels, levels), (X.index, X.index * 1.0), (days, days.as_unit("s"))]:
        rows, y = X.set_axis(ours), Y.set_axis(theirs)
        model = KNeighborsClassifier(1).fit(rows, Y)
        assert model.score(rows, y) == 1
        for call, values in [
            (model.fit, {"X": rows, "y": y[::-1]}),
            (model.evaluate, {"groups": y[::-1]}),
        ]:
            with pytest.raises(ValueError, match="in another order"):
                call(**values)


@pytest.mark.parametrize("kind", [KNeighborsRegressor, AutoKNNRegressor])
@pytest.mark.parametrize(
    "times", [range(30), pd.date_range("2020", periods=30)], ids=["counts", "days"]
)
def test_windows_of_a_series_go_by_position(kind, times):
    series = pd.Series(np.sin(np.arange(30.0)), times)
    windows, y = [series.iloc[start : start + 5] for start in range(20)], series.to_numpy()[5:25]
    model = kind(1).fit(windows, y)
    np.testing.assert_allclose(model.predict(windows), y)
    np.testing.assert_allclose(model.predict(windows[7:8]), y[7:8])
    lags = pd.DataFrame(np.array(windows)).add_prefix("lag")
    assert Index(lags).query(windows[7], 1).indices.item() == 7


@pytest.mark.filterwarnings("ignore:X does not have valid feature names")
@pytest.mark.parametrize("kind", [KNeighborsClassifier, AutoKNNClassifier])
def test_the_tuples_of_a_frame(kind):
    frame = PEOPLE.set_axis(["my age", "class"], axis=1)
    rows = list(frame.itertuples(index=False))
    assert kind(1).fit(frame, [0, 1]).predict(rows).tolist() == [0, 1]
    second = list(PEOPLE.itertuples(index=False))[1]
    assert kind(1).fit(PEOPLE.to_numpy(), [0, 1]).explain(second).prediction == 1


Pet = enum.Enum("Pet", {"CAT": "cat", "DOG": "dog"}, type=str)
CLOSE = [2**60, 2**60 + 1]


@pytest.mark.parametrize("kind", [KNeighborsClassifier, AutoKNNClassifier])
@pytest.mark.parametrize(
    "y",
    [
        [*Pet] * 2,
        np.array(CLOSE * 2, "u8"),
        pd.Series(CLOSE * 2, dtype="Int64"),
        [2**63 + 1, -1] * 2,
    ],
    ids=["enums of text", "unsigned", "nullable", "beyond int64"],
)
def test_classes_are_never_merged(kind, y):
    rows, listed = [[0], [9], [1], [8]], y if isinstance(y, list) else y.tolist()
    model = kind(1).fit(rows, y)
    assert model.predict(rows).tolist() == listed
    assert (model.score(rows, listed), model.score(rows, listed[::-1])) == (1, 0)


def test_large_classes_beside_others():
    model = KNeighborsClassifier(1).fit([[0], [9]], np.array(CLOSE, "u8"))
    assert model.partial_fit([[20]], [2**60 + 2]).classes_.tolist() == [*CLOSE, 2**60 + 2]
    model.fit([[0], [9]], pd.DataFrame({"id": CLOSE, "size": [1.0, 2.0]}))
    assert model.predict([[9]])[0, 0] == 2**60 + 1


def test_named_weights_are_saved(tmp_path):
    model = KNeighborsClassifier(1, metric_params={"w": pd.Series({"income": 0, "age": 1})})
    model.fit(PEOPLE, [0, 1]).save(tmp_path / "model")
    row = pd.DataFrame({"age": [31], "income": [0]})
    assert nearkin.load(tmp_path / "model").predict(row).item() == 0


def test_refusals_leave_a_model_as_it_was():
    transformer = nearkin.KNeighborsTransformer().fit(X)
    with pytest.raises(ValueError, match="n_neighbors"):
        transformer.fit_transform(X[:3])
    assert transformer.n_samples_fit_ == len(X)
    several = np.c_[Y, Y]
    with pytest.raises(ValueError, match="only a model of one target"):
        KNeighborsClassifier(1).fit(X, several).evaluate(X, several)
