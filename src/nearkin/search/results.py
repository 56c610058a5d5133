"""Answers from several parts of the rows, as one. Equal distances go to the lower row."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Answer = tuple[np.ndarray, np.ndarray]


class Neighbors(NamedTuple):
    """For each query, its neighbours from the nearest outwards. Both have shape (queries, k)."""

    distances: NDArray[np.float64]
    indices: NDArray[np.int64]


class RadiusNeighbors(NamedTuple):
    """Query i's neighbours are at `offsets[i] : offsets[i + 1]` of the two flat arrays."""

    offsets: NDArray[np.int64]
    distances: NDArray[np.float64]
    indices: NDArray[np.int64]

    @property
    def owners(self) -> np.ndarray:
        return np.arange(len(self.offsets) - 1).repeat(np.diff(self.offsets))

    def only(self, kept: np.ndarray) -> "RadiusNeighbors":
        offsets = np.append(0, kept.cumsum())[self.offsets]
        return RadiusNeighbors(offsets, self.distances[kept], self.indices[kept])


def merge(parts: Sequence[Sequence[np.ndarray]], k: int) -> list[np.ndarray]:
    """The k nearest. Each part is distances, rows, and any further arrays that go with them."""
    columns = [np.concatenate(column, axis=1) for column in zip(*parts, strict=True)]
    order = np.lexsort((columns[1], columns[0]))[:, :k]
    return [column[np.arange(len(order))[:, None], order] for column in columns]


def radius_order(
    parts: Sequence[RadiusNeighbors], *, by_row: bool
) -> tuple[RadiusNeighbors, np.ndarray]:
    """All the parts' rows, and where each came from among them, laid end to end."""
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
