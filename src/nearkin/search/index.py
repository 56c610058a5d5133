"""The public face of the search."""

from copy import deepcopy
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from nearkin.search import validation
from nearkin.search.catalogue import MetricChoice, space_for
from nearkin.search.planner import ALGORITHMS, Plan, Planner
from nearkin.search.radius import RadiusNeighbors, search_radius
from nearkin.search.threads import thread_count

_USUAL_K = 30  # for planning a radius search


class Neighbors(NamedTuple):
    """For each query, its neighbours from the nearest outwards. Both have shape (queries, k)."""

    distances: NDArray[np.float64]
    indices: NDArray[np.int64]


class Index:
    """Exact nearest-neighbour search over the rows of `X`.

    Parameters
    ----------
    X : array-like or SciPy sparse matrix of shape (rows, columns)
        Finite real numbers.
    metric : str or callable, default="euclidean"
        "euclidean", "manhattan", "minkowski", "chebyshev", "cosine", "haversine" (latitude and
        longitude in radians), "inner_product" (largest first, reported negated), any other name
        that scikit-learn takes, or a function of two rows. Giving `p` alone means "minkowski".
    p : float, optional
        Minkowski's power: any number above 0, infinity included.
    metric_params : dict, optional
        `w` (column weights), `V` for "seuclidean", `VI` for "mahalanobis", or a function's own.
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
        metric: MetricChoice = None,
        *,
        p: float | None = None,
        metric_params: dict[str, Any] | None = None,
        algorithm: str = "auto",
        n_jobs: int | None = None,
        copy: bool = True,
    ) -> None:
        if algorithm not in ALGORITHMS:
            raise ValueError(f"algorithm {algorithm!r} is not one of {', '.join(ALGORITHMS)}")
        self._options: dict[str, Any] = {
            "metric": metric,
            "p": p,
            "metric_params": deepcopy(metric_params),
            "algorithm": algorithm,
            "n_jobs": n_jobs,
        }
        self._threads, copy = thread_count(n_jobs), copy and not isinstance(X, np.memmap)
        self._space = space_for(
            X, metric, p, self._options["metric_params"] or {}, copy=copy, threads=self._threads
        )
        self._restrict(None)

    def _restrict(self, rows: NDArray[np.int32] | None) -> None:
        """Let only these rows, in rising order, be neighbours. All keep their numbers."""
        self._rows, self._count = rows, len(self) if rows is None else len(rows)
        self._planner = Planner(self._space, rows, self._options["algorithm"], self._threads)

    def query(self, Q: ArrayLike | None, k: int) -> Neighbors:
        """The `k` nearest rows to each row of `Q`. Equal distances go to the lower row.

        A flat vector is one query. With `Q=None` the queries are the indexed rows, and each is
        left out of its own answer.
        """
        stored = Q is None
        queries = self._space.source if stored else self._space.as_queries(Q)
        count, k = queries.shape[0], validation.as_k(k, self._count, stored)
        if 16 * count * k > validation.LARGE:
            validation.check_fits(16 * count * k, f"{k:,} neighbours for each of {count:,} queries")
        searcher = self._planner.searcher_for(count, k)
        return tuple.__new__(Neighbors, searcher.search(queries, k, self._threads, stored=stored))

    def query_radius(
        self,
        Q: ArrayLike | None,
        radius: ArrayLike,
        *,
        order: Literal["distance", "row"] = "distance",
    ) -> RadiusNeighbors:
        """Every row within `radius` of each row of `Q`, those exactly at it included.

        `radius` is one number, or one for each query. Each query's rows come nearest first, or in
        the order of their numbers. `Q=None` is as in `query`.
        """
        if order not in ("distance", "row"):
            raise ValueError(f"order must be 'distance' or 'row', not {order!r}")
        stored = Q is None
        queries = self._space.source if stored else self._space.as_queries(Q)
        radii = validation.as_radii(
            radius,
            queries.shape[0],
            signed=self._space.metric.name in ("inner_product", "a function"),
        )
        searcher = self._planner.searcher_for(len(radii), _USUAL_K)
        return search_radius(
            searcher, queries, radii, self._threads, stored=stored, by_row=order == "row"
        )

    @property
    def _source(self) -> Any:
        return self._space.source

    @property
    def plan(self) -> Plan:
        """The engine that answered the latest query, and why. The first queries build it."""
        return self._planner.plan

    def __len__(self) -> int:
        return int(self._space.source.shape[0])

    def __repr__(self) -> str:
        rows, columns = self._space.source.shape
        return f"<Index of {rows:,} rows by {columns:,} columns, {self._space.metric.name}>"

    def __getstate__(self) -> dict[str, Any]:
        # Engines hold addresses and depend on the CPU, so they are built anew.
        return {"X": self._space.source, "options": self._options, "rows": self._rows}

    def __setstate__(self, state: dict[str, Any]) -> None:
        Index.__init__(self, state["X"], **state["options"], copy=False)
        self._restrict(state["rows"])
