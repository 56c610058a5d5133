# Each lambda is called before its loop goes on.
# ruff: noqa: B023
"""Time nearkin's approximate search beside its peers, at the same recall.

    pip install -r requirements.txt
    python approximate.py [WORKLOAD ...]

nearkin is told only the recall. Each peer's knobs are swept against the true answers, free of
charge, and its fastest setting that reaches the recall counts. Each recall has four leads:

    whole   build plus one batch of queries, on every core
    batch   the batch again, on the built index
    single  a call for each query, on one core
    graph   every row's 15 nearest others, from nothing

A lead is 0 if nearkin falls short of the recall. A peer's build takes up to a few minutes.
"""

import math
import multiprocessing
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from typing import Any

import numpy as np
import workloads as W
from contenders import THREADS, on_sphere
from race import give_peers_their_best_blas

RECALLS = (0.95, 0.99)
GRAPH_K, GRAPH_SAMPLE, SINGLES = 15, 2000, 300
WORKLOADS = {
    "fashion-784": W.Workload(W.fashion),
    "sift-128": W.Workload(W.descriptors),
    "definitions-256": W.Workload(W.definitions, "cosine"),
    "tokens-384-cosine": W.Workload(W.tokens, "cosine"),
    "pieces-768-cosine": W.Workload(W.word_pieces, "cosine"),  # Nothing was tuned on this one.
}
EFFORTS = [round(4 * 1.3**step) for step in range(28)]
Search = Callable[[np.ndarray, int, Any, int], np.ndarray]  # queries, k, setting, threads
Built = tuple[Search, list[list[Any]]]  # each list of settings rises in recall


def rabitq(X: np.ndarray) -> Built:
    from rabitqlib import IvfIndex

    cells = 2 * math.isqrt(len(X))
    index = IvfIndex(X.shape[1], cells, nbits=32, metric="l2")
    index.add(X, num_threads=THREADS)
    return lambda Q, k, n, t: index.search(Q, k, nprobe=n, num_threads=t)[0], [
        [n for n in EFFORTS if n < cells]
    ]


def symphonyqg(X: np.ndarray) -> Built:
    from rabitqlib import SymqgIndex

    index = SymqgIndex(
        X.shape[1], nbits=32, max_degree=32, ef_construction=200, init="pipnn", metric="l2"
    )
    index.add(X, num_threads=THREADS)
    return lambda Q, k, n, t: index.search(Q, k, ef_search=max(n, k), num_threads=t)[0], [
        EFFORTS[3:]
    ]


def faiss_scan(X: np.ndarray) -> Built:
    import faiss

    cells = 2 * math.isqrt(len(X))
    index = faiss.index_factory(X.shape[1], f"IVF{cells},PQ{X.shape[1] // 2}x4fs,RFlat")
    index.train(X[:: max(1, len(X) // (50 * cells))])
    index.add(X)

    def search(Q: np.ndarray, k: int, setting: tuple[int, int], threads: int) -> np.ndarray:
        faiss.omp_set_num_threads(threads)
        probes = faiss.SearchParametersIVF(nprobe=setting[0])
        return index.search(
            Q,
            k,
            params=faiss.IndexRefineSearchParameters(k_factor=setting[1], base_index_params=probes),
        )[1]

    return search, [[(n, spare) for n in EFFORTS if n < cells] for spare in (4, 12)]


def faiss_hnsw(X: np.ndarray) -> Built:
    import faiss

    index = faiss.index_factory(X.shape[1], "HNSW16")
    index.hnsw.efConstruction = 100
    index.add(X)

    def search(Q: np.ndarray, k: int, width: int, threads: int) -> np.ndarray:
        faiss.omp_set_num_threads(threads)
        return index.search(Q, k, params=faiss.SearchParametersHNSW(efSearch=width))[1]

    return search, [EFFORTS[3:]]


def scann(X: np.ndarray) -> Built:
    from scann import scann_ops_pybind

    cells, unit = 2 * math.isqrt(len(X)), np.allclose(np.linalg.norm(X[:99], axis=1), 1)
    plan = scann_ops_pybind.builder(
        X, 10, "dot_product" if unit else "squared_l2"
    ).set_n_training_threads(THREADS)
    plan = plan.tree(cells, 32, training_sample_size=50 * cells, soar_lambda=1.5 if unit else None)
    index = (
        plan.score_ah(2, anisotropic_quantization_threshold=0.2 if unit else math.nan)
        .reorder(100)
        .build()
    )
    index.set_num_threads(THREADS)

    def search(Q: np.ndarray, k: int, setting: tuple[int, int], threads: int) -> np.ndarray:
        run = index.search_batched_parallel if threads > 1 else index.search_batched
        return run(Q, k, k * setting[1], setting[0])[0]

    return search, [[(n, spare) for n in EFFORTS if n < cells] for spare in (4, 12)]


PEERS = [rabitq, symphonyqg, faiss_scan, faiss_hnsw, scann]


def timed(work: Callable[[], Any]) -> tuple[float, Any]:
    start = time.perf_counter()
    result = work()
    return time.perf_counter() - start, result


class Truth:
    """A neighbour counts if it is no farther than the true k-th, so ties do no harm."""

    def __init__(self, X: np.ndarray, Q: np.ndarray, k: int) -> None:
        from nearkin import Index

        self.X, self.Q, self.k, self.edge = X, Q, k, Index(X).query(Q, k).distances[:, -1:]

    def recall(self, found: np.ndarray) -> float:
        found = np.sort(np.asarray(found, np.int64).clip(0, len(self.X) - 1))
        near = np.linalg.norm(self.X[found] - self.Q[: len(found), None], axis=2) <= self.edge[
            : len(found)
        ] * (1 + 1e-5)
        return float((near & (np.diff(found, prepend=-1) > 0)).mean())

    def graph_recall(self, found: np.ndarray) -> float:
        """`found` starts with each row itself, which earns nothing."""
        return (self.recall(found) * self.k - 1) / (self.k - 1)


def reaching(
    search: Search, series: list[list[Any]], truth: Truth, recall: float, measure: Callable
) -> Iterator[Any]:
    """The first setting of each series that reaches the recall."""
    for settings in series:
        for setting in settings:
            seconds, found = timed(lambda: search(truth.Q[:2000], truth.k, setting, THREADS))
            if measure(found) >= recall:
                yield setting
                break
            if seconds > 8:
                break


def time_peer(build: Callable[[np.ndarray], Built], truth: Truth, own: Truth) -> dict:
    (building, (search, series)), Q, k, times = timed(lambda: build(truth.X)), truth.Q, truth.k, {}
    for recall in RECALLS:
        for setting in reaching(search, series, truth, recall, truth.recall):
            batch = min(timed(lambda: search(Q, k, setting, THREADS))[0] for _ in range(2))
            single = (
                timed(lambda: [search(Q[i : i + 1], k, setting, 1) for i in range(SINGLES)])[0]
                / SINGLES
            )
            for job, seconds in {
                "whole": building + batch,
                "batch": batch,
                "single": single,
            }.items():
                times[recall, job] = min(seconds, times.get((recall, job), math.inf))
        for setting in reaching(search, series, own, recall, own.graph_recall):
            seconds = building + timed(lambda: search(own.Q, own.k, setting, THREADS))[0] * len(
                truth.X
            ) / len(own.Q)
            times[recall, "graph"] = min(seconds, times.get((recall, "graph"), math.inf))
    return times


def time_descent(truth: Truth, own: Truth) -> dict:
    from pynndescent import NNDescent

    NNDescent(truth.X[:6000], n_neighbors=own.k, n_jobs=THREADS)
    times: dict = {}
    for width in (own.k, 24, 36, 54):
        seconds, found = timed(
            lambda: NNDescent(truth.X, n_neighbors=width, n_jobs=THREADS).neighbor_graph[0]
        )
        reached = own.graph_recall(found[: len(own.Q), : own.k])
        times = {(recall, "graph"): seconds for recall in RECALLS if reached >= recall} | times
        if len(times) == len(RECALLS) or seconds > 40:
            break
    return times


def time_nearkin(truth: Truth, own: Truth, X: np.ndarray, Q: np.ndarray, metric: str) -> dict:
    from nearkin import Index

    def first(recall: float, queries: np.ndarray | None, k: int) -> tuple[Any, np.ndarray]:
        index = Index(X, metric, recall=recall)
        return index, index.query(queries, k).indices

    def one_by_one(recall: float, algorithm: str) -> float:
        index = Index(X, metric, recall=recall, algorithm=algorithm, n_jobs=1)
        if truth.recall(index.query(Q, k).indices) < recall:
            return math.inf
        return (
            min(
                timed(lambda: [index.query(q, k) for q in Q[a : a + SINGLES]])[0]
                for a in (SINGLES, 0)
            )
            / SINGLES
        )

    k, times = truth.k, {}
    for recall in RECALLS:
        whole, (index, found) = min(
            (timed(lambda: first(recall, Q, k)) for _ in range(2)), key=lambda run: run[0]
        )
        batch = min(timed(lambda: index.query(Q, k))[0] for _ in range(2))
        single = min(one_by_one(recall, algorithm) for algorithm in ("auto", "graph"))
        graph, (_, others) = min(
            (timed(lambda: first(recall, None, GRAPH_K)) for _ in range(2)), key=lambda run: run[0]
        )
        reached = truth.recall(found)
        linked = own.graph_recall(np.column_stack([np.arange(len(own.Q)), others[: len(own.Q)]]))
        print(f"  nearkin, asked for {recall}, reached {reached:.4f} and in the graph {linked:.4f}")
        if reached >= recall:
            times |= {
                (recall, "whole"): whole,
                (recall, "batch"): batch,
                (recall, "single"): single,
            }
        if linked >= recall:
            times[recall, "graph"] = graph
    return times


def race(name: str, workload: W.Workload) -> dict[tuple[float, str], float]:
    """Print a row for each recall and job, and return nearkin's leads."""
    give_peers_their_best_blas()
    X, Q = W.load(name, workload)
    X = X[np.random.default_rng(0).permutation(len(X))]
    rows, queries = (on_sphere(a, "cosine") if workload.metric == "cosine" else a for a in (X, Q))
    truth, own = Truth(rows, queries, workload.k), Truth(rows, rows[:GRAPH_SAMPLE], GRAPH_K + 1)
    jobs = {
        "nearkin": (time_nearkin, truth, own, X, Q, workload.metric),
        "pynndescent": (time_descent, truth, own),
    }
    times = {}
    for who, job in (
        jobs | {peer.__name__: (time_peer, peer, truth, own) for peer in PEERS}
    ).items():
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            run = process.submit(*job)
            times[who] = (
                print(f"  {who} failed: {run.exception()!r:.80}") or {}
                if run.exception()
                else run.result()
            )
    leads = {}
    for key in [
        (recall, job) for recall in RECALLS for job in ("whole", "batch", "single", "graph")
    ]:
        cells = {who: each[key] for who, each in times.items() if key in each}
        best = min(
            (seconds for who, seconds in cells.items() if who != "nearkin"), default=math.nan
        )
        leads[key] = best / cells.get("nearkin", math.inf)
        print(
            f"{name:18} {key[0]} {key[1]:6} {leads[key]:5.1f}x  "
            + ", ".join(f"{w} {s:.3g}" for w, s in cells.items()),
            flush=True,
        )
    return leads


if __name__ == "__main__":
    for chosen in sys.argv[1:] or WORKLOADS:
        race(chosen, WORKLOADS[chosen])
