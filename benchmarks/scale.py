"""Time an index that changes, that outgrows memory, and that is spread over Dask workers.

python scale.py [adding] [replacing] [among] [mapped] [cluster]
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from tuning import seconds

from nearkin import Index

CAP = 2**30
UNDER_CAP = f"""
import resource, sys, time
resource.setrlimit(resource.RLIMIT_DATA, ({CAP}, {CAP}))
import numpy as np, nearkin
start = time.perf_counter()
index = nearkin.Index.load(sys.argv[1], mmap=True)
loaded = time.perf_counter()
found = index.query(np.load(sys.argv[2]), 10)
searching = time.perf_counter() - loaded
print(f"opened in {{loaded - start:.1f}} s, built and searched in {{searching:.1f}} s")
np.save(sys.argv[2], found.indices)
try:
    np.ones({CAP}, np.uint8)
    sys.exit("the cap does not hold")
except MemoryError:
    pass
"""


def normal(rows: int, columns: int, seed: int = 0) -> np.ndarray:
    return np.random.default_rng(seed).standard_normal((rows, columns), np.float32)


def adding() -> None:
    """An index builds its engine when it is first asked, so both sides end with 1,000 queries."""
    for columns, metric in [(3, "euclidean"), (32, "euclidean"), (128, "cosine")]:
        X, Q = normal(100_000, columns), normal(1000, columns, 1)

        def grow(X: np.ndarray = X, Q: np.ndarray = Q, metric: str = metric) -> None:
            index = Index(X[:100], metric)
            for start in range(100, len(X), 100):
                index.add(X[start : start + 100])
            index.query(Q, 10)

        index = Index(X, metric)
        asking = seconds(index.query, Q, 10, runs=4)
        build = (
            seconds(lambda X=X, Q=Q, metric=metric: Index(X, metric).query(Q, 10), runs=4) - asking
        )
        grown = seconds(grow, runs=3) - asking
        print(f"add 100,000 x {columns}, {metric}: {grown:.3f} s, {grown / build:.1f} builds")


def replacing() -> None:
    for columns in (3, 64):
        old, new = (
            normal(200_000, columns),
            5 + np.random.default_rng(1).exponential(size=(100_000, columns)),
        )
        new = new.astype(np.float32)
        Q, index = np.vstack([old[:2500], new[:2500]]) + normal(5000, columns, 2) / 9, Index(old)
        gone = np.random.default_rng(2).permutation(len(old))[: len(new)]
        for start in range(0, len(new), 1000):
            index.remove(gone[start : start + 1000])
            index.add(new[start : start + 1000])
            index.query(Q[:10], 10)
        fresh = Index(np.vstack([np.delete(old, gone, axis=0), new]))
        first, later = (seconds(index.query, Q, 10, runs=runs) for runs in (1, 5))
        cold, warm = (seconds(fresh.query, Q, 10, runs=runs) for runs in (1, 5))
        print(
            f"half replaced, {columns} columns: {later / warm:.2f} of a fresh index's time; "
            f"first batch {first / cold:.2f}"
        )


def among() -> None:
    for rows, columns, count in [
        (10**6, 3, 10**5),
        (200_000, 64, 2000),
        (10**6, 3, 1),
        (200_000, 64, 1),
    ]:
        index, Q, cells = Index(normal(rows, columns)), normal(count, columns, 1), []
        index.query(normal(5000, columns, 2), 10)
        plain = seconds(index.query, Q, 10, runs=5)
        for share in (0.99, 0.5, 0.1, 0.001):
            mask = np.random.default_rng(0).random(rows) < share
            first, again = (
                seconds(lambda i=index, Q=Q, m=mask: i.query(Q, 10, among=m), runs=runs)
                for runs in (1, 6)
            )
            cells.append(f"{share:.1%}: {first / plain:.2f}, {again / plain:.2f}")
        print(
            f"among, {rows:,} x {columns}, {count:,} queries ({1000 * plain:.2f} ms); new mask, "
            "same mask: " + "; ".join(cells)
        )


def mapped() -> None:
    with tempfile.TemporaryDirectory() as folder:
        rows, saved, asked = (str(Path(folder, name)) for name in ("rows", "index", "Q.npy"))
        X = np.memmap(rows, np.float32, "w+", shape=(3 * CAP // 512, 128))
        for start in range(0, len(X), 2**18):
            X[start : start + 2**18] = normal(2**18, 128, start)
        np.save(asked, Q := normal(1000, 128, 1))
        Index(X).save(saved)
        print(
            f"{X.nbytes / 2**30:.0f} GiB of rows under a cap of {CAP / 2**30:.0f} GiB: ",
            end="",
            flush=True,
        )
        subprocess.run([sys.executable, "-c", UNDER_CAP, saved, asked], check=True)
        np.testing.assert_array_equal(
            np.load(asked)[:8], Index(X, algorithm="brute").query(Q[:8], 10)[1]
        )


def cluster() -> None:
    import dask.array as da
    from distributed import Client, LocalCluster

    rows = (
        da.random.default_rng(0)
        .standard_normal((10**6, 128), chunks=(500_000, -1))
        .astype(np.float32)
    )
    queries = (
        da.random.default_rng(1)
        .standard_normal((20_000, 128), chunks=(5000, -1))
        .astype(np.float32)
    )
    X, Q, found = *da.compute(rows, queries), []
    alone = seconds(lambda: found.append(Index(X, n_jobs=2).query(Q, 10).indices), runs=2)
    options = {"host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(n_workers=2, threads_per_worker=1, **options) as workers, Client(workers):
        rows, queries = rows.persist(), queries.persist()
        da.compute(rows.sum(), queries.sum())
        spread = seconds(
            lambda: found.append(Index(rows).query(queries, 10).indices.compute()), runs=2
        )
    np.testing.assert_array_equal(found[0], found[-1])
    print(
        f"two workers {spread:.1f} s, one process of two threads {alone:.1f} s: "
        f"{spread / alone:.2f}"
    )


if __name__ == "__main__":
    parts = {part.__name__: part for part in (adding, replacing, among, mapped, cluster)}
    for name in sys.argv[1:] or parts:
        parts[name]()
