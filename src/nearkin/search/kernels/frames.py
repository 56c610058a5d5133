"""Points moved into a frame: centred, scaled and clamped, so that float32 can hold them."""

import enum

import numpy as np

from nearkin.search.kernels.compiler import helper, kernel
from nearkin.search.kernels.cpu import LANES
from nearkin.search.kernels.structs import Pointer, Struct
from nearkin.search.kernels.vectors import (
    Vector,
    absolute,
    convert,
    lane_numbers,
    load,
    load_where,
    maximum,
    minimum,
    multiply_add,
    prefetch,
    store,
)

EDGE = 2.0**50  # a million squares of twice this still add up in float32
FLOOR = 2.0**-60  # covers all that underflow can add to a distance
MOST_COLUMNS = 2**20
_UNDIVIDED = np.empty(0)


class Norm(enum.IntEnum):
    """The distances that a filter can work in."""

    SUM = 0
    SQUARES = 1
    MAXIMUM = 2


class Points(Struct):
    """What the filters see of the rows: `values`, each row over its divisor if `divided`."""

    values: Pointer
    columns: int
    stride: int  # from one row to the next
    divisors: Pointer
    divided: int
    line: int  # values in a cache line


def points_of(
    values: np.ndarray, columns: int | None = None, divisors: np.ndarray = _UNDIVIDED
) -> Points:
    stride = values.shape[1]
    return Points(
        values, columns or stride, stride, divisors, len(divisors) > 0, 64 // values.itemsize
    )


class Frame(Struct):
    centre: Pointer  # padded with zeros to `width`
    scale: float  # a power of two
    width: int  # columns, rounded up to whole vectors


def padded(columns: int) -> int:
    return -(-columns // LANES) * LANES


def rounding(columns: int) -> float:
    """Over the relative error of a float32 sum of so many terms, each rounded a few times."""
    return (columns + 16) * 2.0**-23


@helper
def add_term(norm: int, sums: Vector, gaps: Vector) -> Vector:
    if norm == Norm.SQUARES:
        return multiply_add(gaps, gaps, sums)
    return sums + absolute(gaps) if norm == Norm.SUM else maximum(sums, absolute(gaps))


@helper
def localise(
    values: Pointer, columns: int, divisor: float, centre: Pointer, scale: float, out: Pointer
) -> None:
    """Move one point into a frame. `out` is filled up with zeros to whole vectors."""
    column = 0
    while column < columns:
        if column + LANES <= columns:
            some = convert(load(values + column, LANES), np.float64)
        else:
            some = convert(
                load_where(values + column, lane_numbers(LANES) < columns - column), np.float64
            )
        if divisor != 1:
            some = some / divisor
        some = (some - load(centre + column, LANES)) * scale
        store(out + column, minimum(maximum(some, -EDGE), EDGE))
        column += LANES


@kernel
def gather(
    points: Points, rows: Pointer, count: int, centre: Pointer, scale: float, out: Pointer
) -> None:
    """Move the points of `rows` into a frame, one after another, each padded to whole vectors."""
    columns = points.columns
    ahead = 2 + 4 * points.line // columns
    for i in range(count):
        later, column = points.values + rows[minimum(i + ahead, count - 1)] * points.stride, 0
        while column < columns:
            prefetch(later + column)
            column += points.line
        divisor = points.divisors[rows[i]] if points.divided else 1.0
        localise(points.values + rows[i] * points.stride, columns, divisor, centre, scale, out)
        out = out + ((columns + LANES - 1) & -LANES)
