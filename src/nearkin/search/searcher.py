"""Run queries through an engine: in waves, so that working memory is bounded, and on threads."""

import dataclasses
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from nearkin.search.engine import Engine, Worker
from nearkin.search.kernels.collector import NEW, Batch, Spill, collector_for
from nearkin.search.kernels.frames import points_of
from nearkin.search.kernels.tiles import QUERIES
from nearkin.search.locks import cached_property
from nearkin.search.merging import Answer, merge
from nearkin.search.partition import sample_of
from nearkin.search.space import Space
from nearkin.search.threads import for_each, pieces, share, slices
from nearkin.search.validation import refuse_overflow

NO_MASK = np.empty(0, bool)
_WAVE_BYTES = 2**25
_LIST_BYTES = 2**24  # for one thread's lists of neighbours
_LEAST_TASK = 5e5  # nanoseconds that are worth waking a thread for
_MOST_TASK = 2e8  # and that Ctrl-C can wait for
_FEW = 16  # queries that need no ordering
_THINNING = 16
_HINTED_K = 24


class _Spare(NamedTuple):
    """What a call with few queries needs, with the parts of its batch that such a call fills."""

    shape: tuple[int, int]
    batch: Batch
    worker: Worker
    queries: np.ndarray
    distances: np.ndarray
    indices: np.ndarray


class Searcher:
    def __init__(
        self,
        space: Space,
        engine: Engine,
        next_copy: np.ndarray,
        cost: float,
        mask: np.ndarray = NO_MASK,
    ) -> None:
        """`cost` is that of one query, in nanoseconds."""
        self.space, self.engine, self.cost, self._next_copy = space, engine, cost, next_copy
        self._reference = space.reference(
            next_copy, engine.sketch.stretch if engine.sketch else 1.0, mask
        )
        self._mask = mask
        self._plain = space.plain and not engine.sketch
        self._spares: list[_Spare] = []

    def among(self, mask: np.ndarray) -> "Searcher":
        """The same engine, skipping the rows where the mask is false."""
        return Searcher(self.space, self.engine, self._next_copy, self.cost, mask)

    def search(self, queries: Any, k: int, threads: int, *, stored: bool = False) -> Answer:
        """`stored` says that the queries are the stored rows, which must not find themselves."""
        count = queries.shape[0]
        few = 0 < count <= _FEW and (threads == 1 or count * self.cost < 2 * _LEAST_TASK)
        plain = not stored and type(queries) is np.ndarray
        if few and plain and (answer := self._search_few(queries, k)):
            return answer
        distances, indices = np.empty((count, k)), np.empty((count, k), np.int64)
        for wave, batch in self.waves(queries, distances, indices, threads, stored=stored):
            if self._answer(batch, threads) and self.space.metric.norm is not None:
                refuse_overflow(batch.distances, batch.indices, wave.start)
        return distances, indices

    def _search_few(self, queries: np.ndarray, k: int) -> Answer | None:
        """One compiled call on memory that is kept between calls. None if anything is amiss."""
        count = len(queries)
        try:
            spare = self._spares.pop()
        except IndexError:
            spare = None
        if spare is None or spare.shape != (count, k):
            spare = self._fit_spare(spare, queries, k)
        _, batch, worker, values, distances, indices = spare
        if self._plain and queries.dtype.char in "fd":
            values[...] = queries
        else:
            batch.slacks[:] = 0
            self._load(queries, 0, batch, slice(0, count))
        answer = None if worker(0, count, 0, 1) else (distances.copy(), indices.copy())
        self._spares.append(spare)
        return answer

    def _fit_spare(self, spare: _Spare | None, queries: np.ndarray, k: int) -> _Spare:
        count = len(queries)
        if spare and spare.shape[1] == k:
            batch, worker = spare.batch, spare.worker
        else:
            batch = self._new_batch(queries, np.empty((_FEW, k)), np.empty((_FEW, k), np.int64))
            batch = dataclasses.replace(batch, unchecked=batch.query_width * self._plain)
            worker = self.worker(batch, _FEW, k)
        views = (part[:count] for part in (batch.queries, batch.distances, batch.indices))
        return _Spare((count, k), batch, worker, *views)

    def count_work(self, queries: np.ndarray, k: int) -> np.ndarray:
        """How many rows these queries verify, and the engine's own count of its work."""
        count = len(queries)
        batch = self._new_batch(queries, np.empty((count, k)), np.empty((count, k), np.int64))
        self._load(queries, 0, batch, slice(0, count))
        found = collector_for(self._reference, batch, count, k)
        self.engine.worker(found)(0, count, 0, 1)
        return found.tally

    def worker(self, batch: Batch, size: int, k: int, spill: Spill | None = None) -> Worker:
        """For tasks of at most `size` queries."""
        slots = size if self.engine.slots else 1
        return self.engine.worker(collector_for(self._reference, batch, slots, k, spill))

    def _new_batch(
        self, queries: Any, distances: np.ndarray, indices: np.ndarray, first_row: int = NEW
    ) -> Batch:
        space, sketch, count = self.space, self.engine.sketch, len(distances)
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
            first_row=first_row,
            distances=distances,
            indices=indices,
        )

    def _load(self, source: Any, first_row: int, batch: Batch, some: slice) -> None:
        self.space.prepare(source, first_row, batch, some)
        if self.engine.sketch:
            self.engine.sketch.map_queries(
                batch.full_points[some], batch.points[some], batch.slacks[some]
            )

    def waves(
        self,
        queries: Any,
        distances: np.ndarray,
        indices: np.ndarray,
        threads: int,
        *,
        stored: bool,
    ) -> Iterator[tuple[slice, Batch]]:
        """The queries in batches of bounded size, each loaded and put in order."""
        space, partition, (count, k) = self.space, self.engine.partition, distances.shape
        width = space.query_width(queries) + space.point_width
        most = max(_WAVE_BYTES // (8 * width + 40 + k), self.engine.slots * threads)
        for wave in slices(count, -(-count // max(1, -(-count // most)))):
            batch = self._new_batch(
                queries, distances[wave], indices[wave], wave.start if stored else NEW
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
        """As many as there is work enough to wake."""
        return max(1, min(threads, int(count * (self.cost + 50 * k) / _LEAST_TASK + 0.5)))

    def tasks(self, count: int, k: int, threads: int) -> list[slice]:
        """Runs of a batch's order: even shares, long enough to repay a thread and no more."""
        cost = self.cost + 50 * k
        if not self.engine.slots:
            size = max(_LEAST_TASK / cost, count / (8 * threads))
            return slices(count, 1 + int(min(size, _MOST_TASK / cost / 64)))
        most = int(max(QUERIES, min(self.engine.slots, _LIST_BYTES // (48 * k), _MOST_TASK / cost)))
        rounds = -(-count // (most * threads))
        even = -(-count // (rounds * threads * QUERIES)) * QUERIES
        return slices(count, min(most, max(even, int(_LEAST_TASK / cost))))

    @cached_property
    def _thinned(self) -> "Searcher | None":
        rows = self.engine.rows
        engine = self.engine.thinned(sample_of(rows, len(rows) // _THINNING))
        return (
            Searcher(self.space, engine, self._next_copy, self.cost / _THINNING, self._mask)
            if engine
            else None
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
            batch, distances=np.empty((count, rank)), indices=np.empty((count, rank), np.int64)
        )
        self._thinned._answer(sampled, threads)
        hinted = dataclasses.replace(batch, hints=sampled.distances[:, -1].copy())
        if not self._run(hinted, threads):
            return 0
        again = batch.order[batch.distances[batch.order, -1] == np.inf]
        return self._run(dataclasses.replace(batch, order=again), threads)

    def _run(self, batch: Batch, threads: int) -> int:
        """Answer the queries in a batch's order."""
        count, k = len(batch.order), batch.distances.shape[1]
        parts = min(threads, int(count * self.cost / _LEAST_TASK))
        if self.engine.slots and count <= _FEW and parts > 1:
            return self._run_by_rows(batch, parts)
        tasks, unsound = self.tasks(count, k, threads), []

        def work(mine: Iterator[slice]) -> None:
            worker = self.worker(batch, tasks[0].stop, k)
            unsound.append(sum(worker(task.start, task.stop, 0, 1) for task in mine))

        share(tasks, self.threads_for(count, k, threads), work)
        return sum(unsound)

    def _run_by_rows(self, batch: Batch, parts: int) -> int:
        """Too few queries to share out: each thread takes them all through some of the rows."""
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
        return int((batch.distances[queries, -1] == np.inf).sum())
