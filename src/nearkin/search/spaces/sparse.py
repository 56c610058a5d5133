"""Sparse rows, which are never made dense."""

from typing import Any

import numpy as np
from scipy.sparse import csr_array

from nearkin.search.engines import costs
from nearkin.search.engines.engine import Engine, Worker, worker_of
from nearkin.search.engines.partition import unit_scale
from nearkin.search.kernels.collector import Batch, Collector, verifier
from nearkin.search.kernels.formulas import Formula, Table, sparse_table_of
from nearkin.search.kernels.frames import EDGE, Norm
from nearkin.search.kernels.ordering import STRIDE
from nearkin.search.kernels.postings import GROUP, Key, Pass, Postings, search_postings
from nearkin.search.kernels.structs import aligned
from nearkin.search.spaces.mapped_metrics import lengths_of
from nearkin.search.spaces.metrics import NOTHING, Metric
from nearkin.search.spaces.space import Space
from nearkin.search.validation import as_sparse_rows


def _table(formula: Formula, rows: Any, factors: np.ndarray = NOTHING) -> Table:
    # A value is read one place past a row's end, and multiplied by 0.
    values, places = np.append(rows.data, 0.0), rows.indices.astype(np.int64)
    return sparse_table_of(
        formula, values, rows.shape[1], factors, rows.indptr.astype(np.int64), places
    )


class SparseJaccard(Metric):
    name, formula = "jaccard", Formula.SPARSE_JACCARD


class SparseSpace(Space):
    def __init__(self, given: Any, metric: Metric) -> None:
        self.metric, self.source = metric, as_sparse_rows(given, "X")
        self._measured = measured = self._as_measured(self.source)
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

    def as_queries(self, values: Any) -> Any:
        return as_sparse_rows(super().as_queries(values), "Q")

    def new_rows(self, given: Any) -> Any:
        rows = as_sparse_rows(given, "X")
        if rows.shape[0]:
            self._factors(rows, "X", 0)
        return rows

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

    def unbuilt_engine(self, rows: np.ndarray) -> tuple[Engine, float]:
        key = Key.SQUARES if self.metric.norm is Norm.SQUARES else Key.SUM
        key = Key.JACCARD if isinstance(self.metric, SparseJaccard) else key
        engine = PostingsEngine(self._measured, self.table.factors, rows, key)
        return engine, engine.cost(engine.likely_work)


class PostingsEngine(Engine):
    name = "postings"

    def __init__(self, source: Any, divisors: np.ndarray, rows: np.ndarray, key: Key) -> None:
        self.rows, count, counts = rows, source.shape[0], np.diff(source.indptr)
        values = source.data / np.repeat(divisors, counts)
        typical = np.median(abs(values[:: 1 + len(values) // 1000])) if len(values) else 1
        scale = 1.0 if key is Key.JACCARD else unit_scale(typical)
        with np.errstate(over="ignore"):
            values = (values * scale).clip(-EDGE, EDGE).astype(np.float32)
        terms = np.square(values, dtype=np.float64) if key is Key.SQUARES else abs(values)
        own = np.bincount(np.repeat(np.arange(count), counts), terms, count)
        sizes = np.full(count + GROUP, np.nan, np.float32)
        sizes[rows] = (own * (1 - (counts + 16) * 2.0**-22))[rows]
        listed, places, width = np.empty(0, np.int64), source.indices, source.shape[1]
        # Memory must go by the values, however many columns hashing has spread them over.
        compact = width > len(values) + 2**16
        if compact:
            listed, places = np.unique(places.astype(np.int64), return_inverse=True)
            width = len(listed)
        lists = csr_array((values, places, source.indptr), (count, width)).tocsc()
        starts = lists.indptr.astype(np.int64)
        self._postings = Postings(
            key,
            scale,
            count,
            columns=listed,
            column_count=len(listed) if compact else -1,
            starts=starts,
            rows=lists.indices.astype(np.int32),
            values=lists.data,
            sizes=sizes,
            longest=int(counts.max()),
        )
        self.likely_work = float(np.square(np.diff(starts)).sum()) / count

    def cost(self, work: float) -> float:
        return costs.postings(work, self._postings.count)

    def worker(self, found: Collector) -> Worker:
        room = 256 + 4 * found.k
        keys = [aligned(room + GROUP + STRIDE, dtype) for dtype in (np.float32, np.int32) * 2]
        shared = aligned(self._postings.count + GROUP, np.float32)
        run = Pass(
            self._postings, found, verifier(found), shared, keys[0], keys[1], room, keys[2], keys[3]
        )
        return worker_of(search_postings, run)
