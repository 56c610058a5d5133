"""The public face of the search."""

import os
from copy import deepcopy
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from nearkin.runtime import tensors
from nearkin.runtime.locks import Lock, cached_property
from nearkin.search import alignment, validation
from nearkin.search.engines import costs
from nearkin.search.execution.planner import ALGORITHMS, UNPLANNED, Plan
from nearkin.search.holdings import Holdings
from nearkin.search.results import Neighbors, RadiusNeighbors
from nearkin.search.segment import Choice, Recipe, Segment, joined
from nearkin.search.spaces.catalogue import MetricChoice, check_metric
from nearkin.search.spaces.space import Space
from nearkin.storage import archive
from nearkin.storage.checks import is_of, require


class Index:
    """Exact nearest-neighbour search over the rows of `X`.

    Parameters
    ----------
    X : array-like, tensor or SciPy sparse matrix of shape (rows, columns)
        Finite real numbers. A Dask array gives an index with a shard for each of its chunks.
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

    def __new__(cls, X: Any = None, *arguments: Any, **options: Any) -> Any:
        if not validation.is_dask(X):
            return super().__new__(cls)
        from nearkin.search.distributed.index import ClusterIndex

        return ClusterIndex(X, *arguments, **options)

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
        self._names = alignment.column_names(X)
        self._order = alignment.RowOrder(alignment.row_index(X))
        X, metric_params = alignment.for_metric(X, metric, metric_params)
        self._options: dict[str, Any] = {
            "metric": metric,
            "p": p,
            "metric_params": deepcopy(metric_params),
            "algorithm": algorithm,
            "n_jobs": n_jobs,
            "device": device,
        }
        X = tensors.stacked(X)
        self._recipe, self._home = Recipe(X, self._options), tensors.device_of(X)
        first = Segment.of(self._recipe, X, copy=copy and not isinstance(X, np.memmap))
        self._columns, self._sparse = first.rows.shape[1], validation.is_sparse(first.rows)
        self._form = first.space if self._recipe.device is None else None
        self._held = Holdings((Choice(first),), first.count, first.count)
        self._untouched = self._held.choices[0] if self._form else None
        self._lock = Lock()
        self._latest: Choice | None = None
        self._waste = 0.0  # of searching several segments, since they were last joined
        self._only: np.ndarray | None = None
        self._last_among: tuple[Holdings, np.ndarray, tuple[Choice, ...]] | None = None

    def _blank(self) -> Any:
        """One row that the metric takes."""
        if self._sparse:
            from scipy.sparse import csr_array

            return csr_array((1, self._columns))
        return np.zeros((1, self._columns))

    @cached_property
    def _blank_space(self) -> Space:
        return self._recipe.space(self._blank(), copy=False)

    @property
    def _space(self) -> Space:
        """For checking rows and queries. After a change it holds none, to let them be freed."""
        return self._form or self._blank_space

    def _commit(self, held: Holdings) -> None:
        if self._options["metric"] != "precomputed":
            self._form = None
        self._untouched = self._latest = self._last_among = None
        self._held = held

    def add(self, rows: ArrayLike) -> NDArray[np.int64]:
        """Take in a copy of more rows, and return their ids, which count on from the last."""
        if self._options["metric"] == "precomputed":
            raise ValueError("rows cannot be added to precomputed distances")
        checked = self._checked_rows(self._aligned(rows, "X"))
        with self._lock.here():
            first = self._held.issued
            validation.check_count(self._held.size + checked.shape[0])
            if checked.shape[0]:
                self._order = self._order.after(rows, first)
                self._commit(self._held.added(self._recipe, checked))
        ids = np.arange(first, first + checked.shape[0])
        return tensors.on_device(ids, tensors.device_of(rows))

    def _aligned(self, rows: Any, what: str) -> Any:
        return alignment.queries_for(self._names, self._options["metric"], rows, what)

    def _checked_rows(self, rows: Any) -> Any:
        if self._recipe.device is None:
            return self._space.new_rows(
                validation.as_queries(tensors.to_host(rows), self._columns, "X")
            )
        from nearkin.search.engines.device.rows import new_rows

        return new_rows(rows, self._columns, self._recipe.device, str(self._recipe.device_metric))

    def remove(self, ids: ArrayLike) -> None:
        """Forget the rows with these ids. The others keep theirs, and no id is given out again."""
        distinct = validation.as_ids(tensors.to_host(ids))
        with self._lock.here():
            self._commit(self._held.removed(distinct))

    @property
    def ids(self) -> NDArray[np.int64]:
        """Those of the rows that it holds, in rising order."""
        return self._held.ids()

    def _restrict(self, mask: np.ndarray | None) -> None:
        """Let only these rows be neighbours, as if every query gave them as `among`."""
        self._only, self._untouched = mask, None

    def _settled(self, count: int, k: int) -> Holdings:
        """The holdings, joined as far as the queries so far and these have repaid it."""
        with self._lock.here():
            held = self._held
            self._waste += (len(held.choices) - 1) * costs.further_segment(count, k)
            wholly = self._waste > costs.build(held.size, self._columns)
            if len((tidy := held.tidied(wholly=wholly)).choices) < len(held.choices):
                self._commit(tidy)
            self._waste *= not wholly
            return self._held

    def _chosen(self, held: Holdings, among: Any) -> tuple[Choice, ...]:
        """The latest mask is remembered, so that it can earn an engine of its own."""
        mask = self._only
        if among is not None:
            self._order.check(among, "among")
            mask = validation.as_mask(tensors.to_host(among), held.issued)
        if mask is None:
            return held.choices
        last = self._last_among
        if not (last and last[0] is held and (last[1] is mask or np.array_equal(last[1], mask))):
            mask = mask if among is None else mask.copy()
            choices = (choice.within(mask) for choice in held.choices)
            last = self._last_among = held, mask, tuple(each for each in choices if each.count)
        return last[2]

    def query(self, Q: ArrayLike | None, k: int, *, among: ArrayLike | None = None) -> Neighbors:
        """The `k` nearest rows to each row of `Q`. Equal distances go to the lower row.

        A flat vector is one query. With `Q=None` the queries are the indexed rows, in the order
        of `ids`, and each is left out of its own answer. `among` is a mask over ids, which is
        true for the rows that may be neighbours. Tensors are answered with tensors on the same
        device.
        """
        if (whole := self._untouched) and type(Q) is np.ndarray and among is None:
            self._latest = whole  # one query takes microseconds, so this way is kept short
            return tuple.__new__(Neighbors, whole.search_whole(Q, k))
        held, queries = self._held, None if Q is None else self._as_queries(Q)
        count = held.size if queries is None else queries.shape[0]
        if len(held.choices) > 1:
            held = self._settled(count, validation.as_k(k, held.issued, False))
        choices, size = held.choices, held.size
        if among is not None or self._only is not None:
            choices = self._chosen(held, among)
            size = sum(choice.count for choice in choices)
        k = validation.as_k(k, size, Q is None)
        validation.check_answer(count, k)
        self._latest = choices[0]
        return Neighbors(*self._delivered(held.nearest(choices, queries, k), Q))

    def _as_queries(self, Q: Any) -> Any:
        Q = self._aligned(Q, "Q")
        if self._recipe.device is None:
            return self._space.as_queries(tensors.to_host(Q))
        from nearkin.search.engines.device.rows import as_queries

        return as_queries(Q, self._columns, self._recipe.device)

    def _delivered(self, parts: Any, Q: Any) -> list[Any]:
        device = self._home if Q is None else tensors.device_of(Q)
        return [tensors.on_device(part, device) for part in parts]

    def query_radius(
        self,
        Q: ArrayLike | None,
        radius: ArrayLike,
        *,
        order: Literal["distance", "row"] = "distance",
        among: ArrayLike | None = None,
    ) -> RadiusNeighbors:
        """Every row within `radius` of each row of `Q`, those exactly at it included.

        `radius` is one number, or one for each query. Each query's rows come nearest first, or in
        the order of their ids. `Q=None` and `among` are as in `query`.
        """
        held, space, by_row = self._held, self._space, validation.is_by_row(order)
        given = tensors.to_host(self._aligned(Q, "Q"))
        queries = None if Q is None else space.as_queries(given)
        if len(held.choices) > 1:
            held = self._settled(held.size if queries is None else queries.shape[0], 1)
        signed = space.metric.name in ("inner_product", "a function")
        count = held.size if queries is None else queries.shape[0]
        if Q is None:
            self._order.check(radius, "radius")
        elif count > 1:
            alignment.check_same_rows(alignment.row_index(Q), radius=radius)
        radii = validation.as_radii(tensors.to_host(radius), count, signed=signed)
        choices = self._chosen(held, among)
        self._latest = choices[0] if choices else None
        found = held.within(choices, queries, radii, by_row=by_row)
        return RadiusNeighbors(*self._delivered(found, Q))

    @property
    def _source(self) -> Any:
        """All the rows, in one table."""
        with self._lock.here():
            if not (held := self._held).is_whole:
                self._commit(held._replace(choices=(joined(list(held.choices)),)))
            return self._held.choices[0].segment.rows

    @property
    def plan(self) -> Plan:
        """The engine that answered the latest query, and why. The first queries build it."""
        latest = self._latest
        return latest.plan if latest else UNPLANNED

    def __len__(self) -> int:
        return int(self._held.size)

    def __repr__(self) -> str:
        place = f", on {self._recipe.device}" if self._recipe.device else ""
        metric = self._space.metric.name
        return f"<Index of {len(self):,} rows by {self._columns:,} columns, {metric}{place}>"

    def __copy__(self) -> "Index":
        """It shares the rows and engines, and changes apart from this one."""
        other = Index.__new__(Index)
        vars(other).update(vars(self), _lock=Lock())
        return other

    def __getstate__(self) -> dict[str, Any]:
        # Engines hold addresses and depend on the CPU, so they are built anew.
        held = self._held
        if self._form:  # the rows as they were given, of which some may be masked
            X, first = self._form.source, None
        else:
            whole = joined(list(held.choices)).segment if held.size else None
            X, first = (whole.rows, whole.ids) if whole else (self._blank(), None)
        state = {"X": X, "options": self._options, "home": self._home, "issued": held.issued}
        rows = None if self._only is None else np.flatnonzero(self._only)
        kept = held.ids() if first is None and held.size < X.shape[0] else None
        labels: dict[str, Any] = {"names": self._names, "shuffled": self._order.is_shuffled()}
        labels["fingerprint"] = self._order.fingerprint()
        return state | labels | {"rows": rows, "ids": first, "kept": kept}

    def __setstate__(self, state: dict[str, Any]) -> None:
        Index.__init__(self, state["X"], **state["options"], copy=False)
        (choice,), self._home = self._held.choices, state.get("home")
        issued, self._names = state["issued"], state.get("names")
        require(is_of(self._names, list[str] | None), "names")
        require(is_of(sums := state.get("fingerprint", []), list[int]), "fingerprint")
        self._order = alignment.RowOrder(None, state.get("shuffled") is True, sums)
        require(type(issued) is int and choice.count <= max(issued, 1) < 2**63, "count of ids")
        if (ids := state.get("ids")) is not None:
            choice.segment.ids = validation.as_stored_ids(ids, choice.count, issued)
            self._form = self._untouched = None
        if state.get("kept") is not None:
            self.remove(np.setdiff1d(np.arange(choice.count), state["kept"]))
        self._held = self._held._replace(issued=issued)
        if state["rows"] is not None:
            self._restrict(np.isin(np.arange(issued), state["rows"]))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the rows, their ids and the options to one file, whole or not at all."""
        state = self.__getstate__()
        algorithm = self._recipe.algorithm  # so that it opens without torch or a device
        options = self._options | {"device": None, "algorithm": algorithm}
        changed = {"X": tensors.to_host(state["X"]), "options": options, "home": None}
        archive.save(path, "Index", state | changed)

    @classmethod
    def load(
        cls, path: str | os.PathLike[str], *, mmap: bool = False, device: Any = None
    ) -> "Index":
        """Open what `save` wrote. With `mmap`, the rows stay in the file, which must not change."""
        if device not in (None, "cpu"):
            tensors.device_named(device)
        with archive.opened(path, mmap=mmap) as (kind, state):
            if kind != "Index":
                raise archive.WrongKind(f"{os.fspath(path)} holds a {kind}; use nearkin.load")
            index = cls.__new__(cls)
            options = state["options"] | {"device": device}
            index.__setstate__(state | {"options": options, "home": None, "rows": None})
            return index
