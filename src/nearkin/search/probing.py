"""Search a subset of a segment's rows to a stated recall."""

import functools
import math
from typing import Any

from nearkin.search.approximate.aim import Aim
from nearkin.search.approximate.engine import ShortlistEngine
from nearkin.search.approximate.planner import WORTHWHILE, Decision, ProbePlanner
from nearkin.search.engines import costs
from nearkin.search.execution.searcher import DeferredQueries, Fallback, Searcher
from nearkin.search.subset import Subset

_DEEPER = 4  # times, for a query that found too few allowed rows

Chosen = tuple[Searcher, Fallback] | None


def probe(subset: Subset, queries: Any, k: int, aim: Aim) -> tuple[Any, Any]:
    """Answer as `Subset.query` does, and by that where nothing is to be gained."""
    segment, stored = subset.segment, queries is None
    chosen = _for_all_rows(subset, k) if stored else probing_searcher(subset, k, aim)
    if chosen is None:
        return subset.query(queries, k)
    searcher, fallback = chosen
    queries, threads = segment.rows if stored else queries, segment.placement.threads
    distances, places = searcher.search(queries, k, threads, fallback, stored)
    return distances, segment.ids_at(places)


def probing_searcher(subset: Subset, k: int, aim: Aim) -> Chosen:
    """Return the searcher that meets the aim, or None if the exact search should answer."""
    segment = subset.segment
    if segment.why_exact:
        subset.decision = Decision(None, segment.why_exact)
        return None
    planner = segment.probe_planner
    if subset.mask is None:
        return _unmasked(subset, planner, planner.decide(k, aim.examples))
    masked, share = _Masked(subset, planner, aim), subset.count / segment.count
    depth = _round_depth((k + 1 + 2 * math.sqrt(k * (1 - share))) / share)
    decision = subset.decision = masked.decide(depth)
    return (masked.searcher_for(decision, depth), masked.fallback) if decision.effort else None


def _for_all_rows(subset: Subset, k: int) -> Chosen:
    """So many queries repay an engine of their own, which is not kept."""
    if subset.segment.why_exact:
        subset.decision = Decision(None, subset.segment.why_exact)
        return None
    planner = subset.segment.new_probe_planner(for_all_rows=True)
    return _unmasked(subset, planner, planner.decide(k, None))


def _unmasked(subset: Subset, planner: ProbePlanner, decision: Decision) -> Chosen:
    subset.decision = decision
    if not decision.effort:
        return None
    return planner.searcher_for(decision), functools.partial(_exactly, subset)


def _exactly(subset: Subset, outrun: Searcher, deferred: DeferredQueries) -> Searcher:
    """Find the searcher for queries that came out short, as on an island of a graph."""
    if isinstance(outrun.engine, ShortlistEngine):
        return subset.searcher_for(deferred.size, deferred.k)
    return subset.fallback(outrun, deferred)


def _round_depth(depth: float) -> int:
    """Round up to a power of two, or three quarters of one, so that masks share calibrations."""
    power = 1 << (math.ceil(depth) - 1).bit_length()
    return power * 3 // 4 if depth <= power * 3 // 4 else power


class _Masked:
    """Takes the allowed rows from among a query's nearest, whichever rows the mask allows.

    Those may be the last and hardest to find, so the effort is that for twice as many. A query
    with too few goes deeper, and in the end to the exact search.
    """

    def __init__(self, subset: Subset, planner: ProbePlanner, aim: Aim) -> None:
        self._subset, self._planner, self._aim = subset, planner, aim
        self._exact_cost = costs.cells(subset.count, subset.segment.rows.shape[1], 0)

    def decide(self, depth: int) -> Decision:
        """Probes that may be in vain must cost much less than the exact search."""
        most = WORTHWHILE / 2 * self._exact_cost
        if costs.verify(depth, self._subset.segment.space.row_cost) < most:
            decision = self._planner.decide(2 * depth * self._planner.copies, self._aim.examples)
            if decision.cost < most:
                return decision
        return Decision(
            None, f"that is as fast on the {self._subset.count:,} rows that are allowed"
        )

    def searcher_for(self, decision: Decision, depth: int) -> Searcher:
        return self._subset.skipping(self._planner.searcher_for(decision, depth))

    def fallback(self, outrun: Searcher, deferred: DeferredQueries) -> Searcher:
        if isinstance(outrun.engine, ShortlistEngine):
            depth = _DEEPER * outrun.engine.tuning.depth
            if (decision := self.decide(depth)).effort:
                return self.searcher_for(decision, depth)
        return _exactly(self._subset, outrun, deferred)
