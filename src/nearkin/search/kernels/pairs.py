"""Distances from some rows to listed others, and the slopes of a function of those distances.

The width is a multiple of `LANES`, which fixes the order of summation on every CPU.
"""

import numpy as np

from nearkin.search.kernels.compiler import kernel
from nearkin.search.kernels.structs import Pointer, Struct
from nearkin.search.kernels.vectors import absolute, load, splat, store, total, where

LANES = 8


class Pairs(Struct):
    points: Pointer  # float32
    width: int
    queries: Pointer
    count: int
    others: Pointer  # for each query, `listed` rows
    listed: int
    squared: int  # 1 for the squares of the gaps, and 0 for their sizes


@kernel
def sum_gaps(pairs: Pairs, sums: Pointer) -> None:
    for pair in range(pairs.count * pairs.listed):
        query = pairs.points + pairs.queries[pair // pairs.listed] * pairs.width
        other = pairs.points + pairs.others[pair] * pairs.width
        parts = splat(np.float32(0), LANES)
        for start in range(0, pairs.width, LANES):
            gaps = load(query + start, LANES) - load(other + start, LANES)
            parts = parts + (gaps * gaps if pairs.squared else absolute(gaps))
        sums[pair] = total(parts)


@kernel
def add_slopes(pairs: Pairs, by_sum: Pointer, by_point: Pointer) -> None:
    """Turn the slope by each pair's sum into slopes by the coordinates of its two rows."""
    zeros = splat(np.float32(0), LANES)
    for pair in range(pairs.count * pairs.listed):
        query = pairs.queries[pair // pairs.listed] * pairs.width
        other = pairs.others[pair] * pairs.width
        slope = splat(by_sum[pair], LANES)
        for start in range(0, pairs.width, LANES):
            ours, theirs = query + start, other + start
            gaps = load(pairs.points + ours, LANES) - load(pairs.points + theirs, LANES)
            if pairs.squared:
                step = (gaps + gaps) * slope
            else:
                step = where(gaps > zeros, slope, where(gaps < zeros, zeros - slope, zeros))
            store(by_point + ours, load(by_point + ours, LANES) + step)
            store(by_point + theirs, load(by_point + theirs, LANES) - step)
