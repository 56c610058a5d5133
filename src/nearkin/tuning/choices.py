"""Make each choice that was left open, by leave-one-out."""

import dataclasses
import functools
import itertools
import math
from collections.abc import Callable, Collection, Sequence
from typing import Any, NamedTuple

import numpy as np

from nearkin.neighbors.adjustment import Adjustment, Effect
from nearkin.neighbors.ballots import Vote
from nearkin.neighbors.canonical_order import TRAIN, Records
from nearkin.neighbors.pool import MergedPool
from nearkin.neighbors.table_features import TableFeatures, options_for
from nearkin.runtime.blas import one_blas_thread
from nearkin.tables.encoder import TableEncoder
from nearkin.tables.kinds.number import NumberColumn
from nearkin.tables.typed_table import TypedTable
from nearkin.tuning.curve import ErrorCurve
from nearkin.tuning.effects import MOST_ADJUSTED_CLASSES, MOST_COLUMNS, Effects, fit_effects
from nearkin.tuning.held_out_votes import held_out_errors
from nearkin.tuning.metric import learn_metric
from nearkin.tuning.relevance import relevance

ROWS = 16_000  # that choose the scaling, the metric and the weights
_TINY = 20  # rows, among which any contest is noise
_FEW_EXAMPLES = 3  # of a typical class
_EMBEDDING = 16  # columns
_SCREENING_QUERIES = 1500
_SCREENING_KS = np.array([3, 5, 9, 15, 25])
QUERIES = 4000  # that choose k and the kernel
_MOST_K = 201
_REPEATS = 0.02  # of the rows, from which new rows are expected to repeat old ones
_LEAST_WEIGHT = 0.02  # of the heaviest column's
_DISTANCES = (("manhattan", 1.0), ("euclidean", 2.0))
_KERNELS = ("triangular", "peaked", "uniform", "distance")
_STRENGTHS = (0.0, 0.25, 0.5, 0.75, 1.0)
_LEAST_ADJUSTED = 30  # rows


class Choices(NamedTuple):
    """None is a choice yet to be made."""

    scaling: str | None
    distance: tuple[str, float] | None  # the metric's name, and p, which is 2 for cosine
    column_weights: np.ndarray | None
    kernel: str | None
    k: int | None

    def filled_from(self, other: "Choices") -> "Choices":
        return self._replace(
            **{name: getattr(other, name) for name, own in self._asdict().items() if own is None}
        )


class Tuned(NamedTuple):
    features: TableFeatures
    pool: MergedPool
    vote: Vote
    curve: ErrorCurve
    adjustment: Adjustment | None  # its classes are numbered as the records' are


def choose(
    table: TypedTable,
    telling_gaps: Collection[str],
    records: Records,
    fixed: Choices,
    settings: dict[str, Any],
    report: Callable[[str], None],
) -> Tuned:
    with one_blas_thread():
        return _Chooser(table, telling_gaps, records, settings, report).choose(fixed)


class _Chooser:
    def __init__(
        self,
        table: TypedTable,
        telling_gaps: Collection[str],
        records: Records,
        settings: dict[str, Any],
        report: Callable[[str], None],
    ) -> None:
        self._table, self._records, self._settings, self._report = table, records, settings, report
        self._sample = records.sample(ROWS)
        by_name = {column.name: column for column in table.kept}
        self._columns = columns = [by_name[column.name] for column in records.columns]
        self._encoder = functools.cache(
            lambda name: TableEncoder.fit(columns, name, 2.0, telling_gaps)
        )

    def choose(self, fixed: Choices) -> Tuned:
        records, settings = self._records, self._settings
        few = bool(records.classes and np.median(np.bincount(records.targets)) <= _FEW_EXAMPLES)
        strengths = self._strengths(fixed, few=few)
        if few:
            fixed = _for_few_examples(fixed, records, any_k=settings["any_k"])
        self._report("Fitting each column's effect")
        effects = self._effects(fixed, wanted=strengths[-1] > 0, few=few)
        self._report("Choosing the scaling and the metric")
        features = self._choose_features(fixed, effects)
        self._report("Choosing k")
        features = dataclasses.replace(
            features, options=dataclasses.replace(features.options, device=settings["device"])
        )
        pool, adjustment = features.pool_of(records), None
        if effects and strengths[-1]:
            adjustment = effects.adjustment
            records = records._replace(
                baselines=adjustment.of_records(self._columns, records.order)
            )
        is_tiny = len(self._sample) < _TINY
        fixed = fixed._replace(kernel=fixed.kernel or ("uniform" if is_tiny else None))
        kernel, strength, curve = _choose_vote(
            pool, records, fixed, strengths if adjustment else (0.0,), settings
        )
        adjustment = (
            dataclasses.replace(adjustment, strength=strength) if adjustment and strength else None
        )
        return Tuned(
            features,
            pool,
            Vote(fixed.k or curve.best_k, kernel, share_ties=True),
            curve,
            adjustment,
        )

    def _strengths(self, fixed: Choices, *, few: bool) -> Sequence[float]:
        """List those of the adjustment that may be chosen."""
        if (adjust := self._settings["adjust"]) is not None:
            return _STRENGTHS[1:] if adjust else _STRENGTHS[:1]
        is_textbook = fixed.kernel == "uniform" or fixed.scaling == "none"
        is_small = few or len(self._sample) < _LEAST_ADJUSTED
        return _STRENGTHS[:1] if is_textbook or is_small else _STRENGTHS

    def _effects(self, fixed: Choices, *, wanted: bool, few: bool) -> Effects | None:
        """Fit them if the vote wants them, or the scaling can be learnt from them."""
        records, weights = self._records, fixed.column_weights
        places = range(len(self._columns)) if weights is None else np.flatnonzero(weights).tolist()
        if len(places) > MOST_COLUMNS or records.classes > MOST_ADJUSTED_CLASSES:
            if self._settings["adjust"] or fixed.scaling == "learned":
                raise ValueError(
                    f"corrections and a learned scaling take at most {MOST_COLUMNS} columns and "
                    f"{MOST_ADJUSTED_CLASSES} classes"
                )
            return None
        is_ample = not few and len(self._sample) >= _LEAST_ADJUSTED
        is_varied = np.ptp(records.targets[self._sample]) > 0
        learns = _learns_scales(fixed) and (is_ample or fixed.scaling == "learned")
        return fit_effects(records, places) if is_varied and (wanted or learns) else None

    def _features(self, choices: Choices) -> TableFeatures:
        assert choices.distance
        assert choices.column_weights is not None
        (metric, p), scaling = choices.distance, str(choices.scaling)
        encoder = self._encoder(scaling).weighted(choices.column_weights, p)
        options = options_for(metric, p, n_jobs=self._settings["n_jobs"])
        return TableFeatures(self._table, encoder, metric, options, scaling)

    def _choose_features(self, fixed: Choices, effects: Effects | None) -> TableFeatures:
        """Settle the scaling, the metric and the column weights."""
        count, ones = len(self._sample), np.ones(len(self._columns))
        if count < _TINY:
            plain = Choices("standard", _DISTANCES[1], ones, None, None)
            return self._features(fixed.filled_from(plain))
        records = self._records.take(self._sample)
        if effects and _learns_scales(fixed):
            weights = _first_weights(effects.importances, count, 0.35)
            start = self._features(
                fixed.filled_from(Choices("learned", _DISTANCES[0], weights, None, None))
            )
            return self._learnt(records, start, effects.adjustment.effects)
        given = fixed.column_weights
        weights = _first_weights(relevance(records), count, 0.5) if given is None else given
        numeric = any(column.ordered for column in records.columns)
        scalings = [fixed.scaling] if fixed.scaling else ["standard", "rank"][: 1 + numeric]
        pairs = itertools.product(scalings, [fixed.distance] if fixed.distance else _DISTANCES)
        best = _best_of(
            [self._features(Choices(*pair, weights, None, None)) for pair in pairs], records, fixed
        )
        if fixed.column_weights is not None or len(ones) == 1:
            return best
        learnt = self._learnt(records, best, []).encoder.weights
        rivals = ones, weights, np.where(learnt < _LEAST_WEIGHT, 0, learnt)
        encoders = map(best.encoder.weighted, rivals)
        return _best_of(
            [dataclasses.replace(best, encoder=each) for each in encoders], records, fixed
        )

    def _learnt(
        self, records: Records, start: TableFeatures, effects: list[Effect]
    ) -> TableFeatures:
        self._report("Weighing the columns")
        encoder = learn_metric(records, start.encoder, effects, start.options.n_jobs)
        return dataclasses.replace(start, encoder=encoder)


def _learns_scales(fixed: Choices) -> bool:
    """A distance that the user names is measured on plain scales, unless they ask otherwise."""
    is_open = fixed.scaling is None and fixed.distance is None
    return fixed.column_weights is None and (is_open or fixed.scaling == "learned")


def _first_weights(importances: np.ndarray, rows: int, power: float) -> np.ndarray:
    """No column starts at 0, since it may matter only beside another."""
    weights = (importances + 0.15 * importances.mean() + 1 / rows) ** power
    return weights / weights.max()


def _for_few_examples(fixed: Choices, records: Records, *, any_k: bool) -> Choices:
    """Leaving out one of two or three examples says little, and their spreads are mostly noise.

    Three voters under a triangular kernel do as well as the nearest alone. Only a textbook's
    example, of two classes in a plane, keeps the plain majority.
    """
    if fixed.k is None and fixed.kernel is None and not any_k:
        is_even = records.classes == 2 and np.bincount(records.targets).min() > 1
        is_textbook = is_even and len(records.columns) <= 2
        fixed = fixed._replace(k=3, kernel="uniform" if is_textbook else "triangular")
    columns = records.columns
    if len(columns) < _EMBEDDING or not all(isinstance(each, NumberColumn) for each in columns):
        return fixed
    spans = np.array([np.nanmax(each.values) - np.nanmin(each.values) for each in columns])
    if spans.max() > 5 * np.median(spans):
        return fixed
    return fixed.filled_from(Choices("none", _DISTANCES[1], np.ones(len(columns)), None, None))


def _usual_score(records: Records) -> str:
    return "brier" if records.classes else "squared_error"


def _best_of(rivals: list[TableFeatures], records: Records, fixed: Choices) -> TableFeatures:
    count = len(records.targets)
    queries = records.testable(np.arange(count))[:_SCREENING_QUERIES]
    ks, kernels = _SCREENING_KS[count > _SCREENING_KS + 1], [fixed.kernel or "triangular"]

    def error(features: TableFeatures) -> float:
        pool, score = features.pool_of(records), _usual_score(records)
        return float(held_out_errors(pool, records, queries, ks, kernels, score)[0][0].min())

    return min(rivals, key=error) if len(rivals) > 1 else rivals[0]


def _choose_vote(
    pool: MergedPool,
    records: Records,
    fixed: Choices,
    strengths: Sequence[float],
    settings: dict[str, Any],
) -> tuple[str, float, ErrorCurve]:
    """Settle the kernel and the strength of the adjustment, and give their curve."""
    sample, everyone = records.testable(records.sample(ROWS)), np.arange(pool.row_count)
    score = settings["scoring"] or _usual_score(records)
    others = len(everyone) - int(np.bincount(records.originals).max())
    if records.roles is not None:
        others = int((records.roles == TRAIN).sum(axis=0).min())
    ks = _ks(fixed.k, others, len(everyone))
    kernels = [fixed.kernel] if fixed.kernel else _KERNELS
    method = "leave-one-out" + f" on {QUERIES:,} of the rows" * (len(sample) > QUERIES)
    found = held_out_errors(pool, records, sample[:QUERIES], ks, kernels, score, strengths)
    curves = [
        ErrorCurve(ks, *errors, score, method, settings.get("any_k", False)) for errors in found
    ]
    picks = [fixed.k or curve.best_k for curve in curves]
    repeated = records.roles is None and (records.originals != everyone).mean() > _REPEATS
    if len(kernels) > 1 and repeated:
        # Repeats have had no say in k, but kernels differ in what they make of an exact match.
        queries, ks = np.random.default_rng(0).permutation(everyone)[:QUERIES], np.unique(picks)
        baselines = records.baselines
        if baselines:
            baselines = baselines._replace(held_out=baselines.held_out[records.originals])
        alone = records._replace(originals=everyone, baselines=baselines)
        found = held_out_errors(pool, alone, queries, ks, kernels, score, strengths)
    errors = [means[ks.searchsorted(k)] for (means, _), k in zip(found, picks, strict=True)]
    best = int(np.argmin(errors))
    return *list(itertools.product(kernels, strengths))[best], curves[best]


def _ks(fixed: int | None, others: int, rows: int) -> np.ndarray:
    """List each k up to 15, and then odd ones in growing steps."""
    most = min(max(others, min(3, rows)), _MOST_K, max(31, 3 * math.isqrt(rows)))
    ks = np.append(np.arange(1, 16), np.geomspace(17, _MOST_K, 16).round().astype(int) | 1)
    return np.union1d(ks[ks <= most], [fixed or 1])
