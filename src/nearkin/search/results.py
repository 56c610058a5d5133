"""What a search returns, and how the results from several parts of the rows are merged.

Equal distances go to the lower row.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nearkin.runtime.public import public
from nearkin.runtime.tensors import to_host

Answer = tuple[np.ndarray, np.ndarray]


@public
class Neighbors(NamedTuple):
    """For each query, its neighbours from the nearest outwards.

    Attributes
    ----------
    distances : ndarray of shape (queries, k)
        The distances, in float64.
    indices : ndarray of shape (queries, k)
        The ids of the rows. Under a filter, a short answer ends in -1, at infinity.
    counts : ndarray of shape (queries,)
        How many neighbours each query has.
    keys : ndarray of objects, of shape (queries, k), or None
        The keys of the rows, if the index has any. A short answer ends in None.

    Examples
    --------
    >>> import nearkin
    >>> distances, indices = nearkin.Index([[0], [3]]).query([1], k=2)
    >>> distances.tolist(), indices.tolist()
    ([[1.0, 2.0]], [[0, 1]])
    """

    distances: NDArray[np.float64]
    indices: NDArray[np.int64]

    @property
    def counts(self) -> NDArray[np.int64]:
        """How many neighbours each query has."""
        return (self.indices >= 0).sum(1)

    @property
    def keys(self) -> NDArray[np.object_] | None:
        """The keys of the rows, if the index has any."""
        return getattr(self, "_keys", None)


class KeyedNeighbors(Neighbors):
    """The same pair, which carries the keys besides."""

    def __new__(cls, distances: Any, indices: Any, keys: Any = None) -> "KeyedNeighbors":
        found = tuple.__new__(cls, (distances, indices))
        vars(found)["_keys"] = keys
        return found

    def __repr__(self) -> str:
        return f"{Neighbors(*self)!r}"[:-1] + f", keys={self.keys!r})"


@public
class RadiusNeighbors(NamedTuple):
    """The neighbours of all the queries, end to end.

    Attributes
    ----------
    offsets : ndarray of shape (queries + 1,)
        Query i's neighbours are at `offsets[i] : offsets[i + 1]` of the other two.
    distances : ndarray
        The distances, in float64.
    indices : ndarray
        The ids of the rows.

    Examples
    --------
    >>> import nearkin
    >>> found = nearkin.Index([[0], [3]]).query_radius([[1], [9]], 2)
    >>> found.offsets.tolist(), found.indices.tolist()
    ([0, 2, 2], [0, 1])
    """

    offsets: NDArray[np.int64]
    distances: NDArray[np.float64]
    indices: NDArray[np.int64]

    @property
    def owners(self) -> NDArray[np.int64]:
        """The query that each neighbour belongs to."""
        return np.arange(len(self.offsets) - 1).repeat(np.diff(self.offsets))

    def only(self, kept: NDArray[np.bool_]) -> "RadiusNeighbors":
        """Keep some of the neighbours.

        Parameters
        ----------
        kept : ndarray of bool
            A truth value for each entry of `indices`.

        Returns
        -------
        RadiusNeighbors
            The same queries, with fewer neighbours.

        Examples
        --------
        >>> import nearkin
        >>> found = nearkin.Index([[0], [3]]).query_radius([[0]], 5)
        >>> found.only(found.distances > 0).indices.tolist()
        [1]
        """
        offsets = np.append(0, kept.cumsum())[self.offsets]
        return RadiusNeighbors(offsets, self.distances[kept], self.indices[kept])


@public
class Plan(NamedTuple):
    """The engine that answers an index's queries, and why it was chosen.

    Attributes
    ----------
    engine : str
        "brute", "tree", "cells", "postings", "bits" or "tensor"; with a recall, also "probes"
        or "graph";
        "none" before the first query.
    reason : str
        The evidence, in words.

    Examples
    --------
    >>> import nearkin
    >>> print(nearkin.Index([[0], [3]]).plan)
    none: nothing has been asked yet
    """

    engine: str
    reason: str

    def __str__(self) -> str:
        return f"{self.engine}: {self.reason}"


UNPLANNED = Plan("none", "nothing has been asked yet")


def merge(parts: Sequence[Sequence[np.ndarray]], k: int) -> list[np.ndarray]:
    """Keep the k nearest. Each part is distances, rows, and any arrays that go with them."""
    columns = [np.concatenate(column, axis=1) for column in zip(*parts, strict=True)]
    order = np.lexsort((columns[1], columns[0]))[:, :k]
    return [column[np.arange(len(order))[:, None], order] for column in columns]


def radius_order(
    parts: Sequence[RadiusNeighbors], *, by_row: bool
) -> tuple[RadiusNeighbors, np.ndarray]:
    """Return all the parts' rows, and where each came from among them, laid end to end."""
    owners = np.concatenate([part.owners for part in parts])
    distances = np.concatenate([part.distances for part in parts])
    indices = np.concatenate([part.indices for part in parts])
    order = np.lexsort((indices, owners) if by_row else (indices, distances, owners))
    offsets = np.sum([part.offsets for part in parts], axis=0)
    return RadiusNeighbors(offsets, distances[order], indices[order]), order


def without_own(own: np.ndarray, *columns: Any) -> list[np.ndarray]:
    """Drop each query's own row or, where equal rows have crowded it out, the last."""
    past = (columns[1] == own[:, None]).cumsum(axis=1)[:, :-1] > 0
    return [
        np.where(past.reshape(past.shape + (1,) * (part.ndim - 2)), part[:, 1:], part[:, :-1])
        for part in columns
    ]


def recalls(found: Sequence[np.ndarray], truth: Sequence[np.ndarray]) -> np.ndarray:
    """Return each query's share of its true rows. Both answers are in the reference's order."""
    (distances, rows), k = found, found[0].shape[1]
    edges, last_rows = (part[:, k - 1 : k] for part in truth)
    return np.count_nonzero(_is_as_near(distances, rows, edges, last_rows), axis=1) / k


def mean_recall(found: Neighbors, truth: Neighbors) -> float:
    """Return the mean share of its true rows that a query found. One with none has them all."""
    distances, rows, true_distances, true_rows = (np.asarray(to_host(a)) for a in (*found, *truth))
    if not len(rows):
        raise ValueError("Q has no queries to measure the recall on")
    counts = (true_rows >= 0).sum(axis=1)
    last = np.arange(len(rows)), counts - 1
    right = _is_as_near(distances, rows, true_distances[last][:, None], true_rows[last][:, None])
    found_counts = np.count_nonzero(right & (rows >= 0), axis=1)
    return float(np.where(counts, found_counts / counts.clip(1), 1).mean())


def _is_as_near(distances: Any, rows: Any, edges: Any, last_rows: Any) -> np.ndarray:
    return (distances < edges) | ((distances == edges) & (rows <= last_rows))
