"""Choose and build an engine. Work is counted, never timed, so that a plan repeats."""

import math
import operator
from typing import NamedTuple

import numpy as np

from nearkin.runtime.locks import Lock
from nearkin.search.engines import costs
from nearkin.search.engines.brute import BruteEngine
from nearkin.search.engines.cells import CellEngine
from nearkin.search.engines.engine import Engine, Material
from nearkin.search.engines.partition import frame_of, sample_of
from nearkin.search.engines.sketch import Sketch, Spectrum, effective_columns
from nearkin.search.engines.tree import TREE_COLUMNS, TreeEngine
from nearkin.search.execution.fallbacks import Reserves
from nearkin.search.execution.searcher import Demand, Searcher
from nearkin.search.kernels.frames import MOST_COLUMNS, Norm
from nearkin.search.repeats import NO_COPIES, distinct_rows
from nearkin.search.spaces.dense import DenseSpace
from nearkin.search.spaces.space import Space

ALGORITHMS = ("auto", "brute", "tree", "cells", "tensor")
_COST = operator.attrgetter("cost")
_PILOTS = 12
_PILOT_K = 10
_LIKELY_TREE_COLUMNS = 16
_SKETCH_WIDTHS = (4, 8, 16, 32, 48, 64, 96, 128, 160, 192, 256, 384)
_SKETCH_QUERIES = 512  # fewer do not repay the projection of every row
_SKETCH_ROWS = 8192


class Plan(NamedTuple):
    """The engine that answers an index's queries, and why it was chosen."""

    engine: str
    reason: str

    def __str__(self) -> str:
        return f"{self.engine}: {self.reason}"


UNPLANNED = Plan("none", "nothing has been asked yet")


class _Trial(NamedTuple):
    """The work that an engine did for each pilot query."""

    searcher: Searcher
    filtered: float
    verified: float
    filtering: float  # in nanoseconds, as is the next
    verifying: float

    @property
    def cost(self) -> float:
        return self.filtering + self.verifying


class Planner:
    """Invests in steps, each once the queries can repay it: an engine, pilots, and a sketch."""

    def __init__(self, space: Space, rows: np.ndarray | None, algorithm: str, threads: int) -> None:
        """Only `rows` can be neighbours, if they are given."""
        self._rows = np.arange(space.source.shape[0], dtype=np.int32) if rows is None else rows
        self._space, self._algorithm, self._threads = space, algorithm, threads
        self._lock = Lock()
        self._seen = self._next_review = 0
        self._material: Material | None = None
        self._next_copy = NO_COPIES
        self._searcher: Searcher | None = None
        self._piloted = self._sketch_weighed = False
        self._reserves: Reserves | None = None
        self._plan = UNPLANNED

    @property
    def plan(self) -> Plan:
        if not (self._searcher and self._searcher.handover):
            return self._plan
        engine = self._searcher.handover.searcher.engine
        how = f" ({engine.description})" if engine.description else ""
        reason = f"{self._plan.reason}; queries that outrun it go to {engine.name}{how}"
        return self._plan._replace(reason=reason)

    @property
    def cost(self) -> float:
        """Of one query, as things stand."""
        return self._searcher.cost if self._searcher else 0.0

    @property
    def is_built(self) -> bool:
        return self._searcher is not None

    def searcher_for(self, count: int, k: int) -> Searcher:
        self._seen += count  # a race can only put a review off
        if self._seen >= self._next_review or not self._searcher:
            with self._lock.here():
                # A caller who has come back is likely to come back again.
                self._review(count + 16 * (self._seen - count), k)
                self._next_review = 2 * self._seen
        assert self._searcher
        return self._searcher

    def relief(self, outrun: Searcher, demand: Demand) -> Searcher:
        """The searcher for queries that have outrun one of this planner's."""
        searcher = self.relief_within(outrun, demand, math.inf)
        assert searcher
        return searcher

    def relief_within(self, outrun: Searcher, demand: Demand, most: float) -> Searcher | None:
        """The same, or None if each query would cost more than `most`."""
        with self._lock.here():
            self._reserves = self._reserves or Reserves(self._rows, self._material, self._algorithm)
            return self._reserves.searcher_for(outrun, demand, most)

    def _review(self, expected: int, k: int) -> None:
        space, automatic = self._space, self._algorithm == "auto"
        if not self._material:
            rows, columns, norm = len(self._rows), space.table.columns, space.metric.norm
            if not isinstance(space, DenseSpace) or norm is None:
                return self._stay_unbuilt(
                    f"the one engine for these rows under {space.metric.name}"
                )
            if self._algorithm == "brute":
                return self._stay_unbuilt("asked for")
            if columns > MOST_COLUMNS or (
                automatic and rows * space.row_cost < costs.tree(0, columns)
            ):
                return self._stay_unbuilt(f"no filter pays on {rows:,} rows of {columns:,} columns")
            if automatic and rows * space.row_cost * expected < costs.build(rows, columns):
                return self._stay_unbuilt("too few queries so far to repay building anything")
            distinct, self._next_copy = distinct_rows(space.rows, self._rows, self._threads)
            frame = frame_of(space.points, distinct)
            self._material = Material(
                space.points, distinct, frame, norm, space.metric.tight, self._threads
            )
            self._reserves = None
        if automatic and not self._sketch_weighed and self._seen >= _SKETCH_QUERIES:
            if trial := self._try_sketch(self._material, expected, k):
                self._adopt(trial)
            self._sketch_weighed = True
        if not self._searcher or isinstance(self._searcher.engine, BruteEngine):
            self._searcher = self._first_guess(self._material)
            self._describe(self._searcher.engine, "too few queries so far to repay a trial")
        if not self._piloted and expected * self._searcher.cost > costs.PILOTS:
            self._adopt(self._cheapest(self._material, self._searcher))
        return None

    def _stay_unbuilt(self, reason: str) -> None:
        if not self._searcher:
            engine, cost = self._space.unbuilt_engine(self._rows)
            self._searcher = Searcher(self._space, engine, NO_COPIES, cost)
            self._plan = Plan(engine.name, reason)

    def _adopt(self, trial: _Trial) -> None:
        self._searcher, self._piloted, engine = trial.searcher, True, trial.searcher.engine
        work = f"{engine.activity.format(trial.filtered)} and verified {trial.verified:,.0f} rows"
        self._describe(engine, f"a pilot query {work}")

    def _describe(self, engine: Engine, evidence: str) -> None:
        words = engine.description
        if engine.sketch:
            words += f" on {engine.sketch.width} principal coordinates"
        if len(self._next_copy):
            words += f" over {len(engine.rows):,} distinct rows"
        self._plan = Plan(engine.name, f"{words}; {evidence}")

    def _searcher_of(self, engine: Engine) -> Searcher:
        return Searcher(self._space, engine, self._next_copy, engine.cost(engine.likely_work))

    def _first_guess(self, material: Material) -> Searcher:
        few = material.points.columns <= _LIKELY_TREE_COLUMNS
        tree = self._algorithm == "tree" or (self._algorithm == "auto" and few)
        return self._searcher_of(TreeEngine(material) if tree else CellEngine(material))

    def _pilot(self, searcher: Searcher) -> _Trial:
        space, engine = self._space, searcher.engine
        pilots = space.source[sample_of(engine.rows, _PILOTS)]
        verified, filtered = searcher.count_work(pilots, min(_PILOT_K + 1, len(self._rows))) / len(
            pilots
        )
        trial = _Trial(
            searcher,
            filtered,
            verified,
            engine.cost(filtered),
            costs.verify(verified, space.row_cost),
        )
        searcher.cost = trial.cost
        return trial

    def _cheapest(self, material: Material, first: Searcher) -> _Trial:
        """Pilot the first guess, and whichever rivals its counts give a chance."""
        rows, columns = len(material.rows), material.points.columns
        best = self._refined(material, self._pilot(first))
        if self._algorithm != "auto":
            return best
        rival: Engine
        if isinstance(first.engine, TreeEngine):
            if best.filtering < costs.cells(rows / 2, columns, 0):
                return best
            rival = CellEngine(material)
        elif columns <= TREE_COLUMNS and best.filtered < 0.9 * rows + 4096:
            rival = TreeEngine(material)
        else:
            return best
        return min(best, self._refined(material, self._pilot(self._searcher_of(rival))), key=_COST)

    def _refined(self, material: Material, trial: _Trial) -> _Trial:
        """Where a filter lets too many rows through, try it in more bits."""
        if not material.tight or trial.verified < 4 * _PILOT_K:
            return trial
        finer: Engine
        if isinstance(trial.searcher.engine, TreeEngine):
            finer = TreeEngine(material, np.float64)
        elif material.norm is Norm.SQUARES and trial.verifying > 2 * trial.filtering:
            finer = CellEngine(material, fine=True)
        else:
            return trial
        return min(trial, self._pilot(self._searcher_of(finer)), key=_COST)

    def _try_sketch(self, material: Material, expected: int, k: int) -> _Trial | None:
        points = material.points
        frame = material.frame
        rows = len(material.rows)
        columns = material.points.columns
        if columns <= TREE_COLUMNS or rows < _SKETCH_ROWS or material.norm is not Norm.SQUARES:
            return None
        effective = effective_columns(points, material.rows, frame)
        if effective > columns / 5:
            return None
        widths = [w for w in _SKETCH_WIDTHS if 4 * w <= columns and w <= max(32, 16 * effective)]
        spectrum = Spectrum(points, material.rows, frame, widths[-1], self._threads)
        estimates = {
            width: costs.cells(rows / 2, width, 0)
            + costs.screen(min(rows, (2 * k + 20) * passing), columns)
            + costs.projection(rows, columns, width) / expected
            for width, passing in zip(widths, spectrum.survivors(widths), strict=True)
        }
        width, plain = min(estimates, key=estimates.__getitem__), costs.cells(rows, columns, 0)
        if estimates[width] > 0.7 * plain:
            return None
        sketched = material.through(Sketch(points, frame, spectrum.basis[:width], self._threads))
        best = self._cheapest(sketched, self._first_guess(sketched))
        return best if best.cost < plain else None
