"""Count the differing bits of every row, in tiles, and verify the rows that come within reach."""

import numpy as np

from nearkin.search.kernels.codes import GROUP
from nearkin.search.kernels.collector import (
    NO_ROW,
    STEPS,
    Collector,
    allow,
    begin,
    finish,
    has_outrun,
)
from nearkin.search.kernels.compiler import helper, kernel
from nearkin.search.kernels.structs import Callback, Pointer, Struct, call
from nearkin.search.kernels.tiles import BLOCK, QUERIES
from nearkin.search.kernels.vectors import bits, load, lowest_bit, minimum


class BitScan(Struct):
    found: Collector
    verify: Callback
    score: Callback
    rows: Pointer  # by position, rising
    count: int
    row_bytes: int
    is_packed: int  # whether a query's values are bytes, and not truth values
    gain: float  # from a distance to a count of bits
    seats: Pointer  # by slot, as are the next two
    codes: Pointer
    limits: Pointer  # the most bits in which a row may differ
    scores: Pointer
    chosen: Pointer


@helper
def _pack(scan: BitScan, slot: int) -> None:
    """A value that is neither 0 nor 1 differs from every row, so no count can be too high."""
    batch, codes = scan.found.batch, scan.codes + scan.seats[slot]
    query = batch.queries + scan.found.queries[slot] * batch.query_width
    for byte in range(scan.row_bytes):
        codes[byte] = 0
    for column in range(batch.query_width):
        if scan.is_packed:
            codes[column] = np.int64(query[column])
        else:
            codes[column >> 3] |= np.int64(query[column] != 0) << (column & 7)


@helper
def _set_limit(scan: BitScan, slot: int) -> None:
    """Rows come in rising order, so once a list is full, a tie with its last is of no use."""
    most = np.int64(minimum(scan.found.bounds[slot] * scan.gain + 2.0**-10, 2.0**30))
    scan.limits[slot] = most - (scan.found.last_rows[slot] != NO_ROW)


@helper
def _sieve(scan: BitScan, slot: int, first: int, count: int, scores: Pointer) -> None:
    for start in range(0, count, GROUP):
        hits, chosen = bits(load(scores + start, GROUP) <= scan.limits[slot]), 0
        while hits:
            lane, hits = start + lowest_bit(hits), hits & (hits - 1)
            if lane < count:
                scan.chosen[chosen] = scan.rows[first + lane]
                chosen += 1
        if chosen:
            call(scan.verify, (slot, scan.chosen, chosen))
            _set_limit(scan, slot)


@kernel
def search_bits(scan: BitScan, first: int, stop: int, part: int, parts: int) -> int:
    found, count, blocks = scan.found, stop - first, (scan.count + BLOCK - 1) // BLOCK
    for slot in range(count):
        begin(found, slot, found.batch.order[first + slot])
        _pack(scan, slot)
        _set_limit(scan, slot)
    allow(found, count)
    for block in range(blocks * part // parts, blocks * (part + 1) // parts):
        if has_outrun(found):
            break
        start = block * BLOCK
        size, later = minimum(BLOCK, scan.count - start), (start + BLOCK) * scan.row_bytes
        found.tally[STEPS] += count * size
        for slot in range(count):
            if slot % QUERIES == 0:
                call(scan.score, (start, size, scan.codes, scan.seats + slot, scan.scores, later))
            _sieve(scan, slot, start, size, scan.scores + slot % QUERIES * BLOCK)
    unsound = 0
    for slot in range(count):
        unsound += finish(found, slot)
    return unsound
