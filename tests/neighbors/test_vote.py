"""The vote, on cases with known answers and against naive versions."""

import itertools
import tracemalloc
from collections import Counter
from enum import Enum
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st
from sklearn.base import clone
from support.shapes import make

import nearkin
from nearkin import (
    Index,
    KNeighborsClassifier,
    KNeighborsRegressor,
    NearestNeighbors,
    RadiusNeighborsClassifier,
    RadiusNeighborsRegressor,
    load,
)

Colour = Enum("Colour", "RED BLUE")


def column(*values):
    return np.array(values)[:, None]


def test_the_textbook_examples():
    X = [[1, 2], [2, 3], [3, 1], [6, 5], [7, 7], [8, 6]]
    assert KNeighborsClassifier(3).fit(X, [0, 0, 0, 1, 1, 1]).predict([[5, 5]]).tolist() == [1]
    model = KNeighborsClassifier(3).fit(
        [[7, 7], [7, 4], [3, 4], [1, 4]], ["bad", "bad", "good", "good"]
    )
    assert model.predict([[3, 7]]).tolist() == ["good"]
    assert model.predict_proba([[3, 7]]).tolist() == [[1 / 3, 2 / 3]]


@pytest.mark.parametrize(
    "labels",
    [
        ["hid", "hId"],
        [True, False],
        [2.0, -1.0],
        [1, "one"],
        [b"a", b"b"],
        [Colour.RED, Colour.BLUE],
        [2**70, 3],
        pd.Series([(1, 2), (0, 1)]),
        pd.Categorical(["b", "a"]),
        np.array(["2020", "1999"], "M8[Y]"),
    ],
)
def test_labels_of_any_type(labels):
    assert list(KNeighborsClassifier(1).fit(column(0, 9), labels).predict(column(1, 8))) == list(
        labels
    )


@pytest.mark.parametrize(
    "y", [["a", None], [1, np.nan], ["a", np.nan], pd.array(["a", pd.NA]), [1, 0.5]]
)
def test_a_row_with_no_class(y):
    with pytest.raises(ValueError, match="at row 1"):
        KNeighborsClassifier(1).fit(column(0, 9), y)


def test_a_failed_fit_leaves_no_mix_of_old_and_new():
    model = KNeighborsRegressor(1).fit(column(0, 9), [1, 2])
    with pytest.raises(ValueError, match="nan at row 1"):
        model.fit(column(9, 0), [1, np.nan])
    assert model.predict(column(0, 9)).tolist() == [1, 2]
    with pytest.raises(ValueError, match="nan at row 1"):
        (model := clone(model)).fit(column(9, 0), [1, np.nan])
    with pytest.raises(ValueError, match="not fitted"):
        model.predict(column(0))
    with pytest.raises(ValueError, match="not fitted"):
        model.evaluate()


def test_bad_rows_are_named():
    with pytest.raises(ValueError, match="NaN at row 1, column 0"):
        KNeighborsClassifier(1).fit(column(0, np.nan), [0, 1])
    model = KNeighborsClassifier(1).fit(column(0, 1), [0, 1])
    with pytest.raises(ValueError, match="infinity at row 1, column 0"):
        model.predict(column(0, np.inf))
    with pytest.raises(ValueError, match="0 sample"):
        model.predict(np.empty((0, 1)))


def test_equal_rows_share_the_last_place():
    for y in set(itertools.permutations("aabbb")):
        model = KNeighborsClassifier(1, ties="share").fit(np.zeros((5, 1)), y)
        assert model.predict([[0]]).tolist() == ["b"]
        assert model.predict_proba([[0]])[0] == pytest.approx([0.4, 0.6])


@pytest.mark.parametrize(("ties", "expected"), [("share", "b"), ("first", "a")])
def test_a_tied_vote(ties, expected):
    assert (
        KNeighborsClassifier(2, ties=ties).fit(column(0, 3), ["b", "a"]).predict([[1]]) == expected
    )


@given(seed=st.integers(0, 2**32), k=st.integers(1, 12), stored=st.booleans())
def test_shared_ties_against_fractions(seed, k, stored):
    X, Q = (table.astype(int) for table in make("ties", 30, 10, 2, seed))
    y = np.random.default_rng(seed).integers(3, size=30)
    classifier, regressor = (
        kind(k, ties="share").fit(X, y) for kind in (KNeighborsClassifier, KNeighborsRegressor)
    )
    asked = None if stored else Q
    answers = zip(
        classifier.predict(asked),
        classifier.predict_proba(asked),
        regressor.predict(asked),
        strict=True,
    )
    for i, (winner, shares, mean) in enumerate(answers):
        gaps = ((X - (X if stored else Q)[i]) ** 2).sum(axis=1) + 99 * stored * (np.arange(30) == i)
        edge, votes = np.sort(gaps)[k - 1], Counter()
        for gap, label in zip(gaps, y, strict=True):
            votes[label] += int(gap < edge) + int(gap == edge) * Fraction(
                int(k - (gaps < edge).sum()), int((gaps == edge).sum())
            )
        assert winner == min(
            votes, key=lambda label: (-votes[label], gaps[y == label].min(), label)
        )
        assert shares == pytest.approx([votes[label] / k for label in classifier.classes_])
        assert mean == pytest.approx(sum(float(vote) * label for label, vote in votes.items()) / k)


def test_exact_matches_take_all_the_weight():
    assert (
        KNeighborsRegressor(3, weights="distance").fit(column(1, 2, 3), [1, 2, 3]).predict([[1]])
        == 1.0
    )


@pytest.mark.parametrize(
    ("weights", "expected"),
    [("triangular", [3, 2]), ("epanechnikov", [15, 12]), ("gaussian", np.exp([-1 / 32, -1 / 8]))],
)
def test_kernels_reach_to_the_first_row_left_out(weights, expected):
    expected = np.divide(expected, np.sum(expected))
    model = KNeighborsClassifier(2, weights=weights).fit(column(1, 2, 4), ["a", "b", "b"])
    assert model.predict_proba([[0]])[0] == pytest.approx(expected)
    assert RadiusNeighborsRegressor(4, weights=weights).fit(column(1, 2, 5), [0, 1, 1]).predict(
        [[0]]
    ) == pytest.approx(expected[1])
    for rows in (column(1, 1, 1), column(0, 0, 0)):
        assert model.fit(rows, ["a", "b", "b"]).predict_proba([[0]]).tolist() == [[0.5, 0.5]]


def test_a_weight_scales_a_vote():
    model = KNeighborsClassifier(3).fit(column(0, 1, 2), list("abb"), sample_weight=[5, 1, 1])
    assert model.predict_proba([[0]])[0, 0] == pytest.approx(5 / 7)
    model = KNeighborsClassifier(3, class_weight="balanced").fit(column(0, 1, 2, 3), list("abbb"))
    assert model.predict_proba([[1]])[0, 0] == pytest.approx(0.6)
    model.set_params(class_weight={"a": 6}).fit(column(0, 1, 2, 3), list("abbb"))
    assert model.predict_proba([[1]])[0, 0] == pytest.approx(0.75)
    with pytest.raises(ValueError, match="class_weight names 'A'"):
        model.set_params(class_weight={"A": 6}).fit(column(0, 1, 2, 3), list("abbb"))
    with pytest.raises(ValueError, match=r"sample_weight is -1\.0 at row 1"):
        KNeighborsRegressor(1).fit(column(0, 1), [0, 1], sample_weight=[1, -1])


@pytest.mark.parametrize("shape", ["normal", "ties"])
def test_a_row_of_weight_zero_is_never_a_neighbour(shape):
    X, Q = make(shape, 3000, 500, 4)
    weights = np.arange(3000) % 3
    kept = np.flatnonzero(weights)
    model = KNeighborsRegressor(4).fit(X, X[:, 0], sample_weight=weights)
    without = NearestNeighbors(n_neighbors=4).fit(X[kept])
    np.testing.assert_array_equal(model.kneighbors(Q)[1], kept[without.kneighbors(Q)[1]])
    np.testing.assert_array_equal(model.kneighbors()[1][kept], kept[without.kneighbors()[1]])
    np.testing.assert_array_equal(model.kneighbors()[1][::3], kept[without.kneighbors(X[::3])[1]])


def test_leave_one_out():
    X, y = column(0, 1, 10, 11), list("aabb")
    assert [KNeighborsClassifier(k).fit(X, y).score(None, y) for k in (1, 3)] == [1, 0]


def test_very_many_classes():
    X = np.arange(100_000.0)[:, None]
    model = KNeighborsClassifier(3, weights="distance").fit(X, np.arange(100_000))
    model.predict(X[:2000])
    tracemalloc.start()
    assert (model.predict(X[:2000] + 0.1) == np.arange(2000)).all()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20e6


def test_an_empty_radius():
    model = RadiusNeighborsRegressor(1).fit(column(0, 1), [2, 5])
    with pytest.warns(UserWarning, match="no neighbors"):
        np.testing.assert_array_equal(model.predict(column(9, 0)), [np.nan, 3.5])
    with pytest.warns(UserWarning, match="no neighbors"):
        np.testing.assert_array_equal(model.predict_interval(column(9, 0)), [[np.nan] * 2, [2, 5]])
    labeller = RadiusNeighborsClassifier(1, outlier_label="most_frequent").fit(
        column(0, 1, 2), list("abb")
    )
    assert labeller.predict(column(9, -1)).tolist() == ["b", "a"]


@pytest.mark.parametrize("weights", ["uniform", "distance"])
def test_quantiles(weights):
    X, Q = make("normal", 200, 30, 3)
    y, levels = np.random.default_rng(0).normal(size=200), [0, 0.1, 0.5, 0.77, 1]
    model = KNeighborsRegressor(10, weights=weights).fit(X, y)
    expected = [
        np.quantile(
            y[rows],
            levels,
            method="inverted_cdf",
            weights=None if weights == "uniform" else 1 / distances,
        )
        for distances, rows in zip(*model.kneighbors(Q[2:]), strict=True)
    ]
    np.testing.assert_array_equal(model.predict_quantiles(Q[2:], levels), expected)
    assert model.fit(X, np.c_[y, y]).predict_interval(Q).shape == (30, 2, 2)


def test_inner_products_come_largest_first():
    model = NearestNeighbors(n_neighbors=2, metric="inner_product").fit([[1, 0], [3, 3], [-1, 0]])
    assert [part.tolist() for part in model.kneighbors([[2, 0]])] == [[[-6, -2]], [[1, 0]]]
    assert model.radius_neighbors([[2, 0]], -2)[1][0].tolist() == [0, 1]
    with pytest.raises(ValueError, match="inner products"):
        KNeighborsRegressor(1, metric="inner_product", weights="distance").fit([[1]], [1])


def test_data_frames():
    frame = pd.DataFrame({"a": [0, 9], "b": [0.0, 1.0]})
    model = KNeighborsClassifier(1).fit(frame, ["x", "y"])
    assert model.predict(frame).tolist() == ["x", "y"]
    with pytest.raises(ValueError, match="same order"):
        model.predict(frame[["b", "a"]])


def test_nanoseconds_beside_floats_are_not_rounded_silently():
    exact = pd.DataFrame({"size": [0.5, 1e300], "time": [0, 2**60]})
    rounded = exact.assign(time=[0, 2**60 + 1])
    model = NearestNeighbors(n_neighbors=1).fit(exact)
    for action in (model.kneighbors, NearestNeighbors().fit, Index):
        with pytest.raises(ValueError, match=f"{2**60 + 1} at row 1, column 1"):
            action(rounded)


@pytest.mark.parametrize(
    "model",
    [
        KNeighborsClassifier(class_weight="balanced", ties="share"),
        KNeighborsRegressor(weights="distance"),
        RadiusNeighborsClassifier(3, outlier_label="most_frequent"),
        RadiusNeighborsRegressor(9),
    ],
)
def test_partial_fits_add_up_to_one_fit(model):
    rng = np.random.default_rng(0)
    X, y, weights = (
        rng.integers(9, size=(900, 3)),
        9 - np.arange(900) // 100,
        rng.integers(3, size=900),
    )
    weights[:300], weights[400:450] = 1, 0
    whole, grown = clone(model).fit(X, y, weights), clone(model)
    for start in range(0, 900, 50):
        some = slice(start, start + 50)
        grown.partial_fit(X[some], y[some], sample_weight=weights[some] if start >= 300 else None)
        grown.predict(X[:1])
        for rows, targets in [([[0, np.nan, 0]], [1]), ([[0, 0]], [1]), ([[0, 0, 0]], [np.nan])]:
            with pytest.raises(ValueError, match=r"(?i)nan|features"):
                grown.partial_fit(rows, targets)
    for queries in (X[::7], None):
        method = "predict_proba" if hasattr(model, "predict_proba") else "predict"
        np.testing.assert_array_equal(
            getattr(grown, method)(queries), getattr(whole, method)(queries)
        )
    assert str(grown.explain(X[0])) == str(whole.explain(X[0]))


def test_classes_that_have_no_row_yet(tmp_path):
    model = KNeighborsClassifier(1).partial_fit([[0]], ["b"], classes=["a", "b", "c"])
    model.save(tmp_path / "model")
    for each in (model, load(tmp_path / "model")):
        assert each.predict_proba([[0]]).tolist() == [[0, 1, 0]]


def test_a_subclass_that_finds_its_own_neighbours_has_them_vote():
    class Others(KNeighborsRegressor):
        def fit(self, X, y):
            return super().fit(X, y)

        def kneighbors(self, X=None, n_neighbors=None, return_distance=True):
            return [part[:, 1:] for part in super().kneighbors(X, self.n_neighbors + 1)]

    class Wider(RadiusNeighborsClassifier):
        def radius_neighbors(self, X=None, radius=None, return_distance=True, sort_results=False):
            return super().radius_neighbors(X, 10 * self.radius)

    X, model = column(0, 1, 3, 7, 15), Others(1)
    assert model.fit(X, [1, 2, 3, 4, 5]).predict(X).tolist() == [2, 1, 2, 3, 4]
    assert len(model.evaluate().rows) == len(model._y) == 5
    assert Wider(0.3).fit(X, list("abbcc")).predict(column(0, 15)).tolist() == ["b", "c"]


def test_all_vote_if_fewer_than_k_have_weight():
    model = KNeighborsRegressor(3).fit(column(0, 1, 2, 3), [1, 2, 3, 4], [0, 3, 0, 1])
    assert model.predict(column(0)).tolist() == [2.5]
    with pytest.raises(ValueError, match="n_neighbors = 5"):
        model.set_params(n_neighbors=5).predict(column(0))


def test_the_rest_of_scikit_learns_names_can_be_imported():
    import sklearn.neighbors

    import nearkin

    assert nearkin.NearestCentroid is sklearn.neighbors.NearestCentroid
    assert all(hasattr(nearkin, name) for name in sklearn.neighbors.__all__)


@pytest.mark.parametrize("ties", ["first", "share"])
@pytest.mark.parametrize("weights", ["uniform", "distance", "gaussian", np.ones_like])
@pytest.mark.parametrize("k", [1, 2, 3])
def test_a_row_at_no_finite_distance_has_no_vote(k, weights, ties):
    X, y = [[2, 7], [np.nan, 3], [np.nan, 4]], [10, 90, 90]
    model = nearkin.KNeighborsRegressor(k, metric="nan_euclidean", weights=weights, ties=ties)
    assert model.fit(X, y).predict([[1, np.nan]]) == pytest.approx([10])
    assert len(model.explain([1, np.nan]).neighbors) == 1
    with pytest.raises(ValueError, match="query 1 is at no finite distance"):
        model.predict([[1, 1], [np.nan, np.nan]])


def test_nor_has_it_within_any_radius_or_in_choosing_k():
    X, y = [[1, np.nan], [2, np.nan], [np.nan, 3], [np.nan, 4]], [10.5, 10.5, 90.5, 90.5]
    model = nearkin.RadiusNeighborsRegressor(np.inf, metric="nan_euclidean").fit(X, y)
    assert model.predict(X).tolist() == y
    for weights in ("uniform", "distance", "gaussian"):
        curve = nearkin.choose_k(X, y, [1, 2, 3], metric="nan_euclidean", weights=weights)
        np.testing.assert_allclose(curve.errors, 0, atol=1e-20)


@pytest.mark.parametrize(
    "kind", ["NearestNeighbors", "KNeighborsTransformer", "RadiusNeighborsTransformer"]
)
def test_a_refused_fit_leaves_a_model_with_no_target_whole(kind):
    model = getattr(nearkin, kind)().fit(np.eye(3))
    before = vars(model).copy()
    with pytest.raises(ValueError, match="NaN"):
        model.fit([[np.nan, 1]])
    assert vars(model) == before


def test_an_explanation_tells_of_the_settings_that_gave_it():
    model = nearkin.KNeighborsClassifier(3).fit(np.eye(4)[:, :2], list("abab"))
    first = model.explain([1, 0])
    model.n_neighbors, model.weights = 1, "distance"
    assert str(model.explain([1, 0])).startswith("The nearest of 4 rows")
    assert "1/distance" in str(model.explain([1, 0]))
    model.fit(np.eye(3), list("xyz"))
    assert str(first).startswith("The 3 nearest of 4 rows")
    assert first.model.features.points(np.arange(4)).shape == (4, 2)


def test_a_sparse_multilabel_y():
    X, y = np.arange(6.0)[:, None], scipy.sparse.csr_array(np.eye(6, 3, dtype=int))
    model = nearkin.KNeighborsClassifier(1).fit(X[:4], y[:4]).partial_fit(X[4:], y[4:])
    np.testing.assert_array_equal(model.predict(X), y.toarray())
    assert (model.score(X, y), model.score(X[::-1], y)) == (1, 0)
