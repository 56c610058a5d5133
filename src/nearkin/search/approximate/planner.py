"""Decide for each k how hard to probe, or that the exact search is as fast.

No decision looks at the queries that are asked, or at the CPU, so that answers repeat.
"""

import contextlib
import dataclasses
import functools
import math
from typing import Any, NamedTuple

import numpy as np

from nearkin.runtime.locks import Lock, cached_property
from nearkin.search.approximate import calibration
from nearkin.search.approximate.aim import Examples, shuffled
from nearkin.search.approximate.calibration import Outcome
from nearkin.search.approximate.engine import NO_ROWS, ShortlistEngine, Tuning
from nearkin.search.approximate.kmeans import cell_count
from nearkin.search.approximate.pilots import ExactSearch, Pilots
from nearkin.search.approximate.probes import ProbeBuilder
from nearkin.search.engines import costs
from nearkin.search.engines.engine import Corpus
from nearkin.search.execution.searcher import Searcher
from nearkin.search.kernels.collector import STEPS, VERIFIED
from nearkin.search.repeats import distinct_rows
from nearkin.search.spaces.space import Space
from nearkin.storage.checks import require

_METRICS = ("euclidean", "sqeuclidean", "seuclidean", "cosine", "correlation", "inner_product")
_FEWEST_ROWS = 4000
_FEWEST_COLUMNS, _MOST_COLUMNS = 16, 2**15
_LEAST_EXACT_COST = 1e4  # nanoseconds; a query has too many fixed costs to gain on less
WORTHWHILE = 0.6  # of the exact search's cost
# Where more rows are too close to call, the exact search's finer codes are the faster.
_MOST_VERIFIED, _SPARE_VERIFIED = 2, 12  # for each neighbour, and besides


class Decision(NamedTuple):
    effort: float | None  # None leaves the queries to the exact search
    reason: str
    cost: float = math.inf  # of a query's probes, in nanoseconds
    engine: str = ""
    k: int = 0


def why_exact(space: Space) -> str | None:
    """Say why no approximate search can gain on these rows, if a glance shows it."""
    rows, columns = space.source.shape
    if space.device:
        return "the device engine has no other search"
    if space.is_sparse:
        return "the rows are sparse"
    if space.metric.name not in _METRICS:
        return f"{space.metric.name} has no other search"
    if not _FEWEST_COLUMNS <= space.table.columns <= _MOST_COLUMNS:
        return f"that is as fast in {columns:,} columns"
    return _why_too_few(rows, columns)


def _why_too_few(rows: int, columns: int) -> str | None:
    if rows < _FEWEST_ROWS or costs.cells(rows, columns, 0) < _LEAST_EXACT_COST:
        return f"that is as fast on {rows:,} distinct rows"
    return None


class ProbePlanner:
    def __init__(
        self,
        whole: Corpus,
        recall: float,
        exact: ExactSearch,
        builder: type[ProbeBuilder],
        *,
        for_all_rows: bool,
    ) -> None:
        """`exact` finds the true neighbours of some queries.

        If the queries are all the rows, they repay more cells and pilots. Those pilots are not held
        out, since they must be like any other row.
        """
        rows, self._next_copy = distinct_rows(whole.space.rows, whole.rows, whole.threads)
        self._corpus = dataclasses.replace(whole, rows=rows)
        self._recall, self._exact, self._for_all_rows = recall, exact, for_all_rows
        self._builder = builder
        self._outlay = 2 if for_all_rows else 1
        self._row_count = len(whole.rows)
        self.copies = round(self._row_count / len(rows))  # of a typical row
        self._exact_cost = costs.cells(len(rows), whole.points.columns, 0)
        self._decisions: dict[tuple[int, bytes], Decision] = {}
        self._searchers: dict[tuple[float, int, int], Searcher] = {}
        pilots = shuffled(self._row_count)[: min(calibration.MOST_PILOTS, self._row_count // 4)]
        self._own_pilots = Pilots(whole.space.source, pilots.copy())
        self._given_pilots: dict[bytes, Pilots] = {}
        self._lock = Lock()

    @cached_property
    def engine(self) -> ShortlistEngine:
        is_indexed = np.zeros(self._row_count, bool)
        is_indexed[self._corpus.rows] = True
        if self._for_all_rows:
            others = shuffled(self._row_count, seed=1)
        else:
            others = shuffled(self._row_count)[self._own_pilots.size :]
        training = others[is_indexed[others]]
        return self._builder(training, cell_count(len(training), self._outlay)).build(self._corpus)

    def decide(self, k: int, examples: Examples | None) -> Decision:
        key = k, examples.digest if examples else b""
        if key not in self._decisions:
            with self._lock.here():
                if key not in self._decisions:
                    self._decisions[key] = self._calibrated(k, examples)
                    if not any(decision.effort for decision in self._decisions.values()):
                        vars(self).pop("engine", None)  # Its memory would be held in vain.
        return self._decisions[key]

    def look_ahead(self, k: int) -> None:
        """Find the pilots' true neighbours in one search, for calibrations up to this k."""
        count = min(self._own_pilots.size, calibration.pilot_count(self._recall, k, self._outlay))
        with self._lock.here(), contextlib.suppress(ValueError):  # A calibration will say why.
            self._own_pilots.learn_truth(self._exact, count, k, self._row_count)

    def searcher_for(self, decision: Decision, depth: int = 0) -> Searcher:
        """Under a mask, it takes its answers from among the `depth` nearest rows."""
        assert decision.effort
        if (key := (decision.effort, decision.k, depth)) not in self._searchers:
            self._searchers[key] = self._searcher(decision.effort, decision.k, decision.cost, depth)
        return self._searchers[key]

    def to_stored(self) -> dict[str, Any]:
        with self._lock.here():
            return {
                "arrays": self.engine.arrays if "engine" in vars(self) else None,
                "decisions": [(*key, tuple(decision)) for key, decision in self._decisions.items()],
                "truth": self._own_pilots.truth,
            }

    def restore(self, stored: dict[str, Any]) -> None:
        """Take up what `to_stored` gave for the same rows, or else raise and stay as it is."""
        decisions = {(k, digest): Decision(*each) for k, digest, each in stored["decisions"]}
        require(all(0 < (each.effort or 1) < 2**20 for each in decisions.values()), "effort")
        require(all(0 <= each.k <= self._row_count for each in decisions.values()), "k")
        distances, rows = stored["truth"]
        if stored["arrays"]:
            builder = self._builder(NO_ROWS, 0)
            builder.check(self._corpus, stored["arrays"])
            self.engine = builder.assemble(self._corpus, stored["arrays"])
        self._decisions, self._own_pilots.truth = decisions, (distances, rows)

    def _calibrated(self, k: int, examples: Examples | None) -> Decision:
        corpus = self._corpus
        if reason := _why_too_few(len(corpus.rows), corpus.points.columns):
            return Decision(None, reason)
        verifying = costs.verify(k, corpus.space.row_cost)
        if 2 * verifying > self._exact_cost or 16 * k > len(corpus.rows):
            return Decision(None, f"that is as fast for {k:,} neighbours")
        if not examples:
            what = "rows" if self._for_all_rows else "held-out rows"
            return self._fitted(self._own_pilots, what, k)
        usual = self.decide(k, None)
        if not usual.effort:
            return usual
        if examples.digest not in self._given_pilots:
            self._given_pilots = {examples.digest: Pilots(examples.queries, None)}
        given = self._fitted(self._given_pilots[examples.digest], "given queries", k)
        return usual if given.effort and given.effort < usual.effort else given

    def _fitted(self, pilots: Pilots, what: str, k: int) -> Decision:
        count = min(pilots.size, calibration.pilot_count(self._recall, k, self._outlay))
        if calibration.most_missed(np.ones(count)) > 1 - self._recall:
            return Decision(
                None, f"{count:,} {what} are too few to show a recall of {self._recall}"
            )
        attempt, most = (
            functools.partial(self._attempt, pilots, count, k),
            WORTHWHILE * self._exact_cost,
        )
        try:
            pilots.learn_truth(self._exact, count, k, self._row_count)
            outcome = calibration.least_effort(attempt, self._recall, most)
        except ValueError:  # The user's own queries may have no such fault.
            return Decision(None, f"some {what} have distances that float64 cannot hold")
        if not outcome:
            return Decision(None, f"a recall of {self._recall} for k={k} would take as long")
        if self.engine.has_few_dimensions(outcome.scored):
            return Decision(None, "that is as fast on rows of so few dimensions")
        reason = (
            f"{self.engine.description}; for k={k}, {count:,} {what} reached "
            f"a recall of {outcome.recall:.3f} and scored {outcome.scored:,.0f} rows each"
        )
        return Decision(outcome.effort, reason, outcome.cost, self.engine.name, k)

    def _attempt(self, pilots: Pilots, count: int, k: int, effort: float) -> Outcome:
        asked = pilots.queries(count), pilots.depth(k), self._corpus.threads
        hidden = pilots.own if self.engine.follows_links and pilots.own is not None else NO_ROWS
        searcher = self._searcher(effort, k, self._exact_cost / 4, hidden=hidden)
        tallies = searcher.keep_tallies()
        unaided = searcher.search(*asked)
        found = self._searcher(effort, k, searcher.cost).search(*asked) if len(hidden) else unaided
        shares = max(pilots.recalls(found, unaided, k), key=calibration.most_missed)
        verified, scored = np.sum(tallies, axis=0)[[VERIFIED, STEPS]] / count
        is_coarse = verified > _MOST_VERIFIED * pilots.depth(k) + _SPARE_VERIFIED
        cost = math.inf if is_coarse else self.engine.cost(scored)
        return Outcome(effort, float(shares.mean()), calibration.most_missed(shares), scored, cost)

    def _searcher(
        self, effort: float, k: int, cost: float, depth: int = 0, hidden: np.ndarray = NO_ROWS
    ) -> Searcher:
        # Rounding moves the gap between two rows' distances by about 0.6 steps.
        doubt = 0.6 * (1 + round(-math.log10(1 - self._recall), 1))
        tuning = Tuning(effort, doubt, k, depth, hidden)
        return Searcher(self.engine.tuned(tuning), self._next_copy, cost)
