"""What a model needs of its training rows' values, whether they are an array or a table."""

import abc
from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import Any, NamedTuple, Self

import numpy as np

from nearkin.neighbors.pool import Pool
from nearkin.neighbors.targets import Targets
from nearkin.search.options import IndexOptions
from nearkin.search.snapshot import Snapshot
from nearkin.tables.kinds.column import Column, Relation
from nearkin.tables.table import Table


class Comparison(NamedTuple):
    """A query beside some training rows: their cells to show, and the coordinates behind them."""

    query: dict[str, Any]
    cells: list[list[Any]]  # of each row, in the order of `query`
    origin: np.ndarray  # the query's coordinates, of those that the cells account for
    points: np.ndarray  # the rows' likewise
    owners: np.ndarray | None  # the cell that each coordinate belongs to; None if one to one
    mixing: np.ndarray | None = None  # how any further coordinates are blended from those
    relations: Mapping[str, Relation] = MappingProxyType({})  # by column


class Features(abc.ABC):
    """New rows are given as *inputs*: checked rows of numbers, or an aligned `Table`."""

    options: IndexOptions
    metric: Any  # its name or function, as the user would give it
    parameters: dict[str, Any]  # of the metric
    header: list[str] | None  # the names of all the columns, if they came with any
    scaling = "none"
    home: Any = None  # the device of the rows, if they were a tensor

    @property
    @abc.abstractmethod
    def names(self) -> Sequence[str]:
        """The names of the columns that are measured."""

    @property
    def importances(self) -> np.ndarray | None:
        """The weights of those columns, if they have any."""
        return None

    @property
    def identifier(self) -> Column | None:
        """A column that is not measured, but tells the rows apart."""
        return None

    @property
    def composites(self) -> list[int]:
        """The places among `names` of text, vectors and places, whose cells are no single value."""
        return []

    @property
    def has_columns(self) -> bool:
        """Whether it is cheap enough to ask for every `column`."""
        return True

    @abc.abstractmethod
    def pool(self, targets: Targets, weights: np.ndarray | None) -> Pool: ...

    @abc.abstractmethod
    def extended(self, inputs: Any) -> Self: ...

    @abc.abstractmethod
    def named_after(self, whole: Self, rows: np.ndarray) -> Self:
        """Show the columns as `whole` does, of which these are some `rows`."""

    @abc.abstractmethod
    def inputs(self, rows: np.ndarray, known: np.ndarray) -> Any:
        """Return some training rows, as new rows for a model that is fitted on those `known`."""

    @abc.abstractmethod
    def split(self, inputs: Any, most: int) -> tuple[list[Any], int]:
        """Return the first new rows one by one, and how many there are in all."""

    @abc.abstractmethod
    def locate(self, inputs: Any) -> tuple[Any, Any, Any]:
        """Return one new row as a query, as a point, and as a value for each of `names`."""

    @abc.abstractmethod
    def compare(self, inputs: Any, point: Any, position: Any, rows: np.ndarray) -> Comparison: ...

    @abc.abstractmethod
    def column(self, place: int) -> Column:
        """Return one of `names`, for all the training rows."""

    @abc.abstractmethod
    def points(self, rows: np.ndarray) -> Any:
        """Return the coordinates of some training rows."""

    @abc.abstractmethod
    def encode(self, columns: Sequence[np.ndarray]) -> np.ndarray:
        """Return the coordinates of rows that have these values for `names`."""

    def lacking(self, position: Any) -> list[str]:
        """Name the columns that count, and that a located row leaves empty."""
        return []

    def unknown_texts(self, position: Any) -> list[str]:
        """Name the columns in which a located row has words, but no known one."""
        return []

    def named(self, name: str) -> Column:
        return self.column(Table(list(self.names), [], file="the model").find(name))

    def points_beside(self, rows: np.ndarray, point: Any) -> np.ndarray:
        """Return the coordinates of some training rows and then of a query, in one dense table."""
        return np.vstack([self.points(rows), point])

    def distances(self, point: np.ndarray, points: np.ndarray) -> np.ndarray:
        return Snapshot.of(point[None], self.options).query(points, 1).distances[:, 0]
