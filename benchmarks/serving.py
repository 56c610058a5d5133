"""Time what a service does with an index, beside each target: `python serving.py [PART ...]`.

The parts are filters, compact, bits, changes and restart. The last needs 8 GB of memory.
"""

import subprocess
import sys
import tempfile
import time
import tracemalloc
from collections.abc import Callable
from pathlib import Path

import ml_dtypes
import numpy as np
import workloads as W

from nearkin import Index

K = 10
MODES = {"exact": {}, "recall 0.95": {"recall": 0.95}}
RESTART = """
import sys, time
import numpy as np
from nearkin import Index
query = np.ones(384, np.float32)
start = time.perf_counter()
index = Index.load(sys.argv[1], mmap=sys.argv[2] == "True")
index.query(query, 10)
first, laps = time.perf_counter() - start, []
for query in np.load(sys.argv[3]):
    start = time.perf_counter()
    index.query(query, 10)
    laps.append(time.perf_counter() - start)
print(f"{first:.2f} s; then {np.median(laps) * 1e3:.2f} ms, at most {max(laps) * 1e3:.1f}")
"""


def seconds(work: Callable[..., object], *arguments: object, **options: object) -> float:
    start = time.perf_counter()
    work(*arguments, **options)
    return time.perf_counter() - start


def best(work: Callable[..., object], *arguments: object, **options: object) -> float:
    return min(seconds(work, *arguments, **options) for _ in range(7))


def embeddings() -> W.Split:
    X, Q = W.load("tokens-384-cosine", W.WORKLOADS["tokens-384-cosine"])
    return X[np.random.default_rng(0).permutation(len(X))], Q


def filters() -> None:
    X, Q = embeddings()
    X, rng, sizes = X[:100_000], np.random.default_rng(0), (2, 10, 50, 200, 5000)
    fields = {f"of {size}": rng.integers(size, size=len(X)) for size in sizes}
    for mode, options in MODES.items():
        index = Index(X, "cosine", fields=fields, **options).prepare(K)
        plain = best(index.query, Q[:200], K)
        for option in ("same", "other"):
            ratios = [
                best(index.query, Q[:200], K, **{option: {name: values[:200]}}) / plain
                for name, values in fields.items()
            ]
            print(f"{mode}, 200 queries with {option}=, over no filter (at most 2),", end=" ")
            print(f"for {sizes} tenants: {np.round(ratios, 2)}")
        wheres = [None, *({name: 1} for name in fields)]
        laps = [[seconds(index.query, q, K, where=where) for where in wheres] for q in Q[:400]]
        plain, *filtered = np.median(laps, axis=0)
        print(f"{mode}, one query with a repeated where=, over none (at most 1.2):", end=" ")
        print(np.round(filtered / plain, 2))


def compact() -> None:
    X, Q = embeddings()
    for dtype in (np.float32, np.float16, ml_dtypes.bfloat16, np.int8):
        rows = (X * (127 / abs(X).max())).astype(dtype)
        tracemalloc.start()
        index = Index(rows, "cosine")
        held = tracemalloc.get_traced_memory()[0]
        tracemalloc.stop()
        with tempfile.TemporaryDirectory() as folder:
            index.save(path := Path(folder, "index"))
            sizes = f"memory {held / rows.nbytes:.2f}, file {path.stat().st_size / rows.nbytes:.2f}"
        lap = best(index.query, Q[:500], K)
        print(f"{rows.dtype}, over the rows' own size (1): {sizes}; 500 queries take {lap:.3f} s")


def bits() -> None:
    import faiss

    def ours(rows: np.ndarray, metric: str, queries: np.ndarray) -> None:
        Index(rows, metric).query(queries, K)

    def theirs(rows: np.ndarray, queries: np.ndarray) -> None:
        index = faiss.IndexBinaryFlat(8 * rows.shape[1])
        index.add(rows)
        index.search(queries, K)

    X, Q = embeddings()
    for columns, count in ((64, 200_000), (256, 200_000), (384, 20_000), (1024, 100_000)):
        planes = np.random.default_rng(0).standard_normal((X.shape[1], columns), np.float32)
        rows, queries = ((part - X.mean(axis=0)) @ planes > 0 for part in (X[:count], Q[:2000]))
        packed, packed_queries = np.packbits(rows, axis=1), np.packbits(queries, axis=1)
        peer = best(theirs, packed, packed_queries)
        leads = (
            peer / best(ours, packed, "bits", packed_queries),
            peer / best(ours, rows, "hamming", queries),
        )
        print(
            f"{count:,} rows of {columns} bits, build and 2,000 queries, lead over FAISS (1.5):",
            end=" ",
        )
        print("bits {:.1f}x, hamming {:.1f}x".format(*leads))


def changes() -> None:
    X, Q = embeddings()
    for mode, options in MODES.items():
        rng, held = np.random.default_rng(0), 100_000
        index = Index(X[:held], "cosine", keys=range(held), **options).prepare(K)
        queries, writes = [], []
        for step in range(1000):
            keys = rng.choice(held + 20_000, 50, replace=False)
            writes.append(seconds(index.upsert, keys, X[held + 50 * step :][:50]))
            queries.append(seconds(index.query, Q[step], K))
        median = np.median(queries)
        print(
            f"{mode}, 1,000 queries between upserts of 50 rows: median {median * 1e3:.2f} ms,",
            end=" ",
        )
        print(f"slowest {max(queries) / median:.1f} times that (at most 5);", end=" ")
        print(f"an upsert takes {np.median(writes) * 1e3:.1f} ms, at most {max(writes):.2f} s")


def restart() -> None:
    X, Q = embeddings()
    rng = np.random.default_rng(0)
    rows = np.concatenate([X + X[rng.permutation(len(X))] / 2 for _ in range(5)])[:1_000_000]
    for mode, options in MODES.items():
        with tempfile.TemporaryDirectory() as folder:
            path, queries = Path(folder, "index"), Path(folder, "queries.npy")
            Index(rows, "cosine", copy=False, **options).prepare(K).save(path)
            np.save(queries, Q[:600])
            for mmap in (True, True, False):
                print(
                    f"{mode}, mmap={mmap}, a new process opens and answers (0.3 s):",
                    end=" ",
                    flush=True,
                )
                subprocess.run(
                    [sys.executable, "-c", RESTART, path, str(mmap), queries], check=True
                )


if __name__ == "__main__":
    parts = {part.__name__: part for part in (filters, compact, bits, changes, restart)}
    for name in sys.argv[1:] or parts:
        parts[name]()
