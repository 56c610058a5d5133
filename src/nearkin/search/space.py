"""The stored rows under one metric, as the reference distance and the filters each see them."""

import functools

import numpy as np

from nearkin.search.kernels.collector import Reference
from nearkin.search.kernels.distances import measure
from nearkin.search.kernels.frames import Points
from nearkin.search.kernels.structs import Callback
from nearkin.search.metrics import Metric, table_of
from nearkin.search.threads import for_each, slices
from nearkin.search.validation import copy_checked, storage_dtype

PIECE = 2**16  # values that are copied and checked while in cache
_NONE = np.empty(0)


def points_of(
    values: np.ndarray, columns: int | None = None, divisors: np.ndarray = _NONE
) -> Points:
    stride = values.shape[1]
    return Points(
        values, columns or stride, stride, divisors, len(divisors) > 0, 64 // values.itemsize
    )


class Space:
    def __init__(self, rows: np.ndarray, metric: Metric, *, copy: bool, threads: int) -> None:
        dtype = storage_dtype(rows.dtype)
        usable = rows.dtype == dtype and rows.flags.c_contiguous and rows.flags.aligned
        self.rows = rows if usable and not copy else np.empty(rows.shape, dtype)
        self.metric, self.columns = metric, rows.shape[1]
        self.factors = np.empty(len(rows)) if metric.factors else _NONE
        self.norm, self._stretch = metric.filter_norm(self.columns)
        self.piece = PIECE // 8 if metric.embed else 4 * PIECE // self.columns  # rows
        embedded = np.empty((len(rows), 3)) if metric.embed else self.rows

        def take_in(some: slice) -> None:
            target = self.rows[some]
            copy_checked(target if self.rows is rows else rows[some], target, "X", some.start)
            if metric.factors:
                self.factors[some] = metric.factors(target, "X", some.start)
            if metric.embed:
                embedded[some] = metric.embed(target, self.factors[some])

        for_each(slices(len(rows), self.piece), threads, take_in)
        self.points = points_of(embedded, divisors=self.factors if metric.divided else _NONE)
        self.query_width = self.columns + (metric.factors is not None)

    @functools.cached_property
    def _measure(self) -> Callback:
        table = table_of(self.metric.formula, self.rows, self.factors, self.metric.p)
        return Callback(measure, table, np.float64, np.int32, int, float, np.float64)

    def reference(self, next_copy: np.ndarray, stretch: float) -> Reference:
        """`stretch` is how much an engine's own map of the points can lengthen a distance."""
        curve = int(self.metric.curve)
        return Reference(
            self._measure,
            self.rows.view(np.uint8),
            self.rows[0].nbytes,
            curve,
            self._stretch * stretch,
            next_copy,
            len(next_copy) > 0,
        )

    def prepare(
        self, source: np.ndarray, first_row: int, queries: np.ndarray, points: np.ndarray
    ) -> None:
        """Check some queries, and write them as the reference and the filters take them."""
        metric = self.metric
        if not metric.factors:
            return copy_checked(source, queries, "Q", first_row)
        values = np.empty(source.shape)
        copy_checked(source, values, "Q", first_row)
        queries[:, -1] = factors = metric.factors(values, "Q", first_row)
        queries[:, :-1] = values / factors[:, None] if metric.divided else values
        if metric.embed:
            points[:] = metric.embed(values, factors)
