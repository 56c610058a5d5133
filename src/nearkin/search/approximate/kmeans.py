"""Cells by k-means on the codes. Every row has a home cell, and most have a second one."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from nearkin.runtime.memory_maps import aligned, empty_beside
from nearkin.runtime.threads import for_each, share, slices
from nearkin.search.approximate.coding import FILLING, code_all, in_tiles, tiled_over
from nearkin.search.engines.engine import Arrays
from nearkin.search.kernels.centres import (
    TOGETHER,
    Placer,
    Ranker,
    add_points,
    place_rows,
    rank_centres,
)
from nearkin.search.kernels.codes import GROUP
from nearkin.search.kernels.estimates import Coded, Tiled
from nearkin.search.kernels.frames import Frame, points_of
from nearkin.search.kernels.structs import Callback, launch
from nearkin.search.kernels.tiles import BLOCK, QUERIES

_ROUNDS = (8, 16, 32)  # rows for each centre, in each round of training
_TASK_PRODUCTS = 2**29
_NO_GAPS = np.empty(0, np.float32)


def cell_count(rows: int, times: int) -> int:
    """More cells make a search cheaper, and the build dearer in step."""
    return GROUP * max(1, round(min(2 * times * math.sqrt(rows), rows / 96) / GROUP))


def ranker_for(coded: Coded, centres: Tiled) -> Ranker:
    stride = len(centres.rows)
    return Ranker(
        coded,
        centres,
        stride,
        block=int(np.clip(2**15 // centres.row_bytes // GROUP * GROUP, GROUP, BLOCK)),
        seats=np.zeros(TOGETHER, np.int64),
        scores=aligned(QUERIES * BLOCK, np.int32),
        distances=aligned(TOGETHER * stride, np.float32),
        nearest=np.empty(TOGETHER, np.float32),
    )


def ranking(ranker: Ranker) -> Callback:
    return Callback(rank_centres, ranker, np.int32, int)


class Placing(NamedTuple):
    """The cells of some rows."""

    homes: np.ndarray
    seconds: np.ndarray
    misfits: np.ndarray  # of the second cells


class Centres:
    def __init__(self, coded: Coded, columns: int, threads: int) -> None:
        self._coded, self._threads = coded, threads
        self.count = len(coded.steps)
        self._numbers = np.arange(self.count, dtype=np.int32)
        self.arrays = in_tiles(coded, columns, self._numbers, threads)
        self._tiled = tiled_over(self.arrays, columns)

    def place(self, coded: Coded, rows: np.ndarray, *, spill: bool = False) -> Placing:
        homes, seconds = np.empty((2, len(rows)), np.int32)
        misfits = np.empty(len(rows), np.float32)
        gaps = self._gaps(coded) if spill else _NO_GAPS

        def work(runs: Iterator[slice]) -> None:
            ranker = ranker_for(coded, self._tiled)
            placer = Placer(ranker, ranking(ranker), rows, homes, spill, gaps, seconds, misfits)
            for run in runs:
                launch(place_rows, placer, run.start, run.stop)

        at_once = TOGETHER * (1 + _TASK_PRODUCTS // (TOGETHER * self.count * coded.width))
        share(slices(len(rows), at_once), self._threads, work)
        return Placing(homes, seconds, misfits)

    def _gaps(self, beside: Coded) -> np.ndarray:
        """Return the squared distance between each pair of centres."""
        gaps = empty_beside(beside.codes, (self.count, self.count), np.float32)

        def work(runs: Iterator[slice]) -> None:
            ranker = ranker_for(self._coded, self._tiled)
            for run in runs:
                some = self._numbers[run]
                launch(rank_centres, ranker, some, len(some))
                gaps[run] = ranker.distances.reshape(TOGETHER, -1)[: len(some)]

        share(slices(self.count, TOGETHER), self._threads, work)
        return gaps


def _means(coded: Coded, rows: np.ndarray, cells: np.ndarray, count: int, threads: int) -> Coded:
    """Code each cell's mean, stretched to the mean length of its rows. None may be empty.

    A plain mean of scattered rows lies near the middle of all the data, and so draws every query.
    """
    sums, sizes = np.zeros((count, coded.width), np.float32), np.bincount(cells, minlength=count)

    def add_up(some: slice) -> None:
        mine = (cells >= some.start) & (cells < some.stop)
        launch(add_points, coded, rows[mine], cells[mine], np.count_nonzero(mine), sums)
        sums[some] /= sizes[some, None].astype(np.float32)

    for_each(slices(count, -(-count // threads)), threads, add_up)
    means = code_all(points_of(sums), Frame(np.zeros(coded.width), 1.0, coded.width), threads)
    lengths = np.bincount(cells, np.sqrt(coded.squares[rows]), count) / sizes
    means.steps[:] *= lengths / np.sqrt(np.maximum(means.squares, 2.0**-100))
    means.squares[:] = np.where(means.squares > 0, lengths**2, 0)
    return means


def train(coded: Coded, columns: int, shuffled: np.ndarray, count: int, threads: int) -> Centres:
    """Each round takes rows that the earlier ones have not seen, as long as there are any."""
    rows, cells, used = shuffled[:count], np.arange(count, dtype=np.int32), count
    for per_centre in _ROUNDS:
        centres = Centres(_means(coded, rows, cells, count, threads), columns, threads)
        size = min(per_centre * count, len(shuffled))
        rows, used = np.sort(shuffled[np.arange(used, used + size) % len(shuffled)]), used + size
        cells = centres.place(coded, rows).homes
        empty = np.flatnonzero(np.bincount(cells, minlength=count) == 0).astype(np.int32)
        rows, cells = np.append(rows, rows[empty * (size // count)]), np.append(cells, empty)
    return Centres(_means(coded, rows, cells, count, threads), columns, threads)


def _by_cell(rows: np.ndarray, placing: Placing) -> np.ndarray:
    """List each row twice: by cell, and there its own rows before the others, best suited first."""
    grades = 1 + np.nan_to_num(placing.misfits).clip(0, 15) * 64  # under 2 ** 10
    home_keys = placing.homes.astype(np.int64) << 10
    second_keys = placing.seconds.astype(np.int64) << 10 | grades.astype(np.int64)
    keys = np.append(home_keys, second_keys) << 31 | np.tile(rows, 2)
    keys.sort()
    return (keys & 2**31 - 1).astype(np.int32)


def fill_cells(rows: np.ndarray, placing: Placing, count: int) -> Arrays:
    """Return the `rows` by position, and each cell's `firsts` and `sizes`.

    A cell takes guests only up to the end of a GROUP, so that few positions are scored in vain.
    """
    natives = np.bincount(placing.homes, minlength=count)
    offered = natives + np.bincount(placing.seconds, minlength=count)
    spans = GROUP * np.maximum(-(-natives // GROUP), (offered + GROUP // 4) // GROUP)
    firsts, sizes = np.append(0, np.cumsum(spans)), np.minimum(offered, spans)
    members = np.split(_by_cell(rows, placing), np.cumsum(offered)[:-1])
    placed = np.full(firsts[-1], FILLING, np.int32)
    for first, size, offers in zip(firsts.tolist(), sizes.tolist(), members, strict=False):
        placed[first : first + size] = offers[:size]
    return {"rows": placed, "firsts": firsts, "sizes": sizes}
