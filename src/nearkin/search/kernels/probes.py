"""Search only the cells whose centres are near each query, and only by estimates.

The queries of a task visit each cell together. Each meets its own cells in rising order, so its
answer does not depend on the others.
"""

import math

import numpy as np

from nearkin.search.kernels.centres import TOGETHER, Ranker
from nearkin.search.kernels.codes import GROUP
from nearkin.search.kernels.collector import STEPS
from nearkin.search.kernels.compiler import helper, kernel
from nearkin.search.kernels.cpu import LANES
from nearkin.search.kernels.estimates import Tiled, estimates
from nearkin.search.kernels.ordering import append, count_within, sift
from nearkin.search.kernels.shortlists import (
    Shortlists,
    clear,
    trim,
)
from nearkin.search.kernels.structs import Callback, Pointer, Struct, call
from nearkin.search.kernels.tiles import BLOCK, QUERIES, READ_AHEAD
from nearkin.search.kernels.vectors import (
    bits,
    load,
    lowest_bit,
    maximum,
    minimum,
    smallest,
    splat,
    store,
    where,
)

_HALVINGS = 6


class Probe(Struct):
    """One thread's state. A seat is a place among the queries that visit one cell."""

    ranker: Ranker  # which holds the coded queries
    rank: Callback
    cells: Tiled
    cell_count: int
    firsts: Pointer  # each cell's first position
    sizes: Pointer
    effort: float
    doubt: float  # in a query's steps
    lists: Shortlists
    in_order: Callback
    numbers: Pointer  # 0, 1, 2 and so on, for the cells and for the slots
    near_distances: Pointer  # of the cells that one query may visit
    near_cells: Pointer
    visits: Pointer  # [cell, a bit for each slot], all clear between tasks
    visit_words: int
    visited: Pointer  # by cell, and clear likewise
    tour: Pointer
    slots: Pointer  # by seat, as is the next
    seats: Pointer
    scores: Pointer
    keys: Pointer  # of one GROUP
    tally: Pointer


@helper
def _rows_in(probe: Probe, count: int) -> int:
    rows = 0
    for i in range(count):
        rows += probe.sizes[probe.near_cells[i]]
    return rows


@helper
def _second_least(values: Pointer, count: int, least: float) -> float:
    lows = beyond = splat(np.float32(math.inf), GROUP)
    for start in range(0, count, GROUP):
        some = load(values + start, GROUP)
        lows = minimum(where(some > least, some, beyond), lows)
    return smallest(lows) if smallest(lows) < math.inf else least


@helper
def _choose_cells(probe: Probe, distances: Pointer, nearest: float) -> int:
    """List the cells to visit in `near_cells`, and return how many.

    The r-th nearest is visited if its squared distance is over the second's by a share of at most
    effort / sqrt(r). So a query whose centres are much alike visits more of them. The first would
    be no fair base, since a row that helped to place it has drawn it nearer.
    """
    base = _second_least(distances, probe.cell_count, nearest)
    everywhere, near = (distances, probe.numbers), (probe.near_distances, probe.near_cells)
    budget = probe.effort * maximum(np.float64(base), 2.0**-60)
    low, high = budget / math.sqrt(probe.cell_count), budget
    source, count = everywhere, probe.cell_count
    for _ in range(_HALVINGS):
        gap = math.sqrt(low * high)
        within = count_within(source[0], count, base + gap)
        if gap * math.sqrt(within) <= budget:
            low = gap
        else:
            high = gap
            if 4 * within < count:
                count, source = sift(source, count, -math.inf, base + gap, near), near
    count = sift(source, count, -math.inf, base + high, near)
    while count < probe.cell_count and _rows_in(probe, count) < probe.lists.rank:
        high *= 1.5
        count = sift(everywhere, probe.cell_count, -math.inf, base + high, near)
    return count


@helper
def _route(probe: Probe, count: int) -> None:
    ranker = probe.ranker
    for slot in range(count):
        place = slot % TOGETHER
        if place == 0:
            call(probe.rank, (probe.numbers + slot, minimum(TOGETHER, count - slot)))
        clear(probe.lists, slot, probe.doubt * ranker.coded.steps[slot])
        distances = ranker.distances + place * ranker.stride
        for i in range(_choose_cells(probe, distances, ranker.nearest[place])):
            cell = probe.near_cells[i]
            probe.visits[cell * probe.visit_words + (slot >> 6)] |= 1 << (slot & 63)
            probe.visited[cell] = 1


@helper
def _seat_visitors(probe: Probe, cell: int, count: int) -> int:
    words, seated = probe.visits + cell * probe.visit_words, 0
    for word in range((count + 63) >> 6):
        visitors, words[word] = words[word], 0
        while visitors:
            slot, visitors = 64 * word + lowest_bit(visitors), visitors & (visitors - 1)
            probe.slots[seated] = slot
            probe.seats[seated] = slot * probe.ranker.coded.width
            seated += 1
    return seated


@helper
def _sieve(probe: Probe, slot: int, first: int, count: int, scores: Pointer) -> None:
    """Add the rows whose estimates are within its limit to a query's shortlist."""
    cells, lists, coded = probe.cells, probe.lists, probe.ranker.coded
    step, square, limit = coded.steps[slot], coded.squares[slot], lists.limits[slot]
    for start in range(0, count, GROUP):
        some = estimates(cells, first + start, scores + start, step, square)
        if bits(some <= limit):
            store(probe.keys, some)
            keys, rows = lists.keys + slot * lists.capacity, lists.rows + slot * lists.capacity
            held = lists.held[slot]
            for lane in range(0, GROUP, LANES):
                own = load(probe.keys + lane, LANES)
                these = load(cells.rows + (first + start + lane), LANES)
                held += append(keys + held, rows + held, own, these, own <= limit)
            lists.held[slot] = held
            if held > lists.room:
                trim(lists, probe.in_order, slot)
                limit = lists.limits[slot]


@helper
def _visit(probe: Probe, cell: int, next_cell: int, seated: int) -> None:
    cells, coded = probe.cells, probe.ranker.coded
    start, end = probe.firsts[cell], probe.firsts[cell + 1]
    probe.tally[STEPS] += seated * (end - start)
    while start < end:
        size = minimum(BLOCK, end - start)
        following = start + size if start + size < end else probe.firsts[next_cell]
        later = following * cells.row_bytes
        far_enough = later + BLOCK * cells.row_bytes
        for seat in range(seated):
            if seat % QUERIES == 0:
                wanted = later if later < far_enough else 0
                call(
                    cells.score,
                    (start, size, coded.codes, probe.seats + seat, probe.scores, wanted),
                )
                later += size * cells.row_bytes // READ_AHEAD
            slot = probe.slots[seat]
            _sieve(probe, slot, start, size, probe.scores + seat % QUERIES * BLOCK)
        start += size


@kernel
def probe_cells(probe: Probe, queries: Pointer, count: int) -> None:
    """Fill the shortlists of the queries that are coded in the first slots."""
    _route(probe, count)
    stops = 0
    for cell in range(probe.cell_count):
        probe.tour[stops] = cell
        stops += probe.visited[cell]
        probe.visited[cell] = 0
    for stop in range(stops):
        cell = probe.tour[stop]
        seated = _seat_visitors(probe, cell, count)
        _visit(probe, cell, probe.tour[minimum(stop + 1, stops - 1)], seated)
