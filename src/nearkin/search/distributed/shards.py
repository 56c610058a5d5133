"""What a worker does for an index that is spread over a cluster. Nothing here knows of Dask."""

from typing import Any, NamedTuple

import numpy as np

from nearkin.search.approximate.aim import Aim
from nearkin.search.options import IndexOptions
from nearkin.search.results import RadiusNeighbors, radius_order
from nearkin.search.snapshot import Snapshot


class Found(NamedTuple):
    """Some rows for each of a block of queries, and what those rows carry."""

    rows: RadiusNeighbors
    cargo: list[np.ndarray]

    def only(self, kept: np.ndarray) -> "Found":
        return Found(self.rows.only(kept), [values[kept] for values in self.cargo])

    def first(self, k: int) -> "Found":
        return self.only(
            np.arange(len(self.rows.indices)) - self.rows.offsets[self.rows.owners] < k
        )


class Shard:
    def __init__(
        self,
        rows: np.ndarray,
        first: int,
        options: IndexOptions,
        cargo: list[np.ndarray],
        mask: Any,
    ) -> None:
        """`cargo` has a value for each row. Only where `mask` is true can a row be a neighbour."""
        try:
            whole = Snapshot.of(rows, options, copy=False)
        except ValueError as error:
            raise ValueError(f"in the chunk that starts at row {first:,}: {error}") from None
        self._search = whole.restricted(mask)
        self._first, self._cargo = first, cargo

    def __sizeof__(self) -> int:
        """The true size has a scheduler send the queries here, and not this to them."""
        return int(self.rows().nbytes + sum(values.nbytes for values in self._cargo))

    def rows(self) -> np.ndarray:
        return self._search.rows

    def size(self) -> int:
        return self._search.size

    def _found(self, rows: RadiusNeighbors, own: int | None) -> Found:
        cargo = [values[rows.indices] for values in self._cargo]
        found = Found(rows._replace(indices=rows.indices + self._first), cargo)
        return found if own is None else found.only(found.rows.indices != own + rows.owners)

    def aim_for(self, queries: np.ndarray) -> Aim | None:
        return self._search.aim_for(queries)

    def search_nearest(
        self, queries: np.ndarray, own: int | None, k: int, aim: Aim | None
    ) -> Found:
        """`own` is the row that the first query is, if the queries must not find themselves."""
        search = self._search.aiming(aim)
        width = min(k + (own is not None), search.size)
        distances, rows = search.query(queries, width) if width else (np.empty(0), np.empty(0, int))
        offsets = np.arange(len(queries) + 1) * width
        return self._found(RadiusNeighbors(offsets, distances.ravel(), rows.ravel()), own)

    def search_within(self, queries: np.ndarray, own: int | None, radii: Any) -> Found:
        return self._found(self._search.query_radius(queries, radii, order="row"), own)


def merged(parts: list[Found], k: int | None, by_row: bool) -> Found:
    rows, order = radius_order([part.rows for part in parts], by_row=by_row)
    cargo = zip(*(part.cargo for part in parts), strict=True)
    found = Found(rows, [np.concatenate(values)[order] for values in cargo])
    return found if k is None else found.first(k)
