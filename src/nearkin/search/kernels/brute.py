"""Verify every row."""

from nearkin.search.kernels.collector import Collector, allow, begin, finish, has_outrun
from nearkin.search.kernels.compiler import kernel
from nearkin.search.kernels.structs import Callback, Pointer, Struct, call
from nearkin.search.kernels.vectors import minimum


class Sweep(Struct):
    found: Collector
    verify: Callback
    rows: Pointer
    count: int
    block: int  # rows that stay in cache while each query meets them


@kernel
def search_all(sweep: Sweep, first: int, stop: int, part: int, parts: int) -> int:
    found = sweep.found
    for slot in range(stop - first):
        begin(found, slot, found.batch.order[first + slot])
    start, end = sweep.count * part // parts, sweep.count * (part + 1) // parts
    allow(found, stop - first)
    while start < end and not has_outrun(found):
        for slot in range(stop - first):
            call(sweep.verify, (slot, sweep.rows + start, minimum(sweep.block, end - start)))
        start += sweep.block
    unsound = 0
    for slot in range(stop - first):
        unsound += finish(found, slot)
    return unsound
