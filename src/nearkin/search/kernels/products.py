"""Float32 linear algebra that stays on the caller's thread, unlike a BLAS."""

import math

import numpy as np

from nearkin.search.kernels.compiler import helper, kernel
from nearkin.search.kernels.cpu import LANES
from nearkin.search.kernels.frames import rounding
from nearkin.search.kernels.structs import Pointer
from nearkin.search.kernels.vectors import Vector, load, minimum, multiply_add, splat, store, total

PANEL = 2 * LANES  # columns of the right matrix that are held in registers
ROWS = 6
_RUN = 128  # products that are summed apart, which keeps the bound on rounding small


def product_rounding(inner: int) -> float:
    """Over the error of an element of a product, relative to the sum of its terms' sizes."""
    return rounding(min(inner, _RUN) + inner // _RUN)


@helper
def _add_to(target: Pointer, sums: Vector) -> None:
    store(target, load(target, PANEL) + sums)


@kernel
def multiply(
    left: Pointer, count: int, inner: int, panels: Pointer, width: int, out: Pointer
) -> None:
    """out += left @ right, for a multiple of ROWS rows. `panels` is [panel, row, column]."""
    for first in range(0, count, ROWS):
        rows, right = left + first * inner, panels
        for column in range(0, width, PANEL):
            for run in range(0, inner, _RUN):
                a = b = c = d = e = f = splat(np.float32(0), PANEL)
                for j in range(run, minimum(run + _RUN, inner)):
                    some, right = load(right, PANEL), right + PANEL
                    a = multiply_add(some, rows[j], a)
                    b = multiply_add(some, rows[inner + j], b)
                    c = multiply_add(some, rows[2 * inner + j], c)
                    d = multiply_add(some, rows[3 * inner + j], d)
                    e = multiply_add(some, rows[4 * inner + j], e)
                    f = multiply_add(some, rows[5 * inner + j], f)
                target = out + (first * width + column)
                _add_to(target, a)
                _add_to(target + width, b)
                _add_to(target + 2 * width, c)
                _add_to(target + 3 * width, d)
                _add_to(target + 4 * width, e)
                _add_to(target + 5 * width, f)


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
            factor = -1.0 * total(sums)
            if turn % (row + 1) == row:
                length = math.sqrt(-factor)
                factor = 1 / length if length > (0.5 if turn > row else 2.0**-40) else 0.0
                for column in range(0, width, LANES):
                    store(own + column, load(own + column, LANES) * factor)
            else:
                for column in range(0, width, LANES):
                    store(
                        own + column,
                        multiply_add(
                            load(other + column, LANES), factor, load(own + column, LANES)
                        ),
                    )
