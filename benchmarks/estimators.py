"""Time the estimators beside scikit-learn's, fit plus answer, each in a process of its own.

    python estimators.py [--small] [JOB ...]

A row shows nearkin's lead over the fastest peer, and the best times in milliseconds. The peers get
every core, and are timed with `n_jobs=None` too. "differs" marks a peer whose answers are not ours.
"""

import importlib
import multiprocessing
import sys
import time
import warnings
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from race import give_peers_their_best_blas
from scipy import sparse
from scipy.spatial import cKDTree
from scipy.spatial.distance import cdist

HOMES = {"nearkin": "nearkin", "sklearn": "sklearn.neighbors", "sklearnex": "sklearnex.neighbors"}


def dense(d: int) -> Callable[[int], np.ndarray]:
    return lambda n: np.random.default_rng(d).normal(size=(n, d))


def places(n: int) -> np.ndarray:
    return np.random.default_rng(0).uniform(-1, 1, (n, 2)) * [1.5, 3.1]


def truths(n: int) -> np.ndarray:
    return dense(200)(n) > 0.8


def levels(n: int) -> np.ndarray:
    return dense(40)(n).round()


def gappy(n: int) -> np.ndarray:
    return np.where(dense(20)(n)[::-1] > 1.3, np.nan, dense(20)(n))


def documents(n: int) -> Any:
    """TF-IDF of 80 words a document, drawn from 50,000 by Zipf's law."""
    from sklearn.feature_extraction.text import TfidfTransformer

    words = (50_000 ** np.random.default_rng(0).random(80 * n)).astype(int)
    counts = sparse.csr_matrix((np.ones(80 * n), (np.arange(n).repeat(80), words)), (n, 50_000))
    return TfidfTransformer().fit_transform(counts)


def widest_gap(a: np.ndarray, b: np.ndarray) -> float:
    return abs(a - b).max()


@dataclass(frozen=True)
class Job:
    make: Callable[[int], Any]
    estimator: str = "NearestNeighbors"
    method: str = "kneighbors"
    options: dict[str, Any] = field(default_factory=dict)
    large: tuple[int, int] = (50_000, 2_000)  # rows and queries
    one_by_one: bool = False  # a call for each query, already fitted


def metric(
    name: Any,
    make: Callable[[int], Any],
    large: tuple[int, int] = (20_000, 1_000),
    **parameters: Any,
) -> Job:
    return Job(make, options={"metric": name, "metric_params": parameters or None}, large=large)


CLASSIFIER, MANY = "KNeighborsClassifier", (100_000, 50_000)
JOBS = {
    "predict-4": Job(dense(4), CLASSIFIER, "predict", large=MANY),
    "predict-50": Job(dense(50), CLASSIFIER, "predict", large=(50_000, 5_000)),
    "predict-10k": Job(dense(30), CLASSIFIER, "predict", large=(10_000, 2_500)),
    "proba-4": Job(dense(4), CLASSIFIER, "predict_proba", {"weights": "distance"}, MANY),
    "proba-50": Job(dense(50), CLASSIFIER, "predict_proba", large=(50_000, 5_000)),
    "regress-4": Job(dense(4), "KNeighborsRegressor", "predict", large=MANY),
    "regress-50": Job(dense(50), "KNeighborsRegressor", "predict", large=(50_000, 5_000)),
    "one-row-4": Job(dense(4), CLASSIFIER, "predict", large=(100_000, 500), one_by_one=True),
    "one-row-50": Job(dense(50), CLASSIFIER, "predict", large=(10_000, 500), one_by_one=True),
    "radius-3": Job(dense(3), method="radius_neighbors", options={"radius": 0.15}, large=MANY),
    "radius-50": Job(dense(50), method="radius_neighbors", options={"radius": 7.3}),
    "radius-vote-3": Job(
        dense(3), "RadiusNeighborsClassifier", "predict", {"radius": 0.15, "outlier_label": 0}, MANY
    ),
    "graph-4": Job(dense(4), method="kneighbors_graph", large=MANY),
    "graph-50": Job(dense(50), "KNeighborsTransformer", "transform", large=(20_000, 20_000)),
    "radius-graph-3": Job(
        dense(3), method="radius_neighbors_graph", options={"radius": 0.15}, large=MANY
    ),
    "tfidf-cosine": metric("cosine", documents),
    "tfidf-euclidean": metric("euclidean", documents),
    "manhattan": metric("manhattan", dense(30)),
    "chebyshev": metric("chebyshev", dense(30)),
    "minkowski-3": Job(dense(30), options={"p": 3}, large=(20_000, 200)),
    "weighted": metric("minkowski", dense(30), w=np.linspace(0.1, 2, 30)),
    "seuclidean": metric("seuclidean", dense(30), V=np.linspace(0.1, 2, 30)),
    "mahalanobis": metric("mahalanobis", dense(20), (20_000, 500), VI=np.eye(20) + 0.3),
    "cosine": metric("cosine", dense(100)),
    "correlation": metric("correlation", dense(100)),
    "haversine": metric("haversine", places, (100_000, 10_000)),
    "hamming": metric("hamming", levels),
    "jaccard": metric("jaccard", truths, (20_000, 500)),
    "canberra-30": metric("canberra", dense(30), (20_000, 500)),
    "braycurtis-4": metric("braycurtis", lambda n: abs(dense(4)(n))),
    "nan-euclidean": metric("nan_euclidean", gappy),
    "function": metric(widest_gap, dense(5), (2_000, 100)),
    "precomputed": metric("precomputed", dense(5), (5_000, 5_000)),
}


def contender(who: str, job: Job, X: Any, n_jobs: int | None) -> Callable[[Any], Any]:
    if who == "scipy":
        tree = cKDTree(X, balanced_tree=False)
        return lambda Q: tree.query_ball_point(Q, job.options["radius"], workers=n_jobs or 1)
    kind = getattr(importlib.import_module(HOMES[who]), job.estimator)
    return getattr(kind(n_jobs=n_jobs, **job.options).fit(X, np.arange(X.shape[0]) % 5), job.method)


def digest(job: Job, answer: Any) -> np.ndarray:
    """Numbers that every right answer shares, whichever way its ties fall."""
    if job.method == "radius_neighbors":
        return np.array(
            [len(rows) for rows in (answer[1] if isinstance(answer, tuple) else answer)]
        )
    if sparse.issparse(answer):
        return np.ravel(answer.sum(axis=1))
    return np.asarray(answer[0] if isinstance(answer, tuple) else answer, float)


def lap(who: str, name: str, rows: int, queries: int) -> tuple[float, np.ndarray]:
    warnings.simplefilter("ignore")
    job, best = JOBS[name], np.inf
    table = job.make(rows + queries)
    X, Q = table[:rows], table[rows:]
    if name == "precomputed":
        X, Q = cdist(X, X), cdist(Q, X)
    for n_jobs in [None] if who == "nearkin" else [-1, None]:
        times: list[float] = []
        while len(times) < (2 if best == np.inf else 1) or (len(times) < 20 and sum(times) < 0.6):
            start = time.perf_counter()
            ask = contender(who, job, X, n_jobs)
            if job.one_by_one:
                start = time.perf_counter()
                answer = np.concatenate([ask(Q[i : i + 1]) for i in range(queries)])
            else:
                answer = ask(Q)
            times.append(time.perf_counter() - start)
        best = min(best, *times)
    return best, digest(job, answer)


def race(name: str, *, small: bool) -> None:
    job, results = JOBS[name], {}
    rows, queries = (300, 100) if small else job.large
    patched = job.estimator in ("NearestNeighbors", CLASSIFIER, "KNeighborsRegressor")
    peers = ["sklearn"] + ["sklearnex"] * patched + ["scipy"] * (job.method == "radius_neighbors")
    for who in ["nearkin", *peers]:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            future = process.submit(lap, who, name, rows, queries)
            if error := future.exception():
                print(f"{name}: {who} failed ({error!r:.80})")
            else:
                results[who] = future.result()
    mine, expected = results.pop("nearkin")
    who = min(results, key=lambda peer: results[peer][0])
    theirs, answer = results[who]
    differs = "" if np.allclose(answer, expected, atol=1e-6) else " differs"
    times = f"nearkin {mine * 1e3:.2f}, {who} {theirs * 1e3:.2f}{differs}"
    print(f"{name:16}{rows:7,} rows {theirs / mine:5.1f}x  {times}", flush=True)


if __name__ == "__main__":
    give_peers_their_best_blas()
    for job_name in [word for word in sys.argv[1:] if word != "--small"] or JOBS:
        race(job_name, small="--small" in sys.argv)
