"""A column of numbers."""

import re
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nearkin.runtime.locks import cached_property
from nearkin.search.validation import WHOLE, rounded_off
from nearkin.tables import dates, spelling
from nearkin.tables.column_names import names_a_measure, names_an_id, names_an_identifier
from nearkin.tables.kinds.basis import Basis, Ramps, spread_knots
from nearkin.tables.kinds.quantity import Quantity
from nearkin.tables.raw_column import RawColumn, distinct_texts
from nearkin.tables.spelling import NUMBER_GAPS, Numbers, floats
from nearkin.tables.table import Table

SERIAL_1970 = 25_569  # a spreadsheet's number for the first day of 1970


class NumberColumn(Quantity):
    kind = "number"
    parse = staticmethod(spelling.numbers_in)

    @classmethod
    def from_type(cls, raw: RawColumn) -> Self | None:
        """The plain text of numbers counts as their type."""
        values = _floats_in(raw)
        return None if values is None else cls._typed(raw, values)

    def _read_typed(self, raw: RawColumn) -> np.ndarray | None:
        if raw.type is not None and pa.types.is_boolean(raw.type):
            return raw.without_markers(floats(raw.cells.cast(pa.float64())))
        return super()._read_typed(raw)

    def _read_texts(self, raw: RawColumn) -> Numbers:
        found, table = super()._read_texts(raw), raw.table
        if table.file and np.isnan(found.values).all() and self.may_be_serials():
            return Numbers(dates.dates_in(raw.distinct[0], table.spelling).values + SERIAL_1970)
        return found

    def may_be_serials(self) -> bool:
        """Say whether these may be a spreadsheet's numbers for the days from 1927 to 2091."""
        return bool(len(self) and ((abs(self.values - 40_000) < 30_000) | self.gaps).all())

    @cached_property
    def _reach(self) -> float:
        return float(np.fmax.reduce(abs(self.values), initial=0))

    def _in_own_unit(self, values: np.ndarray, percents: Any, table: Table) -> np.ndarray:
        """85% is 0.85 beside shares, and 85 beside numbers that run higher."""
        if self.unit == "%" and (abs(values) > 2 * max(1, self._reach)).any(where=~percents):
            where = f"column {self.name!r} of {table.source}"
            table.remark(f"Read the plain numbers in {where} as percent.")
            return np.where(percents, values, values / 100)
        if self.unit != "%" and percents.any() and self._reach > 2:
            table.remark(f"Ignored the percent signs in column {self.name!r} of {table.source}.")
            return np.where(percents, (values * 100).round(12), values)
        return values

    @property
    def reads_numbers_as_they_are(self) -> bool:
        return self.unit != "%"

    def fit_basis(self, pieces: int) -> Basis:
        """A line carries on for half a standard deviation beyond the known values."""
        knots = spread_knots(self.values, pieces)
        if len(knots) < 3:
            return Ramps(knots)
        span = np.ptp(knots)
        margin = np.nanstd((self.values - knots[0]) / span) * span / 2
        return Ramps(np.union1d(knots, [knots[0] - margin, knots[-1] + margin]))

    def shown(self, rows: Any) -> list[Any]:
        return [value if value == value else None for value in self.values[rows].tolist()]

    def is_faithful(self, raw: RawColumn) -> bool:
        """IDs that repeat are labels. Other numbers that float64 cannot tell apart are refused."""
        if names_an_identifier(self.name) and not (self.values % 1 > 0).any():
            filled = self.values[~self.gaps]
            if len(np.unique(filled)) < len(filled):
                return False
        if not len(large := np.flatnonzero(abs(self.values) >= WHOLE)):
            return True
        texts, codes = distinct_texts(raw.cells.take(large))
        cells = zip(texts.take(codes).to_pylist(), self.values[large].tolist(), strict=True)
        pairs = {(_whole_number(text) or value, value) for text, value in cells}
        exact, values = np.array(list(pairs), object).T
        rounded = values.astype(np.float64)
        if len(np.unique(rounded)) == len(pairs) or not rounded_off(exact, rounded).any():
            return True
        if names_an_id(self.name):
            return False
        raise ValueError(
            f"column {self.name!r} has whole numbers that float64 cannot tell apart; subtract an "
            f"offset, or pass {raw.table.option('drop', self.name)}"
        )

    def reason_to_leave_out(self, rows: int) -> str | None:
        filled = self.values[~self.gaps]
        if (filled[:64] % 1).any() or (filled % 1).any():
            return None
        named, span = names_an_id(self.name), filled.max() - filled.min() + 1
        if not named and (names_a_measure(self.name) or not len(filled) <= span <= rows):
            return None
        distinct = len(np.unique(filled))
        counting = distinct == len(self) and span <= rows
        if counting and (named or distinct > (20 if filled.min() in (0, 1) else 200)):
            return "row numbers"
        mostly_distinct = distinct > max(20, len(filled) / 4) or distinct == len(filled) > 3
        return "IDs" if named and mostly_distinct else None

    def likely_markers(self) -> list[float]:
        """These are round numbers that often stand far outside the rest."""
        values, markers = self.values[~self.gaps], []
        for end in {values.min(), values.max()} if len(values) >= 20 else ():
            if not re.fullmatch(r"-(1|9+|\d0+)|999+", f"{end:.15g}"):
                continue
            rest = values[values != end]
            if len(rest) < 10 or len(values) - len(rest) < max(2, len(values) / 200):
                continue
            gap, span = abs(rest - end).min(), np.ptp(rest)
            if span and (gap > span or (end <= -9 and rest.min() >= 0 and gap > span / 50)):
                markers.append(float(end))
        return markers


def _floats_in(raw: RawColumn) -> np.ndarray | None:
    cells, types, conventions = raw.cells, pa.types, raw.table.spelling
    if raw.type is None:
        return cells.astype(np.float64)
    if types.is_duration(raw.type):
        return floats(cells.cast(pa.duration("us"), safe=False).cast(pa.int64())) / 1e6
    if types.is_string(raw.type) or types.is_large_string(raw.type):
        if (values := spelling.plain_numbers(cells, conventions)) is not None:
            return values
        texts = spelling.trimmed(cells)
        gaps = spelling.is_gap(texts, (*NUMBER_GAPS, *conventions.missing))
        filled = pc.if_else(gaps, None, texts)
        return None if gaps.all() else spelling.plain_numbers(filled, conventions)
    checks = (types.is_integer, types.is_floating, types.is_decimal, types.is_null)
    numeric = any(check(raw.type) for check in checks)
    return floats(cells.cast(pa.float64(), safe=False)) if numeric else None


def _whole_number(text: str) -> int | None:
    digits = re.fullmatch(r"'?([-+]?\d[\d,' ]{15,400})(\.0*)?", text)
    return int(re.sub("[,' ]", "", digits[1])) if digits else None
