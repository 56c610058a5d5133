"""Learn column weights by gradient descent on a smooth leave-one-out vote.

Each round finds some queries' nearest rows under the weights so far, and lets them vote by
exp(-distance). Sums avoid BLAS, whose rounding would depend on its threads.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from nearkin.neighbors.canonical_order import TRAIN, Records
from nearkin.runtime.threads import slices
from nearkin.search.index import Index
from nearkin.search.results import without_own
from nearkin.tables.encoder import TableEncoder
from nearkin.tuning.sweep import wide_queries_at_once

_VOTERS = 48
_QUERIES = 1500  # in a round
_LEAST_QUERIES = 256
_LEAST_GROUPS = 512
_STEPS = 12  # in a round
_RATE = 0.15
_RIDGE = 6.0  # the pull back to the first weights, in rows' worth of evidence
_SHARPNESS = np.float32(8)  # per mean distance of the voters; learning it too overfitted

Slope = Callable[[np.ndarray], np.ndarray]


def learn_weights(records: Records, encoder: TableEncoder, n_jobs: int | None) -> np.ndarray:
    """Start from the encoder's weights. The rows must be in random order."""
    count, p = len(records.targets), 1 if encoder.p == 1 else 2
    plain = encoder.weighted(np.ones(len(encoder.weights)))
    points = plain.encode_rows(records.order)
    points = points.clip(-1e9, 1e9, out=points).astype(np.float32)
    coordinates = np.ascontiguousarray(points.T)
    groups, ratios = _groups(encoder.weights, count)
    columns, owners = groups.max() + 1, groups[plain.owners]
    coordinates *= ratios.astype(np.float32)[plain.owners, None]
    testable = records.testable(np.arange(count))
    size = min(len(testable), _QUERIES, max(_LEAST_QUERIES, 2**17 // columns))
    rounds = 4 if count < 2 * _QUERIES else 7
    first = np.empty(columns)
    first[groups] = np.log(encoder.weights / ratios)
    logs, mean, square = first.copy(), np.zeros(columns), np.zeros(columns)
    others = count - 1 if records.roles is None else (records.roles == TRAIN).sum(axis=0).min()
    terms = np.empty((columns, size, min(_VOTERS, others)), np.float32)
    for turn in range(rounds):
        queries = testable[np.arange(turn * size, (turn + 1) * size) % len(testable)]
        weights = np.exp(logs - logs.max())[groups] * ratios
        weighted = points * weights.astype(np.float32)[plain.owners]
        rows = _voters(weighted, records, queries, terms.shape[2], p=p, n_jobs=n_jobs)
        del weighted  # It is as large as a wide table.
        _fill_terms(terms, coordinates, owners, queries, rows, p)
        error = (_brier_slope if records.classes else _squares_slope)(records, queries, rows)
        for step in range(turn * _STEPS + 1, (turn + 1) * _STEPS + 1):
            slopes = _slopes(terms, np.exp(p * (logs - logs.max())), p, error)
            slopes += _RIDGE * (logs - first) / min(count, 2 * size)
            # Adam, damped so that a column with a faint slope moves little.
            mean, square = 0.7 * mean + 0.3 * slopes, 0.95 * square + 0.05 * slopes**2
            scale = np.sqrt(square / (1 - 0.95**step))
            rate = _RATE * (1 - 0.7 * step / (rounds * _STEPS)) / (1 - 0.7**step)
            logs -= rate * mean / (scale + 0.3 * scale.mean() + 1e-12)
    return np.exp(logs - logs.max())[groups] * ratios


def _groups(weights: np.ndarray, rows: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the group whose weight each column follows, and its share of that weight.

    A column is a group of its own as far as the table's size affords. The least promising of a
    very wide table move together, since their terms would be many times as large as the table.
    """
    most = max(_LEAST_GROUPS, 8 * rows * len(weights) // (4 * _LEAST_QUERIES * _VOTERS))
    groups, ratios = np.arange(len(weights)), np.ones(len(weights))
    if len(weights) > most:
        order = np.argsort(-weights, kind="stable")
        groups[order] = np.minimum(np.arange(len(weights)), most)
        ratios[order[most:]] = weights[order[most:]] / weights[order[most]]
    return groups, ratios


def _voters(
    points: np.ndarray, records: Records, queries: np.ndarray, k: int, **search: Any
) -> np.ndarray:
    """Find each query's k nearest among the rows that may vote on it."""
    index, voters = Index(points, **search, copy=False), np.empty((len(queries), k), np.int64)
    if records.roles is None:
        for some in slices(len(queries), wide_queries_at_once(points)):
            voters[some] = without_own(queries[some], *index.query(points[queries[some]], k + 1))[1]
        return voters
    for train, tested in records.splits(queries):
        among = np.isin(np.arange(len(points)), train)
        voters[tested] = index.query(points[queries[tested]], k, among=among).indices
    return voters


def _fill_terms(
    terms: np.ndarray,
    coordinates: np.ndarray,
    owners: np.ndarray,
    queries: np.ndarray,
    rows: np.ndarray,
    p: int,
) -> None:
    """Write each group's term in the distance from each query to each of its rows."""
    terms.fill(0)
    for column, coordinate in zip(owners, coordinates, strict=True):
        gaps = coordinate.take(rows) - coordinate[queries, None]
        terms[column] += np.abs(gaps, out=gaps) if p == 1 else np.square(gaps, out=gaps)


def _slopes(terms: np.ndarray, factors: np.ndarray, p: int, error: Slope) -> np.ndarray:
    """Return the slope of the error by the log of each column's weight."""
    powers = np.einsum("f,fqv->qv", factors.astype(np.float32), terms) + np.float32(1e-12)
    distances = powers if p == 1 else np.sqrt(powers)
    relative = distances / distances.mean(axis=1, keepdims=True)
    votes = np.exp((relative.min(axis=1, keepdims=True) - relative) * _SHARPNESS)
    votes /= votes.sum(axis=1, keepdims=True)
    by_vote = error(votes).astype(np.float32)
    by_relative = votes * (_dots(votes, by_vote) - by_vote) * _SHARPNESS
    by_power = (by_relative - _dots(by_relative, relative) / votes.shape[1]) * (relative / powers)
    return np.einsum("fqv,qv->f", terms, by_power) * factors


def _dots(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    return np.einsum("qv,qv->q", left, right)[:, None]


def _brier_slope(records: Records, queries: np.ndarray, rows: np.ndarray) -> Slope:
    """Return the function that gives the slope of the Brier score's log by each voter's share."""
    weights = records.weights[queries, None] / records.weights[queries].sum()
    right = records.targets[rows] == records.targets[queries, None]
    keys = np.arange(len(rows))[:, None] * records.classes + records.targets[rows]
    seats = np.unique(keys, return_inverse=True)[1]

    def slope(votes: np.ndarray) -> np.ndarray:
        misses = np.bincount(seats.ravel(), votes.ravel())[seats] - right
        return 2 * weights * misses / ((weights * votes * (misses - right)).sum() + 1.001)

    return slope


def _squares_slope(records: Records, queries: np.ndarray, rows: np.ndarray) -> Slope:
    """Return the same for the mean squared error."""
    weights = records.weights[queries, None] / records.weights[queries].sum()
    offsets = (records.targets[rows] - records.targets[queries, None]) / (
        records.targets.std() or 1
    )

    def slope(votes: np.ndarray) -> np.ndarray:
        misses = _dots(votes, offsets)
        return 2 * weights * misses * offsets / ((weights * misses**2).sum() + 0.001)

    return slope
