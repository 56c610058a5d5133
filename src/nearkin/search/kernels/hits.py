"""Turn the rows that a radius search has found, in any order, into one sorted run per query."""

import numpy as np

from nearkin.search.kernels.collector import Hits
from nearkin.search.kernels.compiler import helper, kernel
from nearkin.search.kernels.ordering import Sorts, sort_pairs
from nearkin.search.kernels.structs import Pointer, Struct
from nearkin.search.kernels.vectors import reinterpret


class Runs(Struct):
    sorts: Sorts
    by_row: int  # rather than by distance
    offsets: Pointer
    ends: Pointer  # of each query's run so far
    distances: Pointer
    indices: Pointer


@kernel
def count_hits(hits: Hits, counts: Pointer) -> None:
    for i in range(hits.capacity):
        counts[hits.queries[i]] += 1


@helper
def _sort_run(runs: Runs, start: int, count: int) -> None:
    distances, rows = runs.distances + start, runs.indices + start
    for i in range(
        count if runs.by_row else 0
    ):  # the row becomes the key, and carries the distance
        distances[i], rows[i] = rows[i], reinterpret(distances[i], np.int64)
    sort_pairs(runs.sorts, distances, rows, count, 0)
    for i in range(count if runs.by_row else 0):
        distances[i], rows[i] = reinterpret(rows[i], np.float64), np.int64(distances[i])


@kernel
def place_hits(hits: Hits, runs: Runs, first_query: int) -> None:
    """One buffer holds all the rows of each of its queries."""
    for i in range(hits.capacity):
        query = first_query + hits.queries[i]
        place = runs.ends[query]
        runs.distances[place], runs.indices[place] = hits.distances[i], hits.rows[i]
        runs.ends[query] = place + 1
        if place + 1 == runs.offsets[query + 1]:
            _sort_run(runs, runs.offsets[query], place + 1 - runs.offsets[query])
