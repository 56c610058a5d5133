"""Search cells of integer codes: prune whole cells by their boxes, and rows by their scores."""

import math

import numpy as np

from nearkin.search.kernels.codes import (
    ERROR,
    GROUP,
    LENGTH,
    MARGIN,
    SQUARE,
    STEP,
    Cells,
)
from nearkin.search.kernels.collector import (
    STEPS,
    allow,
    begin,
    finish,
    has_outrun,
    is_allowed,
    may_skip,
)
from nearkin.search.kernels.compiler import helper, kernel
from nearkin.search.kernels.cpu import LANES
from nearkin.search.kernels.frames import FLOOR, Norm, add_term, localise
from nearkin.search.kernels.ordering import append
from nearkin.search.kernels.pending import Pending, admit, clear, leave_home
from nearkin.search.kernels.splits import Router, descend
from nearkin.search.kernels.structs import Callback, Pointer, Struct, call
from nearkin.search.kernels.tiles import BLOCK, QUERIES
from nearkin.search.kernels.vectors import (
    Vector,
    bits,
    convert,
    lane_numbers,
    largest,
    load,
    lowest_bit,
    maximum,
    minimum,
    multiply_add,
    splat,
    square_root,
    store,
    total,
)

# After the facts of a query's code: its gap to the cell's box, and how far rounding has moved it.
_GAP, _SLACK, FACTS = range(LENGTH + 1, LENGTH + 4)


class Scan(Struct):
    """One thread's state. A seat is a place among the queries that have entered one cell."""

    norm: Norm
    cells: Cells
    cell_count: int
    columns: int
    router: Router
    encode: Callback
    score: Callback
    settle: Callback
    screened: int
    code_query: Callback
    screen_rows: Callback
    pending: Pending
    offset: int  # added to a query's codes
    block: int  # rows that stay in cache while each query meets them
    widen: float
    point: Pointer
    scores: Pointer
    homes: Pointer  # by slot
    slots: Pointer  # by seat, from here on
    seats: Pointer  # where each query's codes start
    codes: Pointer
    facts: Pointer


@helper
def _enter(scan: Scan, cell: int, slot: int, seat: int) -> bool:
    """Seat a query in a cell, unless the cell's box is out of its reach."""
    cells, found, point, width = scan.cells, scan.pending.found, scan.point, scan.cells.width
    source = found.batch.points + found.queries[slot] * found.batch.point_width
    localise(source, scan.columns, 1.0, cells.centres + cell * width, cells.scale, point)
    box, column = cells.boxes + 2 * cell * width, 0
    gaps = sizes = splat(np.float32(0), LANES)
    while column < width:
        some = load(point + column, LANES)
        inside = minimum(
            maximum(some, load(box + column, LANES)), load(box + (width + column), LANES)
        )
        gaps, sizes = add_term(scan.norm, gaps, some - inside), add_term(scan.norm, sizes, some)
        if scan.norm == Norm.SUM:  # the way to the box adds to the way within it
            store(point + column, inside)
        column += LANES
    gap = np.float64(largest(gaps) if scan.norm == Norm.MAXIMUM else total(gaps))
    size = np.float64(largest(sizes) if scan.norm == Norm.MAXIMUM else total(sizes))
    if scan.norm == Norm.SQUARES:
        gap, size = np.float64(math.sqrt(gap)), np.float64(math.sqrt(size))
    slack = size * 2.0**-22 + FLOOR
    if gap > (scan.pending.reaches[slot] + slack) * scan.widen:
        return False
    facts = scan.facts + FACTS * seat
    call(scan.encode, (point, cells.grids[cell], scan.offset, scan.codes + scan.seats[seat], facts))
    facts[SQUARE] *= 1 - MARGIN
    facts[_GAP], facts[_SLACK] = gap / scan.widen if scan.norm == Norm.SUM else 0.0, slack
    scan.slots[seat] = slot
    return True


@helper
def _lower_bounds(scan: Scan, facts: Pointer, at: int, scores: Pointer) -> Vector:
    """For one register of rows; NaN for the filling."""
    cells = scan.cells
    products = convert(load(scores, LANES), np.float32) * load(cells.steps + at, LANES)
    errors, biases = load(cells.errors + at, LANES), load(cells.biases + at, LANES)
    if scan.norm != Norm.SQUARES:
        return (
            multiply_add(products, 1 - MARGIN, biases)
            - errors
            + (facts[_GAP] - facts[ERROR] - facts[_SLACK])
        )
    products, zeros = products * (-2 * facts[STEP]), splat(np.float32(0), LANES)
    coded = square_root(
        maximum(zeros, multiply_add(errors, errors, biases) + facts[SQUARE] + products)
    )
    # Far from the query, it is tighter to bound the error of the dot product alone.
    lengths = load(cells.lengths + at, LANES)
    squares = (
        multiply_add(lengths, lengths, facts[LENGTH] * facts[LENGTH]) * (5 - 4 * scan.widen)
        - 2.0**-96
    )
    doubt = multiply_add(errors, facts[LENGTH], (lengths + errors) * facts[ERROR])
    direct = square_root(maximum(multiply_add(doubt, -2, squares + products), 0))
    return maximum(direct, coded - errors - facts[ERROR]) - facts[_SLACK]


@helper
def _allowed(scan: Scan, slot: int, at: int, hits: int) -> int:
    """Clear the bits of the positions whose rows the query may not have."""
    unjudged = hits
    while unjudged:
        lane, unjudged = lowest_bit(unjudged), unjudged & (unjudged - 1)
        hits ^= (
            np.int64(not is_allowed(scan.pending.found, slot, scan.cells.rows[at + lane])) << lane
        )
    return hits


@helper
def _sieve(scan: Scan, seat: int, first: int, count: int, scores: Pointer) -> None:
    """Add the rows that their scores do not rule out to the query's pending list."""
    cells, pending, slot = scan.cells, scan.pending, scan.slots[seat]
    facts, within = scan.facts + FACTS * seat, pending.reaches[slot]
    room = (within + facts[ERROR] + facts[_SLACK]) * (1 + MARGIN)
    if scan.norm == Norm.SQUARES:
        gain, spread, ceiling = -2 * facts[STEP], 2 * room, room * room - facts[SQUARE]
    else:
        gain, spread, ceiling = 1 - MARGIN, 1.0, room - facts[_GAP]
    lowers, rows = pending.lowers + slot * pending.capacity, pending.rows + slot * pending.capacity
    held, start, skipping = pending.held[slot], 0, may_skip(pending.found)
    while start < count:  # the first of the lower bounds, rearranged to need no root
        at = first + start
        products = convert(load(scores + start, GROUP), np.float32) * load(cells.steps + at, GROUP)
        values = multiply_add(products, gain, load(cells.biases + at, GROUP))
        hits = bits(values <= multiply_add(load(cells.errors + at, GROUP), spread, ceiling))
        hits = _allowed(scan, slot, at, hits) if skipping else hits
        while hits and scan.screened:  # the screen will give each a better bound than this could
            rows[held], held, hits = cells.rows[at + lowest_bit(hits)], held + 1, hits & (hits - 1)
        while hits:
            lane = lowest_bit(hits) & -LANES
            flags = splat(np.int32(hits >> lane), LANES) >> lane_numbers(LANES)
            hits &= ~(((1 << LANES) - 1) << lane)
            bounds = _lower_bounds(scan, facts, at + lane, scores + (start + lane))
            these = load(cells.rows + (at + lane), LANES)
            wanted = (bounds <= within) & (flags & 1 == 1)
            held += append(lowers + held, rows + held, maximum(bounds, 0), these, wanted)
        start += GROUP
    before = pending.held[slot]
    if held > before:
        if scan.screened:
            call(scan.screen_rows, (slot, lowers + before, rows + before, held - before))
        if admit(pending, slot, held):
            call(scan.settle, (slot, 0))


@kernel
def search_cells(scan: Scan, first: int, stop: int, part: int, parts: int) -> int:
    """Each query's home cell goes first, then the others outwards from the middle query's."""
    cells, pending, found, count = scan.cells, scan.pending, scan.pending.found, stop - first
    for slot in range(count):
        begin(found, slot, found.batch.order[first + slot])
        clear(pending, slot)
        if scan.screened:
            call(scan.code_query, (slot,))
        point, node = found.batch.points + found.queries[slot] * found.batch.point_width, 0
        while scan.router.cuts.children[node] != node:
            node = descend(scan.router, node, point, 1.0)
        scan.homes[slot] = scan.router.regions[node]
    allow(found, count)
    for turn in range(-count, 2 * scan.cell_count):
        if has_outrun(found):
            break
        for slot in range(count if turn == 0 else 0):
            leave_home(pending, slot)
        if turn < 0:
            cell, earlier = scan.homes[turn + count], 0
            while scan.homes[earlier] != cell:
                earlier += 1
            if earlier < turn + count:
                continue
        else:
            cell = scan.homes[count >> 1] + (-((turn + 1) >> 1) if turn & 1 else turn >> 1)
        if not 0 <= cell < scan.cell_count or cell % parts != part or cells.sizes[cell] == 0:
            continue
        seated = 0
        for slot in range(count):
            if (scan.homes[slot] == cell) == (turn < 0):
                seated += _enter(scan, cell, slot, seated)
        start, end = cells.firsts[cell], cells.firsts[cell] + cells.sizes[cell]
        found.tally[STEPS] += seated * cells.sizes[cell]
        while start < end and not has_outrun(found):
            size = minimum(scan.block, end - start)
            for seat in range(seated):
                if seat % QUERIES == 0:
                    call(scan.score, (start, size, scan.codes, scan.seats + seat, scan.scores, 0))
                _sieve(scan, seat, start, size, scan.scores + seat % QUERIES * BLOCK)
            start += size
    for slot in range(0 if has_outrun(found) else count):
        call(scan.settle, (slot, 1))
    unsound = 0
    for slot in range(count):
        unsound += finish(found, slot)
    return unsound
