"""Who votes on each query, and with what weight."""

import itertools
import sys
from typing import Any, NamedTuple

import numpy as np

from nearkin.neighbors.weights import KERNELS, VANISHING, Weighting, beyond_last, by_name, settled
from nearkin.runtime.tensors import to_host
from nearkin.search.protocol import Search
from nearkin.search.repeats import equal_rows


class Vote(NamedTuple):
    """The rule by which neighbours vote."""

    k: Any = None
    weighting: Weighting = None
    share_ties: bool = False
    by_radius: bool = False  # whether all rows within `radius` vote, and not the k nearest
    radius: Any = None
    class_factors: np.ndarray | None = None  # by which the shares are weighed for the decision


class Ballots(NamedTuple):
    """Flat lists of voters, grouped by ballot. Queries that are equal may share a ballot."""

    size: int  # how many ballots
    owners: np.ndarray  # the ballot that each voter is on
    rows: np.ndarray
    distances: np.ndarray
    weights: np.ndarray | None  # None if all are 1
    of_query: np.ndarray | slice = slice(None)

    def scaled(self, factors: np.ndarray | None, keys: np.ndarray | None = None) -> "Ballots":
        """Multiply each vote by the factor of its row, or of its row's key."""
        if factors is None:
            return self
        weights = factors[self.rows if keys is None else keys[self.rows]]
        return self._replace(weights=weights if self.weights is None else weights * self.weights)

    def nearest(self) -> np.ndarray:
        """Return each query's distance to its first voter. No ballot may be empty."""
        return self.distances[self.owners.searchsorted(np.arange(self.size))][self.of_query]

    def reachable(self) -> "Ballots":
        """A row at no finite distance, as one that shares no column is, has no vote."""
        kept = self.distances < np.inf
        return self._replace(
            owners=self.owners[kept], rows=self.rows[kept], distances=self.distances[kept]
        )

    def apart(self) -> "Ballots":
        """Give every query a ballot of its own."""
        if isinstance(self.of_query, slice):
            return self
        starts = self.owners.searchsorted(np.arange(self.size + 1))
        owners, voters = runs(starts, self.of_query)
        weights = None if self.weights is None else self.weights[voters]
        return Ballots(
            len(self.of_query), owners, self.rows[voters], self.distances[voters], weights
        )


def runs(starts: np.ndarray, chosen: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """List the places in the chosen runs of a list, each after the number of its choice."""
    firsts = starts[chosen]
    sizes = starts[chosen + 1] - firsts
    owners = np.arange(len(chosen)).repeat(sizes)
    return owners, np.arange(len(owners)) + (firsts - (sizes.cumsum() - sizes))[owners]


def split(offsets: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Return an array of objects, with each query's own run of the values."""
    edges = offsets.tolist()
    return np.fromiter(
        (values[start:stop] for start, stop in itertools.pairwise(edges)),
        object,
        len(edges) - 1,
    )


def check_reachable(distances: np.ndarray, queries: Any) -> None:
    """Refuse a query that nobody could vote on. `queries` are their numbers."""
    if len(alone := np.flatnonzero(distances[:, 0] == np.inf)):
        raise ValueError(
            f"query {queries[alone[0]]} is at no finite distance from any row, as when it shares "
            "no column with them, so nobody votes on it"
        )


def nearest_ballots(
    search: Search, queries: Any, vote: Vote, counts: np.ndarray | None = None
) -> Ballots:
    """The k nearest rows vote. If ties are shared, rows tied at the k-th split its places.

    If indexed rows stand for `counts` of equal ones, the weights are those of one of them.
    """
    k, weighting, share = vote[:3]
    # Which rows an approximate search misses depends on their order, and shared ties must not.
    search = search.exact() if share else search
    kernel = isinstance(weighting, str) and weighting in KERNELS
    available = search.size - (queries is None)
    width = min(k + 1 if share or kernel else k, available)
    distances, rows = map(to_host, search.query(queries, width))
    count = len(distances)
    unreachable = bool(count) and distances[:, -1].max() == np.inf
    if counts is None:
        edges = distances[:, k - 1]
        if unreachable:
            check_reachable(distances, range(count))
            edges = distances[:, :k].max(axis=1, where=distances[:, :k] < np.inf, initial=-np.inf)
        beyond = distances[:, k] if width > k else beyond_last(edges, k) if kernel else edges
        beyond = np.where(beyond < np.inf, beyond, beyond_last(edges, k)) if unreachable else beyond
    else:
        filled, everyone = counts[rows].cumsum(axis=1), np.arange(count)
        edges = distances[everyone, (filled[:, :-1] < k).sum(axis=1)]
        beyond = distances[everyone, (filled[:, :-1] <= k).sum(axis=1)]
        beyond = np.where(filled[:, -1] > k, beyond, beyond_last(edges, k))
    if counts is None and not (share and width > k and (beyond == edges).any()):
        owners, firsts = np.arange(count).repeat(k), slice(None)
        ballots = Ballots(count, owners, rows[:, :k].ravel(), distances[:, :k].ravel(), None)
        ballots = ballots.reachable() if unreachable else ballots
    else:
        # A tie may run on past the list, which matters unless the kernel gives it no weight.
        unfinished = (distances[:, -1] == edges) & (width < available)
        if isinstance(weighting, str) and weighting in VANISHING:
            unfinished &= distances[:, 0] == edges
        ballots, firsts = _through_ties(search, queries, distances, rows, edges, unfinished)
        ballots = _sharing(ballots, edges[firsts], k, counts)
    if weighting in (None, "uniform"):
        return ballots
    owners = ballots.owners
    if callable(weighting):
        places = np.minimum(np.arange(len(owners)) - owners.searchsorted(owners), k - 1)
        raw = _called(weighting, distances[:, :k])[firsts][owners, places]
    else:
        raw = by_name(weighting, ballots.distances, beyond[firsts][owners] if kernel else None)
    weights = settled(raw, owners, ballots.size, level_if_none=kernel)
    return ballots._replace(
        weights=weights if ballots.weights is None else weights * ballots.weights
    )


def _through_ties(
    search: Search,
    queries: Any,
    distances: np.ndarray,
    rows: np.ndarray,
    edges: np.ndarray,
    unfinished: np.ndarray,
) -> tuple[Ballots, Any]:
    """List every row up to each query's edge, and the first query of each ballot."""
    firsts: Any = slice(None)
    of_query, size = firsts, len(edges)
    if unfinished.any() and isinstance(queries, np.ndarray):
        # A tie can take in very many rows, so equal queries share a ballot.
        firsts, of_query = equal_rows(queries)
        distances, rows, edges, unfinished = (
            a[firsts] for a in (distances, rows, edges, unfinished)
        )
        queries, size = queries[firsts[unfinished]], len(firsts)
    elif unfinished.any():
        unfinished = np.ones(size, bool)
    kept = (distances <= edges[:, None]) & ~unfinished[:, None]
    owners, rows, distances = np.arange(size).repeat(kept.sum(axis=1)), rows[kept], distances[kept]
    if unfinished.any():
        offsets, further, others = map(to_host, search.query_radius(queries, edges[unfinished]))
        owners = np.append(owners, np.flatnonzero(unfinished).repeat(np.diff(offsets)))
        order = owners.argsort(kind="stable")
        owners, rows = owners[order], np.append(rows, others)[order]
        distances = np.append(distances, further)[order]
    return Ballots(size, owners, rows, distances, None, of_query), firsts


def _sharing(ballots: Ballots, edges: np.ndarray, k: int, counts: np.ndarray | None) -> Ballots:
    owners, at_edge = ballots.owners, ballots.distances == edges[ballots.owners]
    sizes = None if counts is None else counts[ballots.rows]
    sharing = np.bincount(owners[at_edge], None if sizes is None else sizes[at_edge])
    places = k - np.bincount(owners, sizes) + sharing
    return ballots._replace(weights=np.where(at_edge, np.minimum(places / sharing, 1)[owners], 1))


def radius_ballots(search: Search, queries: Any, vote: Vote) -> Ballots:
    """Every row within the radius votes, so a ballot may be empty."""
    radius, weighting = vote.radius, vote.weighting
    reach = np.minimum(radius, sys.float_info.max)  # A row at no finite distance has no vote.
    offsets, distances, rows = map(to_host, search.query_radius(queries, reach, order="row"))
    count, weights = len(offsets) - 1, None
    owners = np.arange(count).repeat(np.diff(offsets))
    if callable(weighting):
        weights = _called(
            lambda _: np.concatenate(list(weighting(split(offsets, distances.copy())))), distances
        )
    elif weighting is not None and weighting != "uniform":
        weights = by_name(weighting, distances, radius)
    if weights is not None:
        weights = settled(weights, owners, count, level_if_none=not callable(weighting))
    return Ballots(count, owners, rows, distances, weights)


def _called(function: Any, distances: np.ndarray) -> np.ndarray:
    weights = np.asarray(function(distances.copy()), np.float64)
    if weights.shape != distances.shape:
        raise ValueError(
            f"the weights function made shape {weights.shape} of distances of shape "
            f"{distances.shape}"
        )
    if np.isnan(weights).any():
        raise ValueError(
            f"the weights function made NaN of the distance {distances[np.isnan(weights)][0]}"
        )
    return weights
