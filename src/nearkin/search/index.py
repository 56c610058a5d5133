"""The public face of the search: names on columns and rows, and the latest snapshot."""

import functools
import numbers
import os
from copy import deepcopy
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from nearkin.runtime import tensors
from nearkin.runtime.locks import Lock
from nearkin.runtime.public import public
from nearkin.search import alignment, changes, keyed, stored, validation
from nearkin.search.filtering import query_filtered
from nearkin.search.options import IndexOptions
from nearkin.search.preparing import prepare
from nearkin.search.protocol import Order
from nearkin.search.records.keys import as_keys, check_ordered, is_one_key
from nearkin.search.records.records import Records, columns_of
from nearkin.search.results import KeyedNeighbors, Neighbors, Plan, RadiusNeighbors, mean_recall
from nearkin.search.segment_list import SegmentList
from nearkin.search.snapshot import Snapshot
from nearkin.search.spaces.catalogue import MetricChoice
from nearkin.storage import archive, old_pickles


@public
class Index:
    """Nearest-neighbour search over the rows of `X`: exact, unless it is given a `recall`.

    Parameters
    ----------
    X : array-like, tensor or SciPy sparse matrix of shape (rows, columns)
        Finite real numbers, or a frame's column of vectors. A Dask array gives an index with a
        shard for each of its chunks.
    metric : str or callable, default="euclidean"
        "euclidean", "manhattan", "minkowski", "chebyshev", "cosine", "haversine" (latitude and
        longitude in radians), "inner_product" ("dot" or "ip": largest first, reported negated),
        "bits" (the count that differ, in rows from `np.packbits`), any other name that
        scikit-learn takes, or a function of two rows. Giving `p` alone means "minkowski".
    p : float, optional
        Minkowski's power: any number above 0, infinity included.
    metric_params : dict, optional
        `w` (column weights), `V` for "seuclidean", `VI` for "mahalanobis", or a function's own.
    recall : float, optional
        The share of the true neighbours that `query` must find, in the mean over queries like
        the rows, such as 0.95. The first query for each k measures what that takes.
    keys : sequence of str or of int, optional
        A distinct name for each row.
    fields : dict or data frame, optional
        Columns of text, numbers, truth values or dates, by which `query` can filter.
    algorithm : {"auto", "brute", "tree", "cells", "tensor", "graph"}, default="auto"
        The engine. "graph" needs a `recall`, and is the fastest on single queries. The others
        that are named are exact.
    n_jobs : int, optional
        Threads. By default, every core that this process may use; -2 is all but one.
    device : str or torch.device, optional
        Where to search, such as "cuda". By default, where `X` is.
    copy : bool, default=True
        If False, a C-ordered array of floats, int8 or uint8 is used as it is, and must not change
        afterwards. So is a memory map.

    Attributes
    ----------
    ids : ndarray
        The ids of the rows that it holds, in rising order.
    keys : ndarray of objects, or None
        Their keys, in the same order.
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
        keys: Any = None,
        fields: Any = None,
        algorithm: str = "auto",
        n_jobs: int | None = None,
        device: Any = None,
        copy: bool = True,
    ) -> None:
        labels, X = alignment.row_index(X), alignment.vectors_as_rows(X)
        self._names, self._order = alignment.column_names(X), alignment.RowOrder(labels)
        X, metric_params = alignment.for_metric(X, metric, metric_params)
        parameters = deepcopy(metric_params)
        options = IndexOptions(metric, p, parameters, algorithm, n_jobs, device, recall=recall)
        self._snapshot = Snapshot.of(X, options, copy=copy)
        if keys is not None or fields is not None:
            segment = self._snapshot.segments.subsets[0].segment
            segment.records = Records.of(keys, fields, segment.count, labels)
        self._lock = Lock()

    def __new__(cls, X: Any = None, *metric: Any, copy: bool = True, **options: Any) -> Any:
        if not validation.is_dask(X):
            return super().__new__(cls)
        from nearkin.search.distributed.index import ClusterIndex

        if any(options.pop(name, None) is not None for name in ("keys", "fields")):
            raise ValueError("an index over a Dask array has no keys or fields")
        return ClusterIndex(X, IndexOptions(*metric, **options))

    functools.update_wrapper(__new__, __init__, assigned=())  # `help` shows this signature.

    @classmethod
    def empty(cls, columns: int, metric: MetricChoice = None, **options: Any) -> Self:
        """Start with no rows. The first that are added give it its names, keys and fields.

        Parameters
        ----------
        columns : int
            How many values a row has.
        metric : str or callable, default="euclidean"
            As for `Index`.
        **options : dict
            Its other parameters, such as `recall`.

        Returns
        -------
        Index
            An index with no rows.

        Raises
        ------
        ValueError
            If `columns` is not a whole number from 1, or an option is unknown.

        Examples
        --------
        >>> import nearkin
        >>> len(nearkin.Index.empty(384, "cosine"))
        0
        """
        if isinstance(columns, bool) or not isinstance(columns, numbers.Integral) or columns < 1:
            raise ValueError(f"columns must be a whole number from 1, not {columns!r}")
        if metric == "precomputed" or {"keys", "fields"} & set(options):
            raise ValueError("an empty index takes no keys, fields or precomputed distances")
        index = cls(np.zeros((1, columns), np.float32), metric, **options)
        snapshot = index._snapshot
        index._snapshot = Snapshot(SegmentList.unused(snapshot.segments.subsets[0]), snapshot.aim)
        return index

    def query(
        self,
        Q: ArrayLike | None,
        k: int,
        *,
        among: ArrayLike | None = None,
        where: Any = None,
        same: Any = None,
        other: Any = None,
        within: ArrayLike | None = None,
    ) -> Neighbors:
        """Find the `k` nearest rows to each query. Equal distances go to the lower id.

        With any of the last four options, a query gets fewer than `k` if fewer qualify.

        Parameters
        ----------
        Q : array-like, tensor or sparse matrix of shape (queries, columns), or None
            A flat vector is one query. With None the queries are the indexed rows, in the order
            of `ids`, and each is left out of its own answer.
        k : int
            How many neighbours to find for each query.
        among : array-like of bool, optional
            A mask over ids, which is true for the rows that may be neighbours.
        where : dict, optional
            For some fields, what a neighbour must have: a value, any of a list, or one in a
            `slice`, which leaves out its stop.
        same : dict or data frame, optional
            For some fields, a value for each query, which its neighbours must have.
        other : dict or data frame, optional
            For some fields, a value for each query, which its neighbours must not have.
        within : float or array-like, optional
            The greatest distance of a neighbour: one number, or one for each query.

        Returns
        -------
        Neighbors
            `(distances, indices)`, with `keys` and `counts` besides. For a tensor, the two are
            tensors on its device. A short answer ends in infinity, -1 and None.

        Raises
        ------
        ValueError
            If `Q` is not finite or has other columns, a field is unknown, or there are fewer than
            `k` rows and no filter.

        Examples
        --------
        >>> import nearkin
        >>> nearkin.Index([[0], [3], [4]]).query([[1], [9]], k=2).indices.tolist()
        [[0, 1], [2, 1]]
        """
        snapshot = self._snapshot
        if where is None and same is None and other is None and within is None:
            if type(Q) is np.ndarray and among is None and Q.dtype != object:
                found = snapshot.query(Q, k)
            else:
                found = self._among(snapshot, among).query(self._aligned(Q, "Q"), k)
        else:
            filters = self._filters(Q, where=where, same=same, other=other, within=within)
            found = query_filtered(
                self._among(snapshot, among), self._aligned(Q, "Q"), k, **filters
            )
        if not snapshot.segments.has_keys:
            return found
        return KeyedNeighbors(*found, keyed.keys_of(snapshot.segments, tensors.to_host(found[1])))

    def _filters(self, Q: Any, **filters: Any) -> dict[str, Any]:
        """Refuse values for each query that are labelled in another order than the queries."""
        columns = {"within": filters["within"]}
        for what in ("same", "other"):
            columns |= {f"{what}[{n!r}]": c for n, c in columns_of(filters[what], what).items()}
        for name, column in columns.items():
            if Q is None:
                self._order.check(column, name)
            elif type(Q) is not np.ndarray:
                alignment.check_same_rows(alignment.labels_of_rows(Q), **{name: column})
        return filters

    def recall_on(self, Q: ArrayLike | None, k: int, **filters: Any) -> float:
        """Measure the share of the true neighbours that `query` finds, by an exact search.

        Parameters
        ----------
        Q : array-like, tensor or sparse matrix of shape (queries, columns), or None
            As in `query`.
        k : int
            How many neighbours to find for each query.
        **filters : dict
            `among`, `where`, `same`, `other` and `within`, as in `query`.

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
        rough, exact = self.__copy__(), self.__copy__()
        exact._snapshot = rough._snapshot.exact()
        truth = exact.query(Q, k, **filters)
        return mean_recall(rough.query(Q, k, **filters), truth)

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
            self._snapshot = prepare(snapshot.aiming(snapshot.aim_for(self._aligned(Q, "Q"))))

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
        return self._among(self._snapshot, among).query_radius(
            self._aligned(Q, "Q"), radius, order=order
        )

    def _aligned(self, rows: Any, what: str) -> Any:
        metric = self._snapshot.placement.options.metric
        return alignment.queries_for(self._names, metric, rows, what)

    def _among(self, snapshot: Snapshot, among: Any) -> Snapshot:
        if among is None:
            return snapshot
        self._order.check(among, "among")
        mask = validation.as_mask(tensors.to_host(among), snapshot.segments.issued)
        return snapshot.restricted(mask)

    def add(self, rows: ArrayLike, *, keys: Any = None, fields: Any = None) -> NDArray[np.int64]:
        """Take in a copy of more rows.

        Parameters
        ----------
        rows : array-like, tensor or sparse matrix of shape (rows, columns)
            A flat vector is one row.
        keys : sequence of str or of int, optional
            Their keys, if the index has any. All must be new.
        fields : dict or data frame, optional
            Their fields, if the index has any. One value serves for all the rows.

        Returns
        -------
        ndarray
            Their ids, which count on from the last that was given out.

        Raises
        ------
        ValueError
            If the rows are not finite or have other columns, or their keys or fields do not fit.
            Nothing is then added.

        Examples
        --------
        >>> import nearkin
        >>> nearkin.Index([[0], [3]]).add([[4], [5]]).tolist()
        [2, 3]
        """
        return self._take_in(rows, keys, fields, replace=False)

    def upsert(self, keys: Any, rows: ArrayLike, fields: Any = None) -> NDArray[np.int64]:
        """Take in a copy of some rows, each in place of any that has its key.

        Parameters
        ----------
        keys : str, int, or a sequence of either
            A distinct key for each row.
        rows : array-like, tensor or sparse matrix of shape (rows, columns)
            A flat vector is one row.
        fields : dict or data frame, optional
            One value serves for all the rows. A field that is left out keeps its values, so new
            keys need every field.

        Returns
        -------
        ndarray
            The rows' ids, which are all new.

        Raises
        ------
        ValueError
            If the rows, keys or fields do not fit the index. Nothing then changes.

        Examples
        --------
        >>> import nearkin
        >>> index = nearkin.Index([[0], [3]], keys=["a", "b"])
        >>> index.upsert(["b", "c"], [[4], [5]]).tolist()
        [2, 3]
        """
        if keys is None:
            raise TypeError("upsert needs keys; for rows without any, use add")
        return self._take_in(rows, keys, fields, replace=True)

    def _take_in(self, rows: Any, keys: Any, fields: Any, *, replace: bool) -> NDArray[np.int64]:
        aligned, labels = self._aligned(rows, "X"), alignment.labels_of_rows(rows)
        with self._lock.here():
            first = self._snapshot.segments.issued
            grown = changes.with_rows(
                self._snapshot, aligned, keys, fields, labels, replace=replace
            )
            if grown.segments.issued > first:
                if not first:
                    self._names = alignment.column_names(aligned)
                self._order = self._order.after(rows, first)
                self._snapshot = grown
        return tensors.on_device(np.arange(first, grown.segments.issued), tensors.device_of(rows))

    def get(self, keys: Any) -> NDArray[Any]:
        """Look up rows by key.

        Parameters
        ----------
        keys : str, int, or a sequence of either
            One key gives a flat vector.

        Returns
        -------
        ndarray
            A copy of the rows.

        Raises
        ------
        KeyError
            If the index does not hold one of the keys.

        Examples
        --------
        >>> import nearkin
        >>> nearkin.Index([[0, 1], [3, 4]], keys=["a", "b"]).get("b").tolist()
        [3.0, 4.0]
        """
        check_ordered(keys, "keys")
        segments = self._snapshot.segments
        rows = keyed.rows_of(segments, keyed.held_ids(segments, as_keys(keys)))
        return rows[0] if is_one_key(keys) else rows

    def __contains__(self, key: Any) -> bool:
        return bool(keyed.ids_of(self._snapshot.segments, np.fromiter([key], object))[0] >= 0)

    def remove(self, ids: ArrayLike | None = None, *, keys: Any = None) -> None:
        """Forget some rows. The others keep their ids, and no id is given out again.

        Parameters
        ----------
        ids : int or array-like of int, optional
            The ids of the rows to forget.
        keys : str, int, or a sequence of either, optional
            Their keys, in place of ids.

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
        if (ids is None) == (keys is None):
            raise TypeError("remove takes either ids or keys=")
        with self._lock.here():
            if keys is not None:
                ids = keyed.held_ids(self._snapshot.segments, as_keys(keys))
            distinct = validation.as_ids(tensors.to_host(ids))
            self._snapshot = changes.without_rows(self._snapshot, distinct)

    def prepare(self, k: int = 10) -> Self:
        """Build, calibrate and compile now, so that no query waits.

        From then on each change does the same before it takes effect, and `save` writes the
        engine too.

        Parameters
        ----------
        k : int, default=10
            How many neighbours the queries will ask for. With a `recall`, call it for each k.

        Returns
        -------
        self
            The index.

        Raises
        ------
        ValueError
            If `k` is under 1.

        Examples
        --------
        >>> import nearkin
        >>> nearkin.Index([[0], [3]]).prepare().plan.engine
        'brute'
        """
        k = validation.as_k(k, validation.MOST_ROWS, False)
        with self._lock.here():
            self._snapshot = changes.prepared_for(self._snapshot, k)
        return self

    @property
    def keys(self) -> NDArray[np.object_] | None:
        """The keys of the rows, in the order of `ids`, if it has any."""
        segments = self._snapshot.segments
        return keyed.keys_of(segments, segments.ids()) if segments.has_keys else None

    @property
    def ids(self) -> NDArray[np.int64]:
        """The ids of the rows that it holds, in rising order."""
        return self._snapshot.segments.ids()

    @property
    def plan(self) -> Plan:
        """The engine that answered the latest query, and why."""
        return self._snapshot.plan

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write all that it holds to one file, whole or not at all; if prepared, its engine too.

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
        whole, fields = self._stored()
        fields["options"]["algorithm"] = fields["options"]["algorithm"].replace("tensor", "auto")
        fields["options"]["device"] = fields["home"] = None
        fields["X"] = tensors.to_host_compactly(fields["X"])
        archive.save(path, "Index", fields, stored.version_of(fields), stored.engines_of(whole))

    @classmethod
    def load(cls, path: str | os.PathLike[str], *, mmap: bool = False, device: Any = None) -> Self:
        """Open what `save` wrote.

        Parameters
        ----------
        path : str or path
            The file to open.
        mmap : bool, default=False
            If True, the rows and any engine stay in the file, which must not change.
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
        with archive.opened(path, mmap=mmap) as (kind, fields):
            if kind != "Index":
                raise archive.WrongKind(f"{os.fspath(path)} holds a {kind}; use nearkin.load")
            index = cls.__new__(cls)
            options = fields["options"] | {"device": device}
            index.__setstate__(fields | {"options": options, "home": None})
            return index

    def _stored(self) -> tuple[Snapshot, dict[str, Any]]:
        with self._lock.here():
            snapshot, order = self._snapshot, self._order
        whole = stored.in_one_piece(snapshot)
        labels = {"shuffled": order.is_shuffled(), "fingerprint": order.fingerprint()}
        return whole, stored.to_stored(whole) | labels | {"names": self._names}

    def __getstate__(self) -> dict[str, Any]:
        fields = self._stored()[1]
        return {"version": stored.version_of(fields), **fields}

    def __setstate__(self, state: dict[str, Any]) -> None:
        archive.check_version(state.get("version", 1), "the pickle")
        fields = old_pickles.upgraded_index(state)
        self._snapshot, self._names = stored.from_stored(fields), fields.get("names")
        shuffled, fingerprint = fields.get("shuffled", False), fields.get("fingerprint", [])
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
