"""What the search needs of the stored rows under one metric."""

import abc
from typing import Any

import numpy as np

from nearkin.runtime.locks import cached_property
from nearkin.search.engines.brute import BruteEngine
from nearkin.search.engines.engine import Engine
from nearkin.search.kernels.collector import Batch, Reference
from nearkin.search.kernels.formulas import Table, measure
from nearkin.search.kernels.structs import Callback
from nearkin.search.spaces.metrics import Metric
from nearkin.search.validation import as_queries


class Space(abc.ABC):
    source: Any  # the rows, in a form that can be queried or indexed again
    metric: Metric
    table: Table
    row_cost: float  # of one distance, in nanoseconds
    point_width = 0  # if a query has a point apart from its values
    plain = False  # whether a query is no more than its values in float64
    threaded = True  # whether `prepare` may run on several threads

    def as_queries(self, values: Any) -> Any:
        return as_queries(values, self.source.shape[1])

    @abc.abstractmethod
    def new_rows(self, given: Any) -> Any:
        """A checked copy of more rows of the right width, in the form of `source`."""

    @abc.abstractmethod
    def query_width(self, queries: Any) -> int:
        """How many numbers each of these queries takes up in a batch."""

    @abc.abstractmethod
    def prepare(self, source: Any, first_row: int, batch: Batch, some: slice) -> None:
        """Check some queries, and write them into a batch."""

    def unbuilt_engine(self, rows: np.ndarray) -> tuple[Engine, float]:
        """The engine that needs no planning, and what a query costs on it."""
        return BruteEngine(rows, self.table.columns), len(rows) * self.row_cost

    @cached_property
    def _measure(self) -> Callback:
        return Callback(measure, self.table, np.float64, np.int32, int, float, np.float64)

    def reference(self, engine: Engine, next_copy: np.ndarray, mask: np.ndarray) -> Reference:
        metric, table = self.metric, self.table
        stretch = engine.sketch.stretch if engine.sketch else 1.0
        return Reference(
            self._measure,
            row_bytes=table.rows.view(np.uint8),
            row_size=table.columns * table.rows.itemsize,
            curve=int(metric.curve),
            base=metric.base,
            gain=metric.gain,
            stretch=stretch * metric.stretch * (1 + metric.rounding(table.columns)),
            next_copy=next_copy,
            has_copies=len(next_copy) > 0,
            allowed=mask.view(np.uint8),
            has_mask=len(mask) > 0,
            row_cost=float(engine.verifying(self.row_cost)),
            step_cost=float(engine.cost(1) - engine.cost(0)),
            surcharge=metric.surcharge,
        )
