"""Portable 8-bit codes of points, as plain rows and in tiles."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from nearkin.runtime.memory_maps import aligned
from nearkin.runtime.threads import for_each, share, slices
from nearkin.search.engines.engine import Arrays, Corpus
from nearkin.search.engines.partition import aligned_beside, framed, sample_of
from nearkin.search.kernels.codes import GROUP, STAGE, Range, encoder
from nearkin.search.kernels.estimates import Coded, PointCoder, Tiled, code_points, fill_tiles
from nearkin.search.kernels.frames import Frame, Points, gather
from nearkin.search.kernels.structs import Callback, launch
from nearkin.search.kernels.tiles import (
    Coding,
    Tiles,
    complete_tiles,
    row_shape,
    scorer,
    tiles_over,
)
from nearkin.storage.checks import check_exactly, check_places, require

FILLING = -1  # the row at a position that holds none
_CENTRE_SAMPLE = 512
_TASK_BYTES = 2**19  # of codes


def _centred_frame(corpus: Corpus) -> Frame:
    """Return a frame about the mean of the rows, the most distant aside."""
    frame = corpus.frame
    sample = framed(corpus.points, sample_of(corpus.rows, _CENTRE_SAMPLE), frame, np.float64)
    extents = abs(sample).max(axis=1)
    usual = sample[extents <= 4 * np.median(extents)]
    return Frame(frame.centre + usual.mean(axis=0) / frame.scale, frame.scale, frame.width)


def empty_codes(count: int, width: int, beside: Any = None) -> Coded:
    codes = aligned_beside(beside, count * width, np.uint8)
    return Coded(codes, width, *np.empty((2, count), np.float32))


def point_coder(points: Points, frame: Frame, target: Coded) -> PointCoder:
    return PointCoder(
        frame,
        gather=Callback(gather, points, np.int32, int, np.float64, float, np.float32),
        encode=encoder(Coding.BYTES, frame.width, Range.PORTABLE),
        points=aligned(STAGE * frame.width, np.float32),
        facts=np.empty(4),
        coded=target,
    )


def code_all(points: Points, frame: Frame, threads: int) -> Coded:
    count = len(points.values)
    coded = empty_codes(count, frame.width, points.values)

    def work(runs: Iterator[slice]) -> None:
        coder = point_coder(points, frame, coded)
        for run in runs:
            rows = np.arange(run.start, run.stop, dtype=np.int32)
            launch(code_points, coder, rows, len(rows), run.start)

    share(slices(count, _TASK_BYTES // frame.width), threads, work)
    return coded


def code_corpus(corpus: Corpus) -> tuple[Frame, Coded]:
    points, frame = corpus.points, _centred_frame(corpus)
    coded = code_all(points, frame, corpus.threads)
    if points.divided:  # A row of zeros is as far as a right angle, and its point is nearer.
        coded.squares[points.divisors == np.inf] += frame.scale**2
    return frame, coded


def in_tiles(coded: Coded, columns: int, rows: np.ndarray, threads: int) -> Arrays:
    """Lay out the codes of these rows, whose count is a multiple of GROUP."""
    count, (words, _, spans) = len(rows), row_shape(Coding.BYTES, columns)
    arrays = {
        "rows": rows,
        "codes": aligned_beside(coded.codes, count * 4 * words, np.uint8),
        "totals": aligned_beside(coded.codes, count * spans, np.int32),
        "steps": aligned(count, np.float32),
        "squares": aligned(count, np.float32),
    }
    tiles, tiled = _tiles(arrays, columns), tiled_over(arrays, columns)

    def fill(run: slice) -> None:
        launch(fill_tiles, coded, tiled, tiles, run.start, run.stop, aligned(coded.width, np.int8))
        complete_tiles(tiles, run.start, run.stop)

    for_each(slices(count, GROUP * (1 + _TASK_BYTES // (GROUP * coded.width))), threads, fill)
    return arrays


def check_tiles(arrays: Arrays, columns: int, row_count: int) -> None:
    """Refuse stored arrays that a kernel could not read safely."""
    count, (words, _, spans) = len(arrays["rows"]), row_shape(Coding.BYTES, columns)
    check_places(arrays["rows"], np.int32, count, FILLING, row_count)
    check_exactly(arrays["codes"], np.uint8, count * 4 * words)
    check_exactly(arrays["totals"], np.int32, count * spans)
    check_exactly(arrays["steps"], np.float32, count)
    check_exactly(arrays["squares"], np.float32, count)
    is_row, squares = arrays["rows"] != FILLING, arrays["squares"]
    require(count and count % GROUP == 0 and np.isfinite(arrays["steps"]).all(), "tiles")
    require(np.isfinite(squares[is_row]).all() and np.isnan(squares[~is_row]).all(), "filling")


def _tiles(arrays: Arrays, columns: int) -> Tiles:
    return tiles_over(Coding.BYTES, columns, arrays["codes"], arrays["totals"])


def tiled_over(arrays: Arrays, columns: int) -> Tiled:
    tiles = _tiles(arrays, columns)
    return Tiled(scorer(tiles), 4 * tiles.words, arrays["rows"], arrays["steps"], arrays["squares"])
