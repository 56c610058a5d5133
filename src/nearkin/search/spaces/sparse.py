"""Sparse rows, which are never made dense."""

from typing import Any

import numpy as np

from nearkin.search.kernels.collector import Batch
from nearkin.search.kernels.formulas import Formula, RowTable, sparse_table_of
from nearkin.search.spaces.mapped_metrics import lengths_of
from nearkin.search.spaces.metrics import NOTHING, Metric
from nearkin.search.spaces.space import Space
from nearkin.search.validation import as_sparse_rows


def _table(formula: Formula, rows: Any, factors: np.ndarray = NOTHING) -> RowTable:
    # A value is read one place past a row's end, and multiplied by 0.
    values, places = np.append(rows.data, 0.0), rows.indices.astype(np.int64)
    return sparse_table_of(
        formula, values, rows.shape[1], factors, rows.indptr.astype(np.int64), places
    )


class SparseJaccard(Metric):
    name, formula = "jaccard", Formula.SPARSE_JACCARD


class SparseSpace(Space):
    is_sparse = True

    def __init__(self, given: Any, metric: Metric) -> None:
        self.metric, self.source = metric, as_sparse_rows(given, "X")
        self.rows = measured = self._as_measured(self.source)
        self.table = _table(metric.formula, measured, self._factors(measured, "X", 0))
        measured.data = self.table.rows[:-1]  # so that the values are kept once
        self.row_cost = 20 + 10 * self.source.nnz / self.source.shape[0]

    def _as_measured(self, rows: Any) -> Any:
        """Under Jaccard, any number but 0 is a one."""
        return (rows != 0).astype(np.float64) if isinstance(self.metric, SparseJaccard) else rows

    def _factors(self, rows: Any, name: str, first_row: int) -> np.ndarray:
        if not self.metric.divided:
            return np.ones(rows.shape[0])
        return lengths_of(_table(Formula.EUCLIDEAN, rows), rows.shape[0], name, first_row)

    def as_queries(self, values: Any, name: str = "Q") -> Any:
        return as_sparse_rows(super().as_queries(values, name), name)

    def new_rows(self, given: Any, name: str = "X") -> Any:
        if given.shape[0]:
            self._factors(given, name, 0)
        return given

    def query_width(self, queries: Any) -> int:
        return 4 + 2 * int(np.diff(queries.indptr).max(initial=0))

    def prepare(self, source: Any, first_row: int, batch: Batch, some: slice) -> None:
        source = self._as_measured(source)
        queries, counts = batch.queries[some], np.diff(source.indptr)
        owners = np.repeat(np.arange(len(counts)), counts)
        places = 2 + 2 * (np.arange(source.nnz) - source.indptr[owners])
        queries[:, 0], queries[:, 1] = counts, self._factors(source, "Q", first_row)
        queries[np.arange(len(counts)), 3 + 2 * counts] = 0
        queries[owners, places] = source.indices
        queries[owners, places + 1] = source.data / queries[owners, 1]
