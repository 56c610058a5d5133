"""The engine that probes a few cells for each query. It is quick to build, and best on batches."""

import dataclasses
from typing import Any, ClassVar

import numpy as np

from nearkin.runtime.memory_maps import aligned
from nearkin.search.approximate import kmeans
from nearkin.search.approximate.coding import (
    check_tiles,
    code_corpus,
    in_tiles,
    tiled_over,
)
from nearkin.search.approximate.engine import ShortlistEngine
from nearkin.search.engines import costs
from nearkin.search.engines.engine import Arrays, Corpus, EngineBuilder
from nearkin.search.engines.sketch import effective_columns
from nearkin.search.engines.tree import MOST_TREE_COLUMNS
from nearkin.search.kernels.centres import Ranker
from nearkin.search.kernels.codes import GROUP
from nearkin.search.kernels.collector import Collector
from nearkin.search.kernels.estimates import Coded
from nearkin.search.kernels.frames import Frame
from nearkin.search.kernels.ordering import STRIDE
from nearkin.search.kernels.probes import Probe, probe_cells
from nearkin.search.kernels.shortlists import Shortlists, ordering, shortlists_for
from nearkin.search.kernels.structs import Callback
from nearkin.search.kernels.tiles import BLOCK, QUERIES
from nearkin.storage.checks import check_exactly, check_places, require

_FEW_CELLS, _FEW_DIMENSIONS = 4, 6


class ProbeEngine(ShortlistEngine):
    name = "probes"

    def __init__(self, corpus: Corpus, arrays: Arrays) -> None:
        super().__init__(corpus, arrays)
        self._cells = tiled_over(arrays, corpus.points.columns)
        self._cell_count = len(arrays["sizes"])
        self.description = f"8-bit codes in {self._cell_count:,} cells"

    def cost(self, work: float) -> float:
        return costs.cells(work + self._cell_count, self._cells.row_bytes, 0)

    def has_few_dimensions(self, work: float) -> bool:
        corpus = self.corpus
        if work > _FEW_CELLS * len(self._cells.rows) / self._cell_count:
            return False
        if corpus.points.columns <= MOST_TREE_COLUMNS:
            return True
        return effective_columns(corpus.points, corpus.rows, corpus.frame) < _FEW_DIMENSIONS

    def _filler(self, ranker: Ranker, depth: int, found: Collector) -> tuple[Callback, Shortlists]:
        slots, count = len(found.held), self._cell_count
        visit_words = -(-slots // 64)
        # A row can be met twice, so it takes twice as many entries.
        lists = shortlists_for(slots, 2 * depth, GROUP, len(self.corpus.points.values))
        probe = Probe(
            ranker,
            kmeans.ranking(ranker),
            self._cells,
            cell_count=count,
            firsts=self.arrays["firsts"],
            sizes=self.arrays["sizes"],
            effort=self.tuning.effort,
            doubt=self.tuning.doubt,
            lists=lists,
            in_order=ordering(lists),
            numbers=np.arange(max(count, slots) + STRIDE, dtype=np.int32),
            near_distances=np.empty(count + STRIDE, np.float32),
            near_cells=np.empty(count + STRIDE, np.int32),
            visits=np.zeros(count * visit_words, np.int64),
            visit_words=visit_words,
            visited=np.zeros(count, np.uint8),
            tour=np.empty(count + 1, np.int32),
            slots=np.empty(slots, np.int32),
            seats=np.zeros(slots + QUERIES, np.int64),
            scores=aligned(QUERIES * BLOCK, np.int32),
            keys=aligned(GROUP, np.float32),
            tally=found.tally,
        )
        return Callback(probe_cells, probe, np.int32, int), lists


@dataclasses.dataclass(frozen=True)
class ProbeBuilder(EngineBuilder[ShortlistEngine]):
    name = ProbeEngine.name
    engine: ClassVar[Any] = ProbeEngine
    training: np.ndarray  # the rows that may place the centres, in a random order
    cell_count: int

    def build_arrays(self, corpus: Corpus) -> Arrays:
        return self.cells_of(corpus, *code_corpus(corpus))

    def cells_of(self, corpus: Corpus, frame: Frame, coded: Coded) -> Arrays:
        points, threads = corpus.points, corpus.threads
        count = self.cell_count
        centres = kmeans.train(coded, points.columns, self.training, count, threads)
        cells = kmeans.fill_cells(corpus.rows, centres.place(coded, corpus.rows, spill=True), count)
        tiles = in_tiles(coded, points.columns, cells["rows"], threads)
        return cells | tiles | {"centre": frame.centre, "centres": centres.arrays}

    def check(self, corpus: Corpus, arrays: Arrays) -> None:
        check_exactly(arrays["centre"], np.float64, corpus.frame.width)
        count = len(arrays["centres"]["rows"])
        check_tiles(arrays["centres"], corpus.points.columns, count)
        require(arrays["centres"]["rows"].min() >= 0, "centres")
        self._check_rows(corpus, arrays, count)

    def _check_rows(self, corpus: Corpus, arrays: Arrays, cell_count: int) -> None:
        check_tiles(arrays, corpus.points.columns, len(corpus.points.values))
        firsts, end = arrays["firsts"], len(arrays["rows"]) + 1
        check_places(firsts, np.int64, cell_count + 1, 0, end)
        check_places(arrays["sizes"], np.int64, cell_count, 0, end)
        require(not (firsts % GROUP).any() and (np.diff(firsts) >= 0).all(), "cells")
