"""The Euclidean distance between rows with missing values."""

import math
import sys

from nearkin.search.kernels.compiler import helper, kernel
from nearkin.search.kernels.formulas import LANES, RESCALE, TINY
from nearkin.search.kernels.structs import Pointer
from nearkin.search.kernels.vectors import lane_numbers, load_where, minimum, splat, total, where

# Infinity says that two rows share no column, so this stands for a distance that overflows.
GREATEST = sys.float_info.max


@helper
def _squares(row: Pointer, query: Pointer, columns: int, unit: float) -> float:
    """The sum over the columns that both have, scaled up to all. NaN if there are none."""
    squares = shared = splat(0.0, LANES)
    for column in range(0, columns, LANES):
        inside = lane_numbers(LANES) < columns - column
        gaps = (load_where(row + column, inside) - load_where(query + column, inside)) * unit
        present = inside & (gaps == gaps)
        squares = where(present, squares + gaps * gaps, squares)
        shared = where(present, shared + 1, shared)
    return total(squares) * (columns / total(shared))


@helper
def _distance(row: Pointer, query: Pointer, columns: int) -> float:
    squares = _squares(row, query, columns, 1.0)
    if TINY <= squares < math.inf:
        return math.sqrt(squares)
    if squares != squares:
        return math.inf
    unit = RESCALE if squares < TINY else 1 / RESCALE
    return minimum(math.sqrt(_squares(row, query, columns, unit)) / unit, GREATEST)


@kernel
def measure_around_gaps(
    queries: Pointer, query_count: int, rows: Pointer, row_count: int, columns: int, out: Pointer
) -> None:
    for row in range(row_count):
        for query in range(query_count):
            distance = _distance(rows + row * columns, queries + query * columns, columns)
            out[query * row_count + row] = distance
