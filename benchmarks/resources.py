"""Measure start-up, memory, growth with size, threads, and the share of the CPU's peak."""

import gc
import os
import subprocess
import sys
import tempfile
import time
import tracemalloc
from collections.abc import Callable
from typing import Any

import numpy as np
from fresh import FRESH
from workloads import WORKLOADS, load, synthetic

from nearkin import Index
from nearkin.runtime.threads import share
from nearkin.search.kernels.compiler import kernel
from nearkin.search.kernels.cpu import LAYOUT, LAYOUT_NAME

SIX_POINTS = """
from {} import KNeighborsClassifier
X = [[1, 2], [2, 3], [3, 1], [6, 5], [7, 7], [8, 6]]
assert KNeighborsClassifier(3).fit(X, [0, 0, 0, 1, 1, 1]).predict([[5, 5]]) == 1
"""
FIRST_SEARCH = """
import sys, time
from fresh import FRESH
from workloads import WORKLOADS, load
from nearkin import Index
workload = (WORKLOADS | FRESH)[{0!r}]
X, Q = load({0!r}, workload)
times = []
for _ in range(2):
    start = time.perf_counter()
    Index(X, workload.metric).query(Q, workload.k)
    times.append(time.perf_counter() - start)
print(f"  {0}: {{times[0] - times[1]:.1f}} s")
"""


def seconds(action: Callable[[], object], repeats: int = 3) -> float:
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        action()
        times.append(time.perf_counter() - start)
    return min(times)


def script(code: str, cache: str, repeats: int = 1) -> float:
    settings = {
        "env": os.environ | {"NUMBA_CACHE_DIR": cache},
        "cwd": os.path.dirname(os.path.abspath(__file__)),
    }
    return seconds(
        lambda: subprocess.run([sys.executable, "-c", code], check=True, **settings), repeats
    )


def start_up() -> None:
    with tempfile.TemporaryDirectory() as cache:
        theirs = script(SIX_POINTS.format("sklearn.neighbors"), cache, 5)
        cold, warm = (script(SIX_POINTS.format("nearkin"), cache, repeats) for repeats in (1, 5))
    print(
        f"six points: scikit-learn {theirs:.2f} s; first run {cold / theirs:.1f} times that, "
        f"later {warm / theirs:.2f}"
    )
    print("compiling for a first search:", flush=True)
    for name in ("uniform-3", "gauss-12", "blobs-64", "raw-table-60", "fashion-784"):
        with tempfile.TemporaryDirectory() as cache:
            script(FIRST_SEARCH.format(name), cache)


def memory(X: np.ndarray, Q: np.ndarray, metric: str = "euclidean") -> tuple[int, int]:
    """Bytes kept, and at the peak, beyond one copy of the rows and the result."""
    tracemalloc.start()
    index = Index(X, metric)
    result = index.query(Q, 10)
    gc.collect()
    kept, peak = (
        size - X.nbytes - 2 * result.indices.nbytes for size in tracemalloc.get_traced_memory()
    )
    tracemalloc.stop()
    return kept, peak


def footprints() -> None:
    print("memory kept, as a share of 2.5 bytes a value plus 32 a row:")
    for name in (
        "gauss-32",
        "blobs-64",
        "raw-table-60",
        "descriptors-128",
        "tokens-384-cosine",
        "fashion-784",
    ):
        workload = (WORKLOADS | FRESH)[name]
        X, Q = load(name, workload)
        Index(X, workload.metric).query(Q, 10)
        kept, peak = memory(X, Q, workload.metric)
        print(
            f"  {name}: {kept / (2.5 * X.size + 32 * len(X)):.2f}, and "
            f"{(peak - kept) / 2**20:.0f} MiB more at the peak"
        )


def growth() -> None:
    for shape, d, n, m in [("uniform", 3, 300_000, 600_000), ("gauss", 64, 50_000, 10_000)]:
        print(f"{shape}-{d}, with peak memory beyond the rows and the result:")
        for rows, queries in [(n, m), (10 * n, m), (n, 10 * m), (n, 30 * m)]:
            X, Q = synthetic(shape, rows, d, queries)
            took = seconds(lambda X=X, Q=Q: Index(X).query(Q, 10), 2)
            print(
                f"  {rows:,} rows, {queries:,} queries: {took:.2f} s, "
                f"{memory(X, Q)[1] / 2**20:.0f} MiB"
            )


def serial_share(X: np.ndarray, Q: np.ndarray) -> float:
    """Of one thread's time, the part outside calls of `share` with two tasks or more."""
    shared, starts = [0.0], []

    def watch(frame: Any, event: str, _: object) -> None:
        if frame.f_code is share.__code__ and event == "call":
            starts.append(time.perf_counter())
        elif frame.f_code is share.__code__ and event == "return":
            shared[0] += (time.perf_counter() - starts.pop()) * (len(frame.f_locals["tasks"]) > 1)

    sys.setprofile(watch)
    took = seconds(lambda: Index(X, n_jobs=1).query(Q, 10), 1)
    sys.setprofile(None)
    return 1 - shared[0] / took


def threads() -> None:
    print("two threads against one:")
    for name in ("uniform-3", "flights-8", "gauss-128", "fashion-784"):
        X, Q = load(name, WORKLOADS[name])
        one, two = (
            seconds(lambda n=n, X=X, Q=Q: Index(X, n_jobs=n).query(Q, 10), 5) for n in (1, 2)
        )
        print(
            f"  {name}: {one / two:.2f}, and {serial_share(X, Q):.1%} of the work is not shared out"
        )


@kernel
def chain(steps: int) -> int:
    """Each step waits 4 cycles for the last: a multiply of 3 and an exclusive or of 1."""
    value = steps
    for step in range(steps):
        value = (value * value) ^ step
    return value


def share_of_peak() -> None:
    """At best a core starts two multiply instructions a cycle, each on a register of bytes."""
    chain(1)
    clock = 4 * 10**8 / seconds(lambda: chain(10**8))
    peak = clock * 2 * LAYOUT.register_bytes
    print(
        f"layout {LAYOUT_NAME} at {clock / 1e9:.2f} GHz peaks at {peak / 1e9:.0f} G byte "
        "products a second a core:"
    )
    for name in ("gauss-32", "gauss-128", "gauss-768", "tokens-384-cosine"):
        X, Q = load(name, WORKLOADS[name])
        index = Index(X, WORKLOADS[name].metric, n_jobs=1)
        print(
            f"  {name}: {X.size * len(Q) / seconds(lambda i=index, Q=Q: i.query(Q, 10)) / peak:.0%}"
        )


if __name__ == "__main__":
    parts = {part.__name__: part for part in (start_up, footprints, growth, threads, share_of_peak)}
    for part_name in sys.argv[1:] or parts:
        parts[part_name]()
