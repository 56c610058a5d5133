"""The reference distances, which alone decide who is nearest.

Each is float64 arithmetic on the user's own values in one fixed order, with nothing fused, so
its bits do not depend on the vector width.
"""

import enum
import math

import numpy as np

from nearkin.search.kernels.compiler import by_constant, helper, kernel
from nearkin.search.kernels.powers import surely_beyond
from nearkin.search.kernels.structs import Pointer, Struct
from nearkin.search.kernels.vectors import (
    Vector,
    absolute,
    convert,
    largest,
    load,
    maximum,
    minimum,
    prefetch,
    splat,
    total,
)

_LANES = 8  # part of the order of summation, so the same on every CPU
_TINY = 2.0**-900  # a smaller sum may have lost terms to underflow
_RESCALE = 2.0**600
_SMALL_ANGLE = 2.0**-5  # up to here, the terms left out of a series are under 2 ** -58 of it


class Formula(enum.IntEnum):
    MANHATTAN = 0
    EUCLIDEAN = 1
    CHEBYSHEV = 2
    MINKOWSKI = 3
    COSINE = 4
    HAVERSINE = 5


class Table(Struct):
    formula: Formula
    rows: Pointer
    columns: int
    factors: Pointer  # for each row: its length (COSINE) or the cosine of its latitude (HAVERSINE)
    p: float
    ahead: int  # rows to prefetch
    line: int  # values in a cache line


@helper
def _add_terms(
    table: Table, sums: Vector, values: Vector, row: int, query: Vector, unit: float
) -> Vector:
    exact = convert(values, np.float64)
    if table.formula == Formula.COSINE:
        exact = exact / table.factors[row]
    gaps = (exact - query) * unit
    if table.formula == Formula.CHEBYSHEV:
        return maximum(sums, absolute(gaps))
    return sums + (absolute(gaps) if table.formula == Formula.MANHATTAN else gaps * gaps)


@helper
def _sum_terms(table: Table, row: int, query: Pointer, unit: float) -> float:
    """Left to right below 16 columns; from there, 8 interleaved sums and then the remainder."""
    values, column, result = table.rows + row * table.columns, 0, 0.0
    if table.columns >= 2 * _LANES:
        sums = splat(0.0, _LANES)
        while column + _LANES <= table.columns:
            sums = _add_terms(
                table, sums, load(values + column, _LANES), row, load(query + column, _LANES), unit
            )
            column += _LANES
        result = largest(sums) if table.formula == Formula.CHEBYSHEV else total(sums)
    rest = splat(result, 1)
    while column < table.columns:
        rest = _add_terms(table, rest, load(values + column, 1), row, load(query + column, 1), unit)
        column += 1
    return total(rest)


def _plain(table: Table, row: int, query: Pointer, bound: float) -> float:
    return _sum_terms(table, row, query, 1.0)


def _euclidean(table: Table, row: int, query: Pointer, bound: float) -> float:
    squares = _sum_terms(table, row, query, 1.0)
    if _TINY <= squares < math.inf:
        return math.sqrt(squares)
    unit = _RESCALE if squares < _TINY else 1 / _RESCALE
    return math.sqrt(_sum_terms(table, row, query, unit)) / unit


def _minkowski(table: Table, row: int, query: Pointer, bound: float) -> float:
    values = table.rows + row * table.columns
    if surely_beyond(values, query, table.columns, table.p, bound):
        return math.inf
    powers = widest = 0.0
    for column in range(table.columns):
        gap = abs(values[column] - query[column])
        powers, widest = powers + gap**table.p, maximum(widest, gap)
    if widest == 0 or widest == math.inf:
        return widest
    # Under a very small p, the root would magnify the rounding of a lone power.
    if _TINY <= powers < math.inf and (table.p > 2.0**-10 or powers > widest**table.p):
        return powers ** (1 / table.p)
    powers = 0.0
    for column in range(table.columns):
        powers += (abs(values[column] - query[column]) / widest) ** table.p
    return widest * powers ** (1 / table.p)


def _cosine(table: Table, row: int, query: Pointer, bound: float) -> float:
    """The query is a unit vector or zeros, followed by its length."""
    if table.factors[row] == math.inf or query[table.columns] == math.inf:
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


def _haversine(table: Table, row: int, query: Pointer, bound: float) -> float:
    """The query is a latitude and a longitude, followed by the cosine of the first."""
    north = _sine((table.rows[2 * row] - query[0]) / 2)
    east = _sine((table.rows[2 * row + 1] - query[1]) / 2)
    unit, back = (_RESCALE, 1 / _RESCALE) if abs(north) + abs(east) < 2.0**-400 else (1.0, 1.0)
    north, east = north * unit, east * unit
    squares = north * north + table.factors[row] * query[2] * (east * east)
    return 2 * _arcsine(math.sqrt(maximum(squares, 0.0)) * back)


_distance = by_constant(
    "formula",
    {
        Formula.MANHATTAN: _plain,
        Formula.EUCLIDEAN: _euclidean,
        Formula.CHEBYSHEV: _plain,
        Formula.MINKOWSKI: _minkowski,
        Formula.COSINE: _cosine,
        Formula.HAVERSINE: _haversine,
    },
)


@kernel
def measure(
    table: Table, query: Pointer, rows: Pointer, count: int, bound: float, distances: Pointer
) -> None:
    """The distance to each of `rows`. One that is surely over `bound` may come out as infinity."""
    fetched = 0
    for i in range(count):
        while fetched < minimum(count, i + table.ahead):
            values, column = table.rows + rows[fetched] * table.columns, 0
            while column < table.columns:
                prefetch(values + column)
                column += table.line
            fetched += 1
        distances[i] = _distance(table, rows[i], query, bound)
