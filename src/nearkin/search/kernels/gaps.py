"""The Euclidean distance between rows with missing values."""

import math

from nearkin.search.kernels.compiler import kernel
from nearkin.search.kernels.structs import Pointer
from nearkin.search.kernels.vectors import lane_numbers, load_where, splat, total, where

_LANES = 8


@kernel
def measure_around_gaps(
    queries: Pointer, query_count: int, rows: Pointer, row_count: int, columns: int, out: Pointer
) -> None:
    for row in range(row_count):
        for query in range(query_count):
            squares = shared = splat(0.0, _LANES)
            for column in range(0, columns, _LANES):
                inside = lane_numbers(_LANES) < columns - column
                gaps = load_where(rows + (row * columns + column), inside) - load_where(
                    queries + (query * columns + column), inside
                )
                present = inside & (gaps == gaps)
                squares = where(present, squares + gaps * gaps, squares)
                shared = where(present, shared + 1, shared)
            count = total(shared)
            out[query * row_count + row] = (
                math.sqrt(total(squares) * (columns / count)) if count else math.inf
            )
