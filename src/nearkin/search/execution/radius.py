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
from nearkin.search.execution.searcher import RADIUS_LIST, Demand, Relief, Searcher
from nearkin.search.kernels.collector import MOST_CREDITED, Batch, Spill, spill_for
from nearkin.search.kernels.ordering import STRIDE, sorts_for
from nearkin.search.kernels.spills import Runs, count_spill, place_spill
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
    relief: Relief | None = None,
    *,
    stored: bool,
    by_row: bool,
) -> RadiusNeighbors:
    """`relief` and `stored` are as for `Searcher.search`."""
    offsets = np.zeros(len(radii) + 1, np.int64)
    spills: list[tuple[int, Spill]] = []
    _search(searcher, Demand(queries, USUAL_K, radii), threads, relief, stored, spills)
    counting = threads if sum(spill.capacity for _, spill in spills) > 2**18 else 1
    for_each(spills, counting, lambda each: launch(count_spill, each[1], offsets[1 + each[0] :]))
    found = _place(spills, np.cumsum(offsets), by_row=by_row, threads=threads)
    if least := searcher.space.metric.least:
        check_range(found.distances, found.indices, found.offsets, least)
    return found


def _search(
    searcher: Searcher,
    demand: Demand,
    threads: int,
    relief: Relief | None,
    stored: bool,
    spills: list[tuple[int, Spill]],
) -> None:
    """Add the rows that are found to `spills`, each with the number of its batch's first query."""
    assert demand.radii is not None
    nothing = np.empty((demand.size, 0))
    allowance = searcher.allowance(USUAL_K) if relief else math.inf
    waves = searcher.waves(
        demand.queries, nothing, nothing.astype(np.int64), threads, allowance, stored
    )
    check_size = functools.cache(lambda: _check_likely_size(searcher, demand))
    for wave, batch in waves:
        batch.hints[:] = demand.radii[wave]
        _collect(searcher, batch, wave.start, spills, threads, check_size)
        if relief and len(late := wave.start + np.flatnonzero(batch.deferred)):
            deferred, known = demand.take(late), len(spills)
            _search(relief(searcher, deferred), deferred, threads, relief, False, spills)
            spills[known:] = [
                (0, _renumbered(spill, late[first:], stored)) for first, spill in spills[known:]
            ]


def _check_likely_size(searcher: Searcher, demand: Demand) -> None:
    """Refuse an answer that a sample shows to be far beyond memory, before memory is filled."""
    if demand.size < 16 * _SAMPLE or 16 * demand.size * len(searcher.engine.rows) < free_memory():
        return
    queries, _, radii = demand.take(sample_of(np.arange(demand.size), _SAMPLE))
    assert radii is not None
    found = search_radius(searcher, queries, radii, 1, stored=False, by_row=True)
    # Unless the sample is a freak, a quarter of the queries find as many as its median does.
    least = int(np.median(np.diff(found.offsets)) * demand.size / 4)
    check_fits(16 * least, f"over {least:,} rows within the radius")


def _renumbered(spill: Spill, numbers: np.ndarray, stored: bool) -> Spill:
    """Give a spill's queries these numbers. If they are `stored` rows, leave out their own."""
    queries = numbers.astype(np.int32)[spill.queries]
    kept = (queries != spill.rows) if stored else slice(None)
    queries, rows, distances = queries[kept], spill.rows[kept], spill.distances[kept]
    return Spill(len(queries), spill.used, queries, rows, distances)


def _place(
    spills: list[tuple[int, Spill]], offsets: np.ndarray, *, by_row: bool, threads: int
) -> RadiusNeighbors:
    """Each spill comes with the number of its batch's first query."""
    total, ends, longest = int(offsets[-1]), offsets.copy(), int(np.diff(offsets).max(initial=0))
    check_fits(16 * total, f"the {total:,} rows within the radius")
    distances = np.empty(total + STRIDE)[:total]
    indices = np.empty(total + STRIDE, np.int64)[:total]

    def place(mine: Iterator[tuple[int, Spill]]) -> None:
        runs = Runs(sorts_for(longest), by_row, offsets, ends, distances, indices)
        for first_query, spill in mine:
            place_spill(spill, runs, first_query)

    share(spills, threads if total > 2**13 else 1, place)
    return RadiusNeighbors(offsets, distances, indices)


def _collect(
    searcher: Searcher,
    batch: Batch,
    first_query: int,
    spills: list[tuple[int, Spill]],
    threads: int,
    check_size: Callable[[], None],
) -> None:
    """Add each task's rows to `spills`. One that overflows its room is run again with enough.

    `check_size` is called where a task finds very many.
    """
    tasks = searcher.tasks(len(batch.order), RADIUS_LIST, threads)

    def work(mine: Iterator[slice]) -> None:
        room, worker = _FIRST_ROOM, None
        for task in mine:
            while True:
                if not worker:
                    so_far = sum(
                        done.capacity for _, done in spills
                    )  # the result is as large again
                    check_fits(
                        16 * (so_far + 2 * room),
                        f"the first {so_far + room:,} rows within the radius",
                    )
                    spill = spill_for(room)
                    worker = searcher.worker(batch, tasks[0].stop, RADIUS_LIST, spill)
                start = int(spill.used[0])
                worker(task.start, task.stop, 0, 1)
                stop = int(spill.used[0])
                if stop - start > MOST_CREDITED / 2:
                    check_size()
                if stop <= room:
                    break
                batch.deferred[batch.order[task]] = 0
                room, worker = max(2 * room, (stop - start) * min(len(tasks), 2)), None
            parts = {
                name: getattr(spill, name)[start:stop] for name in ("queries", "rows", "distances")
            }
            filled = dataclasses.replace(spill, capacity=stop - start, **parts)
            spills.append((first_query, filled))
            if min(room, MOST_CREDITED) - stop < 2 * (stop - start):
                room, worker = min(2 * room, max(2**22, 4 * (stop - start))), None

    share(tasks, searcher.threads_for(len(batch.order), USUAL_K, threads), work)


def nearest_first(found: RadiusNeighbors) -> RadiusNeighbors:
    """Sort each query's rows by distance, and equal distances by row."""
    offsets, total = found.offsets, len(found.indices)
    counts = np.diff(offsets)
    owners = np.repeat(np.arange(len(counts), dtype=np.int32), counts)
    spill = Spill(
        total, np.empty(0, np.int64), owners, found.indices.astype(np.int32), found.distances
    )
    return _place([(0, spill)], offsets, by_row=False, threads=1)
