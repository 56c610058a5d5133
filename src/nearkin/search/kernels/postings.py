"""Filter sparse rows through each column's list of the rows that have a value in it.

A sum of terms over all columns is the row's own sum, plus the query's, less a correction from
the columns that they share. Only those are read.
"""

import math

import numpy as np

from nearkin.search.kernels.collector import Collector, begin, finish, reach
from nearkin.search.kernels.compiler import helper, kernel
from nearkin.search.kernels.frames import EDGE, Norm
from nearkin.search.kernels.ordering import rough_kth, sift
from nearkin.search.kernels.structs import Callback, Pointer, Struct, call
from nearkin.search.kernels.vectors import bits, load, lowest_bit, maximum, minimum, splat, store

GROUP = 32


class Postings(Struct):
    """Points in float32, scaled so that a typical value is about 1, and clamped at EDGE."""

    norm: Norm
    scale: float
    count: int  # of rows
    starts: Pointer  # of each column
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
def _share(run: Pass, query: Pointer) -> float:
    """Add up what each row shares with the query, and return at most the query's own sum."""
    postings, size, count = run.postings, 0.0, np.int64(query[0])
    for i in range(count):
        column = np.int64(query[2 + 2 * i])
        value = np.float32(minimum(maximum(query[3 + 2 * i] * postings.scale, -EDGE), EDGE))
        size += float(value * value if postings.norm == Norm.SQUARES else abs(value))
        for place in range(postings.starts[column], postings.starts[column + 1]):
            other = postings.values[place]
            if postings.norm == Norm.SQUARES:
                run.shared[postings.rows[place]] += other * value
            else:
                run.shared[postings.rows[place]] += (
                    abs(other) + abs(value) - abs(other - value)
                ) * np.float32(0.5)
    return size * (1 - (minimum(count, postings.longest) + 16) * 2.0**-22) - 2.0**-100


@helper
def _limit(run: Pass, size: float) -> float:
    gap = reach(run.found, 0, run.found.bounds[0]) * run.postings.scale
    return (gap * gap if run.postings.norm == Norm.SQUARES else gap) * (1 + 2.0**-20) - size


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
        size = _share(run, found.batch.queries + query * found.batch.query_width)
        limit, held = _limit(run, size), 0
        for start in range(0, postings.count, GROUP):
            lowers = load(postings.sizes + start, GROUP) - load(run.shared + start, GROUP) * 2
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
                limit, held = _settle(run, held, size), 0
        unsound += finish(found, 0)
    return unsound
