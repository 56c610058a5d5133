"""The engine for many dimensions: cells of rows, each coded as small integers."""

import dataclasses
from collections.abc import Iterator
from typing import Any

import numpy as np

from nearkin.runtime.memory_maps import aligned
from nearkin.runtime.threads import share, slices
from nearkin.search.engines import costs
from nearkin.search.engines.engine import Arrays, Corpus, FilterBuilder, KernelEngine
from nearkin.search.engines.partition import (
    Partition,
    aligned_beside,
    check_partition,
    cut_regions,
    exact_points,
)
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
from nearkin.search.kernels.structs import Callback, Struct
from nearkin.search.kernels.tiles import (
    BLOCK,
    QUERIES,
    QUERY_OFFSET,
    Coding,
    Tiles,
    complete_tiles,
    row_shape,
    scorer,
    tiles_over,
)
from nearkin.storage.checks import check_exactly, check_places, require

_CODINGS = {Norm.SUM: Coding.SUMS, Norm.SQUARES: Coding.BYTES, Norm.MAXIMUM: Coding.MAXIMA}
_BY_CELL = ("centres", "boxes", "grids", "firsts", "sizes")
_BY_POSITION = ("steps", "errors", "lengths", "biases")
_TRIPLES = 8
_CELL = 4096  # rows: enough to repay coding a query anew


def _middle(values: np.ndarray) -> np.ndarray:
    """Return the median of three along the first axis, which no lone outlier can move."""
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


def _firsts(sizes: np.ndarray) -> np.ndarray:
    return np.append(0, np.cumsum(-(-sizes // GROUP) * GROUP))


def _empty_cells(corpus: Corpus, coding: Coding, sizes: np.ndarray) -> Arrays:
    width, firsts = corpus.frame.width, _firsts(sizes)
    positions, (words, _, spans) = int(firsts[-1]), row_shape(coding, corpus.points.columns)
    code_bytes = positions * words * coding.word_bytes
    return {name: aligned(positions, np.float32) for name in _BY_POSITION} | {
        "centres": aligned(len(sizes) * width, np.float64).reshape(-1, width),
        "boxes": np.tile(np.repeat(np.array([np.inf, -np.inf], np.float32), width), len(sizes)),
        "grids": np.ones(len(sizes)),
        "firsts": firsts,
        "sizes": sizes,
        "rows": aligned(positions, np.int32),
        "codes": aligned_beside(corpus.points.values, code_bytes, np.uint8),
        "totals": aligned(positions * spans * (coding is Coding.BYTES), np.int32),
    }


def _structs(corpus: Corpus, coding: Coding, arrays: Arrays) -> tuple[Cells, Tiles]:
    fields = {name: arrays[name] for name in (*_BY_CELL, "rows", *_BY_POSITION)}
    dotted = corpus.norm is Norm.SQUARES
    cells = Cells(corpus.frame.width, corpus.frame.scale, dotted, **fields)
    return cells, tiles_over(coding, corpus.points.columns, arrays["codes"], arrays["totals"])


def _fill(cells: Cells, tiles: Tiles, corpus: Corpus, order: np.ndarray, edges: np.ndarray) -> None:
    """Code the rows, which come in `order` with each cell's between two `edges`."""
    width, firsts, count = cells.width, cells.firsts, len(cells.sizes)
    fetch = Callback(gather, corpus.points, np.int32, int, np.float64, float, np.float32)
    encode = encoder(tiles.coding, width)

    def work(runs: Iterator[slice]) -> None:
        scratch = aligned(STAGE * width, np.float32), aligned(2 * width, np.uint8), np.empty(FACTS)
        packer = Packer(cells, fetch, encode, tiles, *scratch)
        for run in runs:
            for cell in range(run.start, run.stop):
                end = firsts[cell] + cells.sizes[cell]
                cells.rows[firsts[cell] : end] = order[edges[cell] : edges[cell + 1]]
                cells.biases[end : firsts[cell + 1]] = np.nan
            _place_frames(cells, corpus.points, run)
            for cell in range(run.start, run.stop):
                pack(packer, cell)
            if tiles.coding is Coding.BYTES:
                complete_tiles(tiles, firsts[run.start], firsts[run.stop])

    at_once = min(2**20 * count // (len(order) * width), count // (2 * corpus.threads))
    share(slices(count, at_once), corpus.threads, work)


class CellEngine(KernelEngine):
    name = "cells"
    activity = "scored {:,.0f} rows"
    slots = 480

    def __init__(self, corpus: Corpus, arrays: Arrays, coding: Coding) -> None:
        super().__init__(corpus, arrays)
        self._fine = coding is Coding.FINE
        self.description = f"{16 if self._fine else 8}-bit codes"
        self.partition = Partition(arrays)
        self._cells, tiles = _structs(corpus, coding, arrays)
        self._encode = encoder(coding, corpus.frame.width)
        self._score = scorer(tiles)
        self._row_bytes = tiles.words * coding.word_bytes
        self.likely_cost = self.cost(len(corpus.rows))

    def cost(self, work: float) -> float:
        return costs.cells(work, self._row_bytes, len(self._cells.sizes))

    def has_pruned(self, work: float) -> bool:
        return work < 0.9 * len(self.corpus.rows) + _CELL

    def thinned(self, rows: np.ndarray) -> KernelEngine:
        return CellBuilder(self._fine).build(dataclasses.replace(self.corpus, rows=rows))

    def to_stored(self) -> dict[str, Any]:
        sketch = self.corpus.sketch
        return {"fine": self._fine, "arrays": self.arrays, "sketch": sketch and sketch.arrays}

    def kernel(self, found: Collector) -> tuple[Any, Struct]:
        assert self.partition
        cells, slots = self._cells, len(found.held)
        room, stride = 2 * BLOCK + 6 * found.k, cells.width * (1 + self._fine)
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
        sketch = self.corpus.sketch
        screen = sketch.screen(found, cells.scale) if sketch else None
        scan = Scan(
            self.corpus.norm,
            cells,
            cell_count=len(cells.sizes),
            columns=self.corpus.points.columns,
            router=self.partition.router,
            encode=self._encode,
            score=self._score,
            settle=Callback(settle, pending, int, int),
            screened=screen is not None,
            code_query=Callback(code_query, screen, int),
            screen_rows=Callback(screen_rows, screen, int, np.float32, np.int32, int),
            pending=pending,
            offset=QUERY_OFFSET if cells.dotted else GRID_OFFSET,
            block=int(np.clip(2**17 // self._row_bytes // GROUP * GROUP, GROUP, BLOCK)),
            widen=1 + rounding(cells.width),
            point=aligned(cells.width, np.float32),
            scores=aligned(QUERIES * BLOCK, np.int32),
            homes=np.empty(slots, np.int64),
            slots=np.empty(slots, np.int64),
            seats=np.arange(slots + QUERIES) * stride,
            codes=aligned((slots + QUERIES) * stride, np.uint8),
            facts=np.empty(slots * FACTS),
        )
        return search_cells, scan


@dataclasses.dataclass(frozen=True)
class CellBuilder(FilterBuilder):
    name = CellEngine.name
    fine: bool = False  # 16-bit codes, which only the Euclidean norm has
    size: int | None = None  # of a cell

    def is_likely_best(self, corpus: Corpus) -> bool:
        return True

    def least_cost(self, corpus: Corpus) -> float:
        return costs.cells(len(corpus.rows) / 2, corpus.points.columns, 0)

    def most_precise(self, corpus: Corpus) -> FilterBuilder:
        return CellBuilder(fine=corpus.norm is Norm.SQUARES)

    def gains_from_precision(self, filtering: float, verifying: float) -> bool:
        return verifying > 2 * filtering

    def _coding(self, corpus: Corpus) -> Coding:
        return Coding.FINE if self.fine else _CODINGS[corpus.norm]

    def build_arrays(self, corpus: Corpus) -> Arrays:
        size = self.size or (_CELL // 2 if corpus.sketch else _CELL)  # Sketches prune well.
        regions = cut_regions(corpus.points, corpus.rows, corpus.frame, size)
        order, edges = Partition(regions).group(corpus.points, corpus.rows, corpus.threads)
        arrays = _empty_cells(corpus, self._coding(corpus), np.diff(edges))
        _fill(*_structs(corpus, self._coding(corpus), arrays), corpus, order, edges)
        return regions | arrays

    def check(self, corpus: Corpus, arrays: Arrays) -> None:
        coding, width, sizes = self._coding(corpus), corpus.frame.width, arrays["sizes"]
        check_places(sizes, sizes.dtype, len(sizes), 0, len(corpus.rows) + 1)
        check_partition(arrays, corpus.points.columns, len(sizes))
        check_exactly(arrays["firsts"], np.int64, len(sizes) + 1)
        require(
            np.array_equal(arrays["firsts"], _firsts(sizes)) and sizes.dtype.kind == "i", "cells"
        )
        positions, (words, _, spans) = (
            arrays["firsts"][-1],
            row_shape(coding, corpus.points.columns),
        )
        check_places(arrays["rows"], np.int32, positions, 0, len(corpus.points.values))
        for name in _BY_POSITION:
            check_exactly(arrays[name], np.float32, positions)
        check_exactly(arrays["centres"], np.float64, len(sizes), width)
        check_exactly(arrays["boxes"], np.float32, 2 * len(sizes) * width)
        check_exactly(arrays["grids"], np.float64, len(sizes))
        check_exactly(arrays["codes"], np.uint8, positions * words * coding.word_bytes)
        check_exactly(arrays["totals"], np.int32, positions * spans * (coding is Coding.BYTES))

    def assemble(self, corpus: Corpus, arrays: Arrays) -> KernelEngine:
        return CellEngine(corpus, arrays, self._coding(corpus))
