"""Run queries through an engine: in waves, so that working memory is bounded, and on threads."""

import dataclasses
import functools
import math
from collections.abc import Iterator

import numpy as np

from nearkin.search.engine import Engine, Worker
from nearkin.search.kernels.collector import NEW, Batch, collector_for
from nearkin.search.partition import sample_of
from nearkin.search.space import Space, points_of
from nearkin.search.threads import for_each, share, slices

Answer = tuple[np.ndarray, np.ndarray]

_WAVE_BYTES = 2**25
_LIST_BYTES = 2**24  # for one thread's lists of neighbours
_LEAST_TASK = 1e5  # nanoseconds that are worth waking a thread for
_MOST_TASK = 2e8  # and that Ctrl-C can wait for
_FEW = 16  # queries that need no ordering
_THINNING = 16
_HINTED_K = 24


class Searcher:
    def __init__(self, space: Space, engine: Engine, next_copy: np.ndarray, cost: float) -> None:
        self.space, self.engine, self.cost, self._next_copy = space, engine, cost, next_copy
        self._reference = space.reference(
            next_copy, engine.sketch.stretch if engine.sketch else 1.0
        )
        self._as_given = not (space.metric.factors or engine.sketch)
        self._spares: list[tuple[int, Batch, Worker]] = []

    def search(
        self,
        queries: np.ndarray,
        k: int,
        threads: int,
        *,
        stored: bool = False,
    ) -> Answer:
        """`stored` says that the queries are the stored rows, which must not find themselves."""
        count = len(queries)
        if (
            0 < count <= _FEW
            and not stored
            and (threads == 1 or count * self.cost < 2 * _LEAST_TASK)
            and (answer := self._search_few(queries, k))
        ):
            return answer
        distances, indices = np.empty((count, k)), np.empty((count, k), np.int64)
        most = max(
            _WAVE_BYTES // (8 * self.space.query_width + 40 + k), self.engine.slots * threads
        )
        for wave in slices(count, -(-count // max(1, -(-count // most)))):
            batch = self.new_batch(distances[wave], indices[wave], wave.start if stored else NEW)
            self.load(batch, queries[wave], wave.start, threads)
            if self.engine.partition and len(batch.order) > _FEW:
                batch.order[:] = self.engine.partition.group(
                    points_of(batch.points), batch.order, threads
                )[0]
            if self._answer(batch, threads):
                query, place = np.argwhere(batch.distances == np.inf)[0]
                raise ValueError(
                    f"the distance from query {wave.start + query} to row {batch.indices[query, place]} "
                    "is too large for float64"
                )
        return distances, indices

    def count_work(self, queries: np.ndarray, k: int) -> np.ndarray:
        """How many rows these queries verify, and the engine's own count of its work."""
        count = len(queries)
        batch = self.new_batch(np.empty((count, k)), np.empty((count, k), np.int64), NEW)
        self.load(batch, queries, 0, 1)
        found = collector_for(self._reference, batch, count)
        self.engine.worker(found)(0, count, 0, 1)
        return found.tally

    def _search_few(self, queries: np.ndarray, k: int) -> Answer | None:
        """One compiled call on memory that is kept between calls. None if anything is amiss."""
        try:
            spare_k, batch, worker = self._spares.pop()
        except IndexError:
            spare_k = 0
        if spare_k != k:
            batch = self.new_batch(np.empty((_FEW, k)), np.empty((_FEW, k), np.int64), NEW)
            batch = dataclasses.replace(batch, unchecked=self.space.columns * self._as_given)
            worker = self.engine.worker(
                collector_for(self._reference, batch, _FEW if self.engine.slots else 1)
            )
        count = len(queries)
        if self._as_given and queries.dtype.char in "fd":
            batch.queries[:count] = queries
        else:
            self.load(batch, queries, 0, 1)
        unsound = worker(0, count, 0, 1)
        answer = batch.distances[:count].copy(), batch.indices[:count].copy()
        self._spares.append((k, batch, worker))
        return None if unsound else answer

    def new_batch(self, distances: np.ndarray, indices: np.ndarray, first_row: int) -> Batch:
        space, sketch, count = self.space, self.engine.sketch, len(distances)
        points = queries = np.empty((count, space.query_width))
        if sketch or space.metric.embed:
            points = np.empty((count, sketch.width if sketch else space.points.columns))
        slacks, hints = np.full(count, space.metric.slack), np.full(count, np.inf)
        order = np.arange(count, dtype=np.int32)
        return Batch(
            queries,
            queries.shape[1],
            points,
            points.shape[1],
            slacks,
            hints,
            order,
            first_row,
            distances,
            indices,
        )

    def load(self, batch: Batch, source: np.ndarray, first_row: int, threads: int) -> None:
        def load(some: slice) -> None:
            self.space.prepare(
                source[some], first_row + some.start, batch.queries[some], batch.points[some]
            )
            if self.engine.sketch:
                self.engine.sketch.map_queries(
                    batch.queries[some], batch.points[some], batch.slacks[some]
                )

        for_each(slices(len(source), self.space.piece), threads, load)

    @functools.cached_property
    def _thinned(self) -> "Searcher | None":
        rows = self.engine.rows
        engine = self.engine.thinned(sample_of(rows, len(rows) // _THINNING))
        return engine and Searcher(self.space, engine, self._next_copy, self.cost / _THINNING)

    def _answer(self, batch: Batch, threads: int) -> int:
        """Fill in a batch's answers, and return how many are not sound.

        For a large k, a search of a sample first gives a distance within which k rows very
        likely lie. The few queries that find fewer there are run again without it.
        """
        count, k = batch.distances.shape
        if not (_HINTED_K <= k <= len(self.engine.rows) / 8 and count > _FEW and self._thinned):
            return self.run(batch, count, threads)
        rank = int(k / _THINNING + 3 * math.sqrt(k / _THINNING) + 1)
        sampled = dataclasses.replace(
            batch, distances=np.empty((count, rank)), indices=np.empty((count, rank), np.int64)
        )
        self._thinned._answer(sampled, threads)
        hinted = dataclasses.replace(batch, hints=sampled.distances[:, -1].copy())
        if not self.run(hinted, count, threads):
            return 0
        again = batch.order[batch.distances[batch.order, -1] == np.inf]
        return self.run(dataclasses.replace(batch, order=again), len(again), threads)

    def run(self, batch: Batch, count: int, threads: int) -> int:
        """Answer the queries in a batch's order."""
        engine, k = self.engine, batch.distances.shape[1]
        cost = self.cost + 50 * k
        if engine.slots and count <= _FEW and threads > 1 and count * self.cost > 2 * _LEAST_TASK:
            return self._run_by_rows(
                batch, count, min(threads, int(count * self.cost / _LEAST_TASK))
            )
        if engine.slots:
            most = int(max(6, min(engine.slots, _LIST_BYTES // (48 * k), _MOST_TASK / cost)))
            rounds = -(-count // (most * threads))
            size = min(
                most, count, max(-(-count // (rounds * threads * 6)) * 6, int(_LEAST_TASK / cost))
            )
        else:
            size = 1 + int(
                min(max(_LEAST_TASK / cost, count / (8 * threads)), _MOST_TASK / cost / 64)
            )
        unsound = []

        def work(tasks: Iterator[slice]) -> None:
            found = collector_for(self._reference, batch, size if engine.slots else 1)
            worker = engine.worker(found)
            unsound.append(sum(worker(task.start, task.stop, 0, 1) for task in tasks))

        share(slices(count, size), threads, work)
        return sum(unsound)

    def _run_by_rows(self, batch: Batch, count: int, parts: int) -> int:
        """Too few queries to share out: each thread takes all of them through a part of the rows."""
        k, queries = batch.distances.shape[1], batch.order[:count]
        distances = np.empty((parts, *batch.distances.shape))
        indices = np.empty(distances.shape, np.int64)

        def work(part: int) -> None:
            mine = dataclasses.replace(batch, distances=distances[part], indices=indices[part])
            self.engine.worker(collector_for(self._reference, mine, count))(0, count, part, parts)

        for_each(range(parts), parts, work)
        batch.distances[queries], batch.indices[queries] = merge(
            distances[:, queries], indices[:, queries], k
        )
        return int((batch.distances[queries, -1] == np.inf).sum())


def merge(distances: np.ndarray, indices: np.ndarray, k: int) -> Answer:
    """The k nearest of several partial answers, each of shape (queries, k)."""
    distances, indices = np.hstack(list(distances)), np.hstack(list(indices))
    order = np.lexsort((indices, distances))[:, :k]
    return np.take_along_axis(distances, order, 1), np.take_along_axis(indices, order, 1)
