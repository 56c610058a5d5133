"""Searches whose queries are unlike the planner's pilots, each beside a fair alternative.

    python benchmarks/cliffs.py

Times are seconds on one thread. "First" is the first such call on an index that has answered
ordinary queries, against building and asking the alternative. "Later" is the best of five more
calls, against asking the alternative again.
"""

import time
from collections.abc import Callable, Iterator

import numpy as np
from scipy.spatial import cKDTree

from nearkin import Index

Ask = Callable[[], object]
# A name, and for nearkin and the alternative, a way to get ready that gives the call to time.
Case = tuple[str, Callable[[], Ask], Callable[[], Ask]]
K = 5


def warmed(X: np.ndarray) -> Index:
    index = Index(X, n_jobs=1)
    index.query(X[:: len(X) // 20_000], K)
    return index


def far_queries(name: str, X: np.ndarray, Q: np.ndarray) -> Case:
    def ours() -> Ask:
        index = warmed(X)
        return lambda: index.query(Q, K)

    def theirs() -> Ask:
        tree = cKDTree(X)
        return lambda: tree.query(Q, K)

    return f"{name}, beside cKDTree", ours, theirs


def some_rows(name: str, X: np.ndarray, Q: np.ndarray, kept: np.ndarray, *, remove: bool) -> Case:
    def ours() -> Ask:
        index = warmed(X)
        if remove:
            index.remove(np.flatnonzero(~kept))
        return lambda: index.query(Q, K, among=None if remove else kept)

    rows = X[kept]

    def theirs() -> Ask:
        index = Index(rows, n_jobs=1)
        return lambda: index.query(Q, K)

    return f"{name}, beside a new index", ours, theirs


def cases() -> Iterator[Case]:
    rng = np.random.default_rng(0)
    for columns, sentinel in [(3, -9999), (3, -999_999), (8, -9999)]:
        X = rng.normal(size=(500_500, columns))
        X[:, 0] = X[:, 0] > -0.1
        X[-500:, 0] = sentinel
        yield far_queries(f"{sentinel} in a 0/1 column of {columns}", X[:-500], X[-500:])
    X = rng.random((500_000, 3))
    yield far_queries("queries a million away", X, 1e6 * rng.normal(size=(500, 3)))

    clusters = rng.integers(10, size=1_000_000)
    X = 20 * rng.normal(size=(10, 3))[clusters] + rng.normal(size=(len(clusters), 3))
    Q = X[clusters == 0][:20_000]
    yield some_rows("among the other clusters", X, Q, clusters != 0, remove=False)
    yield some_rows("the queries' cluster removed", X, Q, clusters != 0, remove=True)
    X = rng.integers(3, size=(1_000_000, 2)).astype(float)
    kept = np.arange(len(X)) >= len(X) // 6
    yield some_rows("9 distinct rows, a sixth removed", X, X[:20_000], kept, remove=True)


def seconds(call: Callable[[], object]) -> float:
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def main() -> None:
    for name, ours, theirs in cases():
        ours()()  # This compiles the kernels.
        ask = ours()
        first, later = seconds(ask), min(seconds(ask) for _ in range(5))
        their_first = min(seconds(lambda theirs=theirs: theirs()()) for _ in range(2))
        ask = theirs()
        their_later = min(seconds(ask) for _ in range(6))
        print(
            f"{name:55} first {first:.4f} against {their_first:.4f} ({first / their_first:.1f}x), "
            f"later {later:.4f} against {their_later:.4f} ({later / their_later:.1f}x)",
            flush=True,
        )


if __name__ == "__main__":
    main()
