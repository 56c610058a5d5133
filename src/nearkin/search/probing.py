"""Search a subset of a segment's rows to a stated recall."""

import functools
import math
from typing import Any, cast

from nearkin.search.approximate.aim import Aim
from nearkin.search.approximate.engine import ShortlistEngine
from nearkin.search.approximate.planner import WORTHWHILE, Decision, ProbePlanner
from nearkin.search.engines import costs
from nearkin.search.execution.searcher import DeferredQueries, Fallback, Searcher
from nearkin.search.subset import Subset

_DEEPER = 4  # times, for a query that found too few allowed rows
_MOST_DEPTH = 192  # Each depth needs a calibration, and deep ones take long.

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
    if subset.mask is None:
        planner = segment.probe_planner
        return _unmasked(subset, planner, planner.decide(k, aim.examples))
    searcher = filtering_searcher(subset, depth_for(k, subset.count / segment.count), aim)
    return (searcher, functools.partial(_deeper, subset, aim)) if searcher else None


def prepare_probes(subset: Subset, k: int, aim: Aim, *, for_filters: bool) -> bool:
    """Calibrate ahead, and say whether any query for k rows is still likely to be exact."""
    if probing_searcher(subset, k, aim) is None:
        return True
    if subset.mask is not None:
        depth = depth_for(k, subset.count / subset.segment.count)
        _decide(subset, _DEEPER * depth, aim)
    depth = depth_for(k, 1)
    if for_filters:
        subset.segment.probe_planner.look_ahead(2 * _MOST_DEPTH)
    while for_filters and _decide(subset, depth, aim).effort:
        depth = _round_depth(depth + 1)
    return for_filters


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
    if not outrun.engine.is_exact:
        return subset.searcher_for(deferred.size, deferred.k)
    return subset.fallback(outrun, deferred)


def _round_depth(depth: float) -> int:
    """Round up to a power of two, or three quarters of one, so that masks share calibrations."""
    power = 1 << (math.ceil(depth) - 1).bit_length()
    return power * 3 // 4 if depth <= power * 3 // 4 else power


def depth_for(k: int, share: float) -> int:
    """Return how many of a query's nearest rows are likely to have k from a share of all rows."""
    return _round_depth((k + 1 + 2 * math.sqrt(k * (1 - share))) / share)


def filtering_searcher(subset: Subset, depth: int, aim: Aim) -> Searcher | None:
    """Return a searcher that takes the allowed rows from among a query's `depth` nearest.

    A query that finds too few there is deferred. None means that the exact search is as fast.
    """
    decision = subset.decision = _decide(subset, depth, aim)
    return _skipping(subset, decision, depth)


def _skipping(subset: Subset, decision: Decision, depth: int) -> Searcher | None:
    if not decision.effort:
        return None
    return subset.skipping(subset.segment.probe_planner.searcher_for(decision, depth))


def _decide(subset: Subset, depth: int, aim: Aim) -> Decision:
    """The allowed rows may be the last and hardest to find, so the effort is for twice as many."""
    segment = subset.segment
    if segment.why_exact:
        return Decision(None, segment.why_exact)
    # Probes that may be in vain must cost much less than the exact search.
    most = WORTHWHILE / 2 * costs.cells(subset.count, segment.rows.shape[1], 0)
    if depth <= _MOST_DEPTH and costs.verify(depth, segment.space.row_cost) < most:
        planner = segment.probe_planner
        decision = planner.decide(2 * depth * planner.copies, aim.examples)
        if decision.cost < most:
            return decision
    return Decision(None, "that is as fast on the rows that are allowed")


def _deeper(subset: Subset, aim: Aim, outrun: Searcher, deferred: DeferredQueries) -> Searcher:
    """Find the searcher for queries that had too few allowed rows among their nearest."""
    if not outrun.engine.is_exact:
        depth = _DEEPER * cast(ShortlistEngine, outrun.engine).tuning.depth
        if searcher := _skipping(subset, _decide(subset, depth, aim), depth):
            return searcher
    return _exactly(subset, outrun, deferred)
