"""What the search needs of the stored rows under one metric."""

import abc
from typing import Any

import numpy as np

from nearkin.runtime.locks import cached_property
from nearkin.runtime.tensors import to_host
from nearkin.search.kernels.collector import Batch
from nearkin.search.kernels.formulas import RowTable, measure
from nearkin.search.kernels.frames import Points
from nearkin.search.kernels.structs import Callback
from nearkin.search.spaces.metrics import Metric
from nearkin.search.validation import as_queries


class Space(abc.ABC):
    source: Any  # the rows, in a form that can be queried or indexed again
    metric: Metric
    table: RowTable
    rows: Any  # as the metric's formula reads them
    row_cost: float  # of one distance, in nanoseconds
    device: Any = None  # that holds the rows, if the kernels cannot read them
    is_sparse = False
    has_points = False  # whether a norm on `points` bounds the metric, so that a filter can work
    point_width = 0  # if a query has a point apart from its values
    plain = False  # whether a query is no more than its values in float64
    threaded = True  # whether `prepare` may run on several threads

    @property
    def on_host(self) -> "Space":
        """The same rows where the kernels can read them. The members below need this."""
        return self

    def as_queries(self, values: Any, name: str = "Q") -> Any:
        values = values if type(values) is np.ndarray else to_host(values)
        return as_queries(values, self.source.shape[1], name)

    @abc.abstractmethod
    def new_rows(self, given: Any, name: str = "X") -> Any:
        """Return a checked copy of the result of `as_queries`, in the form of `source`."""

    @cached_property
    def points(self) -> Points:
        raise NotImplementedError

    def query_width(self, queries: Any) -> int:
        """Return how many numbers each of these queries takes up in a batch."""
        raise NotImplementedError

    def prepare(self, source: Any, first_row: int, batch: Batch, some: slice) -> None:
        """Check some queries, and write them into a batch."""
        raise NotImplementedError

    @cached_property
    def measure(self) -> Callback:
        return Callback(measure, self.table, np.float64, np.int32, int, float, np.float64)
