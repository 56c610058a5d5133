"""Choose each row's links, and walk along them towards a query."""

import math

import numpy as np

from nearkin.search.kernels.centres import Ranker, place_of
from nearkin.search.kernels.collector import STEPS
from nearkin.search.kernels.compiler import helper, kernel
from nearkin.search.kernels.estimates import Coded, Focus, estimate, expect_codes, focus_on
from nearkin.search.kernels.shortlists import (
    Shortlists,
    clear,
    close,
    keep_nearest,
    mark,
    offer,
    with_doubt,
)
from nearkin.search.kernels.structs import Callback, Pointer, Struct, call
from nearkin.search.kernels.vectors import maximum, minimum, prefetch, reinterpret

DEGREE = 48  # Each row has so many places for links. A place that is spare holds the row itself.
SEEDS = 16  # rows of each cell from which a walk starts
_STRIDES = 2  # rows whose links are followed at once, so that their memory is fetched together
_AHEAD = 8  # rows


class Pruner(Struct):
    coded: Coded
    focus: Focus
    starts: Pointer  # of each row's candidates
    candidates: Pointer
    lists: Shortlists
    in_order: Callback
    slack: float
    most: int
    links: Pointer  # [row, DEGREE]


@helper
def _is_covered(pruner: Pruner, row: int, key: float, links: Pointer, count: int) -> bool:
    """Say whether a linked row is so near to this one that a walk would reach it from there."""
    focus_on(pruner.focus, pruner.coded, row)
    for i in range(count):
        if pruner.slack * estimate(pruner.focus, pruner.coded, links[i], links[i]) < key:
            return True
    return False


@kernel
def prune(pruner: Pruner, first: int, stop: int) -> None:
    """Link each row to its nearest candidates in different directions, as Vamana does."""
    coded, lists, candidates = pruner.coded, pruner.lists, pruner.candidates
    for row in range(first, stop):
        focus_on(pruner.focus, coded, row)
        clear(lists, 0, 0.0)
        end = pruner.starts[row + 1]
        for i in range(pruner.starts[row], end):
            key = estimate(pruner.focus, coded, candidates[i], candidates[minimum(i + 4, end - 1)])
            if candidates[i] != row:
                offer(lists, pruner.in_order, 0, key, candidates[i])
        close(lists, pruner.in_order, 0)
        links, count = pruner.links + row * DEGREE, 0
        for i in range(lists.held[0]):
            if count < pruner.most and not _is_covered(
                pruner, lists.rows[i], lists.keys[i], links, count
            ):
                links[count] = lists.rows[i]
                count += 1
        for i in range(count, DEGREE):
            links[i] = row


class Walker(Struct):
    """One thread's state."""

    ranker: Ranker  # which holds the coded queries
    rank: Callback
    slots: Pointer  # 0, 1, 2 and so on
    seeds: Pointer  # [cell, SEEDS]
    coded: Coded
    links: Pointer
    focus: Focus
    effort: float
    doubt: float  # in a query's steps
    depth: int  # rows that are wanted
    lists: Shortlists
    in_order: Callback
    hidden: Pointer  # by query, a row that its walk must do without
    hides: int
    marks: Pointer  # a bit for each row that has been met, all clear between walks
    met: Pointer  # those rows, in order
    frontier: Pointer  # a heap of the rows whose links are yet to follow, each under its key
    tally: Pointer


@helper
def _push(heap: Pointer, size: int, key: float, row: int) -> None:
    """The bits of floats from 0 up are in their order."""
    entry = np.int64(reinterpret(maximum(key, np.float32(0)), np.int32)) << 32 | row
    while size and heap[(size - 1) >> 1] > entry:
        heap[size], size = heap[(size - 1) >> 1], (size - 1) >> 1
    heap[size] = entry


@helper
def _pop(heap: Pointer, size: int) -> int:
    """`size` is what the heap has afterwards."""
    row, entry, hole = heap[0] & 0xFFFFFFFF, heap[size], 0
    while 2 * hole + 1 < size:
        child = 2 * hole + 1
        child += heap[child + 1] < heap[child]
        if heap[child] >= entry:
            break
        heap[hole], hole = heap[child], child
    heap[hole] = entry
    return row


@helper
def _meet(walker: Walker, rows: Pointer, count: int, met: int) -> int:
    """Add the new ones to those met, and return how many that makes."""
    for i in range(count):
        walker.met[met] = rows[i]
        met += mark(walker.marks, rows[i])
    return met


@helper
def _kth_key(walker: Walker, slot: int) -> float:
    """Tighten a list's limit, and return the key at its depth."""
    lists = walker.lists
    close(lists, walker.in_order, slot)
    if lists.held[slot] < walker.depth:
        return math.inf
    keep_nearest(lists, slot, walker.depth)
    key = lists.keys[slot * lists.capacity + walker.depth - 1]
    lists.limits[slot] = minimum(lists.limits[slot], with_doubt(key, lists.doubts[slot]))
    return maximum(np.float64(key), 0.0)


@helper
def _walk(walker: Walker, slot: int, scored: int, met: int) -> int:
    """Go on from the rows that were met but not yet scored, and return how many are met in all.

    The r-th row's links are followed if its squared distance is over the k-th nearest's by a share
    of at most effort / (4 sqrt(r)). So a walk is longer where many rows are about as near.
    """
    coded, lists, heap = walker.coded, walker.lists, walker.frontier
    kth = reach = math.inf
    waiting = followed = 0
    while True:
        for i in range(scored, met):
            prefetch(coded.steps + walker.met[i])
            prefetch(coded.squares + walker.met[i])
            if i < scored + _AHEAD:
                expect_codes(coded, walker.met[i])
        nearest = math.inf
        for i in range(scored, met):
            row = walker.met[i]
            key = estimate(walker.focus, coded, row, walker.met[minimum(i + _AHEAD, met - 1)])
            offer(lists, walker.in_order, slot, key, row)
            if key <= reach:
                _push(heap, waiting, key, row)
                prefetch(walker.links + row * DEGREE)
                waiting, nearest = waiting + 1, minimum(nearest, key)
        kth = _kth_key(walker, slot) if nearest < kth else kth
        reach = kth * (1 + walker.effort / (4 * math.sqrt(followed + 1)))
        scored, before = met, followed
        while waiting and followed < before + _STRIDES:
            if reinterpret(np.int32(heap[0] >> 32), np.float32) > reach:
                break
            waiting, followed = waiting - 1, followed + 1
            met = _meet(walker, walker.links + _pop(heap, waiting) * DEGREE, DEGREE, met)
        if followed == before:
            return met
        for line in range(0, DEGREE if waiting else 0, 16):
            prefetch(walker.links + ((heap[0] & 0xFFFFFFFF) * DEGREE + line))


@kernel
def walk_graph(walker: Walker, queries: Pointer, count: int) -> None:
    """Fill the shortlists of these queries of a batch, which are coded in the first slots."""
    ranker = walker.ranker
    for slot in range(count):
        call(walker.rank, (walker.slots + slot, 1))
        home = place_of(ranker.distances, ranker.stride, ranker.nearest[0])
        focus_on(walker.focus, ranker.coded, slot)
        clear(walker.lists, slot, walker.doubt * ranker.coded.steps[slot])
        hidden = _meet(walker, walker.hidden + queries[slot] * walker.hides, walker.hides, 0)
        met = _meet(walker, walker.seeds + home * SEEDS, SEEDS, hidden)
        met = _walk(walker, slot, hidden, met)
        walker.tally[STEPS] += met
        for i in range(met):
            walker.marks[walker.met[i] >> 6] = 0
