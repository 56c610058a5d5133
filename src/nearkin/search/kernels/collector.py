"""Where every engine hands its candidates: verify them, and keep the k nearest of each query.

This is the home of the tie rule. Equal distances go to the lower row.

It also meters the work. A query that outruns its allowance is deferred, for another engine to
answer, so that no call of a kernel takes much longer than was planned.
"""

import dataclasses
import enum
import math
from typing import Any

import numpy as np

from nearkin.search.kernels.compiler import helper, kernel
from nearkin.search.kernels.ordering import STRIDE, Sorts, sort_pairs, sorts_for
from nearkin.search.kernels.structs import Callback, Pointer, Struct, call
from nearkin.search.kernels.vectors import bits, load, lowest_bit, maximum, minimum, prefetch

NO_ROW = 2**31 - 1
NEW = -(2**40)  # the `first_row` of queries that are not stored rows
AT_ONCE = 64  # rows measured against one bound
# The tally counts rows verified, the engine's own steps, and other work in rows' worth.
VERIFIED, STEPS, OTHER = range(3)
# The meter holds whether the queries in hand have outrun it, how many have done so in a row, how
# many more to defer untried, and how many hits there were before them.
_OUTRUN, _STREAK, _UNTRIED, _HITS_BEFORE = range(4)
_MOST_UNTRIED = 2000
MOST_CREDITED = 2**22  # hits in one buffer that earn credit


class BoundCurve(enum.IntEnum):
    """How a distance limits the straight-line gap between two rows' points."""

    STRAIGHT = 0
    ROOT = 1
    ARC = 2
    PRODUCT = 3


class Reference(Struct):
    measure: Callback
    row_bytes: Pointer  # the stored rows, to prefetch them
    row_size: int
    curve: int
    base: float  # of BoundCurve.PRODUCT, as is the next
    gain: float
    stretch: float
    next_copy: Pointer  # the next higher row that is equal to each, or NO_ROW
    has_copies: int
    allowed: Pointer  # by row: whether it may be a neighbour
    has_mask: int
    row_cost: float  # of verifying a row, in nanoseconds
    step_cost: float  # of a step of the engine's
    surcharge: int  # for each row that the formula has to measure in full


class Matching(Struct):
    """Labels that a row must share with a query, and then labels that it must not."""

    rows: Pointer  # [row, label]
    queries: Pointer  # [query, label]
    count: int  # of each one's labels
    shared: int  # how many of them must be equal

    def take(self, some: Any) -> "Matching":
        return dataclasses.replace(self, queries=self.queries[some]) if self.count else self


ANY_ROW = Matching(np.empty(0, np.int32), np.empty(0, np.int32), 0, 0)


class Batch(Struct):
    """Queries, and the place for their answers."""

    queries: Pointer  # as the reference distance takes them
    query_width: int
    full_points: Pointer  # before any sketch
    full_width: int
    points: Pointer  # as the filters take them
    point_width: int
    slacks: Pointer  # how far rounding may have moved each point
    hints: Pointer  # no row beyond this distance is wanted
    order: Pointer  # near queries next to each other
    first_row: int  # the row that query 0 is, and must not find; or NEW
    distances: Pointer
    indices: Pointer
    deferred: Pointer  # by query: whether it was given up, and has no answer yet
    allowance: float  # nanoseconds of work for each query
    grace: float  # the most that one thread can have saved up
    matching: Matching = ANY_ROW
    first_query: int = 0  # the place of query 0 among all that were asked
    unchecked: int = 0  # columns of a query that may not be finite


class Hits(Struct):
    """Where a radius search leaves its rows. Past `capacity` they are only counted."""

    capacity: int
    used: Pointer
    queries: Pointer
    rows: Pointer
    distances: Pointer


def hits_for(capacity: int) -> Hits:
    queries, rows = np.empty((2, capacity), np.int32)
    return Hits(capacity, np.zeros(1, np.int64), queries, rows, np.empty(capacity))


_NO_HITS = hits_for(0)


class Collector(Struct):
    """One thread's lists of the best rows so far, for a few queries, each in a slot."""

    reference: Reference
    batch: Batch
    k: int
    capacity: int  # of one list
    distances: Pointer
    rows: Pointer
    queries: Pointer  # by slot, from here on
    held: Pointer
    in_order: Pointer  # how many of those held
    bounds: Pointer  # the k-th distance when the list was last sorted
    last_rows: Pointer  # and the k-th row
    measured: Pointer  # the distances of some rows, and then that of the last row verified
    sorts: Sorts
    hits: Hits  # if it has any capacity, all rows within the hint go there, however many
    tally: Pointer
    meter: Pointer
    ceiling: Pointer  # the cost of the tally at which the queries in hand are given up


@helper
def _spent(found: Collector) -> float:
    """A radius search earns credit for each row that it finds."""
    useful = minimum(found.hits.used[0], MOST_CREDITED)
    rows = found.tally[VERIFIED] + found.tally[OTHER] - 4 * useful * (1 + found.reference.surcharge)
    return rows * found.reference.row_cost + found.tally[STEPS] * found.reference.step_cost


@helper
def allow(found: Collector, count: int) -> bool:
    """Grant the next queries their allowance, and say whether they are worth trying.

    Near queries come together, so after a run of deferred ones, twice as many are not tried.
    """
    meter = found.meter
    meter[_HITS_BEFORE] = found.hits.used[0]
    meter[_STREAK] = meter[_STREAK] + count if meter[_OUTRUN] else count
    if meter[_UNTRIED] > 0:
        meter[_UNTRIED] -= count
        return False
    meter[_OUTRUN] = 0
    spent = _spent(found)
    saved = minimum(maximum(found.ceiling[0] - spent, 0.0), found.batch.grace)
    found.ceiling[0] = spent + saved + count * found.batch.allowance
    return True


@helper
def has_outrun(found: Collector) -> bool:
    """Once this is true, `finish` defers the queries in hand, so an engine may stop anywhere."""
    meter = found.meter
    if not meter[_OUTRUN] and _spent(found) > found.ceiling[0]:
        meter[_OUTRUN] = 1
        meter[_UNTRIED] = minimum(2 * (meter[_STREAK] - 1), _MOST_UNTRIED)
    return meter[_OUTRUN] != 0


@helper
def defer_if_short(found: Collector, slot: int) -> None:
    """Have `finish` defer a query that has fewer than k rows, and no other."""
    found.meter[_OUTRUN] = found.held[slot] < found.k


@helper
def begin(found: Collector, slot: int, query: int) -> None:
    batch = found.batch
    found.queries[slot], found.held[slot], found.in_order[slot] = query, 0, 0
    found.bounds[slot], found.last_rows[slot] = batch.hints[query], NO_ROW


@helper
def is_allowed(found: Collector, slot: int, row: int) -> bool:
    allowed = found.reference.has_mask == 0 or found.reference.allowed[row] != 0
    matching = found.batch.matching
    for label in range(matching.count):
        own = matching.queries[found.queries[slot] * matching.count + label]
        allowed &= (matching.rows[row * matching.count + label] == own) == (label < matching.shared)
    return allowed


@helper
def may_skip(found: Collector) -> bool:
    """Whether an engine gains by dropping rows that are not allowed.

    A row that stands for its copies is left for the collector to judge.
    """
    is_filtered = found.reference.has_mask != 0 or found.batch.matching.count != 0
    return is_filtered and found.reference.has_copies == 0


@helper
def keep_allowed(found: Collector, slot: int, keys: Pointer, rows: Pointer, count: int) -> int:
    """Move the allowed rows to the front with their keys, and return how many they are."""
    kept = 0
    for i in range(count):
        keys[kept], rows[kept] = keys[i], rows[i]
        kept += is_allowed(found, slot, rows[kept])
    return kept


@helper
def reach(found: Collector, slot: int, distance: float) -> float:
    """How far from the query's point the point of a row within `distance` of it can lie."""
    gap = maximum(distance, 2.0**-1000)
    if found.reference.curve == BoundCurve.ROOT:
        gap = math.sqrt(gap)
    elif found.reference.curve == BoundCurve.PRODUCT and gap < math.inf:
        length = found.batch.queries[(found.queries[slot] + 1) * found.batch.query_width - 1]
        gap = math.sqrt(
            maximum(found.reference.base + found.reference.gain * (distance / length), 0.0)
        )
    elif found.reference.curve == BoundCurve.ARC:
        gap = minimum(gap, 2.0) if gap > 3 else gap * (1 - gap * gap * (1 / 24 - gap * gap / 1920))
    return gap * found.reference.stretch + found.batch.slacks[found.queries[slot]]


@helper
def _trim(found: Collector, slot: int) -> None:
    """Sort a list, cut it to k, and tighten the bound; or else move it to the hits."""
    distances, rows = found.distances + slot * found.capacity, found.rows + slot * found.capacity
    held, hits = found.held[slot], found.hits
    if hits.capacity:
        used = hits.used[0]
        for i in range(minimum(held, hits.capacity - used)):
            hits.queries[used + i], hits.rows[used + i] = found.queries[slot], rows[i]
            hits.distances[used + i] = distances[i]
        hits.used[0], found.held[slot] = used + held, 0
        return
    sort_pairs(found.sorts, distances, rows, held, found.in_order[slot])
    kept = found.held[slot] = found.in_order[slot] = minimum(held, found.k)
    if kept == found.k:
        found.bounds[slot], found.last_rows[slot] = distances[kept - 1], rows[kept - 1]


@kernel
def verify(found: Collector, slot: int, candidates: Pointer, count: int) -> None:
    """Measure rows that the query has not met before, and keep those that may be wanted."""
    reference, k = found.reference, found.k
    distances, rows = found.distances + slot * found.capacity, found.rows + slot * found.capacity
    query = found.batch.queries + found.queries[slot] * found.batch.query_width
    own = found.batch.first_row + found.queries[slot]
    found.tally[VERIFIED] += count
    while count > 0:
        bound, last, held = found.bounds[slot], found.last_rows[slot], found.held[slot]
        # Until there is a bound every row is kept, so take just enough for a first one.
        some = minimum(minimum(count, AT_ONCE), AT_ONCE if bound < math.inf else 2 * k + 4)
        call(reference.measure, (query, candidates, some, bound, found.measured))
        for i in range(some if reference.surcharge else 0):
            found.tally[OTHER] += reference.surcharge * (found.measured[i] < math.inf)
        hits = bits(load(found.measured, AT_ONCE) <= bound) if some == AT_ONCE else (1 << some) - 1
        while hits:
            i, hits = lowest_bit(hits), hits & (hits - 1)
            distance, row, copies = found.measured[i], candidates[i], 0
            while True:
                wanted = (distance < bound) | ((distance == bound) & (row < last))
                distances[held], rows[held] = distance, row
                allowed = is_allowed(found, slot, row)
                held += wanted & (row != own) & allowed
                if not reference.has_copies:
                    break
                if held + AT_ONCE + STRIDE >= found.capacity:
                    found.held[slot] = held
                    _trim(found, slot)
                    bound, last, held = found.bounds[slot], found.last_rows[slot], found.held[slot]
                row, copies = reference.next_copy[row], copies + allowed
                if not wanted or row == NO_ROW or (copies > k and not found.hits.capacity):
                    break
                if not allowed:
                    found.tally[OTHER] += 1
                    if has_outrun(found):
                        break
        found.held[slot] = held
        if held > k + (k >> 2) or held >= k > found.in_order[slot]:
            _trim(found, slot)
        candidates, count = candidates + some, count - some
        found.measured[AT_ONCE] = found.measured[some - 1]


@helper
def finish(found: Collector, slot: int) -> bool:
    """Write the answer out, filled up with NO_ROW at infinity if it is short.

    Returns whether it is unsound: it is deferred, reaches infinity, or its query was not finite.
    """
    deferred = found.meter[_OUTRUN] != 0
    if deferred:
        found.batch.deferred[found.queries[slot]] = 1
        found.held[slot] = found.in_order[slot] = 0
    if found.held[slot] > found.in_order[slot]:
        _trim(found, slot)
    if found.hits.capacity:
        if deferred:
            found.hits.used[0] = found.meter[_HITS_BEFORE]
        return deferred
    source, target, held = slot * found.capacity, found.queries[slot] * found.k, found.held[slot]
    distance = 0.0
    for i in range(found.k):
        distance = found.distances[source + i] if i < held else math.inf
        found.batch.distances[target + i] = distance
        found.batch.indices[target + i] = found.rows[source + i] if i < held else NO_ROW
    query, zero = found.batch.queries + found.queries[slot] * found.batch.query_width, 0.0
    for column in range(found.batch.unchecked):
        zero += query[column] * 0
    return zero != 0 or distance == math.inf


@helper
def expect_query(batch: Batch, query: int, k: int) -> None:
    """Queries are taken out of order, so their memory is seldom in cache unless asked for."""
    prefetch(batch.points + query * batch.point_width)
    prefetch(batch.points + ((query + 1) * batch.point_width - 1))
    prefetch(batch.queries + query * batch.query_width)
    prefetch(batch.hints + query)
    prefetch(batch.slacks + query)
    for place in range(0, minimum(k, 32) + 7, 8):
        prefetch(batch.distances + (query * k + place))
        prefetch(batch.indices + (query * k + place))


@helper
def expect_row(found: Collector, row: int) -> None:
    prefetch(found.reference.row_bytes + row * found.reference.row_size)


def collector_for(
    reference: Reference, batch: Batch, slots: int, k: int, hits: Hits | None = None
) -> Collector:
    capacity = k + k // 4 + AT_ONCE + 2 * STRIDE + 1
    # One block, with a gap at each end, so that no other thread writes to these cache lines.
    state = np.zeros(5 * slots + 24, np.int64)
    queries, held, in_order, last_rows, bounds = state[16:-8].reshape(5, slots)
    ceiling = state[15:16].view(np.float64)
    ceiling[0] = math.inf
    return Collector(
        reference,
        batch,
        k,
        capacity,
        distances=np.empty(slots * capacity),
        rows=np.empty(slots * capacity, np.int64),
        queries=queries,
        held=held,
        in_order=in_order,
        bounds=bounds.view(np.float64),
        last_rows=last_rows,
        measured=np.empty(AT_ONCE + 1),
        sorts=sorts_for(capacity),
        hits=hits or _NO_HITS,
        tally=state[8:11],
        meter=state[11:15],
        ceiling=ceiling,
    )


def verifier(found: Collector) -> Callback:
    return Callback(verify, found, int, np.int32, int)
