"""The engine that probes a few cells for each query."""

import copy
import dataclasses
from typing import Any, Self

import numpy as np

from nearkin.search.approximate import kmeans
from nearkin.search.approximate.coding import (
    centred_frame,
    code_all,
    empty_codes,
    in_tiles,
    point_coder,
    tiled_over,
)
from nearkin.search.engines import costs
from nearkin.search.engines.engine import Arrays, Corpus, EngineBuilder, KernelEngine
from nearkin.search.kernels.codes import GROUP
from nearkin.search.kernels.collector import NEW, Collector, verifier
from nearkin.search.kernels.estimates import Coded, code_points
from nearkin.search.kernels.frames import Frame, points_of
from nearkin.search.kernels.ordering import STRIDE
from nearkin.search.kernels.probes import Probe, ProbedSearch, fill_shortlists, search_probed
from nearkin.search.kernels.shortlists import put_in_order, shortlists_for
from nearkin.search.kernels.structs import Callback, Struct, aligned
from nearkin.search.kernels.tiles import BLOCK, QUERIES

_TASK_VALUES = 2**22  # of the queries that one thread holds at once
_MOST_SLOTS = 8192


class ProbeEngine(KernelEngine):
    """Unlike the others, it may drop rows that a query wants. `tuned` says how many."""

    name = "probes"
    divisible = False
    effort = doubt = 0.0
    depth = 0

    def __init__(self, corpus: Corpus, arrays: Arrays) -> None:
        super().__init__(corpus, arrays)
        columns = corpus.points.columns
        self.cell_count = len(arrays["sizes"])
        self.cell_size = len(arrays["rows"]) / self.cell_count  # in the mean
        self.slots = int(np.clip(_TASK_VALUES // columns, QUERIES, _MOST_SLOTS))
        self._frame = Frame(arrays["centre"], corpus.frame.scale, corpus.frame.width)
        self._centres = tiled_over(arrays["centres"], columns)
        self._cells = tiled_over(arrays, columns)

    def tuned(self, effort: float, doubt: float, depth: int) -> Self:
        """Return an engine of the same arrays. `search/kernels/probes.py` defines the numbers."""
        engine = copy.copy(self)
        engine.effort, engine.doubt, engine.depth = effort, doubt, depth
        return engine

    def cost(self, work: float) -> float:
        return costs.cells(work + self.cell_count, self._cells.row_bytes, 0)

    def kernel(self, found: Collector) -> tuple[Any, Struct]:
        slots = len(found.held)
        queries = empty_codes(slots, self._frame.width)
        points = points_of(found.batch.points, self.corpus.points.columns)
        is_stored = found.batch.first_row != NEW  # Such a query finds itself too.
        depth = max(self.depth, found.k + is_stored)
        probe = self._probe(queries, depth, found)
        return search_probed, ProbedSearch(
            found,
            verifier(found),
            code=Callback(
                code_points, point_coder(points, self._frame, queries), np.int32, int, int
            ),
            fill=Callback(fill_shortlists, probe, np.int32, int),
            lists=probe.lists,
            in_order=probe.in_order,
            slots=np.arange(slots, dtype=np.int32),
            depth=depth,
        )

    def _probe(self, queries: Coded, depth: int, found: Collector) -> Probe:
        slots, count = len(found.held), self.cell_count
        ranker, visit_words = kmeans.ranker_for(queries, self._centres), -(-slots // 64)
        # A row can be met twice, so it takes twice as many entries.
        lists = shortlists_for(slots, 2 * depth, GROUP, len(self.corpus.points.values))
        return Probe(
            ranker,
            kmeans.ranking(ranker),
            self._cells,
            cell_count=count,
            firsts=self.arrays["firsts"],
            sizes=self.arrays["sizes"],
            effort=self.effort,
            doubt=self.doubt,
            lists=lists,
            in_order=Callback(put_in_order, lists, int),
            numbers=self._centres.rows,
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


@dataclasses.dataclass(frozen=True)
class ProbeBuilder(EngineBuilder[ProbeEngine]):
    name = ProbeEngine.name
    engine = ProbeEngine
    training: np.ndarray  # the rows that may place the centres, in a random order
    cell_count: int

    def build_arrays(self, corpus: Corpus) -> Arrays:
        points, threads, frame = corpus.points, corpus.threads, centred_frame(corpus)
        coded = code_all(points, frame, threads)
        if points.divided:  # A row of zeros is as far as a right angle, and its point is nearer.
            coded.squares[points.divisors == np.inf] += frame.scale**2
        count = self.cell_count
        centres = kmeans.train(coded, points.columns, self.training, count, threads)
        cells = kmeans.fill_cells(corpus.rows, centres.place(coded, corpus.rows, spill=True), count)
        tiles = in_tiles(coded, points.columns, cells["rows"], threads)
        return cells | tiles | {"centre": frame.centre, "centres": centres.arrays}
