"""Whether the approximate search meets its recall, how it grows, and what recall costs.

python recall.py trials
python recall.py growth
python recall.py chart ../docs/recall.png
"""

import collections
import functools
import operator
import sys

import approximate as A
import numpy as np
import workloads as W
from race import give_peers_their_best_blas
from serving import K, best, seconds

from nearkin import Index

PEERS = {"SymphonyQG": A.symphonyqg, "FAISS fast scan": A.faiss_scan, "RaBitQ": A.rabitq}
COLOURS = ("#d55e00", "#009e73", "#cc79a7")


def trials() -> None:
    """Each trial draws its own rows, metric, recall, k and engine from the race's data."""
    tables = [W.load(name, workload)[0] for name, workload in A.WORKLOADS.items()]
    met, approximated = collections.Counter[str](), collections.Counter[str]()
    for seed in range(100):
        rng, table = np.random.default_rng(seed), tables[seed % len(tables)]
        count, metric = rng.choice([12_000, 30_000]), str(rng.choice(["l2", "cosine", "dot"]))
        recall, k = rng.choice([0.8, 0.9, 0.95, 0.99]), rng.choice([1, 5, 10, 50])
        X, Q = np.split(table[rng.choice(len(table), count + 2000, replace=False)], [count])
        index = Index(X, metric, recall=recall, algorithm="graph" if seed % 4 == 0 else "auto")
        regions = Index(X[:200]).query(X, 1).indices[:, 0]
        for job, queries, among in (
            ("new queries", Q, None),
            ("stored rows", X[:2000], None),
            ("all rows", None, None),
            ("among a random half", Q, rng.random(count) < 0.5),
            ("among half the regions", Q, regions % 2 == 0),
        ):
            met[job] += index.recall_on(queries, k, among=among) >= recall
            approximated[job] += index.plan.engine in ("probes", "graph")
    for job in met:
        print(
            f"{job}: met in {met[job]} of 100 trials, of which {approximated[job]} were approximate"
        )


def growth() -> None:
    """Each row is a SIFT descriptor, blended with a little of another."""
    X, Q = W.load("sift-128", A.WORKLOADS["sift-128"])
    rng = np.random.default_rng(0)
    first, second = rng.integers(len(X), size=(2, 1_000_000 + len(Q)))
    rows, queries = np.split(X[first] * 0.7 + X[second] * 0.3, [1_000_000])

    def built(count: int) -> Index:
        return Index(rows[:count], recall=0.95).prepare(K)

    for count in (100_000, 1_000_000):
        building, index = min(seconds(built, count) for _ in range(4)), built(count)
        batch, reached = best(index.query, queries, K), index.recall_on(queries, K)
        print(f"{count:,} rows: build {building:.2f} s, batch {batch:.3f} s, recall {reached:.3f}")


def chart(path: str) -> None:
    from matplotlib.figure import Figure

    X, Q = W.load("sift-128", A.WORKLOADS["sift-128"])
    truth, figure = A.Truth(X, Q, K), Figure(figsize=(7, 4), layout="constrained")
    axes, points = figure.subplots(), []
    for recall in (0.8, 0.9, 0.95, 0.98, 0.99, 0.995):
        index = Index(X, recall=recall)
        points.append((truth.recall(index.query(Q, K).indices), len(Q) / best(index.query, Q, K)))
    axes.plot(*zip(*points, strict=True), "o-", color="#0072b2", linewidth=2.5, label="nearkin")
    axes.plot(
        1, len(Q) / best(Index(X).query, Q, K), "*", color="#0072b2", ms=13, label="nearkin, exact"
    )
    for (name, build), colour in zip(PEERS.items(), COLOURS, strict=True):
        (search, series), points = build(X), []
        for settings in series:
            for setting in settings:
                run = functools.partial(search, Q, K, setting, A.THREADS)
                lap, found = min(A.timed(run), A.timed(run), key=operator.itemgetter(0))
                points.append((truth.recall(found), len(Q) / lap))
                if points[-1][0] > 0.997 or lap > 1:
                    break
        unbeaten = (a for a in points if not any(b[0] > a[0] and b[1] > a[1] for b in points))
        shown = sorted(point for point in unbeaten if point[0] > 0.8)
        axes.plot(*zip(*shown, strict=True), ".-", color=colour, label=name)
    axes.set(xlabel="recall reached, k = 10", ylabel="queries a second", yscale="log")
    axes.set_title(f"{len(Q):,} queries on {len(X):,} SIFT descriptors, {A.THREADS} cores")
    axes.set_yticks([1e4, 2e4, 5e4, 1e5, 2e5, 5e5])
    axes.yaxis.set_major_formatter("{x:,.0f}")
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(loc="lower left", frameon=False)
    figure.savefig(path, dpi=120)


if __name__ == "__main__":
    give_peers_their_best_blas()
    {"trials": trials, "growth": growth, "chart": chart}[sys.argv[1]](*sys.argv[2:])
