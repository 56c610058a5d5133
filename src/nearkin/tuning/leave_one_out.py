"""Leave-one-out votes on a pool of rows. A row's repeats leave with it."""

from collections.abc import Iterator, Sequence

import numpy as np

from nearkin.neighbors.ballots import Vote
from nearkin.neighbors.canonical_order import Records
from nearkin.neighbors.pool import MergedPool
from nearkin.runtime.threads import slices
from nearkin.tuning import sweep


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
    """Yield the places of some of the queries at a time, each without its own votes."""
    classes, targets = records.classes, records.targets
    points, point_of, *_ = pool.distinct
    copies = np.bincount(records.originals)[queries]
    own_weights = np.bincount(records.originals, records.weights)[queries]
    order = copies.argsort(kind="stable")
    at_once = min(sweep.queries_at_once(most, classes), sweep.wide_queries_at_once(points))
    for run in slices(len(queries), at_once):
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
    weights = sweep.query_weights(weights, records.targets[queries], score)
    averages = [sweep.Averages(score, records.classes) for _ in kernels]
    for some, places in _places(pool, records, queries, int(ks[-1])):
        for kernel, average in zip(kernels, averages, strict=True):
            average.add(sweep.losses(places, ks, kernel, score), weights[some])
    return [average.result(len(queries)) for average in averages]


def held_out_means(pool: MergedPool, queries: np.ndarray, k: int, kernel: str) -> np.ndarray:
    means = np.empty(len(queries))
    for some, places in _places(pool, pool.records, queries, k):
        (weights,), (sums,) = sweep.tallies(places, np.array([k]), kernel)
        means[some] = sums / weights
    return means
