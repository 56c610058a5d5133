"""Sorting and rough selection, with few branches that depend on the data."""

import math

import numpy as np

from nearkin.search.kernels.compiler import helper, kernel
from nearkin.search.kernels.cpu import LANES
from nearkin.search.kernels.structs import Callback, Pointer, Struct, call
from nearkin.search.kernels.vectors import (
    Vector,
    bits,
    compressed,
    convert,
    count_bits,
    lane_numbers,
    largest,
    load,
    maximum,
    minimum,
    smallest,
    splat,
    store,
    total,
    where,
)

STRIDE = 16  # every list here has this much room after its end
_FEW = 320 * LANES  # pairs times new pairs, up to which `sort_few` is the faster
_DOUBLES = LANES // 2


Pairs = tuple[Pointer, Pointer]  # float32 keys and int32 rows


class Sorter(Struct):
    distances: Pointer
    rows: Pointer
    buckets: Pointer  # twice as many as pairs, and two


@helper
def _copy_back(sorter: Sorter, distances: Pointer, rows: Pointer, count: int) -> None:
    for i in range(count):
        distances[i], rows[i] = sorter.distances[i], sorter.rows[i]


@kernel
def sort_few(sorter: Sorter, distances: Pointer, rows: Pointer, count: int, in_order: int) -> None:
    """A pair's place is the number of pairs that come before it. The first are `in_order`."""
    for start in range(0, count, _DOUBLES):
        own, own_rows = load(distances + start, _DOUBLES), load(rows + start, _DOUBLES)
        known = 1 if start + _DOUBLES <= in_order else 0
        ranks = (convert(lane_numbers(_DOUBLES), np.int64) + start) * known
        for i in range(in_order * known, count):
            ranks = where(
                (own > distances[i]) | ((own == distances[i]) & (own_rows > rows[i])),
                ranks + 1,
                ranks,
            )
        store(sorter.buckets + start, ranks)
    for i in range(count):
        sorter.distances[sorter.buckets[i]], sorter.rows[sorter.buckets[i]] = distances[i], rows[i]
    _copy_back(sorter, distances, rows, count)


@kernel
def sort_many(sorter: Sorter, distances: Pointer, rows: Pointer, count: int) -> None:
    """Deal the pairs into buckets by distance, then Shell-sort as far as a bucket reaches."""
    low, high, starts = math.inf, -math.inf, sorter.buckets
    for i in range(count):
        low, high = minimum(low, distances[i]), maximum(high, distances[i])
        starts[2 * i + 1] = starts[2 * i + 2] = 0
    scale, last = 2 * count / (high - low), 2.0 * count - 1
    for i in range(count):
        place = (distances[i] - low) * scale
        starts[int(place if place < last else last) + 1] += 1  # NaN goes last too
    starts[0] = fullest = 0
    for bucket in range(2 * count):
        fullest = maximum(fullest, starts[bucket + 1])
        starts[bucket + 1] += starts[bucket]
    for i in range(count):
        place = (distances[i] - low) * scale
        bucket = int(place if place < last else last)
        sorter.distances[starts[bucket]], sorter.rows[starts[bucket]] = distances[i], rows[i]
        starts[bucket] += 1
    _copy_back(sorter, distances, rows, count)
    gap = 1
    while 16 * gap < fullest:
        gap = 3 * gap + 1
    while gap:
        for i in range(gap, count):
            distance, row, hole = distances[i], rows[i], i
            while hole >= gap and (
                distances[hole - gap] > distance
                or (distances[hole - gap] == distance and rows[hole - gap] > row)
            ):
                distances[hole], rows[hole] = distances[hole - gap], rows[hole - gap]
                hole -= gap
            distances[hole], rows[hole] = distance, row
        gap //= 3


class Sorts(Struct):
    few: Callback
    many: Callback


def sorts_for(longest: int) -> Sorts:
    room = longest + STRIDE
    sorter = Sorter(np.empty(room), np.empty(room, np.int64), np.empty(2 * room, np.int64))
    pairs = (np.float64, np.int64, int)
    return Sorts(Callback(sort_few, sorter, *pairs, int), Callback(sort_many, sorter, *pairs))


@helper
def sort_pairs(sorts: Sorts, distances: Pointer, rows: Pointer, count: int, in_order: int) -> None:
    """Sort by distance, and equal distances by row. The first pairs are already `in_order`."""
    if count * (count - in_order) <= _FEW:
        call(sorts.few, (distances, rows, count, in_order))
    else:
        call(sorts.many, (distances, rows, count))


@helper
def count_within(keys: Pointer, count: int, limit: float) -> int:
    """How many of the float32 keys do not exceed `limit`."""
    below = splat(np.int32(0), LANES)
    for start in range(0, count, LANES):
        within = (load(keys + start, LANES) <= limit) & (lane_numbers(LANES) < count - start)
        below = where(within, below + 1, below)
    return total(below)


@helper
def rough_kth(keys: Pointer, count: int, k: int) -> float:
    """A value that at least k of the finite float32 keys, and seldom many more, do not exceed."""
    store(keys + count, splat(np.float32(math.nan), STRIDE))
    lows = highs = splat(keys[0], STRIDE)
    for start in range(0, count, STRIDE):
        some = load(keys + start, STRIDE)
        lows, highs = minimum(some, lows), maximum(some, highs)
    low, high = smallest(lows), largest(highs)
    for _ in range(20):
        middle, counts = (low + high) * np.float32(0.5), splat(np.int32(0), STRIDE)
        for start in range(0, count, STRIDE):
            counts = where(load(keys + start, STRIDE) <= middle, counts + 1, counts)
        below = total(counts)
        low, high = (middle, high) if below < k else (low, middle)
        if k <= below <= k + (k >> 3) + 1:
            break
    return np.float64(high)


@helper
def append(keys: Pointer, rows: Pointer, new_keys: Vector, new_rows: Vector, mask: Vector) -> int:
    """Write the lanes inside `mask`, and return how many. A whole vector is overwritten."""
    store(keys, compressed(new_keys, mask))
    store(rows, compressed(new_rows, mask))
    return count_bits(bits(mask))


@helper
def sift(source: Pairs, count: int, above: float, limit: float, target: Pairs) -> int:
    """Copy the pairs whose key is over `above` and at most `limit`, in place if need be."""
    kept = 0
    for start in range(0, count, LANES):
        keys = load(source[0] + start, LANES)
        wanted = (keys > above) & (keys <= limit) & (lane_numbers(LANES) < count - start)
        kept += append(
            target[0] + kept, target[1] + kept, keys, load(source[1] + start, LANES), wanted
        )
    return kept
