"""The public face of the search."""

import functools
from copy import deepcopy
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from nearkin.search import tensors, validation
from nearkin.search.catalogue import MetricChoice, check_metric, device_metric, space_for
from nearkin.search.planner import ALGORITHMS, UNPLANNED, Plan, Planner
from nearkin.search.radius import RadiusNeighbors, search_radius
from nearkin.search.space import Space
from nearkin.search.threads import thread_count

if TYPE_CHECKING:
    from nearkin.search.device.engine import TensorEngine

_USUAL_K = 30  # for planning a radius search
_DEVICE_COLUMNS = 2**18  # beyond these, a float32 sum bounds too little


class Neighbors(NamedTuple):
    """For each query, its neighbours from the nearest outwards. Both have shape (queries, k)."""

    distances: NDArray[np.float64]
    indices: NDArray[np.int64]


class Index:
    """Exact nearest-neighbour search over the rows of `X`.

    Parameters
    ----------
    X : array-like, tensor or SciPy sparse matrix of shape (rows, columns)
        Finite real numbers.
    metric : str or callable, default="euclidean"
        "euclidean", "manhattan", "minkowski", "chebyshev", "cosine", "haversine" (latitude and
        longitude in radians), "inner_product" (largest first, reported negated), any other name
        that scikit-learn takes, or a function of two rows. Giving `p` alone means "minkowski".
    p : float, optional
        Minkowski's power: any number above 0, infinity included.
    metric_params : dict, optional
        `w` (column weights), `V` for "seuclidean", `VI` for "mahalanobis", or a function's own.
    algorithm : {"auto", "brute", "tree", "cells", "tensor"}, default="auto"
        The engine. It changes the speed and never the answer.
    n_jobs : int, optional
        Threads. By default, every core that this process may use; -2 is all but one.
    device : str or torch.device, optional
        Where to search, such as "cuda". By default, where `X` is.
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
        device: Any = None,
        copy: bool = True,
    ) -> None:
        if algorithm not in ALGORITHMS:
            raise ValueError(f"algorithm {algorithm!r} is not one of {', '.join(ALGORITHMS)}")
        check_metric(metric, p)
        self._options: dict[str, Any] = {
            "metric": metric,
            "p": p,
            "metric_params": deepcopy(metric_params),
            "algorithm": algorithm,
            "n_jobs": n_jobs,
            "device": device,
        }
        self._threads, copy = thread_count(n_jobs), copy and not isinstance(X, np.memmap)
        X = tensors.stacked(X)
        self._home = tensors.device_of(X)
        self._device_engine, self._why_on_host = self._on_device(X, copy)
        if not self._device_engine:
            self._space = self._host_space(tensors.to_host(X), copy and not tensors.is_off_host(X))
        self._latest: Planner | TensorEngine | None = None
        self._restrict(None)

    def _on_device(self, X: Any, copy: bool) -> "tuple[TensorEngine | None, str]":
        """The device engine, if it is wanted and can serve; else why it cannot."""
        options = self._options
        algorithm, asked = options["algorithm"], options["device"]
        if algorithm != "tensor" and asked in (None, "cpu") and not tensors.is_off_host(X):
            return None, ""
        device = tensors.device_named(asked or self._home or "cpu")
        if algorithm != "tensor" and (device.type == "cpu" or algorithm != "auto"):
            return None, ""
        from nearkin.search.device.engine import TensorEngine
        from nearkin.search.device.rows import as_rows, placed

        name = device_metric(options["metric"], options["p"], options["metric_params"] or {})
        if device.type not in ("cuda", "cpu"):
            return None, f"{device.type} is not known to have exact float64"
        if name is None:
            return None, "the device engine has only the Euclidean and cosine metrics"
        rows = as_rows(X, "X")
        validation.check_rows(rows)
        if validation.is_sparse(rows) or rows.shape[1] > _DEVICE_COLUMNS:
            return None, f"the device engine takes dense rows of up to {_DEVICE_COLUMNS:,} columns"
        return TensorEngine(placed(rows, "X", device, copy=copy), name), ""

    def _host_space(self, X: Any, copy: bool) -> Space:
        metric, p, parameters = (self._options[name] for name in ("metric", "p", "metric_params"))
        return space_for(X, metric, p, parameters or {}, copy=copy, threads=self._threads)

    @functools.cached_property
    def _space(self) -> Space:
        """Rows on a device come to the host only when something there needs them."""
        return self._host_space(tensors.to_host(self._source), False)

    @functools.cached_property
    def _planner(self) -> Planner:
        algorithm = self._options["algorithm"].replace("tensor", "auto")
        return Planner(self._space, self._rows, algorithm, self._threads)

    def _restrict(self, rows: NDArray[np.int32] | None) -> None:
        """Let only these rows, in rising order, be neighbours. All keep their numbers."""
        self._rows, self._count = rows, len(self) if rows is None else len(rows)
        self.__dict__.pop("_planner", None)
        if self._device_engine:
            self._device_engine.restrict(rows)

    def query(self, Q: ArrayLike | None, k: int) -> Neighbors:
        """The `k` nearest rows to each row of `Q`. Equal distances go to the lower row.

        A flat vector is one query. With `Q=None` the queries are the indexed rows, and each is
        left out of its own answer. Tensors are answered with tensors on the same device.
        """
        if type(Q) is np.ndarray and not self._device_engine:
            return tuple.__new__(Neighbors, self._search_host(Q, k))
        answer = (self._search_device if self._device_engine else self._search_host)(Q, k)
        return Neighbors(*self._delivered(answer, Q))

    def _delivered(self, parts: Any, Q: Any) -> list[Any]:
        device = self._home if Q is None else tensors.device_of(Q)
        return [tensors.on_device(part, device) for part in parts]

    def _host_queries(self, Q: Any) -> Any:
        return self._space.source if Q is None else self._space.as_queries(tensors.to_host(Q))

    def _search_host(self, Q: Any, k: int) -> tuple[np.ndarray, np.ndarray]:
        queries = self._space.as_queries(Q) if type(Q) is np.ndarray else self._host_queries(Q)
        count, k = queries.shape[0], validation.as_k(k, self._count, Q is None)
        if 16 * count * k > validation.LARGE:
            validation.check_fits(16 * count * k, f"{k:,} neighbours for each of {count:,} queries")
        planner = self._latest = self._planner
        return planner.searcher_for(count, k).search(queries, k, self._threads, stored=Q is None)

    def _search_device(self, Q: Any, k: int) -> tuple[Any, Any]:
        from nearkin.search.device.rows import as_rows, placed

        engine = self._device_engine
        assert engine
        queries, k = engine.rows, validation.as_k(k, self._count, Q is None)
        if Q is not None:
            given = validation.shaped_queries(as_rows(tensors.stacked(Q), "Q"), queries.shape[1])
            queries = placed(given, "Q", engine.device, copy=False)
        distances, indices = engine.search(queries, k, self._search_host, stored=Q is None)
        if distances.isinf().any():
            validation.refuse_overflow(tensors.to_host(distances), tensors.to_host(indices), 0)
        self._latest = engine
        return distances, indices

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
        queries = self._host_queries(Q)
        radii = validation.as_radii(
            tensors.to_host(radius),
            queries.shape[0],
            signed=self._space.metric.name in ("inner_product", "a function"),
        )
        self._latest = self._planner
        searcher = self._planner.searcher_for(len(radii), _USUAL_K)
        found = search_radius(
            searcher, queries, radii, self._threads, stored=Q is None, by_row=order == "row"
        )
        return RadiusNeighbors(*self._delivered(found, Q))

    @property
    def _source(self) -> Any:
        return self._device_engine.rows if self._device_engine else self._space.source

    @property
    def plan(self) -> Plan:
        """The engine that answered the latest query, and why. The first queries build it."""
        engine, reason = self._latest.plan if self._latest else UNPLANNED
        why = self._why_on_host
        if self._device_engine and isinstance(self._latest, Planner):
            why = "the device engine has no radius search"
        return Plan(engine, f"{reason}; on the CPU, since {why}" if why else reason)

    def __len__(self) -> int:
        return int(self._source.shape[0])

    def __repr__(self) -> str:
        (rows, columns), engine = self._source.shape, self._device_engine
        metric = f"{engine.metric}, on {engine.device}" if engine else self._space.metric.name
        return f"<Index of {rows:,} rows by {columns:,} columns, {metric}>"

    def __getstate__(self) -> dict[str, Any]:
        # Engines hold addresses and depend on the CPU, so they are built anew.
        return {"X": self._source, "options": self._options, "rows": self._rows, "home": self._home}

    def __setstate__(self, state: dict[str, Any]) -> None:
        Index.__init__(self, state["X"], **state["options"], copy=False)
        self._home = state.get("home")
        self._restrict(state["rows"])
