"""Float32 linear algebra that stays on the caller's thread, unlike a BLAS."""

import math

import numpy as np

from nearkin.search.kernels.compiler import kernel
from nearkin.search.kernels.cpu import LANES
from nearkin.search.kernels.structs import Pointer
from nearkin.search.kernels.vectors import load, multiply_add, splat, store, total

PANEL = 2 * LANES  # columns of the right matrix that are held in registers
ROWS = 6


@kernel
def multiply(
    left: Pointer, count: int, inner: int, panels: Pointer, width: int, out: Pointer
) -> None:
    """out = left @ right, for a multiple of ROWS rows; `panels` is right's [panel, row, column]."""
    for first in range(0, count, ROWS):
        rows, right = left + first * inner, panels
        for column in range(0, width, PANEL):
            a = b = c = d = e = f = splat(np.float32(0), PANEL)
            for j in range(inner):
                some, right = load(right, PANEL), right + PANEL
                a = multiply_add(some, rows[j], a)
                b = multiply_add(some, rows[inner + j], b)
                c = multiply_add(some, rows[2 * inner + j], c)
                d = multiply_add(some, rows[3 * inner + j], d)
                e = multiply_add(some, rows[4 * inner + j], e)
                f = multiply_add(some, rows[5 * inner + j], f)
            target = out + (first * width + column)
            store(target, a)
            store(target + width, b)
            store(target + 2 * width, c)
            store(target + 3 * width, d)
            store(target + 4 * width, e)
            store(target + 5 * width, f)


@kernel
def orthonormalise(vectors: Pointer, count: int, width: int) -> None:
    """Gram-Schmidt on rows of whole vectors. A row that adds no direction becomes zeros."""
    for row in range(count):
        own = vectors + row * width
        for turn in range(2 * row + 2):  # twice over, as once leaves too much behind in float32
            other = vectors + turn % (row + 1) * width
            sums = splat(np.float32(0), LANES)
            for column in range(0, width, LANES):
                sums = multiply_add(load(own + column, LANES), load(other + column, LANES), sums)
            factor = -np.float64(total(sums))
            if turn % (row + 1) == row:
                length = math.sqrt(-factor)
                factor = 1 / length if length > (0.5 if turn > row else 2.0**-40) else 0.0
                for column in range(0, width, LANES):
                    store(own + column, load(own + column, LANES) * factor)
            else:
                for column in range(0, width, LANES):
                    store(own + column, multiply_add(load(other + column, LANES), factor, load(own + column, LANES)))
