"""Answer queries from their shortlists, however those are filled."""

from nearkin.search.kernels.collector import (
    Collector,
    begin,
    defer_if_short,
    finish,
    keep_allowed,
    may_skip,
)
from nearkin.search.kernels.compiler import kernel
from nearkin.search.kernels.shortlists import Shortlists, close, keep_nearest
from nearkin.search.kernels.structs import Callback, Struct, call


class Shortlisted(Struct):
    found: Collector
    verify: Callback
    code: Callback  # codes some of the batch's points into the first slots
    fill: Callback
    lists: Shortlists
    in_order: Callback
    depth: int  # Under a filter, only so many of the nearest rows, allowed or not, can be trusted.


@kernel
def search_shortlisted(search: Shortlisted, first: int, stop: int, part: int, parts: int) -> int:
    found, lists, count = search.found, search.lists, stop - first
    call(search.code, (found.batch.order + first, count, 0))
    call(search.fill, (found.batch.order + first, count))
    unsound = 0
    for slot in range(count):
        begin(found, 0, found.batch.order[first + slot])
        close(lists, search.in_order, slot)
        keep_nearest(lists, slot, search.depth)
        keys, rows = lists.keys + slot * lists.capacity, lists.rows + slot * lists.capacity
        if may_skip(found):
            lists.held[slot] = keep_allowed(found, 0, keys, rows, lists.held[slot])
            keep_nearest(lists, slot, found.k)
        call(search.verify, (0, rows, lists.held[slot]))
        defer_if_short(found, 0)
        unsound += finish(found, 0)
    return unsound
