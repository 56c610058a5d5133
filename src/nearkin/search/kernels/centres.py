"""Compare coded points with the centres of cells: to place a row, or to route a query."""

import math

import numpy as np

from nearkin.search.kernels.codes import GROUP
from nearkin.search.kernels.compiler import helper, kernel
from nearkin.search.kernels.cpu import LANES
from nearkin.search.kernels.estimates import Coded, Tiled, estimates, expect_codes
from nearkin.search.kernels.structs import Callback, Pointer, Struct, call
from nearkin.search.kernels.tiles import BLOCK, QUERIES, QUERY_OFFSET
from nearkin.search.kernels.vectors import (
    bits,
    convert,
    load,
    lowest_bit,
    maximum,
    minimum,
    smallest,
    splat,
    store,
)

TOGETHER = 4 * QUERIES  # points that meet each block of centres while it is in cache
_ORTHOGONALITY = 2.0  # how much it counts that a second centre lies in another direction


class Ranker(Struct):
    """One thread's distances from a few points to every centre."""

    coded: Coded
    centres: Tiled
    stride: int  # the centres and their filling
    block: int
    seats: Pointer
    scores: Pointer
    distances: Pointer  # squared: [point, centre]
    nearest: Pointer  # the least of each point's


@kernel
def rank_centres(ranker: Ranker, rows: Pointer, count: int) -> None:
    """Estimate the distances from up to TOGETHER coded rows."""
    coded, centres = ranker.coded, ranker.centres
    for i in range(count):
        ranker.seats[i], ranker.nearest[i] = rows[i] * coded.width, math.inf
    for first in range(0, ranker.stride, ranker.block):
        size = minimum(ranker.block, ranker.stride - first)
        for i in range(count):
            if i % QUERIES == 0:
                call(centres.score, (first, size, coded.codes, ranker.seats + i, ranker.scores, 0))
            scores = ranker.scores + i % QUERIES * BLOCK
            step, square = coded.steps[rows[i]], coded.squares[rows[i]]
            least = splat(ranker.nearest[i], GROUP)
            for start in range(0, size, GROUP):
                some = estimates(centres, first + start, scores + start, step, square)
                store(ranker.distances + (i * ranker.stride + first + start), some)
                least = minimum(some, least)
            ranker.nearest[i] = smallest(least)


@helper
def place_of(values: Pointer, count: int, wanted: float) -> int:
    for start in range(0, count, GROUP):
        equal = bits(load(values + start, GROUP) == wanted)
        if equal:
            return start + lowest_bit(equal)
    return 0


class Placer(Struct):
    """The cells of some rows, by their place in `rows`."""

    ranker: Ranker
    rank: Callback
    rows: Pointer
    homes: Pointer
    spills: int  # whether each row gets a second cell, which needs the rest
    gaps: Pointer  # squared: [centre, centre]
    seconds: Pointer
    misfits: Pointer  # how much worse the second cell suits the row than its home does


@helper
def _spill(placer: Placer, place: int, distances: Pointer, nearest: float) -> None:
    """Choose the second cell as SOAR does (Sun et al., 2024).

    A query misses a row when it lies along the row's offset from its centre. So the offset from
    the second centre should be short, and above all short in that direction.
    """
    stride, home = placer.ranker.stride, placer.homes[place]
    gaps, length = placer.gaps + home * stride, math.sqrt(maximum(np.float64(nearest), 2.0**-60))
    gain = math.sqrt(_ORTHOGONALITY) / (2 * length)
    distances[home] = math.nan
    least = splat(np.float32(math.inf), GROUP)
    for start in range(0, stride, GROUP):
        some = load(distances + start, GROUP)
        along = (some + nearest - load(gaps + start, GROUP)) * gain
        losses = some + along * along
        store(distances + start, losses)
        least = minimum(losses, least)
    loss = smallest(least)
    placer.seconds[place] = place_of(distances, stride, loss)
    placer.misfits[place] = loss / (length * length)


@kernel
def place_rows(placer: Placer, first: int, stop: int) -> None:
    ranker = placer.ranker
    for start in range(first, stop, TOGETHER):
        count = minimum(TOGETHER, stop - start)
        call(placer.rank, (placer.rows + start, count))
        for i in range(count):
            expect_codes(ranker.coded, placer.rows[minimum(start + TOGETHER + i, stop - 1)])
            distances = ranker.distances + i * ranker.stride
            placer.homes[start + i] = place_of(distances, ranker.stride, ranker.nearest[i])
            if placer.spills:
                _spill(placer, start + i, distances, ranker.nearest[i])


@kernel
def add_points(coded: Coded, rows: Pointer, cells: Pointer, count: int, sums: Pointer) -> None:
    """Add the coded point of each row to the float32 sum of its cell."""
    for i in range(count):
        expect_codes(coded, rows[minimum(i + 4, count - 1)])
        codes, target = coded.codes + rows[i] * coded.width, sums + cells[i] * coded.width
        for column in range(0, coded.width, LANES):
            some = convert(load(codes + column, LANES), np.float32) - QUERY_OFFSET
            store(target + column, load(target + column, LANES) + some * coded.steps[rows[i]])
