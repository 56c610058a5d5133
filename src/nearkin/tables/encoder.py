"""Turn a table's rows into the points between which distances are measured."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from nearkin.runtime.locks import cached_property
from nearkin.runtime.threads import for_each, slices, thread_count
from nearkin.tables.block import APART, Block
from nearkin.tables.kinds.column import Column, Encoding, Slots, Writer
from nearkin.tables.kinds.scale import short
from nearkin.tables.raw_column import RawColumn
from nearkin.tables.table import Table
from nearkin.tables.typed_table import places_in

_NARROW = 512  # coordinates


class _Picked:
    """Some of a column's values, which are gathered when they are read."""

    __slots__ = ("_rows", "_values")

    def __init__(self, values: np.ndarray, rows: np.ndarray) -> None:
        self._values, self._rows = values, rows

    def __len__(self) -> int:
        return len(self._rows)

    def __getitem__(self, some: slice) -> np.ndarray:
        return self._values[self._rows[some]]


class TableEncoder:
    """The encodings of some columns, side by side, and weighted for a Minkowski distance."""

    def __init__(
        self, columns: Sequence[Column], encodings: list[Encoding], weights: np.ndarray, p: float
    ) -> None:
        self.columns, self.encodings, self.weights, self.p = columns, encodings, weights, p
        widths = np.where(weights > 0, [encoding.width for encoding in encodings], 0)
        self.owners = np.arange(len(widths)).repeat(widths)  # the column of each coordinate
        self._latest_header: tuple[list[str], np.ndarray] = ([], np.empty(0, int))

    @classmethod
    def fit(cls, columns: Sequence[Column], scaling: str, p: float) -> "TableEncoder":
        """Give every column the same weight."""
        encodings = [column.fit_encoding(scaling) for column in columns]
        return cls(columns, encodings, np.ones(len(columns)), p)

    def weighted(self, weights: np.ndarray) -> "TableEncoder":
        return TableEncoder(self.columns, self.encodings, weights, self.p)

    def updated(self, columns: Iterable[Column]) -> "TableEncoder":
        """Follow the columns of the same names. Scales stay, and new levels are taken in."""
        by_name = {column.name: column for column in columns}
        own = [by_name[column.name] for column in self.columns]
        pairs = zip(own, self.encodings, strict=True)
        encodings = [column.updated_encoding(encoding) for column, encoding in pairs]
        return TableEncoder(own, encodings, self.weights, self.p)

    @cached_property
    def _plain(self) -> np.ndarray:
        return np.array([column.reads_numbers_as_they_are for column in self.columns])

    def read(self, table: Table) -> Sequence[np.ndarray]:
        """Return a new table's values for each of the columns, which are found by name."""
        names, places = self._latest_header
        if names != table.names:
            places = places_in(table, self.columns)
            self._latest_header = table.names, places

        def values(own: int) -> np.ndarray:
            return self.columns[own].read(RawColumn(table, int(places[own])))

        if isinstance(table.cells, Block) and not table.spelling.missing:
            slots = table.cells.slots[places]
            ready = self._plain & (slots != APART)
            numbers = table.cells.numbers[slots[ready]].astype(np.float64, copy=False)
            if not np.isinf(numbers).any():
                others = {own: values(own) for own in np.flatnonzero(~ready).tolist()}
                return Block(numbers, ready, others)
        return list(map(values, range(len(places))))

    @cached_property
    def _writers(self) -> list[Writer]:
        pairs = zip(self.encodings, self.weights.tolist(), strict=True)
        factors = np.array(
            [short(weight * each.contrast ** (1 / self.p)) for each, weight in pairs]
        )
        by_type: dict[type[Encoding], list[int]] = {}
        for place in np.flatnonzero(self.weights > 0).tolist():
            by_type.setdefault(type(self.encodings[place]), []).append(place)
        return [
            kind.writer(
                [self.encodings[place] for place in places],
                Slots(np.array(places), self.owners.searchsorted(places), factors[places]),
            )
            for kind, places in by_type.items()
        ]

    def encode_rows(self, rows: np.ndarray, n_jobs: int | None = 1) -> np.ndarray:
        """Return the points of some of the columns' own rows."""
        picked: Any = [_Picked(column.values, rows) for column in self.columns]
        return self.encode(picked, n_jobs)

    def encode(self, values: Sequence[np.ndarray], n_jobs: int | None = 1) -> np.ndarray:
        """Return the points of the rows that have these values for each of the columns."""
        points = np.empty((len(values[0]), len(self.owners)))
        narrow = len(self.owners) <= _NARROW

        def fill(rows: slice) -> None:
            # Few columns are quicker to write one after another, and then to turn.
            turned = np.empty(points[rows].shape[::-1]) if narrow else points[rows].T
            for write in self._writers:
                write(turned, values, rows)
            if narrow:
                points[rows] = turned.T

        runs = slices(len(points), max(1024, 2**19 // len(self.owners)))
        for_each(runs, thread_count(n_jobs), fill)
        return points
