"""A column of times of day, as shares of a day."""

from typing import Any, Self

import pyarrow as pa

from nearkin.tables import dates
from nearkin.tables.kinds.quantity import Quantity
from nearkin.tables.raw_column import RawColumn
from nearkin.tables.spelling import Numbers, Spelling, floats


class TimeColumn(Quantity):
    kind = "time"

    @staticmethod
    def parse(texts: Any, conventions: Spelling, unit: str | None) -> Numbers:
        return Numbers(dates.times_in(texts))

    @classmethod
    def from_type(cls, raw: RawColumn) -> Self | None:
        if raw.type is None or not pa.types.is_time(raw.type):
            return None
        nanoseconds = floats(raw.cells.cast(pa.time64("ns")).cast(pa.int64()))
        return cls._typed(raw, nanoseconds / 1e9 / dates.DAY)

    def shown(self, rows: Any) -> list[Any]:
        return [stamp[11:] or None for stamp in dates.iso_stamps(self.values[rows])]
