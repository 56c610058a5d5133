"""Votes on rows that are held out: each with its repeats, or by the records' own splits."""

import itertools
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from nearkin.neighbors.ballots import Vote
from nearkin.neighbors.canonical_order import Records
from nearkin.neighbors.pool import MergedPool
from nearkin.runtime.threads import slices
from nearkin.tuning import sweep
from nearkin.tuning.scoring import query_weights, scorer_for


def _lists(
    pool: MergedPool, queries: np.ndarray, places: int, baselines: np.ndarray | None
) -> tuple[sweep.Lists, np.ndarray]:
    """List whoever fills each query's first places, and which of the pool's totals each is."""
    totals = pool.seating.totals
    near = totals.seated(pool.near(queries, Vote(places, share_ties=True)).apart())
    weights, values = totals.weights[near.rows], totals.targets[near.rows]
    values = values * weights if values.dtype.kind == "f" else values
    theirs = None if baselines is None else baselines[totals.rows[near.rows]]
    lists = sweep.Lists(
        near.owners, near.distances, totals.counts[near.rows], weights, values, theirs
    )
    return lists, near.rows


def _places(
    pool: MergedPool, records: Records, queries: np.ndarray, most: int
) -> Iterator[tuple[np.ndarray, sweep.Places]]:
    """Yield the places of some of the queries at a time, and which queries those are."""
    if records.roles is None:
        yield from _places_without_own(pool, records, queries, most)
        return
    points, point_of, *_ = pool.distinct
    for train, tested in records.splits(queries):
        part = pool.part(train)
        baselines = records.baselines.fitted[train] if records.baselines else None
        for run in slices(len(tested), _at_once(points, most, records.classes)):
            rows = queries[tested[run]]
            lists, _ = _lists(part, points[point_of[rows]], min(most + 1, len(train)), baselines)
            yield (
                tested[run],
                sweep.shared_places(lists, records.targets[rows], most, records.classes),
            )


def _at_once(points: np.ndarray, most: int, classes: int) -> int:
    return min(sweep.queries_at_once(most, classes), sweep.wide_queries_at_once(points))


def _places_without_own(
    pool: MergedPool, records: Records, queries: np.ndarray, most: int
) -> Iterator[tuple[np.ndarray, sweep.Places]]:
    classes, targets = records.classes, records.targets
    points, point_of, *_ = pool.distinct
    copies = np.bincount(records.originals)[queries]
    own_weights = np.bincount(records.originals, records.weights)[queries]
    baselines = records.baselines.fitted if records.baselines else None
    order = copies.argsort(kind="stable")
    for run in slices(len(queries), _at_once(points, most, classes)):
        some, rows = order[run], queries[order[run]]
        reach = min(most + 1 + int(copies[some].max()), len(targets))
        lists, voters = _lists(pool, points[point_of[rows]], reach, baselines)
        mine = voters == pool.seating.total_of[rows][lists.owners]
        lists.counts[mine] -= copies[some]
        lists.weights[mine] = (lists.weights[mine] - own_weights[some]) * (lists.counts[mine] > 0)
        if not classes:
            lists.values[mine] -= own_weights[some] * targets[rows]
        yield some, sweep.shared_places(lists, targets[rows], most, classes)


def _tallies(
    places: sweep.Places,
    own: np.ndarray | None,
    ks: np.ndarray,
    kernel: str,
    strengths: Sequence[float],
) -> Iterable[np.ndarray]:
    if own is None:
        return [sweep.tallies(places, ks, kernel)]
    return sweep.adjusted_tallies(places, ks, kernel, own, strengths)


def _own_baselines(records: Records, queries: np.ndarray) -> np.ndarray | None:
    return records.baselines.held_out[queries].T if records.baselines else None


def held_out_errors(
    pool: MergedPool,
    records: Records,
    queries: np.ndarray,
    ks: np.ndarray,
    kernels: Sequence[str],
    score: str,
    strengths: Sequence[float] = (0,),
) -> list[tuple[np.ndarray, np.ndarray]]:
    """Return the error by k and its standard error, for each kernel under each strength."""
    weights = np.bincount(records.originals, records.weights)[queries]
    weights = query_weights(weights, records.targets[queries], score)
    scorers = [scorer_for(score, records.targets) for _ in itertools.product(kernels, strengths)]
    for some, places in _places(pool, records, queries, int(ks[-1])):
        own = _own_baselines(records, queries[some])
        tallies = (
            each for kernel in kernels for each in _tallies(places, own, ks, kernel, strengths)
        )
        for scorer, tally in zip(scorers, tallies, strict=True):
            scorer.add(places, tally, weights[some])
    return [scorer.result(len(queries)) for scorer in scorers]


def held_out_tallies(
    pool: MergedPool, records: Records, queries: np.ndarray, rule: Vote, strength: float = 0
) -> np.ndarray:
    """Return each query's vote for each of a few classes, or its weight and its weighted sum."""
    tallies = np.empty((records.classes or 2, len(queries)))
    for some, places in _places(pool, records, queries, rule.k):
        own = _own_baselines(records, queries[some])
        (tally,) = _tallies(places, own, np.array([rule.k]), str(rule.weighting), [strength])
        tallies[:, some] = tally[:, 0]
    return tallies
