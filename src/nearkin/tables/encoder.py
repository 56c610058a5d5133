"""Turn a table's rows into the points between which distances are measured."""

import math
from collections.abc import Collection, Iterable, Sequence
from typing import Any, cast

import numpy as np

from nearkin.runtime.locks import cached_property
from nearkin.runtime.threads import for_each, slices, thread_count
from nearkin.tables.block import APART, Block
from nearkin.tables.imputation import Imputer
from nearkin.tables.kinds.column import Column, Encoding, Slots, Writer
from nearkin.tables.kinds.scale import short
from nearkin.tables.raw_column import RawColumn
from nearkin.tables.table import Table
from nearkin.tables.typed_table import places_in, sources_of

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
        self,
        columns: Sequence[Column],
        encodings: list[Encoding],
        weights: np.ndarray,
        p: float,
        imputer: Imputer | None = None,
        blends: np.ndarray | None = None,
    ) -> None:
        """A column with unknown cells among its own gets one more coordinate, for the doubt.

        Each of the `blends` has a factor for each column's first coordinate, and their sum is one
        more coordinate at the end.
        """
        self.blends = blends
        self.columns, self.encodings, self.weights, self.p = columns, encodings, weights, p
        self.imputer = imputer
        self._widths = np.where(weights > 0, [encoding.width for encoding in encodings], 0)
        self._doubted = (
            imputer.has_unknown & (weights > 0) if imputer else np.zeros(len(weights), bool)
        )
        self.owners = np.arange(len(weights)).repeat(self._widths + self._doubted)  # by coordinate
        self._latest_header: tuple[list[str], dict[str, int], Any] = ([], {}, None)

    @classmethod
    def of(
        cls, columns: Sequence[Column], encodings: list[Encoding], unknown: np.ndarray
    ) -> "TableEncoder":
        """Give every column the same weight. In the `unknown` ones, a gap is estimated."""
        plain = cls(columns, encodings, np.ones(len(columns)), 2.0)
        imputer = Imputer(columns, plain.encode, plain.owners, unknown)
        return cls(columns, encodings, plain.weights, plain.p, imputer)

    @classmethod
    def fit(
        cls, columns: Sequence[Column], scaling: str, p: float, telling_gaps: Collection[str] = ()
    ) -> "TableEncoder":
        """In the columns of `telling_gaps`, being empty is a value. Elsewhere a gap is unknown."""
        marked = [column.name in telling_gaps for column in columns]
        pairs = zip(columns, marked, strict=True)
        encodings = [column.fit_encoding(scaling, marks_gaps=marks) for column, marks in pairs]
        return cls.of(columns, encodings, ~np.array(marked)).weighted(np.ones(len(columns)), p)

    @property
    def unknown(self) -> np.ndarray:
        """Whether a gap in each column is unknown, and not a value."""
        return cast(Imputer, self.imputer).unknown

    def gaps_in(self, values: Sequence[np.ndarray]) -> np.ndarray:
        return cast(Imputer, self.imputer).gaps_in(values)

    def weighted(self, weights: np.ndarray, p: float | None = None) -> "TableEncoder":
        return TableEncoder(
            self.columns, self.encodings, weights, p or self.p, self.imputer, self.blends
        )

    def blended(self, blends: np.ndarray | None) -> "TableEncoder":
        return TableEncoder(
            self.columns, self.encodings, self.weights, self.p, self.imputer, blends
        )

    @cached_property
    def mixing(self) -> np.ndarray:
        """The factor of each of the columns' coordinates in each blend."""
        if self.blends is None:
            return np.empty((0, len(self.owners)))
        return self.blends[:, self.owners] * (np.diff(self.owners, prepend=-1) > 0)

    def updated(self, columns: Iterable[Column]) -> "TableEncoder":
        """Follow the columns of the same names. Scales stay, and new levels are taken in."""
        by_name = {column.name: column for column in columns}
        own = [by_name[column.name] for column in self.columns]
        parts = zip(own, self.encodings, self.unknown.tolist(), strict=True)
        encodings = [c.updated_encoding(each, marks_gaps=not unknown) for c, each, unknown in parts]
        return (
            self.of(own, encodings, self.unknown)
            .weighted(self.weights, self.p)
            .blended(self.blends)
        )

    @cached_property
    def _plain(self) -> np.ndarray:
        return np.array([column.reads_numbers_as_they_are for column in self.columns])

    @cached_property
    def given(self) -> dict[str, Column]:
        """By name, the columns that a table gives, from which any others are derived."""
        read = (each for column in self.columns for each in column.parts or [column])
        return {column.name: column for column in read if not column.is_derived}

    def read(self, table: Table) -> Sequence[np.ndarray]:
        """Return a new table's values for each of the columns, which are found by name."""
        names, places, firsts = self._latest_header
        if names != table.names:
            places = places_in(table, sources_of(self.columns))
            firsts = np.array([places[column.sources[0]] for column in self.columns])
            self._latest_header = table.names, places, firsts

        read: dict[str, np.ndarray] = {}

        def source(name: str) -> np.ndarray:
            if name not in read:
                read[name] = self.given[name].read(RawColumn(table, places[name]))
            return read[name]

        def values(own: int) -> np.ndarray:
            return self.columns[own].derive(*map(source, self.columns[own].sources))

        if isinstance(table.cells, Block) and not table.spelling.missing:
            slots = table.cells.slots[firsts]
            ready = self._plain & (slots != APART)
            numbers = table.cells.numbers[slots[ready]].astype(np.float64, copy=False)
            if not np.isinf(numbers).any():
                others = {own: values(own) for own in np.flatnonzero(~ready).tolist()}
                return Block(numbers, ready, others)
        return list(map(values, range(len(firsts))))

    @cached_property
    def _factors(self) -> np.ndarray:
        pairs = zip(self.encodings, self.weights.tolist(), strict=True)
        return np.array([short(weight * each.contrast ** (1 / self.p)) for each, weight in pairs])

    @cached_property
    def _writers(self) -> list[Writer]:
        by_type: dict[type[Encoding], list[int]] = {}
        for place in np.flatnonzero(self.weights > 0).tolist():
            by_type.setdefault(type(self.encodings[place]), []).append(place)
        return [
            kind.writer(
                [self.encodings[place] for place in places],
                Slots(np.array(places), self.owners.searchsorted(places), self._factors[places]),
            )
            for kind, places in by_type.items()
        ]

    def encode_rows(self, rows: np.ndarray, n_jobs: int | None = 1) -> np.ndarray:
        """Return the points of some of the columns' own rows."""
        picked: Any = [_Picked(column.values, rows) for column in self.columns]
        return self.encode(picked, n_jobs, own=True)

    def encode(
        self, values: Sequence[np.ndarray], n_jobs: int | None = 1, *, own: bool = False
    ) -> np.ndarray:
        """Return the points of the rows that have these values for each of the columns.

        The doubt about a gap sets one of the columns' `own` rows back from every query.
        """
        whole = np.zeros((len(values[0]), len(self.owners) + len(self.mixing)))
        points, blends = np.hsplit(whole, [len(self.owners)])
        narrow = len(self.owners) <= _NARROW

        def fill(rows: slice) -> None:
            # Few columns are quicker to write one after another, and then to turn.
            turned = np.zeros(points[rows].shape[::-1]) if narrow else points[rows].T
            for write in self._writers:
                write(turned, values, rows)
            if narrow:
                points[rows] = turned.T
            if self.imputer and (not own or self._doubted.any()):
                self._estimate_gaps(self.imputer, points[rows], values, rows, own=own)
            if self.blends is not None:
                blends[rows] = np.einsum("rc,bc->rb", points[rows], self.mixing)

        runs = slices(len(points), max(1024, 2**19 // len(self.owners)))
        for_each(runs, thread_count(n_jobs), fill)
        return whole

    def _estimate_gaps(
        self, imputer: Imputer, points: np.ndarray, values: Any, rows: slice, *, own: bool
    ) -> None:
        gaps = imputer.gaps_in(values, rows) & imputer.unknown
        if not len(some := np.flatnonzero(gaps[:, self.weights > 0].any(axis=1))):
            return
        gaps = gaps[some]
        means, errors = imputer.estimate([cells[rows][some] for cells in values], gaps)
        for place in np.flatnonzero(gaps.any(axis=0) & (self.weights > 0)).tolist():
            empty, width = gaps[:, place], self._widths[place]
            start, theirs = self.owners.searchsorted(place), imputer.owners == place
            factor = self._factors[place] / short(math.sqrt(self.encodings[place].contrast))
            points[some[empty], start : start + width] = means[:, theirs][empty] * factor
            if own:
                doubt = np.linalg.norm(errors[:, theirs][empty], axis=1)
                points[some[empty], start + width] = doubt * factor
