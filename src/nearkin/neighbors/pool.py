"""The search, and the training rows that vote from each of its points."""

import copy
import numbers
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from nearkin.neighbors.ballots import Ballots, Vote, nearest_ballots, radius_ballots, runs
from nearkin.neighbors.canonical_order import Records
from nearkin.runtime.locks import cached_property
from nearkin.runtime.tensors import to_host
from nearkin.runtime.threads import slices
from nearkin.search.options import IndexOptions
from nearkin.search.protocol import Search
from nearkin.search.repeats import equal_rows
from nearkin.search.results import Answer
from nearkin.search.snapshot import Snapshot

_VOTERS_AT_ONCE = 2**19
_MOST_LISTED = 200  # voters beyond k, after which equal rows are listed once
_SAMPLE = 256  # rows that show how near a neighbour usually is


class Listing(NamedTuple):
    """Training rows for an explanation to list, with an entry in each array for each."""

    rows: np.ndarray
    targets: np.ndarray
    copies: np.ndarray  # how many equal rows it stands for
    points: np.ndarray  # the place, among those that were asked about, of the point where it is
    weights: np.ndarray


class Pool:
    """Each point of the search is the training row of the same number."""

    def __init__(self, search: Search, row_count: int, weights: np.ndarray | None) -> None:
        self.search, self.row_count, self.weights = search, row_count, weights

    def checked_k(self, k: Any, queries: Any) -> int:
        """Check that there are k rows to find, with scikit-learn's errors."""
        if type(k) is not int and not isinstance(k, numbers.Integral):
            raise (ValueError if isinstance(k, numbers.Real) and k <= 0 else TypeError)(
                f"n_neighbors must be a whole number from 1, not {k!r}"
            )
        k, size = int(k), self.search.size
        if not 0 < k <= size - (queries is None):
            count = self.row_count if queries is None else queries.shape[0]
            raise ValueError(
                f"Expected 0 < n_neighbors {'<' if queries is None else '<='} n_samples_fit, but "
                f"n_neighbors = {k}, n_samples_fit = {size}, n_samples = {count}"
                + " (rows of weight 0 are not counted)"
                * (size < self.row_count)
            )
        return k

    def feasible(self, vote: Vote, queries: Any) -> Vote:
        """Check k. If too few rows have any weight, as in a small bootstrap, they all vote."""
        available = self.search.size - (queries is None)
        if self.search.size < self.row_count and 0 < available < (vote.k or 0) <= self.row_count:
            return vote._replace(k=available)
        k = self.checked_k(vote.k, queries)
        return vote if k is vote.k else vote._replace(k=k)

    def near(self, queries: Any, vote: Vote) -> Ballots:
        """Return ballots that list points, with the weight that distance gives a row at each."""
        if vote.by_radius:
            return radius_ballots(self.search, queries, vote)
        return nearest_ballots(self.search, queries, self.feasible(vote, queries))

    def weighed(self, near: Ballots) -> Ballots:
        """Turn ballots that list points into ballots that list voters, with their whole weights."""
        return near.scaled(self.weights)

    def ballots(self, queries: Any, vote: Vote) -> Iterable[Ballots]:
        """Return the ballots of all the queries, in one part or several."""
        return (self.weighed(self.near(queries, vote)),)

    def by_voter(self, targets: np.ndarray) -> np.ndarray:
        return targets

    def listing(self, points: np.ndarray, targets: np.ndarray, vote: Vote) -> Listing:
        places, copies = np.arange(len(points)), np.ones(len(points), np.int64)
        weights = np.ones(len(points)) if self.weights is None else self.weights[points]
        return Listing(points, targets[points], copies, places, weights)

    def nearest(self, queries: Any, most: int) -> Answer:
        """Find so many of the nearest points, or as many as there are."""
        k = min(most, self.search.most_neighbors(queries))
        distances, points = self.search.query(queries, k)
        return to_host(distances), to_host(points)

    @cached_property
    def usual_distance(self) -> float | None:
        """The distance within which 99% of a sample of the points have a different one."""
        if self.search.size < 3:
            return None
        points = self.search.rows
        count = points.shape[0]
        sample = np.random.default_rng(0).choice(count, min(count, _SAMPLE), replace=False)
        distances = self.nearest(points[sample], 8)[0]
        nearest = np.where(distances > 0, distances, np.inf).min(axis=1)
        nearest = nearest[nearest < np.inf]
        return float(np.quantile(nearest, 0.99, method="higher")) if len(nearest) else 0.0


class Voters(NamedTuple):
    """Voters in the order of the points where they stand. Each is one row, or several in one."""

    starts: np.ndarray  # by point
    rows: np.ndarray  # the first that each stands for
    counts: np.ndarray
    weights: np.ndarray
    targets: np.ndarray  # a class, or a mean

    def seated(self, ballots: Ballots) -> Ballots:
        """Turn ballots that list points into ballots that list voters."""
        if len(self.rows) == len(self.starts) - 1:
            return ballots
        places, voters = runs(self.starts, ballots.rows)
        return ballots._replace(
            owners=ballots.owners[places],
            rows=voters,
            distances=ballots.distances[places],
            weights=None if ballots.weights is None else ballots.weights[places],
        )


class MergedPool(Pool):
    """Equal rows are one point with their totals, so that a shared tie costs no pass over them."""

    def __init__(self, points: np.ndarray, records: Records, options: IndexOptions) -> None:
        """There is a point for each of the records."""
        firsts, self.point_of = equal_rows(points)
        merged = len(firsts) < len(points)
        self.points = points[firsts] if merged else points
        self.counts = np.bincount(self.point_of) if merged else None
        self.records = records._replace(columns=())
        self._weighted = merged or bool((records.weights != 1).any())
        super().__init__(Snapshot.of(self.points, options, copy=False), len(points), None)
        self._seat()

    def relabelled(self, targets: np.ndarray) -> "MergedPool":
        """Return the same points, with other targets."""
        other = copy.copy(self)
        other.records = self.records._replace(targets=targets)
        other._seat()
        return other

    def _seat(self) -> None:
        targets, weights = self.records.targets, self.records.weights
        self.voter_of = np.arange(len(targets))
        if self.counts is None:
            starts, ones = np.arange(len(targets) + 1), np.ones(len(targets), np.int64)
            self.members = self.totals = Voters(starts, self.voter_of, ones, weights, targets)
            return
        classes = targets.dtype.kind != "f"
        keys = self.point_of * (targets.max() + 1) + targets if classes else self.point_of
        order = np.argsort(keys, kind="stable")
        starts = np.append(0, self.counts.cumsum())
        self.members = Voters(starts, order, np.ones_like(order), weights[order], targets[order])
        opens = np.append(True, np.diff(keys[order]) > 0)
        self.voter_of[order], heads = opens.cumsum() - 1, order[opens]
        totals = np.bincount(self.voter_of, weights)
        self.totals = Voters(
            np.searchsorted(self.point_of[heads], np.arange(len(self.points) + 1)),
            heads,
            np.bincount(self.voter_of),
            totals,
            targets[heads] if classes else np.bincount(self.voter_of, weights * targets) / totals,
        )

    def near(self, queries: Any, vote: Vote) -> Ballots:
        return nearest_ballots(self.search, queries, vote, self.counts)

    def weighed(self, near: Ballots) -> Ballots:
        return self.totals.seated(near).scaled(self.totals.weights if self._weighted else None)

    def ballots(self, queries: Any, vote: Vote) -> Iterable[Ballots]:
        parts = slices(len(queries), _VOTERS_AT_ONCE // vote.k) or [slice(0)]
        return (self.weighed(self.near(queries[some], vote)) for some in parts)

    def by_voter(self, targets: np.ndarray) -> np.ndarray:
        return self.totals.targets

    def first_rows(self, points: np.ndarray) -> np.ndarray:
        return self.records.order[self.members.rows[self.members.starts[points]]]

    def listing(self, points: np.ndarray, targets: np.ndarray, vote: Vote) -> Listing:
        rows = len(points) if self.counts is None else self.counts[points].sum()
        voters = self.members if rows <= vote.k + _MOST_LISTED else self.totals
        places, seats = runs(voters.starts, points)
        listed = self.records.order[voters.rows[seats]], voters.targets[seats], voters.counts[seats]
        return Listing(*listed, places, voters.weights[seats])
