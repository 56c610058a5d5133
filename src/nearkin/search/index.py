"""The public face of the search."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from nearkin.search import validation
from nearkin.search.metrics import find_metric
from nearkin.search.planner import ALGORITHMS, Plan, Planner
from nearkin.search.space import Space
from nearkin.search.threads import thread_count


class Neighbors(NamedTuple):
    """For each query, its neighbours from the nearest outwards. Both have shape (queries, k)."""

    distances: NDArray[np.float64]
    indices: NDArray[np.int64]


class Index:
    """Exact nearest-neighbour search over the rows of `X`.

    Parameters
    ----------
    X : array-like of shape (rows, columns)
        Finite real numbers.
    metric : str, default="euclidean"
        "euclidean", "manhattan", "minkowski", "chebyshev", "cosine" or "haversine" (latitude and
        longitude in radians). Giving `p` alone means "minkowski".
    p : float, optional
        Minkowski's power: any number above 0, infinity included.
    algorithm : {"auto", "brute", "tree", "cells"}, default="auto"
        The engine. It changes the speed and never the answer.
    n_jobs : int, optional
        Threads. By default, every core that this process may use; -2 is all but one.
    copy : bool, default=True
        If False, a C-ordered float64, float32 or uint8 array is used as it is, and must not change
        afterwards. So is a memory map.

    Examples
    --------
    >>> index = Index([[1, 2], [2, 3], [3, 1], [6, 5], [7, 7], [8, 6]])
    >>> index.query([5, 5], k=3).indices
    array([[3, 4, 5]])
    """

    def __init__(
        self,
        X: ArrayLike,
        metric: str | None = None,
        *,
        p: float | None = None,
        algorithm: str = "auto",
        n_jobs: int | None = None,
        copy: bool = True,
    ) -> None:
        if algorithm not in ALGORITHMS:
            raise ValueError(f"algorithm {algorithm!r} is not one of {', '.join(ALGORITHMS)}")
        self._options = {"metric": metric, "p": p, "algorithm": algorithm, "n_jobs": n_jobs}
        self._threads = thread_count(n_jobs)
        rows = validation.as_table(X, "X")
        validation.check_rows(rows)
        copy = copy and not isinstance(X, np.memmap)
        self._space = Space(rows, find_metric(metric, p), copy=copy, threads=self._threads)
        self._planner = Planner(self._space, algorithm, self._threads)
        self._count, self._columns = rows.shape

    def query(self, Q: ArrayLike | None, k: int) -> Neighbors:
        """The `k` nearest rows to each row of `Q`. Equal distances go to the lower row.

        A flat vector is one query. With `Q=None` the queries are the indexed rows, and each is
        left out of its own answer.
        """
        stored = Q is None
        queries = self._space.rows if stored else validation.as_queries(Q, self._columns)
        k = validation.as_k(k, self._count, stored)
        validation.check_result_fits(len(queries), k)
        searcher = self._planner.searcher_for(len(queries), k)
        return Neighbors._make(searcher.search(queries, k, self._threads, stored=stored))

    @property
    def plan(self) -> Plan:
        """The engine that answered the latest query, and why. The first queries build it."""
        return self._planner.plan

    def __len__(self) -> int:
        return self._count

    def __repr__(self) -> str:
        return f"<Index of {self._count:,} rows by {self._columns:,} columns, {self._space.metric.name}>"

    def __getstate__(self) -> dict[str, Any]:
        # Engines hold addresses and depend on the CPU, so they are built anew.
        return {"X": self._space.rows, **self._options}

    def __setstate__(self, state: dict[str, Any]) -> None:
        Index.__init__(self, **state, copy=False)
