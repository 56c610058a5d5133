"""An index over a Dask array, with a shard for each chunk."""

import copy
import dataclasses
import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import dask.array as da
import numpy as np
from dask.delayed import delayed
from distributed import SchedulerPlugin, get_client, stealing

from nearkin.search import alignment, validation
from nearkin.search.distributed.shards import Found, Shard, merged
from nearkin.search.options import IndexOptions
from nearkin.search.protocol import Order, Search
from nearkin.search.results import Neighbors, RadiusNeighbors, mean_recall

_FAN = 8  # partial answers that one task merges
_QUERY_BYTES = 2**23  # in a block of queries that come from the client


def task(function: Callable[..., Any], *arguments: Any) -> Any:
    return delayed(function, pure=False)(*arguments)


class _StayWithShards(SchedulerPlugin):
    """Runs each search on its shard's worker. A busy scheduler would rather copy the shard.

    Annotations cannot say this, since optimising an array's graph drops them.
    """

    name, idempotent = "nearkin", True

    def start(self, scheduler: Any) -> None:
        self._tasks = scheduler.tasks
        stealing.fast_tasks.update((Shard.search_nearest.__name__, Shard.search_within.__name__))

    def update_graph(self, scheduler: Any, *, tasks: list[Any], **_: Any) -> None:
        for key in tasks:
            for source in self._tasks[key].dependencies:
                self._pin(source, [self._tasks[key]])

    def transition(self, key: Any, start: str, finish: str, *_: Any, **__: Any) -> None:
        if finish == "memory":  # as when a lost shard has been built again
            self._pin(self._tasks[key], self._tasks[key].dependents)

    @staticmethod
    def _pin(shard: Any, searches: Any) -> None:
        if shard.prefix.name == Shard.__name__ and shard.who_has:
            for search in searches:
                search.worker_restrictions = {worker.address for worker in shard.who_has}
                search.loose_restrictions = True  # in case that worker leaves


class QueryBlock(NamedTuple):
    queries: Any  # delayed
    size: int
    own: int | None  # the row that the first query is, if they are the indexed rows


def _convertible(frame: Any, name: str) -> Any:
    """Return the frame, once it is known that no number of it changes on the way into an array."""
    validation.check_conversion(frame, frame.to_numpy(), name)
    return frame


def as_array(values: Any, name: str) -> Any:
    """Return a Dask array of whole rows, in chunks of known sizes."""
    if hasattr(values, "iloc") and values.ndim == 2 and len(set(values.dtypes)) > 1:
        values = values.map_partitions(_convertible, name, meta=values)
    if hasattr(values, "to_dask_array"):
        array = values.to_dask_array(lengths=True)
    else:
        array = values.data if hasattr(values, "dims") else values
    if not isinstance(array, da.Array):
        raise TypeError(f"{name} must be a Dask array or data frame, not {type(values).__name__}")
    if np.isnan(array.shape).any():
        array = array.copy().compute_chunk_sizes()
    return array.rechunk(dict.fromkeys(range(1, array.ndim), -1))


def chunks_of(array: Any) -> list[tuple[Any, int, int]]:
    """List each chunk that has rows, with its first row and their count."""
    sizes = array.chunks[0]
    firsts = np.cumsum([0, *sizes]).tolist()
    return [
        chunk for chunk in zip(array.to_delayed().ravel(), firsts, sizes, strict=False) if chunk[2]
    ]


def stacked(parts: Sequence[Any], sizes: Sequence[int], sample: np.ndarray) -> Any:
    """Stack delayed blocks of rows as one Dask array, whose rows are like `sample`'s."""
    blocks = [
        da.from_delayed(part, (size, *sample.shape[1:]), sample.dtype)
        for part, size in zip(parts, sizes, strict=True)
    ]
    return da.concatenate(blocks) if blocks else da.from_array(sample[:0])


class ClusterIndex(Search):
    """What `Index` gives for a Dask array. It needs a `distributed.Client`, and cannot change.

    A lost shard is built again from the array's own graph.
    """

    is_distributed = True

    def __init__(
        self, X: Any, options: IndexOptions, cargo: Sequence[Any] = (), mask: Any = None
    ) -> None:
        """`cargo` and `mask` are Dask arrays with a value for each row, as `Shard` takes them."""
        metric = options.metric
        if metric == "precomputed":
            raise ValueError("precomputed distances cannot be spread over a cluster")
        try:
            self._client = get_client()
        except ValueError:
            raise ValueError("an index over a Dask array needs a dask.distributed.Client") from None
        self._names, self._metric = alignment.column_names(X), metric
        X, parameters = alignment.for_metric(X, metric, options.metric_params)
        options = dataclasses.replace(options, metric_params=parameters)
        rows = as_array(X, "X")
        if rows.ndim != 2 or 0 in rows.shape:
            validation.check_rows(rows)
        self._aim: Any = options.aim  # a future, once it holds queries
        self._shape, self._chunks = rows.shape, chunks_of(rows)
        self._signed = metric == "inner_product" or callable(metric)

        def beside(values: Any) -> list[Any]:
            return [chunk for chunk, _, _ in chunks_of(values.rechunk({0: rows.chunks[0]}))]

        loads = zip(*map(beside, cargo), strict=True) if cargo else [()] * len(self._chunks)
        masks = [None] * len(self._chunks) if mask is None else beside(mask)
        shards = [
            task(Shard, chunk, first, options, list(load), allowed)
            for (chunk, first, _), load, allowed in zip(self._chunks, loads, masks, strict=True)
        ]
        self._client.register_plugin(_StayWithShards())
        self._shards = self._client.compute(shards)
        self.size = sum(self._client.gather(self._client.map(Shard.size, self._shards)))

    def blocks(self, Q: Any) -> list[QueryBlock]:
        if Q is None:
            pairs = zip(self._shards, self._chunks, strict=True)
            return [
                QueryBlock(task(Shard.rows, shard), size, first)
                for shard, (_, first, size) in pairs
            ]
        Q = alignment.queries_for(self._names, self._metric, Q, "Q")
        if not validation.is_dask(Q):
            Q = validation.as_queries(Q, self._shape[1])
            Q = da.from_array(Q, chunks=(max(1, _QUERY_BYTES // (8 * self._shape[1])), -1))
        queries = validation.shaped_queries(as_array(Q, "Q"), self._shape[1])
        return [QueryBlock(chunk, size, None) for chunk, _, size in chunks_of(queries)]

    def _gathered(
        self, search: Any, block: QueryBlock, asked: tuple[Any, ...], k: int | None, by_row: bool
    ) -> Any:
        parts = [task(search, shard, block.queries, block.own, *asked) for shard in self._shards]
        while True:
            parts = [
                task(merged, parts[i : i + _FAN], k, by_row) for i in range(0, len(parts), _FAN)
            ]
            if len(parts) == 1:
                return parts[0]

    def nearest(self, block: QueryBlock, k: int) -> Any:
        """Return a delayed `Found`, as `within` does."""
        return self._gathered(Shard.search_nearest, block, (k, self._aim), k, False)

    def within(self, block: QueryBlock, radii: Any, *, by_row: bool) -> Any:
        return self._gathered(Shard.search_within, block, (radii,), None, by_row)

    def query(self, Q: Any, k: int) -> Neighbors:
        """For a Dask array of queries, or None, the answers are lazy arrays."""
        k, blocks = validation.as_k(k, self.size, Q is None), self.blocks(Q)
        pairs = [task(_as_neighbors, self.nearest(block, k), k) for block in blocks]
        answer = [
            stacked(
                [task(operator.getitem, pair, part) for pair in pairs],
                [b.size for b in blocks],
                np.empty((0, k), dtype),
            )
            for part, dtype in enumerate((np.float64, np.int64))
        ]
        return Neighbors(*answer if Q is None or validation.is_dask(Q) else da.compute(*answer))

    def exact(self) -> "ClusterIndex":
        twin = copy.copy(self)
        vars(twin).update(_aim=None)
        return twin

    def recall_on(self, Q: Any, k: int) -> float:
        """As `Index.recall_on`."""
        return mean_recall(self.query(Q, k), self.exact().query(Q, k))

    def calibrate(self, Q: Any) -> None:
        """As `Index.calibrate`."""
        queries = np.asarray(alignment.queries_for(self._names, self._metric, Q, "Q"))
        aim = self._client.submit(Shard.aim_for, self._shards[0], queries)
        self._aim = aim.result() and aim

    def query_radius(self, Q: Any, radius: Any, *, order: Order = "distance") -> RadiusNeighbors:
        """The answer is fetched, since its size is not known beforehand."""
        by_row, blocks = validation.is_by_row(order), self.blocks(Q)
        alignment.check_same_rows(alignment.row_index(Q), radius=radius)
        edges = np.cumsum([0, *(block.size for block in blocks)])
        radii = np.split(validation.as_radii(radius, edges[-1], signed=self._signed), edges[1:])
        lazy = [self.within(b, r, by_row=by_row) for b, r in zip(blocks, radii, strict=False)]
        parts = [found.rows for found in self._client.gather(self._client.compute(lazy))]
        return RadiusNeighbors(
            np.concatenate([[0], *(np.diff(part.offsets) for part in parts)]).cumsum(),
            np.concatenate([np.empty(0), *(part.distances for part in parts)]),
            np.concatenate([np.empty(0, np.int64), *(part.indices for part in parts)]),
        )

    def __len__(self) -> int:
        return int(self._shape[0])

    def __repr__(self) -> str:
        rows, columns = self._shape
        return f"<Index of {rows:,} rows by {columns:,} columns, in {len(self._shards):,} shards>"


def _as_neighbors(found: Found, k: int) -> tuple[np.ndarray, np.ndarray]:
    return found.rows.distances.reshape(-1, k), found.rows.indices.reshape(-1, k)
