"""Choose and build an engine. Work is counted, never timed, so that a plan repeats."""

import dataclasses
import os
import threading

import numpy as np

from nearkin.search import costs
from nearkin.search.brute import BruteEngine
from nearkin.search.cells import CellEngine
from nearkin.search.engine import Engine, Material
from nearkin.search.kernels.frames import MOST_COLUMNS, Norm
from nearkin.search.partition import frame_of, sample_of
from nearkin.search.repeats import NO_COPIES, distinct_rows
from nearkin.search.searcher import Searcher
from nearkin.search.sketch import Sketch, Spectrum, effective_columns
from nearkin.search.space import Space
from nearkin.search.tree import TreeEngine

ALGORITHMS = ("auto", "brute", "tree", "cells")
_PILOTS = 12
_PILOT_K = 10
_TREE_COLUMNS = 31  # beyond these, a tree's float copy of the points is too much memory
_SURE_TREE_COLUMNS = 7
_SKETCH_WIDTHS = (4, 8, 16, 32, 48, 64, 96, 128, 160, 192, 256)
_SKETCH_QUERIES = 512  # fewer do not repay the projection of every row
_SKETCH_ROWS = 8192


@dataclasses.dataclass(frozen=True)
class Plan:
    """The engine that answers an index's queries, and why it was chosen."""

    engine: str
    reason: str

    def __str__(self) -> str:
        return f"{self.engine}: {self.reason}"


@dataclasses.dataclass(frozen=True)
class _Trial:
    """An engine, and the work that it did for each pilot query."""

    searcher: Searcher
    filtering: float
    verifying: float
    verified: float

    @property
    def cost(self) -> float:
        return self.filtering + self.verifying


class Planner:
    """Builds no more than the queries so far, and those they foretell, can repay."""

    def __init__(self, space: Space, algorithm: str, threads: int) -> None:
        self._space, self._algorithm, self._threads = space, algorithm, threads
        self._lock = threading.Lock()
        self._seen = 0
        self._searcher: Searcher | None = None
        self._built = False
        self.final: Searcher | None = None  # once no number of queries would change the plan
        self.plan = Plan("brute", "nothing has been asked yet")

    def searcher_for(self, count: int) -> Searcher:
        with self._lock:
            if self.final:
                return self.final
            # A caller who has come back is likely to come back again.
            rows, columns = self._space.rows.shape
            expected, self._seen = count + 16 * self._seen, self._seen + count
            if (
                self._algorithm == "brute"
                or (self._algorithm == "auto" and rows <= 64)
                or columns > MOST_COLUMNS
            ):
                reason = (
                    "asked for"
                    if self._algorithm == "brute"
                    else f"{rows:,} rows of {columns:,} columns"
                )
                self._searcher = self.final = self._brute(reason)
            elif self._built:
                if self._seen >= _SKETCH_QUERIES:
                    self._searcher = self.final = self._build(self._seen, only_sketched=True)
            elif self._algorithm != "auto" or costs.brute(
                rows, columns, self._space.metric
            ) * expected > costs.build(rows, columns):
                self._searcher, self._built = self._build(count), True
                if count >= _SKETCH_QUERIES or not self._can_sketch():
                    self.final = self._searcher
            elif not self._searcher:
                self._searcher = self._brute("too few queries so far to repay building anything")
            assert self._searcher
            return self._searcher

    def _brute(self, reason: str) -> Searcher:
        rows, columns = self._space.rows.shape
        engine = BruteEngine(np.arange(rows, dtype=np.int32), columns)
        self.plan = Plan("brute", reason)
        return Searcher(
            self._space, engine, NO_COPIES, costs.brute(rows, columns, self._space.metric)
        )

    def _can_sketch(self) -> bool:
        space = self._space
        large = space.columns > _TREE_COLUMNS and len(space.rows) >= _SKETCH_ROWS
        return large and space.norm is Norm.SQUARES and self._algorithm == "auto"

    def _build(self, count: int, *, only_sketched: bool = False) -> Searcher:
        space = self._space
        rows, self._next_copy = distinct_rows(space.rows, self._threads)
        material = Material(
            space.points,
            rows,
            frame_of(space.points, rows),
            space.norm,
            space.metric.tight,
            self._threads,
        )
        best = None
        if count >= _SKETCH_QUERIES and self._can_sketch() and len(rows) >= _SKETCH_ROWS:
            best = self._sketched(material, count)
        if not best and only_sketched and self._searcher:
            return self._searcher
        best = best or self._cheapest(material)
        engine = best.searcher.engine
        facts = [
            engine.description,
            f"on {engine.sketch.width} principal coordinates of {space.columns} columns"
            if engine.sketch
            else "",
            f"over {len(rows):,} distinct rows" * (len(self._next_copy) > 0),
        ]
        work = f"a pilot query {engine.activity.format(best.searcher.filtered)} and verified {best.verified:,.0f} rows"
        self.plan = Plan(engine.name, f"{' '.join(filter(None, facts))}; {work}")
        return best.searcher

    def _try(self, engine: Engine) -> _Trial:
        space, searcher = (
            self._space,
            Searcher(self._space, engine, self._next_copy, engine.cost(0)),
        )
        pilots = space.rows[sample_of(engine.rows, _PILOTS)]
        searcher.search(pilots, min(_PILOT_K + 1, len(space.rows)), 1, checked=False)
        verified, searcher.filtered = searcher.tally / len(pilots)
        trial = _Trial(
            searcher,
            engine.cost(searcher.filtered),
            costs.verify(verified, space.columns),
            verified,
        )
        searcher.cost = trial.cost
        return trial

    def _cheapest(self, material: Material) -> _Trial:
        columns, trials = material.points.columns, []
        full_scan = costs.cells(len(material.rows), columns, 0)
        if self._algorithm == "tree" or (
            self._algorithm == "auto" and self._tree_has_a_chance(material)
        ):
            trials.append(self._try(TreeEngine(material)))
            if material.tight and trials[-1].verifying > trials[-1].filtering:
                trials.append(self._try(TreeEngine(material, np.float64)))
        if not trials or (
            self._algorithm == "auto"
            and min(t.filtering for t in trials) > costs.cells(0, columns, 0) + full_scan / 4
        ):
            trials.append(self._try(CellEngine(material)))
            if (
                material.tight
                and material.norm is Norm.SQUARES
                and trials[-1].verifying > trials[-1].filtering
            ):
                trials.append(self._try(CellEngine(material, fine=True)))
        return min(trials, key=lambda trial: trial.cost)

    def _tree_has_a_chance(self, material: Material) -> bool:
        return material.points.columns <= _TREE_COLUMNS

    def _sketched(self, material: Material, count: int) -> _Trial | None:
        rows, columns = len(material.rows), material.points.columns
        points, frame = material.points, material.frame
        effective = effective_columns(points, material.rows, frame)
        print("eff",effective) if os.environ.get("DBG") else 0
        if effective > columns / 5:
            return None
        widths = [width for width in _SKETCH_WIDTHS if 4 * width <= columns and width <= max(32, 16 * effective)]
        spectrum = Spectrum(points, material.rows, frame, widths[-1], self._threads)
        estimates = {
            width: costs.cells(rows / 2, width, 0)
            + costs.screen(2 * _PILOT_K * passing, columns)
            + costs.projection(rows, columns, width) / count
            for width, passing in zip(widths, spectrum.survivors(widths), strict=True)
        }
        print({k:int(v) for k,v in estimates.items()}, np.round(spectrum.survivors(widths))) if os.environ.get("DBG") else 0
        width, plain = min(estimates, key=estimates.__getitem__), costs.cells(rows, columns, 0)
        width = int(os.environ.get("W", width))
        if min(estimates.values()) > 0.7 * plain:
            return None
        best = self._cheapest(material.through(Sketch(points, frame, spectrum.basis[:width], self._threads)))
        return best if best.cost < plain else None
