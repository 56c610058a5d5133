"""Integer scores of a few coded queries against tiles of coded rows, held in registers.

Codes are grouped into words of 4 or 8 bytes. A tile holds the first word of each of its rows, then
the second word of each, and so on. So a lane of a register belongs to one row, and a query's word
is repeated across the lanes. A query's codes lie in a plain row.
"""

import enum
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from nearkin.search.kernels.compiler import helper, kernel
from nearkin.search.kernels.cpu import LANES, LAYOUT, X86_FORMS
from nearkin.search.kernels.structs import Callback, Pointer, Struct, launch
from nearkin.search.kernels.vectors import (
    I1,
    I8,
    I16,
    I32,
    I64,
    call_llvm,
    emit_prefetch,
    load,
    minimum,
    pick,
    prefetch,
    repeat,
    splat,
)
from nearkin.search.kernels.vectors import total as total_of_lanes

QUERIES = 6  # with 2 registers of rows, 12 totals and their operands fill 16 registers
BLOCK = 256  # rows scored in one call
SPAN = 16  # words whose byte products may add up in 16 bits, where they add up in pairs
LINE = 64  # codes in a cache line
READ_AHEAD = 4  # A call fetches one byte for later with every so many that it reads.
QUERY_OFFSET = 128 if LAYOUT.quads else 90  # x86 multiplies an unsigned byte by a signed one
_WORD_ROW = LAYOUT.register_bytes * LAYOUT.tile_registers  # bytes in one word of a tile
_REGISTER = LAYOUT.register_bytes


class Coding(enum.IntEnum):
    """What a code is, and how two rows of codes make a score."""

    BYTES = 0  # 8 bits; the dot product
    FINE = 1  # 16 bits; the dot product
    SUMS = 2  # 8 bits; the sum of absolute differences
    MAXIMA = 3  # 8 bits; the largest absolute difference
    BITS = 4  # 1 bit; the count of those that differ

    @property
    def word_bytes(self) -> int:
        return 8 if self in (Coding.SUMS, Coding.BITS) else 4

    @property
    def tile_rows(self) -> int:
        return LAYOUT.register_bytes * LAYOUT.tile_registers // self.word_bytes

    @property
    def paired(self) -> bool:
        return self is Coding.BYTES and not LAYOUT.quads


class Tiles(Struct):
    coding: Coding
    codes: Pointer  # bytes: [tile, word, row]
    starts: Pointer  # for BYTES, totals that cancel QUERY_OFFSET: [tile, span, row]
    rows: int  # in a tile
    words: int  # in a row
    span: int  # words in a span
    spans: int  # in a row


def _register(element: Any) -> Any:
    return ir.VectorType(element, LAYOUT.register_bytes * 8 // element.width)


def _x86(builder: Any, narrow: str, wide: str, result: Any, *args: Any) -> Any:
    name = narrow if LAYOUT.register_bytes == 32 else f"avx512.{wide}.512"
    return call_llvm(builder, f"llvm.x86.{name}", _register(result), *args)


def _part(builder: Any, words: Any, position: int, bits: int, *, signed: bool) -> Any:
    """Field `position` of each lane, widened in place."""
    width = words.type.element.width
    top = builder.shl(words, words.type(width - bits * (position + 1)))
    return (builder.ashr if signed else builder.lshr)(top, words.type(width - bits))


def _products(builder: Any, total: Any, rows: Any, query: Any, bits: int) -> Any:
    """The portable dot product. A query's bytes are unsigned, and all else is signed."""
    rows, query = builder.bitcast(rows, total.type), builder.bitcast(query, total.type)
    for position in range(total.type.element.width // bits):
        left = _part(builder, rows, position, bits, signed=True)
        right = _part(builder, query, position, bits, signed=bits > 8)
        total = builder.add(total, builder.mul(left, right))
    return total


def _fine_step(builder: Any, total: Any, rows: Any, query: Any) -> Any:
    if not X86_FORMS:
        return _products(builder, total, rows, query, 16)
    halves = (builder.bitcast(operand, _register(I16)) for operand in (rows, query))
    return builder.add(total, _x86(builder, "avx2.pmadd.wd", "pmaddw.d", I32, *halves))


def _byte_step(builder: Any, total: Any, rows: Any, query: Any) -> Any:
    if not X86_FORMS:
        return _products(builder, total, rows, query, 8)
    octets = [builder.bitcast(operand, _register(I8)) for operand in (query, rows)]
    if LAYOUT.quads:
        return _x86(builder, "avx512.vpdpbusd.256", "vpdpbusd", I32, total, *octets)
    return builder.add(total, _x86(builder, "avx2.pmadd.ub.sw", "pmaddubs.w", I16, *octets))


def _differences(builder: Any, rows: Any, query: Any) -> Any:
    rows, query = builder.bitcast(rows, _register(I8)), builder.bitcast(query, _register(I8))
    above = builder.icmp_unsigned(">", rows, query)
    return builder.sub(builder.select(above, rows, query), builder.select(above, query, rows))


def _sum_step(builder: Any, total: Any, rows: Any, query: Any) -> Any:
    if X86_FORMS:
        octets = (builder.bitcast(operand, _register(I8)) for operand in (rows, query))
        return builder.add(total, _x86(builder, "avx2.psad.bw", "psad.bw", I64, *octets))
    sums = _differences(builder, rows, query)
    for element in (I16, I32, I64):
        even, odd = (pick(builder, sums, range(first, sums.type.count, 2)) for first in (0, 1))
        sums = builder.add(*(builder.zext(half, _register(element)) for half in (even, odd)))
    return builder.add(total, sums)


def _larger(builder: Any, left: Any, right: Any) -> Any:
    return builder.select(builder.icmp_unsigned(">", left, right), left, right)


def _maximum_step(builder: Any, total: Any, rows: Any, query: Any) -> Any:
    return _larger(builder, total, _differences(builder, rows, query))


def _bit_step(builder: Any, total: Any, rows: Any, query: Any) -> Any:
    name = f"llvm.ctpop.v{total.type.count}i64"
    return builder.add(total, call_llvm(builder, name, total.type, builder.xor(rows, query)))


# For each coding: the lanes of its running total, and how a word of codes is added to it.
_STEPS = {
    Coding.BYTES: (I32 if LAYOUT.quads else I16, _byte_step),
    Coding.FINE: (I32, _fine_step),
    Coding.SUMS: (I64, _sum_step),
    Coding.BITS: (I64, _bit_step),
    Coding.MAXIMA: (I8, _maximum_step),
}


def _scores(builder: Any, coding: Coding, total: Any) -> Any:
    """A running total as one int32 for each row."""
    if coding.word_bytes == 8:
        return builder.trunc(total, ir.VectorType(I32, total.type.count))
    words = builder.bitcast(total, _register(I32))
    if coding is Coding.MAXIMA:
        a, b, c, d = (_part(builder, words, position, 8, signed=False) for position in range(4))
        return _larger(builder, _larger(builder, a, b), _larger(builder, c, d))
    return (
        _fine_step(builder, words.type(None), words, words.type(0x10001))
        if coding.paired
        else words
    )


def _at(builder: Any, start: Any, offset: Any, kind: Any) -> Any:
    offset = I64(offset) if isinstance(offset, int) else offset
    return builder.bitcast(builder.gep(start, [offset]), kind.as_pointer())


def _registers(builder: Any, start: Any, position: Any, element: Any) -> list[Any]:
    """The addresses of the registers that make up word `position` of a tile."""
    first = builder.mul(position, I64(LAYOUT.tile_registers))
    registers = builder.gep(builder.bitcast(start, _register(element).as_pointer()), [first])
    return [builder.gep(registers, [I64(register)]) for register in range(LAYOUT.tile_registers)]


def _accumulate(builder: Any, coding: Coding, totals: list[Any], args: Any) -> list[Any]:
    """Add some words to the totals of one query after another."""
    codes, queries, seats, words, later = args
    word, count = ir.IntType(8 * coding.word_bytes), len(totals) // LAYOUT.tile_registers
    slots = [cgutils.alloca_once_value(builder, total) for total in totals]
    offsets = (builder.load(builder.gep(seats, [I64(query)])) for query in range(count))
    starts = [_at(builder, queries, offset, word) for offset in offsets]
    with cgutils.for_range(builder, words) as loop:
        ahead = builder.mul(loop.index, I64(_WORD_ROW // READ_AHEAD))
        emit_prefetch(builder, builder.gep(later, [ahead]), level=2)
        rows = [builder.load(at, align=1) for at in _registers(builder, codes, loop.index, word)]
        for query, start in enumerate(starts):
            one = builder.load(builder.gep(start, [loop.index]), align=1)
            repeated = repeat(builder, one, rows[0].type.count)
            for slot, register in zip(slots[query * len(rows) :], rows, strict=False):
                builder.store(
                    _STEPS[coding][1](builder, builder.load(slot), register, repeated), slot
                )
    return [builder.load(slot) for slot in slots]


@intrinsic
def _score_span(_: Any, tiles: Any, span: Any, starts: Any, scores: Any, adds: Any) -> Any:
    """Score one span of one tile, into `scores[query * BLOCK + row]` or on top of it."""
    coding = Coding(tiles.fields["coding"].literal_value)
    lane = _STEPS[coding][0]

    def lower(_context: Any, builder: Any, _: Any, args: Any) -> None:
        totals = [_register(lane)(None)] * LAYOUT.tile_registers
        if coding is Coding.BYTES:
            totals = [
                builder.load(at, align=1) for at in _registers(builder, args[2], I64(0), lane)
            ]
        totals = _accumulate(
            builder, coding, totals * QUERIES, cgutils.unpack_tuple(builder, args[1])
        )

        def write(adding: bool) -> None:
            for position, total in enumerate(totals):
                query, register = divmod(position, LAYOUT.tile_registers)
                score = _scores(builder, coding, total)
                at = _at(builder, args[3], query * BLOCK + register * score.type.count, score.type)
                builder.store(
                    builder.add(score, builder.load(at, align=1)) if adding else score, at, align=1
                )

        with builder.if_else(args[4] if coding.paired else I1(0)) as branches:
            for branch, adding in zip(branches, (True, False), strict=True):
                with branch:
                    write(adding)

    return types.none(tiles, span, starts, scores, adds), lower


@intrinsic
def _add_products(_: Any, sums: Any, left: Any, right: Any) -> Any:
    """Add the products of a register of a row's BYTES codes and one of a query's to int32 sums."""

    def lower(_context: Any, builder: Any, _: Any, args: Any) -> Any:
        if LAYOUT.quads:
            return _byte_step(builder, *args)
        pairs = _byte_step(builder, _register(I16)(None), *args[1:])
        return builder.add(args[0], _scores(builder, Coding.BYTES, pairs))

    return sums(sums, left, right), lower


@intrinsic
def _store_start(_: Any, span: Any, starts: Any) -> Any:
    """Store what a query of zeros would score on one span of one tile, negated."""
    lane = _STEPS[Coding.BYTES][0]

    def lower(_context: Any, builder: Any, _: Any, args: Any) -> None:
        zeros = [_register(lane)(None)] * LAYOUT.tile_registers
        totals = _accumulate(builder, Coding.BYTES, zeros, cgutils.unpack_tuple(builder, args[0]))
        for total, address in zip(totals, _registers(builder, args[1], I64(0), lane), strict=True):
            builder.store(builder.sub(zeros[0], total), address, align=1)

    return types.none(span, starts), lower


@kernel
def score_rows(
    tiles: Tiles,
    first: int,
    count: int,
    queries: Pointer,
    seats: Pointer,
    scores: Pointer,
    wanted_next: int,
) -> None:
    """Score QUERIES coded queries against `count` rows, at most BLOCK, from position `first`.

    Each query's codes start at the offset in its seat. Meanwhile the tiles are fetched into
    cache from the byte `wanted_next` on.
    """
    codes = tiles.codes + first // tiles.rows * tiles.words * _WORD_ROW
    starts = tiles.starts + first * tiles.spans
    later = tiles.codes + wanted_next
    row = 0
    while row < count:
        word = 0
        while word < tiles.words:
            words = minimum(tiles.span, tiles.words - word)
            span = (codes, queries + word * 4, seats, words, later)
            _score_span(tiles, span, starts, scores + row, word > 0)
            word, starts = word + words, starts + tiles.rows
            codes, later = codes + words * _WORD_ROW, later + words * (_WORD_ROW // READ_AHEAD)
        row += tiles.rows


@kernel
def fill_starts(tiles: Tiles, first: int, stop: int, zeros: Pointer, seat: Pointer) -> None:
    """Complete the BYTES tiles between two positions, given a coded query of zeros."""
    for tile in range(first // tiles.rows, stop // tiles.rows):
        for span in range(tiles.spans):
            word = span * tiles.span
            codes = tiles.codes + (tile * tiles.words + word) * _WORD_ROW
            starts = tiles.starts + (tile * tiles.spans + span) * tiles.rows
            words = minimum(tiles.span, tiles.words - word)
            _store_start((codes, zeros, seat, words, codes), starts)


@helper
def dot_codes(signed: Pointer, unsigned: Pointer, width: int, later: Pointer) -> int:
    """Multiply two plain rows of BYTES codes, and prefetch as many from `later`.

    Whole lines are read, so one of the rows must be filled up with zeros.
    """
    products, column = splat(np.int32(0), LANES), 0
    while column < width:
        prefetch(later + column)
        products = _add_products(
            products, load(signed + column, _REGISTER), load(unsigned + column, _REGISTER)
        )
        if _REGISTER < LINE:
            half = column + _REGISTER
            products = _add_products(
                products, load(signed + half, _REGISTER), load(unsigned + half, _REGISTER)
            )
        column += LINE
    return total_of_lanes(products)


def tiles_over(coding: Coding, columns: int, codes: np.ndarray, starts: np.ndarray) -> Tiles:
    words, span, spans = row_shape(coding, columns)
    return Tiles(coding, codes, starts, coding.tile_rows, words, span, spans)


def row_shape(coding: Coding, columns: int) -> tuple[int, int, int]:
    """Return the words in a row of codes, the words in a span, and the spans in a row."""
    code_bytes = 2 if coding is Coding.FINE else 1
    words = -(-columns * code_bytes // coding.word_bytes)
    span = min(words, SPAN) if coding.paired else words
    return words, span, -(-words // span)


def scorer(tiles: Tiles) -> Callback:
    return Callback(score_rows, tiles, int, int, np.uint8, np.int64, np.int32, int)


def complete_tiles(tiles: Tiles, first: int, stop: int) -> None:
    """Fill in the `starts` between two positions, once their BYTES codes are in place."""
    zeros = np.full(4 * tiles.span, QUERY_OFFSET, np.uint8)
    launch(fill_starts, tiles, first, stop, zeros, np.zeros(1, np.int64))
