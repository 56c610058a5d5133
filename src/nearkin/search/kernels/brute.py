"""Verify every row, or every row that has a query's label."""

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


class LabelSweep(Struct):
    found: Collector
    verify: Callback
    starts: Pointer  # of each label's rows
    rows: Pointer


@kernel
def search_labelled(sweep: LabelSweep, first: int, stop: int, part: int, parts: int) -> int:
    found, matching, unsound = sweep.found, sweep.found.batch.matching, 0
    for place in range(first, stop):
        query = found.batch.order[place]
        label = matching.queries[query * matching.count]
        begin(found, 0, query)
        start = sweep.starts[label]
        call(sweep.verify, (0, sweep.rows + start, sweep.starts[label + 1] - start))
        unsound += finish(found, 0)
    return unsound
