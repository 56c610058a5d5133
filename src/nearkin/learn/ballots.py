"""Who votes on each query, and with what weight."""

import itertools
from typing import Any, NamedTuple

import numpy as np

from nearkin.learn.weights import KERNELS, Weighting, by_name, settled
from nearkin.search.tensors import to_host


class Ballots(NamedTuple):
    """Flat lists of voters, grouped by ballot. Queries that are equal may share a ballot."""

    size: int  # how many ballots
    owners: np.ndarray  # the ballot that each voter is on
    rows: np.ndarray
    distances: np.ndarray
    weights: np.ndarray | None  # None if all are 1
    of_query: np.ndarray | slice = slice(None)

    def scaled(self, row_weights: np.ndarray | None) -> "Ballots":
        if row_weights is None:
            return self
        weights = row_weights[self.rows]
        return self._replace(weights=weights if self.weights is None else weights * self.weights)


def split(offsets: np.ndarray, values: np.ndarray) -> np.ndarray:
    """An array of objects, with each query's own run of the values."""
    edges = offsets.tolist()
    return np.fromiter(
        (values[start:stop] for start, stop in itertools.pairwise(edges)),
        object,
        len(edges) - 1,
    )


def nearest_ballots(
    index: Any, queries: Any, k: int, available: int, weighting: Weighting, *, share: bool
) -> Ballots:
    """The k nearest rows vote. With `share`, all rows tied at the k-th split its places."""
    kernel = isinstance(weighting, str) and weighting in KERNELS
    found = index.query(queries, k + 1 if (share or kernel) and k < available else k)
    distances, rows = map(to_host, found)
    # A kernel reaches to the first row left out, or, if there is none, a step beyond the last.
    beyond = distances[:, k:] if distances.shape[1] > k else distances[:, -1:] * (k + 1) / k
    tied = share and distances.shape[1] > k and (beyond == distances[:, k - 1 : k]).any()
    distances, count = distances[:, :k], len(distances)
    owners, weights = np.arange(count).repeat(k), None
    if weighting not in (None, "uniform"):
        raw = (
            _called(weighting, distances)
            if callable(weighting)
            else by_name(weighting, distances, beyond)
        )
        weights = settled(raw.ravel(), owners, count, level_if_none=kernel)
    ballots = Ballots(count, owners, rows[:, :k].ravel(), distances.ravel(), weights)
    return _shared(ballots, index, queries, k) if tied else ballots


def _shared(strict: Ballots, index: Any, queries: Any, k: int) -> Ballots:
    firsts, of_query = np.arange(strict.size), strict.of_query
    if isinstance(queries, np.ndarray):  # on a repetitive table, a tie can take in very many rows
        whole = (
            np.ascontiguousarray(queries).view(f"V{queries.shape[1] * queries.itemsize}").ravel()
        )
        _, firsts, of_query = np.unique(whole, return_index=True, return_inverse=True)
        queries = queries[firsts]
    edges = strict.distances[firsts * k + k - 1]
    offsets, distances, rows = map(to_host, index.query_radius(queries, edges))
    owners = np.arange(len(firsts)).repeat(np.diff(offsets))
    at_edge = distances == edges[owners]
    sharing = np.bincount(owners, at_edge)
    weights = np.where(at_edge, ((k - np.diff(offsets) + sharing) / sharing)[owners], 1)
    if strict.weights is not None:
        places = np.minimum(np.arange(len(owners)) - offsets[owners], k - 1)
        weights *= strict.weights[firsts[owners] * k + places]
    return Ballots(len(firsts), owners, rows, distances, weights, of_query)


def radius_ballots(index: Any, queries: Any, radius: float, weighting: Weighting) -> Ballots:
    """Every row within the radius votes, so a ballot may be empty."""
    offsets, distances, rows = map(to_host, index.query_radius(queries, radius, order="row"))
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
