"""Votes on rows that are held out: each with its repeats, or by the records' own splits."""

from collections.abc import Iterator, Sequence

import numpy as np

from nearkin.neighbors.ballots import Vote
from nearkin.neighbors.canonical_order import Records
from nearkin.neighbors.pool import MergedPool
from nearkin.runtime.threads import slices
from nearkin.tuning import sweep
from nearkin.tuning.scoring import query_weights, scorer_for


def _lists(pool: MergedPool, queries: np.ndarray, places: int) -> tuple[sweep.Lists, np.ndarray]:
    """List whoever fills each query's first places, and which of the pool's totals each is."""
    totals = pool.seating.totals
    near = totals.seated(pool.near(queries, Vote(places, share_ties=True)).apart())
    weights, values = totals.weights[near.rows], totals.targets[near.rows]
    values = values * weights if values.dtype.kind == "f" else values
    lists = sweep.Lists(near.owners, near.distances, totals.counts[near.rows], weights, values)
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
        for run in slices(len(tested), _at_once(points, most, records.classes)):
            rows = queries[tested[run]]
            lists, _ = _lists(part, points[point_of[rows]], min(most + 1, len(train)))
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
    order = copies.argsort(kind="stable")
    for run in slices(len(queries), _at_once(points, most, classes)):
        some, rows = order[run], queries[order[run]]
        reach = min(most + 1 + int(copies[some].max()), len(targets))
        lists, voters = _lists(pool, points[point_of[rows]], reach)
        mine = voters == pool.seating.total_of[rows][lists.owners]
        lists.counts[mine] -= copies[some]
        lists.weights[mine] = (lists.weights[mine] - own_weights[some]) * (lists.counts[mine] > 0)
        if not classes:
            lists.values[mine] -= own_weights[some] * targets[rows]
        yield some, sweep.shared_places(lists, targets[rows], most, classes)


def held_out_errors(
    pool: MergedPool,
    records: Records,
    queries: np.ndarray,
    ks: np.ndarray,
    kernels: Sequence[str],
    score: str,
) -> list[tuple[np.ndarray, np.ndarray]]:
    """Return for each kernel the error by k and its standard error."""
    weights = np.bincount(records.originals, records.weights)[queries]
    weights = query_weights(weights, records.targets[queries], score)
    scorers = [scorer_for(score, records.targets) for _ in kernels]
    for some, places in _places(pool, records, queries, int(ks[-1])):
        for kernel, scorer in zip(kernels, scorers, strict=True):
            scorer.add(places, sweep.tallies(places, ks, kernel), weights[some])
    return [scorer.result(len(queries)) for scorer in scorers]


def held_out_tallies(
    pool: MergedPool, records: Records, queries: np.ndarray, k: int, kernel: str
) -> np.ndarray:
    """Return each query's vote for each of a few classes, or its weight and its weighted sum."""
    tallies = np.empty((records.classes or 2, len(queries)))
    for some, places in _places(pool, records, queries, k):
        tallies[:, some] = sweep.tallies(places, np.array([k]), kernel)[:, 0]
    return tallies
