"""Search some of a segment's rows: those not removed, or those that a query asks for."""

import sys
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np

from nearkin.runtime import tensors
from nearkin.runtime.locks import cached_property
from nearkin.runtime.memory_maps import empty_beside
from nearkin.runtime.threads import pieces
from nearkin.search.approximate.planner import Decision
from nearkin.search.engines import costs
from nearkin.search.engines.engine import BatchEngine
from nearkin.search.execution.planner import Planner
from nearkin.search.execution.radius import USUAL_K, search_radius
from nearkin.search.execution.searcher import DeferredQueries, Searcher
from nearkin.search.records.records import Records
from nearkin.search.results import UNPLANNED, Answer, Plan, RadiusNeighbors
from nearkin.search.segment import Segment
from nearkin.search.validation import common_dtype

_MOST_ROWS = 0.8  # A larger share is worth an engine on all the rows, which later subsets share.
_KEPT_FILTERS = 8


class Subset:
    """It skips rows in the segment's engine, until that has cost as much as its own would."""

    def __init__(self, segment: Segment, mask: np.ndarray | None = None) -> None:
        self.segment = segment
        self.count = segment.count if mask is None else int(np.count_nonzero(mask))
        self.mask = mask if self.count < segment.count else None
        self.answerer: Planner | BatchEngine | Plan | None = None  # of the latest query
        self.decision: Decision | None = None  # of the same, if it had a recall
        self.own_planner: Planner | None = None
        self._skipping: tuple[Searcher, Searcher] | None = None
        self._regret = 0.0
        self._filtered: dict[Hashable, Subset] = {}

    def ids(self) -> np.ndarray:
        return self.segment.all_ids()[slice(None) if self.mask is None else self.mask]

    def restricted(self, allowed: np.ndarray) -> "Subset":
        """`allowed` is a mask over ids."""
        segment, ids = self.segment, self.segment.ids
        mask = allowed[ids : ids + segment.count] if isinstance(ids, int) else allowed[ids]
        return self._within(mask)

    def _within(self, mask: np.ndarray) -> "Subset":
        return Subset(self.segment, mask if self.mask is None else mask & self.mask)

    def where(self, key: Hashable, mask_for: Callable[[Records], np.ndarray]) -> "Subset":
        """Return the rows that pass a filter. The latest few are kept, with their engines."""
        if (subset := self._filtered.get(key)) is None:
            subset = self._within(mask_for(self.segment.records))
            # Replacing the whole is safe beside other threads.
            self._filtered = dict([*self._filtered.items(), (key, subset)][-_KEPT_FILTERS:])
        return subset

    def answered_by_label(self, field: str) -> None:
        self.answerer = Plan("brute", f"few rows share a query's {field!r}")

    @property
    def _price(self) -> float:
        """What an engine of its own would cost."""
        return costs.build(self.count, self.segment.rows.shape[1])

    def fallback(self, outrun: Searcher, deferred: DeferredQueries) -> Searcher:
        """Where the rows that are skipped lie around the queries, skipping them can be dear."""
        whole = self.segment.planner
        if not len(outrun.mask):
            return (self.own_planner or whole).fallback(outrun, deferred)
        if not self.own_planner:
            affordable = (self._price - self._regret) / deferred.size
            if other := whole.fallback_within(outrun, deferred, affordable):
                self._regret += deferred.size * other.cost
                return other
            self.own_planner = self.segment.new_planner(self.mask)
        self.answerer = self.own_planner
        return self.own_planner.searcher_for(deferred.size, deferred.k)

    def searcher_for(self, count: int, k: int) -> Searcher:
        segment = self.segment
        is_served = segment.planner.is_settled and self.count >= _MOST_ROWS * segment.count
        if self.mask is not None and not self.own_planner and not is_served:
            share, whole = self.count / segment.count, segment.planner
            self._regret += count * whole.cost * (1 / share - share) / 2
            scan = count * self.count * segment.space.on_host.row_cost
            if self._regret > min(scan, self._price) or (share < _MOST_ROWS and not whole.is_built):
                self.own_planner = segment.new_planner(self.mask)
        planner = self.answerer = self.own_planner or segment.planner
        searcher = planner.searcher_for(count, k)
        return searcher if planner is self.own_planner else self.skipping(searcher)

    def skipping(self, searcher: Searcher) -> Searcher:
        """Return a searcher of the whole segment, made to skip the rows outside this subset."""
        if self.mask is None:
            return searcher
        skipping = self._skipping
        if not skipping or skipping[0] is not searcher:
            skipping = self._skipping = searcher, searcher.restricted(self.mask)
        return skipping[1]

    def _by_kernels(self, queries: Any, k: int, *, stored: bool = False) -> Answer:
        searcher = self.searcher_for(queries.shape[0], k)
        return searcher.search(queries, k, self.segment.placement.threads, self.fallback, stored)

    @cached_property
    def _batch_engine(self) -> BatchEngine | None:
        engine = self.segment.batch_engine
        return engine.restricted(self.mask) if engine and self.mask is not None else engine

    def query(self, queries: Any, k: int) -> tuple[Any, Any]:
        """Return distances and ids. None stands for the segment's rows, each without itself."""
        stored = queries is None
        queries = self.segment.rows if stored else queries
        if engine := self._batch_engine:
            distances, places = engine.search(queries, k, self._by_kernels, stored=stored)
            self.answerer = engine
        else:
            distances, places = self._by_kernels(queries, k, stored=stored)
        return distances, self.segment.ids_at(places)

    def query_radius(self, queries: Any, radii: np.ndarray, *, by_row: bool) -> RadiusNeighbors:
        segment, stored = self.segment, queries is None
        self.decision = None
        found = search_radius(
            self.searcher_for(len(radii), USUAL_K),
            segment.space.on_host.source if stored else queries,
            radii,
            segment.placement.threads,
            self.fallback,
            stored=stored,
            by_row=by_row,
        )
        return found._replace(indices=segment.ids_at(found.indices))

    @property
    def plan(self) -> Plan:
        decision = self.decision
        if decision and decision.effort:
            return Plan(decision.engine, decision.reason)
        answerer = self.answerer or UNPLANNED
        engine, reason = answerer if isinstance(answerer, Plan) else answerer.plan
        if decision:
            reason += f"; exact, since {decision.reason}"
        why = self.segment.placement.why_on_host
        if self.segment.placement.device and isinstance(self.answerer, Planner):
            why = "the device engine has no radius search"
        return Plan(engine, f"{reason}; on the CPU, since {why}" if why else reason)


def compacted(subsets: Sequence[Subset]) -> Subset:
    """Copy the subsets' rows, and no others, into one segment."""
    if len(subsets) == 1 and subsets[0].mask is None:
        return subsets[0]
    ids = np.concatenate([subset.ids() for subset in subsets])
    compact = int(ids[0]) if ids[-1] - ids[0] == len(ids) - 1 else ids
    kept = [s.segment.records.take(slice(None) if s.mask is None else s.mask) for s in subsets]
    placement = subsets[0].segment.placement
    return Subset(Segment(placement, _stacked(subsets), compact, Records.joined(kept)))


def _stacked(subsets: Sequence[Subset]) -> Any:
    tables = [(subset.segment.rows, subset.mask) for subset in subsets]
    first = tables[0][0]
    if not isinstance(first, np.ndarray):
        parts = [rows if mask is None else rows[np.flatnonzero(mask)] for rows, mask in tables]
        if tensors.is_tensor(first):
            return sys.modules["torch"].cat(parts)
        return sys.modules["scipy.sparse"].vstack(parts, format="csr")
    shape = sum(subset.count for subset in subsets), first.shape[1]
    stack = empty_beside(first, shape, common_dtype({rows.dtype for rows, _ in tables}))
    filled = 0
    for rows, mask in tables:
        for some in [slice(None)] if mask is None else pieces(*rows.shape):
            part = rows if mask is None else rows[some][mask[some]]
            stack[filled : filled + len(part)] = part
            filled += len(part)
    return stack
