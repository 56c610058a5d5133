"""Training rows that are numbers already. They need no encoder, and the search alone holds them."""

import collections
import dataclasses
from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from nearkin.neighbors.features import Comparison, Features
from nearkin.neighbors.pool import Pool
from nearkin.neighbors.samples import checked_weights
from nearkin.neighbors.targets import Targets
from nearkin.runtime.locks import cached_property
from nearkin.runtime.tensors import to_host
from nearkin.search.alignment import NameFinder, merely_count
from nearkin.search.options import IndexOptions
from nearkin.search.protocol import Search
from nearkin.search.validation import as_sparse_rows, is_sparse
from nearkin.tables.kinds.column import Column
from nearkin.tables.kinds.number import NumberColumn

_MOST_DENSE = 4096  # columns of sparse rows that are drawn


class _CountedNames(Sequence[str]):
    """The names x0, x1 and so on are made on demand, since sparse rows may have billions."""

    def __init__(self, count: int) -> None:
        self._places = range(count)

    def __len__(self) -> int:
        return len(self._places)

    def __getitem__(self, place: Any) -> Any:
        if isinstance(place, slice):
            return [f"x{each}" for each in self._places[place]]
        return f"x{self._places[place]}"


@dataclasses.dataclass(frozen=True)
class ArrayFeatures(Features):
    search: Search
    shape: tuple[int, int]
    options: IndexOptions
    metric: Any
    parameters: dict[str, Any]
    header: list[str] | None
    has_feature_names: bool  # whether scikit-learn noticed those names
    home: Any = None

    @cached_property
    def names(self) -> Sequence[str]:
        if self.metric == "precomputed":
            return []
        given = self.header
        return given if given and not merely_count(given) else _CountedNames(self.shape[1])

    @property
    def has_columns(self) -> bool:
        return self.metric != "precomputed" and not is_sparse(self.search.rows)

    def pool(self, targets: Targets, weights: np.ndarray | None) -> Pool:
        search, count = self.search, self.shape[0]
        if weights is not None and not checked_weights(weights, count, "class_weight").all():
            search = search.restricted(weights > 0)
        return Pool(search, count, weights)

    def extended(self, inputs: Any) -> Self:
        search = self.search.added(inputs)
        return dataclasses.replace(self, search=search, shape=(search.size, self.shape[1]))

    def named_after(self, whole: Self, rows: np.ndarray) -> Self:
        return dataclasses.replace(self, header=whole.header)

    def inputs(self, rows: np.ndarray, known: np.ndarray) -> Any:
        return self.points(rows)[:, known] if self.metric == "precomputed" else self.points(rows)

    def split(self, inputs: Any, most: int) -> tuple[list[Any], int]:
        rows, count = to_host(inputs), inputs.shape[0]
        return [rows[row : row + 1] for row in range(min(most, count))], count

    def in_order(self, record: dict[Any, Any]) -> list[Any]:
        """List the values of a row that is given by name."""
        finder, cells = NameFinder(list(map(str, record))), list(record.values())
        fitted = self.header  # A frame's may merely count, and so not be shown.
        names = fitted if fitted and finder.matches(fitted[0]) else self.names
        if absent := next((name for name in names if len(finder.matches(name)) != 1), None):
            raise ValueError(f"the row has no column {absent!r}")
        return [cells[finder.matches(name)[0]] for name in names]

    def locate(self, inputs: Any) -> tuple[Any, Any, Any]:
        point: Any
        if self.metric == "precomputed":
            point = np.empty(0)
        elif is_sparse(self.search.rows):
            own = as_sparse_rows(inputs, "the row")
            stored = zip(own.indices.tolist(), own.data, strict=True)
            wide = self.shape[1] > _MOST_DENSE
            point = collections.defaultdict(float, stored) if wide else _dense(own)[0]
        else:
            point = _dense(inputs)[0]
        return inputs, point, point

    def compare(self, inputs: Any, point: Any, position: Any, rows: np.ndarray) -> Comparison:
        names, values = self.names, self.points(rows)
        if self.metric == "precomputed":
            values = np.empty((len(rows), 0))
        elif is_sparse(values):  # Only the columns that any of these rows has are shown.
            own = as_sparse_rows(inputs, "the row")
            shown = np.union1d(values.indices, own.indices)
            values, point = _dense_columns(values, shown), _dense_columns(own, shown)[0]
            names = [names[place] for place in shown]
        query = dict(zip(names, point.tolist(), strict=True))
        return Comparison(query, values.tolist(), point, values.astype(float), None)

    def column(self, place: int) -> Column:
        values = _dense(to_host(self.search.rows[:, place : place + 1]))
        return NumberColumn(self.names[place], values[:, 0])

    def points(self, rows: np.ndarray) -> Any:
        return to_host(self.search.rows[rows])

    def points_beside(self, rows: np.ndarray, point: Any) -> np.ndarray:
        points = self.points(rows)
        if not is_sparse(points):
            return np.vstack([points, point])
        used, counts = np.unique(points.indices, return_counts=True)
        used = np.sort(used[np.argsort(-counts, kind="stable")[:_MOST_DENSE]])
        used = used if len(used) else np.zeros(1, int)
        return np.vstack([_dense_columns(points, used), [point[place] for place in used.tolist()]])

    def encode(self, columns: Sequence[np.ndarray]) -> np.ndarray:
        return np.column_stack(columns)


def _dense(rows: Any) -> np.ndarray:
    return np.asarray(rows.toarray() if is_sparse(rows) else rows, np.float64)


def _dense_columns(rows: Any, places: np.ndarray) -> np.ndarray:
    """`places` are in order. SciPy's own indexing takes memory for every column that there is."""
    cells, dense = rows.tocoo(), np.zeros((rows.shape[0], len(places)))
    wanted = np.isin(cells.col, places, kind="sort")
    dense[cells.row[wanted], places.searchsorted(cells.col[wanted])] = cells.data[wanted]
    return dense
