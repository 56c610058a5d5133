"""A second filter, for rows that passed a sketch: one row of full-length codes at a time."""

import math

import numpy as np

from nearkin.search.kernels.codes import ERROR, LENGTH, MARGIN, SQUARE, STEP
from nearkin.search.kernels.collector import Collector
from nearkin.search.kernels.compiler import kernel
from nearkin.search.kernels.frames import Frame, localise
from nearkin.search.kernels.structs import Callback, Pointer, Struct, call, view
from nearkin.search.kernels.tiles import QUERY_OFFSET, dot_codes
from nearkin.search.kernels.vectors import load, maximum, prefetch, store

_SUM = LENGTH  # of a row's codes: a fact that takes the place of one not needed


class RowCodes(Struct):
    frame: Frame
    columns: int
    codes: Pointer  # int8: [row, the frame's width]
    facts: Pointer  # float32: four for each row


@kernel
def code_rows(
    coded: RowCodes,
    encode: Callback,
    points: Pointer,
    first: int,
    stop: int,
    ones: Pointer,
    facts: Pointer,
) -> None:
    width = coded.frame.width
    for row in range(first, stop):
        codes = coded.codes + row * width
        call(encode, (points + (row - first) * width, 0.0, 0, view(codes, np.uint8), facts))
        facts[_SUM] = dot_codes(codes, ones, width, codes)
        store(coded.facts + 4 * row, load(facts, 4))


class Screen(Struct):
    """One thread's state."""

    rows: RowCodes
    found: Collector
    encode: Callback
    scale: float  # from the frame's units to those of the lower bounds
    point: Pointer
    stride: int  # of the queries' codes: whole lines
    codes: Pointer  # by slot
    facts: Pointer


@kernel
def code_query(screen: Screen, slot: int) -> None:
    coded, batch = screen.rows, screen.found.batch
    query = batch.full_points + screen.found.queries[slot] * batch.full_width
    localise(query, coded.columns, 1.0, coded.frame.centre, coded.frame.scale, screen.point)
    codes = screen.codes + slot * screen.stride
    call(screen.encode, (screen.point, 0.0, QUERY_OFFSET, codes, screen.facts + 4 * slot))


@kernel
def screen_rows(screen: Screen, slot: int, lowers: Pointer, rows: Pointer, count: int) -> None:
    """Write a lower bound for each row."""
    coded, width = screen.rows, screen.rows.frame.width
    query, own = screen.codes + slot * screen.stride, screen.facts + 4 * slot
    for i in range(count):
        codes, facts = coded.codes + rows[i] * width, coded.facts + 4 * rows[i]
        later = rows[i + 2] if i + 2 < count else rows[i]
        prefetch(coded.facts + 4 * later)
        score = dot_codes(codes, query, width, coded.codes + later * width)
        product = own[STEP] * facts[STEP] * np.int32(score - QUERY_OFFSET * np.int64(facts[_SUM]))
        squares = (facts[SQUARE] + own[SQUARE]) * (1 - MARGIN) - 2 * product
        lower = (math.sqrt(maximum(squares, 0.0)) - facts[ERROR] - own[ERROR]) * screen.scale
        lowers[i] = maximum(np.float32(lower), np.float32(0))
