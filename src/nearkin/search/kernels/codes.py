"""Round points to integer codes, and pack the codes of a cell into tiles."""

import enum
import math

import numpy as np

from nearkin.search.kernels.compiler import helper, kernel
from nearkin.search.kernels.cpu import LANES, LAYOUT
from nearkin.search.kernels.frames import EDGE, FLOOR, rounding
from nearkin.search.kernels.structs import Callback, Pointer, Struct, call, view
from nearkin.search.kernels.tiles import SPAN, Coding, Tiles
from nearkin.search.kernels.vectors import (
    absolute,
    convert,
    lane_numbers,
    largest,
    load,
    load_where,
    maximum,
    minimum,
    multiply_add,
    pair_totals,
    rounded,
    splat,
    store,
    total,
)

GROUP = 64  # cells are filled up to a multiple of this many rows
GRID_TOP = 127
GRID_OFFSET = 128
MARGIN = 2.0**-20  # sixteen float32 roundings
# What `encode` tells of a point: its step, its code's squared length, and upper bounds on its
# distance from its code and on its own length.
STEP, SQUARE, ERROR, LENGTH = range(4)
STAGE = 32  # rows moved into a cell's frame at a time
_PAIRED_TOP = 90  # two products of up to 180 and 90 fit in 16 bits
_RUN = 16  # part of the order of summation, so the same on every CPU
_HALF_SPAN_LENGTH = 178  # 181 after rounding, and 181 ** 2 fits in 16 bits


class Range(enum.Enum):
    """Where codes of 8 bits will be multiplied, which limits how large they may be."""

    TILED = enum.auto()  # in this CPU's tiles
    UNTILED = enum.auto()  # one row at a time
    PORTABLE = enum.auto()  # in any CPU's tiles, so the codes are the same on all


class Coder(Struct):
    coding: Coding
    width: int
    top: int  # the largest code
    spanned: int  # whether products add up over a span before they are widened
    longest: float  # so that a code's squared length fits in 32 bits after rounding
    widen: float  # covers the rounding of a sum
    spare: float  # in steps: covers the rounding of point / step


@helper
def _finest_step(coder: Coder, point: Pointer, facts: Pointer) -> float:
    """The least step at which no dot product of two codes can overflow."""
    tops = splat(np.float32(0), _RUN)
    halves = whole = splat(np.float32(0), 2)
    column = 0
    while column < coder.width:
        squares, stop = splat(np.float32(0), _RUN), minimum(column + 4 * SPAN, coder.width)
        while column < stop:
            if LANES == _RUN or column + _RUN <= stop:
                some = load(point + column, _RUN)
            else:
                some = load_where(point + column, lane_numbers(_RUN) < LANES)
            tops, squares = maximum(tops, absolute(some)), squares + some * some
            column += _RUN
        pairs = pair_totals(squares)
        halves, whole = maximum(halves, pairs), whole + pairs
    facts[LENGTH] = math.sqrt(np.float64(total(whole))) * coder.widen + FLOOR
    step = maximum(maximum(largest(tops) / coder.top, facts[LENGTH] / coder.longest), 1 / EDGE)
    if coder.spanned:
        return maximum(step, math.sqrt(largest(halves)) * (1 / _HALF_SPAN_LENGTH))
    return step


@kernel
def encode(
    coder: Coder, point: Pointer, grid: float, offset: int, codes: Pointer, facts: Pointer
) -> None:
    """Code one point, and write down its `facts`.

    Dot products let each point have a step of its own. Differences need the cell's `grid`, to
    whose range the point is clamped, and have no use for a length.
    """
    dotted = coder.coding <= Coding.FINE
    step = np.float32(_finest_step(coder, point, facts) if dotted else grid)
    shrink = np.float32(1) / step
    errors, squares, column = splat(np.float32(0), LANES), splat(np.int32(0), LANES), 0
    while column < coder.width:
        exact = load(point + column, LANES) * shrink
        if not dotted:
            exact = minimum(maximum(exact, -GRID_TOP), GRID_TOP)
        near = rounded(exact)
        code, gaps = convert(near, np.int32), exact - near
        if dotted:
            errors, squares = multiply_add(gaps, gaps, errors), squares + code * code
        elif coder.coding == Coding.SUMS:
            errors = errors + absolute(gaps)
        if coder.coding == Coding.FINE:
            store(view(codes, np.int16) + column, code)
        else:
            store(codes + column, code + offset)
        column += LANES
    error = 0.5 if coder.coding == Coding.MAXIMA else np.float64(total(errors))
    facts[STEP], facts[SQUARE] = step, np.float64(step) ** 2 * total(squares)
    facts[ERROR] = step * ((math.sqrt(error) if dotted else error) * coder.widen + coder.spare)


def encoder(coding: Coding, width: int, limits: Range = Range.TILED) -> Callback:
    paired = coding is Coding.BYTES and (limits is Range.PORTABLE or not LAYOUT.quads)
    widest = -(-width // _RUN) * _RUN  # The width itself depends on the CPU.
    coder = Coder(
        coding,
        width,
        top=_PAIRED_TOP if paired else 32767 if coding is Coding.FINE else 127,
        spanned=paired and limits is not Range.UNTILED,
        longest=46000 - math.sqrt(widest),
        widen=1 + rounding(widest),
        spare=2.0**-6 + width * 2.0**-14,
    )
    return Callback(encode, coder, np.float32, float, int, np.uint8, np.float64)


class Cells(Struct):
    """Rows by cell, each coded in its cell's frame. A position is a place in that order."""

    width: int
    scale: float
    dotted: int
    centres: Pointer  # [cell, width]
    boxes: Pointer  # [cell, low or high, width]
    grids: Pointer  # by cell
    firsts: Pointer  # each cell's first position
    sizes: Pointer
    rows: Pointer  # by position, from here on
    steps: Pointer
    errors: Pointer
    lengths: Pointer
    biases: Pointer  # at most the code's squared length less the squared error; NaN for filling


@helper
def place_in_tile(tiles: Tiles, position: int, codes: Pointer) -> None:
    """Copy a plain row of codes to its lane of a tile."""
    lane = position & (tiles.rows - 1)
    first = (position - lane) * tiles.words + lane
    for word in range(tiles.words):
        if tiles.coding == Coding.SUMS:
            view(tiles.codes, np.int64)[first + word * tiles.rows] = view(codes, np.int64)[word]
        else:
            view(tiles.codes, np.int32)[first + word * tiles.rows] = view(codes, np.int32)[word]


class Packer(Struct):
    """One thread's means to code cells."""

    cells: Cells
    gather: Callback
    encode: Callback
    tiles: Tiles
    points: Pointer
    codes: Pointer
    facts: Pointer


@kernel
def pack(packer: Packer, cell: int) -> None:
    cells, width, facts = packer.cells, packer.cells.width, packer.facts
    first, size, box = cells.firsts[cell], cells.sizes[cell], cells.boxes + 2 * cell * width
    centre, offset = cells.centres + cell * width, 0 if cells.dotted else GRID_OFFSET
    for i in range(size):
        position, point = first + i, packer.points + i % STAGE * width
        if i % STAGE == 0:
            call(
                packer.gather,
                (cells.rows + position, minimum(STAGE, size - i), centre, cells.scale, point),
            )
        column = 0
        while column < width:
            some = load(point + column, LANES)
            store(box + column, minimum(load(box + column, LANES), some))
            store(box + (width + column), maximum(load(box + (width + column), LANES), some))
            column += LANES
        call(packer.encode, (point, cells.grids[cell], offset, packer.codes, facts))
        error = np.float32(facts[ERROR])
        cells.steps[position], cells.errors[position] = facts[STEP], error
        cells.lengths[position] = facts[LENGTH]
        bias = facts[SQUARE] * (1 - MARGIN) - np.float64(error) ** 2 * (1 + MARGIN)
        cells.biases[position] = bias if cells.dotted else 0
        place_in_tile(packer.tiles, position, packer.codes)
