"""A vote by exp(-distance) on held-out rows, whose error has a slope by every coordinate."""

from typing import Any

import numpy as np

from nearkin.neighbors.canonical_order import TRAIN, Records
from nearkin.runtime.threads import slices
from nearkin.search.index import Index
from nearkin.search.kernels.pairs import Pairs, add_slopes, sum_gaps
from nearkin.search.kernels.structs import launch
from nearkin.search.results import without_own
from nearkin.tuning.sweep import wide_queries_at_once

_VOTERS = 48
_SHARPNESS = np.float32(4)  # per mean distance of the voters; learning it too overfitted


class SmoothVote:
    """The voters on each query are found once, and stay while the points move."""

    def __init__(
        self, points: np.ndarray, records: Records, queries: np.ndarray, p: int, n_jobs: int | None
    ) -> None:
        others = len(points) - 1 if records.roles is None else (records.roles == TRAIN).sum(0).min()
        self._voters = _voters(points, records, queries, min(_VOTERS, others), p=p, n_jobs=n_jobs)
        self._queries, self._p = queries, p
        self._weights = records.weights[queries, None] / records.weights[queries].sum()
        theirs, own = records.targets[self._voters], records.targets[queries, None]
        self._seats = None
        if records.classes:
            keys = np.arange(len(queries))[:, None] * records.classes + theirs
            self._seats = np.unique(keys, return_inverse=True)[1]
            self._right = theirs == own
            self._variance = 1 - np.square(np.bincount(records.targets) / len(points)).sum()
        else:
            self._offsets = (theirs - own) / (records.targets.std() or 1)
            self._variance = 1.0

    def _error(self, votes: np.ndarray) -> tuple[float, np.ndarray]:
        """Return the mean squared error, over all classes, and its slope by each voter's share."""
        if self._seats is None:
            misses = _dots(votes, self._offsets)
            return (self._weights * misses**2).sum(), 2 * self._weights * misses * self._offsets
        misses = np.bincount(self._seats.ravel(), votes.ravel())[self._seats] - self._right
        error = (self._weights * votes * (misses - self._right)).sum() + 1
        return error, 2 * self._weights * misses

    def slopes(self, points: np.ndarray) -> tuple[float, np.ndarray]:
        """Return the share of the variance that is left, and its log's slope by the points."""
        count, listed = self._voters.shape
        pairs = Pairs(
            points, points.shape[1], self._queries, count, self._voters, listed, self._p - 1
        )
        sums = np.empty((count, listed), np.float32)
        launch(sum_gaps, pairs, sums)
        sums += np.float32(1e-12)
        distances = sums if self._p == 1 else np.sqrt(sums)
        relative = distances / distances.mean(axis=1, keepdims=True)
        votes = np.exp((relative.min(axis=1, keepdims=True) - relative) * _SHARPNESS)
        votes /= votes.sum(axis=1, keepdims=True)
        error, by_vote = self._error(votes)
        by_vote = (by_vote / (error + 0.001 * self._variance + 1e-9)).astype(np.float32)
        by_relative = votes * (_dots(votes, by_vote) - by_vote) * _SHARPNESS
        by_sum = (by_relative - _dots(by_relative, relative) / listed) * relative / (sums * self._p)
        by_point = np.zeros_like(points)
        launch(add_slopes, pairs, by_sum, by_point)
        return error / (self._variance or 1), by_point


def _dots(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    return np.einsum("qv,qv->q", left, right)[:, None]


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
