"""Rows that passed a filter, waiting to be verified.

Verifying a row is dear, and the bound keeps falling. So only rows that are likely to be among
the nearest are verified at once; most others are out of reach by the end.
"""

import math

from nearkin.search.kernels.collector import AT_ONCE, Collector, reach
from nearkin.search.kernels.compiler import kernel
from nearkin.search.kernels.ordering import rough_kth
from nearkin.search.kernels.structs import Callback, Pointer, Struct, call


class Pending(Struct):
    found: Collector
    verify: Callback
    scale: float  # from a reach to the units of the lower bounds, rounding included
    capacity: int  # of one list
    lowers: Pointer
    rows: Pointer
    held: Pointer  # by slot, from here on
    reaches: Pointer
    promises: Pointer  # a row whose lower bound is under this is likely to be within reach
    chosen: Pointer


@kernel
def settle(pending: Pending, slot: int, wholly: int) -> None:
    """Verify the promising rows of a list, or all those in reach, and drop those out of reach."""
    found, chosen = pending.found, pending.chosen
    lowers, rows = pending.lowers + slot * pending.capacity, pending.rows + slot * pending.capacity
    held, within, promise = pending.held[slot], pending.reaches[slot], pending.promises[slot]
    promising = 0
    for i in range(held):
        promising += lowers[i] <= promise
    ratio = promise / within if within < math.inf else 1.0
    narrowed = promising > 2 * found.k + 4  # then the best few will rule out most of the others
    if narrowed:
        promise = rough_kth(lowers, held, found.k + (found.batch.first_row >= 0))
    elif wholly and promising == 0:
        promise = within
    while True:
        kept = count = 0
        lowest = 0.0
        for i in range(held):
            lower, row = lowers[i], rows[i]
            lowers[kept], rows[kept], chosen[count] = lower, row, row
            kept += (lower > promise) & (lower <= within)
            count += lower <= promise
            lowest = lower if lower <= promise else lowest
        held = kept
        call(pending.verify, (slot, chosen, count))
        if count:
            true = reach(found, slot, found.measured[(count - 1) % AT_ONCE]) * pending.scale
            if true < math.inf:
                ratio = lowest / true if within == math.inf else 0.75 * ratio + 0.25 * lowest / true
        within = reach(found, slot, found.bounds[slot]) * pending.scale
        promise = within if wholly or within == math.inf else within * ratio
        if not (held and (narrowed or wholly)):
            break
        narrowed = False
    pending.held[slot], pending.reaches[slot] = held, within
    pending.promises[slot] = within if within == math.inf else within * ratio
