"""The search, and the training rows that vote from each of its points."""

import numbers
from collections.abc import Callable, Iterable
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


class DistinctPoints(NamedTuple):
    points: np.ndarray
    point_of: np.ndarray  # by record
    counts: np.ndarray | None  # of the records at each; None if all are 1
    search: Search


class Seating(NamedTuple):
    members: Voters  # one for each record
    totals: Voters  # one for each point, or for each class there
    total_of: np.ndarray  # by record


class MergedPool(Pool):
    """Equal rows are one point with their totals, so that a shared tie costs no pass over them.

    The points are made when first needed, since a model may grow many times before it is asked.
    """

    def __init__(
        self, encode: Callable[[], np.ndarray], records: Records, options: IndexOptions
    ) -> None:
        """`encode` gives a point for each of the records."""
        self._encode, self._options = encode, options
        self.records = records._replace(columns=())
        self.row_count, self.weights = len(records.targets), None

    @cached_property
    def distinct(self) -> DistinctPoints:
        points, counts = self._encode(), None
        firsts, point_of = equal_rows(points)
        if len(firsts) < len(points):
            points, counts = points[firsts], np.bincount(point_of)
        return DistinctPoints(
            points, point_of, counts, Snapshot.of(points, self._options, copy=False)
        )

    @cached_property
    def search(self) -> Search:  # type: ignore[override]
        return self.distinct.search

    @cached_property
    def seating(self) -> Seating:
        (points, point_of, counts, _), (_, targets, weights, *_) = self.distinct, self.records
        total_of = np.arange(len(targets))
        if counts is None:
            starts, ones = np.arange(len(targets) + 1), np.ones(len(targets), np.int64)
            members = Voters(starts, total_of, ones, weights, targets)
            return Seating(members, members, total_of)
        classes = targets.dtype.kind != "f"
        keys = point_of * (targets.max() + 1) + targets if classes else point_of
        order = np.argsort(keys, kind="stable")
        starts = np.append(0, counts.cumsum())
        members = Voters(starts, order, np.ones_like(order), weights[order], targets[order])
        opens = np.append(True, np.diff(keys[order]) > 0)
        total_of[order], heads = opens.cumsum() - 1, order[opens]
        sums = np.bincount(total_of, weights)
        means = targets[heads] if classes else np.bincount(total_of, weights * targets) / sums
        starts = np.searchsorted(point_of[heads], np.arange(len(points) + 1))
        return Seating(members, Voters(starts, heads, np.bincount(total_of), sums, means), total_of)

    @cached_property
    def _is_weighted(self) -> bool:
        return self.distinct.counts is not None or bool((self.records.weights != 1).any())

    def part(self, rows: np.ndarray) -> "MergedPool":
        """Return the pool of some of the records."""
        points, point_of, *_ = self.distinct
        return MergedPool(lambda: points[point_of[rows]], self.records.take(rows), self._options)

    def relabelled(self, targets: np.ndarray, weights: np.ndarray | None = None) -> "MergedPool":
        """Return the same points, with other targets, and perhaps other weights."""
        records = self.records._replace(targets=targets)
        records = records if weights is None else records._replace(weights=weights)
        other = MergedPool(self._encode, records, self._options)
        other.distinct = self.distinct
        return other

    def near(self, queries: Any, vote: Vote) -> Ballots:
        return nearest_ballots(self.search, queries, vote, self.distinct.counts)

    def weighed(self, near: Ballots) -> Ballots:
        totals = self.seating.totals
        return totals.seated(near).scaled(totals.weights if self._is_weighted else None)

    def ballots(self, queries: Any, vote: Vote) -> Iterable[Ballots]:
        parts = slices(len(queries), _VOTERS_AT_ONCE // vote.k) or [slice(0)]
        return (self.weighed(self.near(queries[some], vote)) for some in parts)

    def by_voter(self, targets: np.ndarray) -> np.ndarray:
        return self.seating.totals.targets

    def first_rows(self, points: np.ndarray) -> np.ndarray:
        members = self.seating.members
        return self.records.order[members.rows[members.starts[points]]]

    def listing(self, points: np.ndarray, targets: np.ndarray, vote: Vote) -> Listing:
        (members, totals, _), counts = self.seating, self.distinct.counts
        rows = len(points) if counts is None else counts[points].sum()
        voters = members if rows <= vote.k + _MOST_LISTED else totals
        places, seats = runs(voters.starts, points)
        listed = self.records.order[voters.rows[seats]], voters.targets[seats], voters.counts[seats]
        return Listing(*listed, places, voters.weights[seats])
