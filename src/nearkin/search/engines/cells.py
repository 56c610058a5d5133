"""The engine for many dimensions: cells of rows, each coded as small integers."""

import dataclasses
from collections.abc import Iterator

import numpy as np

from nearkin.runtime.threads import share, slices
from nearkin.search.engines import costs
from nearkin.search.engines.arrays import aligned_beside
from nearkin.search.engines.engine import Engine, Material, Worker, worker_of
from nearkin.search.engines.partition import Partition, exact_points
from nearkin.search.kernels.cells import FACTS, Scan, search_cells
from nearkin.search.kernels.codes import (
    GRID_OFFSET,
    GRID_TOP,
    GROUP,
    MARGIN,
    STAGE,
    Cells,
    Packer,
    encoder,
    pack,
)
from nearkin.search.kernels.collector import Collector, verifier
from nearkin.search.kernels.frames import EDGE, Norm, Points, gather, rounding
from nearkin.search.kernels.ordering import STRIDE
from nearkin.search.kernels.pending import Pending, settle
from nearkin.search.kernels.screen import code_query, screen_rows
from nearkin.search.kernels.structs import Callback, aligned, launch
from nearkin.search.kernels.tiles import (
    BLOCK,
    QUERIES,
    QUERY_OFFSET,
    SPAN,
    Coding,
    Tiles,
    fill_starts,
    score_rows,
)

_CODINGS = {Norm.SUM: Coding.SUMS, Norm.SQUARES: Coding.BYTES, Norm.MAXIMUM: Coding.MAXIMA}
_TRIPLES = 8
_CELL = 4096  # rows: enough to repay coding a query anew


def _middle(values: np.ndarray) -> np.ndarray:
    """The median of three along the first axis, which no lone outlier can move."""
    first, second, third = values
    return np.maximum(np.minimum(first, second), np.minimum(np.maximum(first, second), third))


def _place_frames(cells: Cells, points: Points, some: slice) -> None:
    """Choose the centres of some cells, and their grids, from a few of their rows."""
    spread = (np.arange(3 * _TRIPLES).reshape(3, -1, 1) + 0.5) / (3 * _TRIPLES)
    positions = cells.firsts[some] + (spread * cells.sizes[some]).astype(np.int64)
    sample = exact_points(points, cells.rows.take(positions, mode="clip"))
    cells.centres[some, : points.columns] = centres = (_middle(sample) / _TRIPLES).sum(axis=0)
    if not cells.dotted:
        with np.errstate(over="ignore"):
            extents = _middle(abs(sample - centres).max(axis=-1)).max(axis=0) * cells.scale
        cells.grids[some] = np.clip(extents * (1.2 / GRID_TOP), 1 / EDGE, EDGE)


def _empty_cells(material: Material, coding: Coding, sizes: np.ndarray) -> tuple[Cells, Tiles]:
    width, ends = material.frame.width, np.cumsum(-(-sizes // GROUP) * GROUP)
    positions, code_bytes = int(ends[-1]), 2 if coding is Coding.FINE else 1
    words = -(-material.points.columns * code_bytes // coding.word_bytes)
    span = min(words, SPAN) if coding.paired else words
    spans = -(-words // span)
    cells = Cells(
        width,
        material.frame.scale,
        dotted=material.norm is Norm.SQUARES,
        word_bytes=coding.word_bytes,
        words=words,
        centres=aligned(len(sizes) * width, np.float64).reshape(-1, width),
        boxes=np.tile(np.repeat(np.array([np.inf, -np.inf], np.float32), width), len(sizes)),
        grids=np.ones(len(sizes)),
        firsts=np.append(0, ends),
        sizes=sizes,
        rows=aligned(positions, np.int32),
        steps=aligned(positions, np.float32),
        errors=aligned(positions, np.float32),
        lengths=aligned(positions, np.float32),
        biases=aligned(positions, np.float32),
    )
    codes = aligned_beside(material.points.values, positions * words * coding.word_bytes, np.uint8)
    starts = aligned(positions * spans * (coding is Coding.BYTES), np.int32)
    return cells, Tiles(coding, codes, starts, coding.tile_rows, words, span, spans)


def _fill(
    cells: Cells, tiles: Tiles, material: Material, order: np.ndarray, edges: np.ndarray
) -> None:
    """Code the rows, which come in `order` with each cell's between two `edges`."""
    width, firsts, count = cells.width, cells.firsts, len(cells.sizes)
    fetch = Callback(gather, material.points, np.int32, int, np.float64, float, np.float32)
    encode, zeros = encoder(tiles.coding, width), np.full(width, QUERY_OFFSET, np.uint8)

    def work(runs: Iterator[slice]) -> None:
        scratch = aligned(STAGE * width, np.float32), aligned(2 * width, np.uint8), np.empty(FACTS)
        packer = Packer(cells, fetch, encode, tiles.codes, tiles.rows, *scratch)
        for run in runs:
            for cell in range(run.start, run.stop):
                end = firsts[cell] + cells.sizes[cell]
                cells.rows[firsts[cell] : end] = order[edges[cell] : edges[cell + 1]]
                cells.biases[end : firsts[cell + 1]] = np.nan
            _place_frames(cells, material.points, run)
            for cell in range(run.start, run.stop):
                pack(packer, cell)
            if tiles.coding is Coding.BYTES:
                launch(fill_starts, tiles, firsts[run.start], firsts[run.stop], zeros)

    at_once = min(2**20 * count // (len(order) * width), count // (2 * material.threads))
    share(slices(count, at_once), material.threads, work)


class CellEngine(Engine):
    name = "cells"
    activity = "scored {:,.0f} rows"
    slots = 480

    def __init__(self, material: Material, *, fine: bool = False, size: int | None = None) -> None:
        """`fine` asks for 16-bit codes, which only the Euclidean norm has."""
        self.rows, self.sketch, self._material = material.rows, material.sketch, material
        self.description, self.likely_work = f"{16 if fine else 8}-bit codes", len(self.rows)
        self.coding = Coding.FINE if fine else _CODINGS[material.norm]
        size = size or (_CELL // 2 if self.sketch else _CELL)  # sketches prune well
        self.partition = Partition(material.points, self.rows, material.frame, size)
        order, edges = self.partition.group(material.points, self.rows, material.threads)
        self._cells, tiles = _empty_cells(material, self.coding, np.diff(edges))
        _fill(self._cells, tiles, material, order, edges)
        self._encode = encoder(self.coding, material.frame.width)
        self._score = Callback(score_rows, tiles, int, int, np.uint8, np.int32)

    def cost(self, work: float) -> float:
        return costs.cells(work, self._cells.words * self._cells.word_bytes, len(self._cells.sizes))

    def thinned(self, rows: np.ndarray) -> Engine:
        return CellEngine(
            dataclasses.replace(self._material, rows=rows), fine=self.coding is Coding.FINE
        )

    def worker(self, found: Collector) -> Worker:
        assert self.partition
        cells, slots = self._cells, len(found.held)
        row_bytes, room = cells.words * cells.word_bytes, 2 * BLOCK + 6 * found.k
        capacity = room + BLOCK + 2 * STRIDE
        pending = Pending(
            found,
            verifier(found),
            scale=cells.scale * (1 + MARGIN),
            room=room,
            capacity=capacity,
            lowers=np.empty(slots * capacity, np.float32),
            rows=np.empty(slots * capacity, np.int32),
            held=np.empty(slots, np.int64),
            reaches=np.empty(slots),
            shortfalls=np.empty(slots),
            due=np.empty(slots, np.int64),
            chosen=np.empty(capacity, np.int32),
            chosen_lowers=np.empty(capacity, np.float32),
        )
        screen = self.sketch.screen(found, cells.scale) if self.sketch else None
        scan = Scan(
            self._material.norm,
            cells,
            cell_count=len(cells.sizes),
            columns=self._material.points.columns,
            router=self.partition.router,
            encode=self._encode,
            score=self._score,
            settle=Callback(settle, pending, int, int),
            screened=screen is not None,
            code_query=Callback(code_query, screen, int),
            screen_rows=Callback(screen_rows, screen, int, np.float32, np.int32, int),
            pending=pending,
            offset=QUERY_OFFSET if cells.dotted else GRID_OFFSET,
            block=int(np.clip(2**17 // row_bytes // GROUP * GROUP, GROUP, BLOCK)),
            widen=1 + rounding(cells.width),
            point=aligned(cells.width, np.float32),
            one_code=aligned(2 * cells.width, np.uint8),
            scores=aligned(QUERIES * BLOCK, np.int32),
            homes=np.empty(slots, np.int64),
            slots=np.empty(slots, np.int64),
            codes=aligned((slots + QUERIES) * row_bytes, np.uint8),
            facts=np.empty(slots * FACTS),
        )
        return worker_of(search_cells, scan)
