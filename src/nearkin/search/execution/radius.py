"""Find every row within a distance of each query."""

import dataclasses
import functools
import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from nearkin.runtime.limits import free_memory
from nearkin.runtime.threads import for_each, share
from nearkin.search.engines.partition import sample_of
from nearkin.search.execution.searcher import RADIUS_LIST, DeferredQueries, Fallback, Searcher
from nearkin.search.kernels.collector import MOST_CREDITED, Batch, Hits, hits_for
from nearkin.search.kernels.hits import Runs, count_hits, place_hits
from nearkin.search.kernels.ordering import STRIDE, sorts_for
from nearkin.search.kernels.structs import launch
from nearkin.search.results import RadiusNeighbors
from nearkin.search.validation import check_fits, check_range

USUAL_K = 30  # for planning
_FIRST_ROOM = 2**16
_SAMPLE = 24  # queries


def search_radius(
    searcher: Searcher,
    queries: Any,
    radii: np.ndarray,
    threads: int,
    fallback: Fallback | None = None,
    *,
    stored: bool,
    by_row: bool,
) -> RadiusNeighbors:
    """`fallback` and `stored` are as for `Searcher.search`."""
    offsets = np.zeros(len(radii) + 1, np.int64)
    buffers: list[tuple[int, Hits]] = []
    _search(searcher, DeferredQueries(queries, USUAL_K, radii), threads, fallback, stored, buffers)
    counting = threads if sum(hits.capacity for _, hits in buffers) > 2**18 else 1
    for_each(buffers, counting, lambda each: launch(count_hits, each[1], offsets[1 + each[0] :]))
    found = _place(buffers, np.cumsum(offsets), by_row=by_row, threads=threads)
    if least := searcher.space.metric.least:
        check_range(found.distances, found.indices, found.offsets, least)
    return found


def _search(
    searcher: Searcher,
    asked: DeferredQueries,
    threads: int,
    fallback: Fallback | None,
    stored: bool,
    buffers: list[tuple[int, Hits]],
) -> None:
    """Add the rows that are found to `buffers`, each with the number of its batch's first query."""
    assert asked.radii is not None
    nothing = np.empty((asked.size, 0))
    allowance = searcher.allowance(USUAL_K) if fallback else math.inf
    waves = searcher.waves(
        asked.queries, nothing, nothing.astype(np.int64), threads, allowance, stored
    )
    check_size = functools.cache(lambda: _check_likely_size(searcher, asked))
    for wave, batch in waves:
        batch.hints[:] = asked.radii[wave]
        _collect(searcher, batch, wave.start, buffers, threads, check_size)
        if fallback and len(late := wave.start + np.flatnonzero(batch.deferred)):
            deferred, known = asked.take(late), len(buffers)
            _search(fallback(searcher, deferred), deferred, threads, fallback, False, buffers)
            buffers[known:] = [
                (0, _renumbered(hits, late[first:], stored)) for first, hits in buffers[known:]
            ]


def _check_likely_size(searcher: Searcher, asked: DeferredQueries) -> None:
    """Refuse an answer that a sample shows to be far beyond memory, before memory is filled."""
    if asked.size < 16 * _SAMPLE or 16 * asked.size * len(searcher.engine.rows) < free_memory():
        return
    queries, _, radii = asked.take(sample_of(np.arange(asked.size), _SAMPLE))
    assert radii is not None
    found = search_radius(searcher, queries, radii, 1, stored=False, by_row=True)
    # Unless the sample is a freak, a quarter of the queries find as many as its median does.
    least = int(np.median(np.diff(found.offsets)) * asked.size / 4)
    check_fits(16 * least, f"over {least:,} rows within the radius")


def _renumbered(hits: Hits, numbers: np.ndarray, stored: bool) -> Hits:
    """Give a buffer's queries these numbers. If they are `stored` rows, leave out their own."""
    queries = numbers.astype(np.int32)[hits.queries]
    kept = (queries != hits.rows) if stored else slice(None)
    queries, rows, distances = queries[kept], hits.rows[kept], hits.distances[kept]
    return Hits(len(queries), hits.used, queries, rows, distances)


def _place(
    buffers: list[tuple[int, Hits]], offsets: np.ndarray, *, by_row: bool, threads: int
) -> RadiusNeighbors:
    """Each buffer comes with the number of its batch's first query."""
    total, ends, longest = int(offsets[-1]), offsets.copy(), int(np.diff(offsets).max(initial=0))
    check_fits(16 * total, f"the {total:,} rows within the radius")
    distances = np.empty(total + STRIDE)[:total]
    indices = np.empty(total + STRIDE, np.int64)[:total]

    def place(mine: Iterator[tuple[int, Hits]]) -> None:
        runs = Runs(sorts_for(longest), by_row, offsets, ends, distances, indices)
        for first_query, hits in mine:
            place_hits(hits, runs, first_query)

    share(buffers, threads if total > 2**13 else 1, place)
    return RadiusNeighbors(offsets, distances, indices)


def _collect(
    searcher: Searcher,
    batch: Batch,
    first_query: int,
    buffers: list[tuple[int, Hits]],
    threads: int,
    check_size: Callable[[], None],
) -> None:
    """Add each task's rows to `buffers`. One that overflows its room is run again with enough.

    `check_size` is called where a task finds very many.
    """
    tasks = searcher.tasks(len(batch.order), RADIUS_LIST, threads)

    def work(mine: Iterator[slice]) -> None:
        room, worker = _FIRST_ROOM, None
        for task in mine:
            while True:
                if not worker:
                    so_far = sum(
                        done.capacity for _, done in buffers
                    )  # the result is as large again
                    check_fits(
                        16 * (so_far + 2 * room),
                        f"the first {so_far + room:,} rows within the radius",
                    )
                    hits = hits_for(room)
                    worker = searcher.worker(batch, tasks[0].stop, RADIUS_LIST, hits)
                start = int(hits.used[0])
                worker(task.start, task.stop, 0, 1)
                stop = int(hits.used[0])
                if stop - start > MOST_CREDITED / 2:
                    check_size()
                if stop <= room:
                    break
                batch.deferred[batch.order[task]] = 0
                room, worker = max(2 * room, (stop - start) * min(len(tasks), 2)), None
            parts = {
                name: getattr(hits, name)[start:stop] for name in ("queries", "rows", "distances")
            }
            filled = dataclasses.replace(hits, capacity=stop - start, **parts)
            buffers.append((first_query, filled))
            if min(room, MOST_CREDITED) - stop < 2 * (stop - start):
                room, worker = min(2 * room, max(2**22, 4 * (stop - start))), None

    share(tasks, searcher.threads_for(len(batch.order), USUAL_K, threads), work)


def nearest_first(found: RadiusNeighbors) -> RadiusNeighbors:
    """Sort each query's rows by distance, and equal distances by row."""
    offsets, total = found.offsets, len(found.indices)
    counts = np.diff(offsets)
    owners = np.repeat(np.arange(len(counts), dtype=np.int32), counts)
    hits = Hits(
        total, np.empty(0, np.int64), owners, found.indices.astype(np.int32), found.distances
    )
    return _place([(0, hits)], offsets, by_row=False, threads=1)
