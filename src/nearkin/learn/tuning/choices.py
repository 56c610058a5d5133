"""Make each choice that was left open, by leave-one-out."""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from nearkin.learn.columns.coding import Distance, Layout, coding_for
from nearkin.learn.pool import Pool
from nearkin.learn.tuning.curve import Curve
from nearkin.learn.tuning.descent import learn_weights
from nearkin.learn.tuning.held_out import held_out_errors
from nearkin.learn.tuning.records import Records
from nearkin.learn.tuning.relevance import relevance

ROWS = 16_000  # that choose the scaling, the metric and the weights
_TINY = 20  # rows, among which any contest is noise
_SCREENING_QUERIES = 1500
_SCREENING_KS = np.array([3, 5, 9, 15, 25])
QUERIES = 4000  # that choose k and the kernel
_MOST_K = 201
_REPEATS = 0.02  # of the rows, from which new rows are expected to repeat old ones
_LEAST_WEIGHT = 0.02  # of the heaviest column's
_DISTANCES = (Distance("manhattan", 1.0), Distance("euclidean", 2.0))
_KERNELS = ("triangular", "uniform", "distance")


class Choices(NamedTuple):
    """None is a choice yet to be made."""

    scaling: str | None
    distance: Distance | None
    column_weights: np.ndarray | None
    kernel: str | None
    k: int | None


class Tuned(NamedTuple):
    scaling: str
    layout: Layout
    kernel: str
    k: int
    curve: Curve


def choose(
    records: Records,
    fixed: Choices,
    score: str,
    report: Callable[[str], None],
    *,
    any_k: bool,
    **search: Any,
) -> tuple[Tuned, Pool]:
    sample = records.sample(ROWS)
    codings = functools.cache(lambda name: [coding_for(c, name) for c in records.columns])

    def layout_of(choices: Choices) -> Layout:
        assert choices.distance
        assert choices.column_weights is not None
        return Layout(codings(choices.scaling), choices.column_weights, choices.distance)

    if len(sample) < _TINY:
        plain = Choices("standard", _DISTANCES[1], np.ones(len(records.columns)), "uniform", None)
        choices = Choices._make(b if a is None else a for a, b in zip(fixed, plain, strict=True))
    else:
        choices = _measure(records.take(sample), fixed, layout_of, report, search["n_jobs"])
    report("Choosing k")
    layout = layout_of(choices)
    pool = Pool(layout, records.values, records.targets, records.weights, **search)
    kernel, curve = _vote(pool, records, sample, choices, score, any_k)
    return Tuned(str(choices.scaling), layout, kernel, fixed.k or curve.best_k, curve), pool


def _measure(
    records: Records,
    fixed: Choices,
    layout_of: Callable[[Choices], Layout],
    report: Callable[[str], None],
    n_jobs: int | None,
) -> Choices:
    """Settle the scaling, the metric and the column weights."""
    count, columns = len(records.targets), len(records.columns)
    queries = np.arange(min(count, _SCREENING_QUERIES))
    ks = _SCREENING_KS[count > _SCREENING_KS + 1]
    score, kernels = "brier" if records.classes else "squared_error", [fixed.kernel or "triangular"]

    def best_of(rivals: list[Choices]) -> Choices:
        def error(choices: Choices) -> float:
            pool = Pool(
                layout_of(choices), records.values, records.targets, records.weights, n_jobs=n_jobs
            )
            return float(held_out_errors(pool, records, queries, ks, kernels, score)[0][0].min())

        return min(rivals, key=error) if len(rivals) > 1 else rivals[0]

    report("Choosing the scaling and the metric")
    weights = fixed.column_weights
    if weights is None:  # no column starts at 0, since it may matter only beside another
        told = relevance(records)
        weights = np.sqrt(told + 0.15 * told.mean() + 1 / count)
        weights /= weights.max()
    numeric = any(column.kind != "category" for column in records.columns)
    best = best_of(
        [
            fixed._replace(scaling=scaling, distance=distance, column_weights=weights)
            for scaling in (
                [fixed.scaling] if fixed.scaling else ["standard", "rank"][: 1 + numeric]
            )
            for distance in ([fixed.distance] if fixed.distance else _DISTANCES)
        ]
    )
    if fixed.column_weights is not None or columns == 1:
        return best
    report("Weighing the columns")
    learnt = learn_weights(records, layout_of(best), n_jobs)
    rivals = (np.ones(columns), weights, np.where(learnt < _LEAST_WEIGHT, 0, learnt))
    return best_of([best._replace(column_weights=rival) for rival in rivals])


def _vote(
    pool: Pool, records: Records, sample: np.ndarray, fixed: Choices, score: str, any_k: bool
) -> tuple[str, Curve]:
    """Settle the kernel, and give its curve."""
    everyone = np.arange(len(records.targets))
    ks = _ks(fixed.k, len(everyone) - int(np.bincount(records.originals).max()), len(everyone))
    kernels = [fixed.kernel] if fixed.kernel else _KERNELS
    method = "leave-one-out" + f" on {QUERIES:,} of the rows" * (len(sample) > QUERIES)
    found = held_out_errors(pool, records, sample[:QUERIES], ks, kernels, score)
    curves = [Curve(ks, *errors, score, method, any_k) for errors in found]
    picks = [fixed.k or curve.best_k for curve in curves]
    if len(kernels) > 1 and (records.originals != everyone).mean() > _REPEATS:
        # Repeats have had no say in k, but kernels differ in what they make of an exact match.
        queries, ks = np.random.default_rng(0).permutation(everyone)[:QUERIES], np.unique(picks)
        found = held_out_errors(
            pool, records._replace(originals=everyone), queries, ks, kernels, score
        )
    errors = [means[ks.searchsorted(k)] for (means, _), k in zip(found, picks, strict=True)]
    return kernels[int(np.argmin(errors))], curves[int(np.argmin(errors))]


def _ks(fixed: int | None, others: int, rows: int) -> np.ndarray:
    """Each k up to 15, and then odd ones in growing steps."""
    most = min(max(others, min(3, rows)), _MOST_K, max(31, 3 * math.isqrt(rows)))
    ks = np.append(np.arange(1, 16), np.geomspace(17, _MOST_K, 16).round().astype(int) | 1)
    return np.union1d(ks[ks <= most], [fixed or 1])
