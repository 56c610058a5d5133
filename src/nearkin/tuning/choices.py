"""Make each choice that was left open, by leave-one-out."""

import functools
import itertools
import math
from collections.abc import Callable, Collection
from typing import Any, NamedTuple

import numpy as np

from nearkin.neighbors.ballots import Vote
from nearkin.neighbors.canonical_order import TRAIN, Records
from nearkin.neighbors.pool import MergedPool
from nearkin.neighbors.table_features import TableFeatures, options_for
from nearkin.tables.encoder import TableEncoder
from nearkin.tables.kinds.number import NumberColumn
from nearkin.tables.typed_table import TypedTable
from nearkin.tuning.column_weights import learn_weights
from nearkin.tuning.curve import ErrorCurve
from nearkin.tuning.held_out_votes import held_out_errors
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
_KERNELS = ("triangular", "uniform", "distance")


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


def choose(
    table: TypedTable,
    telling_gaps: Collection[str],
    records: Records,
    fixed: Choices,
    settings: dict[str, Any],
    report: Callable[[str], None],
) -> Tuned:
    sample = records.sample(ROWS)
    by_name = {column.name: column for column in table.kept}
    columns = [by_name[column.name] for column in records.columns]
    encoders = functools.cache(lambda name: TableEncoder.fit(columns, name, 2.0, telling_gaps))

    def features_of(choices: Choices, device: Any = None) -> TableFeatures:
        assert choices.distance
        assert choices.column_weights is not None
        (metric, p), scaling = choices.distance, str(choices.scaling)
        encoder = encoders(scaling).weighted(choices.column_weights, p)
        options = options_for(metric, p, n_jobs=settings["n_jobs"], device=device)
        return TableFeatures(table, encoder, metric, options, scaling)

    if records.classes and np.median(np.bincount(records.targets)) <= _FEW_EXAMPLES:
        fixed = _for_few_examples(fixed, records, any_k=settings["any_k"])
    if len(sample) < _TINY:
        plain = Choices("standard", _DISTANCES[1], np.ones(len(columns)), "uniform", None)
        choices = fixed.filled_from(plain)
    else:
        choices = _choose_distance(records.take(sample), fixed, features_of, report)
    report("Choosing k")
    features = features_of(choices, settings["device"])
    pool = features.pool_of(records)
    score = settings["scoring"] or _usual_score(records)
    kernel, curve = _choose_vote(
        pool, records.testable(sample), choices, score, settings.get("any_k", False)
    )
    return Tuned(features, pool, Vote(fixed.k or curve.best_k, kernel, share_ties=True), curve)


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


def _choose_distance(
    records: Records,
    fixed: Choices,
    features_of: Callable[[Choices], TableFeatures],
    report: Callable[[str], None],
) -> Choices:
    """Settle the scaling, the metric and the column weights."""
    count, columns = len(records.targets), len(records.columns)
    queries = records.testable(np.arange(count))[:_SCREENING_QUERIES]
    ks = _SCREENING_KS[count > _SCREENING_KS + 1]
    score, kernels = _usual_score(records), [fixed.kernel or "triangular"]

    def best_of(rivals: list[Choices]) -> Choices:
        def error(choices: Choices) -> float:
            pool = features_of(choices).pool_of(records)
            return float(held_out_errors(pool, records, queries, ks, kernels, score)[0][0].min())

        return min(rivals, key=error) if len(rivals) > 1 else rivals[0]

    report("Choosing the scaling and the metric")
    weights = fixed.column_weights
    if weights is None:  # No column starts at 0, since it may matter only beside another.
        told = relevance(records)
        weights = np.sqrt(told + 0.15 * told.mean() + 1 / count)
        weights /= weights.max()
    numeric = any(column.ordered for column in records.columns)
    scalings = [fixed.scaling] if fixed.scaling else ["standard", "rank"][: 1 + numeric]
    pairs = itertools.product(scalings, [fixed.distance] if fixed.distance else _DISTANCES)
    best = best_of([Choices(*pair, weights, fixed.kernel, fixed.k) for pair in pairs])
    if fixed.column_weights is not None or columns == 1:
        return best
    report("Weighing the columns")
    features = features_of(best)
    learnt = learn_weights(records, features.encoder, features.options.n_jobs)
    rivals = (np.ones(columns), weights, np.where(learnt < _LEAST_WEIGHT, 0, learnt))
    return best_of([best._replace(column_weights=rival) for rival in rivals])


def _choose_vote(
    pool: MergedPool, sample: np.ndarray, fixed: Choices, score: str, any_k: bool
) -> tuple[str, ErrorCurve]:
    """Settle the kernel, and give its curve."""
    records, everyone = pool.records, np.arange(pool.row_count)
    others = len(everyone) - int(np.bincount(records.originals).max())
    if records.roles is not None:
        others = int((records.roles == TRAIN).sum(axis=0).min())
    ks = _ks(fixed.k, others, len(everyone))
    kernels = [fixed.kernel] if fixed.kernel else _KERNELS
    method = "leave-one-out" + f" on {QUERIES:,} of the rows" * (len(sample) > QUERIES)
    found = held_out_errors(pool, records, sample[:QUERIES], ks, kernels, score)
    curves = [ErrorCurve(ks, *errors, score, method, any_k) for errors in found]
    picks = [fixed.k or curve.best_k for curve in curves]
    repeated = records.roles is None and (records.originals != everyone).mean() > _REPEATS
    if len(kernels) > 1 and repeated:
        # Repeats have had no say in k, but kernels differ in what they make of an exact match.
        queries, ks = np.random.default_rng(0).permutation(everyone)[:QUERIES], np.unique(picks)
        found = held_out_errors(
            pool, records._replace(originals=everyone), queries, ks, kernels, score
        )
    errors = [means[ks.searchsorted(k)] for (means, _), k in zip(found, picks, strict=True)]
    return kernels[int(np.argmin(errors))], curves[int(np.argmin(errors))]


def _ks(fixed: int | None, others: int, rows: int) -> np.ndarray:
    """List each k up to 15, and then odd ones in growing steps."""
    most = min(max(others, min(3, rows)), _MOST_K, max(31, 3 * math.isqrt(rows)))
    ks = np.append(np.arange(1, 16), np.geomspace(17, _MOST_K, 16).round().astype(int) | 1)
    return np.union1d(ks[ks <= most], [fixed or 1])
