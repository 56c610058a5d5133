"""A vector lower bound on a Minkowski distance, which saves most calls of `pow`."""

import sys

import numpy as np

from nearkin.search.kernels.compiler import helper
from nearkin.search.kernels.cpu import LANES
from nearkin.search.kernels.structs import Pointer
from nearkin.search.kernels.vectors import (
    Vector,
    absolute,
    convert,
    floored,
    lane_numbers,
    load,
    load_where,
    maximum,
    minimum,
    multiply_add,
    reinterpret,
    splat,
    total,
    where,
)

_LARGEST = sys.float_info.max


@helper
def power_at_least(base: Vector, p: float) -> Vector:
    """At most base ** p, for float32 bases from 0 to infinity and p up to 2 ** 20.

    Cubics stand in for log2 and exp2 on [0, 1]; the last constant of each covers its error.
    """
    word = reinterpret(base, np.int32)
    fraction = convert(word & 0x7FFFFF, np.float32) * 2.0**-23
    curve = multiply_add(multiply_add(fraction, 0.1592, -0.5821), fraction, 1.4229)
    logarithm = multiply_add(fraction, curve, convert(word >> 23, np.float32) - 127.0012) * p
    whole = floored(minimum(maximum(logarithm, -100), 64))
    fraction = minimum(logarithm - whole, 1)
    curve = multiply_add(multiply_add(fraction, 0.0782, 0.2263), fraction, 0.6955)
    step = reinterpret((convert(whole, np.int32) + 127) << 23, np.float32)
    power = multiply_add(fraction, curve, 0.9995) * step
    return where((base > 2.0**-126) & (logarithm > -100), power, 0)


@helper
def surely_beyond(
    values: Pointer,
    query: Pointer,
    scales: Pointer,
    scaled: bool,
    columns: int,
    p: float,
    bound: float,
) -> bool:
    """Whether the sum of (scale * gap / bound) ** p is clearly over 1."""
    # From this bound up, a scaled gap that has underflowed counts for nothing.
    if not (2.0**-850 < bound < 2.0**1000 and 2.0**-20 < p < 2.0**20):
        return False
    sums, shrink = splat(np.float32(0), LANES), 1 / bound
    for column in range(0, columns, LANES):
        if column + LANES <= columns:
            gaps = convert(load(values + column, LANES), np.float64) - load(query + column, LANES)
        else:
            inside = lane_numbers(LANES) < columns - column
            row = convert(load_where(values + column, inside), np.float64)
            gaps = row - load_where(query + column, inside)
        if scaled:  # A small scale can bring back a difference that has overflowed.
            gaps = minimum(absolute(gaps), _LARGEST)
            gaps = gaps * load_where(scales + column, lane_numbers(LANES) < columns - column)
        sums = sums + power_at_least(absolute(convert(gaps * shrink, np.float32)), p)
    return total(sums) > 1 + (columns + 16) * 2.0**-23
