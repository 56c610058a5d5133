"""Estimate squared distances from 8-bit codes that share one frame.

The codes are portable, their products are exact, and nothing is fused. So an estimate has the
same bits on every CPU.
"""

import numpy as np

from nearkin.runtime.memory_maps import aligned
from nearkin.search.kernels.codes import GROUP, SQUARE, STAGE, STEP, place_in_tile
from nearkin.search.kernels.compiler import helper, kernel
from nearkin.search.kernels.cpu import LANES
from nearkin.search.kernels.frames import Frame
from nearkin.search.kernels.structs import Callback, Pointer, Struct, call, view
from nearkin.search.kernels.tiles import LINE, QUERY_OFFSET, Tiles, dot_codes
from nearkin.search.kernels.vectors import Vector, convert, load, minimum, prefetch, store


class Coded(Struct):
    """Points as plain rows of codes, in the form that a tile takes as queries."""

    codes: Pointer  # each plus QUERY_OFFSET
    width: int
    steps: Pointer
    squares: Pointer  # of the coded points' lengths


class Tiled(Struct):
    """Coded points by position, in tiles."""

    score: Callback
    row_bytes: int
    rows: Pointer
    steps: Pointer
    squares: Pointer  # NaN for the filling


class PointCoder(Struct):
    """One thread's means to code points."""

    frame: Frame
    gather: Callback
    encode: Callback
    points: Pointer  # room for STAGE of them
    facts: Pointer
    coded: Coded  # where the codes go


@kernel
def code_points(coder: PointCoder, rows: Pointer, count: int, first: int) -> None:
    """Code the points of `rows` into consecutive places, from `first` on."""
    frame, coded = coder.frame, coder.coded
    for i in range(count):
        point, codes = (
            coder.points + i % STAGE * frame.width,
            coded.codes + (first + i) * coded.width,
        )
        if i % STAGE == 0:
            staged = minimum(STAGE, count - i)
            call(coder.gather, (rows + i, staged, frame.centre, frame.scale, point))
        call(coder.encode, (point, 0.0, QUERY_OFFSET, codes, coder.facts))
        coded.steps[first + i], coded.squares[first + i] = coder.facts[STEP], coder.facts[SQUARE]


@helper
def expect_codes(coded: Coded, row: int) -> None:
    prefetch(coded.steps + row)
    prefetch(coded.squares + row)
    for column in range(0, coded.width, LINE):
        prefetch(coded.codes + (row * coded.width + column))


@helper
def without_offset(coded: Coded, row: int, signed: Pointer) -> None:
    """Write a row's codes in the form that a tile holds."""
    codes = coded.codes + row * coded.width
    for column in range(0, coded.width, LANES):
        store(view(signed, np.uint8) + column, load(codes + column, LANES) - QUERY_OFFSET)


@kernel
def fill_tiles(
    coded: Coded, tiled: Tiled, tiles: Tiles, first: int, stop: int, signed: Pointer
) -> None:
    """Copy the codes of the rows between two positions. A row under 0 is filling."""
    for position in range(first, stop):
        row = tiled.rows[position]
        expect_codes(coded, tiled.rows[minimum(position + 8, stop - 1)])
        if row < 0:
            tiled.squares[position] = np.nan
        else:
            tiled.steps[position], tiled.squares[position] = coded.steps[row], coded.squares[row]
            without_offset(coded, row, signed)
            place_in_tile(tiles, position, signed)


@helper
def estimates(tiled: Tiled, at: int, scores: Pointer, step: float, square: float) -> Vector:
    """The squared distances from a query to a GROUP of positions, given its step and square."""
    products = convert(load(scores, GROUP), np.float32) * load(tiled.steps + at, GROUP)
    return products * (step * np.float32(-2)) + (load(tiled.squares + at, GROUP) + square)


class Focus(Struct):
    """One coded point, held so that it can be compared with plain rows of codes."""

    signed: Pointer  # filled up with zeros to whole lines
    origin: Pointer  # the codes of a row of zeros
    at_origin: Pointer  # its product with those
    facts: Pointer  # its step and its square


def focus_for(width: int) -> Focus:
    origin = aligned(width + LINE, np.uint8)
    origin[:] = QUERY_OFFSET
    return Focus(aligned(width, np.int8), origin, np.empty(1, np.int32), np.empty(2, np.float32))


@helper
def focus_on(focus: Focus, coded: Coded, row: int) -> None:
    without_offset(coded, row, focus.signed)
    focus.at_origin[0] = dot_codes(focus.signed, focus.origin, coded.width, focus.origin)
    focus.facts[0], focus.facts[1] = coded.steps[row], coded.squares[row]


@helper
def estimate(focus: Focus, coded: Coded, row: int, later: int) -> float:
    """The squared distance to a row, in float32. The row `later` is prefetched."""
    codes, next_codes = coded.codes + row * coded.width, coded.codes + later * coded.width
    score = np.int32(dot_codes(focus.signed, codes, coded.width, next_codes) - focus.at_origin[0])
    product = np.float32(score) * coded.steps[row]
    return product * (focus.facts[0] * np.float32(-2)) + (coded.squares[row] + focus.facts[1])
