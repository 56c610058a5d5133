"""The estimators beside scikit-learn's, under its checks and its own tests, and in its company."""

import copy
import inspect
import os
import subprocess
import sys

import numpy as np
import pytest
import scipy.sparse
import sklearn.neighbors
from sklearn.base import BaseEstimator
from sklearn.cluster import DBSCAN
from sklearn.datasets import make_blobs
from sklearn.ensemble import BaggingClassifier
from sklearn.manifold import TSNE, Isomap
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks
from support.processes import TESTS, run_python

import nearkin

NAMES = [name for name in nearkin.__all__ if name in sklearn.neighbors.__all__]
CLASSES = [getattr(nearkin, name) for name in NAMES if name[0].isupper()]
X, y = make_blobs(300, 5, centers=4, cluster_std=3, random_state=0)


def expected_failures(model):
    if isinstance(model, nearkin.KNeighborsClassifier | nearkin.KNeighborsRegressor):
        reason = "a weight scales a vote, where a repeated row would take more of the k places"
    elif getattr(model, "outlier_label", "") is None:
        reason = "the check's queries have no row in reach; it passes given an outlier_label"
    else:
        return {}
    return {
        f"check_sample_weight_equivalence_on_{kind}_data": reason for kind in ("dense", "sparse")
    }


MODELS = [
    *(kind() for kind in CLASSES),
    nearkin.RadiusNeighborsClassifier(outlier_label="most_frequent"),
    nearkin.KNeighborsClassifier(weights="triangular", ties="share"),
]


@pytest.mark.filterwarnings("ignore")
@parametrize_with_checks(MODELS, expected_failed_checks=expected_failures)
def test_estimator_checks(estimator, check):
    check(estimator)


def test_its_own_tests_pass_on_our_classes(tmp_path):
    modules = [
        f"sklearn.neighbors.tests.test_{name}"
        for name in ("neighbors", "neighbors_pipeline", "graph")
    ]
    done = subprocess.run(
        [sys.executable, "-m", "pytest", "-q", "-p", "support.swap_plugin", "--pyargs", *modules],
        env=os.environ | {"PYTHONPATH": str(TESTS), "SKLEARN_RUN_FLOAT32_TESTS": "1"},
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout[-5000:] + done.stderr
    assert int(done.stdout.rpartition(" passed")[0].split()[-1]) > 900


@pytest.mark.parametrize("name", NAMES)
def test_signatures(name):
    assert len(NAMES) == 9
    pairs = [(getattr(nearkin, name), getattr(sklearn.neighbors, name))]
    if name[0].isupper():
        own = [
            method
            for method in dir(pairs[0][1])
            if method[0] != "_" and not hasattr(BaseEstimator, method)
        ]
        pairs += [tuple(getattr(kind, method) for kind in pairs[0]) for method in own]
    for ours, theirs in (tuple(inspect.signature(f).parameters for f in pair) for pair in pairs):
        for key, parameter in theirs.items():
            assert (ours[key].kind, ours[key].default) == (parameter.kind, parameter.default)
            assert parameter.kind is parameter.KEYWORD_ONLY or list(ours).index(key) == list(
                theirs
            ).index(key)


METRICS = [
    {},
    {"p": 1},
    {"p": 3},
    {"metric": "cosine"},
    {"metric": "correlation"},
    {"metric": "canberra"},
    {"metric": "infinity"},
    {"metric": "p", "p": None, "metric_params": {"p": 3}},
    {"metric": "pyfunc", "metric_params": {"func": lambda a, b: abs(a - b).max()}},
    {"metric_params": {"w": np.arange(1.0, 6)}},
    {"metric": "mahalanobis", "metric_params": {"V": np.cov(X.T)}},
    {"metric": "seuclidean", "metric_params": {"V": X.var(axis=0)}},
    {"metric": "mahalanobis", "metric_params": {"VI": np.linalg.inv(np.cov(X.T))}},
]


@pytest.mark.parametrize("options", METRICS)
@pytest.mark.parametrize("weights", ["uniform", "distance"])
@pytest.mark.parametrize(
    "name", [name for name in NAMES if name.endswith(("Classifier", "Regressor"))]
)
def test_the_same_answers_and_attributes(name, weights, options):
    if name.startswith("Radius"):
        reach = nearkin.NearestNeighbors(**options).fit(X[:250]).kneighbors(X[250:])[0].max()
        options = options | {"radius": 1.01 * reach}
    targets = np.c_[y, y % 2.0][:250]
    ours, theirs = (
        getattr(home, name)(weights=weights, **copy.deepcopy(options)).fit(X[:250], targets)
        for home in (nearkin, sklearn.neighbors)
    )
    np.testing.assert_allclose(ours.predict(X[250:]), theirs.predict(X[250:]), atol=1e-9)
    if name.endswith("Classifier"):
        np.testing.assert_allclose(
            np.hstack(ours.predict_proba(X[250:])),
            np.hstack(theirs.predict_proba(X[250:])),
            atol=1e-9,
        )
    for attribute in (key for key in vars(theirs) if key.endswith("_")):
        np.testing.assert_equal(getattr(ours, attribute), getattr(theirs, attribute))


def test_the_callers_parameters_are_not_changed():
    parameters = {"w": [1, 2, 3, 4, 5]}
    before = copy.deepcopy(parameters)
    nearkin.KNeighborsClassifier(metric_params=parameters, algorithm="brute").fit(
        X, y
    ).predict_proba(X)
    assert parameters == before


@pytest.mark.parametrize(
    ("setting", "kind"),
    [("sparray", scipy.sparse.csr_array), ("spmatrix", scipy.sparse.csr_matrix)],
)
def test_graphs_follow_the_sparse_setting(setting, kind):
    with sklearn.config_context(sparse_interface=setting):
        assert (
            type(nearkin.kneighbors_graph(X, 3))
            is type(nearkin.radius_neighbors_graph(X, 3))
            is kind
        )


@pytest.mark.parametrize(
    ("name", "options", "user", "method"),
    [
        (
            "KNeighborsTransformer",
            {"n_neighbors": 31},
            TSNE(metric="precomputed", init="random", perplexity=10, max_iter=250, random_state=0),
            "fit_transform",
        ),
        (
            "KNeighborsTransformer",
            {"n_neighbors": 80},
            Isomap(n_neighbors=80, metric="precomputed", eigen_solver="dense"),
            "fit_transform",
        ),
        (
            "RadiusNeighborsTransformer",
            {"radius": 4},
            DBSCAN(4, metric="precomputed"),
            "fit_predict",
        ),
        (
            "KNeighborsTransformer",
            {"n_neighbors": 20},
            sklearn.neighbors.LocalOutlierFactor(metric="precomputed"),
            "fit_predict",
        ),
    ],
)
def test_our_graph_serves_scikit_learn(name, options, user, method):
    ours, theirs = (
        getattr(make_pipeline(getattr(home, name)(**options), user), method)(X)
        for home in (nearkin, sklearn.neighbors)
    )
    np.testing.assert_allclose(ours, theirs, atol=1e-6)


def test_bagging():
    bagged = BaggingClassifier(nearkin.KNeighborsClassifier(), random_state=0).fit(X[:200], y[:200])
    assert bagged.score(X[200:], y[200:]) > 0.8


SEARCH = """
import nearkin, sklearn.neighbors
from sklearn.datasets import make_classification
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler
X, y = make_classification(1500, 6, random_state=0)
scores = [
    GridSearchCV(
        Pipeline([("scale", StandardScaler()), ("vote", home.KNeighborsClassifier())]),
        {"vote__n_neighbors": [1, 7], "vote__p": [1, 2]}, n_jobs=2, error_score="raise",
    ).fit(X, y).cv_results_["mean_test_score"].tolist()
    for home in (nearkin, sklearn.neighbors)
]
print(scores[0] == scores[1])
"""


def test_a_parallel_grid_search_from_a_cold_cache(tmp_path):
    assert run_python(SEARCH, NUMBA_CACHE_DIR=str(tmp_path)) == "True"
