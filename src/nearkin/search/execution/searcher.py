"""Run queries through an engine: in waves, so that working memory is bounded, and on threads."""

import dataclasses
import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from nearkin.runtime.locks import cached_property
from nearkin.runtime.threads import for_each, pieces, share, slices
from nearkin.search.engines import costs
from nearkin.search.engines.engine import KernelEngine
from nearkin.search.engines.partition import sample_of
from nearkin.search.kernels.collector import (
    ANY_ROW,
    NEW,
    NO_ROW,
    OTHER,
    STEPS,
    VERIFIED,
    Batch,
    Collector,
    Hits,
    Matching,
    Reference,
    collector_for,
    hits_for,
)
from nearkin.search.kernels.frames import points_of
from nearkin.search.kernels.structs import bound
from nearkin.search.kernels.tiles import QUERIES
from nearkin.search.results import Answer, merge, without_own
from nearkin.search.validation import check_range, refuse_overflow

NO_MASK = np.empty(0, bool)
_WAVE_BYTES = 2**25
_LIST_BYTES = 2**24  # for one thread's lists of neighbours
_LEAST_TASK = 5e5  # nanoseconds that are worth waking a thread for
_MOST_TASK = 2e8  # and that Ctrl-C can wait for
_FEW = 16  # queries that need no ordering
_THINNING = 16
_HINTED_K = 24
_PATIENCE = 4  # times its planned cost, after which a query is deferred
_GRACE = 2e5  # nanoseconds beyond that, for one query; ten times as many for a task of them
RADIUS_LIST = 128  # rows of one query that are moved to the hits at a time

# Answers the queries from one place to another in a batch's order, from one of so many parts of
# the rows: (first, stop, part, parts). Returns how many of the answers are not sound.
Worker = Callable[[int, int, int, int], int]


def worker_of(engine: KernelEngine, found: Collector) -> Worker:
    return bound(*engine.kernel(found), int, int, int, int)


class DeferredQueries(NamedTuple):
    """Queries that were deferred, and what they ask for."""

    queries: Any
    k: int
    radii: np.ndarray | None = None

    @property
    def size(self) -> int:
        return int(self.queries.shape[0])

    def take(self, places: np.ndarray) -> "DeferredQueries":
        radii = None if self.radii is None else self.radii[places]
        return DeferredQueries(self.queries[places], self.k, radii)


# From a searcher and the queries that have outrun it, to the searcher that takes them over.
Fallback = Callable[["Searcher", DeferredQueries], "Searcher"]


@dataclasses.dataclass
class Handover:
    """Where the queries that outrun a searcher go, until they have cost enough to look again."""

    searcher: "Searcher"
    spent: float
    review_at: float


class _Spare(NamedTuple):
    """What a call with few queries needs, with the parts of its batch that such a call fills."""

    shape: tuple[int, int, float]  # the count of queries, k, and the cost that was planned
    batch: Batch
    worker: Worker
    queries: np.ndarray
    distances: np.ndarray
    indices: np.ndarray


def _reference(engine: KernelEngine, next_copy: np.ndarray, mask: np.ndarray) -> Reference:
    """Gather what the collector needs to verify the rows that this engine hands it."""
    space, sketch = engine.corpus.space, engine.corpus.sketch
    metric, table = space.metric, space.table
    stretch = sketch.stretch if sketch else 1.0
    return Reference(
        space.measure,
        row_bytes=table.rows.view(np.uint8),
        row_size=table.columns * table.rows.itemsize,
        curve=int(metric.curve),
        base=metric.base,
        gain=metric.gain,
        stretch=stretch * metric.stretch * (1 + metric.rounding(table.columns)),
        next_copy=next_copy,
        has_copies=len(next_copy) > 0,
        allowed=mask.view(np.uint8),
        has_mask=len(mask) > 0,
        row_cost=float(space.row_cost if engine.exhaustive else costs.verify(1, space.row_cost)),
        step_cost=float(engine.cost(1) - engine.cost(0)),
        surcharge=metric.surcharge,
    )


class Searcher:
    def __init__(
        self, engine: KernelEngine, next_copy: np.ndarray, cost: float, mask: np.ndarray = NO_MASK
    ) -> None:
        """`cost` is that of one query, in nanoseconds."""
        self.engine, self.next_copy, self.cost, self.mask = engine, next_copy, cost, mask
        self.space, self._sketch = engine.corpus.space, engine.corpus.sketch
        self.handover: Handover | None = None
        self._reference = _reference(engine, next_copy, mask)
        self._plain = self.space.plain and not self._sketch
        self._least = self.space.metric.least
        self._spares: list[_Spare] = []
        self._tallies: list[np.ndarray] | None = None

    def keep_tallies(self) -> list[np.ndarray]:
        """Return a list, which gets the tally of every worker that is made from now on."""
        self._tallies = []
        return self._tallies

    def restricted(self, mask: np.ndarray) -> "Searcher":
        """Return a searcher of the same engine that skips the rows where the mask is false."""
        return Searcher(self.engine, self.next_copy, self.cost, mask)

    def search(
        self,
        queries: Any,
        k: int,
        threads: int,
        fallback: Fallback | None = None,
        stored: bool = False,
    ) -> Answer:
        """`stored` says that the queries are the stored rows, which must not find themselves.

        Without `fallback`, no query is deferred, however long it takes.
        """
        count = queries.shape[0]
        few = 0 < count <= _FEW and (threads == 1 or count * self.cost < 2 * _LEAST_TASK)
        is_plain = few and not stored and type(queries) is np.ndarray
        if is_plain and (answer := self._search_few(queries, k, threads, fallback)):
            return self._checked(*answer, False) if self._least else answer
        found = self._search_many(queries, k, threads, fallback, stored)
        return self._checked(*found, may_be_short=not (self.engine.is_exact or fallback))

    def search_matching(self, queries: Any, k: int, threads: int, matching: Matching) -> Answer:
        """Search only the rows that match each query. A short answer ends in NO_ROW."""
        found = self._search_many(queries, k, threads, None, False, matching)
        return self._checked(*found, may_be_short=True)

    def _checked(
        self, distances: np.ndarray, indices: np.ndarray, unsound: bool, may_be_short: bool = False
    ) -> Answer:
        if unsound and not self.space.metric.may_be_infinite:
            is_filling = (indices == NO_ROW) & may_be_short
            refuse_overflow(np.where(is_filling, 0, distances), indices)
        if self._least:
            check_range(distances, indices, distances.shape[1], self._least)
        return distances, indices

    def _search_many(
        self,
        queries: Any,
        k: int,
        threads: int,
        fallback: Fallback | None,
        stored: bool,
        matching: Matching = ANY_ROW,
    ) -> tuple[np.ndarray, np.ndarray, bool]:
        """Return the distances and the rows, and whether any answer may be unsound."""
        count, unsound = queries.shape[0], False
        distances, indices = np.empty((count, k)), np.empty((count, k), np.int64)
        allowance = self.allowance(k) if fallback else math.inf
        for wave, batch in self.waves(queries, distances, indices, threads, allowance, stored):
            if matching.count:
                batch = dataclasses.replace(batch, matching=matching.take(wave))
            if not self._answer(batch, threads):
                continue
            unsound = True
            if fallback and len(late := wave.start + np.flatnonzero(batch.deferred)):
                deferred = DeferredQueries(queries[late], k + stored)
                other = fallback(self, deferred)
                answer = other._search_many(deferred.queries, deferred.k, threads, fallback, False)[
                    :2
                ]
                distances[late], indices[late] = without_own(late, *answer) if stored else answer
        return distances, indices, unsound

    def _search_few(
        self, queries: np.ndarray, k: int, threads: int, fallback: Fallback | None
    ) -> Answer | None:
        """Make one compiled call on memory that is kept for it. Give None if anything is amiss."""
        count = len(queries)
        try:
            spare = self._spares.pop()
        except IndexError:
            spare = None
        if spare is None or spare.shape != (count, k, self.cost):
            spare = self._fit_spare(spare, queries, k)
        _, batch, worker, values, distances, indices = spare
        if self._plain and queries.dtype.char in "fd":
            values[...] = queries
        else:
            batch.slacks[:] = 0
            self._load(queries, 0, batch, slice(0, count))
        if not worker(0, count, 0, 1):
            answer = distances.copy(), indices.copy()
            self._spares.append(spare)
            return answer
        all_deferred = np.count_nonzero(batch.deferred) == count and np.isfinite(values).all()
        batch.deferred.fill(0)
        self._spares.append(spare)
        if fallback and all_deferred:
            return fallback(self, DeferredQueries(queries, k)).search(queries, k, threads, fallback)
        return None

    def _fit_spare(self, spare: _Spare | None, queries: np.ndarray, k: int) -> _Spare:
        shape = len(queries), k, self.cost
        if spare and spare.shape[1:] == shape[1:]:
            batch, worker = spare.batch, spare.worker
        else:
            answers = np.empty((_FEW, k)), np.empty((_FEW, k), np.int64)
            batch = self._new_batch(queries, *answers, self.allowance(k))
            batch = dataclasses.replace(batch, unchecked=batch.query_width * self._plain)
            worker = self.worker(batch, _FEW, k)
        views = (part[: len(queries)] for part in (batch.queries, batch.distances, batch.indices))
        return _Spare(shape, batch, worker, *views)

    def allowance(self, k: int) -> float:
        """Return the nanoseconds of work after which a query is better off on another engine."""
        verifying = 8 * self._reference.row_cost * (1 + self._reference.surcharge)
        # An engine that takes queries singly searches further for more neighbours.
        filtering = 0 if self.engine.slots else self.cost / 16
        return _PATIENCE * (self.cost + k * (verifying + filtering))

    def count_work(self, queries: np.ndarray, k: int) -> np.ndarray:
        """Count the rows that these queries verify, and the engine's own work."""
        return self._tally(DeferredQueries(queries, k), math.inf)[[VERIFIED, STEPS]]

    def cost_of(self, pilots: DeferredQueries, most: float) -> float:
        """Return the mean cost of these queries, or infinity if that is over `most`."""
        tally = self._tally(pilots, most * pilots.size) / pilots.size
        verifying = (tally[VERIFIED] + tally[OTHER]) * self._reference.row_cost
        cost = self.engine.cost(tally[STEPS]) + verifying
        return float(cost) if cost < most else math.inf

    def _tally(self, pilots: DeferredQueries, budget: float) -> np.ndarray:
        """The queries run in tasks that are short enough for Ctrl-C to wait for."""
        count, by_radius = pilots.size, pilots.radii is not None
        k = RADIUS_LIST if by_radius else pilots.k
        answers = np.empty((count, k)), np.empty((count, k), np.int64)
        batch = dataclasses.replace(self._new_batch(pilots.queries, *answers, 0.0), grace=budget)
        self._load(pilots.queries, 0, batch, slice(0, count))
        if by_radius:
            batch.hints[:] = pilots.radii
        size = max(1, int(min(count, self.engine.slots, _MOST_TASK / (self.cost + 50 * k))))
        found = collector_for(self._reference, batch, size, k, hits_for(int(by_radius)))
        worker = worker_of(self.engine, found)
        for task in slices(count, size):
            worker(task.start, task.stop, 0, 1)
        return np.full(len(found.tally), math.inf) if batch.deferred.any() else found.tally

    def worker(self, batch: Batch, size: int, k: int, hits: Hits | None = None) -> Worker:
        """Make a worker for tasks of at most `size` queries."""
        found = collector_for(self._reference, batch, size if self.engine.slots else 1, k, hits)
        if self._tallies is not None:
            self._tallies.append(found.tally)
        return worker_of(self.engine, found)

    def _new_batch(
        self,
        queries: Any,
        distances: np.ndarray,
        indices: np.ndarray,
        allowance: float,
        first: int = 0,
        stored: bool = False,
    ) -> Batch:
        space, sketch, count = self.space, self._sketch, len(distances)
        values = np.empty((count, space.query_width(queries)))
        full = np.empty((count, space.point_width)) if space.point_width else values
        points = np.empty((count, sketch.width)) if sketch else full
        return Batch(
            queries=values,
            query_width=values.shape[1],
            full_points=full,
            full_width=full.shape[1],
            points=points,
            point_width=points.shape[1],
            slacks=np.zeros(count),
            hints=np.full(count, np.inf),
            order=np.arange(count, dtype=np.int32),
            first_row=first if stored else NEW,
            first_query=first,
            distances=distances,
            indices=indices,
            deferred=np.zeros(count, np.uint8),
            allowance=float(allowance),
            grace=10 * _GRACE if self.engine.slots else _GRACE,
        )

    def _load(self, source: Any, first_row: int, batch: Batch, some: slice) -> None:
        self.space.prepare(source, first_row, batch, some)
        if self._sketch:
            self._sketch.map_queries(
                batch.full_points[some], batch.points[some], batch.slacks[some]
            )

    def waves(
        self,
        queries: Any,
        distances: np.ndarray,
        indices: np.ndarray,
        threads: int,
        allowance: float,
        stored: bool,
    ) -> Iterator[tuple[slice, Batch]]:
        """Yield the queries in batches of bounded size, each loaded and put in order."""
        space, partition, (count, k) = self.space, self.engine.partition, distances.shape
        width = space.query_width(queries) + space.point_width
        most = max(_WAVE_BYTES // (8 * width + 40 + k), self.engine.slots * threads)
        for wave in slices(count, -(-count // max(1, -(-count // most)))):
            batch = self._new_batch(
                queries, distances[wave], indices[wave], allowance, wave.start, stored
            )

            def load(some: slice, first: int = wave.start, batch: Batch = batch) -> None:
                self._load(
                    queries[first + some.start : first + some.stop], first + some.start, batch, some
                )

            for_each(
                pieces(len(batch.order), width * (4 if space.point_width else 1)),
                threads if space.threaded else 1,
                load,
            )
            if partition and len(batch.order) > _FEW:
                batch.order[:] = partition.group(points_of(batch.points), batch.order, threads)[0]
            yield wave, batch

    def threads_for(self, count: int, k: int, threads: int) -> int:
        """Return as many threads as there is work enough to wake."""
        return max(1, min(threads, int(count * (self.cost + 50 * k) / _LEAST_TASK + 0.5)))

    def tasks(self, count: int, k: int, threads: int) -> list[slice]:
        """Cut a batch's order into even shares, long enough to repay a thread and no more."""
        cost = self.cost + 50 * k
        if not self.engine.slots:
            size = max(_LEAST_TASK / cost, count / (8 * threads))
            return slices(count, 1 + int(min(size, _MOST_TASK / cost / 64)))
        least = QUERIES if QUERIES * cost < 4 * _MOST_TASK else 1
        most = int(max(least, min(self.engine.slots, _LIST_BYTES // (48 * k), _MOST_TASK / cost)))
        rounds = -(-count // (most * threads))
        even = -(-count // (rounds * threads * QUERIES)) * QUERIES
        return slices(count, min(most, max(even, int(_LEAST_TASK / cost))))

    @cached_property
    def _thinned(self) -> "Searcher | None":
        rows = self.engine.rows
        engine = self.engine.thinned(sample_of(rows, len(rows) // _THINNING))
        return (
            Searcher(engine, self.next_copy, self.cost / _THINNING, self.mask) if engine else None
        )

    def _answer(self, batch: Batch, threads: int) -> int:
        """Fill in a batch's answers, and return how many are not sound.

        For a large k, a search of a sample first gives a distance within which k rows very
        likely lie. The few queries that find fewer there are run again without it.
        """
        count, k = batch.distances.shape
        if not (_HINTED_K <= k <= len(self.engine.rows) / 8 and count > _FEW and self._thinned):
            return self._run(batch, threads)
        rank = int(k / _THINNING + 3 * math.sqrt(k / _THINNING) + 1)
        sampled = dataclasses.replace(
            batch,
            distances=np.empty((count, rank)),
            indices=np.empty((count, rank), np.int64),
            deferred=np.zeros_like(batch.deferred),  # Those merely go without a hint.
        )
        self._thinned._answer(sampled, threads)
        hinted = dataclasses.replace(batch, hints=sampled.distances[:, -1].copy())
        if not self._run(hinted, threads):
            return 0
        short = (batch.distances[:, -1] == np.inf) & (batch.deferred == 0)
        again = dataclasses.replace(batch, order=batch.order[short[batch.order]])
        return (self._run(again, threads) if short.any() else 0) + int(batch.deferred.sum())

    def _run(self, batch: Batch, threads: int) -> int:
        """Answer the queries in a batch's order."""
        count, k = len(batch.order), batch.distances.shape[1]
        parts = min(threads, int(count * self.cost / _LEAST_TASK))
        if self.engine.slots and self.engine.divisible and count <= _FEW and parts > 1:
            return self._run_by_rows(batch, parts)
        tasks, unsound = self.tasks(count, k, threads), []

        def work(mine: Iterator[slice]) -> None:
            worker = self.worker(batch, tasks[0].stop, k)
            unsound.append(sum(worker(task.start, task.stop, 0, 1) for task in mine))

        share(tasks, self.threads_for(count, k, threads), work)
        return sum(unsound)

    def _run_by_rows(self, batch: Batch, parts: int) -> int:
        """Share out the rows among the threads, since the queries are too few."""
        k, queries = batch.distances.shape[1], batch.order
        distances = np.empty((parts, *batch.distances.shape))
        indices = np.empty(distances.shape, np.int64)

        def work(part: int) -> None:
            mine = dataclasses.replace(batch, distances=distances[part], indices=indices[part])
            self.worker(mine, len(queries), k)(0, len(queries), part, parts)

        for_each(range(parts), parts, work)
        batch.distances[queries], batch.indices[queries] = merge(
            list(zip(distances[:, queries], indices[:, queries], strict=True)), k
        )
        return int(((batch.distances[queries, -1] == np.inf) | batch.deferred[queries]).sum())
