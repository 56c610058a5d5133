"""Dense rows, as the reference distance and the filters each see them."""

from typing import Any

import numpy as np

from nearkin.runtime.locks import cached_property
from nearkin.runtime.memory_maps import empty_beside
from nearkin.runtime.threads import for_each, pieces
from nearkin.search.kernels.collector import Batch
from nearkin.search.kernels.formulas import table_of
from nearkin.search.kernels.frames import Points, points_of
from nearkin.search.spaces.metrics import NOTHING, Metric
from nearkin.search.spaces.space import Space
from nearkin.search.validation import copy_checked, copy_rows, storage_for


class DenseSpace(Space):
    def __init__(
        self,
        given: np.ndarray,
        metric: Metric,
        *,
        copy: bool,
        threads: int,
        factors: np.ndarray | None = None,
    ) -> None:
        """Given the `factors` that these very rows had before, it need not read them again."""
        self.metric, self._threads, count = metric, threads, len(given)
        self.source = self.rows = storage_for(given, copy=copy)
        if metric.recodes:
            first = metric.recode(np.zeros((1, given.shape[1])))
            self.rows = empty_beside(given, (count, first.shape[1]), first.dtype)
        self.columns = self.rows.shape[1]
        self._factors = np.empty(count) if metric.has_factors else NOTHING
        self._pieces = pieces(count, given.shape[1] * (8 if metric.embeds else 1))

        def take_in(some: slice) -> None:
            target = copy_rows(given, self.source, some)
            metric.check(target, "X", some.start)
            if metric.recodes:
                self.rows[some] = metric.recode(target)
            if metric.has_factors:
                self._factors[some] = metric.factors(self.rows[some], "X", some.start)

        if factors is None or metric.recodes or self.source is not given:
            for_each(self._pieces, threads, take_in)
        else:
            self._factors[:] = factors
        metric.fit(self.rows, self._factors)
        self.table = table_of(
            metric.formula, self.rows, self._factors, metric.storage, metric.constants, metric.p
        )
        self.row_cost = 7 + self.columns * metric.term_cost
        self.has_points = metric.norm is not None
        self.plain = not (metric.checks or metric.recodes or metric.has_factors or metric.embeds)
        if metric.embeds:
            self._first_point = metric.embed(self.rows[:1], self._factors[:1])
            self.point_width = self._first_point.shape[1]

    @cached_property
    def points(self) -> Points:
        if not self.metric.embeds:
            return points_of(self.rows, divisors=self._factors if self.metric.divided else NOTHING)
        points = empty_beside(
            self.rows, (len(self.rows), self.point_width), self._first_point.dtype
        )

        def embed(some: slice) -> None:
            points[some] = self.metric.embed(self.rows[some], self._factors[some])

        for_each(self._pieces, self._threads, embed)
        return points_of(points)

    def new_rows(self, given: Any, name: str = "X") -> np.ndarray:
        rows, metric = storage_for(given, copy=True), self.metric
        copy_checked(given, rows, name, 0)
        metric.check(rows, name, 0)
        if metric.has_factors and len(rows):
            metric.factors(metric.recode(rows) if metric.recodes else rows, name, 0)
        return rows

    def query_width(self, queries: Any) -> int:
        return int(self.columns + self.metric.has_factors)

    def prepare(self, source: Any, first_row: int, batch: Batch, some: slice) -> None:
        metric, queries = self.metric, batch.queries[some]
        values = queries if self.plain else np.empty(source.shape)
        copy_checked(source, values, "Q", first_row)
        if self.plain:
            return
        metric.check(values, "Q", first_row)
        values, factors = metric.recode(values) if metric.recodes else values, NOTHING
        if metric.has_factors:
            queries[:, -1] = factors = metric.factors(values, "Q", first_row)
        queries[:, : self.columns] = (
            values / factors[:, None] if metric.divided else values.view(np.float64)
        )
        if metric.embeds:
            batch.full_points[some] = points = metric.embed_queries(values, factors)
            batch.slacks[some] = metric.slacks(points)
