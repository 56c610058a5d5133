"""Rows that passed a filter, waiting to be verified.

Verifying a row is dear, and the bound keeps falling. So only rows that are likely to be among
the nearest are verified at once; most others are out of reach by the end.
"""

import math

from nearkin.search.kernels.collector import AT_ONCE, Collector, reach
from nearkin.search.kernels.compiler import helper, kernel
from nearkin.search.kernels.ordering import count_within, rough_kth, sift
from nearkin.search.kernels.structs import Callback, Pointer, Struct, call
from nearkin.search.kernels.vectors import maximum, minimum


class Pending(Struct):
    found: Collector
    verify: Callback
    scale: float  # from a reach to the units of the lower bounds, rounding included
    room: int  # a list that is longer is settled
    capacity: int  # of one list
    lowers: Pointer
    rows: Pointer
    held: Pointer  # by slot, from here on
    reaches: Pointer
    shortfalls: Pointer  # how far lower bounds have been under the truth
    due: Pointer  # how many more promising rows it takes to settle the list
    chosen: Pointer  # the rows that are being verified
    chosen_lowers: Pointer


@helper
def clear(pending: Pending, slot: int) -> None:
    found = pending.found
    pending.held[slot], pending.shortfalls[slot] = 0, 0
    pending.reaches[slot] = reach(found, slot, found.bounds[slot]) * pending.scale
    pending.due[slot] = found.k


@helper
def leave_home(pending: Pending, slot: int) -> None:
    """A hint that the home cell has not bettered is close enough to be kept to the end."""
    if pending.found.held[slot] == 0 and pending.found.bounds[slot] < math.inf:
        pending.due[slot] += 4 * pending.found.k


@helper
def _promise(pending: Pending, slot: int) -> float:
    """A row whose lower bound is under this is likely to be within reach."""
    return maximum(pending.reaches[slot] - pending.shortfalls[slot], pending.reaches[slot] / 2)


@helper
def admit(pending: Pending, slot: int, stop: int) -> bool:
    """Take in the rows written after a list's end, and say whether it is time to settle it."""
    lowers, rows = pending.lowers + slot * pending.capacity, pending.rows + slot * pending.capacity
    held = pending.held[slot]
    new = (lowers + held, rows + held)
    count = sift(new, stop - held, -1.0, pending.reaches[slot], new)
    due = pending.due[slot] - count_within(lowers + held, count, _promise(pending, slot))
    pending.held[slot], pending.due[slot] = held + count, due
    return due <= 0 or held + count > pending.room


@kernel
def settle(pending: Pending, slot: int, wholly: int) -> None:
    """Verify the promising rows of a list, or all those in reach, and drop those out of reach."""
    found, chosen, k = pending.found, pending.chosen, pending.found.k
    lowers, rows = pending.lowers + slot * pending.capacity, pending.rows + slot * pending.capacity
    held, promise = pending.held[slot], _promise(pending, slot)
    # The best few go first, and will rule out most of the others.
    if count_within(lowers, held, promise) > k + (k >> 2) + 2 or held > pending.room:
        promise = rough_kth(lowers, held, k + 1)
    while held:
        within = pending.reaches[slot]
        promise = minimum(promise, within)
        count = sift((lowers, rows), held, -1.0, promise, (pending.chosen_lowers, chosen))
        held = sift((lowers, rows), held, promise, within, (lowers, rows))
        if count:
            call(pending.verify, (slot, chosen, count))
            shortfall = (
                reach(found, slot, found.measured[AT_ONCE]) * pending.scale
                - pending.chosen_lowers[count - 1]
            )
            if shortfall < math.inf:
                weight = 1.0 if within == math.inf else 0.3
                pending.shortfalls[slot] += weight * (shortfall - pending.shortfalls[slot])
            pending.reaches[slot] = reach(found, slot, found.bounds[slot]) * pending.scale
        if not wholly and 2 * held <= pending.room and within < math.inf:
            break
        # Unless all are wanted, one more pass only drops what is now out of reach.
        promise = -1.0 if count and not wholly else math.inf
    pending.held[slot], pending.due[slot] = held, 1 + (k >> 1)
