"""A column of dates, with or without times, in days since 1970."""

from typing import Any, Self, cast

import numpy as np
import pyarrow as pa

from nearkin.tables import dates
from nearkin.tables.kinds.column import Encoding
from nearkin.tables.kinds.number import SERIAL_1970, NumberColumn
from nearkin.tables.kinds.quantity import Quantity
from nearkin.tables.kinds.scale import Scale, fit_scale
from nearkin.tables.raw_column import RawColumn
from nearkin.tables.spelling import Numbers

_ZONED, _LOCAL = "zoned", "local"  # the units of timestamps; that of text is its order


class DateColumn(Quantity):
    kind = "date"
    parse = staticmethod(dates.dates_in)

    @classmethod
    def from_type(cls, raw: RawColumn) -> Self | None:
        if raw.type is None or not (pa.types.is_timestamp(raw.type) or pa.types.is_date(raw.type)):
            return None
        unit = _ZONED if getattr(raw.type, "tz", None) else _LOCAL
        return cls._typed(raw, dates.days_of(raw.cells), unit)

    def _read_typed(self, raw: RawColumn) -> np.ndarray | None:
        if typed := self.from_type(raw):
            if {typed.unit, self.unit} == {_ZONED, _LOCAL}:
                has = "has a time zone" if typed.unit == _ZONED else "has no time zone"
                raise ValueError(
                    f"column {self.name!r} {has}, unlike the one that was fitted; convert it"
                )
            return typed.values
        numbers = raw.table.file and NumberColumn.from_type(raw)
        return numbers.values - SERIAL_1970 if numbers and numbers.may_be_serials() else None

    def _read_texts(self, raw: RawColumn) -> Numbers:
        found = super()._read_texts(raw)
        if {found.unit, self.unit} == set(dates.ORDERS.values()):
            raw.table.remark(
                f"Read the dates in column {self.name!r} of {raw.table.source} as {found.unit}, "
                f"since some cannot be {self.unit} as the known rows are."
            )
        return found

    def fit_encoding(self, scaling: str, *, marks_gaps: bool) -> Encoding:
        """A later date counts as the last, or in time its distance would drown all the others."""
        scale = fit_scale(self.values, scaling, marks_gaps=marks_gaps)
        low, high = self.span
        return scale if scaling == "none" or low == high else scale.flat_beyond(low, high)

    def updated_encoding(self, encoding: Encoding, *, marks_gaps: bool) -> Encoding:
        scale = cast(Scale, encoding)
        return scale if scale.slope else scale.stretched_to(*self.span)

    def shown(self, rows: Any) -> list[Any]:
        stamps = dates.iso_stamps(self.values[rows])
        return [stamp.removesuffix("T00:00:00").replace("T", " ") or None for stamp in stamps]
