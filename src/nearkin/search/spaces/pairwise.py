"""Metrics with no kernel: something else computes blocks of distances for the same selection."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from nearkin.runtime.locks import cached_property
from nearkin.runtime.threads import for_each, pieces
from nearkin.search.kernels.collector import Batch
from nearkin.search.kernels.formulas import LEAST, Formula, table_of
from nearkin.search.kernels.gaps import measure_around_gaps
from nearkin.search.kernels.structs import launch
from nearkin.search.spaces.metrics import Metric
from nearkin.search.spaces.space import Space
from nearkin.search.validation import (
    check_sizes,
    check_square,
    copy_checked,
    copy_rows,
    is_sparse,
    negative_distance,
    storage_for,
)


class PairwiseFunction(NamedTuple):
    """A metric as a function from queries and rows to all the distances between them."""

    function: Callable[[Any, Any], np.ndarray]


def by_callable(
    function: Callable[..., float], parameters: dict[str, Any], queries: Any, rows: Any
) -> np.ndarray:
    def each(table: Any) -> list[Any]:
        return [table[[i]] for i in range(table.shape[0])] if is_sparse(table) else list(table)

    others = each(rows)
    return np.array(
        [[function(query, row, **parameters) for row in others] for query in each(queries)], float
    ).reshape(-1, len(others))


def by_scipy(
    name: str, parameters: dict[str, Any], queries: np.ndarray, rows: np.ndarray
) -> np.ndarray:
    from scipy.spatial.distance import cdist

    with np.errstate(invalid="ignore"):
        distances: np.ndarray = cdist(queries, rows, name, **parameters)
    if name == "braycurtis":
        distances[np.ix_(~queries.any(axis=1), ~rows.any(axis=1))] = 0  # SciPy has 0 / 0
    return distances


def nan_euclidean(
    queries: np.ndarray, rows: np.ndarray, *, missing_values: float = np.nan, copy: bool = True
) -> np.ndarray:
    """Measure over the columns that both have, scaled up to all; infinity if there are none.

    The options are scikit-learn's. Nothing is changed in place, whatever `copy` says.
    """
    if not np.isnan(missing_values):
        queries = np.where(queries == missing_values, np.nan, queries)
        rows = np.where(rows == missing_values, np.nan, rows)
    distances = np.empty((len(queries), len(rows)))
    launch(measure_around_gaps, queries, len(queries), rows, len(rows), rows.shape[1], distances)
    return distances


class PairwiseSpace(Space):
    """Without `blocks`, a query is itself the distances to every row."""

    def __init__(
        self,
        given: Any,
        blocks: Callable[[Any, Any], np.ndarray] | None,
        name: str,
        *,
        copy: bool,
        threads: int,
        sizes: tuple[float, float] | None = None,
    ) -> None:
        """`sizes` are the least and the greatest values, besides 0, that `blocks` is right for."""
        self.metric, self._blocks, self._gaps = Metric(), blocks, name == "nan_euclidean"
        self.metric.name, self.metric.norm = name, None
        self.metric.may_be_infinite, self._sizes = True, sizes
        if self._gaps:
            self.metric.least = LEAST  # No distance is less, but an overflow is then looked for.
        self.threaded = name != "a function"
        if blocks is None:
            check_square(given)
        if is_sparse(given):
            self.source = given.tocsr(copy=copy)
        else:
            self.source = storage_for(given, np.float64 if blocks else None, copy=copy)

            def take_in(some: slice) -> None:
                self._check_signs(
                    copy_rows(given, self.source, some, gaps=self._gaps), "X", some.start
                )

            for_each(pieces(*given.shape), threads, take_in)
        self.table = table_of(Formula.GIVEN, np.empty((0, 1)))
        self.row_cost = 3.0

    def _copy(self, source: np.ndarray, target: np.ndarray, name: str, first_row: int) -> None:
        copy_checked(source, target, name, first_row, gaps=self._gaps)
        self._check_signs(target, name, first_row)
        self._check_sizes(target, name, first_row)

    def _check_signs(self, target: np.ndarray, name: str, first_row: int) -> None:
        if self._blocks is None and target.min() < 0:
            row, column = np.argwhere(target < 0)[0]
            raise negative_distance(name, target[row, column], first_row + row, column)

    @cached_property
    def _rows_in_range(self) -> Any:
        """They are checked when first searched, so that a saved index always opens."""
        for some in pieces(*self.source.shape) if self._sizes else ():
            self._check_sizes(self.source[some], "X", some.start)
        return self.source

    def _check_sizes(self, values: np.ndarray, name: str, first_row: int) -> None:
        if self._sizes:
            check_sizes(values, name, first_row, self._sizes, self.metric.name)

    def new_rows(self, given: Any, name: str = "X") -> Any:
        if is_sparse(self.source):
            return type(self.source)(given, copy=True)
        self._copy(given, rows := np.empty(given.shape), name, 0)
        return rows

    def query_width(self, queries: Any) -> int:
        return int(self.source.shape[0])

    def prepare(self, source: Any, first_row: int, batch: Batch, some: slice) -> None:
        if self._blocks is None:
            return self._copy(source, batch.queries[some], "Q", first_row)
        if is_sparse(self.source):
            values = type(self.source)(source)
        else:
            values = np.empty(source.shape)
            self._copy(source, values, "Q", first_row)
        batch.queries[some] = distances = self._blocks(values, self._rows_in_range)
        if np.isnan(distances.min()):
            query, row = np.argwhere(np.isnan(distances))[0]
            raise ValueError(
                f"the distance from query {first_row + query} to row {row} is NaN under "
                f"{self.metric.name}"
            )
        return None
