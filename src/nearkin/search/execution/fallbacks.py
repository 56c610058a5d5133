"""Find an engine for the queries that have outrun the plan, by trying rivals on those queries.

A plan's own pilots are stored rows. They say little of far queries, or of a masked region.
"""

import math
from collections.abc import Callable, Hashable, Iterator
from typing import NamedTuple

import numpy as np

from nearkin.search.engines import costs
from nearkin.search.engines.brute import BruteEngine
from nearkin.search.engines.cells import CellEngine
from nearkin.search.engines.engine import Engine, Material
from nearkin.search.engines.partition import sample_of
from nearkin.search.engines.tree import TREE_COLUMNS, FarTreeEngine, TreeEngine
from nearkin.search.execution.searcher import Demand, Handover, Searcher
from nearkin.search.kernels.frames import Norm
from nearkin.search.repeats import NO_COPIES

_PILOTS = 12
_QUERIES_FOR_A_PILOT = 16
_LONGEST_UNREVIEWED = 1e9  # nanoseconds


class _Rival(NamedTuple):
    key: Hashable
    build: Callable[[], Engine]
    price: float = 0.0  # of building it
    least_cost: float = 0.0  # that it is likely to reach for a query


class Reserves:
    """The engines that stand by for one planner. Each is built once the work can repay it."""

    def __init__(self, rows: np.ndarray, material: Material | None, algorithm: str) -> None:
        self._rows, self._material, self._algorithm = rows, material, algorithm
        self._built: dict[Hashable, Engine] = {}

    def searcher_for(self, outrun: Searcher, demand: Demand, most: float) -> Searcher | None:
        """The cheapest searcher for these queries, or None if each would cost over `most`."""
        handover, spent = outrun.handover, 0.0
        if handover:
            spent = handover.spent
            handover.spent += demand.size * handover.searcher.cost
            if handover.spent < handover.review_at and handover.searcher.cost < most:
                return handover.searcher
        best = self._cheapest(outrun, demand, most, spent)
        if best is None:
            return None
        # So that a chain of handovers comes to an end, each allows more than the one before.
        best.cost = max(best.cost, 2 * outrun.cost)
        if best.engine is outrun.engine and best.engine.slots:
            outrun.cost = best.cost  # Nothing is better, so giving up a whole task gains nothing.
        spent += demand.size * best.cost
        interval = min(max(spent, costs.PILOTS), max(_LONGEST_UNREVIEWED, 1000 * best.cost))
        outrun.handover = Handover(best, spent, spent + interval)
        return best

    def _cheapest(
        self, outrun: Searcher, demand: Demand, most: float, spent: float
    ) -> Searcher | None:
        count = min(_PILOTS, 1 + demand.size // _QUERIES_FOR_A_PILOT)
        pilots = demand.take(sample_of(np.arange(demand.size), count))
        best = self._sweeper(outrun)
        best = best if best and best.cost < most else None
        price = 0.0
        for rival in self._rivals(outrun):
            cost = best.cost if best else most
            if cost <= rival.least_cost:
                continue
            if rival.key not in self._built:
                price += rival.price
                if rival.price and spent + demand.size * cost <= price:
                    continue
                self._built[rival.key] = rival.build()
            engine = self._built[rival.key]
            searcher = Searcher(outrun.space, engine, outrun.next_copy, 0.0, outrun.mask)
            searcher.cost = searcher.cost_of(pilots, cost)
            best = searcher if searcher.cost < math.inf else best
        return best

    def _sweeper(self, outrun: Searcher) -> Searcher | None:
        """Measuring every row needs no pilot, unless that too has been outrun."""
        space = outrun.space
        if self._algorithm != "auto" or isinstance(outrun.engine, BruteEngine):
            return None
        engine = BruteEngine(self._rows, space.table.columns)
        return Searcher(space, engine, NO_COPIES, len(self._rows) * space.row_cost, outrun.mask)

    def _rivals(self, outrun: Searcher) -> Iterator[_Rival]:
        """The likeliest come first, since each pilot stops once it has lost."""
        engine, material = outrun.engine, self._material
        if isinstance(engine, TreeEngine):
            yield _Rival(("far", engine), lambda: FarTreeEngine(engine))
        yield _Rival(engine, lambda: engine)
        # Under a mask, an engine over the chosen rows alone is the better thing to build.
        if not material or len(outrun.mask) or isinstance(engine, BruteEngine):
            return
        rows, columns = len(material.rows), material.points.columns
        price = costs.build(rows, columns)
        if self._algorithm != "cells" and columns <= TREE_COLUMNS:
            yield _Rival("tree", lambda: FarTreeEngine(TreeEngine(material, np.float64)), price)
        if self._algorithm != "tree":
            fine = material.norm is Norm.SQUARES
            least = costs.cells(rows / 2, columns, 0)
            yield _Rival("cells", lambda: CellEngine(material, fine=fine), price, least)
