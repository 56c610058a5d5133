"""The reference distances, which alone decide who is nearest.

Each is float64 arithmetic on the user's own values in one fixed order, with nothing fused, so
its bits do not depend on the vector width.
"""

import enum
import math

import numpy as np

from nearkin.search.kernels.compiler import by_constant, helper, kernel
from nearkin.search.kernels.powers import surely_beyond
from nearkin.search.kernels.structs import Pointer, Struct, view
from nearkin.search.kernels.vectors import (
    Vector,
    absolute,
    convert,
    count_bits,
    lane_numbers,
    largest,
    load,
    maximum,
    minimum,
    prefetch,
    splat,
    total,
    where,
)

LANES = 8  # part of the order of summation, so the same on every CPU
TINY = 2.0**-900  # a smaller sum may have lost terms to underflow
RESCALE = 2.0**750
LEAST = 5e-324  # stands for any distance that is too small for float64, so that it can be refused
_SAFE_GAP = 2.0**400  # gaps within this factor of 1 can be squared and summed
_SMALL_ANGLE = 2.0**-5  # up to here, the terms left out of a series are under 2 ** -58 of it


class Formula(enum.IntEnum):
    MANHATTAN = 0
    EUCLIDEAN = 1
    CHEBYSHEV = 2
    MINKOWSKI = 3
    COSINE = 4
    HAVERSINE = 5
    SQUARED = 6
    INNER_PRODUCT = 7
    HAMMING = 8
    MAHALANOBIS = 9
    BINARY = 10
    GIVEN = 11
    WEIGHTED_MINKOWSKI = 12
    SPARSE_JACCARD = 13
    BITS = 14


class Storage(enum.IntEnum):
    DENSE = 0
    WEIGHTED = 1  # dense, with a weight for each column
    SPARSE = 2


class RowTable(Struct):
    """The stored rows. A dense query is its values, then its factor if the formula has one.

    A sparse query is its count of values, its factor, and each value's column and the value.
    """

    formula: Formula
    storage: Storage
    rows: Pointer
    columns: int
    factors: Pointer  # by row: its length (COSINE), its latitude's cosine, or its count of ones
    constants: Pointer  # the columns' weights, or the formula's own
    p: float
    ahead: int  # rows to prefetch
    line: int  # values in a cache line
    starts: Pointer  # of each SPARSE row
    places: Pointer  # the column of each SPARSE value


_NO_FLOATS, _NO_PLACES = np.empty(0), np.empty(0, np.int64)


def table_of(
    formula: Formula,
    rows: np.ndarray,
    factors: np.ndarray = _NO_FLOATS,
    storage: Storage = Storage.DENSE,
    constants: np.ndarray = _NO_FLOATS,
    p: float = 2.0,
) -> RowTable:
    columns, line = rows.shape[1], 64 // rows.itemsize
    ahead = 2 + 16 * line // max(columns, line) if len(rows) else 0
    return RowTable(
        formula, storage, rows, columns, factors, constants, p, ahead, line, _NO_PLACES, _NO_PLACES
    )


def sparse_table_of(
    formula: Formula,
    values: np.ndarray,
    columns: int,
    factors: np.ndarray,
    starts: np.ndarray,
    places: np.ndarray,
) -> RowTable:
    return RowTable(
        formula, Storage.SPARSE, values, columns, factors, _NO_FLOATS, 2.0, 0, 0, starts, places
    )


@helper
def _add_terms(
    table: RowTable, sums: Vector, values: Vector, query: Vector, weights: Vector, unit: float
) -> Vector:
    if table.formula == Formula.INNER_PRODUCT:
        return sums - values * query
    if table.formula == Formula.HAMMING:
        return where(values == query, sums, sums + weights)
    gaps = (values - query) * unit
    if table.storage == Storage.WEIGHTED:
        if unit < 1:  # A small weight can bring back a difference that would overflow.
            gaps = values * unit - query * unit
        gaps = where(weights > 0, gaps, 0)
    if table.formula == Formula.CHEBYSHEV:
        return maximum(sums, absolute(gaps) * weights)
    return sums + (
        absolute(gaps) * weights if table.formula == Formula.MANHATTAN else gaps * weights * gaps
    )


@helper
def _exact(table: RowTable, values: Vector, row: int) -> Vector:
    exact = convert(values, np.float64)
    return exact / table.factors[row] if table.formula == Formula.COSINE else exact


def _sum_dense(table: RowTable, row: int, query: Pointer, unit: float) -> float:
    """Left to right below 16 columns; from there, 8 interleaved sums and then the remainder."""
    values, column, result = table.rows + row * table.columns, 0, 0.0
    weighted = table.storage == Storage.WEIGHTED
    if table.columns >= 2 * LANES:
        sums = splat(0.0, LANES)
        while column + LANES <= table.columns:
            some = _exact(table, load(values + column, LANES), row)
            weights = load(table.constants + column, LANES) if weighted else splat(1.0, LANES)
            sums = _add_terms(table, sums, some, load(query + column, LANES), weights, unit)
            column += LANES
        result = largest(sums) if table.formula == Formula.CHEBYSHEV else total(sums)
    rest = splat(result, 1)
    while column < table.columns:
        one = _exact(table, load(values + column, 1), row)
        weight = splat(table.constants[column] if weighted else 1.0, 1)
        rest = _add_terms(table, rest, one, load(query + column, 1), weight, unit)
        column += 1
    return total(rest)


def _sum_sparse(table: RowTable, row: int, query: Pointer, unit: float) -> float:
    """The same sum, without the columns where both are zero, which add nothing to it."""
    own, stop, other, end = table.starts[row], table.starts[row + 1], 2, 2 + 2 * np.int64(query[0])
    interleaved = table.columns & -LANES if table.columns >= 2 * LANES else 0
    sums, ones = splat(0.0, LANES), splat(1.0, LANES)
    while own < stop or other < end:
        left = table.places[own] if own < stop else table.columns
        right = np.int64(query[other]) if other < end else table.columns
        column = minimum(left, right)
        lane = column & (LANES - 1)
        if column >= interleaved:
            sums, lane = where(lane_numbers(LANES) == 0, splat(total(sums), LANES), 0), 0
        value = total(_exact(table, splat(table.rows[own] * (left == column), 1), row))
        given = splat(query[other + 1] * (right == column), LANES)
        added = _add_terms(table, sums, splat(value, LANES), given, ones, unit)
        sums = where(lane_numbers(LANES) == lane, added, sums)
        own, other = own + (left == column), other + 2 * (right == column)
    return total(sums)


_sum_terms = by_constant(
    "storage",
    {Storage.DENSE: _sum_dense, Storage.WEIGHTED: _sum_dense, Storage.SPARSE: _sum_sparse},
)


def _plain(table: RowTable, row: int, query: Pointer, bound: float) -> float:
    return _sum_terms(table, row, query, 1.0)


@helper
def _scaled_back(distance: float, unit: float) -> float:
    """Rows that differ are never put at 0."""
    return maximum(distance / unit, LEAST) if distance > 0 else distance


def _manhattan(table: RowTable, row: int, query: Pointer, bound: float) -> float:
    distance = _sum_terms(table, row, query, 1.0)
    if table.storage != Storage.WEIGHTED or TINY <= distance < math.inf:
        return distance
    unit = RESCALE if distance < TINY else 1 / RESCALE
    return _scaled_back(_sum_terms(table, row, query, unit), unit)


def _euclidean(table: RowTable, row: int, query: Pointer, bound: float) -> float:
    squares = _sum_terms(table, row, query, 1.0)
    if TINY <= squares < math.inf:
        return math.sqrt(squares)
    unit = RESCALE if squares < TINY else 1 / RESCALE
    return _scaled_back(math.sqrt(_sum_terms(table, row, query, unit)), unit)


def _squared(table: RowTable, row: int, query: Pointer, bound: float) -> float:
    squares = _sum_terms(table, row, query, 1.0)
    if squares >= TINY:
        return squares
    return _scaled_back(_scaled_back(_sum_terms(table, row, query, RESCALE), RESCALE), RESCALE)


def _minkowski(table: RowTable, row: int, query: Pointer, bound: float) -> float:
    values = table.rows + row * table.columns
    if surely_beyond(values, query, table.constants, False, table.columns, table.p, bound):
        return math.inf
    powers = widest = 0.0
    for column in range(table.columns):
        gap = abs(values[column] - query[column])
        powers += gap**table.p
        widest = maximum(widest, gap)
    if widest == 0 or widest == math.inf:
        return widest
    # Under a very small p, the root would magnify the rounding of a lone power.
    if TINY <= powers < math.inf and (table.p > 2.0**-10 or powers > widest**table.p):
        return powers ** (1 / table.p)
    powers = 0.0
    for column in range(table.columns):
        powers += (abs(values[column] - query[column]) / widest) ** table.p
    return widest * powers ** (1 / table.p)


@helper
def _scaled_gap(value: float, other: float, scale: float, unit: float) -> float:
    """Their difference, times both factors. A scale of 0 hides even an overflow."""
    gap = value * unit - other * unit if unit < 1 else (value - other) * unit
    return gap * scale if scale else 0.0


@helper
def _widest_gap(table: RowTable, values: Pointer, query: Pointer, unit: float) -> float:
    """The constants begin with a scale for each column."""
    widest = 0.0
    for column in range(table.columns):
        gap = _scaled_gap(values[column], query[column], table.constants[column], unit)
        widest = maximum(widest, abs(gap))
    return widest


def _weighted_minkowski(table: RowTable, row: int, query: Pointer, bound: float) -> float:
    """The constants are the weights' p-th roots, and then the weights."""
    values, p = table.rows + row * table.columns, table.p
    scales, weights = table.constants, table.constants + table.columns
    if surely_beyond(values, query, scales, True, table.columns, p, bound):
        return math.inf
    powers = heaviest = 0.0
    for column in range(table.columns):
        gap = abs(values[column] - query[column])
        if gap and weights[column]:
            half = abs(values[column] / 2 - query[column] / 2)
            powers += weights[column] * (gap**p if gap < math.inf else half**p * 2**p)
            heaviest = maximum(heaviest, weights[column])
    if not heaviest:
        return 0.0
    # Up to 0.9 no power leaves the normal range, and a sum leaves it only with its root.
    if p <= 0.9 or TINY * maximum(heaviest, 1.0) <= powers < math.inf:
        return maximum(powers ** (1 / p), LEAST)
    unit = 1.0 if _widest_gap(table, values, query, 1.0) < math.inf else 0.5
    widest = _widest_gap(table, values, query, unit)
    if widest == 0 or widest == math.inf:
        return maximum(widest, LEAST)
    powers = 0.0
    for column in range(table.columns):
        gap = _scaled_gap(values[column], query[column], scales[column], unit)
        powers += (abs(gap) / widest) ** p
    return widest * powers ** (1 / p) / unit


def _cosine(table: RowTable, row: int, query: Pointer, bound: float) -> float:
    """The query is a unit vector. A length of infinity stands for a row of zeros."""
    length = query[1 if table.storage == Storage.SPARSE else table.columns]
    if table.factors[row] == math.inf or length == math.inf:
        return 1.0
    return _sum_terms(table, row, query, 1.0) / 2


@helper
def _sine(angle: float) -> float:
    """Neighbours are near, and there a few terms of the series are as good as the library."""
    if abs(angle) > _SMALL_ANGLE:
        return math.sin(angle)
    square = angle * angle
    return angle + angle * square * (-1 / 6 + square * (1 / 120 - square * (1 / 5040)))


@helper
def _arcsine(sine: float) -> float:
    if sine > _SMALL_ANGLE:
        return math.asin(minimum(sine, 1.0))
    square = sine * sine
    tail = 15 / 336 + square * (105 / 3456 + square * (945 / 42240))
    return sine + sine * square * (1 / 6 + square * (3 / 40 + square * tail))


def _haversine(table: RowTable, row: int, query: Pointer, bound: float) -> float:
    north = _sine((table.rows[2 * row] - query[0]) / 2)
    east = _sine((table.rows[2 * row + 1] - query[1]) / 2)
    unit, back = (RESCALE, 1 / RESCALE) if abs(north) + abs(east) < 2.0**-400 else (1.0, 1.0)
    north, east = north * unit, east * unit
    squares = north * north + table.factors[row] * query[2] * (east * east)
    return 2 * _arcsine(math.sqrt(maximum(squares, 0.0)) * back)


def _hamming(table: RowTable, row: int, query: Pointer, bound: float) -> float:
    """`p` is the total weight of the columns."""
    return _sum_terms(table, row, query, 1.0) / table.p


@helper
def _root_of_form(table: RowTable, values: Pointer, query: Pointer, unit: float) -> float:
    """The square root of the quadratic form, with the form's sign."""
    scales, panel = table.constants, table.constants + table.columns
    squares = splat(0.0, LANES)
    for first in range(0, table.columns, LANES):
        sums = gaps = splat(0.0, LANES)
        for column in range(table.columns):
            gap = _scaled_gap(values[column], query[column], scales[column], unit)
            sums = sums + load(panel, LANES) * gap
            panel = panel + LANES
        for column in range(first, minimum(first + LANES, table.columns)):
            gap = _scaled_gap(values[column], query[column], scales[column], unit)
            gaps = where(lane_numbers(LANES) == column - first, splat(gap, LANES), gaps)
        squares = squares + sums * gaps
    form = total(squares)
    return math.sqrt(form) if form >= 0 else -math.sqrt(-form)


def _mahalanobis(table: RowTable, row: int, query: Pointer, bound: float) -> float:
    """The constants are a scale for each column, and then the matrix over those scales.

    That comes in panels of 8 columns, filled up with zeros. `p` is the least that is returned.
    """
    values = table.rows + row * table.columns
    widest = _widest_gap(table, values, query, 1.0)
    if 1 / _SAFE_GAP < widest < _SAFE_GAP:
        return maximum(_root_of_form(table, values, query, 1.0), table.p)
    unit = RESCALE if widest < 1 else 1 / RESCALE
    widest = _widest_gap(table, values, query, unit)
    if widest < 1 / _SAFE_GAP:
        return minimum(widest, LEAST)
    if widest > _SAFE_GAP:
        return math.inf
    return _scaled_back(maximum(_root_of_form(table, values, query, unit), table.p), unit)


def _binary(table: RowTable, row: int, query: Pointer, bound: float) -> float:
    """Rows are packed bits, `p` to a row. The distance is a ratio of two forms in their counts."""
    words, others, both = table.rows + row * table.columns, view(query, np.int64), 0
    for word in range(table.columns):
        both += count_bits(words[word] & others[word])
    only_row, only_query = table.factors[row] - both, query[table.columns] - both
    differing = only_row + only_query
    neither, c = table.p - differing - both, table.constants
    crossed = c[0] * only_row * only_query
    above = crossed + c[1] * differing + c[2] * neither
    return (
        c[6] * above / (above + c[3] * both + c[4] * neither + c[5] * both * neither)
        if above
        else 0.0
    )


def _bits(table: RowTable, row: int, query: Pointer, bound: float) -> float:
    values, differing = table.rows + row * table.columns, 0
    for column in range(table.columns):
        differing += count_bits(np.int64(values[column]) ^ np.int64(query[column]))
    return np.float64(differing)


def _sparse_jaccard(table: RowTable, row: int, query: Pointer, bound: float) -> float:
    """The values are ones, so the sum counts the columns that only one of the rows has."""
    differing = _sum_terms(table, row, query, 1.0)
    either = (table.starts[row + 1] - table.starts[row] + query[0] + differing) / 2
    return differing / either if differing else 0.0


def _given(table: RowTable, row: int, query: Pointer, bound: float) -> float:
    return query[row]


_distance = by_constant(
    "formula",
    {
        Formula.MANHATTAN: _manhattan,
        Formula.EUCLIDEAN: _euclidean,
        Formula.CHEBYSHEV: _plain,
        Formula.MINKOWSKI: _minkowski,
        Formula.COSINE: _cosine,
        Formula.HAVERSINE: _haversine,
        Formula.SQUARED: _squared,
        Formula.INNER_PRODUCT: _plain,
        Formula.HAMMING: _hamming,
        Formula.MAHALANOBIS: _mahalanobis,
        Formula.BINARY: _binary,
        Formula.BITS: _bits,
        Formula.GIVEN: _given,
        Formula.SPARSE_JACCARD: _sparse_jaccard,
        Formula.WEIGHTED_MINKOWSKI: _weighted_minkowski,
    },
)


@kernel
def measure(
    table: RowTable, query: Pointer, rows: Pointer, count: int, bound: float, distances: Pointer
) -> None:
    """The distance to each of `rows`. One that is surely over `bound` may come out as infinity."""
    # Rows that follow one another are left to the hardware's own prefetching.
    fetched = count if count > 1 and rows[count - 1] - rows[0] == count - 1 else 0
    for i in range(count):
        while table.ahead and fetched < minimum(count, i + table.ahead):
            values, column = table.rows + rows[fetched] * table.columns, 0
            while column < table.columns:
                prefetch(values + column)
                column += table.line
            fetched += 1
        distances[i] = _distance(table, rows[i], query, bound)
