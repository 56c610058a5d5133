"""Find an engine for the queries that have outrun the plan, by trying rivals on those queries.

A plan's own pilots are stored rows. They say little of far queries, or of a masked region.
"""

import functools
import math
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from nearkin.search.engines import costs
from nearkin.search.engines.brute import BruteBuilder
from nearkin.search.engines.engine import Corpus, FilterBuilder, KernelEngine
from nearkin.search.engines.partition import sample_of
from nearkin.search.execution.searcher import DeferredQueries, Handover, Searcher
from nearkin.search.repeats import NO_COPIES

_PILOTS = 12
_QUERIES_FOR_A_PILOT = 16
_LONGEST_UNREVIEWED = 1e9  # nanoseconds


class _Rival(NamedTuple):
    key: Hashable
    build: Callable[[], KernelEngine | None]
    price: float = 0.0  # of building it
    least_cost: float = 0.0  # that it is likely to reach for a query


class Fallbacks:
    """The engines that stand by for one planner. Each is built once the work can repay it."""

    def __init__(
        self, scan: Corpus | None, corpus: Corpus | None, filters: Sequence[FilterBuilder]
    ) -> None:
        """`scan` may be measured row by row, and `corpus` is what the `filters` would hold."""
        self._scan, self._corpus, self._filters = scan, corpus, filters
        self._built: dict[Hashable, KernelEngine | None] = {}

    def searcher_for(
        self, outrun: Searcher, deferred: DeferredQueries, most: float
    ) -> Searcher | None:
        """Return the cheapest searcher for these queries, or None if each costs over `most`."""
        handover, spent = outrun.handover, 0.0
        if handover:
            spent = handover.spent
            handover.spent += deferred.size * handover.searcher.cost
            if handover.spent < handover.review_at and handover.searcher.cost < most:
                return handover.searcher
        best = self._cheapest(outrun, deferred, most, spent)
        if best is None:
            return None
        # So that a chain of handovers comes to an end, each allows more than the one before.
        best.cost = max(best.cost, 2 * outrun.cost)
        if best.engine is outrun.engine and best.engine.slots:
            outrun.cost = best.cost  # Nothing is better, so giving up a whole task gains nothing.
        spent += deferred.size * best.cost
        interval = min(max(spent, costs.PILOTS), max(_LONGEST_UNREVIEWED, 1000 * best.cost))
        outrun.handover = Handover(best, spent, spent + interval)
        return best

    def _cheapest(
        self, outrun: Searcher, deferred: DeferredQueries, most: float, spent: float
    ) -> Searcher | None:
        count = min(_PILOTS, 1 + deferred.size // _QUERIES_FOR_A_PILOT)
        pilots = deferred.take(sample_of(np.arange(deferred.size), count))
        best = self._sweeper(outrun)
        best = best if best and best.cost < most else None
        price = 0.0
        for rival in self._rivals(outrun):
            cost = best.cost if best else most
            if cost <= rival.least_cost:
                continue
            if rival.key not in self._built:
                price += rival.price
                if rival.price and spent + deferred.size * cost <= price:
                    continue
                self._built[rival.key] = rival.build()
            if engine := self._built[rival.key]:
                searcher = Searcher(engine, outrun.next_copy, 0.0, outrun.mask)
                searcher.cost = searcher.cost_of(pilots, cost)
                best = searcher if searcher.cost < math.inf else best
        return best

    def _sweeper(self, outrun: Searcher) -> Searcher | None:
        """Measuring every row needs no pilot, unless that too has been outrun."""
        if not self._scan or outrun.engine.exhaustive:
            return None
        engine = BruteBuilder().build(self._scan)
        return Searcher(engine, NO_COPIES, engine.likely_cost, outrun.mask)

    def _rivals(self, outrun: Searcher) -> Iterator[_Rival]:
        """The likeliest come first, since each pilot stops once it has lost."""
        engine, corpus = outrun.engine, self._corpus
        yield _Rival(("far", engine), engine.for_far_queries)
        yield _Rival(engine, lambda: engine)
        # Under a mask, an engine over the chosen rows alone is the better thing to build.
        if not corpus or len(outrun.mask) or engine.exhaustive:
            return
        price = costs.build(len(corpus.rows), corpus.points.columns)
        for builder in self._filters:
            build = functools.partial(_build_for_far_queries, builder, corpus)
            yield _Rival(builder, build, price, builder.least_cost(corpus))


def _build_for_far_queries(builder: FilterBuilder, corpus: Corpus) -> KernelEngine:
    engine = builder.most_precise(corpus).build(corpus)
    return engine.for_far_queries() or engine
