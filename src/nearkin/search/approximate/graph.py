"""The engine that walks a graph of near rows. It is slow to build, and best on single queries."""

from collections.abc import Iterator

import numpy as np

from nearkin.runtime.threads import for_each, share, slices
from nearkin.search.approximate import kmeans
from nearkin.search.approximate.coding import FILLING, code_corpus
from nearkin.search.approximate.engine import ShortlistEngine, Tuning
from nearkin.search.approximate.probes import ProbeBuilder, ProbeEngine
from nearkin.search.engines import costs
from nearkin.search.engines.engine import Arrays, Corpus
from nearkin.search.engines.partition import aligned_beside
from nearkin.search.execution.searcher import Searcher
from nearkin.search.kernels.centres import Ranker
from nearkin.search.kernels.collector import Collector
from nearkin.search.kernels.estimates import Coded, focus_for
from nearkin.search.kernels.graph import DEGREE, SEEDS, Pruner, Walker, prune, walk_graph
from nearkin.search.kernels.shortlists import Shortlists, ordering, shortlists_for
from nearkin.search.kernels.structs import Callback
from nearkin.search.repeats import NO_COPIES
from nearkin.storage.checks import check_exactly, check_places

_CANDIDATES = 40  # near rows, from which a row's first links are chosen
_EFFORT = 1.0  # of the probes that find them; a graph mends most of what they miss
_FIRST_LINKS = 24
_SLACK = 1.2  # how many times nearer, in squares, a linked row must be to stand in for another
_PRUNED_AT_ONCE = 4096  # rows


class GraphEngine(ShortlistEngine):
    name = "graph"
    description = "links between rows of 8-bit codes"
    follows_links = True

    def __init__(self, corpus: Corpus, arrays: Arrays) -> None:
        super().__init__(corpus, arrays)
        self.slots = min(self.slots, 256)  # Its queries gain nothing from company.
        self._coded = Coded(arrays["codes"], self._frame.width, arrays["steps"], arrays["squares"])

    def cost(self, work: float) -> float:
        return costs.walk(work, self.corpus.points.columns)

    def _filler(self, ranker: Ranker, depth: int, found: Collector) -> tuple[Callback, Shortlists]:
        slots, count, tuning = len(found.held), len(self._coded.steps), self.tuning
        depth = max(depth, tuning.k + 1)  # A walk's length depends on this, as its pilots' did.
        lists = shortlists_for(slots, depth, 1, count)
        walker = Walker(
            ranker,
            kmeans.ranking(ranker),
            slots=np.arange(slots, dtype=np.int32),
            seeds=self.arrays["seeds"],
            coded=self._coded,
            links=self.arrays["links"],
            focus=focus_for(self._frame.width),
            effort=tuning.effort,
            doubt=tuning.doubt,
            depth=depth,
            lists=lists,
            in_order=ordering(lists),
            hidden=tuning.hidden[found.batch.first_query :],
            hides=len(tuning.hidden) > 0,
            marks=np.zeros_like(lists.marks),
            met=np.empty(count + 1, np.int32),
            frontier=np.empty(count + 1, np.int64),
            tally=found.tally,
        )
        return Callback(walk_graph, walker, np.int32, int), lists


def _near_rows(engine: ProbeEngine) -> np.ndarray:
    """Return some near rows for every row, in an array as wide as they are many."""
    corpus = engine.corpus
    source = corpus.space.source
    searcher = Searcher(engine.tuned(Tuning(_EFFORT, 0.0, _CANDIDATES)), NO_COPIES, engine.cost(0))
    near = np.arange(len(source), dtype=np.int32).repeat(_CANDIDATES).reshape(len(source), -1)

    def find(some: slice) -> None:
        rows = corpus.rows[some]
        near[rows] = searcher.search(source[rows], _CANDIDATES, 1)[1]

    for_each(slices(len(corpus.rows), engine.slots), corpus.threads, find)
    return near


def _both_ways(links: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """List each row's links with those that lead to it, and where each row's list starts."""
    rows = np.arange(len(links) + 1)
    is_link = links != rows[:-1, None]
    sources, targets = np.nonzero(is_link)[0], links[is_link].astype(np.int64)
    pairs = np.append(sources << 32 | targets, targets << 32 | sources)
    pairs.sort()
    return pairs.searchsorted(rows << 32), pairs.astype(np.int32)


def _pruned(
    coded: Coded, starts: np.ndarray, candidates: np.ndarray, most: int, threads: int
) -> np.ndarray:
    count = len(coded.steps)
    links = aligned_beside(coded.codes, count * DEGREE, np.int32)

    def work(runs: Iterator[slice]) -> None:
        lists, focus = shortlists_for(1, 4 * DEGREE, 1, count), focus_for(coded.width)
        pruner = Pruner(
            coded, focus, starts, candidates, lists, ordering(lists), _SLACK, most, links
        )
        for run in runs:
            prune(pruner, run.start, run.stop)

    share(slices(count, _PRUNED_AT_ONCE), threads, work)
    return links.reshape(count, DEGREE)


def _seeds(cells: Arrays, spare: int) -> np.ndarray:
    """Take rows from all over each cell. An empty one gets the `spare` row."""
    offsets = np.arange(SEEDS) * cells["sizes"][:, None] // SEEDS
    seeds = cells["rows"].take(cells["firsts"][:-1, None] + offsets, mode="clip")
    return np.where(seeds == FILLING, spare, seeds)


class GraphBuilder(ProbeBuilder):
    name = GraphEngine.name
    engine = GraphEngine

    def build_arrays(self, corpus: Corpus) -> Arrays:
        frame, coded = code_corpus(corpus)
        cells = self.cells_of(corpus, frame, coded)
        near = _near_rows(ProbeEngine(corpus, cells))
        starts = np.arange(len(near) + 1) * _CANDIDATES
        links = _pruned(coded, starts, near.ravel(), _FIRST_LINKS, corpus.threads)
        return {
            "centre": frame.centre,
            "centres": cells["centres"],
            "seeds": _seeds(cells, corpus.rows[0]),
            "links": _pruned(coded, *_both_ways(links), DEGREE, corpus.threads),
            "codes": coded.codes,
            "steps": coded.steps,
            "squares": coded.squares,
        }

    def _check_rows(self, corpus: Corpus, arrays: Arrays, cell_count: int) -> None:
        count = len(corpus.points.values)
        check_places(arrays["seeds"].ravel(), np.int32, cell_count * SEEDS, 0, count)
        check_places(arrays["links"].ravel(), np.int32, count * DEGREE, 0, count)
        check_exactly(arrays["codes"], np.uint8, count * corpus.frame.width)
        check_exactly(arrays["steps"], np.float32, count)
        check_exactly(arrays["squares"], np.float32, count)
