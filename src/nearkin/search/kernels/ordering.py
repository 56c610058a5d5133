"""Sorting and rough selection, with few branches that depend on the data."""

import math

import numpy as np

from nearkin.search.kernels.compiler import helper, kernel
from nearkin.search.kernels.cpu import LANES
from nearkin.search.kernels.structs import Pointer, Struct
from nearkin.search.kernels.vectors import (
    bits,
    count_bits,
    largest,
    load,
    maximum,
    minimum,
    smallest,
    splat,
    store,
    where,
)

STRIDE = 16  # every list here has this much room after its end
FEW = 32
_DOUBLES = LANES // 2


class Sorter(Struct):
    distances: Pointer
    rows: Pointer
    buckets: Pointer  # twice as many as pairs, and two


@helper
def _copy_back(sorter: Sorter, distances: Pointer, rows: Pointer, count: int) -> None:
    for i in range(count):
        distances[i], rows[i] = sorter.distances[i], sorter.rows[i]


@kernel
def sort_few(sorter: Sorter, distances: Pointer, rows: Pointer, count: int) -> None:
    """A pair's place is the number of pairs that come before it."""
    for start in range(0, count, _DOUBLES):
        own, own_rows = load(distances + start, _DOUBLES), load(rows + start, _DOUBLES)
        ranks = splat(0, _DOUBLES)
        for i in range(count):
            ranks = where((own > distances[i]) | ((own == distances[i]) & (own_rows > rows[i])), ranks + 1, ranks)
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
        middle, below = (low + high) * np.float32(0.5), 0
        for start in range(0, count, STRIDE):
            below += count_bits(bits(load(keys + start, STRIDE) <= middle))
        low, high = (middle, high) if below < k else (low, middle)
        if k <= below <= k + (k >> 3) + 1:
            break
    return np.float64(high)


@helper
def keep_within(keys: Pointer, rows: Pointer, count: int, limit: float) -> int:
    """Drop the pairs whose key is over `limit`, and return how many are left."""
    kept = 0
    for i in range(count):
        key = keys[i]
        keys[kept], rows[kept] = key, rows[i]
        kept += key <= limit
    return kept
