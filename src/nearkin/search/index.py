"""The public face of the search: names on columns and rows, and the latest snapshot."""

import functools
import os
from copy import deepcopy
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from nearkin.runtime import tensors
from nearkin.runtime.locks import Lock
from nearkin.runtime.public import public
from nearkin.search import alignment, validation
from nearkin.search.approximate.aim import Aim, Examples
from nearkin.search.options import IndexOptions
from nearkin.search.protocol import Order, measure_recall
from nearkin.search.results import Neighbors, Plan, RadiusNeighbors
from nearkin.search.segment_list import SegmentList
from nearkin.search.snapshot import Snapshot
from nearkin.search.spaces.catalogue import MetricChoice
from nearkin.search.subset import Subset, compacted
from nearkin.storage import archive, format1, format3, old_pickles
from nearkin.storage.checks import check_fields, record_of, require


@public
class Index:
    """Nearest-neighbour search over the rows of `X`: exact, unless it is given a `recall`.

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
    recall : float, optional
        The share of the true neighbours that `query` must find, in the mean over queries like
        the rows, such as 0.95. The first query for each k measures what that takes.
    algorithm : {"auto", "brute", "tree", "cells", "tensor"}, default="auto"
        An exact engine. Without `recall`, it changes the speed and never the answer.
    n_jobs : int, optional
        Threads. By default, every core that this process may use; -2 is all but one.
    device : str or torch.device, optional
        Where to search, such as "cuda". By default, where `X` is.
    copy : bool, default=True
        If False, a C-ordered float64, float32 or uint8 array is used as it is, and must not change
        afterwards. So is a memory map.

    Attributes
    ----------
    ids : ndarray
        The ids of the rows that it holds, in rising order.
    plan : Plan
        The engine that answered the latest query, and why. The first queries build it.

    Raises
    ------
    ValueError
        If `X` is empty or not finite, or an option is unknown.

    Examples
    --------
    >>> import nearkin
    >>> index = nearkin.Index([[1, 2], [2, 3], [3, 1], [6, 5], [7, 7], [8, 6]])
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
        recall: float | None = None,
        algorithm: str = "auto",
        n_jobs: int | None = None,
        device: Any = None,
        copy: bool = True,
    ) -> None:
        self._names = alignment.column_names(X)
        self._order = alignment.RowOrder(alignment.row_index(X))
        X, metric_params = alignment.for_metric(X, metric, metric_params)
        parameters = deepcopy(metric_params)
        options = IndexOptions(metric, p, parameters, algorithm, n_jobs, device, recall=recall)
        self._snapshot = Snapshot.of(X, options, copy=copy)
        self._lock = Lock()

    def __new__(cls, X: Any = None, *metric: Any, copy: bool = True, **options: Any) -> Any:
        if not validation.is_dask(X):
            return super().__new__(cls)
        from nearkin.search.distributed.index import ClusterIndex

        return ClusterIndex(X, IndexOptions(*metric, **options))

    functools.update_wrapper(__new__, __init__, assigned=())  # `help` shows this signature.

    def query(self, Q: ArrayLike | None, k: int, *, among: ArrayLike | None = None) -> Neighbors:
        """Find the `k` nearest rows to each query. Equal distances go to the lower id.

        Parameters
        ----------
        Q : array-like, tensor or sparse matrix of shape (queries, columns), or None
            A flat vector is one query. With None the queries are the indexed rows, in the order
            of `ids`, and each is left out of its own answer.
        k : int
            How many neighbours to find for each query.
        among : array-like of bool, optional
            A mask over ids, which is true for the rows that may be neighbours.

        Returns
        -------
        Neighbors
            `(distances, indices)`. For a tensor, they are tensors on its device.

        Raises
        ------
        ValueError
            If `Q` is not finite or has other columns, or there are fewer than `k` rows.

        Examples
        --------
        >>> import nearkin
        >>> nearkin.Index([[0], [3], [4]]).query([[1], [9]], k=2).indices.tolist()
        [[0, 1], [2, 1]]
        """
        if type(Q) is np.ndarray and among is None:
            return self._snapshot.query(Q, k)
        return self._among(among).query(self._aligned(Q, "Q"), k)

    def recall_on(self, Q: ArrayLike | None, k: int, *, among: ArrayLike | None = None) -> float:
        """Measure the share of the true neighbours that `query` finds, by an exact search.

        Parameters
        ----------
        Q : array-like, tensor or sparse matrix of shape (queries, columns), or None
            As in `query`.
        k : int
            How many neighbours to find for each query.
        among : array-like of bool, optional
            As in `query`.

        Returns
        -------
        float
            The mean over the queries, from 0 to 1.

        Raises
        ------
        ValueError
            If there are no queries, or `query` would refuse them.

        Examples
        --------
        >>> import nearkin
        >>> nearkin.Index([[0], [3], [4]], recall=0.9).recall_on([[1], [9]], k=2)
        1.0
        """
        return measure_recall(self._among(among), self._aligned(Q, "Q"), k)

    def calibrate(self, Q: ArrayLike) -> None:
        """Make the recall hold for queries like these too, as questions are unlike passages.

        The index keeps and saves a sample of them, in place of any earlier one. Without a
        `recall`, nothing changes.

        Parameters
        ----------
        Q : array-like or tensor of shape (queries, columns)
            Typical queries. The fewer they are, the wider the margin: give 500 for a recall of
            0.95, and 1,000 for 0.99. With too few to show the recall, the search is exact.

        Raises
        ------
        ValueError
            If `Q` is empty, is not finite or has other columns. Nothing then changes.

        Examples
        --------
        >>> import nearkin
        >>> index = nearkin.Index([[0], [3], [4]], recall=0.9)
        >>> index.calibrate([[20], [30]])
        """
        with self._lock.here():
            snapshot = self._snapshot
            self._snapshot = snapshot.aiming(snapshot.aim_for(self._aligned(Q, "Q")))

    def query_radius(
        self,
        Q: ArrayLike | None,
        radius: ArrayLike,
        *,
        order: Order = "distance",
        among: ArrayLike | None = None,
    ) -> RadiusNeighbors:
        """Find every row within `radius` of each query, those exactly at it included.

        Parameters
        ----------
        Q : array-like, tensor or sparse matrix of shape (queries, columns), or None
            As in `query`.
        radius : float or array-like
            One number, or one for each query.
        order : {"distance", "row"}, default="distance"
            Whether each query's rows come nearest first, or in the order of their ids.
        among : array-like of bool, optional
            As in `query`.

        Returns
        -------
        RadiusNeighbors
            `(offsets, distances, indices)`, with all the queries' rows end to end.

        Raises
        ------
        ValueError
            If `Q` is not finite or has other columns, a radius is negative, or the answer would
            not fit in memory.

        Examples
        --------
        >>> import nearkin
        >>> nearkin.Index([[0], [3], [4]]).query_radius([2], 1).indices.tolist()
        [1]
        """
        if Q is None:
            self._order.check(radius, "radius")
        elif len(getattr(Q, "shape", ())) == 2:
            alignment.check_same_rows(alignment.row_index(Q), radius=radius)
        return self._among(among).query_radius(self._aligned(Q, "Q"), radius, order=order)

    def _aligned(self, rows: Any, what: str) -> Any:
        metric = self._snapshot.placement.options.metric
        return alignment.queries_for(self._names, metric, rows, what)

    def _among(self, among: Any) -> Snapshot:
        snapshot = self._snapshot
        if among is None:
            return snapshot
        self._order.check(among, "among")
        mask = validation.as_mask(tensors.to_host(among), snapshot.segments.issued)
        return snapshot.restricted(mask)

    def add(self, rows: ArrayLike) -> NDArray[np.int64]:
        """Take in a copy of more rows.

        Parameters
        ----------
        rows : array-like, tensor or sparse matrix of shape (rows, columns)
            A flat vector is one row.

        Returns
        -------
        ndarray
            Their ids, which count on from the last that was given out.

        Raises
        ------
        ValueError
            If the rows are not finite or have other columns. Nothing is then added.

        Examples
        --------
        >>> import nearkin
        >>> nearkin.Index([[0], [3]]).add([[4], [5]]).tolist()
        [2, 3]
        """
        with self._lock.here():
            first = self._snapshot.segments.issued
            grown = self._snapshot.added(self._aligned(rows, "X"))
            if grown.segments.issued > first:
                self._order = self._order.after(rows, first)
                self._snapshot = grown
        return tensors.on_device(np.arange(first, grown.segments.issued), tensors.device_of(rows))

    def remove(self, ids: ArrayLike) -> None:
        """Forget some rows. The others keep their ids, and no id is given out again.

        Parameters
        ----------
        ids : int or array-like of int
            The ids of the rows to forget.

        Raises
        ------
        ValueError
            If the index does not hold one of them. Nothing is then removed.

        Examples
        --------
        >>> import nearkin
        >>> index = nearkin.Index([[0], [3], [4]])
        >>> index.remove([1])
        >>> index.ids.tolist()
        [0, 2]
        """
        distinct = validation.as_ids(tensors.to_host(ids))
        with self._lock.here():
            self._snapshot = self._snapshot.removed(distinct)

    @property
    def ids(self) -> NDArray[np.int64]:
        """The ids of the rows that it holds, in rising order."""
        return self._snapshot.segments.ids()

    @property
    def plan(self) -> Plan:
        """The engine that answered the latest query, and why."""
        return self._snapshot.plan

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the rows, their ids and the options to one file, whole or not at all.

        Parameters
        ----------
        path : str or path
            The file to write. It opens on any machine, with or without torch.

        Raises
        ------
        TypeError
            If the metric is a function, since a file holds no code.

        Examples
        --------
        >>> import nearkin
        >>> nearkin.Index([[0], [3]]).save("rows.nearkin")
        """
        stored = self._stored()
        stored["options"]["algorithm"] = stored["options"]["algorithm"].replace("tensor", "auto")
        stored["options"]["device"] = stored["home"] = None
        archive.save(path, "Index", stored, _version_of(stored))

    @classmethod
    def load(cls, path: str | os.PathLike[str], *, mmap: bool = False, device: Any = None) -> Self:
        """Open what `save` wrote.

        Parameters
        ----------
        path : str or path
            The file to open.
        mmap : bool, default=False
            If True, the rows stay in the file, which must not change.
        device : str or torch.device, optional
            Where to search, such as "cuda".

        Returns
        -------
        Index
            An index with the same rows and ids.

        Raises
        ------
        ValueError
            If the file is damaged, holds a model, or is in a newer format.

        Examples
        --------
        >>> import nearkin
        >>> nearkin.Index([[0], [3]]).save("rows.nearkin")
        >>> len(nearkin.Index.load("rows.nearkin"))
        2
        """
        if device not in (None, "cpu"):
            tensors.device_named(device)
        with archive.opened(path, mmap=mmap) as (kind, stored):
            if kind != "Index":
                raise archive.WrongKind(f"{os.fspath(path)} holds a {kind}; use nearkin.load")
            index = cls.__new__(cls)
            options = stored["options"] | {"device": device}
            index.__setstate__(stored | {"options": options, "home": None})
            return index

    def _stored(self) -> dict[str, Any]:
        """Engines depend on the CPU, so they are left out, and built anew."""
        with self._lock.here():
            segments, aim, order = self._snapshot.segments, self._snapshot.aim, self._order
        first = segments.subsets[0]
        placement, options = first.segment.placement, first.segment.placement.options
        # Precomputed distances need a column for every row, removed or not.
        as_it_is = options.metric == "precomputed" or not segments.size
        whole = first if as_it_is else compacted(segments.subsets)
        stored: format1.Index = {
            "X": whole.segment.rows,
            "options": record_of(options, format1.IndexOptions),
            "ids": whole.segment.ids,
            "kept": None if whole.mask is None else whole.ids(),
            "issued": segments.issued,
            "names": self._names,
            "shuffled": order.is_shuffled(),
            "fingerprint": order.fingerprint(),
            "home": placement.home,
        }
        if not aim:
            return dict(stored)
        examples = aim.examples.queries if aim.examples else None
        return {**stored, "aim": format3.Aim(recall=aim.recall, examples=examples)}

    def __getstate__(self) -> dict[str, Any]:
        stored = self._stored()
        return {"version": _version_of(stored), **stored}

    def __setstate__(self, state: dict[str, Any]) -> None:
        archive.check_version(state.get("version", 1), "the pickle")
        stored = old_pickles.upgraded_index(state)
        check_fields(stored, format1.Index)
        recall = stored["aim"]["recall"] if "aim" in stored else None
        options = IndexOptions(**stored["options"], restored=True, recall=recall)
        whole = Snapshot.of(stored["X"], options, copy=False)
        segment = whole.segments.subsets[0].segment
        issued, kept = stored["issued"], stored["kept"]
        require(segment.count <= issued < 2**63, "count of ids")
        if stored["ids"] is not None:
            segment.ids = validation.as_stored_ids(stored["ids"], segment.count, issued)
        segment.placement.home = stored.get("home")
        subset = Subset(segment, None if kept is None else np.isin(segment.all_ids(), kept))
        self._snapshot = Snapshot(SegmentList((subset,), issued), _stored_aim(stored, whole))
        self._names = stored.get("names")
        shuffled, fingerprint = stored.get("shuffled", False), stored.get("fingerprint", [])
        self._order = alignment.RowOrder(None, shuffled, fingerprint)
        self._lock = Lock()

    def __copy__(self) -> "Index":
        """The copy shares the rows and engines, and changes apart from this one."""
        other = Index.__new__(Index)
        vars(other).update(vars(self), _lock=Lock())
        return other

    def __len__(self) -> int:
        return self._snapshot.size

    def __repr__(self) -> str:
        space = self._snapshot.space
        place = f", on {space.device}" if space.device else ""
        recall = f", recall {aim.recall}" if (aim := self._snapshot.aim) else ""
        size = f"{len(self):,} rows by {space.source.shape[1]:,} columns"
        return f"<Index of {size}, {space.metric.name}{place}{recall}>"


def _version_of(stored: dict[str, Any]) -> int:
    return format3.VERSION if "aim" in stored else format1.VERSION


def _stored_aim(stored: dict[str, Any], snapshot: Snapshot) -> Aim | None:
    if not snapshot.aim:
        return None
    check_fields(stored["aim"], format3.Aim)
    if (queries := stored["aim"]["examples"]) is None:
        return snapshot.aim
    return snapshot.aim._replace(examples=Examples.of(snapshot.checked_queries(queries)))
