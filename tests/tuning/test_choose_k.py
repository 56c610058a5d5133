"""`choose_k` against refitting for each k."""

import numpy as np
import pytest
import scipy.sparse
from scipy.spatial.distance import cdist
from sklearn import metrics
from sklearn import model_selection as selection
from sklearn.datasets import make_classification, make_regression

from nearkin import KNeighborsClassifier, KNeighborsRegressor, choose_k
from nearkin.show.results import Curve

KS = [1, 2, 3, 6, 11]
SCORERS = {
    "accuracy": ("accuracy", 1),
    "balanced_accuracy": ("balanced_accuracy", 1),
    "brier": ("neg_brier_score", 0),
    "squared_error": ("neg_mean_squared_error", 0),
    "absolute_error": ("neg_mean_absolute_error", 0),
}


def problem(scoring, classes=3):
    if "error" in scoring:
        return *make_regression(103, 4, noise=9, random_state=0), KNeighborsRegressor
    options = {"n_informative": 4, "n_classes": classes, "n_clusters_per_class": 1}
    return *make_classification(103, 6, **options, flip_y=0.2, random_state=0), KNeighborsClassifier


def refitted(kind, X, y, cv, scoring, groups=None, **settings):
    scorer, best = SCORERS[scoring]
    scores = [
        selection.cross_val_score(kind(k, **settings), X, y, cv=cv, scoring=scorer, groups=groups)
        for k in KS
    ]
    return best - np.mean(scores, axis=1)


@pytest.mark.parametrize("scoring", SCORERS)
@pytest.mark.parametrize("weights", ["uniform", "distance", "triangular", "gaussian"])
def test_folds_give_the_errors_of_refitting(scoring, weights):
    X, y, kind = problem(scoring, 2 if weights == "distance" else 3)
    splitter = selection.KFold if "error" in scoring else selection.StratifiedKFold
    expected = refitted(
        kind, X, y, splitter(5, shuffle=True, random_state=0), scoring, weights=weights
    )
    curve = choose_k(X, y, KS, cv=5, scoring=scoring, weights=weights)
    np.testing.assert_allclose(curve.errors, expected, rtol=1e-9)


@pytest.mark.parametrize("classes", [3, 200])
def test_leave_one_out_with_ties_and_many_classes(classes):
    rng = np.random.default_rng(0)
    X, y = rng.integers(4, size=(900, 3)), rng.permutation(900) % classes
    wrong = np.array([KNeighborsClassifier(k).fit(X, y).predict(None) != y for k in KS])
    curve = choose_k(X, y, KS)
    np.testing.assert_allclose(curve.errors, wrong.mean(axis=1))
    np.testing.assert_allclose(curve.standard_errors, wrong.std(axis=1, ddof=1) / 30)


@pytest.mark.parametrize(
    ("cv", "splitter"),
    [
        ("loo", selection.LeaveOneGroupOut()),
        (3, selection.GroupKFold(3, shuffle=True, random_state=0)),
        (selection.GroupShuffleSplit(4, random_state=1),) * 2,
    ],
)
def test_groups(cv, splitter):
    X, y, kind = problem("squared_error")
    groups = np.arange(len(y)) % 7
    expected = refitted(kind, X, y, splitter, "squared_error", groups, p=1)
    np.testing.assert_allclose(choose_k(X, y, KS, cv, groups=groups, p=1).errors, expected)


@pytest.mark.parametrize("cv", ["loo", 4])
def test_other_forms_of_rows(cv):
    X, y, _ = problem("accuracy")
    expected = choose_k(X, y, cv=cv).errors
    assert len(expected) == 50
    np.testing.assert_array_equal(choose_k(scipy.sparse.coo_array(X), y, cv=cv).errors, expected)
    np.testing.assert_array_equal(
        choose_k(cdist(X, X), y, cv=cv, metric="precomputed").errors, expected
    )


def test_four_rows():
    curve = choose_k([[0], [1], [10], [11]], list("aabb"))
    assert (curve.ks.tolist(), curve.errors[[0, 2]].tolist(), curve.best_k) == (
        [1, 2, 3],
        [0, 1],
        3,
    )
    assert "k=1 scored better" in str(curve)
    assert "last one tried" in str(curve)
    assert choose_k([[0], [1], [10], [11]], list("aabb"), any_k=True).best_k == 1


def test_the_best_k_and_the_elbow():
    errors = np.array([50, 30, 20, 14, 12, 9, 11, 11, 10, 12, 13]) / 100
    curve = Curve(np.arange(1, 12), errors, errors / 10, "accuracy", "5 folds")
    assert (curve.best_k, curve.elbow_k) == (9, 5)
    assert curve.notes == ["k=6 scored better (0.09), but then two classes could tie."]
    assert Curve(np.arange(1, 12), errors, errors, "squared_error", "").best_k == 6


@pytest.mark.parametrize(
    ("y", "options", "message"),
    [
        ("aabb", {"ks": [4]}, "reaches 4.*only 3 rows"),
        ("aabb", {"ks": [0]}, "whole numbers from 1"),
        ("aabb", {"cv": 5}, "5 folds of 4 rows"),
        ("aabb", {"scoring": "top_0"}, "scoring must be one of"),
        ("aaaa", {}, "one class"),
        ("aab", {}, "4 rows"),
        ([0.5, 1, np.nan, 2], {}, "NaN at row 2"),
    ],
)
def test_bad_input(y, options, message):
    with pytest.raises(ValueError, match=message):
        choose_k([[0], [1], [10], [11]], list(y), **options)


@pytest.mark.parametrize("classes", [2, 3, 60])
def test_f1_and_top_n_are_those_of_the_predictions(classes):
    rng = np.random.default_rng(0)
    y = np.append(np.arange(500) % classes, [0] * 100)
    X = rng.normal(size=(classes, 4))[y] + rng.normal(size=(600, 4))
    models = [KNeighborsClassifier(k, weights="distance").fit(X, y) for k in KS]
    for scoring, average in (("f1", "binary" if classes == 2 else "macro"), ("f1_macro", "macro")):
        scores = [metrics.f1_score(y, model.predict(None), average=average) for model in models]
        curve = choose_k(X, y, KS, scoring=scoring, weights="distance")
        np.testing.assert_allclose(curve.errors, 1 - np.array(scores))
    missed = []
    for model in models:
        shares = model.predict_proba(None)
        own = shares[np.arange(600), y]
        missed.append(np.mean((own == 0) | (own < np.sort(shares)[:, -2])))
    curve = choose_k(X, y, KS, scoring="top_2", weights="distance")
    np.testing.assert_allclose(curve.errors, missed)


@pytest.mark.parametrize("scoring", ["accuracy", "squared_error"])
def test_a_function_may_give_the_weights(scoring):
    def relative(distances):
        return np.exp(-4 * distances / distances.mean(axis=1, keepdims=True))

    X, y, kind = problem(scoring)
    cv = selection.KFold(4)
    curve = choose_k(X, y, KS, cv=cv, scoring=scoring, weights=relative)
    np.testing.assert_allclose(curve.errors, refitted(kind, X, y, cv, scoring, weights=relative))
    with pytest.raises(ValueError, match="from 0 up"):
        choose_k(X, y, KS, weights=np.negative)
