"""A date's weekday, season or hour: a place on a circle, where the end meets the start."""

import abc
import calendar
import dataclasses
import math
from typing import Any, ClassVar, Self

import numpy as np

from nearkin.storage import format2
from nearkin.storage.checks import in_schema_order
from nearkin.tables.kinds.basis import Basis, Ramps, spread_knots
from nearkin.tables.kinds.column import Column, Encoding, SeparateEncoding
from nearkin.tables.raw_column import RawColumn

_RADIUS = math.sqrt(2)  # At this, each coordinate has a variance of 1, as a scaled number does.


class Cycle(Column):
    """It is derived from a column of dates. Its values are shares of a turn."""

    ordered = True
    gap = np.nan
    days: ClassVar[float]  # in a turn
    start: ClassVar[float] = 0  # of a turn, in days since 1970
    steps: ClassVar[int]  # into which a turn is cut to judge whether it matters
    least_turns: ClassVar[float] = 1.9  # that the dates must span for that

    @staticmethod
    def are_gaps(values: np.ndarray) -> np.ndarray:
        return np.isnan(values)

    @classmethod
    def of(cls, dates: Column) -> Self:
        return cls(f"{dates.name} ({cls.kind})", cls._phases(dates.values))

    @classmethod
    def _phases(cls, days: np.ndarray) -> np.ndarray:
        return (days - cls.start) / cls.days % 1

    @property
    def sources(self) -> tuple[str, ...]:
        return (self.name.removesuffix(f" ({self.kind})"),)

    def derive(self, *values: np.ndarray) -> np.ndarray:
        return self._phases(values[0])

    @classmethod
    def from_text(cls, raw: RawColumn) -> None:
        return None

    def read(self, raw: RawColumn) -> np.ndarray:
        raise NotImplementedError

    def fit_encoding(self, scaling: str, *, marks_gaps: bool) -> Encoding:
        return Circle(1.0)

    def fit_basis(self, pieces: int) -> Basis:
        return Ramps(spread_knots(self.values, max(pieces, self.steps)))

    def restore_encoding(self, stored: Any) -> Encoding:
        return Circle(*in_schema_order(stored, format2.Circle))

    def is_sound(self) -> bool:
        return self.values.dtype == float and self.is_derived

    def step_of(self, values: np.ndarray) -> np.ndarray:
        """A hair is added, since a whole number of steps may have been rounded down."""
        return np.nan_to_num(values * self.steps + 1e-6).astype(int) % self.steps

    @abc.abstractmethod
    def _label(self, step: int) -> str: ...

    def shown(self, rows: Any) -> list[Any]:
        values = self.values[rows]
        pairs = zip(self.step_of(values).tolist(), np.isnan(values), strict=True)
        return [None if gap else self._label(step) for step, gap in pairs]


class Weekday(Cycle):
    kind = "weekday"
    days = 7
    start = 4
    steps = 7

    @classmethod
    def _phases(cls, days: np.ndarray) -> np.ndarray:
        return super()._phases(np.floor(days))

    def _label(self, step: int) -> str:
        return calendar.day_abbr[step]


class Season(Cycle):
    kind = "season"
    days = 365.2425
    steps = 12
    least_turns = 0.95

    def _label(self, step: int) -> str:
        return f"about {calendar.month_abbr[step + 1]}"


class Hour(Cycle):
    kind = "hour"
    days = 1
    steps = 24

    def _label(self, step: int) -> str:
        return f"{step:02}h"


CYCLES = (Weekday, Season, Hour)


@dataclasses.dataclass(frozen=True)
class Circle(SeparateEncoding):
    """A gap is at the centre."""

    schema = format2.Circle
    contrast: float

    @property
    def width(self) -> int:
        return 2

    def coordinates(self, values: np.ndarray, factor: float) -> np.ndarray:
        angles = 2 * np.pi * values
        # On a grid, the same weekday is the same point, however its phase was rounded.
        around = np.rint(np.array([np.cos(angles), np.sin(angles)]) * _RADIUS * 2**12) / 2**12
        return np.nan_to_num(around) * factor
