"""Find every row within a distance of each query."""

import dataclasses
from collections.abc import Iterator
from typing import Any

import numpy as np

from nearkin.search.kernels.collector import Batch, Spill, spill_for
from nearkin.search.kernels.ordering import STRIDE, sorts_for
from nearkin.search.kernels.spills import Runs, count_spill, place_spill
from nearkin.search.kernels.structs import launch
from nearkin.search.merging import RadiusNeighbors
from nearkin.search.searcher import Searcher
from nearkin.search.threads import share
from nearkin.search.validation import check_fits

USUAL_K = 30  # for planning
_LIST = 128  # rows of one query that are spilled at a time
_FIRST_ROOM = 2**16


def search_radius(
    searcher: Searcher, queries: Any, radii: np.ndarray, threads: int, *, stored: bool, by_row: bool
) -> RadiusNeighbors:
    offsets = np.zeros(len(radii) + 1, np.int64)
    spills: list[tuple[int, Spill]] = []
    nothing = np.empty((len(radii), 0))
    for wave, batch in searcher.waves(
        queries, nothing, nothing.astype(np.int64), threads, stored=stored
    ):
        batch.hints[:] = radii[wave]
        _collect(searcher, batch, wave.start, offsets[1:][wave], spills, threads)
    return _place(spills, np.cumsum(offsets), by_row=by_row, threads=threads)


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
    counts: np.ndarray,
    spills: list[tuple[int, Spill]],
    threads: int,
) -> None:
    """Add each task's rows to `spills`. One that overflows its room is run again with enough."""
    tasks = searcher.tasks(len(counts), _LIST, threads)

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
                    worker = searcher.worker(batch, tasks[0].stop, _LIST, spill)
                start = int(spill.used[0])
                worker(task.start, task.stop, 0, 1)
                stop = int(spill.used[0])
                if stop <= room:
                    break
                room, worker = max(2 * room, (stop - start) * min(len(tasks), 2)), None
            parts = {
                name: getattr(spill, name)[start:stop] for name in ("queries", "rows", "distances")
            }
            filled = dataclasses.replace(spill, capacity=stop - start, **parts)
            launch(count_spill, filled, counts)
            spills.append((first_query, filled))
            if room - stop < 2 * (stop - start):
                room, worker = min(2 * room, max(2**22, 4 * (stop - start))), None

    share(tasks, searcher.threads_for(len(counts), USUAL_K, threads), work)


def nearest_first(found: RadiusNeighbors) -> RadiusNeighbors:
    """Sort each query's rows by distance, and equal distances by row."""
    offsets, total = found.offsets, len(found.indices)
    counts = np.diff(offsets)
    owners = np.repeat(np.arange(len(counts), dtype=np.int32), counts)
    spill = Spill(
        total, np.empty(0, np.int64), owners, found.indices.astype(np.int32), found.distances
    )
    return _place([(0, spill)], offsets, by_row=False, threads=1)
