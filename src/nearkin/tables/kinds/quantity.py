"""What numbers, dates and times share: float64 values, with NaN for a gap."""

import abc
from typing import Any, Self

import numpy as np
import pyarrow.compute as pc

from nearkin.runtime.locks import cached_property
from nearkin.storage import format1
from nearkin.storage.checks import check_array, in_schema_order
from nearkin.tables import spelling
from nearkin.tables.kinds.basis import Basis, Ramps, spread_knots
from nearkin.tables.kinds.column import Column, Encoding
from nearkin.tables.kinds.scale import Scale, fit_scale
from nearkin.tables.raw_column import RawColumn
from nearkin.tables.spelling import Numbers, Spelling
from nearkin.tables.table import Table


class Quantity(Column):
    ordered = True
    gap = np.nan

    @staticmethod
    @abc.abstractmethod
    def parse(texts: Any, conventions: Spelling, unit: str | None, /) -> Numbers:
        """Read distinct texts. `unit` is the one that was fitted, if any was."""

    @classmethod
    def _typed(cls, raw: RawColumn, values: np.ndarray, unit: str = "") -> Self:
        if np.isinf(values := raw.without_markers(values)).any():
            raw.refuse(np.isinf(values), cls.kind)
        return cls(raw.name, values, unit=unit)

    @classmethod
    def from_text(cls, raw: RawColumn) -> Self | None:
        """A few words among many quantities are refused, since they are likely to be slips."""
        if not raw.may_be_quantities:
            return None
        texts, codes = raw.distinct
        with raw.naming_doubts():
            values, unit, percents = cls.parse(texts, raw.table.spelling, None)
        read, words = np.isfinite(values) & ~raw.gaps, ~np.isfinite(values) & ~raw.gaps
        if read.any() and not words.any():
            values = raw.without_markers(np.where(raw.gaps, np.nan, values))
            # Where only some have a percent sign, the others are read as new rows would be.
            usual = cls(raw.name, values[percents] if unit == "%" else values, unit=unit)
            return usual.with_values(usual._in_own_unit(values, percents, raw.table)[codes])
        counts = np.bincount(codes, minlength=len(texts))
        few = counts[words].sum() <= max(1, counts[read].sum() / 50) < counts[read].sum()
        censored = spelling.flags(pc.match_substring_regex(texts, r"^[<>~≈≤≥] ?\d"))
        if (
            few
            or (censored.any() and read.sum() >= max(8, words.sum()))
            or (words.sum() <= 5 and read.sum() >= 12 * words.sum() > 0)
        ):
            raw.refuse(words[codes], cls.kind, may_be_labels=True)
        return None

    def read(self, raw: RawColumn) -> np.ndarray:
        if isinstance(raw.cells, Column):
            return raw.cells.values
        if (values := self._read_typed(raw)) is not None:
            return self._in_own_unit(values, np.False_, raw.table)
        with raw.naming_doubts():
            values, _, percents = self._read_texts(raw)
        codes = raw.distinct[1]
        if (strays := (~raw.gaps & ~np.isfinite(values))[codes]).any():
            raw.refuse(strays, self.kind)
        values = raw.without_markers(np.where(raw.gaps, np.nan, values))
        return self._in_own_unit(values, percents, raw.table)[codes]

    def _read_typed(self, raw: RawColumn) -> np.ndarray | None:
        typed = self.from_type(raw)
        return None if typed is None else typed.values

    def _read_texts(self, raw: RawColumn) -> Numbers:
        return self.parse(raw.distinct[0], raw.table.spelling, self.unit)

    def _in_own_unit(self, values: np.ndarray, percents: Any, table: Table) -> np.ndarray:
        return values

    @cached_property
    def span(self) -> tuple[float, float]:
        return float(np.nanmin(self.values)), float(np.nanmax(self.values))

    def fit_encoding(self, scaling: str, *, marks_gaps: bool) -> Encoding:
        return fit_scale(self.values, scaling, marks_gaps=marks_gaps)

    def fit_basis(self, pieces: int) -> Basis:
        return Ramps(spread_knots(self.values, pieces))

    def restore_encoding(self, stored: Any) -> Encoding:
        scale = Scale(*in_schema_order(stored, format1.Scale))
        check_array(scale.knots, self.name, "f", len(scale.heights))
        return scale

    @staticmethod
    def are_gaps(values: np.ndarray) -> np.ndarray:
        return np.isnan(values)

    def is_sound(self) -> bool:
        return self.values.dtype == float
