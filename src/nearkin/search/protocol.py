"""What a model may ask of a search, wherever its rows are."""

import abc
from typing import Any, Literal

import numpy as np

from nearkin.search.results import Neighbors, RadiusNeighbors

Order = Literal["distance", "row"]
SPREAD = "the rows are spread over a cluster, and this needs them in one process"


class Search(abc.ABC):
    """Rows that can be searched. Which rows they are never changes.

    `Q=None` stands for all the rows, each of which is left out of its own answer.
    """

    size: int  # of the rows that may be neighbours
    is_distributed = False  # whether its answers are to be computed on a cluster

    @abc.abstractmethod
    def query(self, Q: Any, k: int) -> Neighbors:
        """Find the k nearest rows to each query."""

    @abc.abstractmethod
    def query_radius(self, Q: Any, radius: Any, *, order: Order = "distance") -> RadiusNeighbors:
        """Find every row within the radius of each query."""

    def exact(self) -> "Search":
        """Return the search of the same rows that gives up no recall."""
        return self

    def most_neighbors(self, Q: Any) -> int:
        """Return the largest k that `query` can give all these queries."""
        return self.size

    @property
    def rows(self) -> Any:
        """All the rows in one table, those that may not be neighbours too."""
        raise ValueError(SPREAD)

    def restricted(self, mask: np.ndarray | None) -> "Search":
        """Return the search in which only these rows may be neighbours. None allows them all."""
        raise NotImplementedError

    def added(self, rows: Any) -> "Search":
        """Return an unrestricted search over these rows too."""
        raise ValueError("rows cannot be added to precomputed distances, or to a cluster's shards")


class Listed(Search):
    """Neighbours that something else has found already, for one batch of queries."""

    def __init__(self, size: int, nearest: Any = None, within: Any = None) -> None:
        """Give the answers to `query` and to `query_radius`, or the one that the vote needs."""
        self.size, self._nearest, self._within = size, nearest, within

    def query(self, Q: Any, k: int) -> Neighbors:
        return Neighbors(*(part[:, :k] for part in self._nearest))

    def query_radius(self, Q: Any, radius: Any, *, order: Order = "distance") -> RadiusNeighbors:
        return RadiusNeighbors(*self._within)
