"""The interface of every kind of column, and of the encoding that gives it coordinates."""

import abc
import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from nearkin.tables.kinds.basis import Basis, Ramps
from nearkin.tables.raw_column import RawColumn

# Writes coordinates: (one row for each coordinate, all the columns' values, the rows to encode).
Writer = Callable[[np.ndarray, Sequence[np.ndarray], slice], None]


class Slots(NamedTuple):
    """Where some columns come from and go to. Each array has an entry for each of them."""

    places: np.ndarray  # among the encoder's columns
    starts: np.ndarray  # the first coordinate
    factors: np.ndarray  # by which the coordinates are multiplied


class Relation(NamedTuple):
    """What each of some cells has in common with a query's, or how far it is from it."""

    heading: str
    cells: list[Any]


class Encoding(abc.ABC):
    """How one column's values become coordinates."""

    schema: ClassVar[type]  # of its fields in a saved file
    contrast: float  # what makes two values differ by as much as two categories do

    @property
    @abc.abstractmethod
    def width(self) -> int:
        """How many coordinates it gives."""

    @classmethod
    @abc.abstractmethod
    def writer(cls, encodings: Sequence[Self], slots: Slots) -> Writer:
        """Return a writer for all the columns of this encoding, which may take them at once."""

    def unrecognised(self, values: np.ndarray) -> np.ndarray:
        """Say which cells are filled, and yet mean nothing to it."""
        return np.zeros(len(values), bool)

    def relation(self, query: Any, values: np.ndarray) -> Relation | None:
        """Compare cells with a query's, unless a reader can do so at a glance."""
        return None


class SeparateEncoding(Encoding):
    """An encoding whose columns are written one after another."""

    @abc.abstractmethod
    def coordinates(self, values: np.ndarray, factor: float) -> np.ndarray:
        """Return a row for each coordinate, multiplied by the factor."""

    @classmethod
    def writer(cls, encodings: Sequence[Self], slots: Slots) -> Writer:
        return functools.partial(_write_each, list(zip(encodings, *slots, strict=True)))


def _write_each(
    slots: list[tuple[Any, ...]], out: np.ndarray, columns: Sequence[np.ndarray], rows: slice
) -> None:
    for encoding, place, start, factor in slots:
        out[start : start + encoding.width] = encoding.coordinates(columns[place][rows], factor)


@dataclasses.dataclass(frozen=True)
class Column(abc.ABC):
    """A column once it has been read."""

    kind: ClassVar[str]
    ordered: ClassVar[bool]  # whether its values lie on a line
    gap: ClassVar[Any]  # the value of an empty cell
    basis_kind: ClassVar[Any] = Ramps  # that `fit_basis` returns

    name: str
    values: np.ndarray
    levels: list[str] = dataclasses.field(default_factory=list)  # if the values are their codes
    unit: str = ""  # how the cells were written, where new ones must be read in the same way

    @classmethod
    def from_type(cls, raw: RawColumn) -> Self | None:
        """Read the cells, if their type says that they are of this kind."""
        return None

    @classmethod
    @abc.abstractmethod
    def from_text(cls, raw: RawColumn) -> Self | None:
        """Read the cells, if their text is of this kind. No kind has claimed their type."""

    @abc.abstractmethod
    def read(self, raw: RawColumn) -> np.ndarray:
        """Read new rows' cells as these were read."""

    @abc.abstractmethod
    def fit_encoding(self, scaling: str, *, marks_gaps: bool) -> Encoding:
        """With `marks_gaps`, being empty is a value of its own. Otherwise a gap is unknown."""

    @abc.abstractmethod
    def restore_encoding(self, stored: Any) -> Encoding:
        """Check the saved fields of its encoding, and make that again."""

    @abc.abstractmethod
    def fit_basis(self, pieces: int) -> Basis:
        """Return the functions of which its effect on a target can be made."""

    def terms(self, pieces: int) -> int:
        """Say about how many coefficients such an effect takes."""
        return pieces

    @abc.abstractmethod
    def shown(self, rows: Any) -> list[Any]:
        """Return some cells as plain Python values, with None for a gap."""

    @staticmethod
    @abc.abstractmethod
    def are_gaps(values: np.ndarray) -> np.ndarray: ...

    @property
    def gaps(self) -> np.ndarray:
        return self.are_gaps(self.values)

    @property
    def keys(self) -> np.ndarray:
        """A number for each cell, which is equal where the cells are."""
        return self.values

    @property
    def sources(self) -> tuple[str, ...]:
        """The names of the columns that a table gives: its own, unless it is derived."""
        return (self.name,)

    @property
    def is_derived(self) -> bool:
        return self.sources != (self.name,)

    @property
    def parts(self) -> list["Column"]:
        """Those of its sources that are measured only through it."""
        return []

    @property
    def is_extra(self) -> bool:
        """Whether it is measured beside its source, as a weekday is beside its date."""
        return self.is_derived and not self.parts

    def derive(self, *values: np.ndarray) -> np.ndarray:
        """Turn values of the sources into its own."""
        return values[0]

    @abc.abstractmethod
    def is_sound(self) -> bool:
        """Say whether values that come from a saved file are of this kind."""

    @property
    def reads_numbers_as_they_are(self) -> bool:
        return False

    def is_faithful(self, raw: RawColumn) -> bool:
        """Say whether these values do justice to the cells. If not, they are read as labels."""
        return True

    def reason_to_leave_out(self, rows: int) -> str | None:
        """`rows` counts those too that were dropped, and took their numbers with them."""
        return None

    def likely_markers(self) -> list[float]:
        """List the values that seem to stand for a gap."""
        return []

    def tidied(self) -> Self:
        """Return the form in which training rows are kept."""
        return self

    def extended(self, raw: RawColumn) -> Self:
        return self.with_values(np.concatenate([self.values, self.read(raw)]))

    def updated_encoding(self, encoding: Encoding, *, marks_gaps: bool) -> Encoding:
        """Return the encoding to go on with, now that the column has more rows."""
        return encoding

    def with_values(self, values: np.ndarray) -> Self:
        return type(self)(self.name, values, self.levels, self.unit)

    def take(self, rows: np.ndarray) -> Self:
        return self.with_values(self.values[rows])

    def __len__(self) -> int:
        return len(self.values)
