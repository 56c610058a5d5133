"""A run of an index's rows that never changes, with the engines over it."""

import functools
from typing import Any

import numpy as np

from nearkin.runtime import tensors
from nearkin.runtime.locks import cached_property
from nearkin.runtime.memory_maps import is_mapped
from nearkin.search.approximate.graph import GraphBuilder
from nearkin.search.approximate.planner import ProbePlanner, why_exact
from nearkin.search.approximate.probes import ProbeBuilder
from nearkin.search.engines.catalogue import BATCH_ENGINES
from nearkin.search.engines.engine import BatchEngine, Corpus
from nearkin.search.execution.planner import Planner
from nearkin.search.options import Placement
from nearkin.search.records.records import NO_RECORDS, Records
from nearkin.search.results import Answer
from nearkin.search.spaces.space import Space


class Segment:
    def __init__(
        self, placement: Placement, rows: Any, ids: int | np.ndarray, records: Records = NO_RECORDS
    ) -> None:
        """`rows` are checked, and nobody else's to change. `ids` rise: the first, or all."""
        self.placement, self.rows, self.ids = placement, rows, ids
        self.records = records
        self.count: int = rows.shape[0]
        self.prepared_for: set[int] = set()  # each k whose kernels have been run

    @cached_property
    def space(self) -> Space:
        return self.placement.space(self.rows, copy=False)

    def _corpus(self, space: Space, mask: np.ndarray | None) -> Corpus:
        rows = np.arange(self.count, dtype=np.int32)
        return Corpus(space, rows if mask is None else rows[mask], self.placement.threads)

    def new_planner(self, mask: np.ndarray | None) -> Planner:
        corpus = self._corpus(self.space.on_host, mask)
        return Planner(corpus, self.placement.options.host_algorithm)

    @cached_property
    def planner(self) -> Planner:
        return self.new_planner(None)

    @cached_property
    def why_exact(self) -> str | None:
        """Why a search with a recall is exact all the same, if a glance shows it."""
        algorithm = self.placement.options.algorithm
        if algorithm in ("auto", GraphBuilder.name):
            return why_exact(self.space)
        return f"{algorithm!r} was asked for"

    @cached_property
    def probe_planner(self) -> ProbePlanner:
        return self.new_probe_planner(for_all_rows=False)

    def new_probe_planner(self, *, for_all_rows: bool) -> ProbePlanner:
        corpus, aim = self._corpus(self.space, None), self.placement.options.aim
        assert aim
        exact = functools.partial(_search_once, corpus)
        walks = self.placement.options.algorithm == GraphBuilder.name and not for_all_rows
        builder = GraphBuilder if walks else ProbeBuilder
        return ProbePlanner(corpus, aim.recall, exact, builder, for_all_rows=for_all_rows)

    @cached_property
    def batch_engine(self) -> BatchEngine | None:
        builder = next((each for each in BATCH_ENGINES if each.accepts(self.space)), None)
        return builder.build(self._corpus(self.space, None)) if builder else None

    @property
    def pinned(self) -> bool:
        """Whether its rows must stay where they are."""
        return is_mapped(self.rows) or self.placement.options.metric == "precomputed"

    def all_ids(self) -> np.ndarray:
        return np.arange(self.ids, self.ids + self.count) if isinstance(self.ids, int) else self.ids

    @property
    def id_range(self) -> tuple[int, int]:
        """Its first id and its last."""
        ids = self.ids
        return (ids, ids + self.count - 1) if isinstance(ids, int) else (ids[0], ids[-1])

    def ids_at(self, places: Any) -> Any:
        if isinstance(self.ids, int):
            return places + self.ids if self.ids else places
        return self.ids[tensors.to_host(places)]

    def places_of(self, ids: np.ndarray) -> np.ndarray:
        """Return the places of these ids, skipping any that the segment does not hold."""
        if isinstance(self.ids, int):
            return ids[(ids >= self.ids) & (ids < self.ids + self.count)] - self.ids
        places = self.ids.searchsorted(ids).clip(max=self.count - 1)
        return places[self.ids[places] == ids]


def _search_once(corpus: Corpus, queries: Any, k: int) -> Answer:
    """Search exactly, by an engine whose memory is given back."""
    planner = Planner(corpus, "auto")
    searcher = planner.searcher_for(len(queries), k)
    return searcher.search(queries, k, corpus.threads, planner.fallback)
