"""Filter sparse rows through each column's list of the rows that have a value in it.

A sum of terms over all columns is the row's own sum, plus the query's, less a correction from
the columns that they share. Only those are read.
"""

import enum
import math

import numpy as np

from nearkin.search.kernels.collector import (
    STEPS,
    Collector,
    allow,
    begin,
    finish,
    has_outrun,
    reach,
)
from nearkin.search.kernels.compiler import helper, kernel
from nearkin.search.kernels.frames import EDGE
from nearkin.search.kernels.ordering import rough_kth, sift
from nearkin.search.kernels.structs import Callback, Pointer, Struct, call
from nearkin.search.kernels.vectors import (
    Vector,
    bits,
    load,
    lowest_bit,
    maximum,
    minimum,
    splat,
    store,
)

GROUP = 32


class Key(enum.IntEnum):
    """What the rows are filtered by."""

    SUM = 0
    SQUARES = 1
    JACCARD = 2  # on ones, where the sum counts the columns that differ


class Postings(Struct):
    """Points in float32, scaled so that a typical value is about 1, and clamped at EDGE."""

    key: Key
    scale: float
    count: int  # of rows
    columns: Pointer  # those that have a list, in order, if there are too many to list them all
    column_count: int  # of those; -1 if every column has a list
    starts: Pointer  # of each list
    rows: Pointer
    values: Pointer
    sizes: Pointer  # at most each row's own sum; NaN for a row that is left out, or for filling
    longest: int  # the most values in a row


class Pass(Struct):
    """One thread's state."""

    postings: Postings
    found: Collector
    verify: Callback
    shared: Pointer  # by row: half the correction
    lowers: Pointer
    rows: Pointer
    room: int
    chosen_lowers: Pointer
    chosen: Pointer


@helper
def _list_of(postings: Postings, column: int) -> tuple[int, int]:
    """Where a column's list starts and stops."""
    if postings.column_count < 0:
        return postings.starts[column], postings.starts[column + 1]
    low, high = 0, postings.column_count
    while low < high:
        middle = (low + high) >> 1
        low, high = (middle + 1, high) if postings.columns[middle] < column else (low, middle)
    listed = low < postings.column_count and postings.columns[low] == column
    return postings.starts[low], postings.starts[low + listed]


@helper
def _share(run: Pass, query: Pointer) -> float:
    """Add up what each row shares with the query, and return at most the query's own sum."""
    postings, size, count = run.postings, 0.0, np.int64(query[0])
    for i in range(count):
        start, stop = _list_of(postings, np.int64(query[2 + 2 * i]))
        run.found.tally[STEPS] += stop - start
        value = np.float32(minimum(maximum(query[3 + 2 * i] * postings.scale, -EDGE), EDGE))
        size += float(value * value if postings.key == Key.SQUARES else abs(value))
        for place in range(start, stop):
            other = postings.values[place]
            if postings.key == Key.SQUARES:
                run.shared[postings.rows[place]] += other * value
            else:
                run.shared[postings.rows[place]] += (
                    abs(other) + abs(value) - abs(other - value)
                ) * np.float32(0.5)
    return size * (1 - (minimum(count, postings.longest) + 16) * 2.0**-22) - 2.0**-100


@helper
def _lowers(run: Pass, start: int, size: float) -> Vector:
    """The keys of a group of rows. Those that are sums leave out the query's own."""
    shared = load(run.shared + start, GROUP)
    sums = load(run.postings.sizes + start, GROUP) - shared * 2
    if run.postings.key != Key.JACCARD:
        return sums
    differing = sums + size
    return differing / maximum(splat(np.float32(1), GROUP), differing + shared)


@helper
def _limit(run: Pass, size: float) -> float:
    gap = reach(run.found, 0, run.found.bounds[0]) * run.postings.scale
    if run.postings.key == Key.JACCARD:
        return gap * (1 + 2.0**-20)
    return (gap * gap if run.postings.key == Key.SQUARES else gap) * (1 + 2.0**-20) - size


@helper
def _settle(run: Pass, held: int, size: float) -> float:
    """Verify the most promising rows, then those that are still in reach. Returns the limit."""
    waiting, chosen, above = (run.lowers, run.rows), (run.chosen_lowers, run.chosen), -math.inf
    limit = rough_kth(run.lowers, held, run.found.k + 1) if held else 0.0
    for _ in range(2):
        call(run.verify, (0, run.chosen, sift(waiting, held, above, limit, chosen)))
        above, limit = limit, _limit(run, size)
    return limit


@kernel
def search_postings(run: Pass, first: int, stop: int, part: int, parts: int) -> int:
    postings, found, unsound = run.postings, run.found, 0
    for position in range(first, stop):
        query = found.batch.order[position]
        begin(found, 0, query)
        if not allow(found, 1):
            unsound += finish(found, 0)
            continue
        size = _share(run, found.batch.queries + query * found.batch.query_width)
        limit, held = _limit(run, size), 0
        for start in range(0, postings.count, GROUP):
            lowers = _lowers(run, start, size)
            store(run.shared + start, splat(np.float32(0), GROUP))
            hits = bits(lowers <= limit)
            if hits:
                store(run.chosen_lowers, lowers)
            while hits:
                lane, hits = lowest_bit(hits), hits & (hits - 1)
                run.lowers[held] = run.chosen_lowers[lane]
                run.rows[held] = start + lane
                held = held + 1
            if held > run.room or start + GROUP >= postings.count:
                # A query that is given up still runs to the end, which clears what it shares.
                limit = -math.inf if has_outrun(found) else _settle(run, held, size)
                held = 0
        unsound += finish(found, 0)
    return unsound
