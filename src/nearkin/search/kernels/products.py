"""A float32 matrix product that runs on the caller's thread, unlike a BLAS."""

import numpy as np

from nearkin.search.kernels.compiler import kernel
from nearkin.search.kernels.cpu import LANES
from nearkin.search.kernels.structs import Pointer
from nearkin.search.kernels.vectors import load, multiply_add, splat, store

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
