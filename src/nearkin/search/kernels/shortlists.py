"""For each query, the rows with the least estimates so far, and those too close to call.

A list is cut at points that depend only on what it was given, so it is the same on every CPU.
"""

import math

import numpy as np

from nearkin.search.kernels.compiler import helper, kernel
from nearkin.search.kernels.ordering import (
    STRIDE,
    Sorts,
    count_within,
    rough_kth,
    sift,
    sort_pairs,
    sorts_for,
)
from nearkin.search.kernels.structs import Callback, Pointer, Struct, call
from nearkin.search.kernels.vectors import maximum, minimum


class Shortlists(Struct):
    rank: int  # A list keeps at least so many entries. A row may be there twice.
    room: int  # A longer list must be trimmed before more is added.
    capacity: int  # of one list
    keys: Pointer  # estimates of squared distances
    rows: Pointer
    held: Pointer  # by slot, from here on
    limits: Pointer  # No greater key is wanted.
    doubts: Pointer  # how far two estimates of a distance can be in the wrong order
    marks: Pointer  # a bit for each row, all clear between uses
    sorts: Sorts
    wide_keys: Pointer  # as the sorts take them
    wide_rows: Pointer


@helper
def clear(lists: Shortlists, slot: int, doubt: float) -> None:
    lists.held[slot], lists.limits[slot], lists.doubts[slot] = 0, math.inf, doubt


@helper
def mark(marks: Pointer, row: int) -> bool:
    """Set a row's bit, and say whether it was clear."""
    word, bit = marks[row >> 6], 1 << (row & 63)
    marks[row >> 6] = word | bit
    return (word & bit) == 0


@helper
def offer(lists: Shortlists, in_order: Callback, slot: int, key: float, row: int) -> None:
    """Add one row, if it is within the limit."""
    if key <= lists.limits[slot]:
        place = slot * lists.capacity + lists.held[slot]
        lists.keys[place], lists.rows[place] = key, row
        lists.held[slot] += 1
        if lists.held[slot] > lists.room:
            trim(lists, in_order, slot)


@helper
def with_doubt(key: float, doubt: float) -> float:
    """The greatest key that may still belong to a row as near as this key's."""
    distance = math.sqrt(maximum(np.float64(key), 0.0)) + doubt
    return maximum(distance * distance, key)


@kernel
def put_in_order(lists: Shortlists, slot: int) -> None:
    """Sort a list, with each row once."""
    keys, rows, count = lists.keys + slot * lists.capacity, lists.rows + slot * lists.capacity, 0
    for i in range(lists.held[slot]):
        lists.wide_keys[count], lists.wide_rows[count] = keys[i], rows[i]
        count += mark(lists.marks, rows[i])
    sort_pairs(lists.sorts, lists.wide_keys, lists.wide_rows, count, 0)
    for i in range(count):
        keys[i], rows[i] = lists.wide_keys[i], lists.wide_rows[i]
        lists.marks[rows[i] >> 6] = 0
    lists.held[slot] = count


@helper
def trim(lists: Shortlists, in_order: Callback, slot: int) -> None:
    """Tighten a list's limit, and drop what is over it. `in_order` runs `put_in_order`."""
    pairs = (lists.keys + slot * lists.capacity, lists.rows + slot * lists.capacity)
    limit = with_doubt(rough_kth(pairs[0], lists.held[slot], lists.rank), lists.doubts[slot])
    lists.limits[slot] = minimum(lists.limits[slot], limit)
    lists.held[slot] = sift(pairs, lists.held[slot], -math.inf, lists.limits[slot], pairs)
    most = lists.room * 3 // 4
    if lists.held[slot] > most:  # The codes can tell few of these apart, so doubt is given up.
        call(in_order, (slot,))
        if lists.held[slot] > most:
            lists.held[slot], lists.limits[slot] = most, pairs[0][most - 1]


@helper
def close(lists: Shortlists, in_order: Callback, slot: int) -> None:
    """Sort a list, to which nothing more is added."""
    if lists.held[slot] > lists.rank + STRIDE:
        trim(lists, in_order, slot)
    call(in_order, (slot,))


@helper
def keep_nearest(lists: Shortlists, slot: int, k: int) -> None:
    """Cut a closed list to the rows that may be among its k nearest."""
    keys = lists.keys + slot * lists.capacity
    if lists.held[slot] > k:
        limit = with_doubt(keys[k - 1], lists.doubts[slot])
        lists.held[slot] = count_within(keys, lists.held[slot], limit)


def shortlists_for(slots: int, rank: int, at_once: int, row_count: int) -> Shortlists:
    """`at_once` is the most that is added to a list before its length is looked at."""
    room = 2 * rank + 32
    capacity = room + at_once + STRIDE
    return Shortlists(
        rank,
        room,
        capacity,
        keys=np.empty(slots * capacity, np.float32),
        rows=np.empty(slots * capacity, np.int32),
        held=np.empty(slots, np.int32),
        limits=np.empty(slots, np.float32),
        doubts=np.empty(slots, np.float32),
        marks=np.zeros(row_count // 64 + 1, np.int64),
        sorts=sorts_for(capacity),
        wide_keys=np.empty(capacity),
        wide_rows=np.empty(capacity, np.int64),
    )


def ordering(lists: Shortlists) -> Callback:
    return Callback(put_in_order, lists, int)
