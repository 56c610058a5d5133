"""Choose and build an engine. Work is counted, never timed, so that a plan repeats."""

import dataclasses
import math
import operator
from typing import Any, NamedTuple, cast

from nearkin.runtime.locks import Lock
from nearkin.search.engines import costs
from nearkin.search.engines.catalogue import FILTERS, SCANS
from nearkin.search.engines.cells import CellBuilder
from nearkin.search.engines.engine import Corpus, EngineBuilder, FilterBuilder, KernelEngine
from nearkin.search.engines.partition import sample_of
from nearkin.search.engines.sketch import Sketch, Spectrum, check_sketch, effective_columns
from nearkin.search.execution.fallbacks import Fallbacks
from nearkin.search.execution.searcher import DeferredQueries, Searcher
from nearkin.search.kernels.frames import MOST_COLUMNS, Norm
from nearkin.search.repeats import NO_COPIES, distinct_rows
from nearkin.search.results import UNPLANNED, Plan
from nearkin.storage.checks import require

_COST = operator.attrgetter("cost")
_PILOTS = 12
_PILOT_K = 10
_SKETCH_WIDTHS = (4, 8, 16, 32, 48, 64, 96, 128, 160, 192, 256, 384)
_SKETCH_QUERIES = 512  # fewer do not repay the projection of every row
_SKETCH_ROWS = 8192
_SKETCH_COLUMNS = 32
_SETTLED_QUERIES = 1024  # the fewest that a prepared segment expects
_ROWS_FOR_A_QUERY = 16  # A segment that is larger lasts longer, before a change joins it.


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

    def __init__(self, whole: Corpus, algorithm: str) -> None:
        self._whole = whole
        self._automatic = algorithm == "auto"
        self._filters = [each for each in FILTERS if algorithm in ("auto", each.name)]
        self._lock = Lock()
        self._seen = 0
        self._next_review: float = 0
        self._distinct: Corpus | None = None  # what the filters hold
        self._next_copy = NO_COPIES
        self._searcher: Searcher | None = None
        self._piloted = self._sketch_weighed = False
        self._fallbacks: Fallbacks | None = None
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
        """What one query costs, as things stand."""
        return self._searcher.cost if self._searcher else 0.0

    @property
    def is_built(self) -> bool:
        return self._searcher is not None

    @property
    def is_settled(self) -> bool:
        return self._next_review == math.inf

    def settle(self, k: int) -> None:
        """Invest now as a long run of queries would, and never again."""
        with self._lock.here():
            if not self.is_settled:
                expected = max(_SETTLED_QUERIES, len(self._whole.rows) // _ROWS_FOR_A_QUERY)
                self._seen = max(self._seen, expected)
                self._review(self._seen, k)
                self._next_review = math.inf

    def to_stored(self) -> dict[str, Any] | None:
        stored = self._searcher.engine.to_stored() if self._searcher else None
        return stored and stored | {"cost": self.cost, "reason": self._plan.reason}

    def restore(self, stored: dict[str, Any]) -> None:
        """Take up what `to_stored` gave for the same rows, or else raise and stay unsettled."""
        corpus, builder = self._find_distinct(), CellBuilder(stored["fine"] is True)
        if arrays := stored["sketch"]:
            check_sketch(corpus.points, corpus.frame, arrays)
            sketch = Sketch(corpus.points, corpus.frame, arrays["basis"], corpus.threads, arrays)
            corpus = dataclasses.replace(corpus, sketch=sketch)
        builder.check(corpus, stored["arrays"])
        require(0 < stored["cost"] < math.inf and self._whole.space.has_points, "cost")
        engine = builder.assemble(corpus, stored["arrays"])
        self._plan = Plan(engine.name, str(stored["reason"]))
        self._searcher = Searcher(engine, self._next_copy, stored["cost"])
        self._next_review = math.inf

    def searcher_for(self, count: int, k: int) -> Searcher:
        self._seen += count  # a race can only put a review off
        if self._seen >= self._next_review or not self._searcher:
            with self._lock.here():
                if not self.is_settled:
                    # A caller who has come back is likely to come back again.
                    self._review(count + 16 * (self._seen - count), k)
                    self._next_review = 2 * self._seen
        assert self._searcher
        return self._searcher

    def fallback(self, outrun: Searcher, deferred: DeferredQueries) -> Searcher:
        """Return the searcher for queries that have outrun one of this planner's."""
        return cast(Searcher, self.fallback_within(outrun, deferred, math.inf))

    def fallback_within(
        self, outrun: Searcher, deferred: DeferredQueries, most: float
    ) -> Searcher | None:
        """Return the same, or None if each query would cost more than `most`."""
        with self._lock.here():
            scan = self._whole if self._automatic else None
            self._fallbacks = self._fallbacks or Fallbacks(scan, self._distinct, self._filters)
            return self._fallbacks.searcher_for(outrun, deferred, most)

    def _review(self, expected: int, k: int) -> None:
        if not self._distinct and (reason := self._reason_to_scan(expected)):
            self._keep_scanning(reason)
            return
        corpus = self._find_distinct()
        if self._automatic and not self._sketch_weighed and self._seen >= _SKETCH_QUERIES:
            if trial := self._try_sketch(corpus, expected, k):
                self._adopt(trial)
            self._sketch_weighed = True
        if not self._searcher or self._searcher.engine.exhaustive:
            self._searcher = self._build(self._first_guess(corpus), corpus)
            self._describe(self._searcher.engine, "too few queries so far to repay a trial")
        if not self._piloted and expected * self._searcher.cost > costs.PILOTS:
            self._adopt(self._cheapest(corpus, self._searcher))

    def _find_distinct(self) -> Corpus:
        if not self._distinct:
            whole = self._whole
            rows, self._next_copy = distinct_rows(whole.space.rows, whole.rows, whole.threads)
            self._distinct = dataclasses.replace(whole, rows=rows)
            self._fallbacks = None
        return self._distinct

    def _reason_to_scan(self, expected: int) -> str | None:
        space, rows = self._whole.space, len(self._whole.rows)
        columns, scan = space.table.columns, rows * space.row_cost
        if not space.has_points:
            return f"the one engine for these rows under {space.metric.name}"
        if not self._filters:
            return "asked for"
        if columns > MOST_COLUMNS or (self._automatic and scan < costs.tree(0, columns)):
            return f"no filter pays on {rows:,} rows of {columns:,} columns"
        if self._automatic and scan * expected < costs.build(rows, columns):
            return "too few queries so far to repay building anything"
        return None

    def _keep_scanning(self, reason: str) -> None:
        if not self._searcher:
            builder = next(each for each in SCANS if each.accepts(self._whole.space))
            self._searcher = self._build(builder, self._whole)
            self._plan = Plan(builder.name, reason)

    def _adopt(self, trial: _Trial) -> None:
        self._searcher, self._piloted, engine = trial.searcher, True, trial.searcher.engine
        work = f"{engine.activity.format(trial.filtered)} and verified {trial.verified:,.0f} rows"
        self._describe(engine, f"a pilot query {work}")

    def _describe(self, engine: KernelEngine, evidence: str) -> None:
        words, corpus = engine.description, engine.corpus
        if corpus.sketch:
            words += f" on {corpus.sketch.width} principal coordinates"
        if len(self._next_copy):
            words += f" over {len(corpus.rows):,} distinct rows"
        self._plan = Plan(engine.name, f"{words}; {evidence}")

    def _build(self, builder: EngineBuilder[KernelEngine], corpus: Corpus) -> Searcher:
        engine = builder.build(corpus)
        return Searcher(engine, self._next_copy, engine.likely_cost)

    def _first_guess(self, corpus: Corpus) -> FilterBuilder:
        likely = (each for each in self._filters if each.is_likely_best(corpus))
        return next(likely, self._filters[0])

    def _pilot(self, searcher: Searcher) -> _Trial:
        space, engine = searcher.space, searcher.engine
        pilots = space.source[sample_of(engine.rows, _PILOTS)]
        k = min(_PILOT_K + 1, len(self._whole.rows))
        verified, filtered = searcher.count_work(pilots, k) / len(pilots)
        verifying = costs.verify(verified, space.row_cost)
        trial = _Trial(searcher, filtered, verified, engine.cost(filtered), verifying)
        searcher.cost = trial.cost
        return trial

    def _cheapest(self, corpus: Corpus, first: Searcher) -> _Trial:
        """Pilot the first guess, and whichever rivals its counts give a chance."""
        guess = self._first_guess(corpus)
        best = self._refined(guess, first)
        for rival in self._filters:
            hopeless = rival.needs_pruning and not best.searcher.engine.has_pruned(best.filtered)
            if rival is not guess and not hopeless and best.filtering >= rival.least_cost(corpus):
                best = min(best, self._refined(rival, self._build(rival, corpus)), key=_COST)
        return best

    def _refined(self, builder: FilterBuilder, searcher: Searcher) -> _Trial:
        """Pilot a searcher. Where it lets too many rows through, try its filter in more bits."""
        trial, corpus = self._pilot(searcher), searcher.engine.corpus
        finer = builder.most_precise(corpus)
        leaky = corpus.tight and trial.verified >= 4 * _PILOT_K and finer != builder
        if not (leaky and builder.gains_from_precision(trial.filtering, trial.verifying)):
            return trial
        return min(trial, self._pilot(self._build(finer, corpus)), key=_COST)

    def _try_sketch(self, corpus: Corpus, expected: int, k: int) -> _Trial | None:
        points, frame = corpus.points, corpus.frame
        rows, columns = len(corpus.rows), points.columns
        if columns < _SKETCH_COLUMNS or rows < _SKETCH_ROWS or corpus.norm is not Norm.SQUARES:
            return None
        effective = effective_columns(points, corpus.rows, frame)
        if effective > columns / 5:
            return None
        widths = [w for w in _SKETCH_WIDTHS if 4 * w <= columns and w <= max(32, 16 * effective)]
        spectrum = Spectrum(points, corpus.rows, frame, widths[-1], corpus.threads)
        estimates = {
            width: costs.cells(rows / 2, width, 0)
            + costs.screen(min(rows, (2 * k + 20) * passing), columns)
            + costs.projection(rows, columns, width) / expected
            for width, passing in zip(widths, spectrum.survivors(widths), strict=True)
        }
        width, plain = min(estimates, key=estimates.__getitem__), costs.cells(rows, columns, 0)
        if estimates[width] > 0.7 * plain:
            return None
        sketch = Sketch(points, frame, spectrum.basis[:width], corpus.threads)
        sketched = dataclasses.replace(corpus, sketch=sketch)
        best = self._cheapest(sketched, self._build(self._first_guess(sketched), sketched))
        return best if best.cost < plain else None
